"""Let chains go on until their predictions converge, or a time is up."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from time import perf_counter
from typing import Any

import xarray as xr

from inference.base.checks import require_between
from inference.results.diagnosis import diagnose
from inference.running.checkpoint import Checkpoint
from inference.running.method import MOST_DRAWS, Method

LEAST_GROWTH = 0.1
"""A smaller share of new draws is not worth setting up for."""


def run_within(
    seconds: float,
    run: Callable[..., xr.DataTree],
    method: Any,
    checkpoint: Checkpoint | str | PathLike[str] | None,
    extends: xr.DataTree | None,
) -> xr.DataTree:
    """`run` takes a method, and what it `extends`. Each turn doubles the draws, or takes the time left."""
    _check(seconds, method, checkpoint)
    began = perf_counter()
    tree, before = run(method, extends=extends), getattr(extends, "attrs", {})
    compiling = tree.attrs["compile_seconds"] - before.get("compile_seconds", 0)
    while not diagnose(tree).predictions_converged:
        n_steps = method.warmup + method.draws * getattr(method, "thin", 1)
        sampling = tree.attrs["seconds"] - tree.attrs["compile_seconds"]
        left = seconds - (perf_counter() - began) - compiling
        affordable = left / sampling * n_steps / getattr(method, "thin", 1)
        n_more = int(min(method.draws, affordable, MOST_DRAWS - method.draws))
        if n_more < max(1, LEAST_GROWTH * method.draws):
            break
        method = replace(method, draws=method.draws + n_more)
        tree = run(method, extends=tree)
    return tree


def _check(seconds: float, method: Method, checkpoint: object) -> None:
    require_between("time_budget", seconds, 0)
    if not (hasattr(method, "warmup") and hasattr(method, "draws")):
        raise ValueError(f"time_budget is for Markov chains. {method.name!r} stops by its own rule.")
    if checkpoint is not None:
        raise ValueError("A checkpoint is of a run of one length. Give time_budget or checkpoint, not both.")
