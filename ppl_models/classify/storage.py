"""A classifier's settings and training data, as groups of its file."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.methods import METHODS, Method
from ppl_models.classify.training import Training
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import decode, encode_faithfully, from_dataset, to_dataset

GROUPS = "training", "corpus"


def pack(
    model: Any, training: Training, method: Method | None, options: Mapping[str, Any]
) -> dict[str, xr.Dataset]:
    settings, source, labels = asdict(model), training.source, training.labels
    record: dict[str, Any] = {
        # JSON would turn a column's number into text if it were a key.
        "kinds": list(settings.pop("kinds", {}).items()),
        "settings": settings,
        "method": [method.name, asdict(method)] if method else [None, {}],
        "options": options,
        "labels": None if labels is None else encode_faithfully(labels, "the labels"),
    }
    if isinstance(source, pd.DataFrame):
        record["index"] = encode_faithfully(pd.Series(source.index), "the index")
        record["names"] = encode_faithfully(pd.Series(source.columns), "the column names")
        record["columns"] = [encode_faithfully(column, f"column {name!r}") for name, column in source.items()]
    groups = {"training": xr.Dataset({"record": json.dumps(record, default=np.generic.item)})}
    return groups | ({"corpus": to_dataset(source)} if isinstance(source, Corpus) else {})


def unpack(tree: xr.DataTree) -> tuple[dict[str, Any], Any, Any, Method | None, dict[str, Any]]:
    """The model's settings, its features and labels, and the method and options that it was fitted with."""
    record = json.loads(tree["training"]["record"].item())
    source: Any
    if "corpus" in tree.children:
        source = from_dataset(tree["corpus"].to_dataset())
    else:
        source = pd.DataFrame(dict(enumerate(map(decode, record["columns"]))))
        source.index, source.columns = (pd.Index(decode(record[key])) for key in ("index", "names"))
    settings = record["settings"] | ({"kinds": dict(record["kinds"])} if record["kinds"] else {})
    labels = record["labels"] and decode(record["labels"]).array
    name, method_options = record["method"]
    # A user's own back end is not in the file, so an update takes the default method.
    method = METHODS[name](**method_options) if name in METHODS else None
    return settings, source, labels, method, record["options"]
