"""A network's `DataTree`: its states as coordinates, and what a file needs to rebuild the network."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.results import group_variables
from ppl_models.network.declaration import Declaration
from ppl_models.network.learning import NetworkTraining
from ppl_models.network.program import site_names, table_dims
from ppl_models.network.tables import table_shape
from ppl_models.values import decode_index, decode_value, encode_index, encode_value

TABLE_GROUPS = ("posterior", "posterior_mean")


def label(tree: xr.DataTree, training: NetworkTraining) -> xr.DataTree:
    """Give each node one dimension of its states, write the zeros as zeros, and the gaps as -1."""
    graph, names = training.graph, site_names(training.graph.nodes)
    coords = {f"{name}_state": as_coordinate(graph.states[node]) for node, name in names.items()}
    report = tree["chains"].to_dataset()
    drawn = group_variables(tree, "posterior")
    for name in names.values():
        if (dim := drawn[f"{name}_table"].dims[-1]) in report.dims:
            renamed = {f"{dim}{end}": f"{name}_state{end}" for end in ("", "_as_drawn", "_switches")}
            report = report.rename(renamed).assign_coords({f"{name}_state": coords[f"{name}_state"]})
    tree["chains"] = report
    dims = table_dims({names[node]: tuple(map(names.__getitem__, graph.parents[node])) for node in names})
    for group in TABLE_GROUPS:
        old, tables = tree[group].to_dataset(), {}
        lead = [dim for dim in ("chain", "draw") if dim in old.dims]
        for node, name in names.items():
            values = old.variables[f"{name}_table"].values
            values[..., training.priors[node] == 0] = 0
            tables[f"{name}_table"] = (*lead, *dims[f"{name}_table"]), values
        tree[group] = xr.Dataset(tables, coords | {dim: old[dim].values for dim in lead})
    cells = zip(names.values(), training.codes.T, strict=True)
    tree["observed_data"] = xr.Dataset({name: ("row", column) for name, column in cells})
    return tree


def as_coordinate(states: Sequence[Any]) -> np.ndarray:
    """States of mixed or other kinds become text, as netCDF needs."""
    if {type(state) for state in states} in ({str}, {int}, {float}, {bool}):
        return np.array(states)
    texts = [str(state) for state in states]
    return np.array(texts if len(set(texts)) == len(texts) else [repr(state) for state in states])


def saved_groups(training: NetworkTraining) -> dict[str, xr.Dataset]:
    graph, index = training.graph, training.row_labels
    network = {
        "parents": dict(graph.parents),
        "typed_states": {
            node: [encode_value(_storable(each)) for each in own] for node, own in graph.states.items()
        },
    }
    if not index.identical(pd.RangeIndex(len(index))):
        try:
            network["rows"] = encode_index(index)
        except TypeError:
            network["rows"] = encode_index(index.map(_storable))
    prior = np.concatenate([training.priors[node].ravel() for node in graph.nodes])
    return {"network": xr.Dataset({"prior": ("entry", prior), "json": json.dumps(network)})}


def restore_training(tree: xr.DataTree, kind: type[Declaration]) -> NetworkTraining:
    saved = json.loads(tree["network"]["json"].item())
    if "typed_states" in saved:
        states = {node: decode_value(own) for node, own in saved["typed_states"].items()}
    else:
        states = {node: _from_format_1(own) for node, own in saved["states"].items()}
    graph = kind.from_arrays(states, saved["parents"], None)
    flat, priors = np.asarray(tree["network/prior"]), {}
    for node in graph.nodes:
        shape = table_shape(node, graph.parents[node], states)
        own, flat = np.split(flat, [np.prod(shape)])
        priors[node] = own.reshape(shape)
    cells = group_variables(tree, "observed_data")
    codes = np.stack([cells[name].values for name in site_names(graph.nodes).values()], axis=1)
    return NetworkTraining(graph, priors, codes, _row_labels(saved, len(codes)))


def _storable(value: Any) -> Any:
    """An object of the user's own is kept as its text, which evidence that holds the object still matches."""
    try:
        encode_value(value)
    except TypeError:
        return tuple(map(_storable, value)) if isinstance(value, tuple) else str(value)
    return value


def _row_labels(saved: dict[str, Any], n_rows: int) -> pd.Index:
    if "rows" in saved:
        return decode_index(saved["rows"])
    index = pd.Index(list(_from_format_1(saved["index"]))) if saved.get("index") else pd.RangeIndex(n_rows)
    names = list(_from_format_1(saved.get("index_names", [])))
    return index.set_names(names) if len(names) == index.nlevels else index


def _from_format_1(value: Any) -> Any:
    match value:
        case {"interval": parts}:
            return pd.Interval(*map(_from_format_1, parts))
        case {"timestamp": text}:
            return pd.Timestamp(text)
        case list():
            return tuple(map(_from_format_1, value))
    return value
