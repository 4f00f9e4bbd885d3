"""A problem as a NumPyro model of no arguments."""

import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.primitives import Messenger

from inference.engines.shared import Finished, as_stored, continuous_sites
from inference.likelihood import log_likelihood, naturals_of
from inference.problem import Problem
from inference.reading.tracing import dim_names, plates_by_axis
from inference.structure import Structure, Variable
from inference.summing.summation import summation


def enumerated(problem: Problem) -> Callable[[], Any]:
    """The program as it stands, with its discrete sites marked to be summed out."""

    def mark(site: dict[str, Any]) -> dict[str, str]:
        hidden = site["type"] == "sample" and not site["is_observed"] and site["fn"].has_enumerate_support
        return {"enumerate": "parallel"} if hidden else {}

    return handlers.infer_config(problem.numpyro_model, mark)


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
        logs = {table.name: jnp.log(values[table.name]) for table in structure.tables}
        numpyro.factor("draws summed out", likelihood(naturals_of(structure.tables, logs)))

    return model


def variables_of(problem: Problem, trace: Mapping[str, Any], values: Mapping[str, Any]) -> Structure:
    """The unknowns of a program that has no tables and draws, with their plates as dimensions."""

    def variable(name: str, shape: tuple[int, ...]) -> Variable:
        site = trace.get(name, {})
        n_batch_axes = len(shape) - site["fn"].event_dim if site.get("type") == "sample" else 0
        plates = plates_by_axis(site["cond_indep_stack"], n_batch_axes) if n_batch_axes else {}
        return Variable(name, dim_names(name, plates, len(shape)), shape)

    others = tuple(variable(name, np.shape(value)) for name, value in values.items())
    return Structure((), (), others=others, density=problem.density)
