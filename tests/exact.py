"""Exact answers by brute force, and comparisons in Monte Carlo standard errors."""

from itertools import product

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import gammaln, logsumexp

from inference.structure.graph import count

MOST_ERRORS = 4.5


def log_beta(concentration):
    return gammaln(concentration).sum(axis=-1) - gammaln(concentration.sum(axis=-1))


class ExactLDA:
    """LDA's posterior over every assignment of topics, written from the textbook and not from the package."""

    def __init__(self, corpus, n_topics, alpha, eta):
        self.doc, self.word = corpus.tokens()
        n_docs, n_words = corpus.counts.shape
        self.z = np.array(list(product(range(n_topics), repeat=len(self.doc))))
        chosen = np.eye(n_topics)[self.z]
        alpha, eta = np.broadcast_to(alpha, n_topics), np.broadcast_to(eta, n_words)
        self.shares = alpha + np.einsum("snk,nd->sdk", chosen, np.eye(n_docs)[self.doc])
        self.topics = eta + np.einsum("snk,nv->skv", chosen, np.eye(n_words)[self.word])
        log_joint = (log_beta(self.shares) - log_beta(alpha)).sum(1) + (
            log_beta(self.topics) - log_beta(eta)
        ).sum(1)
        self.log_evidence = logsumexp(log_joint)
        self.weights = np.exp(log_joint - self.log_evidence)

    def together(self):
        """For each pair of tokens, the probability that they share a topic."""
        return np.einsum("s,sij->ij", self.weights, self.z[:, :, None] == self.z[:, None, :])

    def word_moments(self):
        """The posterior mean and mean square of each word's probability in each document."""
        total = self.shares.sum(-1, keepdims=True)
        share, topic = self.shares / total, self.topics / self.topics.sum(-1, keepdims=True)
        eye = np.eye(share.shape[-1])
        share_pairs = share[..., None] * (self.shares[..., None, :] + eye) / (total[..., None] + 1)
        squares = topic * (self.topics + 1) / (self.topics.sum(-1, keepdims=True) + 1)
        topic_pairs = np.where(eye[..., None], squares[:, :, None], topic[:, :, None] * topic[:, None])
        mean = np.einsum("s,sdk,skv->dv", self.weights, share, topic)
        return mean, np.einsum("s,sdkl,sklv->dv", self.weights, share_pairs, topic_pairs)


def enumerate_structure(structure):
    """Every joint value of a structure's hidden draws, as rows, and its posterior probability."""
    clamped = [np.full(draw.size, -1) if draw.clamped is None else draw.clamped for draw in structure.hidden]
    choices = [
        [seen] if seen >= 0 else range(draw.n_values)
        for draw, each in zip(structure.hidden, clamped, strict=True)
        for seen in each
    ]
    states = np.array(list(product(*choices)))
    counts = (
        structure.plus_observed(count(structure.incomplete, named(structure, state))) for state in states
    )
    log_joint = np.array([structure.collapsed_log_density(structure.tables, each) for each in counts])
    return states, np.exp(log_joint - logsumexp(log_joint))


def named(structure, state):
    ends = np.cumsum([draw.size for draw in structure.hidden])
    return dict(zip([draw.name for draw in structure.hidden], np.split(state, ends[:-1]), strict=False))


def errors(draws, expected, own_error=0.0):
    """The worst gap between the mean of chains by draws and its expected value, in standard errors.

    `own_error` is the standard error of an expected value that is itself an estimate.
    """
    series = np.asarray(draws, float).reshape(*np.shape(draws)[:2], -1).transpose(2, 0, 1)
    gaps = np.abs(series.mean(axis=(1, 2)) - np.ravel(expected))
    varies = np.ptp(series, axis=(1, 2)) > 0
    # What never varied may yet have a chance of about one in the number of draws.
    standard_errors = np.full(len(series), 1 / series[0].size)
    standard_errors[varies] = array_stats.mcse(series[varies])
    return float(np.max(gaps / np.hypot(standard_errors, np.ravel(own_error))))


def assert_agrees(draws, expected, own_error=0.0):
    assert errors(draws, expected, own_error) < MOST_ERRORS
