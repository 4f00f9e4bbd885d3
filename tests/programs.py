"""Small programs of tables and draws that are not LDA, each with its data."""

import numpy as np

from inference.reading.problem import Problem


def read_structure(program, data):
    return Problem(program, data).structure


def mixture(ppl, doc, word, length):
    """One cluster for each document, which picks both its words and its Poisson length."""
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.array([1.0, 2.0])))
    with ppl.plate("cluster", 2):
        words = ppl.sample("words", dist.Dirichlet(np.full(3, 0.5)))
        rate = ppl.sample("rate", dist.Gamma(2.0, 0.5))
    with ppl.plate("doc", len(length)):
        c = ppl.sample("c", dist.Categorical(weights))
        ppl.sample("length", dist.Poisson(rate[c]), obs=length)
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(words[c[doc]]), obs=word)


def network(ppl, seen):
    """Two hidden parents of one observed child."""
    dist = ppl.distributions
    p_a = ppl.sample("p_a", dist.Dirichlet(np.array([1.0, 3.0])))
    with ppl.plate("a_state", 2, dim=-2), ppl.plate("b_state", 2, dim=-1):
        p_c = ppl.sample("p_c", dist.Dirichlet(np.array([[[3.0, 1], [1, 1]], [[1, 2], [0.5, 2]]])))
    with ppl.plate("a_state", 2):
        p_b = ppl.sample("p_b", dist.Dirichlet(np.ones(2)))
    with ppl.plate("row", len(seen)):
        a = ppl.sample("a", dist.Categorical(p_a))
        b = ppl.sample("b", dist.Categorical(p_b[a]))
        ppl.sample("c", dist.Categorical(p_c[a, b]), obs=seen)


def nested(ppl, doc, word):
    """A cluster for each document, and below it a topic for each token."""
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.array([2.0, 1.0])))
    with ppl.plate("cluster", 2):
        shares = ppl.sample("shares", dist.Dirichlet(np.array([0.5, 1.0])))
    with ppl.plate("topic", 2):
        words = ppl.sample("words", dist.Dirichlet(np.full(3, 0.5)))
    with ppl.plate("doc", 2):
        c = ppl.sample("c", dist.Categorical(weights))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(shares[c[doc]]))
        ppl.sample("w", dist.Categorical(words[z]), obs=word)


def blocks(ppl, source, target, linked):
    """A stochastic block model: each link ties two hidden draws together."""
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.ones(2)))
    with ppl.plate("from", 2, dim=-2), ppl.plate("to", 2, dim=-1):
        chance = ppl.sample("chance", dist.Dirichlet(np.array([0.5, 0.5])))
    with ppl.plate("node", 4):
        block = ppl.sample("block", dist.Categorical(weights))
    with ppl.plate("pair", len(linked)):
        ppl.sample("link", dist.Categorical(chance[block[source], block[target]]), obs=linked)


def _arrays(**values):
    return {name: np.array(value) for name, value in values.items()}


SUMMABLE = {
    "mixture": (mixture, _arrays(doc=[0, 0, 1, 2, 2, 2, 0], word=[0, 0, 1, 2, 2, 1, 0], length=[3, 1, 9, 0])),
    "network": (network, _arrays(seen=[0, 1, 1])),
    "nested": (nested, _arrays(doc=[0, 1, 0, 1], word=[0, 1, 0, 2])),
}
PROGRAMS = SUMMABLE | {
    "blocks": (
        blocks,
        _arrays(source=[0, 0, 1, 2, 3, 3], target=[1, 2, 0, 3, 2, 3], linked=[1, 0, 1, 1, 1, 0]),
    )
}
