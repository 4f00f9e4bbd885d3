"""Topic programs as users might write them, on three topics."""

import jax
import jax.numpy as jnp

K = 3


def respelled(ppl, doc, word, length, n_words):
    dist = ppl.distributions
    rate = ppl.sample("rate", dist.Gamma(1.0, 0.01))
    with ppl.plate("themes", K):
        phi = ppl.sample("phi", dist.Dirichlet(jnp.full(n_words, 0.05)))
    with ppl.plate("texts", len(length)):
        ppl.sample("size", dist.Poisson(rate), obs=length)
        theta = ppl.sample("theta", dist.Dirichlet(jnp.full(K, 0.1)))
    with ppl.plate("place", len(doc)):
        pick = ppl.sample("pick", dist.Categorical(jnp.take(theta, doc, axis=0)))
        ppl.sample("seen", dist.Categorical(logits=jnp.log(phi)[pick]), obs=word)


def topics_of(ppl, n_words):
    with ppl.plate("topic", K):
        return ppl.sample("phi", ppl.distributions.Dirichlet(jnp.full(n_words, 0.5)))


def shares_of(ppl, n_docs, alpha=0.5):
    with ppl.plate("doc", n_docs):
        return ppl.sample("theta", ppl.distributions.Dirichlet(alpha * jnp.ones(K)))


def tokens(ppl, word, shares, words_given):
    with ppl.plate("token", len(word)):
        z = ppl.sample("z", ppl.distributions.Categorical(shares), infer={"enumerate": "parallel"})
        ppl.sample("w", ppl.distributions.Categorical(words_given(z)), obs=word)


def dialects(ppl, doc, word, n_docs, n_words, party, n_party):
    with ppl.plate("party", n_party, dim=-2):
        phi = topics_of(ppl, n_words)
    tokens(ppl, word, shares_of(ppl, n_docs)[doc], lambda z: phi[party[doc], z])


def dialects_by_token(ppl, doc, word, n_docs, n_words, dialect):
    with ppl.plate("party", 2, dim=-2):
        phi = topics_of(ppl, n_words)
    tokens(ppl, word, shares_of(ppl, n_docs)[doc], lambda z: phi[dialect, z])


def mixture(ppl, doc, word, n_docs, n_words):
    dist, phi = ppl.distributions, topics_of(ppl, n_words)
    weights = ppl.sample("weights", dist.Dirichlet(jnp.ones(K)))
    with ppl.plate("doc", n_docs):
        z = ppl.sample("z", dist.Categorical(weights))
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(phi[z[doc]]), obs=word)
    return z


def labelled_mixture(ppl, doc, word, n_docs, n_words, party):
    z = mixture(ppl, doc, word, n_docs, n_words)
    with ppl.plate("topic", K):
        parties = ppl.sample("parties", ppl.distributions.Dirichlet(jnp.ones(2)))
    with ppl.plate("doc", n_docs):
        ppl.sample("label", ppl.distributions.Categorical(parties[z]), obs=party)


def clustered(ppl, doc, word, n_docs, n_words):
    dist, phi = ppl.distributions, topics_of(ppl, n_words)
    weights = ppl.sample("weights", dist.Dirichlet(jnp.ones(2)))
    with ppl.plate("cluster", 2):
        theta = ppl.sample("theta", dist.Dirichlet(jnp.ones(K)))
    with ppl.plate("doc", n_docs):
        c = ppl.sample("c", dist.Categorical(weights))
    tokens(ppl, word, theta[c[doc]], lambda z: phi[z])


def regressed(ppl, doc, word, n_docs, n_words, x):
    beta = ppl.sample("beta", ppl.distributions.Normal().expand([2, K]).to_event(2))
    phi, alpha = topics_of(ppl, n_words), jnp.exp(jnp.stack([jnp.ones(n_docs), x], axis=1) @ beta)
    tokens(ppl, word, shares_of(ppl, n_docs, alpha)[doc], lambda z: phi[z])


def supervised(ppl, doc, word, n_docs, n_words, x):
    dist, phi, theta = ppl.distributions, topics_of(ppl, n_words), shares_of(ppl, n_docs)
    slopes = ppl.sample("slopes", dist.Normal().expand([K]).to_event(1))
    tokens(ppl, word, theta[doc], lambda z: phi[z])
    with ppl.plate("doc", n_docs):
        ppl.sample("response", dist.Normal(theta @ slopes, 1.0), obs=x)


def logistic_normal(ppl, doc, word, n_docs, n_words):
    dist, phi = ppl.distributions, topics_of(ppl, n_words)
    centre = ppl.sample("centre", dist.Normal().expand([K - 1]).to_event(1))
    with ppl.plate("doc", n_docs):
        u = ppl.sample("u", dist.Normal(centre, 1.5).to_event(1))
    tokens(ppl, word, jax.nn.softmax(jnp.pad(u, ((0, 0), (0, 1))))[doc], lambda z: phi[z])


def deviations(ppl, doc, word, n_docs, n_words):
    dist = ppl.distributions
    base = ppl.sample("base", dist.Normal().expand([n_words]).to_event(1))
    with ppl.plate("topic", K):
        own = ppl.sample("own", dist.Normal().expand([n_words]).to_event(1))
    tokens(ppl, word, shares_of(ppl, n_docs)[doc], lambda z: jax.nn.softmax(base + own[z]))


def with_switch(ppl, doc, word, n_docs, n_words):
    with ppl.plate("kind", 2, dim=-2):
        phi = topics_of(ppl, n_words)
    with ppl.plate("token", len(doc)):
        switch = ppl.sample("switch", ppl.distributions.Categorical(jnp.array([0.7, 0.3])))
    tokens(ppl, word, shares_of(ppl, n_docs)[doc], lambda z: phi[switch, z])


def with_background(ppl, doc, word, n_docs, n_words, rates=1):
    dist = ppl.distributions
    with ppl.plate("rates", rates):
        rate = ppl.sample("rate", dist.Beta(2.0, 2.0))
    with ppl.plate("topic", K + 1):
        phi = ppl.sample("phi", dist.Dirichlet(jnp.full(n_words, 0.5)))
    with ppl.plate("token", len(doc)):
        common = ppl.sample("common", dist.Bernoulli(rate[doc % rates]))
    tokens(ppl, word, shares_of(ppl, n_docs)[doc], lambda z: phi[jnp.where(common, K, z)])


def own_backgrounds(ppl, doc, word, n_docs, n_words):
    with_background(ppl, doc, word, n_docs, n_words, n_docs)


def by_position(ppl, doc, word, n_docs, n_words):
    dialects_by_token(ppl, doc, word, n_docs, n_words, jnp.arange(len(doc)) % 2)


def by_last_word(ppl, doc, word, n_docs, n_words):
    dialects_by_token(ppl, doc, word, n_docs, n_words, jnp.roll(word, 1) % 2)
