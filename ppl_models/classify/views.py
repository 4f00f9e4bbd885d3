"""Each Gaussian column's own names for its part of the sites that hold all of them."""

from collections.abc import Iterator, Sequence

import xarray as xr

from inference.structure import Arrays
from ppl_models.classify.features import Feature
from ppl_models.classify.gaussians import DIM

GROUPS, PARTS = ("posterior", "posterior_mean"), ("mean", "variance")


def column_sites(sites: Arrays, columns: Sequence[Feature]) -> Arrays:
    return {name: sites[part][..., place] for name, part, place in _names(columns)}


def add_views(tree: xr.DataTree, columns: Sequence[Feature]) -> None:
    for group in GROUPS:
        if columns and set(PARTS) <= tree[group].data_vars.keys():
            whole = tree[group].to_dataset()
            views = {name: whole.variables[part].isel({DIM: place}) for name, part, place in _names(columns)}
            tree[group] = whole.assign(views)


def without_views(tree: xr.DataTree, columns: Sequence[Feature]) -> xr.DataTree:
    names = [name for name, _, _ in _names(columns)]
    if not names or names[0] not in tree["posterior"].data_vars:
        return tree
    tree = tree.copy()
    for group in GROUPS:
        tree[group] = tree[group].to_dataset().drop_vars(names)
    return tree


def _names(columns: Sequence[Feature]) -> Iterator[tuple[str, str, int]]:
    return ((f"{each.site}_{part}", part, place) for place, each in enumerate(columns) for part in PARTS)
