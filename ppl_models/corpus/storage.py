"""A corpus as an xarray Dataset that survives netCDF unchanged.

Arrays hold the counts. The labels go into JSON, because netCDF has no categories, time zones or
missing integers, and does not take every column name.
"""

import json
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models.corpus.corpus import Corpus
from ppl_models.corpus.counts import check_word_ids, count_tokens
from ppl_models.corpus.text import Tokenizer


def to_dataset(corpus: Corpus) -> xr.Dataset:
    """Everything in the corpus. Metadata that would not come back the same raises a TypeError."""
    metadata, tokenizer = corpus.metadata, corpus.tokenizer
    labels = {
        "words": corpus.vocabulary.tolist(),
        "ids": _encode(pd.Series(corpus.ids)),
        "column_names": encode_faithfully(pd.Series(metadata.columns.to_flat_index()), "the column names"),
        "columns": [encode_faithfully(column, f"column {name!r}") for name, column in metadata.items()],
        "tokenizer": tokenizer and asdict(tokenizer) | {"stop_words": sorted(tokenizer.stop_words)},
        "text_column": corpus.text_column,
    }
    dataset = xr.Dataset(
        {
            "doc_entries": ("doc", np.diff(corpus.counts.indptr)),
            "entry_word": ("entry", corpus.counts.indices),
            "entry_count": ("entry", corpus.counts.data),
            "labels": json.dumps(labels),
        }
    )
    if corpus.reading_order is not None:
        dataset["token_word"] = "token", corpus.reading_order
    return dataset


def from_dataset(dataset: xr.Dataset) -> Corpus:
    """The corpus that `to_dataset` was given, checked like any other input."""
    labels = json.loads(dataset["labels"].item())
    starts = np.concatenate([[0], dataset["doc_entries"].values.cumsum()])
    shape = len(starts) - 1, len(labels["words"])
    counts = sparse.csr_array((dataset["entry_count"].values, dataset["entry_word"].values, starts), shape)
    metadata = pd.DataFrame(dict(enumerate(map(decode, labels["columns"]))), index=range(shape[0]))
    metadata.columns = pd.Index(decode(labels["column_names"]))
    ids = pd.Index(decode(labels["ids"]))
    corpus = Corpus.from_counts(counts, labels["words"], metadata=metadata.set_axis(ids))
    sequence = None
    if "token_word" in dataset:
        sequence = dataset["token_word"].values.astype(np.int32)
        check_word_ids(sequence, shape[1])
        if (
            len(sequence) != corpus.n_tokens
            or (count_tokens(sequence, corpus.lengths, shape[1]) != corpus.counts).nnz
        ):
            raise ValueError("The stored corpus is damaged: its tokens and its counts disagree")
    tokenizer = labels["tokenizer"] and Tokenizer(**labels["tokenizer"])
    return replace(corpus, tokenizer=tokenizer, reading_order=sequence, text_column=labels.get("text_column"))


def encode_faithfully(column: pd.Series, name: str) -> dict[str, Any]:
    """Encode a column, and prove by decoding it that nothing is lost."""
    try:
        encoded = _encode(column)
        decoded = decode(json.loads(json.dumps(encoded)))
        if decoded.equals(column.reset_index(drop=True)):
            return encoded
    except (KeyError, TypeError, ValueError):
        pass
    raise TypeError(
        f"Cannot store {name} of the metadata ({column.dtype}) faithfully. Convert it to strings, "
        "numbers, booleans, datetimes or categories"
    )


def _encode(column: pd.Series) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = _encode(pd.Series(dtype.categories))
        return {"categories": categories, "ordered": dtype.ordered, "values": column.cat.codes.tolist()}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"zone": str(dtype.tz), "utc": _encode(column.dt.tz_convert(None))}
    if dtype.kind in "mM":
        return {"dtype": str(dtype), "ticks": column.to_numpy().view(np.int64).tolist()}
    return {"dtype": str(dtype), "values": [None if value is pd.NA else value for value in column.tolist()]}


def decode(encoded: dict[str, Any]) -> pd.Series:
    if "categories" in encoded:
        dtype = pd.CategoricalDtype(pd.Index(decode(encoded["categories"])), encoded["ordered"])
        return pd.Series(pd.Categorical.from_codes(encoded["values"], dtype=dtype))
    if "zone" in encoded:
        return decode(encoded["utc"]).dt.tz_localize("UTC").dt.tz_convert(encoded["zone"])
    if "ticks" in encoded:
        return pd.Series(np.array(encoded["ticks"], dtype=np.int64).view(encoded["dtype"]))
    return pd.Series(encoded["values"], dtype=encoded["dtype"])
