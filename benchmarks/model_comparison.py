"""The comparison of Blei, Ng and Jordan (2003) on AP, with each model tuned on validation documents."""

from itertools import product
from typing import Any

import numpy as np

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row


def candidates(k: int) -> dict[str, list[tuple[Any, Any, str]]]:
    """Each model's settings to choose among. Tempered EM tunes itself on tokens that it holds out."""
    gibbs, priors = zoo.Gibbs(100, 1, 25), product((2 / k, 8 / k), (0.02, 0.1))
    return {
        "Mixture": [
            (zoo.MixtureOfUnigrams(k, eta=eta), zoo.Gibbs(30, 1, 10), f"η={eta}")
            for eta in (0.03, 0.1, 0.3, 1)
        ],
        "pLSA, plain EM": [(zoo.PLSA(k), zoo.EM("ml", max_epochs=100), "")],
        "pLSA, tempered": [(zoo.PLSA(k), zoo.EM("ml", tempered=True), "")],
        "LDA": [(zoo.LDA(k, alpha, eta), gibbs, f"α={alpha:.2g}, η={eta}") for alpha, eta in priors],  # noqa: RUF001
    }


def training_perplexity(fit: Any) -> float:
    bags = fit.corpus.counts.tocoo()
    probabilities = np.einsum(
        "nk,kn->n", fit.doc_topics.to_numpy()[bags.row], fit.topics.to_numpy()[:, bags.col]
    )
    return float(np.exp(-np.average(np.log(probabilities), weights=bags.data)))


def run(bench: Bench) -> None:
    rest, test = bench.corpus("AP").split(0.1)
    train, validation = rest.split(0.1)

    def cell(settings: list[tuple[Any, Any, str]]) -> str:
        fits = [
            (model.fit(train, method, chains=1, seed=0, progress=False), note)
            for model, method, note in settings
        ]
        fit, note = min(fits, key=lambda pair: pair[0].perplexity(validation))
        if "power" in fit.idata["traces"]:
            note = f"b={fit.idata['traces']['power'].values[0, -1]:.2f}"
        return f"{training_perplexity(fit):.0f} / {fit.perplexity(test):.0f}" + (f" ({note})" if note else "")

    print("Unigram:", cell([(zoo.Unigram(eta), "exact", f"η={eta}") for eta in (0.1, 0.3, 1, 3)]), end="\n\n")
    print_header("K", *candidates(1))
    for k in (5, 20, 50, 100, 200):
        print_row(k, *map(cell, candidates(k).values()))
