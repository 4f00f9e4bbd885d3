"""Hidden draws that only a response ties together, as in supervised LDA, drawn given the other unknowns."""

import math

import jax
import numpy as np

from inference.base.compiled import kernel
from inference.prediction.from_factors import ShownSites
from inference.structure.density import JointDensity
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays

SWEEPS = 5


def only_a_response_ties(graph: FactorGraph) -> bool:
    is_one = len(graph.responses) == len(graph.hidden_sites) == 1 and not graph.tangled
    return is_one and all(len(factor.sizes) < 2 for factor in graph.factors)


class ResponseSweeps:
    """A Gibbs sampler. Each call starts it from draws that ignore the response."""

    def __init__(self, graph: FactorGraph, density: JointDensity) -> None:
        self._graph, self._density, self._shown = graph, density, ShownSites(graph, density)
        ((own, self._response),) = graph.responses.items()
        self._size, self._group = own.sizes[0], self._response.key[np.argsort(own.scope[:, 0])]

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        values = self._graph.fixed | self._density.shaped(values)
        logs = np.zeros((len(self._group), self._size))
        for factor in (each for each in self._graph.factors if each.sizes):
            np.add.at(logs, factor.scope[:, 0], factor.table(values)[factor.key])
        with jax.enable_x64():
            score, slopes, precision = (np.array(x, float) for x in self._response.line(values, self._size))
        return self._shown.values(
            _sweep(rng, logs, self._group, score, slopes, precision, self._response.observed)
        )


@kernel
def _sweep(
    rng: np.random.Generator,
    logs: np.ndarray,
    group: np.ndarray,
    score: np.ndarray,
    slopes: np.ndarray,
    precision: np.ndarray,
    observed: np.ndarray,
) -> np.ndarray:
    hidden, weights = np.zeros(len(logs), np.int32), np.empty(logs.shape[1])
    for sweep in range(SWEEPS + 1):
        for element, own in enumerate(group):
            score[own] -= (sweep > 0) * slopes[own, hidden[element]]
            for k in range(len(weights)):
                whole = score[own] + slopes[own, k]
                if precision[own]:
                    misfit = precision[own] * (observed[own] - whole) ** 2 / 2
                else:
                    misfit = max(whole, 0.0) + math.log1p(math.exp(-abs(whole))) - observed[own] * whole
                weights[k] = logs[element, k] - (sweep > 0) * misfit
            peak, total = weights.max(), 0.0
            for k in range(len(weights)):
                weights[k] = total = total + math.exp(weights[k] - peak)
            hidden[element] = np.searchsorted(weights, (1 - rng.random()) * total)
            score[own] += slopes[own, hidden[element]]
    return hidden
