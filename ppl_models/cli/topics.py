"""`ppl-models topics`."""

from argparse import Namespace

import pandas as pd

import ppl_models as zoo
from inference.base import require_count
from ppl_models.cli.output import deliver


def run(options: Namespace) -> None:
    require_count("--words", options.words)
    fit = zoo.load(options.fit)
    if fit.model.data_kind != "documents":
        raise ValueError(f"{options.fit} holds a fit of {type(fit.model).__name__}, which has no topics.")
    if options.documents:
        deliver(by_document(fit.doc_topics), options)
    elif options.weights:
        deliver(_numbered(fit.topics.T).rename_axis("word"), options)
    elif options.coefficients:
        if not hasattr(fit, "coefficients"):
            raise ValueError("--coefficients needs a fit with --prevalence or --response.")
        deliver(fit.coefficients(), options)
    else:
        deliver(fit.summary(options.words), options)


def by_document(shares: pd.DataFrame) -> pd.DataFrame:
    return _numbered(shares).rename_axis(str(shares.index.name or "doc"))


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """A header of bare numbers could not be told from a row of data."""
    return table.add_prefix(f"{table.columns.name}_")
