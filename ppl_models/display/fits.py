"""What was run, and the table that a fit is usually asked for first."""

from __future__ import annotations

import json
from itertools import islice, product
from typing import TYPE_CHECKING, Any

import numpy as np

from ppl_models.display.markup import MOST_ROWS, Html, bar, card, element, folded, line, listed, note, table
from ppl_models.display.models import options
from ppl_models.display.style import counted, shortened, topic_colour

if TYPE_CHECKING:
    from ppl_models.classify.fit import ClassifierFit
    from ppl_models.fit import Fit
    from ppl_models.network.fit import NetworkFit
    from ppl_models.topics.fit import TopicFit
    from ppl_models.topics.lsa import LSAFit

N_WORDS, N_COLUMNS, N_NODES, N_TABLE_ROWS = 8, 6, 12, 8
MOST_COMPARED_CLASSES, MOST_INTERVAL_ENTRIES = 200, 512


def fit_page(fit: Fit, *parts: Html | None) -> Html:
    attrs, sizes = fit.idata.attrs, fit.idata["posterior"].sizes
    runs = counted(sizes["chain"], "restart" if attrs["kind"] == "optimiser" else "chain")
    run = f": {runs} of {counted(sizes['draw'], 'stored draw')} in {attrs['seconds']:.1f} s"
    settings = json.loads(attrs["options"]) | {"seed": int(attrs["seed"])}
    return card(
        attrs["model"],
        fit._subject(),
        line(element("strong", attrs["method"]), run, ", then interrupted" if attrs["interrupted"] else ""),
        note(attrs["thinning"]),
        *parts,
        folded("Options of the model and the method", options(fit.model), options(settings)),
    )


def program_page(fit: Any) -> Html:
    sizes = {str(name): each[0].size for name, each in fit.idata["posterior_mean"].data_vars.items()}
    small = [name for name, size in sizes.items() if size <= MOST_INTERVAL_ENTRIES]
    large = f"Too large to show: {listed([name for name in sizes if name not in small])}." * (
        len(small) < len(sizes)
    )
    if not small:
        return fit_page(fit, note(large))
    summary = fit.summary(small)
    first = summary.head(MOST_ROWS)
    columns = {"unknown": first.index.tolist()} | {name: [f"{x:.3g}" for x in first[name]] for name in first}
    return fit_page(
        fit, table(columns, len(summary), "entries"), note(f"The intervals hold 90%. {large}".strip())
    )


def topic_page(fit: TopicFit) -> Html:
    summary = fit.summary(1)
    first, top = summary.head(MOST_ROWS), fit.top_words(N_WORDS).to_numpy()[:MOST_ROWS]
    columns: dict[str, Any] = {"topic": first.index.tolist()}
    if "label" in first:
        columns["label"] = first["label"].fillna("").tolist()
    if "anchored" in first:
        columns["seeds"] = (
            first["anchored"].map({True: "anchored", False: "not anchored"}).fillna("").tolist()
        )
    columns["share of tokens"] = _bars(first["share"].to_numpy(), coloured=True)
    if first["stability"].notna().all():
        columns["stability"] = [f"{value:.2f}" for value in first["stability"]]
    columns["top words"] = [listed(words, 18) for words in top]
    return fit_page(fit, table(columns, len(summary), "topics"))


def classifier_page(fit: ClassifierFit) -> Html:
    label, n_classes, features = fit.training.label, len(fit.classes), fit.training.rows.features
    columns: dict[Any, Any] = {"class": fit.classes[:MOST_ROWS].tolist()}
    if fit.training.has_labels:
        columns["labelled rows"] = np.bincount(label[label >= 0], minlength=n_classes).tolist()
    columns["weight"] = _bars(fit.class_weights.to_numpy()[:MOST_ROWS])
    if numeric := [feature.name for feature in features if feature.values is None]:
        tables = fit.tables
        for name in numeric[:N_COLUMNS]:
            first = tables[name].head(MOST_ROWS)
            joined = (" ± " if "mean" in first else ", ").join
            cells = [joined(map(_rounded, row)) for row in first.to_numpy(object)]
            columns[f"{name} ({joined(first.columns)})"] = cells
    if len(numeric) < len(features) and 2 <= n_classes <= MOST_COMPARED_CLASSES:
        columns["most telling"] = [listed(row, 30) for row in fit.most_telling(5).to_numpy()[:MOST_ROWS]]
    more = f"The first {N_COLUMNS} of {len(numeric):,} numeric columns." * (len(numeric) > N_COLUMNS)
    parts = table(columns, n_classes, "classes"), note(more)
    if fit._has_draws:
        return fit_page(fit, *parts)
    run = line(element("strong", "exact"), ": the posterior in closed form")
    settings = folded("Options of the model", options(fit.model))
    return card(type(fit.model).__name__, fit._subject(), run, *parts, settings)


def _rounded(value: Any) -> str:
    """A number, a time or a duration."""
    return f"{value:.3g}" if isinstance(value, float) else str(value.round("s"))


def network_page(fit: NetworkFit) -> Html:
    nodes, has_draws = fit.model.nodes, fit.idata["posterior"].sizes["draw"] > 1
    tables = [_node_table(fit, node, has_draws, place < 3) for place, node in enumerate(nodes[:N_NODES])]
    about = "Posterior means, with 90% credible intervals." if has_draws else "Point estimates."
    more = f" The first {N_NODES} of {len(nodes):,} nodes." * (len(nodes) > N_NODES)
    return fit_page(fit, note(about + more), *tables)


def lsa_page(fit: LSAFit) -> Html:
    values, words = fit.singular_values.to_numpy(), fit.components.columns
    rows = fit.components.to_numpy()[:MOST_ROWS]

    def strongest(loadings: np.ndarray) -> str:
        top = np.argsort(-loadings, kind="stable")[:5]
        return listed(words[top[loadings[top] > 1e-9]], 18)

    explained = np.sum(values**2) / np.sum(fit.corpus.counts.data.astype(float) ** 2)
    columns = {
        "component": range(len(values)),
        "singular value": [bar(value / values[0], f"{value:,.1f}") for value in values[:MOST_ROWS]],
        "positive words": [strongest(row) for row in rows],
        "negative words": [strongest(-row) for row in rows],
    }
    return card(
        "LSA",
        f"with {counted(len(values), 'component')}, fitted to {counted(len(fit.corpus), 'document')}",
        line(f"They hold {explained:.1%} of the counts' sum of squares."),
        table(columns, noun="components"),
    )


def _bars(shares: np.ndarray, coloured: bool = False) -> list[Html]:
    return [
        bar(share / (shares.max() or 1), f"{share:.1%}", topic_colour(place if coloured else 0))
        for place, share in enumerate(shares)
    ]


def _node_table(fit: NetworkFit, node: str, has_draws: bool, is_open: bool) -> Html:
    net = fit.network
    parents, states = net.parents[node], net.states[node]
    means = net.arrays[node].reshape(-1, len(states))
    cells = [[f"{mean:.3f}" for mean in row[:N_COLUMNS]] for row in means[:N_TABLE_ROWS]]
    if has_draws and means.size <= MOST_INTERVAL_ENTRIES:
        ends = fit.table(node)[["lower", "upper"]].to_numpy().reshape(*means.shape, 2)
        for i, j in np.ndindex(len(cells), len(cells[0])):
            cells[i][j] += " ({:.3f} to {:.3f})".format(*ends[i, j])
    given = list(islice(product(*(net.states[parent] for parent in parents)), N_TABLE_ROWS))
    columns: dict[Any, Any] = {listed(parents): [listed(row) for row in given]} if parents else {}
    for place, column in enumerate(zip(*cells, strict=True)):
        columns[f"{node} = {states[place]}"] = column
    more = f"The first {N_COLUMNS} of {len(states):,} states." * (len(states) > N_COLUMNS)
    title = f"P({shortened(node, 24)}{' | ' * bool(parents)}{listed(parents)})"
    return folded(title, table(columns, len(means)), note(more), is_open=is_open)
