"""`ppl-models topics`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import ppl_models as zoo
from inference.base import require_count
from ppl_models.cli.output import deliver


def run(options: Namespace) -> None:
    require_count("--words", options.words)
    fit = zoo.load(options.fit)
    if not hasattr(fit, "corpus"):
        raise ValueError(f"{options.fit} holds a fit of {type(fit.model).__name__}, which has no topics.")
    is_lsa = hasattr(fit, "singular_values")
    if options.documents:
        deliver(by_document(fit.doc_vectors if is_lsa else fit.doc_topics), options)
    elif options.weights:
        deliver(_numbered((fit.components if is_lsa else fit.topics).T).rename_axis("word"), options)
    else:
        deliver(_components(fit, options.words) if is_lsa else fit.summary(options.words), options)


def by_document(shares: pd.DataFrame) -> pd.DataFrame:
    return _numbered(shares).rename_axis(str(shares.index.name or "doc"))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """A header of bare numbers could not be told from a row of data."""
    return table.add_prefix(f"{table.columns.name}_")


def _components(fit: Any, n_words: int) -> pd.DataFrame:
    words = [" ".join(map(str, row.abs().nlargest(n_words).index)) for _, row in fit.components.iterrows()]
    return fit.singular_values.to_frame().assign(words=words)
