"""Pyro's SVI, with a diagonal Gaussian guide."""

from functools import partial

import numpy as np
import pyro
import torch
from pyro import infer, poutine
from pyro.infer.autoguide import AutoNormal, init_to_uniform

from inference.backends.engines.pyro_model import PyroSampler
from inference.backends.engines.shared import GuideOptimiser, averaging_weight, learning_rate
from inference.backends.optimising.budget import Budget
from inference.backends.optimising.loop import Optimiser, OptimisingSampler
from inference.reading.problem import Problem
from inference.reading.pyro_state import Globals
from inference.structure.graph import Arrays


class PyroSVI(PyroSampler, OptimisingSampler):
    objective, returns = "elbo", ("unknown", "param")

    def __init__(self, problem: Problem, budget: Budget, decay: float) -> None:
        super().__init__(problem)
        self.budget, self.decay = budget, decay

    def start(self, rng: np.random.Generator) -> Optimiser:
        return _PyroRestart(self, rng)


class _PyroRestart(GuideOptimiser):
    def __init__(self, sampler: PyroSVI, rng: np.random.Generator) -> None:
        super().__init__(sampler.structure)
        self._globals, density = Globals(rng), sampler.structure.density
        self._params = density.named("param") if density else {}
        rate = partial(learning_rate, decay=sampler.decay)
        self._schedule = pyro.optim.LambdaLR(
            {"optimizer": torch.optim.Adam, "optim_args": {"lr": 1.0}, "lr_lambda": rate}
        )
        continuous = poutine.block(sampler.model, hide=sampler.hidden) if sampler.hidden else sampler.model
        self._guide = AutoNormal(continuous, init_loc_fn=init_to_uniform(radius=0.1))
        loss = infer.TraceEnum_ELBO() if sampler.hidden else infer.Trace_ELBO()
        self._svi = infer.SVI(sampler.model, self._guide, self._schedule, loss)
        self._n_steps, self._averages = 0, dict[torch.Tensor, torch.Tensor]()

    def step(self) -> float:
        with self._globals.use():
            loss = self._svi.step()
            self._schedule.step()
            self._n_steps += 1
            for _, parameter in pyro.get_param_store().named_parameters():
                average = self._averages.get(parameter, parameter.data)
                self._averages[parameter] = average.lerp(parameter.data, averaging_weight(self._n_steps))
        return -loss

    def sample(self) -> Arrays:
        with self._globals.use(), torch.no_grad():
            self._swap()
            values = self._guide() | {name: pyro.param(name) for name in self._params}
            drawn = {name: value.detach().numpy().copy() for name, value in values.items()}
            self._swap()
        return drawn

    def _swap(self) -> None:
        """The parameters and their averages trade places."""
        for parameter, average in self._averages.items():
            parameter.data, self._averages[parameter] = average, parameter.data
