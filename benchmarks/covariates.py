"""The topic models with covariates beside tomotopy's, on the embedded speeches. Each predicts as it would."""

import warnings
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import tomotopy

import ppl_models as zoo
from benchmarks.harness import ALPHA, CORES, ETA, Bench, fitting, peak_memory, print_header, print_row, timed
from benchmarks.peers import token_lists, tomotopy_topics

K, N_ERAS, PEER_SWEEPS = 20, 10, 200
SHORT, LONG, BUDGETS = zoo.Gibbs(100, 1), zoo.Gibbs(100, 16), (20, 50, 100, 200)
MODELS = {
    "Prevalence (DMR)": zoo.LDA(K, ALPHA, ETA, prevalence="party + C(era)"),
    "Supervised": zoo.SupervisedLDA(K, "year", ALPHA, ETA),
    "Correlated": zoo.CorrelatedTopics(K, eta=ETA),
    "Dynamic": zoo.DynamicTopics(K, "era", alpha=ALPHA),
}


class Scores(NamedTuple):
    """Perplexities: with a model's own shares, and with those that the yardstick fits to its topics."""

    own: float
    of_topics: float

    def __str__(self) -> str:
        return f"{self.own:.0f} ({self.of_topics:.0f})"


class Speeches(NamedTuple):
    train: zoo.Corpus
    seen: zoo.Corpus
    unseen: Any

    def scores(self, bench: Bench, shares: np.ndarray, topics: np.ndarray) -> Scores:
        """`topics` are eras by topics by words, or the same for all."""
        cells, topics = self.unseen.tocoo(), np.broadcast_to(topics, (N_ERAS, *topics.shape[-2:]))
        era = self.seen.metadata["era"].to_numpy()
        own = np.log(np.sum(shares[cells.row] * topics[era[cells.row], :, cells.col], axis=1))
        halves = [(self.seen.counts[era == each], self.unseen[era == each]) for each in range(N_ERAS)]
        logs = [np.log(bench.yardstick["perplexity"](x, *y)) for x, y in zip(topics, halves, strict=True)]
        by_era = np.average(logs, weights=[unseen.sum() for _, unseen in halves])
        return Scores(np.exp(-np.average(own, weights=cells.data)), np.exp(by_era))


@cache
def speeches() -> Speeches:
    corpus = zoo.datasets.state_of_the_union()
    corpus = corpus.with_metadata({"era": pd.cut(corpus.metadata["year"], N_ERAS, labels=False).to_numpy()})
    train, test = corpus.split(0.1, seed=0)
    seen = test.counts.copy()
    seen.data = np.random.default_rng(0).binomial(seen.data, 0.5)
    is_read, metadata = seen.sum(axis=1) > 0, test.metadata.reset_index(drop=True)
    halves = seen[is_read], (test.counts - seen)[is_read]
    return Speeches(
        train, zoo.Corpus.from_counts(halves[0], train.vocabulary, metadata=metadata[is_read]), halves[1]
    )


def our_scores(bench: Bench, fit: Any) -> Scores:
    data, topics = speeches(), fit.topics.to_numpy()
    if isinstance(fit.model, zoo.DynamicTopics):
        table = fit.wording("era", words=fit.corpus.vocabulary)["probability"].to_numpy()
        topics = table.reshape(K, N_ERAS, -1).swapaxes(0, 1)
    return data.scores(bench, fit.transform(data.seen).to_numpy(), topics)


def by_tomotopy(bench: Bench, name: str) -> tuple[float, Scores]:
    """The seconds of its sweeps on all cores, and its score."""
    data, common = speeches(), {"k": K, "seed": 1}
    year = data.train.metadata["year"]
    model, extra = {
        "Prevalence (DMR)": (
            tomotopy.DMRModel(alpha=ALPHA, eta=ETA, **common),
            lambda row: {"multi_metadata": [row.party, f"era {row.era}"]},
        ),
        "Supervised": (
            tomotopy.SLDAModel(vars="l", alpha=ALPHA, eta=ETA, **common),
            lambda row: {"y": [(row.year - year.mean()) / year.std()]},
        ),
        "Correlated": (tomotopy.CTModel(eta=ETA, **common), lambda row: {}),
        "Dynamic": (tomotopy.DTModel(t=N_ERAS, **common), lambda row: {"timepoint": row.era}),
    }[name]

    def documents(corpus: zoo.Corpus, make: Any, extra: Any) -> list[Any]:
        rows = corpus.metadata[corpus.lengths > 0].itertuples()
        return [make(words, **extra(row)) for words, row in zip(token_lists(corpus), rows, strict=True)]

    documents(data.train, model.add_doc, extra)
    with warnings.catch_warnings(action="ignore"):
        model.train(0, workers=CORES)
        seconds = timed(model.train, PEER_SWEEPS, workers=CORES)[0]
        new = documents(data.seen, model.make_doc, (lambda row: {}) if name == "Supervised" else extra)
        shares = np.array(model.infer(new, workers=CORES)[0])
    eras = [{"timepoint": era} for era in range(N_ERAS)] if name == "Dynamic" else [{}]
    topics = np.array([tomotopy_topics(model, range(K), len(data.train.vocabulary), **each) for each in eras])
    return seconds, data.scores(bench, shares / shares.sum(axis=1, keepdims=True), topics)


def _sooner(bench: Bench, model: Any, seconds: float, target: Scores) -> str:
    """By the shortest warm-up after which one chain is as good in both scores."""
    for warmup in BUDGETS:
        run = fitting(model, speeches().train, zoo.Gibbs(warmup, 1, 5))
        if np.all(np.less_equal(our_scores(bench, run()), target)):
            return f"{seconds / timed(run)[0]:.1f}x"
    return "not reached"


def run(bench: Bench) -> None:
    print_header(
        *("Model", "tomotopy: M tokens/s", "Its score", "Gibbs: M tokens/s", "Ratio", "Score"),
        *("Sooner to its score", "SVI: seconds", "Score"),
    )
    train = speeches().train
    for name, model in MODELS.items():
        theirs, target = by_tomotopy(bench, name)
        sooner, gibbs = _sooner(bench, model, theirs, target), partial(fitting, model, train, chains=CORES)
        gibbs(SHORT)()
        (short, _), (long, fit) = (timed(gibbs(method)) for method in (SHORT, LONG))
        sweep = (long - short) / CORES / ((LONG.draws - SHORT.draws) * LONG.thin)
        seconds, approximate = timed(fitting(model, train, "svi"))
        print_row(
            *(name, f"{train.n_tokens * PEER_SWEEPS / theirs / 1e6:.1f}", target),
            *(f"{train.n_tokens / sweep / 1e6:.0f}", f"{theirs / PEER_SWEEPS / sweep:.1f}x"),
            *(our_scores(bench, fit), sooner, f"{seconds:.0f}", our_scores(bench, approximate)),
        )


def _structural(bench: Bench, name: str, n_topics: int, formula: str, chains: int) -> float:
    corpus = zoo.datasets.state_of_the_union() if name == "Speeches" else bench.corpus(name)
    corpus = corpus.with_metadata({"row": np.arange(len(corpus))})
    return timed(fitting(zoo.CorrelatedTopics(n_topics, formula), corpus, "svi", chains))[0]


def structural(bench: Bench) -> None:
    print_header("Corpus", "Topics", "Prevalence", "Restarts", "Seconds", "Peak GB")
    spline = "Speeches", 20, "party + bs(year, df=5)"
    for case in ((*spline, 4), (*spline, 2), ("UN", 50, "bs(row, df=5)", 4)):
        seconds, peak = peak_memory(_structural, Bench(bench.folder, 1), *case)
        print_row(*case[:2], f"`{case[2]}`", case[3], f"{seconds:.0f}", f"{peak:.1f}")
