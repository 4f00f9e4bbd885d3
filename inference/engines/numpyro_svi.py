"""NumPyro's SVI, with a diagonal Gaussian guide."""

import threading
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import handlers, infer
from numpyro.infer.autoguide import AutoNormal

from inference.devices import placement_for
from inference.engines.numpyro_model import enumerated, summed_out, variables_of
from inference.engines.shared import GuideOptimiser, learning_rate
from inference.methods import SVI
from inference.optimisers.loop import Climber, Optimiser
from inference.problem import Problem
from inference.reading.tracing import using_numpyro
from inference.structure import Arrays


class NumPyroSVI(Climber):
    objective = "elbo"

    def __init__(self, problem: Problem, options: SVI) -> None:
        self.options, self.on_device = options, placement_for(problem)
        # A step is short, so nothing need cut into one.
        model = summed_out(problem, threading.Event()) if problem.has_structure else enumerated(problem)
        with using_numpyro(), self.on_device():
            key = jax.random.key(0)
            trace = handlers.trace(handlers.seed(model, key)).get_trace()
            hidden = [
                name
                for name, site in trace.items()
                if site["type"] == "sample" and site["infer"].get("enumerate")
            ]
            continuous = handlers.block(handlers.seed(model, key), hide=hidden) if hidden else model
            guide = AutoNormal(continuous, init_loc_fn=partial(infer.init_to_uniform, radius=0.0))
            loss = infer.TraceEnum_ELBO() if hidden else infer.Trace_ELBO()
            svi = infer.SVI(
                model, guide, numpyro.optim.Adam(partial(learning_rate, decay=options.decay)), loss
            )
            first = svi.init(key)

            def sample(state: Any, key: Any) -> Any:
                parameters = svi.get_params(state)
                drawn = handlers.seed(handlers.substitute(guide, parameters), key)()
                if problem.has_structure or hidden:
                    return drawn
                sites = handlers.trace(
                    handlers.seed(handlers.substitute(model, parameters | drawn), key)
                ).get_trace()
                return drawn | {
                    name: site["value"]
                    for name, site in sites.items()
                    if site["type"] in ("deterministic", "param")
                }

            def begin(key: Any) -> Any:
                """Each restart moves the guide's centre its own way."""
                state_key, *keys = jax.random.split(
                    key, 1 + len(parameters := svi.optim.get_params(first.optim_state))
                )
                moved = {
                    name: value + 0.1 * name.endswith("_loc") * jax.random.normal(own, value.shape)
                    for (name, value), own in zip(parameters.items(), keys, strict=True)
                }
                return first._replace(optim_state=svi.optim.init(moved), rng_key=state_key)

            self.begin = jax.jit(begin).lower(key).compile()
            state = self.begin(key)
            self.update = jax.jit(svi.stable_update).lower(state).compile()
            self.sample = jax.jit(sample).lower(state, key).compile()
            super().__init__(
                problem.structure if problem.has_structure else variables_of(trace, self.sample(state, key))
            )

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _Restart(self, rng)


class _Restart(GuideOptimiser):
    def __init__(self, sampler: NumPyroSVI, rng: np.random.Generator) -> None:
        super().__init__(sampler.structure)
        self._sampler, self._rng = sampler, rng
        with self._sampler.on_device():
            self._state = sampler.begin(self._key())

    def step(self) -> float:
        with self._sampler.on_device():
            self._state, loss = self._sampler.update(self._state)
        return -float(loss)

    def sample(self) -> Arrays:
        with self._sampler.on_device():
            return jax.tree.map(np.asarray, self._sampler.sample(self._state, self._key()))

    def _key(self) -> Any:
        return jax.random.key(self._rng.integers(2**63))
