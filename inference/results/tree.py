"""The one layout of results, with labels matched across chains."""

from collections.abc import Collection, Mapping, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import xarray as xr

from inference.base.snapshots import under
from inference.reading.problem import Observed
from inference.results.record import Plan, Record
from inference.structure.graph import Arrays
from inference.structure.site_values import as_sites, site_variables

DRAWS_FOR_SPREAD = 200


def build_tree(
    plan: Plan, records: Sequence[Record], objective: str, observed: Observed, coords: Mapping[str, Any]
) -> xr.DataTree:
    """Gather the records. After an interruption, the chains are cut to the shortest that has a draw."""
    records = list(takewhile(lambda record: record.stored_steps, records))
    n_draws = min(len(record.stored_steps) for record in records)
    scores = [record.score(objective) for record in records]
    best = int(np.argmax(scores))
    means = {name: np.empty((len(records), *x.shape[2:]), x.dtype) for name, x in plan.draws.items()}
    for chain, record in enumerate(records):
        record.move_means_to(_of_chain(means, chain))
    draws = {name: values[: len(records), :n_draws] for name, values in plan.draws.items()}
    renumbered, as_drawn = _match_chains(plan, records, means, draws, best)
    chains: dict[str, Any] = {
        "score": ("chain", scores),
        "steps": ("chain", [record.n_steps for record in records]),
        "settled": ("chain", [record.converged for record in records]),
        **renumbered,
    }
    if n_ratios := max(len(record.log_ratios) for record in records):
        ratios = [[*each.log_ratios, *[np.nan] * (n_ratios - len(each.log_ratios))] for each in records]
        chains["log_ratios"] = ("chain", "ratio"), ratios

    sites = site_variables(plan.structure)

    def tables(values: Arrays, *lead: str) -> dict[str, Any]:
        shown = as_sites(plan.structure.unknowns, values)
        return {name: ((*lead, *site.dims), shown[name]) for name, site in sites.items()}

    traces = {name: _stack([record.traces[name] for record in records]) for name in records[0].traces}
    groups = {
        "posterior": tables(draws, "chain", "draw"),
        "sample_stats": {
            name: (("chain", "draw"), _at_draws(trace, records, n_draws))
            for name, trace in traces.items()
            if trace.ndim == 2
        },
        "observed_data": observed,
        "posterior_mean": tables(means, "chain"),
        "traces": {name: (("chain", "draw", "probe")[: trace.ndim], trace) for name, trace in traces.items()},
        "chains": chains,
    }
    unlabelled = {dim for dims, _ in observed.values() for dim in dims}
    unlabelled -= {dim for each in plan.structure.unknowns for dim in each.dims}
    datasets = {name: labelled(group, coords, unlabelled) for name, group in groups.items()}
    if not sites:  # Every unknown is a hidden draw.
        datasets["posterior"] = xr.Dataset(coords={"chain": range(len(records)), "draw": range(n_draws)})
    can_extend = len(records) == plan.chains and all(each.is_finished and each.state() for each in records)
    if can_extend and (last_state := _last_state(records, as_drawn)):
        datasets["last_state"] = last_state
    tree = xr.DataTree(children={name: xr.DataTree(each) for name, each in datasets.items()})
    tree.attrs = {"objective": objective, "best_chain": best, "thinning": plan.thinning_note}
    return tree


def _at_draws(trace: np.ndarray, records: Sequence[Record], n_draws: int) -> np.ndarray:
    if all(record.stored_steps[n_draws - 1] == n_draws - 1 for record in records):
        return trace[:, :n_draws]
    places = (np.frombuffer(record.stored_steps, np.int64, n_draws) for record in records)
    return np.stack([own[at] for own, at in zip(trace, places, strict=True)])


def _last_state(records: Sequence[Record], as_drawn: Arrays) -> xr.Dataset | None:
    """What the chains need to carry on. Nothing if some had ended in a checkpoint that keeps other things."""
    each = [record.bookkeeping() for record in records]
    if any(own.keys() != each[0].keys() for own in each):
        return None
    stacked = {name: np.stack([own[name] for own in each]) for name in each[0]} | under("as_drawn", as_drawn)
    return xr.Dataset(
        {
            name: (("chain", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 1))), values)
            for name, values in stacked.items()
        }
    )


def group_variables(tree: xr.DataTree, group: str) -> dict[str, xr.Variable]:
    """A group's data. Unlike indexing by name, it takes no time for each of a large network's dimensions."""
    dataset = tree[group].dataset
    return {str(name): dataset.variables[name] for name in dataset.data_vars}


def _of_chain(arrays: Arrays, *index: int) -> Arrays:
    place: Any = (*index, ...)
    return {name: values[place] for name, values in arrays.items()}


def _match_chains(
    plan: Plan, records: Sequence[Record], means: Arrays, draws: Arrays, best: int
) -> tuple[dict[str, Any], Arrays]:
    """Number the best chain's labels by use, and the others' to match, in place. Reports what was moved."""
    report: dict[str, Any] = {}
    as_drawn: Arrays = {}
    for i, labels in enumerate(plan.labels):
        variances = {} if labels.draw else {name: _variance_within(draws[name]) for name, *_ in labels.axes}
        orders = as_drawn[str(i)] = np.empty((len(records), len(labels.kinds)), int)
        for chain in sorted(range(len(records)), key=lambda chain: chain != best):
            own = _of_chain(means, chain)
            orders[chain] = (
                labels.by_use(own)
                if chain == best
                else labels.match(own, _of_chain(means, best), variances=variances)
            )
            labels.permute(own, orders[chain])
            labels.permute(_of_chain(draws, chain), orders[chain], n_leading=1)
        report[f"{labels.dim}_as_drawn"] = ("chain", labels.dim), orders
        report[f"{labels.dim}_switches"] = "chain", [record.switches[i] for record in records]
    return report, as_drawn


def _variance_within(draws: np.ndarray) -> np.ndarray:
    """Of each cell within a chain, averaged over the chains. A few rows at a time, as a draw may be large."""
    spaced = draws[:, :: 1 + draws.shape[1] // DRAWS_FOR_SPREAD]
    if spaced.ndim < 3:
        return spaced.var(axis=1, dtype=float).mean(axis=0)
    parts = np.array_split(spaced, 1 + spaced.size // 2**20, axis=2)
    return np.concatenate([part.var(axis=1, dtype=float).mean(axis=0) for part in parts])


def _stack(traces: list[np.ndarray]) -> np.ndarray:
    """A trace that ended early repeats its last value; `chains.steps` has its true length."""
    length = max(map(len, traces))
    return np.stack([_padded(trace, length) for trace in traces])


def _padded(trace: np.ndarray, length: int) -> np.ndarray:
    return trace if len(trace) == length else trace.take(np.arange(length), axis=0, mode="clip")


def labelled(
    variables: dict[str, Any], coords: Mapping[str, Any], unlabelled: Collection[str] = ()
) -> xr.Dataset:
    """A plate that only draws lie in gets no coordinate, which would outweigh its data."""
    variables = {name: xr.Variable(*each) for name, each in variables.items()}
    sizes = {dim: size for each in variables.values() for dim, size in each.sizes.items()}
    labels = {
        dim: np.asarray(coords[dim]) if dim in coords else np.arange(size)
        for dim, size in sizes.items()
        if dim in coords or dim not in unlabelled
    }
    return xr.Dataset(variables, labels)
