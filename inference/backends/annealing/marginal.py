"""A program's joint density, with all integrated out of it that can be exactly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from inference.backends.composed.summed import SummedOut
from inference.backends.composed.tally import CollapsedDensity, Tally
from inference.reading.problem import Problem
from inference.structure.factors import FactorGraph, Values
from inference.structure.graph import Arrays, UnsupportedProgram


class MarginalDensity(NamedTuple):
    """`held` has the `param` sites, and values that are never used for the sites that are integrated out."""

    graph: FactorGraph
    held: Arrays
    log_density: Callable[[Values], Any]


def marginal_of(problem: Problem) -> MarginalDensity:
    """Less the hidden draws, or if there are none, less the conjugate sites."""
    graph = problem.factors
    for name in (name for name, site in graph.continuous.items() if site.is_improper):
        raise UnsupportedProgram(
            name, "its prior is improper, so the data have no probability. Give it a proper one"
        )
    for name, reason in graph.unsummable.items():
        raise UnsupportedProgram(name, f"the evidence must sum it out, but {reason}")
    if graph.hidden_sites:
        summed = SummedOut(graph, "The evidence must sum it out, so compare held-out scores")
        return MarginalDensity(summed.graph, graph.fixed, summed.log_density)
    held = graph.fixed | problem.density.random_values(0, names=graph.conjugates)
    return MarginalDensity(graph, held, CollapsedDensity(graph, Tally(graph, np.zeros(0, np.int32))))
