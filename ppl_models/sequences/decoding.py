"""Some sequences under a fit's unknowns: their likelihoods and their hidden states."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from inference.base import paced
from inference.prediction import MarkovChains, log_emissions
from inference.structure import Arrays
from ppl_models.sequences.sequences import Sequences


class Decoder:
    """It runs only the emission's story, as reading the whole program again would outweigh most answers."""

    def __init__(self, sequences: Sequences, n_states: int) -> None:
        rows, key = sequences.emission.distinct(sequences.values)
        self.sequences, self._arguments = sequences, sequences.emission.arguments(rows)
        self._chains = MarkovChains(sequences.timeline.is_first, key, len(rows), n_states)

    def log_likelihoods(self, values: Arrays) -> np.ndarray:
        """Of each sequence, in the data's units."""
        found = self._log_jacobians.copy()
        found[self.sequences.timeline.lengths > 0] += self._chains.log_likelihoods(*self._weighed(values))
        return found

    def log_predictive(self, draws: Sequence[Arrays]) -> np.ndarray:
        return reduce(np.logaddexp, map(self.log_likelihoods, self._paced(draws))) - np.log(len(draws))

    def smoothed(self, draws: Sequence[Arrays]) -> np.ndarray:
        """Steps by states: each one's probability given its whole sequence."""
        each = (self._chains.smoothed(*self._weighed(values)) for values in self._paced(draws))
        total = reduce(lambda total, own: np.add(total, own, out=total), each)
        return total if len(draws) == 1 else total / len(draws)

    def next_states(self, values: Arrays) -> np.ndarray:
        """Sequences by states: the probabilities of the step after each one's last."""
        timeline = self.sequences.timeline
        last = self.smoothed([values])[np.maximum(timeline.starts + timeline.lengths - 1, 0)]
        return np.where(timeline.lengths[:, None] > 0, last @ values["transitions"], values["initial"])

    def most_probable(self, values: Arrays) -> np.ndarray:
        return self._chains.most_probable(*self._weighed(values))

    @cached_property
    def _log_jacobians(self) -> np.ndarray:
        return self.sequences.total(self.sequences.emission.log_jacobian(self.sequences.values))

    def _weighed(self, values: Arrays) -> tuple[np.ndarray, ...]:
        story, prior, y, seen = (self._arguments[name] for name in ("story", "prior", "y", "seen"))
        return values["initial"], values["transitions"], log_emissions(story, prior, values, y, seen)

    def _paced(self, draws: Sequence[Arrays]) -> Iterator[Arrays]:
        work = len(draws) * len(self.sequences.values) * draws[0]["transitions"].size
        return paced(draws, work, "The pass over the draws", "Use fewer draws.")
