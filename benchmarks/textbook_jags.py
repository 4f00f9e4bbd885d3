"""The textbook for JAGS, with the priors of `tests/textbook/numpyro_programs.py`.

Mixtures start with their components apart, so that no chain loses its time in a poor mode.
"""

from typing import Any

import numpy as np

from benchmarks.jags import JagsModel

type Array = np.ndarray
CONJUGATE_BETAS = ('set factory "bugs::BinomSlice" off, type(sampler)',)
"""By default JAGS slices a Beta above Binomials, which is slower. Its glm module speeds up no row."""


def _spread(values: Array, n: int) -> Array:
    return np.quantile(values, (np.arange(n) + 0.5) / n)


def _rows(weights: Array) -> Array:
    return weights / weights.sum(-1, keepdims=True)


def coin(tosses: int, heads: int) -> JagsModel:
    return JagsModel(
        "bias ~ dbeta(2, 2)\n heads ~ dbin(bias, n)",
        {"n": tosses, "heads": heads},
        "bias",
        {},
        CONJUGATE_BETAS,
    )


def rat_tumours(**data: Array) -> JagsModel:
    code = """
    mean ~ dunif(0, 1)
    strength ~ dpar(1.5, 1)
    for (i in 1:length(rats)) {
        risk[i] ~ dbeta(mean * strength, (1 - mean) * strength)
        tumours[i] ~ dbin(risk[i], rats[i])
    }"""
    return JagsModel(code, data, "mean strength risk", {"mean": 0.2, "strength": 10}, CONJUGATE_BETAS)


SCHOOLS = """
    mu ~ dnorm(0, 1 / 25)
    tau ~ dt(0, 1 / 25, 1) T(0,)
    for (j in 1:length(y)) {
        %s
        y[j] ~ dnorm(theta[j], 1 / sigma[j]^2)
    }"""


def schools_centred(**data: Array) -> JagsModel:
    return JagsModel(SCHOOLS % "theta[j] ~ dnorm(mu, 1 / tau^2)", data, "mu tau theta")


def schools_noncentred(**data: Array) -> JagsModel:
    code = SCHOOLS % "offset[j] ~ dnorm(0, 1)\n theta[j] <- mu + tau * offset[j]"
    return JagsModel(code, data, "mu tau offset")


NORMALS = """
    for (k in 1:length(ones)) {
        loc[k] ~ dnorm(0, 1 / 100)
        scale[k] ~ dnorm(0, 1 / 4) T(0,)
        precision[k] <- 1 / scale[k]^2
    }
    for (i in 1:length(y)) { y[i] ~ dnorm(loc[z[i]], precision[z[i]]) }"""
CLUSTERS = """
    weights ~ ddirch(ones)
    for (i in 1:n) { z[i] ~ dcat(weights) }"""


def mixture(y: Array, n_components: int) -> JagsModel:
    data = {"y": y, "n": len(y), "ones": np.ones(n_components)}
    return JagsModel(CLUSTERS + NORMALS, data, "weights loc scale", {"loc": _spread(y, n_components)})


def mixture_full(y: Array, n_components: int) -> JagsModel:
    """With two columns, LKJ(2) is a Beta(2, 2) stretched over the correlation."""
    code = """
    for (k in 1:length(ones)) {
        for (j in 1:2) {
            loc[k, j] ~ dnorm(0, 1 / 100)
            scale[k, j] ~ dnorm(0, 1 / 4) T(0,)
        }
        half[k] ~ dbeta(2, 2)
        correlation[k, 1, 1] <- 1
        correlation[k, 1, 2] <- 0
        correlation[k, 2, 1] <- 2 * half[k] - 1
        correlation[k, 2, 2] <- sqrt(1 - correlation[k, 2, 1]^2)
        slope[k] <- correlation[k, 2, 1] * scale[k, 2] / scale[k, 1]
        first[k] <- 1 / scale[k, 1]^2
        second[k] <- 1 / (scale[k, 2] * correlation[k, 2, 2])^2
    }
    for (i in 1:n) {
        u[i] ~ dnorm(loc[z[i], 1], first[z[i]])
        v[i] ~ dnorm(loc[z[i], 2] + slope[z[i]] * (u[i] - loc[z[i], 1]), second[z[i]])
    }"""
    data = {"u": y[:, 0], "v": y[:, 1], "n": len(y), "ones": np.ones(n_components)}
    starts = {"loc": np.transpose([_spread(column, n_components) for column in y.T])}
    return JagsModel(CLUSTERS + code, data, "weights loc scale correlation", starts)


def regressions(x: Array, y: Array) -> JagsModel:
    code = """
    noise ~ dnorm(0, 1 / 4) T(0,)
    for (k in 1:2) {
        intercept[k] ~ dnorm(0, 1 / 25)
        slope[k] ~ dnorm(0, 1 / 25)
    }
    for (i in 1:n) { y[i] ~ dnorm(intercept[z[i]] + slope[z[i]] * x[i], 1 / noise^2) }"""
    data = {"x": x, "y": y, "n": len(y), "ones": np.ones(2)}
    return JagsModel(CLUSTERS + code, data, "weights noise intercept slope", {"slope": [-1, 1]})


CHANGE_POINT = """
    for (k in 1:2) { rate[k] ~ dgamma(1, 1 / average) }
    early <- rate[1]
    late <- rate[2]
    tau ~ dunif(0, length(counts))
    for (t in 1:length(counts)) { counts[t] ~ dpois(rate[1 + (t > tau)]) }"""


def change_point_where(counts: Array) -> JagsModel:
    """A continuous `tau` is the same model, and JAGS slices it much sooner than it enumerates a `dcat`."""
    return JagsModel(CHANGE_POINT, {"counts": counts, "average": counts.mean()}, "early late")


def change_point_index(counts: Array) -> JagsModel:
    return JagsModel(CHANGE_POINT, {"counts": counts, "average": counts.mean()}, "rate")


def zero_inflated(counts: Array) -> JagsModel:
    code = """
    share ~ dbeta(1, 1)
    rate ~ dgamma(2, 0.5)
    for (i in 1:length(counts)) {
        active[i] ~ dbern(share)
        counts[i] ~ dpois(rate * active[i])
    }"""
    return JagsModel(code, {"counts": counts}, "share rate", {"active": np.ones_like(counts)})


CHAIN = """
    for (k in 1:length(ones)) { transition[k, 1:length(ones)] ~ ddirch(ones) }
    for (s in 1:length(first)) {
        z[first[s]] ~ dcat(%s)
        for (t in (first[s] + 1):last[s]) { z[t] ~ dcat(transition[z[t - 1], ]) }
    }"""


def _chains(lengths: Any, n_states: int) -> dict[str, Array]:
    return {"first": np.cumsum(lengths) - lengths + 1, "last": np.cumsum(lengths), "ones": np.ones(n_states)}


def hmm_sequences(symbols: Array, lengths: Array, n_states: int) -> JagsModel:
    code = """
    initial ~ ddirch(ones)
    for (k in 1:length(ones)) { emission[k, 1:length(flat)] ~ ddirch(flat) }
    for (t in 1:length(y)) { y[t] ~ dcat(emission[z[t], ]) }"""
    y = symbols[np.arange(symbols.shape[1]) < lengths[:, None]]
    data = _chains(lengths, n_states) | {"y": y + 1, "flat": np.ones(y.max() + 1)}
    return JagsModel(CHAIN % "initial" + code, data, "initial transition emission", {"z": y % n_states + 1})


def hmm_categorical_scan(symbols: Array, n_states: int) -> JagsModel:
    return hmm_sequences(symbols[None], np.array([len(symbols)]), n_states)


def hmm_poisson_scan(counts: Array, n_states: int) -> JagsModel:
    code = """
    for (k in 1:length(ones)) { rate[k] ~ dgamma(2, 0.2) }
    for (t in 1:length(counts)) { counts[t] ~ dpois(rate[z[t]]) }"""
    data = _chains([len(counts)], n_states) | {"counts": counts}
    return JagsModel(CHAIN % "ones" + code, data, "transition rate", {"rate": _spread(counts, n_states)})


hmm_poisson_loop = hmm_poisson_scan


def hmm_gaussian_scan(y: Array, n_states: int) -> JagsModel:
    data = _chains([len(y)], n_states) | {"y": y}
    return JagsModel(CHAIN % "ones" + NORMALS, data, "transition loc scale", {"loc": _spread(y, n_states)})


def dawid_skene(raters: Array, ratings: Array) -> JagsModel:
    code = """
    prevalence ~ ddirch(ones)
    for (r in 1:max(raters)) {
        for (k in 1:length(ones)) { confusion[r, k, 1:length(ones)] ~ ddirch(ones) }
    }
    for (i in 1:length(ratings[, 1])) {
        z[i] ~ dcat(prevalence)
        for (j in 1:length(raters)) { ratings[i, j] ~ dcat(confusion[raters[j], z[i], ]) }
    }"""
    n_classes = ratings.max() + 1
    data = {"raters": raters + 1, "ratings": ratings + 1, "ones": np.ones(n_classes)}
    confusion = np.tile(_rows(1 + 4 * np.eye(n_classes)), (raters.max() + 1, 1, 1))
    return JagsModel(code, data, "prevalence confusion", {"z": ratings[:, 0] + 1, "confusion": confusion})


def latent_classes(answers: Array, n_classes: int) -> JagsModel:
    code = """
    for (j in 1:length(answers[1, ])) {
        for (k in 1:length(ones)) { agree[k, j] ~ dbeta(1, 1) }
        for (i in 1:n) { answers[i, j] ~ dbern(agree[z[i], j]) }
    }"""
    data = {"answers": answers, "n": len(answers), "ones": np.ones(n_classes)}
    starts = {"agree": np.outer(np.linspace(0.2, 0.8, n_classes), np.ones(answers.shape[1]))}
    return JagsModel(CLUSTERS + code, data, "weights agree", starts)


def block_model(links: Array, n_blocks: int) -> JagsModel:
    code = """
    for (k in 1:length(ones)) { for (l in 1:length(ones)) { density[k, l] ~ dbeta(1, 1) } }
    for (p in 1:length(links)) { links[p] ~ dbern(density[z[source[p]], z[target[p]]]) }"""
    source, target = np.nonzero(~np.eye(len(links), dtype=bool))
    data = {"links": links[source, target], "source": source + 1, "target": target + 1, "n": len(links)}
    starts = {
        "z": np.argsort(np.argsort(links.sum(0) + links.sum(1))) * n_blocks // len(links) + 1,
        "density": 0.1 + np.diag(np.linspace(0.3, 0.7, n_blocks)),
    }
    return JagsModel(CLUSTERS + code, data | {"ones": np.ones(n_blocks)}, "weights density", starts)


TOPICS = """
    for (k in 1:n_rows) { topic_words[k, 1:length(eta)] ~ ddirch(eta) }
    for (d in 1:max(doc)) { doc_topics[d, 1:n_topics] ~ ddirch(topic_weights) }
    for (i in 1:length(word)) {
        z[i] ~ dcat(doc_topics[doc[i], ])
        word[i] ~ dcat(topic_words[%s, ])
    }"""


def _tokens(doc: Array, word: Array, n_topics: int, n_rows: int, eta: float) -> dict[str, Any]:
    sizes = {"n_topics": n_topics, "n_rows": n_rows}
    return sizes | {"doc": doc + 1, "word": word + 1, "eta": np.full(word.max() + 1, eta)}


def _bands(n_rows: int) -> dict[str, Array]:
    return {"topic_words": _rows(0.1 + np.repeat(np.eye(n_rows), 5, axis=1))}


def lda(doc: Array, word: Array, n_topics: int) -> JagsModel:
    data = _tokens(doc, word, n_topics, n_topics, 0.5) | {"topic_weights": np.full(n_topics, 0.5)}
    return JagsModel(TOPICS % "z[i]", data, "topic_words doc_topics")


def lda_background(doc: Array, word: Array, n_topics: int) -> JagsModel:
    code = """
    share ~ dbeta(2, 4)
    for (i in 1:length(word)) { common[i] ~ dbern(share) }"""
    data = _tokens(doc, word, n_topics, n_topics + 1, 0.5) | {"topic_weights": np.full(n_topics, 0.5)}
    code += TOPICS % "ifelse(common[i], n_rows, z[i])"
    return JagsModel(code, data, "share topic_words doc_topics", _bands(n_topics + 1))


def lda_matrix(words: Array, n_topics: int) -> JagsModel:
    code = "for (k in 1:n_rows) { topic_weights[k] ~ dgamma(1 / n_rows, 1) }" + TOPICS % "z[i]"
    doc = np.indices(words.shape)[1].ravel()
    data = _tokens(doc, words.ravel(), n_topics, n_topics, 1 / (words.max() + 1))
    starts = _bands(n_topics) | {"topic_weights": np.ones(n_topics)}
    return JagsModel(code, data, "topic_weights topic_words doc_topics", starts)
