"""The step that redraws hidden elements one after another, with some tables integrated out."""

from collections.abc import Collection, Sequence
from typing import Any

import jax.numpy as jnp

from inference.backends.composed.steps import Account, State, Step, Turn
from inference.backends.composed.tokens import TokenSweep
from inference.base.foreign import call_kernel
from inference.structure.factors import Factor, FactorGraph
from inference.structure.graph import UnsupportedProgram
from inference.summing.block_gibbs import BlockGibbs, sweep_blocks
from inference.summing.token_shape import token_shape
from inference.summing.urns import Urns, can_collapse

__all__ = ["NOT_TOKENS", "OneByOne", "can_collapse"]

NOT_TOKENS = "it reads the counts of hidden draws, which must then be like LDA's, with their shares collapsed"


class OneByOne(Step):
    """Redraws each hidden element that these factors read, given the others."""

    def __init__(self, graph: FactorGraph, factors: Sequence[Factor], collapsed: Collection[str]) -> None:
        urns = Urns(graph, factors, collapsed)
        shape = token_shape(graph, factors, urns)
        for factor, each in graph.responses.items():
            if factor in factors and not (shape and shape.suits_a_response):
                raise UnsupportedProgram(each.site, NOT_TOKENS)
        self.kernel = TokenSweep(graph, shape, urns) if shape else BlockGibbs(graph, factors, collapsed)
        read = {name for factor in factors for name in graph.hidden_read_by(factor)}
        sites = tuple(name for name in graph.hidden_sites if name in read)
        if tables := ", ".join(urns.sites):
            why = f"with {tables} integrated out, each value depends on the counts of the others"
            self.account = Account(sites, "collapsed Gibbs", why)
        else:
            self.account = Account(sites, "single-site Gibbs", "each value depends on others that are hidden")

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        if isinstance(self.kernel, TokenSweep):
            return self.kernel(state, turn), own
        inputs = [*self.kernel.inputs(state.values, jnp, turn.seed), state.hidden]
        outputs = [state.hidden, *self.kernel.scratch]
        hidden, *_ = call_kernel(sweep_blocks, inputs, outputs, {len(inputs) - 1: 0})
        return state._replace(hidden=hidden), own
