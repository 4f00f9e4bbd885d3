"""How much of one default fit is found again by another, for single chains and for the consensus."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row, timed

ALIKE, N_WORDS, SEEDS = 0.9, 10, (0, 1)


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    return first @ second.T


def matched(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    alike = cosines(first, second)
    return alike[linear_sum_assignment(alike, maximize=True)]


def single_chains(fits: Any) -> str:
    chains = ([fit.topics_of(chain) for chain in range(4)] for fit in fits)
    return f"{np.mean([matched(*pair) > ALIKE for pair in product(*chains)]):.0%}"


def found_again(fit: Any, other: Any) -> tuple[np.ndarray, np.ndarray]:
    """For a consensus's recurring topics: whether the other has each, and lies in their intervals."""
    own, theirs = (each.topics[each.summary()["support"] > 0] for each in (fit, other))
    alike, ends = cosines(own.to_numpy(), theirs.to_numpy()), fit.word_intervals(N_WORDS).loc[own.index]
    values = [theirs.at[alike[topic].argmax(), word] for topic, word in ends.index]
    return alike.max(axis=1) > ALIKE, (ends["lower"] <= values) & (values <= ends["upper"])


def _cases(bench: Bench) -> Iterator[tuple[str, int, zoo.Corpus]]:
    for name, n_topics in product(("AP", "KOS", "Speeches"), (20, 50)):
        yield name, n_topics, zoo.datasets.state_of_the_union() if name == "Speeches" else bench.corpus(name)


def run(bench: Bench) -> None:
    print_header(
        "Corpus", "Topics", "Single chains: recur", "Consensus: topics", "Tokens", "Recur", "Covered"
    )
    for name, n_topics, corpus in _cases(bench):
        fits = [zoo.LDA(n_topics).fit(corpus, seed=seed, progress=False) for seed in SEEDS]
        pair = [fit.consensus() for fit in fits]
        recur, covered = map(np.concatenate, zip(found_again(*pair), found_again(*pair[::-1]), strict=True))
        held = np.mean([each.summary().query("support > 0")["share"].sum() for each in pair])
        shares = (f"{each:.0%}" for each in (held, recur.mean(), covered.mean()))
        print_row(name, n_topics, single_chains(fits), f"{len(recur) / 2:g}", *shares)


def search(bench: Bench) -> None:
    print_header("`cross_modes`", "Single chains: recur", "A chain's held-out perplexity", "Fit, s")
    split, model = bench.split("AP"), zoo.LDA(20)
    model.fit(split.train, zoo.Gibbs(200, 1), chains=1, progress=False)
    for cross_modes in (False, True):
        method = zoo.Gibbs(cross_modes=cross_modes)
        runs = [timed(model.fit, split.train, method, seed=seed, progress=False) for seed in SEEDS]
        seconds, fits = zip(*runs, strict=True)
        score = np.mean([split.score(fit.topics_of(chain)) for fit in fits for chain in range(4)])
        print_row(cross_modes, single_chains(fits), f"{score:.0f}", f"{np.mean(seconds):.1f}")


def peers(bench: Bench) -> None:
    import tomotopy
    from gensim.matutils import Sparse2Corpus
    from gensim.models import EnsembleLda

    from benchmarks.peers import token_lists, tomotopy_topics

    def by_tomotopy(corpus: zoo.Corpus, n_topics: int, seed: int) -> np.ndarray:
        model = tomotopy.LDAModel(k=n_topics, alpha=zoo.LDA.alpha, eta=zoo.LDA.eta, seed=seed + 1)
        model.optim_interval = 0
        for doc in token_lists(corpus):
            model.add_doc(doc)
        model.train(1500, workers=1)
        return tomotopy_topics(model, range(n_topics), len(corpus.vocabulary))

    def by_ensemble(corpus: zoo.Corpus, n_topics: int, seed: int) -> np.ndarray:
        bags, words = list(Sparse2Corpus(corpus.counts.T)), dict(enumerate(map(str, corpus.vocabulary)))
        passes = max(30_000 // len(corpus), 3)
        options = {"num_topics": n_topics, "num_models": 4, "passes": passes, "random_state": seed}
        return EnsembleLda(topic_model_class="lda", corpus=bags, id2word=words, **options).stable_topics

    print_header("Corpus", "Topics", "tomotopy: recur", "gensim's ensemble: topics", "Recur")
    for name, n_topics, corpus in _cases(bench):
        single = np.mean(matched(*(by_tomotopy(corpus, n_topics, seed) for seed in SEEDS)) > ALIKE)
        stable, recur = [by_ensemble(corpus, n_topics, seed) for seed in SEEDS], ""
        if all(map(len, stable)):
            alike = cosines(*stable)
            recur = f"{np.mean(np.r_[alike.max(axis=0), alike.max(axis=1)] > ALIKE):.0%}"
        print_row(name, n_topics, f"{single:.0%}", f"{np.mean([*map(len, stable)]):g}", recur)
