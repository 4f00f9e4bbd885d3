"""Hidden draws that cannot be summed out, as in a block model, drawn in turn given the other unknowns."""

import numpy as np

from inference.prediction.from_factors import ShownSites
from inference.structure.density import JointDensity
from inference.structure.factors import FactorGraph
from inference.structure.graph import Arrays
from inference.summing.block_gibbs import BlockGibbs

N_STARTS, STARTING_SWEEPS, SWEEPS = 8, 10, 3


class TiedSweeps:
    """A Gibbs sampler. It starts at the best of several short runs, and follows the unknowns' changes."""

    def __init__(
        self, graph: FactorGraph, density: JointDensity, start: Arrays, rng: np.random.Generator
    ) -> None:
        self._graph, self._density, self._shown = graph, density, ShownSites(graph, density)
        self._gibbs = BlockGibbs(graph, [factor for factor in graph.factors if factor.sizes])
        start = graph.fixed | density.shaped(start)
        self._hidden = max(
            (
                self._gibbs.sweep(start, rng.integers(graph.n_values), rng, STARTING_SWEEPS)
                for _ in range(N_STARTS)
            ),
            key=lambda hidden: graph.log_joint(start, hidden),
        )

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        self._hidden = self._gibbs.sweep(
            self._graph.fixed | self._density.shaped(values), self._hidden, rng, SWEEPS
        )
        return self._shown.values(self._hidden)
