"""Fits as netCDF files: the `DataTree` as it stands, groups for the model's data, and a format version."""

import json
import zlib
from collections.abc import Mapping
from os import SEEK_END, PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import replacing
from ppl_models import left_out, subclasses
from ppl_models.values import decode_column, encode_column

FORMAT_VERSION = 2
FORMAT_KEY, CLASS_KEY, LABELS_KEY = "ppl_models_format", "ppl_models_class", "ppl_models_labels"
SEAL = b"ppl-models crc32"
"""It follows the netCDF data, where readers of netCDF ignore it, and precedes their checksum."""
BLOCK = 2**20


def save(
    idata: xr.DataTree, groups: Mapping[str, xr.Dataset], path: str | PathLike[str], model: Any = None
) -> None:
    tree = idata.map_over_datasets(_with_storable_labels)
    tree.update({name: xr.DataTree(group) for name, group in groups.items()})
    tree.attrs[FORMAT_KEY] = FORMAT_VERSION
    if model is not None and not subclasses.is_ours(type(model)):
        tree.attrs[CLASS_KEY] = json.dumps(subclasses.describe(model))
    # In memory first: HDF5 crashes the process if the disk fills under it.
    content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as file:
        file.writelines([content, SEAL, zlib.crc32(content).to_bytes(4)])


def _with_storable_labels(group: xr.Dataset) -> xr.Dataset:
    """Labels that netCDF has no type for, such as dates and intervals, become text with their JSON beside."""
    odd = {
        name: (
            each.dims,
            list(map(str, each.values)),
            {LABELS_KEY: json.dumps(encode_column(pd.Series(each.data)))},
        )
        for name, each in group.coords.variables.items()
        if each.dtype.kind == "O"
        and each.ndim == 1
        and not all(isinstance(label, str) for label in each.values)
    }
    return group.assign_coords(odd) if odd else group.copy()


def _with_own_labels(group: xr.Dataset) -> xr.Dataset:
    odd = {
        name: (each.dims, decode_column(json.loads(each.attrs[LABELS_KEY])).to_numpy())
        for name, each in group.coords.variables.items()
        if LABELS_KEY in each.attrs
    }
    return group.assign_coords(odd) if odd else group.copy()


def _is_altered(file: BinaryIO) -> bool:
    """A file that another program has rewritten has no seal, and is left to HDF5's own checks."""
    size = file.seek(max(0, file.seek(0, SEEK_END) - len(SEAL) - 4))
    ending, checksum = file.read(), 0
    if not ending.startswith(SEAL):
        return False
    file.seek(0)
    for first in range(0, size, BLOCK):
        checksum = zlib.crc32(file.read(min(BLOCK, size - first)), checksum)
    return ending != SEAL + checksum.to_bytes(4)


def read(path: str | PathLike[str]) -> xr.DataTree:
    """The tree that `save` wrote, checked and without its version."""
    with Path(path).expanduser().open("rb") as file:
        if _is_altered(file):
            raise ValueError(f"{path} is damaged: its checksum does not match.")
        file.seek(0)
        try:
            with xr.open_datatree(file, engine="h5netcdf") as opened:
                tree = opened.load().map_over_datasets(_with_own_labels)
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or is not a netCDF file.") from error
    tree.attrs = {
        key: value.item() if isinstance(value, np.generic) else value for key, value in tree.attrs.items()
    }
    version = tree.attrs.pop(FORMAT_KEY, None)
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not a fit that ppl-models saved.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this ppl-models reads up to {FORMAT_VERSION}. Upgrade it."
        )
    return left_out.with_stand_ins(tree)
