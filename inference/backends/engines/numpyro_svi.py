"""NumPyro's SVI, with a diagonal Gaussian guide."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import handlers, infer
from numpyro.contrib import funsor
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.util import log_density

from inference.backends.engines.numpyro_model import enumerated, free_of_hidden, summed_out
from inference.backends.engines.shared import STEPS_PER_EPOCH, GuideOptimiser, averaging_weight, learning_rate
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.running.devices import placement_for
from inference.structure.graph import Arrays

N_STARTS = 4


class NumPyroSVI(OptimisingSampler):
    objective = "elbo"

    def __init__(self, problem: Problem, budget: Budget, decay: float) -> None:
        self.budget, self.on_device = budget, placement_for(problem)
        super().__init__(
            problem.structure
            if problem.has_structure
            else problem.outline(["unknown", "param", "deterministic"], free_of_hidden(problem))
        )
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
            loss = _SummedELBO(trace) if hidden else infer.Trace_ELBO()
            svi = infer.SVI(model, guide, numpyro.optim.Adam(partial(learning_rate, decay=decay)), loss)
            first = svi.init(key)
            layouts = () if problem.has_structure else problem.density.sites.values()
            self.has_labels = any(site.n_values or site.n_components for site in layouts)
            # Labels that start alike stay alike, at a saddle of the ELBO.
            spread = 1.0 if self.has_labels else 0.1

            def sample(state: Any, key: Any) -> Any:
                parameters = svi.constrain_fn(state[1])
                drawn = handlers.seed(handlers.substitute(guide, parameters), key)()
                if problem.has_structure:
                    return drawn
                given = handlers.substitute(handlers.seed(problem.numpyro_model, key), parameters | drawn)
                sites = handlers.trace(given).get_trace()
                return {each.name: sites[each.name]["value"] for each in self.structure.others}

            def begin(key: Any) -> Any:
                """Each restart moves the guide's centre its own way."""
                state_key, *keys = jax.random.split(
                    key, 1 + len(parameters := svi.optim.get_params(first.optim_state))
                )
                moved = {
                    name: value + spread * name.endswith("_loc") * jax.random.normal(own, value.shape)
                    for (name, value), own in zip(parameters.items(), keys, strict=True)
                }
                return first._replace(optim_state=svi.optim.init(moved), rng_key=state_key), moved

            def update(state: Any) -> Any:
                """One step, and an average of the steps so far, in which their noise cancels."""
                stepped, loss = svi.stable_update(state[0])
                weight = averaging_weight(stepped.optim_state[0])
                now = svi.optim.get_params(stepped.optim_state)
                return (stepped, jax.tree.map(lambda a, x: a + weight * (x - a), state[1], now)), loss

            self.begin = jax.jit(begin).lower(key).compile()
            state = self.begin(key)
            self.update = jax.jit(update).lower(state).compile()
            self.sample = jax.jit(sample).lower(state, key).compile()

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _NumPyroRestart(self, rng)


class _SummedELBO(infer.Trace_ELBO):
    """With the hidden draws summed out as NUTS sums them. `TraceEnum_ELBO` is wrong along a `scan`."""

    can_infer_discrete = True

    def __init__(self, trace: dict[str, Any]) -> None:
        super().__init__()
        plates = [each for site in trace.values() for each in site.get("cond_indep_stack", ())]
        self._first_free_dim = min((each.dim for each in plates if each.dim is not None), default=0) - 1

    def loss_with_mutable_state(self, key: Any, parameters: Any, model: Any, guide: Any) -> dict[str, Any]:
        log_guide, drawn = log_density(handlers.seed(guide, key), (), {}, parameters)
        values = parameters | {
            name: site["value"] for name, site in drawn.items() if site["type"] == "sample"
        }
        log_joint, _ = funsor.log_density(funsor.enum(model, self._first_free_dim), (), {}, values)
        return {"loss": log_guide - log_joint, "mutable_state": None}


class _NumPyroRestart(GuideOptimiser):
    def __init__(self, sampler: NumPyroSVI, rng: np.random.Generator) -> None:
        super().__init__(sampler.structure)
        self._sampler, self._rng = sampler, rng
        with self._sampler.on_device():
            self._state = sampler.begin(self._key())
        self.n_starting = int(sampler.has_labels)

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        yield from super().epoch(number, warmth) if number >= 0 else self._choose_start()

    def _choose_start(self) -> Iterator[None]:
        """Some starts end with all labels alike, so the best of several short runs goes on."""
        tried = []
        for _ in range(N_STARTS):
            with self._sampler.on_device():
                self._state = self._sampler.begin(self._key())
            estimates = []
            for _ in range(2 * STEPS_PER_EPOCH):
                estimates.append(self.step())
                yield
            tried.append((np.median(np.nan_to_num(estimates[STEPS_PER_EPOCH:], nan=-np.inf)), self._state))
        self._state = max(tried, key=lambda each: each[0])[1]

    def step(self) -> float:
        with self._sampler.on_device():
            self._state, loss = self._sampler.update(self._state)
        return -float(loss)

    def sample(self) -> Arrays:
        with self._sampler.on_device():
            return jax.tree.map(np.asarray, self._sampler.sample(self._state, self._key()))

    def _key(self) -> Any:
        return jax.random.key(self._rng.integers(2**63))
