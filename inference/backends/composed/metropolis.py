"""The step that takes any discrete site: propose a value for one element, and weigh the whole density."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.steps import Account, State, Step, Turn
from inference.structure.factors import FactorGraph
from inference.structure.graph import UnsupportedProgram

MOST_WORK = 2**28
"""Of a sweep: the elements times the size of all that is computed again for each."""


class MetropolisStep(Step):
    def __init__(self, graph: FactorGraph) -> None:
        self._graph = graph
        self._terms = [term for term in graph.terms if not term.reads.isdisjoint(graph.tangled)]
        spans = [graph.spans[name] for name in graph.tangled]
        self._elements = np.concatenate([np.arange(each.start, each.stop) for each in spans])
        self.work = len(self._elements) * sum(term.size for term in self._terms)
        first, why = next(iter(graph.tangled.items()))
        for name in graph.tangled:
            if graph.hidden_sites[name].n_event_axes:
                advice = "Write it as a Categorical for each thing that it counts"
                raise UnsupportedProgram(name, f"its counts are hidden, and must keep their total. {advice}")
        if self.work > MOST_WORK:
            advice = "Sum it out by hand in a `factor`, or use less data"
            size = math.prod(graph.hidden_sites[first].shape)
            reason = f"{why}, so each of its {size:,} elements would need the whole density again. {advice}"
            raise UnsupportedProgram(first, reason)
        self.account = Account(tuple(graph.tangled), "Metropolis, one element at a time", why)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        def density(hidden: Any) -> Any:
            values = state.values | self._graph.tangled_in(hidden)
            return sum(term.formula(values, jnp).sum() for term in self._terms)

        def update(carry: tuple[Any, Any], given: tuple[Any, ...]) -> tuple[tuple[Any, Any], None]:
            (hidden, present), (element, n_values, (choice, side, threshold)) = carry, given
            # Jumps of a count have a heavy tail, so that one rule serves counts of any size.
            jump = jnp.where(side < 0.5, -1, 1) * jnp.floor(jnp.minimum(1 / choice, 2**20)).astype(jnp.int32)
            other = (hidden[element] + 1 + (choice * (n_values - 1)).astype(jnp.int32)) % jnp.maximum(
                n_values, 1
            )
            proposal = hidden.at[element].set(jnp.where(n_values > 0, other, hidden[element] + jump))
            proposed = density(proposal)
            # Barker's rule, which for two values is Gibbs sampling.
            is_taken = threshold < jax.nn.sigmoid(proposed - present)
            return (jnp.where(is_taken, proposal, hidden), jnp.where(is_taken, proposed, present)), None

        uniforms = jax.random.uniform(turn.key, (len(self._elements), 3))
        given = self._elements, self._graph.n_values[self._elements], uniforms
        (hidden, _), _ = jax.lax.scan(update, (state.hidden, density(state.hidden)), given)
        return state._replace(hidden=hidden), own
