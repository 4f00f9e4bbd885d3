"""pLSA and HDP beside their peers, a user's LDA beside the zoo's, and the libraries' engines, all on KOS."""

import warnings
from functools import partial
from typing import Any

import numpy as np
import numpyro
import tomotopy
from numpyro import distributions as dist
from sklearn.decomposition import NMF

import ppl_models as zoo
from benchmarks.harness import (
    ALPHA,
    ETA,
    Bench,
    Outcome,
    Split,
    fit_and_score,
    median,
    peak_memory,
    print_header,
    print_row,
    timed,
)
from benchmarks.peers import tomotopy_topics, train_tomotopy
from benchmarks.race import HEADER, race


def kl_nmf(split: Split, seed: int) -> Outcome:
    model = NMF(
        20, solver="mu", beta_loss="kullback-leibler", init="random", max_iter=50, tol=0, random_state=seed
    )
    with warnings.catch_warnings(action="ignore"):
        return Outcome(
            timed(model.fit, split.train.counts.astype(float))[0], split.score(model.components_ + 1e-12)
        )


def their_hdp(split: Split, initial_k: int, seed: int) -> Outcome:
    model = tomotopy.HDPModel(initial_k=initial_k, eta=ETA, seed=seed + 1)
    seconds = train_tomotopy(model, split.train, 200)
    alive = filter(model.is_live_topic, range(model.k))
    return Outcome(seconds, split.score(tomotopy_topics(model, alive, len(split.train.vocabulary))))


def our_hdp(split: Split, sweeps: int, seed: int) -> Outcome:
    with warnings.catch_warnings(action="ignore"):
        seconds, fit = timed(
            zoo.HDP(100, eta=ETA).fit, split.train, zoo.Gibbs(sweeps - 1, 1, 1), chains=1, seed=seed
        )
    return Outcome(seconds, split.score(fit.topics.loc[fit.topics_in_use().index]))


def users_lda(doc: Any, word: Any, n_docs: int, n_words: int) -> None:
    topics = numpyro.sample("topics", dist.Dirichlet(np.full(n_words, ETA)).expand([20]).to_event(1))
    shares = numpyro.sample("shares", dist.Dirichlet(np.full(20, ALPHA)).expand([n_docs]).to_event(1))
    with numpyro.plate("tokens", len(doc)):
        z = numpyro.sample("z", dist.Categorical(shares[doc, :]))
        numpyro.sample("w", dist.Categorical(topics[z, :]), obs=word)


def engine_fit(bench: Bench, engine: Any) -> Outcome:
    method = zoo.SVI(engine=engine, max_epochs=20)
    return fit_and_score(zoo.LDA(20, ALPHA, ETA), bench.split("KOS"), method, seed=0)


def plsa(bench: Bench) -> None:
    split, seeds = bench.split("KOS"), range(bench.repeats + 1)
    print_header("Work", "scikit-learn", "Ours", "Ratio")
    em = zoo.EM("ml", max_epochs=50, tolerance=0)
    theirs = median([kl_nmf(split, seed) for seed in seeds[1:]])
    ours = median([fit_and_score(zoo.PLSA(20), split, em, seed) for seed in seeds][1:])
    cells = [f"{each.seconds:.2f} s ({each.score:.0f})" for each in (theirs, ours)]
    print_row(
        "pLSA, K=20, 50 steps, beside scikit-learn's KL-NMF", *cells, f"{theirs.seconds / ours.seconds:.1f}x"
    )


def own_program(bench: Bench) -> None:
    split, seeds = bench.split("KOS"), range(bench.repeats + 1)
    print_header("Work", "`zoo.LDA`", "The user's", "Change")
    doc, word = split.train.tokens()
    data = {"doc": doc, "word": word, "n_docs": len(split.train), "n_words": len(split.train.vocabulary)}
    for method in (zoo.Gibbs(100, 10, 10), zoo.SVI(draws=10)):
        runs = partial(zoo.LDA(20, ALPHA, ETA).fit, split.train), partial(zoo.infer, users_lda, data)
        built_in, own = np.median(
            [[timed(each, method, chains=1, seed=seed)[0] for each in runs] for seed in seeds][1:], axis=0
        )
        print_row(
            f"A user's LDA beside `zoo.LDA`, {method.name}",
            f"{built_in:.2f} s",
            f"{own:.2f} s",
            f"{own / built_in - 1:+.0%} time",
        )


def hdp(bench: Bench) -> None:
    split = bench.split("KOS")
    print_header("Work", *HEADER)
    for initial_k in (2, 100):
        cells = race(
            partial(their_hdp, split, initial_k),
            partial(our_hdp, split),
            (20, 30, 50, 100, 200),
            bench.repeats,
        )
        print_row(f"HDP beside tomotopy's 200 sweeps from {initial_k} topics", *cells)


def engines(bench: Bench) -> None:
    print_header("SVI engine, K=20, 1,000 steps", "Seconds", "Score", "Peak memory")
    for engine in ("numpyro", "pyro"):
        (seconds, score), peak = peak_memory(engine_fit, Bench(bench.folder, 1), engine)
        print_row(engine, f"{seconds:.0f}", f"{score:.0f}", f"{peak:.2f} GB")
