"""Fits as netCDF files: the `DataTree` as it stands, a `corpus` group, and a format version."""

from __future__ import annotations

import json
import os
import uuid
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from ppl_models.corpus.storage import from_dataset, to_dataset

if TYPE_CHECKING:
    from ppl_models.topic_fit import TopicFit

FORMAT_VERSION = 1
FORMAT_KEY = "ppl_models_format"


def save(fit: TopicFit, path: str | PathLike[str]) -> None:
    """Write beside the target and then rename, so that a failure leaves an earlier file whole."""
    path = Path(path).expanduser().resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: its folder does not exist.")
    tree = fit.idata.copy()
    tree["corpus"] = to_dataset(fit.corpus)
    tree.attrs[FORMAT_KEY] = FORMAT_VERSION
    draft = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with draft.open("w+b") as file:
            tree.to_netcdf(file, engine="h5netcdf")
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | PathLike[str]) -> TopicFit:
    """Read a fit that `fit.save` wrote. No code from the file is run."""
    from ppl_models.lda import LDA
    from ppl_models.topic_fit import TopicFit

    with Path(path).expanduser().open("rb") as file:
        try:
            with xr.open_datatree(file, engine="h5netcdf") as opened:
                tree = opened.load()
        except (OSError, KeyError, RuntimeError, ValueError) as error:
            raise ValueError(f"{path} is damaged, or is not a netCDF file.") from error
    attrs = {
        key: value.item() if isinstance(value, np.generic) else value for key, value in tree.attrs.items()
    }
    version = attrs.pop(FORMAT_KEY, None)
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not a fit that ppl-models saved.")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format {version}, and this ppl-models reads up to {FORMAT_VERSION}. Upgrade it."
        )
    model = {"LDA": LDA}[attrs["model"]](**json.loads(attrs["priors"]))
    corpus = from_dataset(tree["corpus"].to_dataset())
    tree = tree.drop_nodes("corpus")
    tree.attrs = attrs
    return TopicFit(model, corpus, tree)
