"""The draws of a few entries under every method, with their labels matched."""

from collections.abc import Mapping
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
import xarray as xr

from inference.base import require_count
from inference.results import matched_sites
from ppl_models.comparison.study import Study

MOST_PANELS = 36


def overlaid_entries(
    study: Study, model: str, variables: Any, coords: Mapping[str, Any], n: int
) -> dict[str, dict[str, np.ndarray]]:
    """For each entry's title, each method's draws."""
    require_count("n", n, most=MOST_PANELS)
    reference = study.reference(model)
    runs: dict[str, Any] = {
        name: run
        for name in dict.fromkeys([*([reference] if reference else []), *study.grid[model]])
        if (run := study.runs(model, name).get(0)) and run.marginals
    }
    if not runs:
        raise ValueError("No method finished, so there is no posterior to show.")
    standard, structure = next(iter(runs.values())), study.subjects[model].outline
    posterior = standard.fit.by_site["posterior"].to_dataset().isel(chain=standard.marginals.chains)
    chosen = _choose(posterior, variables, coords, n)
    entries: dict[str, dict[str, np.ndarray]] = {title: {} for title, _, _ in chosen}
    for name, run in runs.items():
        tree = run.fit.idata["posterior"].dataset
        sites = {site: tree[site].values for _, site, _ in chosen if site in tree.data_vars}
        own, theirs = run.marginals, standard.marginals
        sites = matched_sites(structure, sites, own.means, theirs.means, theirs.variances)
        for title, site, index in chosen:
            if site in sites:
                entries[title][name] = np.ravel(sites[site][run.marginals.chains, :, *index])
    return entries


def _choose(
    posterior: xr.Dataset, variables: Any, coords: Mapping[str, Any], n: int
) -> list[tuple[str, str, tuple[int, ...]]]:
    """The variables take turns, the largest first, each giving its entry of greatest variance."""
    known = list(map(str, posterior.data_vars))
    names = known if variables is None else [variables] if isinstance(variables, str) else list(variables)
    if not names or not set(names) <= set(known):
        raise ValueError(f"variables must be among {known}, not {variables!r}.")
    dims = {dim for name in names for dim in posterior[name].dims[2:]}
    if not (isinstance(coords, Mapping) and coords.keys() <= dims):
        raise ValueError(f"coords must be a dict by {sorted(map(str, dims))}, not {coords!r}.")
    names = [
        name for name in names if variables is not None or not coords or coords.keys() & posterior[name].dims
    ]
    ranked = []
    for name in sorted(names, key=lambda name: -posterior[name].size):
        table = posterior[name]
        places = [_places(table.indexes[dim], coords.get(str(dim))) for dim in table.dims[2:]]
        variances = table.values.var(axis=(0, 1))[np.ix_(*places)]
        own = []
        for flat in _least_sure(variances)[:n]:
            within = np.unravel_index(flat, variances.shape)
            index = tuple(int(kept[i]) for kept, i in zip(places, within, strict=True))
            labels = ", ".join(
                str(table[dim].values[i]) for dim, i in zip(table.dims[2:], index, strict=True)
            )
            own.append((f"{name}[{labels}]" if index else name, name, index))
        ranked.append(own)
    turns = (entry for entry in chain.from_iterable(zip_longest(*ranked)) if entry)
    return sorted(islice(turns, n), key=lambda entry: entry[1:])


def _least_sure(variances: np.ndarray) -> np.ndarray:
    """Every row's first choice comes before any row's second, which may only mirror it."""
    rows = np.atleast_2d(variances)
    rank_in_row = np.argsort(np.argsort(-rows, axis=-1, kind="stable"), axis=-1)
    return np.lexsort((-rows.ravel(), rank_in_row.ravel()))


def _places(labels: Any, wanted: Any) -> np.ndarray:
    if wanted is None:
        return np.arange(len(labels))
    places = labels.get_indexer(wanted := list(wanted) if np.ndim(wanted) else [wanted])
    if not len(places) or places.min() < 0:
        raise KeyError(f"{labels.name!r} does not have all of {wanted}.")
    return places
