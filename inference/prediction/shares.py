"""The fast path for new units that have nothing of their own but shares, as documents do."""

import numpy as np
from scipy import sparse

from inference.prediction.conditional import Conditional
from inference.prediction.folding import fold_in
from inference.prediction.left_to_right import document_log_likelihood
from inference.structure.graph import Arrays, Draw, IndexColumn, Structure

FILTER_PARTICLES = 300


def choice_from_shares(structure: Structure) -> Draw | None:
    """Any hidden draw that comes from a row of shares picked by data, as a token's topic does."""
    for draw in structure.hidden:
        match draw:
            case Draw(clamped=None, picks=(IndexColumn(),)) if draw.table.family.learns_categories:
                is_alone = sum(each.table is draw.table for each in structure.draws) == 1
                below = [pick for each in structure.draws for pick in each.parents if pick.draw == draw.name]
                if is_alone and below and not any(pick.via for pick in below):
                    return draw
    return None


class Shares:
    """New units whose only unknown is the shares of such a draw. The global unknowns are held fixed.

    Whatever lies below the draw is summed out first, which leaves LDA in which each token is its own word.
    """

    def __init__(self, structure: Structure, choice: Draw, conditional: Conditional, values: Arrays) -> None:
        self._table, (n_units, n_choices) = choice.table, choice.table.shape
        even = values | self._as_site(np.full(choice.table.shape, 1 / n_choices))
        self.log_likelihood_if_even, posteriors = conditional.probabilities(even)
        self._ratios = n_choices * choice.elements.taken(posteriors[choice.name]).T
        entries = (
            np.ones(choice.size, np.int32),
            (choice.flat_rows({}), np.arange(choice.size, dtype=np.int32)),
        )
        self._counts = sparse.csr_array(entries, (n_units, choice.size))
        self._prior = choice.table.at({hyper.name: values[hyper.name] for hyper in structure.hypers}).prior

    def means(self) -> Arrays:
        return self._as_site(fold_in(self._counts, self._ratios, self._prior))

    def log_gain(self, rng: np.random.Generator) -> np.ndarray:
        """Each unit's log likelihood with its shares integrated out, less that at even shares."""
        return document_log_likelihood(self._counts, self._ratios, self._prior, FILTER_PARTICLES, rng)

    def _as_site(self, shares: np.ndarray) -> Arrays:
        return {self._table.name: shares[..., 1] if self._table.binary else shares}
