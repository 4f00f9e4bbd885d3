"""Held-out perplexity over a grid of LDA's priors, under all three methods: the source of the defaults."""

from itertools import product

import numpy as np

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row
from ppl_models.demo import small_corpus

GRID = list(product((0.1, 0.3), (0.01, 0.05, 0.2)))


def run(bench: Bench) -> None:
    speeches = zoo.datasets.state_of_the_union()
    quick = [zoo.Gibbs(warmup=200, draws=1, thin=50), zoo.SVI(draws=1)]
    cases = [("KOS", bench.corpus("KOS"), 20, quick), ("AP", bench.corpus("AP"), 50, quick)]
    cases += [("Speeches", speeches, 30, quick)]
    cases += [("200 paragraphs", small_corpus(speeches), 5, [*quick, zoo.NUTS(200, 200)])]
    print_header("Corpus", "K", "Method", *(f"{alpha}, {eta}" for alpha, eta in GRID))
    excess = []
    for name, corpus, n_topics, methods in cases:
        train, test = corpus.split(0.2 if len(corpus) < 1000 else 0.1)
        for method in methods:
            fits = (
                zoo.LDA(n_topics, *priors).fit(train, method, chains=2, seed=0, progress=False)
                for priors in GRID
            )
            scores = np.array([fit.perplexity(test) for fit in fits])
            excess.append(scores / scores.min() - 1)
            print_row(name, n_topics, type(method).__name__, *(f"{score:.0f}" for score in scores))
    print_row(
        "Mean excess over each row's best", "", "", *(f"{value:.1%}" for value in np.mean(excess, axis=0))
    )
