"""Some sequences under a fit's unknowns: their likelihoods and their hidden states."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from inference.base import paced
from inference.prediction import FittedProgram
from inference.structure import Arrays
from ppl_models.sequences.sequences import Sequences


class Decoder:
    """Its sums along the chain are those that are derived from the program."""

    def __init__(self, sequences: Sequences, fitted: FittedProgram) -> None:
        self.sequences, self._conditional = sequences, fitted.conditional
        self._log_jacobians = sequences.total(sequences.emission.log_jacobian(sequences.values))

    def log_likelihoods(self, values: Arrays) -> np.ndarray:
        """Of each sequence, in the data's units."""
        timeline, by_unit = self.sequences.timeline, self._conditional.log_likelihood(values)
        found, has_steps = self._log_jacobians.copy(), timeline.lengths > 0
        found[has_steps] += by_unit[self._conditional.unit_of["z"][timeline.starts[has_steps]]]
        return found

    def log_predictive(self, draws: Sequence[Arrays]) -> np.ndarray:
        return reduce(np.logaddexp, map(self.log_likelihoods, self._paced(draws))) - np.log(len(draws))

    def smoothed(self, draws: Sequence[Arrays]) -> np.ndarray:
        """Steps by states: each one's probability given its whole sequence."""
        each = (self._conditional.probabilities(values)[1]["z"] for values in self._paced(draws))
        return reduce(np.add, each) / len(draws)

    def next_states(self, values: Arrays) -> np.ndarray:
        """Sequences by states: the probabilities of the step after each one's last."""
        timeline, smoothed = self.sequences.timeline, self._conditional.probabilities(values)[1]["z"]
        last = smoothed[np.maximum(timeline.starts + timeline.lengths - 1, 0)]
        return np.where(timeline.lengths[:, None] > 0, last @ values["transitions"], values["initial"])

    def most_probable(self, values: Arrays) -> np.ndarray:
        return self._conditional.most_probable(values)["z"]

    def _paced(self, draws: Sequence[Arrays]) -> Iterator[Arrays]:
        work = len(draws) * len(self.sequences.values) * draws[0]["transitions"].size
        return paced(draws, work, "The pass over the draws", "Use fewer draws.")
