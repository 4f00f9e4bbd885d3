"""Fits that are saved without their draws.

The file keeps the draws' names and shapes. Loading puts arrays of those shapes in `posterior`, which raise
`MissingDraws` when they are read, so that no code can take the means for draws.
"""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core.indexing import LazilyIndexedArray

from inference.results import Draws, group_variables
from ppl_models.programs import diagnose
from ppl_models.values import decode_value, encode_value

if TYPE_CHECKING:
    from inference.results import Diagnosis

MARK = "without_draws"
"""The attribute that has, as JSON, what was found from the draws: the diagnosis, and the chains to use."""
GROUP = "left_out_draws"
BY_DRAW = "posterior", "last_state", "log_likelihood", "log_prior", "posterior_predictive"
NOTE = "The draws were left out of its file, which kept their means."


class MissingDraws(ValueError):
    """What was asked for needs draws that a file left out."""

    def __str__(self) -> str:
        return (
            "This needs the draws, and the fit was saved with draws=False. Save it with them, or fit again. "
            'Their means are in fit.idata["posterior_mean"].'
        )


class _Unreadable(BackendArray):
    def __init__(self, shape: list[int], dtype: str) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)

    def __getitem__(self, key: Any) -> NoReturn:
        raise MissingDraws


def without_draws(idata: xr.DataTree) -> xr.DataTree:
    """The tree to save."""
    sites = {
        name: (each.dims, each.shape, each.dtype.str)
        for name, each in group_variables(idata, "posterior").items()
    }
    tree = idata.drop_nodes(BY_DRAW, errors="ignore")
    tree[GROUP] = xr.Dataset(
        coords=idata["posterior"].to_dataset().coords, attrs={"sites": json.dumps(sites)}
    )
    tree.attrs = idata.attrs | {MARK: idata.attrs.get(MARK) or json.dumps(_findings(idata))}
    return tree


def with_stand_ins(tree: xr.DataTree) -> xr.DataTree:
    """The tree that was read, with its `posterior` back."""
    if GROUP not in tree.children:
        return tree
    group, tree = tree[GROUP].to_dataset(), tree.drop_nodes(GROUP)
    sites = {
        name: xr.Variable(dims, LazilyIndexedArray(_Unreadable(shape, dtype)))
        for name, (dims, shape, dtype) in json.loads(group.attrs["sites"]).items()
    }
    tree["posterior"] = xr.Dataset(sites, group.coords)
    return tree


def saved_chains(idata: xr.DataTree) -> list[int] | None:
    return json.loads(idata.attrs.get(MARK, "{}")).get("chains")


def saved_diagnosis(idata: xr.DataTree) -> Diagnosis | None:
    from inference.results import Diagnosis

    saved = json.loads(idata.attrs.get(MARK, "{}")).get("diagnosis")
    return saved and Diagnosis(**decode_value(saved))


def _findings(idata: xr.DataTree) -> dict[str, Any]:
    return {"chains": Draws(idata).chains, "diagnosis": encode_value(asdict(diagnose(idata)))}
