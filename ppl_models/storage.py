"""Fits as netCDF files: the `DataTree` as it stands, groups for the model's data, and a format version."""

from collections.abc import Mapping
from io import IOBase
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import xarray as xr

import ppl_models
from ppl_models.atomic import replacing

FORMAT_VERSION = 1
FORMAT_KEY = "ppl_models_format"


def save(idata: xr.DataTree, groups: Mapping[str, xr.Dataset], path: str | PathLike[str]) -> None:
    tree = idata.copy()
    tree.update({name: xr.DataTree(group) for name, group in groups.items()})
    tree.attrs[FORMAT_KEY] = FORMAT_VERSION
    with replacing(path) as file:
        tree.to_netcdf(cast(IOBase, file), engine="h5netcdf")


def load(path: str | PathLike[str]) -> Any:
    """Read a fit that `fit.save` wrote. No code from the file is run."""
    with Path(path).expanduser().open("rb") as file:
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
