"""A factor graph's density over its continuous sites alone."""

from typing import Any

import jax.numpy as jnp

from inference.backends.composed.pooling import pooled
from inference.structure.factors import FactorGraph, Values
from inference.structure.graph import UnsupportedProgram
from inference.summing.enumeration import require_each_summable
from inference.summing.forest import Forest


class SummedOut:
    """The hidden draws are summed out. If they cannot be, the refusal ends with the `advice`."""

    def __init__(self, graph: FactorGraph, advice: str) -> None:
        require_each_summable(graph)
        self.graph = pooled(graph)
        try:
            self.forest = Forest(self.graph.factors, self.graph.n_values)
        except UnsupportedProgram as error:
            site, reason = error.args
            raise UnsupportedProgram(site, f"{reason}. {advice}") from None

    def log_density(self, values: Values) -> Any:
        """In JAX."""
        tables = [factor.table(values, jnp) for factor in self.graph.factors]
        terms = (term.formula(values, jnp).sum() for term in self.graph.terms)
        return sum(terms) + self.forest.log_total_in_jax(tables)
