"""A topic program's arguments, found by the names of its parameters."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.corpus import Corpus

GIVEN = "ppl", "doc", "word"


def by_name(
    program: Callable[..., Any], settings: Mapping[str, Any], corpus: Corpus, training: Corpus
) -> dict[str, Any]:
    """Each parameter is a setting, a size of the corpus, a metadata column, or `n_` and a column's name."""
    sizes = {"length": corpus.lengths, "n_docs": len(corpus), "n_words": len(corpus.vocabulary)}
    arguments = {}
    for name, parameter in inspect.signature(program).parameters.items():
        if name in GIVEN or parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
            continue
        if name in settings or name in sizes:
            arguments[name] = {**sizes, **settings}[name]
        elif name in training.metadata:
            arguments[name] = _numbers(name, corpus, training)
        elif (column := name.removeprefix("n_")) in training.metadata:
            arguments[name] = (
                int(max(_numbers(column, each, training).max() for each in (corpus, training))) + 1
            )
        elif parameter.default is parameter.empty:
            raise TypeError(
                f"The program's parameter {name!r} is none of the model's settings {list(settings)}, the "
                f"sizes {list(sizes)} or the metadata columns {training.metadata.columns.tolist()}."
            )
    return arguments


def _numbers(name: str, corpus: Corpus, training: Corpus) -> np.ndarray:
    """Numbers stay as they are. The rest are numbered in training's sorted order, then as they come."""
    column, known = corpus.metadata[name], training.metadata[name]
    if column.isna().any():
        raise ValueError(f"Document {column.index[column.isna()].tolist()[0]!r} has no value of {name!r}.")
    if pd.api.types.is_numeric_dtype(known):
        return column.to_numpy(float if pd.api.types.is_float_dtype(known) else None) * 1
    values = dict.fromkeys([*sorted(known.unique(), key=str), *column.unique()])
    return pd.Index(list(values)).get_indexer(pd.Index(column))
