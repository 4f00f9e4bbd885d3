"""A corpus as an xarray Dataset that survives netCDF unchanged.

Arrays hold the counts. The labels go into JSON, because netCDF has no categories, time zones or
missing integers, and does not take every column name.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from ppl_models.corpus.corpus import Corpus
from ppl_models.corpus.counts import check_word_ids, count_tokens
from ppl_models.corpus.saved_tokenizers import decode_tokenizer, encode_tokenizer
from ppl_models.values import decode_column, decode_index, encode_column, encode_index


def to_dataset(corpus: Corpus) -> xr.Dataset:
    """Everything in the corpus. Metadata of a type that has no stored form raises a TypeError."""
    metadata, tokenizer = corpus.metadata, corpus.tokenizer
    labels = {
        "words": corpus.vocabulary.tolist(),
        "ids": encode_column(pd.Series(corpus.ids)),
        "column_names": encode_faithfully(pd.Series(metadata.columns.to_flat_index()), "the column names"),
        "columns": [encode_faithfully(column, f"column {name!r}") for name, column in metadata.items()],
        "tokenizer": tokenizer and encode_tokenizer(tokenizer),
        "text_column": corpus.text_column,
    }
    if metadata.columns.names != [None]:
        labels["column_index"] = encode_index(metadata.columns)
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
    metadata = pd.DataFrame(dict(enumerate(map(decode_column, labels["columns"]))), index=range(shape[0]))
    metadata.columns = decode_index(
        labels.get("column_index", {"levels": [labels["column_names"]], "names": [None]})
    )
    ids = pd.Index(decode_column(labels["ids"]))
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
    tokenizer = decode_tokenizer(labels["tokenizer"])
    return replace(corpus, tokenizer=tokenizer, reading_order=sequence, text_column=labels.get("text_column"))


def encode_faithfully(column: pd.Series, name: str) -> dict[str, Any]:
    """`encode_column`, with an error that names the column."""
    try:
        return encode_column(column)
    except TypeError as error:
        raise TypeError(
            f"Cannot store {name} ({column.dtype}), as {error}. Convert it to strings, numbers or times."
        ) from None
