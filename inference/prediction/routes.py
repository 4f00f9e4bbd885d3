"""How a program's hidden draws are summed out: through its tables where it can be, or else its factors."""

from contextlib import suppress
from functools import cached_property

from inference.prediction.conditional import Conditional
from inference.prediction.from_factors import FactorConditional
from inference.prediction.from_structure import StructureConditional
from inference.prediction.probing import summable_graph
from inference.prediction.sharing import shared_sites
from inference.reading.problem import Problem
from inference.structure.factors import FactorGraph
from inference.structure.graph import UnsupportedProgram

MOST_CROSSED_VALUES = 2**14
"""Of a block that is summed at every draw though no table is as large. Beyond it, sweeps are far quicker."""


def conditional_of(problem: Problem, preferred: str | None = None) -> Conditional:
    """With no hidden site taken as known."""
    fast = _by_structure(problem, preferred)
    return fast or FactorConditional(summable_graph(problem), problem.density, preferred)


def _by_structure(problem: Problem, preferred: str | None = None) -> StructureConditional | None:
    """A structure's sums list all the joint values of a chain's steps, so a chain goes by its factors."""
    if problem.has_structure and not problem.structure.has_chain:
        with suppress(UnsupportedProgram):
            return StructureConditional(problem, preferred)
    return None


class HiddenSums:
    """The sums over a problem's hidden draws, given its continuous unknowns.

    A hidden site is *shared* if all the data depend on it, as on a change point, or if the data tie its
    elements together, as in a block model. It is then drawn like a global unknown. Any other belongs to the
    units, such as rows or sequences, and is summed out.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @cached_property
    def shared(self) -> tuple[str, ...]:
        hidden = self.problem.density.named("hidden").values()
        if not hidden or (self._of_structure and all(site.shape for site in hidden)):
            return ()
        return shared_sites(self.graph)

    @cached_property
    def graph(self) -> FactorGraph:
        return summable_graph(self.problem)

    @cached_property
    def conditional(self) -> Conditional:
        """That of the units' hidden sites, given the shared ones."""
        if not self.shared and self.joint:
            return self.joint
        return FactorConditional(self.graph, self.problem.density, given=self.shared)

    @cached_property
    def joint(self) -> Conditional | None:
        """That of all the hidden sites, unless they are too closely tied to be summed out."""
        if self._of_structure:
            return self._of_structure
        graph = self.graph
        try:
            found = FactorConditional(graph, self.problem.density)
        except UnsupportedProgram:
            return None
        most = max([MOST_CROSSED_VALUES, *(factor.shape[1] for factor in graph.factors)])
        return None if found.forest.most_block_values > most and self.shared else found

    @cached_property
    def _of_structure(self) -> StructureConditional | None:
        return _by_structure(self.problem)
