"""From a problem and a method to a `DataTree`."""

import json
import math
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict, fields
from functools import cache
from importlib.metadata import version
from os import PathLike
from typing import Any

import numpy as np
import xarray as xr

from inference.base.checks import require_between, require_count, require_room
from inference.base.compile_clock import CompileClock
from inference.base.compiled import CORES
from inference.base.heap import trim_heap
from inference.base.interruption import Interrupted, with_fit
from inference.base.jobs import AnyExecutor, require_executor
from inference.reading.problem import Problem
from inference.results.extension import require_extends, snapshot_of
from inference.results.record import Plan, Record
from inference.results.tree import build_tree
from inference.running.checkpoint import Checkpoint
from inference.running.method import IF_CHANGED, Method
from inference.running.placement import Chains, run_elsewhere, run_here
from inference.structure.graph import Structure

MOST_CHAINS = 1000
LIBRARIES = ("ppl-models", "numpyro", "jax", "numba", "numpy")

LEAST_BYTES_TO_TRIM_FOR = 1e8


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
    executor: AnyExecutor | None = None,
    checkpoint: Checkpoint | str | PathLike[str] | None = None,
    extends: xr.DataTree | None = None,
) -> xr.DataTree:
    """Run the chains. Ctrl-C raises `Interrupted`. It, or an error, has as `fit` what they had drawn."""
    began, clock = time.perf_counter(), CompileClock()
    earlier = getattr(extends, "attrs", {})
    check_options(chains=chains, seed=seed, workers=workers, memory=memory, executor=executor)
    workers = CORES if workers is None else workers
    is_seed_given = seed is not None or extends is not None
    seed = earlier.get("seed", int(np.random.default_rng().integers(2**63))) if seed is None else seed
    if checkpoint is not None and not isinstance(checkpoint, Checkpoint):
        checkpoint = Checkpoint(checkpoint)
    saved = earlier.get("problem") or (checkpoint.digest if checkpoint else None)
    problem = problem.as_saved(saved, getattr(method, "engine", None))
    if problem.has_structure:
        _check_size(problem.structure, chains)
    options = _as_json(method)
    identity = {
        "model or data": problem.digest_like(saved),
        "method": method.name,
        "options": json.loads(options),
    }
    identity |= {"chains": chains, "seed": seed, "memory": memory}
    if extends is not None:
        require_extends(extends, identity)

    with clock.running(), ExitStack() as held:
        sampler = method.sampler(problem)
        _check_names(sampler.structure, coords)
        claim = None
        if checkpoint is not None:
            claim = held.enter_context(checkpoint.claim(identity, is_seed_given))
            seed = claim.seed
        plan = Plan(sampler.structure, chains, method.n_draws, memory)
        if sum(draws.nbytes for draws in plan.draws.values()) > LEAST_BYTES_TO_TRIM_FOR:
            trim_heap()
        records = {chain: Record(plan, chain) for chain in range(chains)}
        starts = {chain: None if extends is None else snapshot_of(extends, plan, chain) for chain in records}
        if all(start is None for start in starts.values()):
            earlier = {}
        work = Chains(problem, method, chains, seed, memory, claim)
        label = f"{method.name} x{chains}" if progress else None
        if executor is None:
            ending = run_here(work, sampler, records, starts, workers, label)
        else:
            ending = run_elsewhere(work, records, starts, executor, label)

    drawn = _with_draws(plan, records)
    if ending and not drawn:
        raise ending
    try:
        tree = build_tree(plan, drawn, sampler.objective, problem.observed, coords)
    except Exception as error:
        if ending and not isinstance(ending, KeyboardInterrupt):
            raise ending from None
        raise with_fit(error, _bare_tree(plan, drawn))  # noqa: B904
    if "n_steps" in (statistics := tree["sample_stats"]) and (depth := getattr(method, "max_tree_depth", 0)):
        statistics["reached_max_treedepth"] = statistics["n_steps"] >= 2**depth - 1
    tree.attrs |= {
        "method": method.name,
        "options": options,
        "kind": sampler.kind,
        "one_mode": int(sampler.structure.is_closed_form),
        "problem": problem.digest_like(saved),
        "seed": seed,
        "memory": float(memory),
        "interrupted": int(ending is not None),
        "versions": _versions(),
        "compile_seconds": earlier.get("compile_seconds", 0) + clock.seconds,
        "seconds": earlier.get("seconds", 0) + time.perf_counter() - began,
    }
    if ending:
        tree.attrs["thinning"] = ""
        raise Interrupted(tree) if isinstance(ending, KeyboardInterrupt) else with_fit(ending, tree)
    return tree


def _with_draws(plan: Plan, records: Mapping[int, Record]) -> list[Record]:
    """The records that have a draw, moved up into the first of the plan's places."""
    drawn: list[Record] = []
    for chain, record in records.items():
        if record.stored_steps:
            drawn.append(record if chain == len(drawn) else Record(plan, len(drawn)))
            if drawn[-1] is not record:
                drawn[-1].restore(record.snapshot())
    return drawn


def _bare_tree(plan: Plan, records: list[Record]) -> xr.DataTree:
    """The draws alone, with no labels matched. It copies nothing, as memory may be what ran out."""
    kept = slice(len(records)), slice(min(len(record.stored_steps) for record in records))
    unknowns = plan.structure.unknowns
    posterior = {each.name: (("chain", "draw", *each.dims), plan.draws[each.name][kept]) for each in unknowns}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(posterior)})


def check_options(
    chains: int = 1,
    seed: int | None = None,
    workers: int | None = None,
    memory: float = 1,
    executor: AnyExecutor | None = None,
    **_: object,
) -> None:
    require_count("chains", chains, most=MOST_CHAINS)
    require_count("workers", CORES if workers is None else workers)
    require_count("seed", 0 if seed is None else seed, least=0, most=2**63 - 1)
    require_between("memory", memory, 0)
    require_executor(executor)


def _as_json(method: Method) -> str:
    def plain(value: Any) -> Any:
        if not isinstance(value, np.generic):
            raise TypeError(
                f"An option of {method.name!r} is a {type(value).__name__}. Results record its fields, "
                "so they must be numbers, text, or lists of those."
            )
        return value.item()

    given = asdict(method)
    for option in fields(method):
        if option.metadata == IF_CHANGED and given[option.name] == option.default:
            del given[option.name]
    return json.dumps(given, default=plain)


@cache
def _versions() -> str:
    return json.dumps({library: version(library) for library in LIBRARIES})


def _check_names(structure: Structure, coords: Mapping[str, Any]) -> None:
    """What the tree would refuse is found before the run, not after it."""
    for variable in structure.unknowns:
        for name in (variable.name, *variable.dims):
            if name in ("chain", "draw"):
                raise ValueError(f'A site or plate cannot be called {name!r}: "chain" and "draw" are taken.')
        for dim, size in zip(variable.dims, variable.shape, strict=True):
            if dim in coords and len(coords[dim]) != size:
                raise ValueError(
                    f"coords has {len(coords[dim]):,} labels for {dim!r}, whose size is {size:,}."
                )


def _check_size(structure: Structure, chains: int) -> None:
    largest = max(structure.tables, key=lambda table: math.prod(table.shape), default=None)
    if largest:
        advice = f"The largest is {largest.name!r}, of shape {largest.shape}. Use fewer chains, or shrink it."
        cells = sum(table.prior.size for table in structure.tables)
        require_room(f"{chains} chains of these tables", chains, cells, advice=advice)
