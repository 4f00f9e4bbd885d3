"""How much of one default fit is found again by another, for single chains and for the consensus."""

from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row, timed

ALIKE, N_WORDS = 0.9, 10


def cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in (first, second))
    return first @ second.T


def matched(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    alike = cosines(first, second)
    return alike[linear_sum_assignment(alike, maximize=True)]


def found_again(fit: Any, other: Any) -> tuple[np.ndarray, np.ndarray]:
    """For a consensus's recurring topics: whether the other has each, and lies in their intervals."""
    own, theirs = (each.topics[each.summary()["support"] > 0] for each in (fit, other))
    alike, ends = cosines(own.to_numpy(), theirs.to_numpy()), fit.word_intervals(N_WORDS).loc[own.index]
    values = [theirs.at[alike[topic].argmax(), word] for topic, word in ends.index]
    return alike.max(axis=1) > ALIKE, (ends["lower"] <= values) & (values <= ends["upper"])


def run(bench: Bench) -> None:
    print_header(
        *("Corpus", "Topics", "Single chains: recur", "Consensus: topics", "Tokens", "Recur", "Covered"),
        *("Fit, s", "Consensus, s"),
    )
    for name, n_topics in product(("AP", "KOS", "Speeches"), (20, 50)):
        corpus = zoo.datasets.state_of_the_union() if name == "Speeches" else bench.corpus(name)
        seconds, fits = zip(
            *(timed(zoo.LDA(n_topics).fit, corpus, seed=s, progress=False) for s in (0, 1)), strict=True
        )
        chains = ([fit.topics_of(chain) for chain in range(4)] for fit in fits)
        single = np.mean([matched(*pair) > ALIKE for pair in product(*chains)])
        pooling, pair = zip(*(timed(fit.consensus) for fit in fits), strict=True)
        recur, covered = map(np.concatenate, zip(found_again(*pair), found_again(*pair[::-1]), strict=True))
        held = np.mean([each.summary().query("support > 0")["share"].sum() for each in pair])
        shares = (f"{each:.0%}" for each in (held, recur.mean(), covered.mean()))
        times = (f"{np.mean(each):.0f}" for each in (seconds, pooling))
        print_row(name, n_topics, f"{single:.0%}", f"{len(recur) / 2:g}", *shares, *times)
