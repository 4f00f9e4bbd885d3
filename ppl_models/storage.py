"""Fits as netCDF files: the `DataTree` as it stands, groups for the model's data, and a format version."""

import zlib
from collections.abc import Mapping
from os import SEEK_END, PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import xarray as xr

import ppl_models
from inference.atomic import replacing

FORMAT_VERSION = 1
FORMAT_KEY = "ppl_models_format"
SEAL = b"ppl-models crc32"
"""It follows the netCDF data, where readers of netCDF ignore it, and precedes their checksum."""
BLOCK = 2**20


def save(idata: xr.DataTree, groups: Mapping[str, xr.Dataset], path: str | PathLike[str]) -> None:
    tree = idata.copy()
    tree.update({name: xr.DataTree(group) for name, group in groups.items()})
    tree.attrs[FORMAT_KEY] = FORMAT_VERSION
    # In memory first: HDF5 crashes the process if the disk fills under it.
    content = tree.to_netcdf(engine="h5netcdf")
    with replacing(path) as file:
        file.writelines([content, SEAL, zlib.crc32(content).to_bytes(4)])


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


def load(path: str | PathLike[str]) -> Any:
    """Read a fit that `fit.save` wrote. No code from the file is run."""
    with Path(path).expanduser().open("rb") as file:
        if _is_altered(file):
            raise ValueError(f"{path} is damaged: its checksum does not match.")
        file.seek(0)
        try:
            with xr.open_datatree(file, engine="h5netcdf") as opened:
                tree = opened.load()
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
    name = tree.attrs["model"]
    if name not in dir(ppl_models) or not hasattr(model := getattr(ppl_models, name), "restore"):
        raise ValueError(f"{path} holds a fit of {name!r}, which is not a model of this ppl-models.")
    return model.restore(tree)
