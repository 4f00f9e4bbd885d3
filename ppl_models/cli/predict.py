"""`ppl-models predict`."""

from argparse import Namespace
from typing import Any

import pandas as pd

import ppl_models as zoo
from ppl_models.cli import sources
from ppl_models.cli.options import given, refuse
from ppl_models.cli.output import deliver
from ppl_models.cli.terminal import say
from ppl_models.cli.topics import by_document
from ppl_models.tables.states import DASHES, DOUBTFUL_GAPS


def run(options: Namespace) -> None:
    fit = zoo.load(options.fit)
    kinds = {"documents": _shares, "features": _classes, "nodes": _states, "sequences": _path}
    if (predict := kinds.get(fit.model.data_kind)) is None:
        raise ValueError(f"{options.fit} holds a fit of a program, which only Python can be given.")
    deliver(predict(fit, options), options)


def _shares(fit: Any, options: Namespace) -> pd.DataFrame:
    refuse(options, ("rule", "seed", "node"), "a model of topics")
    documents = sources.corpus(options, fit.corpus)
    shares = fit.transform(documents)
    _report_unknown(shares.attrs["unknown_tokens"], documents)
    table = by_document(shares)
    if hasattr(fit, "predict"):
        response = fit.predict(documents)
        table.insert(0, response.name, response.to_numpy(), allow_duplicates=True)
    return table


def _classes(fit: Any, options: Namespace) -> pd.DataFrame:
    refuse(options, ["node"], "a classifier")
    source = fit.training.source
    if isinstance(source, pd.DataFrame):
        refuse(options, ["format"], "a table of features")
        # Among numbers, times or sentences these are not in doubt. Dashes may still be a row of units.
        options.missing = [*options.missing, *(DOUBTFUL_GAPS - DASHES)]
        new = sources.table(options.data, options, states=fit.categories, columns=list(fit.kinds))
    else:
        new = sources.corpus(options, source)
    probabilities = fit.predict_proba(new, **given(options, "rule", "seed"))
    _report_unknown(
        0 if isinstance(new, pd.DataFrame) else probabilities.attrs["unknown"].get("word", 0), new
    )
    return _with_best(probabilities, "class")


def _states(fit: Any, options: Namespace) -> pd.DataFrame:
    refuse(options, ("rule", "seed", "format"), "a network's fit")
    node = options.node and fit.model.node_named(options.node)
    table = sources.table_of_nodes(options.data, options, fit.model.states)
    return _with_best(fit.predict_proba(table, node), node) if node else fit.impute(table)


def _path(fit: Any, options: Namespace) -> pd.DataFrame:
    """Viterbi's states, beside the smoothed probabilities."""
    refuse(options, ("rule", "seed", "node"), "a hidden Markov model")
    emission = fit.training.emission
    symbols = {emission.columns[0]: emission.symbols} if emission.name == "categorical" else {}
    steps = sources.steps(options, states=symbols)
    table = _with_best(fit.states(steps), "state").assign(state=(path := fit.viterbi(steps)).to_numpy())
    if n_unknown := path.attrs["unknown"]:
        say(f"{n_unknown:,} of {len(path):,} symbols are not among the fit's, and were taken as gaps.")
    return table


def _with_best(probabilities: pd.DataFrame, name: str) -> pd.DataFrame:
    table = probabilities.rename(columns=lambda state: f"P({state})")
    best = probabilities.columns.take(probabilities.to_numpy().argmax(axis=1))
    table.insert(0, name, best, allow_duplicates=True)
    return table


def _report_unknown(n_unknown: int, documents: Any) -> None:
    if not n_unknown:
        return
    if n_unknown == documents.n_tokens:
        raise ValueError("No word of these documents is in the fit's vocabulary. Counts need --vocabulary.")
    say(f"{n_unknown:,} of {documents.n_tokens:,} tokens are not in the fit's vocabulary, and were left out.")
