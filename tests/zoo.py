"""Every model and method, and which go together: for the conformance suite and the manual's table."""

import importlib.util
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.topics.lda import lda

needs_pyro = pytest.mark.skipif(
    importlib.util.find_spec("pyro") is None, reason="the pyro extra is not installed"
)

TINY = zoo.Corpus.from_tokens(
    [["a", "a"], [], ["c", "b", "c"]], metadata={"authors": [["x", "y"], "x", "y"], "tag": ["p", None, ["q"]]}
)

METHODS = {
    "Gibbs": zoo.Gibbs(50, 1200, 1),
    "SVI": zoo.SVI(draws=20),
    "NUTS": zoo.NUTS(200, 1200, target_accept=0.9),
    "EM": zoo.EM(),
    "Variational EM": zoo.VariationalEM(draws=20),
    "CVB0": zoo.CVB0(draws=20),
    "Laplace": zoo.Laplace(20),
    "Exact": zoo.Exact(1200),
    "NumPyro's SVI": zoo.SVI(engine="numpyro", max_epochs=2, draws=5),
    "Pyro's SVI": zoo.SVI(engine="pyro", max_epochs=1, draws=5),
    "Pyro's NUTS": zoo.NUTS(5, 5, max_tree_depth=3, engine="pyro"),
}
EXACT = {"Gibbs", "NUTS", "Exact"}

NO_HYPERS, NO_ENGINES = {"Laplace", "Exact"}, {"NumPyro's SVI", "Pyro's SVI", "Pyro's NUTS"}
GUIDES = {"NumPyro's SVI", "Pyro's SVI"}
POINTS = {"EM", "Variational EM"}
TOKENS_ONLY = {"Variational EM", "CVB0"}

# Each model, and the methods that refuse it.
MODELS = {
    "`Unigram`": (zoo.Unigram(0.5), TOKENS_ONLY),
    "`MixtureOfUnigrams`": (zoo.MixtureOfUnigrams(2, eta=0.5), TOKENS_ONLY),
    "`PLSA`": (zoo.PLSA(2), set()),
    "`PLSA`, symmetric": (zoo.PLSA(2, symmetric=True), TOKENS_ONLY),
    "`LDA`": (zoo.LDA(2, 0.5, 0.5), set()),
    "`LDA`, seed words": (zoo.LDA(2, 0.5, 0.5, seed_words=[["b"]], seed_weight=2), set()),
    "`LDA`, labels": (zoo.LDA(3, 1, 0.5, labels="tag"), NO_ENGINES | {"Laplace"}),
    "`LDA`, learned alpha": (zoo.LDA(2, "learn", 0.5), NO_HYPERS | GUIDES | {"EM"}),
    "`LDA`, learned priors": (zoo.LDA(2, "learn", "learn"), NO_HYPERS | GUIDES | POINTS),
    "`LDA`, negative binomial": (zoo.LDA(2, 0.5, 0.5, length="negative_binomial"), NO_HYPERS),
    "`HDP`": (zoo.HDP(3, gamma=3, eta=0.5), NO_HYPERS | GUIDES | POINTS | {"CVB0"}),
    "`AuthorTopic`": (zoo.AuthorTopic(2, alpha=0.5, eta=0.5), TOKENS_ONLY),
}


def clusters(ppl, counts):
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.ones(2)))
    with ppl.plate("cluster", 2):
        rate = ppl.sample("rate", dist.Gamma(1.0, 0.1))
    with ppl.plate("day", len(counts)):
        z = ppl.sample("z", dist.Categorical(weights))
        ppl.sample("count", dist.Poisson(rate[z]), obs=counts)


def line(ppl, x, y):
    slope = ppl.sample("slope", ppl.distributions.Normal(0.0, 1.0))
    with ppl.plate("point", len(x)):
        ppl.sample("y", ppl.distributions.Normal(slope * x, 1.0), obs=y)


def pyro_line(x, y):
    import pyro

    line(pyro, x, y)


class Case(NamedTuple):
    """A model, data for it, and the hidden site that its fit has, if any."""

    model: Any
    data: Any
    hidden: str | None = None
    method: Any = zoo.Gibbs(5, 8, 1)
    options: dict = {}  # noqa: RUF012


ROWS = pd.DataFrame({"x": np.random.default_rng(0).normal(size=12), "b": list("abc") * 4})
LABELS = ["p", "q"] * 6
SPRINKLER = zoo.datasets.sprinkler()
GAPPY = SPRINKLER.sample(12, seed=0).mask(np.eye(12, 4, dtype=bool))
DOCUMENTS = zoo.Corpus.from_tokens(
    [list("aaba"), [], list("cbcc"), list("abab"), list("ccbca")] * 2,
    metadata={
        "authors": [["x", "y"], "x", "y", "x", "y"] * 2,
        "tag": ["p", None, ["q"], "p", "q"] * 2,
        "side": ["left", "right"] * 5,
        "year": [1990, 1991, 1995, 1995, 1991] * 2,
    },
)
ON_A_LINE = {"x": ROWS["x"].to_numpy(), "y": 2 * ROWS["x"].to_numpy()}

# What the conformance suite runs. A model of documents gets here from `MODELS`.
CASES = {
    **{
        name.replace("`", ""): Case(model, DOCUMENTS, None if name == "`Unigram`" else "z")
        for name, (model, _) in MODELS.items()
    },
    "LDA, prevalence": Case(zoo.LDA(2, prevalence="year + (1 | side)"), DOCUMENTS, "z"),
    "CorrelatedTopics": Case(zoo.CorrelatedTopics(2, "year", content="side"), DOCUMENTS, "z"),
    "DynamicTopics": Case(zoo.DynamicTopics(2, "year"), DOCUMENTS, "z"),
    "SupervisedLDA": Case(zoo.SupervisedLDA(2, "year"), DOCUMENTS, "z"),
    "KeywordTopics": Case(zoo.KeywordTopics(2, {"first": ["a"]}), DOCUMENTS, "z"),
    "a topic program": Case(zoo.TopicModel(lda, alpha=np.ones(2), eta=np.ones(3)), DOCUMENTS, "z"),
    "NaiveBayes": Case(zoo.NaiveBayes(), ROWS, "label", options={"labels": [None, *LABELS[1:]]}),
    "NaiveBayes, exact": Case(zoo.NaiveBayes(), DOCUMENTS, None, zoo.Exact(8), {"labels": LABELS[:10]}),
    "GaussianMixture": Case(zoo.GaussianMixture(2), ROWS[["x"]], "label"),
    "GaussianMixture, full": Case(
        zoo.GaussianMixture(2, covariance="full"), ROWS[["x"]].assign(y=ROWS["x"] ** 2), "label"
    ),
    "BayesNet": Case(SPRINKLER, GAPPY, "rain"),
    "HMM": Case(zoo.HMM(2), [list("aabab"), ["c", None, "c"], list("bbca")], "z"),
    "HMM of vectors": Case(zoo.HMM(2), [ROWS["x"][:7], ROWS["x"][7:]], "z"),
    "a conjugate program": Case(zoo.Model(clusters), {"counts": np.arange(12) % 2 * 9}, "z"),
    "a program that is not conjugate": Case(zoo.Model(line), ON_A_LINE, None, zoo.NUTS(10, 8)),
    "a Pyro program": Case(zoo.Model(pyro_line), ON_A_LINE, None, METHODS["Pyro's NUTS"]),
}


def table():
    rows = [["Model", *METHODS], ["---"] * (1 + len(METHODS))]
    rows += [
        [name, *("" if method in refused else "✓" for method in METHODS)]
        for name, (_, refused) in MODELS.items()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
