"""A problem as a Pyro model of no arguments."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_subsample

from inference.backends.engines.shared import Finished, as_stored, continuous_sites
from inference.reading.problem import Problem
from inference.reading.pyro_state import first_that_runs, tried
from inference.running.chains import Sampler
from inference.structure.density import Role
from inference.summing.likelihood import naturals_of
from inference.summing.summation import summation
from inference.summing.terms import at_naturals


class _PyroUpToLastContinuous(poutine.messenger.Messenger):
    def __init__(self, wanted: set[str]) -> None:
        super().__init__()
        self.wanted = wanted
        self.values: dict[str, Any] = {}

    def _pyro_sample(self, message: Any) -> None:
        if message["name"] not in self.wanted and not site_is_subsample(message):
            message["stop"] = True
            if message["value"] is None:
                message["value"] = torch.zeros(message["fn"].shape(), dtype=torch.int64)

    def _pyro_post_sample(self, message: Any) -> None:
        if message["name"] in self.wanted:
            self.values[message["name"]] = message["value"]
            if len(self.values) == len(self.wanted):
                raise Finished


def _summed_out(problem: Problem, run_program: Callable[[], Any]) -> Callable[[], None]:
    structure = problem.structure
    wanted, sums = continuous_sites(structure), summation(structure)

    def model() -> None:
        with suppress(Finished), _PyroUpToLastContinuous(wanted) as run:
            run_program()
        values = as_stored(structure, run.values, torch)
        free = {t.name: t.family.unconstrained(values[t.name], torch) for t in structure.tables}
        naturals = naturals_of(structure.tables, free, torch)
        fixed = {name: natural.detach().numpy() for name, natural in naturals.items()}
        counts, log_likelihood = sums.expected_counts(at_naturals(fixed))
        log_likelihood += structure.observed_log_likelihood(fixed)
        # The gradient in the natural parameters is the expected counts, and this has it with a value of zero.
        counts = structure.plus_observed(counts)
        slope = sum(
            (torch.tensor(np.array(counts[name])) * (each - each.detach())).sum()
            for name, each in naturals.items()
        )
        pyro.factor("draws summed out", log_likelihood + slope)

    return model


class PyroSampler(Sampler):
    returns: tuple[Role, ...] = ("unknown",)

    def __init__(self, problem: Problem) -> None:
        if not (problem.is_portable or problem.is_pyro):
            raise TypeError(
                'engine="pyro" takes a Pyro function, or a portable one whose first parameter is `ppl`.'
            )

        def runnable(run_program: Callable[[], None]) -> Callable[[], None]:
            model = _summed_out(problem, run_program) if problem.has_structure else run_program
            tried(model)
            return model if problem.has_structure else pyro.infer.config_enumerate(model)

        self.model = first_that_runs(problem.on(pyro), problem.data, runnable)
        self.hidden = [] if problem.has_structure else list(problem.density.named("hidden"))
        super().__init__(problem.structure if problem.has_structure else problem.outline(self.returns))
