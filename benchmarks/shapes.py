"""LDA beside the peers on corpora of other shapes, and every model under every method."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import tomotopy
from sklearn.decomposition import LatentDirichletAllocation

import ppl_models as zoo
from benchmarks.harness import ALPHA, CORES, ETA, Bench, fitting, print_header, print_row, seconds_of, timed
from benchmarks.inputs import SHAPES, shaped
from benchmarks.peers import train_tomotopy

SWEEPS, EPOCHS = 50, 3


def our_seconds(model: Any, corpus: zoo.Corpus, method: Any, chains: int) -> float:
    return seconds_of(fitting(model, corpus, method, chains))


def gibbs(bench: Bench) -> None:
    print_header("Corpus", "K", "tomotopy, s", "One chain, s", "Ratio", "Eight chains, s", "Ratio")
    for name in SHAPES:
        corpus = shaped(name)
        for n_topics in (2, 17, 500):
            model, method = zoo.LDA(n_topics, ALPHA, ETA), zoo.Gibbs(SWEEPS - 1, 1, 1)
            our_seconds(model, shaped("Tweets")[:300], zoo.Gibbs(1, 1, 1), 1)
            peer = tomotopy.LDAModel(k=n_topics, alpha=ALPHA, eta=ETA, seed=1)
            peer.optim_interval = 0
            theirs, cells = train_tomotopy(peer, corpus, SWEEPS), []
            for chains in (1, 8):
                try:
                    ours = our_seconds(model, corpus, method, chains)
                    cells += [f"{ours:.3g}", f"{chains * theirs / ours:.2g}x"]
                except ValueError:
                    cells += ["past the limit", ""]
            print_row(name, n_topics, f"{theirs:.3g}", *cells)


def svi(bench: Bench) -> None:
    print_header("Corpus", "K", "scikit-learn, s an epoch", "Ours, s an epoch", "Ratio", "Our whole call, s")
    LatentDirichletAllocation(n_jobs=CORES).fit(shaped("Tiny").counts)  # Starts its workers.
    for name in SHAPES:
        corpus = shaped(name)
        for n_topics in (2, 17, 500):
            model = zoo.LDA(n_topics, ALPHA, ETA)
            our_seconds(model, shaped("Tiny"), zoo.SVI(max_epochs=1, draws=1), 1)
            peer = LatentDirichletAllocation(
                n_topics, doc_topic_prior=ALPHA, topic_word_prior=ETA, max_iter=1, n_jobs=CORES
            )
            # Its fit ends with a second pass, for the bound.
            theirs = seconds_of(partial(peer.fit, corpus.counts.astype(float))) / 2
            seconds = our_seconds(model, corpus, zoo.SVI(max_epochs=EPOCHS, draws=1), 1)
            ours = seconds / EPOCHS
            print_row(
                name, n_topics, f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2g}x", f"{seconds:.3g}"
            )


METHODS = {
    "Gibbs": zoo.Gibbs(),
    "SVI": zoo.SVI(),
    "NUTS": zoo.NUTS(100, 100),
    "EM": zoo.EM(),
    "Variational EM": zoo.VariationalEM(),
    "CVB0": zoo.CVB0(),
    "Laplace": zoo.Laplace(),
    "Exact": zoo.Exact(),
    "NumPyro's SVI": zoo.SVI(engine="numpyro", max_epochs=4),
    "Pyro's SVI": zoo.SVI(engine="pyro", max_epochs=4),
    "Pyro's NUTS": zoo.NUTS(10, 10, max_tree_depth=5, engine="pyro"),
}


def _cases() -> dict[str, tuple[Any, ...]]:
    rng, asia = np.random.default_rng(0), zoo.datasets.asia()
    bars = zoo.datasets.bars(100)
    authors = [list(rng.choice(list("abcdefgh"), 2, replace=False)) for _ in range(len(bars))]
    bars = zoo.Corpus.from_counts(bars.counts, metadata={"authors": authors})
    rows = asia.sample(1000, seed=0)
    gappy = rows.mask(rng.random(rows.shape) < 0.2)
    points = pd.DataFrame(rng.normal(size=(1000, 4)) + 3 * rng.integers(3, size=(1000, 1)))
    graph = zoo.BayesNet.from_arrays(asia.states, asia.parents, None)
    texts = {
        "Unigram": zoo.Unigram(),
        "Mixture": zoo.MixtureOfUnigrams(10),
        "pLSA": zoo.PLSA(10),
        "LDA": zoo.LDA(10, 1.0),
        "LDA, learned priors": zoo.LDA(10, "learn", "learn"),
        "HDP": zoo.HDP(20),
        "Author-topic": zoo.AuthorTopic(10),
    }
    return {name: (model, bars) for name, model in texts.items()} | {
        "Naive Bayes, with gaps": (zoo.NaiveBayes(), gappy, "dysp"),
        "Gaussian mixture": (zoo.GaussianMixture(3), points),
        "Asia, complete": (graph, rows),
        "Asia, with gaps": (graph, gappy),
    }


def every_method(bench: Bench) -> None:
    def cell(method: Any, model: Any, *data: Any) -> str:
        try:
            with warnings.catch_warnings(action="ignore"):
                seconds, fit = timed(model.fit, *data, method=method, chains=1, seed=0, progress=False)
        except ValueError:
            return ""
        return f"{seconds - fit.idata.attrs['compile_seconds']:.2f}"

    cases = _cases()
    for method in METHODS.values():  # Imports each back end.
        cell(replace(method, draws=1) if hasattr(method, "draws") else method, zoo.PLSA(2), shaped("Tiny"))
    print_header("Seconds", *METHODS)
    for name, case in cases.items():
        print_row(name, *(cell(method, *case) for method in METHODS.values()))
