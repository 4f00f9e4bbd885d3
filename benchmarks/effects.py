"""How often the 95% intervals of `effects` are wrong, on corpora whose authors have habits of their own."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row

N_TOPICS, N_WORDS, LENGTH = 6, 120, 50
LIKENESS, FOCUS = 20.0, 1.5
"""The Dirichlet concentrations of authors about their party, and of documents about their author."""
SHIFT = np.array([0.06, -0.06, 0.03, -0.03, 0.0, 0.0])
GIBBS = zoo.Gibbs(60, 10, 2)


def simulated(seed: int, n_authors: int, spread: float, shift: Any = 0.0) -> tuple[zoo.Corpus, np.ndarray]:
    """About 600 documents, and their topics. `spread` is that of the logs of the authors' outputs.

    Half the authors are in party "b", whose mean shares exceed the other's by `shift`.
    """
    rng = np.random.default_rng(seed)
    topics = rng.dirichlet(np.full(N_WORDS, 0.05), N_TOPICS)
    outputs = np.exp(spread * rng.normal(size=n_authors))
    author = np.repeat(range(n_authors), np.ceil(600 * outputs / outputs.sum()).astype(int))
    party = np.arange(n_authors) % 2
    habits = [rng.dirichlet(LIKENESS * (np.full(N_TOPICS, 1 / N_TOPICS) + (p - 0.5) * shift)) for p in party]
    shares = np.array([rng.dirichlet(FOCUS * habits[each]) for each in author])
    metadata = pd.DataFrame({"author": author, "party": np.array(["a", "b"])[party[author]]})
    return zoo.Corpus.from_counts(rng.multinomial(LENGTH, shares @ topics), metadata=metadata), topics


def misses(model: Any, method: Any, seeds: range, n_authors: int, spread: float, shift: Any = 0.0) -> Any:
    """The shares of the intervals that miss the true effect: clustered by author, and not."""
    found = []
    for seed in seeds:
        corpus, topics = simulated(seed, n_authors, spread, shift)
        fit = model.fit(corpus, method, chains=2, seed=seed, progress=False)
        truth = (shift * np.ones(N_TOPICS))[linear_sum_assignment(-fit.topics.to_numpy() @ topics.T)[1]]
        tables = (fit.effects("party", cluster=cluster) for cluster in ("author", None))
        found.append([~((each["lower"] <= truth) & (truth <= each["upper"])) for each in tables])
    return np.mean(found, axis=(0, 2))


def run(bench: Bench, n_corpora: int = 200) -> None:
    print_header(
        *("Authors", "Their outputs", "No effect: clustered", "Unclustered"),
        *("True effect missed: clustered", "Unclustered"),
    )
    model = zoo.LDA(N_TOPICS, alpha=FOCUS / N_TOPICS)
    for n_authors, spread in [(40, 0.0), (40, 1.0), (10, 0.0), (10, 1.0)]:
        rates = [misses(model, GIBBS, range(n_corpora), n_authors, spread, shift) for shift in (0.0, SHIFT)]
        print_row(n_authors, "Unequal" if spread else "Equal", *(f"{each:.1%}" for each in np.ravel(rates)))
