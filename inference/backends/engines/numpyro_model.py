"""A problem as a NumPyro model of no arguments."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import jax.numpy as jnp
import numpyro
from numpyro import handlers
from numpyro.primitives import Messenger

from inference.backends.engines.shared import Finished, as_stored, continuous_sites
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram
from inference.summing.likelihood import log_likelihood, naturals_of
from inference.summing.summation import summation


def enumerated(problem: Problem) -> Callable[[], Any]:
    """The program as it stands, with its discrete sites marked to be summed out."""
    if problem.is_pyro and (hidden := problem.density.named("hidden")):
        reason = "NumPyro cannot sum out the draws of a Pyro function, so leave `engine` out or use Gibbs"
        raise UnsupportedProgram(next(iter(hidden)), reason)

    def mark(site: dict[str, Any]) -> dict[str, str]:
        hidden = site["type"] == "sample" and not site["is_observed"] and site["fn"].has_enumerate_support
        return {"enumerate": "parallel"} if hidden else {}

    return handlers.infer_config(problem.numpyro_model, mark)


def free_of_hidden(problem: Problem) -> list[str]:
    """The sites that have one value when the hidden draws are summed out."""
    density = problem.density
    hidden = density.named("hidden").keys()
    return [name for name in density.sites if not (hidden and hidden & problem.inputs[name])]


class _UpToLastContinuous(Messenger):
    def __init__(self, wanted: set[str]) -> None:
        super().__init__()
        self.wanted = wanted
        self.values: dict[str, Any] = {}

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["name"] not in self.wanted:
            message["stop"] = True
            if message["value"] is None:
                message["value"] = jnp.zeros(message["fn"].shape(), int)

    def postprocess_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["name"] in self.wanted:
            self.values[message["name"]] = message["value"]
            if len(self.values) == len(self.wanted):
                raise Finished


def summed_out(problem: Problem, stop: threading.Event) -> Callable[[], None]:
    structure = problem.structure
    program = problem.numpyro_model
    wanted, likelihood = continuous_sites(structure), log_likelihood(summation(structure), stop)

    def model() -> None:
        run = _UpToLastContinuous(wanted)
        with suppress(Finished), run:
            program()
        values = as_stored(structure, run.values, jnp)
        free = {t.name: t.family.unconstrained(values[t.name], jnp) for t in structure.tables}
        numpyro.factor("draws summed out", likelihood(naturals_of(structure.tables, free)))

    return model
