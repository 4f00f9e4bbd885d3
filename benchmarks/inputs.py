"""Simulated corpora of shapes that the kernels were not tuned on."""

from functools import cache

import numpy as np

import ppl_models as zoo

SHAPES = {
    "Tiny": (20, 10, 30),
    "Tweets": (100_000, 10, 20_000),
    "Books": (25, 40_000, 30_000),
    "200,000 words": (5_000, 200, 200_000),
}
"""Documents, their mean length, and words."""

TRUE_TOPICS = 30


@cache
def simulated(n_docs: int, mean_length: int, n_words: int) -> zoo.Corpus:
    """LDA whose topics are Zipf's law with each word's weight shaken."""
    topics = np.random.default_rng(0).gamma(0.2, size=(TRUE_TOPICS, n_words)) / np.arange(3, n_words + 3)
    topics /= topics.sum(axis=1, keepdims=True)
    words = [f"w{number}" for number in range(n_words)]
    return zoo.LDA(TRUE_TOPICS).simulate(n_docs, words, mean_length, topics=topics, seed=0).corpus


def shaped(name: str) -> zoo.Corpus:
    return simulated(*SHAPES[name])


def chain_network(n_nodes: int) -> zoo.BayesNet:
    """Three-state nodes, each with the two before it as parents."""
    rng, nodes = np.random.default_rng(0), [f"n{i}" for i in range(n_nodes)]
    parents = {node: nodes[max(0, i - 2) : i] for i, node in enumerate(nodes)}
    arrays = {node: rng.dirichlet(np.ones(3), (3,) * len(parents[node])) for node in nodes}
    return zoo.BayesNet.from_arrays({node: list("abc") for node in nodes}, parents, arrays)
