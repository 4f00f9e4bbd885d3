"""What ten times the input costs, in time and in the peak of allocated memory."""

import gc
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row, timed
from benchmarks.inputs import chain_network, simulated

ONE_CHAIN = {"chains": 1, "seed": 0, "progress": False}


def fit_of(model: Any, method: Any) -> Callable[[int], Callable[[], Any]]:
    return lambda size: partial(model.fit, simulated(3000 * size, 100, 10_000), method, **ONE_CHAIN)


def after_fit(name: str) -> Callable[[int], Callable[[], Any]]:
    def work(size: int) -> Callable[[], Any]:
        fit = fit_of(zoo.LDA(20), zoo.Gibbs(20, 1, 1))(1)()
        return partial(getattr(fit, name), simulated(3000 * size, 100, 10_000))

    return work


def texts(size: int) -> Callable[[], Any]:
    corpus = simulated(3000 * size, 100, 10_000)
    words = np.split(corpus.vocabulary.to_numpy()[corpus.tokens()[1]], corpus.lengths.cumsum()[:-1])
    return partial(zoo.Corpus.from_texts, list(map(" ".join, words)))


def rows(n_nodes: int, n_rows: int, gaps: float = 0.2) -> tuple[zoo.BayesNet, Any]:
    net = chain_network(n_nodes)
    table = net.sample(n_rows, seed=0)
    return net, table.mask(np.random.default_rng(0).random(table.shape) < gaps)


def network_fit(n_nodes: int, n_rows: int, method: Any) -> Callable[[], Any]:
    net, table = rows(n_nodes, n_rows)
    return partial(net.fit, table, method, **ONE_CHAIN)


def batch(size: int) -> Callable[[], Any]:
    net, table = rows(30, 20_000 * size)
    return partial(net.query, evidence=table)


def naive_bayes(size: int) -> Callable[[], Any]:
    table = rows(20, 100_000 * size, gaps=0)[1]
    return lambda: zoo.NaiveBayes().fit(table, "n0").predict(table)


EM, GIBBS = zoo.EM(max_epochs=5, tolerance=0), zoo.Gibbs(10, 5, 2)
JOBS: dict[str, Callable[[int], Callable[[], Any]]] = {
    "Tokens: `from_texts`": texts,
    "Tokens: `simulate`": lambda size: partial(zoo.LDA(20).simulate, 3000 * size, 10_000, 100, seed=0),
    "Tokens: LDA by Gibbs": fit_of(zoo.LDA(20), GIBBS),
    "Tokens: LDA by SVI": fit_of(zoo.LDA(20), zoo.SVI(max_epochs=5, tolerance=0, draws=5)),
    "Tokens: pLSA by EM": fit_of(zoo.PLSA(20), EM),
    "Tokens: a mixture by Gibbs": fit_of(zoo.MixtureOfUnigrams(20), GIBBS),
    "Tokens: `transform`": after_fit("transform"),
    "Tokens: `perplexity`": after_fit("perplexity"),
    "Tokens: `coherence`": after_fit("coherence"),
    "Rows: naive Bayes": naive_bayes,
    "Rows: a batch of queries": batch,
    "Rows: a network by EM": lambda size: network_fit(30, 10_000 * size, EM),
    "Rows: a network by Gibbs": lambda size: network_fit(30, 5_000 * size, GIBBS),
    "Nodes: building and a first query": lambda size: lambda: chain_network(500 * size).query(),
    "Nodes: sampling": lambda size: partial(chain_network(200 * size).sample, 10_000, 0),
    "Nodes: a network by EM": lambda size: network_fit(30 * size, 1000, EM),
    "Nodes: a network by Gibbs": lambda size: network_fit(30 * size, 1000, GIBBS),
}


def cost(work: Callable[[], Any]) -> tuple[float, float]:
    gc.collect()
    gc.freeze()  # Or a full collection of the libraries' objects would fall on one size and not the other.
    seconds = min(timed(work)[0] for _ in range(2))
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def run(bench: Bench) -> None:
    print_header("Ten times the", "Seconds", "Times", "MB", "Times")
    for name, job in JOBS.items():
        (time, memory), (more_time, more_memory) = cost(job(1)), cost(job(10))
        times = f"{time:.2f} to {more_time:.2f}", f"{more_time / time:.1f}"
        print_row(
            name, *times, f"{memory / 1e6:,.0f} to {more_memory / 1e6:,.0f}", f"{more_memory / memory:.1f}"
        )
