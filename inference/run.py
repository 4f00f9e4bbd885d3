"""From a problem and a method to a `DataTree`."""

import inspect
import json
import math
import time
import warnings
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xarray as xr

from inference.chains import run_chains
from inference.checks import require_between, require_count
from inference.interruption import Interrupted
from inference.methods import Method
from inference.problem import Problem
from inference.results.record import Plan, Record
from inference.results.tree import build_tree
from inference.structure import Structure

MOST_CHAINS = 1000
MOST_CELLS = 2**29
"""Table entries over all chains. Each takes about 30 bytes while its chain runs."""

LIBRARIES = ("ppl-models", "numpyro", "jax", "numba", "numpy")


def run(
    problem: Problem,
    method: Method,
    *,
    chains: int,
    seed: int | None,
    workers: int | None,
    memory: float,
    progress: bool,
    coords: Mapping[str, Any],
) -> xr.DataTree:
    """Run the chains. Ctrl-C raises `Interrupted`, with the tree of what they had drawn."""
    began = time.perf_counter()
    workers = numba.config.NUMBA_DEFAULT_NUM_THREADS if workers is None else workers
    seed = int(np.random.default_rng().integers(2**63)) if seed is None else seed
    require_count("chains", chains, most=MOST_CHAINS)
    require_count("workers", workers)
    require_count("seed", seed, least=0, most=2**63 - 1)
    require_between("memory", memory, 0)
    if problem.has_structure:
        _check_size(problem.structure, chains)

    sampler = method.sampler(problem)
    _check_names(sampler.structure, coords)
    plan = Plan(sampler.structure, chains, method.n_draws, memory)
    if advice := sampler.advice(max(1, chains / workers)):
        warnings.warn(
            advice, stacklevel=2, skip_file_prefixes=(str(Path(__file__).parents[1] / "ppl_models"),)
        )
    records = [Record(plan, chain) for chain in range(chains)]
    running = list(map(sampler.chain, np.random.default_rng(seed).spawn(chains), records))
    interrupted = False
    try:
        run_chains(running, sampler.stop, workers, f"{method.name} x{chains}" if progress else None)
    except KeyboardInterrupt:
        interrupted = True
        if any(inspect.getgeneratorstate(chain) == inspect.GEN_RUNNING for chain in running):
            raise  # A second Ctrl-C, before the chains had paused.
        for chain in running:
            chain.close()
        if not records[0].stored_steps:
            raise

    tree = build_tree(plan, records, sampler.objective, sampler.observed(problem), coords)
    tree.attrs |= {
        "method": method.name,
        "options": json.dumps(asdict(method), default=np.generic.item),
        "kind": sampler.kind,
        "seed": seed,
        "interrupted": int(interrupted),
        "versions": json.dumps({library: version(library) for library in LIBRARIES}),
        "seconds": time.perf_counter() - began,
    }
    if interrupted:
        tree.attrs["thinning"] = ""
        raise Interrupted(tree) from None
    return tree


def _check_names(structure: Structure, coords: Mapping[str, Any]) -> None:
    """What the tree would refuse is found before the run, not after it."""
    for variable in structure.unknowns:
        for name in (variable.name, *variable.dims):
            if name in ("chain", "draw") or "/" in name:
                raise ValueError(
                    f'A site or plate cannot be called {name!r}: "chain", "draw" and "/" are taken.'
                )
        for dim, size in zip(variable.dims, variable.shape, strict=True):
            if dim in coords and len(coords[dim]) != size:
                raise ValueError(
                    f"coords has {len(coords[dim]):,} labels for {dim!r}, whose size is {size:,}."
                )


def _check_size(structure: Structure, chains: int) -> None:
    cells = chains * sum(table.prior.size for table in structure.tables)
    if cells > MOST_CELLS:
        largest = max(structure.tables, key=lambda table: math.prod(table.shape))
        raise ValueError(
            f"{chains} chains of these tables have {cells:,} entries, and the limit is {MOST_CELLS:,}. "
            f"The largest is {largest.name!r}, of shape {largest.shape}. Use fewer chains, or shrink it."
        )
