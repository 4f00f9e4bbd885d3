"""Hidden Markov models in a comparison."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays
from ppl_models.protocol.subject import ByDraw, Request, Subject
from ppl_models.sequences.decoding import Decoder
from ppl_models.sequences.emissions import Measurements, Symbols
from ppl_models.sequences.sequences import Sequences

LEAST_SEQUENCES = 10
"""With fewer, or with one that has most of the steps, the end of each is held out in place of whole ones."""
N_PARTS = 8
"""Of the held-out ends. The spread of their scores gives the errors, and each costs a pass."""


class SequenceSubject(Subject):
    """The score of a held-out end is that of its sequence up to there, less that of the steps before it."""

    unit, per = "sequence", "step"

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        self.train = whole = model.read(request.data, **request.fit_options)
        self.measure = "density" if isinstance(whole.emission, Measurements) else "probability"
        self._ends: tuple[np.ndarray, np.ndarray] | None = None
        if request.is_share:
            self._split(whole)
        elif request.held_out is not None:
            self.test = whole.like(request.held_out)
        elif not request.is_loo:
            return
        elif len(whole.timeline.lengths) < LEAST_SEQUENCES:
            raise ValueError(
                f"LOO leaves out whole sequences, and needs {LEAST_SEQUENCES}. Use score='held_out'."
            )
        self.sizes = self._by_unit((self.test or self.train).n_seen)
        if not self.sizes.any():
            raise ValueError("The steps that are held out are all gaps.")

    def _split(self, whole: Sequences) -> None:
        lengths = whole.timeline.lengths
        if len(lengths) >= LEAST_SEQUENCES and 2 * lengths.max() < lengths.sum():
            train, self.test = map(whole.cut, self.request.split(len(lengths)))
        else:
            kept = np.maximum(
                lengths - np.round(self.request.held_out * lengths).astype(int), lengths.clip(max=1)
            )
            if not (n_held := (lengths - kept).sum()):
                raise ValueError(f"{whole.describe()} are too few to hold any out.")
            n_parts = np.minimum(np.ceil(N_PARTS * (lengths - kept) / n_held), lengths - kept).astype(int)
            cuts = [
                np.linspace(first, last, n + 1).astype(int)
                for first, last, n in zip(kept, lengths, n_parts, strict=True)
            ]
            which = np.repeat(np.arange(len(lengths)), n_parts + 1)
            train, self.test = (
                whole.cut(np.arange(len(lengths)), kept),
                whole.cut(which, np.concatenate(cuts)),
            )
            later = 1 + np.flatnonzero(np.diff(which) == 0)
            self._ends, self.unit = (later - 1, later), "part"
            self.note = (
                "The end of each sequence is held out, and each part of it is scored given all before it."
            )
        # A symbol that only the held-out steps have is still a symbol, but the scales are training's.
        if not isinstance(emission := whole.emission, Symbols):
            emission = self.model.emission_for(
                pd.DataFrame(train.values, columns=emission.columns), emission.name
            )
        self.train, self.test = (replace(each, emission=emission) for each in (train, self.test))

    def _by_unit(self, totals: np.ndarray) -> np.ndarray:
        return totals if self._ends is None else totals[self._ends[1]] - totals[self._ends[0]]

    @property
    def default_method(self) -> Method:
        return self.model.default_method

    @property
    def usual_methods(self) -> Sequence[str | Method]:
        return "gibbs", "svi", "nuts"

    @property
    def scored_events(self) -> str:
        return f"One has {self.train.emission.describe()}."

    def problem(self) -> Problem:
        return self.model.problem(self.train)

    def log_likelihood(self, fit: Any, held_out: bool) -> ByDraw:
        decoder = Decoder(self.test if held_out else self.train, self.model.n_states)

        def of_draw(values: Arrays) -> np.ndarray:
            return self._by_unit(decoder.log_likelihoods(values))

        return of_draw
