"""A response's part in SVI: it tilts each document's weights of the topics."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from inference.backends.svi.topics.sides import Dependent
from inference.structure.factors import Values
from inference.structure.regressions import Response
from inference.summing.bags import Bags, draw_counts
from inference.summing.pooled import sums_by_group

TOKENS_DRAWN, MOST_DRAWS = 2**18, 32


class Tilt(Dependent):
    """`observation` is that of each document. The response's expected density is a mean over drawn topics."""

    is_learned = True

    def __init__(self, response: Response, observation: np.ndarray, n_topics: int) -> None:
        self._response, self._observation, self._n_topics = response, observation, n_topics
        n_draws = int(np.clip(TOKENS_DRAWN // len(response.key), 1, MOST_DRAWS))
        self._drawn, self._force = np.zeros((n_draws, response.n_keys, n_topics)), np.zeros(len(observation))

    def log_weights(self, counts: np.ndarray) -> np.ndarray:
        """To second order in what one token adds to the score. All move at once, so the step is damped."""
        if not len(self.needed):
            return np.zeros_like(counts)
        start, slopes, precision, observed = (
            each[self._observation] for each in (*self.needed, self._response.observed)
        )
        own = np.sum(counts * slopes, axis=1)
        changes, chance = slopes - (own / counts.sum(axis=1).clip(1))[:, None], special.expit(start + own)
        force = np.where(precision > 0, precision * (observed - start - own), observed - chance)
        stiffness = np.where(precision > 0, precision, chance * (1 - chance))
        damping = 1 + stiffness * np.sum(counts * changes**2, axis=1)
        self._force = self._force + (force - self._force) / damping
        logs = changes * (self._force[:, None] - stiffness[:, None] / 2 * changes)
        return (logs - logs.max(axis=1, keepdims=True)).clip(-10)

    def draw(self, bags: Bags, by_doc: np.ndarray, by_word: np.ndarray) -> None:
        """With the same random numbers each time, so that the bound settles."""
        counts, weights = np.empty((len(by_doc), self._n_topics)), by_doc[:, : self._n_topics]
        self._drawn = np.zeros_like(self._drawn)
        for seed, drawn in enumerate(self._drawn):
            draw_counts(*bags, weights, by_word, np.uint64(seed * 0x2545F4914F6CDD1D % 2**64), counts)
            drawn += sums_by_group(self._observation, len(drawn), counts, np)

    def needs(self, values: Values) -> Any:
        return self._response.line(values, self._n_topics)

    def statistics(self) -> np.ndarray:
        return self._drawn

    def log_density(self, values: Values, statistics: Any) -> Any:
        return jax.vmap(lambda counts: self._response.log_density(values, counts, jnp).sum())(
            statistics
        ).mean()
