"""Every model and method, and which go together: for the conformance suite and the manual's table."""

import importlib.util

import pytest

import ppl_models as zoo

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
    "`LDA`, learned priors": (zoo.LDA(2, "learn", "learn"), NO_HYPERS | GUIDES),
    "`LDA`, negative binomial": (zoo.LDA(2, 0.5, 0.5, length="negative_binomial"), NO_HYPERS),
    "`HDP`": (zoo.HDP(3, gamma=3, eta=0.5), NO_HYPERS | GUIDES),
    "`AuthorTopic`": (zoo.AuthorTopic(2, alpha=0.5, eta=0.5), TOKENS_ONLY),
}


def table():
    rows = [["Model", *METHODS], ["---"] * (1 + len(METHODS))]
    rows += [
        [name, *("" if method in refused else "✓" for method in METHODS)]
        for name, (_, refused) in MODELS.items()
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
