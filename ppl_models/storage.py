"""Fits as netCDF files: the `DataTree` as it stands, groups for the model's data, and a format version."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import is_dataclass
from os import SEEK_END, PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import xarray as xr

import ppl_models
from inference.base import replacing
from ppl_models import subclasses
from ppl_models.corpus.storage import giving_back
from ppl_models.corpus.text import Tokenizer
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


def load(path: str | PathLike[str], *, model: Any = None, tokenizer: Tokenizer | None = None) -> Any:
    """Read a fit that `fit.save` wrote. No code from the file is run, and nothing that it names is imported.

    A subclass of your own is found if it is already defined. Without it the fit still opens, and what needs
    its code says so.

    Args:
        model: The model that was fitted, or its class.
        tokenizer: The tokenizer that made its corpus.
    """
    tree = _read(path)
    description = json.loads(tree.attrs.pop(CLASS_KEY, "null"))
    base = _our_model(description["base"] if description else tree.attrs["model"])
    kind: Any = model if isinstance(model, type) or model is None else type(model)
    if kind and not (issubclass(kind, base or object) and hasattr(kind, "restore")):
        raise TypeError(f"{path} holds a fit of {tree.attrs['model']}, and model is a {kind.__name__}.")
    with giving_back(tokenizer):
        if description and base:
            return _restore_subclass(tree, description, base, model)
        if not (kind := kind or base):
            raise ValueError(
                f"{path} holds a fit of {tree.attrs['model']!r}, which is not a model of this ppl-models. "
                "If it is a class of yours, pass it as model=."
            )
        if issubclass(kind, ppl_models.Model):
            return kind.restore(tree, None if isinstance(model, type) else model)
        fit = kind.restore(tree)
    if is_dataclass(model) and not isinstance(model, type) and model != getattr(fit, "model", model):
        raise ValueError(f"model is {model!r}, and {path} holds a fit of {fit.model!r}.")
    return fit


def _our_model(name: str) -> Any:
    """A model that ppl_models exports, or the base class of a family."""
    if name in dir(ppl_models):
        return model if hasattr(model := getattr(ppl_models, name), "restore") else None
    bases = (*ppl_models.LDA.__mro__, *ppl_models.NaiveBayes.__mro__)
    return next((each for each in bases if each.__name__ == name and hasattr(each, "restore")), None)


def _restore_subclass(tree: xr.DataTree, description: subclasses.Description, base: Any, given: Any) -> Any:
    if issubclass(base, ppl_models.BayesNet):
        # A network is itself in the tree. Only what the subclass adds is taken from here.
        fit = base.restore(tree)
        own = vars(fit.model)
        state = {name: value for name, value in description["state"].items() if name not in own}
        unsaved = [name for name in description["unsaved"] if name not in own]
        model = _model(description | {"state": state, "unsaved": unsaved}, base, given)
        object.__setattr__(fit.model, "__class__", type(model))
        fit.idata.attrs["model"] = type(model).__name__
        own.update(vars(model) | own)
        return fit
    model = _model(description, base, given)
    lacking = set() if model is given else subclasses.field_names(base) - description["state"].keys()
    return base.restore.__func__(_Made(model, lacking), tree)


def _model(description: subclasses.Description, base: type, given: Any) -> Any:
    if given is None or isinstance(given, type):
        found = next(subclasses.rebuilt(description, base, given), None)
        return found or subclasses.stand_in(description, base, "pass the model to load, as model=")
    if subclasses.is_ours(type(given)) or not subclasses.is_described(given, description):
        raise ValueError(f"model is {given!r}, which differs from the {description['name']} that was fitted.")
    return given


class _Made:
    """Takes a model's class's place in `restore`, and gives that model where the class would make one."""

    def __init__(self, model: Any, lacking: set[str]) -> None:
        self._model, self._lacking = model, lacking

    def __call__(self, **settings: Any) -> Any:
        vars(self._model).update({name: settings[name] for name in self._lacking & settings.keys()})
        return self._model

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def _read(path: str | PathLike[str]) -> xr.DataTree:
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
    return tree
