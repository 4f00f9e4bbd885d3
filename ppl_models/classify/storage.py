"""A classifier's settings and training data, as groups of its file."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.backends import METHODS
from inference.running import Method
from ppl_models.classify.columns import Saved, saved_features
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.training import Training
from ppl_models.classify.units import Unit
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import encode_faithfully, from_dataset, to_dataset
from ppl_models.subclasses import shown
from ppl_models.values import decode_column

GROUPS = "training", "corpus"


def pack(
    model: Any, training: Training, method: Method | None, options: Mapping[str, Any]
) -> dict[str, xr.Dataset]:
    settings, source, labels = asdict(model), training.source, training.labels
    # JSON would turn the name of a column or a class into text if it were a key.
    named = {option: settings.pop(option) for option, each in vars(model).items() if isinstance(each, dict)}
    by_name = {
        option: [encode_faithfully(pd.Series(list(each)), f"the keys of {option}"), list(each.values())]
        for option, each in named.items()
    }
    record: dict[str, Any] = {
        "settings": settings,
        "by_name": by_name,
        "method": [method.name, asdict(method)] if method else [None, {}],
        "options": options,
        "labels": None if labels is None else encode_faithfully(labels, "the labels"),
    }
    if isinstance(source, pd.DataFrame):
        record["index"] = encode_faithfully(pd.Series(source.index), "the index")
        record["names"] = encode_faithfully(pd.Series(source.columns), "the column names")
        record["columns"] = [encode_faithfully(column, f"column {name!r}") for name, column in source.items()]
        record["features"] = saved_features(training.rows, source.columns)
    groups = {"training": xr.Dataset({"record": json.dumps(record, default=shown)})}
    return groups | ({"corpus": to_dataset(source)} if isinstance(source, Corpus) else {})


def unpack(tree: xr.DataTree) -> tuple[dict[str, Any], Any, Any, Saved | None, Method | None, dict[str, Any]]:
    """The model's settings, its data, labels and features, and the fit's method and options."""
    record = json.loads(tree["training"]["record"].item())
    source: Any
    if "corpus" in tree.children:
        source = from_dataset(tree["corpus"].to_dataset())
    else:
        source = pd.DataFrame(dict(enumerate(map(decode_column, record["columns"]))))
        source.index, source.columns = (pd.Index(decode_column(record[key])) for key in ("index", "names"))
    settings = record["settings"] | ({"kinds": dict(record["kinds"])} if record.get("kinds") else {})
    if settings.get("gaussian_prior"):
        settings["gaussian_prior"] = GaussianPrior(**settings["gaussian_prior"])
    for option, (names, values) in record.get("by_name", {}).items():
        values = [GaussianPrior(**each) if option == "gaussian_prior" else each for each in values]
        settings[option] = dict(zip(decode_column(names).tolist(), values, strict=True))
    saved = record.get("features")
    if saved is None and isinstance(source, pd.DataFrame):
        kinds = dict.fromkeys(source, "gaussian") if "n_components" in settings else settings.get("kinds", {})
        saved = [_format_1_feature(column, kinds.get(name)) for name, column in source.items()]
    labels = record["labels"] and decode_column(record["labels"]).array
    name, method_options = record["method"]
    # A user's own back end is not in the file, so an update takes the default method.
    method = METHODS[name](**method_options) if name in METHODS else None
    return settings, source, labels, saved, method, record["options"]


def _format_1_feature(column: pd.Series, declared: str | None) -> dict[str, Any] | None:
    """Format 1 holds no features: a column's dtype fixed its kind, and its mean and spread its prior."""
    kind = declared or _format_1_kind(column)
    if kind in ("categorical", "boolean"):
        return {"type": kind.title()}
    seen = Unit().numbers(column.dropna())
    if not len(seen) or seen.min() == seen.max():
        return None
    if kind == "count":
        return {"type": "Count", "unit": {}, "settings": {"mean": seen.mean(), "is_declared": True}}
    size = np.abs(seen).max()
    settings = {"centre": size * (seen / size).mean(), "scale": size * (seen / size).std()}
    return {"type": "Gaussian", "unit": {}, "settings": settings | {"parameters": (0.0, 0.01, 1.5, 0.05)}}


def _format_1_kind(column: pd.Series) -> str:
    holding = pd.api.types.infer_dtype(column)
    if holding not in ("integer", "floating", "mixed-integer-float"):
        return "boolean" if holding == "boolean" else "categorical"
    seen = Unit().numbers(column.dropna())
    has_gaps = isinstance(column.dtype, np.dtype) and column.hasnans
    is_whole = holding == "integer" or (has_gaps and not ((seen % 1 > 0) | (np.abs(seen) >= 2**53)).any())
    return "count" if is_whole and not (seen < 0).any() else "gaussian"
