"""How far the chains of a result agree about each label, once the labels are matched."""

from typing import Any

import numpy as np
import xarray as xr

from inference.results.tree import group_variables

ENTRIES_PER_LABEL = 2
WATCHED_ENTRIES = 32
LEAST_SCORE_GAP = 2.0
MOST_RELATIVE_GAP = 0.2


def label_dims(tree: xr.DataTree) -> list[str]:
    """The dimensions whose labels were matched."""
    names = map(str, tree["chains"].data_vars)
    dims = [name.removesuffix("_as_drawn") for name in names if name.endswith("_as_drawn")]
    return [dim for dim in dims if dim in tree["posterior_mean"].dims]


def _described_by(tree: xr.DataTree, dim: str) -> list[str]:
    """The tables that say what each label stands for: those in which it picks a row."""
    tables = {
        str(name): table.dims
        for name, table in group_variables(tree, "posterior_mean").items()
        if dim in table.dims
    }
    return [name for name, dims in tables.items() if dim in dims[:-1]] or list(tables)


def _by_label(table: Any, *leading: str) -> np.ndarray:
    values = table.transpose(*leading, ...).values
    return values.reshape(*values.shape[: len(leading)], -1)


def stability(tree: xr.DataTree, dim: str) -> xr.DataArray:
    """Each label's mean similarity between the best chain and the others. NaN with one chain.

    Rows are compared by their cosine. Single numbers are compared by their gap, beyond twice their posterior
    spread, as a share of the largest.
    """
    best, means = tree.attrs["best_chain"], tree["posterior_mean"]
    similarities = []
    for name in _described_by(tree, dim):
        rows = _by_label(means[name], "chain", dim)
        if rows.shape[-1] > 1:
            norms = np.sqrt(np.einsum("ckv,ckv->ck", rows, rows))
            alike = np.einsum("ckv,kv->ck", rows, rows[best]) / norms / norms[best]
        else:
            spread = _by_label(tree["posterior"][name][best], "draw", dim).std(axis=0)
            gaps = (np.abs(rows - rows[best]) - 2 * spread).clip(0)[..., 0]
            alike = (1 - gaps / (np.abs(rows[best]).max() or 1)).clip(0)
        similarities += list(np.delete(alike, best, axis=0))
    values = (
        np.mean(similarities, axis=0, dtype=float).clip(max=1)
        if similarities
        else np.full(means.sizes[dim], np.nan)
    )
    return xr.DataArray(values, {dim: means[dim].values}, name="stability")


def disputed(tree: xr.DataTree) -> list[str]:
    """The variables on which a clearly worse restart differs from the best by more than its spread."""
    best, scores = tree.attrs["best_chain"], np.asarray(tree["chains/score"])
    worse, names = np.flatnonzero(scores < scores[best] - LEAST_SCORE_GAP), []
    draws = group_variables(tree, "posterior")
    for name, table in group_variables(tree, "posterior_mean").items() if len(worse) else ():
        means, spread = _by_label(table, "chain"), draws[name].values[best].std(axis=0)
        gap = np.linalg.norm(means[worse] - means[best], axis=1).max()
        if gap > MOST_RELATIVE_GAP * np.linalg.norm(means[best]) + 2 * np.linalg.norm(np.ravel(spread)):
            names.append(str(name))
    return names


def watched_entries(tree: xr.DataTree) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Some entries' draws, as quantities by chains by draws, and for each label the places of its own.

    They are each label's largest in the best chain, and a spread of those of every variable with no labels.
    """
    posterior, dims = tree["posterior"], label_dims(tree)
    series, places = [np.empty((0, posterior.sizes["chain"], posterior.sizes["draw"]))], {}
    for dim in dims:
        own = []
        for name in _described_by(tree, dim):
            rows = _by_label(tree["posterior_mean"][name], "chain", dim)[tree.attrs["best_chain"]]
            n_entries = min(ENTRIES_PER_LABEL, rows.shape[1])
            leading = np.argpartition(rows, -n_entries, axis=1)[:, -n_entries:]
            draws = np.take_along_axis(
                _by_label(posterior[name], "chain", "draw", dim), leading[None, None], axis=3
            )
            own.append(sum(map(len, series)) + np.arange(leading.size).reshape(leading.shape))
            series.append(np.moveaxis(draws.reshape(*draws.shape[:2], -1), 2, 0))
        places[dim] = np.hstack(own)
    for table in group_variables(tree, "posterior").values():
        if not set(dims).intersection(table.dims):
            draws = _by_label(table, "chain", "draw")
            series.append(np.moveaxis(draws[..., :: max(1, draws.shape[-1] // WATCHED_ENTRIES)], 2, 0))
    return np.concatenate(series), places
