"""Users' own programs, and the one way that every model is run."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import xarray as xr

from inference.backends import as_method
from inference.base import AnyExecutor
from inference.reading import Problem
from inference.running import Checkpoint, Method, run, run_within

if TYPE_CHECKING:
    from inference.results import Diagnosis


def infer(
    program: Callable[..., Any] | Problem,
    data: Mapping[str, Any] | None = None,
    method: str | Method = "gibbs",
    *,
    chains: int = 4,
    seed: int | None = None,
    workers: int | None = None,
    memory: float = 1e9,
    progress: bool = True,
    coords: Mapping[str, Any] | None = None,
    executor: AnyExecutor | None = None,
    checkpoint: Checkpoint | str | PathLike[str] | None = None,
    extends: xr.DataTree | None = None,
    time_budget: float | None = None,
) -> xr.DataTree:
    """Infer a program's unknowns. Ctrl-C raises `Interrupted`, whose `fit` has the draws so far.

    Args:
        program: A NumPyro or Pyro function, or a portable one whose first parameter is `ppl`.
        data: Its arguments.
        method: A name such as "gibbs", "svi" or "nuts", or options such as `Gibbs(warmup=1000)`.
        chains: Independent chains, or restarts of an optimiser.
        seed: Fixes the draws, whatever `workers` is. Without one, a fresh seed is made and recorded.
        workers: Threads to run the chains on. All cores by default.
        memory: Bytes for the stored draws. Past it they are thinned, down to one for each chain.
        progress: Whether to show a bar in a terminal or a notebook. A long run is announced either way.
        coords: Labels for the dimensions, by name.
        executor: Any `concurrent.futures` executor or a Dask client, to run each chain as one of its jobs.
        checkpoint: A folder in which the chains keep their place. The same call then carries on from there.
        extends: The result of this call with fewer draws, to carry on from.
        time_budget: Seconds in which chains may go on until their predictions converge. The draws that the
            method asks for are made in any case.
    """
    run_by = partial(
        run,
        program if isinstance(program, Problem) else Problem(program, {} if data is None else data),
        chains=chains,
        seed=seed,
        workers=workers,
        memory=memory,
        progress=progress,
        coords=coords or {},
        executor=executor,
        checkpoint=checkpoint,
    )
    if time_budget is None:
        return run_by(as_method(method), extends=extends)
    if chains == 1:
        raise ValueError("time_budget compares chains to see if they have converged, so use two or more.")
    return run_within(time_budget, run_by, as_method(method), checkpoint, extends)


def diagnose(idata: xr.DataTree) -> "Diagnosis":
    """Whether a result of `infer` can be trusted, in a few sentences and the figures behind them."""
    from inference.results import diagnose

    return diagnose(idata)
