"""The textbook in plain NumPyro. The spellings differ from one program to the next on purpose."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.contrib.control_flow import scan
from numpyro.contrib.funsor import config_enumerate, markov
from numpyro.handlers import mask
from numpyro.ops.indexing import Vindex


def coin(tosses, heads):
    bias = numpyro.sample("bias", dist.Beta(2.0, 2.0))
    numpyro.sample("heads", dist.Binomial(tosses, bias), obs=heads)


def coin_flips(flips):
    bias = numpyro.sample("bias", dist.Beta(2.0, 2.0))
    numpyro.sample("flips", dist.Bernoulli(bias), obs=flips)


def rat_tumours(rats, tumours):
    mean = numpyro.sample("mean", dist.Uniform(0.0, 1.0))
    strength = numpyro.sample("strength", dist.Pareto(1.0, 1.5))
    with numpyro.plate("experiment", len(rats)):
        risk = numpyro.sample("risk", dist.Beta(mean * strength, (1 - mean) * strength))
        numpyro.sample("tumours", dist.Binomial(rats, risk), obs=tumours)


def schools_centred(sigma, y):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("school", len(sigma)):
        theta = numpyro.sample("theta", dist.Normal(mu, tau))
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


def schools_noncentred(sigma, y):
    mu = numpyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = numpyro.sample("tau", dist.HalfCauchy(5.0))
    with numpyro.plate("school", len(sigma)):
        offset = numpyro.sample("offset", dist.Normal(0.0, 1.0))
        theta = numpyro.deterministic("theta", mu + tau * offset)
        numpyro.sample("y", dist.Normal(theta, sigma), obs=y)


@config_enumerate
def mixture(y, n_components):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_components)))
    with numpyro.plate("component", n_components):
        loc = numpyro.sample("loc", dist.Normal(0.0, 10.0))
        scale = numpyro.sample("scale", dist.HalfNormal(2.0))
    with numpyro.plate("point", len(y)):
        z = numpyro.sample("z", dist.Categorical(weights))
        numpyro.sample("y", dist.Normal(loc[z], scale[z]), obs=y)


def mixture_full(y, n_components):
    n_points, n_columns = y.shape
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_components)))
    with numpyro.plate("component", n_components):
        loc = numpyro.sample("loc", dist.Normal(0.0, 10.0).expand([n_columns]).to_event(1))
        scale = numpyro.sample("scale", dist.HalfNormal(2.0).expand([n_columns]).to_event(1))
        correlation = numpyro.sample("correlation", dist.LKJCholesky(n_columns, 2.0))
    root = scale[..., None] * correlation
    with numpyro.plate("point", n_points):
        z = numpyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        numpyro.sample("y", dist.MultivariateNormal(loc[z], scale_tril=root[z]), obs=y)


def regressions(x, y, n_lines=2):
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_lines)))
    noise = numpyro.sample("noise", dist.HalfNormal(2.0))
    with numpyro.plate("line", n_lines):
        intercept = numpyro.sample("intercept", dist.Normal(0.0, 5.0))
        slope = numpyro.sample("slope", dist.Normal(0.0, 5.0))
    with numpyro.plate("point", len(x)):
        z = numpyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        numpyro.sample("y", dist.Normal(intercept[z] + slope[z] * x, noise), obs=y)


def change_point_where(counts):
    n_years = len(counts)
    early = numpyro.sample("early", dist.Exponential(1 / counts.mean()))
    late = numpyro.sample("late", dist.Exponential(1 / counts.mean()))
    tau = numpyro.sample("tau", dist.DiscreteUniform(0, n_years - 1), infer={"enumerate": "parallel"})
    with numpyro.plate("year", n_years) as t:
        numpyro.sample("counts", dist.Poisson(jnp.where(t < tau, early, late)), obs=counts)


def change_point_index(counts):
    n_years = len(counts)
    rate = numpyro.sample("rate", dist.Gamma(1.0, 1 / np.mean(counts)).expand([2]).to_event(1))
    tau = numpyro.sample(
        "tau", dist.Categorical(jnp.ones(n_years) / n_years), infer={"enumerate": "parallel"}
    )
    t = jnp.arange(n_years)
    with numpyro.plate("year", n_years):
        numpyro.sample("counts", dist.Poisson(rate[(t >= tau).astype(int)]), obs=counts)


def zero_inflated(counts):
    share = numpyro.sample("share", dist.Beta(1.0, 1.0))
    rate = numpyro.sample("rate", dist.Gamma(2.0, 0.5))
    with numpyro.plate("visitor", len(counts)):
        active = numpyro.sample("active", dist.Bernoulli(share), infer={"enumerate": "parallel"})
        numpyro.sample("counts", dist.Poisson(rate * active), obs=counts)


def _categorical_tables(symbols, n_states):
    n_symbols = int(np.max(symbols)) + 1
    initial = numpyro.sample("initial", dist.Dirichlet(jnp.ones(n_states)))
    with numpyro.plate("state", n_states):
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(n_states)))
        emission = numpyro.sample("emission", dist.Dirichlet(jnp.ones(n_symbols)))
    return initial, transition, emission


def hmm_categorical_scan(symbols, n_states):
    initial, transition, emission = _categorical_tables(symbols, n_states)

    def step(previous, symbol):
        z = numpyro.sample("z", dist.Categorical(transition[previous]), infer={"enumerate": "parallel"})
        numpyro.sample("y", dist.Categorical(emission[z]), obs=symbol)
        return z, None

    first = numpyro.sample("z_0", dist.Categorical(initial), infer={"enumerate": "parallel"})
    numpyro.sample("y_0", dist.Categorical(emission[first]), obs=symbols[0])
    scan(step, first, symbols[1:])


def hmm_categorical_loop(symbols, n_states):
    probs, transition, emission = _categorical_tables(symbols, n_states)
    for t in markov(range(len(symbols))):
        z = numpyro.sample(f"z_{t}", dist.Categorical(probs), infer={"enumerate": "parallel"})
        numpyro.sample(f"y_{t}", dist.Categorical(emission[z]), obs=symbols[t])
        probs = transition[z]


def _poisson_tables(n_states):
    transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones((n_states, n_states))).to_event(1))
    return transition, numpyro.sample("rate", dist.Gamma(2.0, 0.2).expand([n_states]).to_event(1))


def hmm_poisson_scan(counts, n_states):
    transition, rate = _poisson_tables(n_states)

    def step(carry, count):
        t, previous = carry
        probs = jnp.where(t == 0, 1 / n_states, transition[previous])
        z = numpyro.sample("z", dist.Categorical(probs), infer={"enumerate": "parallel"})
        numpyro.sample("y", dist.Poisson(rate[z]), obs=count)
        return (t + 1, z), None

    scan(step, (0, 0), counts)


def hmm_poisson_loop(counts, n_states):
    transition, rate = _poisson_tables(n_states)
    z = None
    for t, count in markov(enumerate(counts)):
        probs = jnp.ones(n_states) / n_states if z is None else transition[z]
        z = numpyro.sample(f"z_{t}", dist.Categorical(probs), infer={"enumerate": "parallel"})
        numpyro.sample(f"y_{t}", dist.Poisson(rate[z]), obs=count)


def _gaussian_tables(n_states):
    with numpyro.plate("state", n_states):
        transition = numpyro.sample("transition", dist.Dirichlet(jnp.ones(n_states)))
        loc = numpyro.sample("loc", dist.Normal(0.0, 10.0))
        scale = numpyro.sample("scale", dist.HalfNormal(2.0))
    return transition, loc, scale


@config_enumerate
def hmm_gaussian_scan(y, n_states):
    transition, loc, scale = _gaussian_tables(n_states)

    def step(probs, reading):
        z = numpyro.sample("z", dist.Categorical(probs))
        numpyro.sample("y", dist.Normal(loc[z], scale[z]), obs=reading)
        return transition[z], None

    scan(step, jnp.full(n_states, 1 / n_states), y)


@config_enumerate
def hmm_gaussian_loop(y, n_states):
    transition, loc, scale = _gaussian_tables(n_states)
    probs = jnp.full(n_states, 1 / n_states)
    for t in markov(range(len(y))):
        z = numpyro.sample(f"z_{t}", dist.Categorical(probs))
        numpyro.sample(f"y_{t}", dist.Normal(loc[z], scale[z]), obs=y[t])
        probs = transition[z]


def hmm_sequences(symbols, lengths, n_states):
    """`symbols` is sequences by steps, padded with zeros."""
    initial, transition, emission = _categorical_tables(symbols, n_states)

    def step(carry, column):
        t, previous = carry
        with numpyro.plate("sequence", len(lengths)), mask(mask=t < lengths):
            probs = jnp.where(t == 0, initial, transition[previous])
            z = numpyro.sample("z", dist.Categorical(probs), infer={"enumerate": "parallel"})
            numpyro.sample("y", dist.Categorical(emission[z]), obs=column)
        return (t + 1, z), None

    scan(step, (0, jnp.zeros(len(lengths), dtype=int)), symbols.T)


def dawid_skene(raters, ratings):
    """`ratings` is items by positions, and `raters` says who rated in each position."""
    n_classes, n_raters = int(np.max(ratings)) + 1, len(np.unique(raters))
    n_items, n_positions = ratings.shape
    prevalence = numpyro.sample("prevalence", dist.Dirichlet(jnp.ones(n_classes)))
    with numpyro.plate("rater", n_raters, dim=-2), numpyro.plate("class", n_classes):
        confusion = numpyro.sample("confusion", dist.Dirichlet(jnp.ones(n_classes)))
    with numpyro.plate("item", n_items, dim=-2):
        z = numpyro.sample("z", dist.Categorical(prevalence), infer={"enumerate": "parallel"})
        with numpyro.plate("position", n_positions):
            numpyro.sample("ratings", dist.Categorical(Vindex(confusion)[raters, z, :]), obs=ratings)


def latent_classes(answers, n_classes):
    n_people, n_questions = answers.shape
    questions = numpyro.plate("question", n_questions, dim=-1)
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_classes)))
    with numpyro.plate("class", n_classes, dim=-2), questions:
        agree = numpyro.sample("agree", dist.Beta(1.0, 1.0))
    with numpyro.plate("person", n_people, dim=-2):
        z = numpyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        with questions as question:
            numpyro.sample("answers", dist.Bernoulli(Vindex(agree)[z, question]), obs=answers)


def block_model(links, n_blocks):
    """`links` is the adjacency matrix of a directed graph."""
    source, target = np.nonzero(~np.eye(len(links), dtype=bool))
    weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(n_blocks)))
    density = numpyro.sample("density", dist.Beta(1.0, 1.0).expand([n_blocks, n_blocks]).to_event(2))
    with numpyro.plate("node", len(links)):
        z = numpyro.sample("z", dist.Categorical(weights))
    with numpyro.plate("pair", len(source)):
        numpyro.sample("links", dist.Bernoulli(density[z[source], z[target]]), obs=links[source, target])


def lda_background(doc, word, n_topics):
    """The last row of `topic_words` is the background."""
    n_docs, n_words = doc.max() + 1, word.max() + 1
    share = numpyro.sample("share", dist.Beta(2.0, 4.0))
    with numpyro.plate("topic", n_topics + 1):
        topic_words = numpyro.sample("topic_words", dist.Dirichlet(jnp.full(n_words, 0.5)))
    with numpyro.plate("doc", n_docs):
        doc_topics = numpyro.sample("doc_topics", dist.Dirichlet(jnp.full(n_topics, 0.5)))
    with numpyro.plate("token", len(word)):
        common = numpyro.sample("common", dist.Bernoulli(share), infer={"enumerate": "parallel"})
        z = numpyro.sample("z", dist.Categorical(doc_topics[doc]), infer={"enumerate": "parallel"})
        numpyro.sample("word", dist.Categorical(topic_words[jnp.where(common, n_topics, z)]), obs=word)


def lda_matrix(words, n_topics):
    """`words` is positions by documents."""
    (n_positions, n_docs), n_words = words.shape, int(words.max()) + 1
    with numpyro.plate("topic", n_topics):
        topic_weights = numpyro.sample("topic_weights", dist.Gamma(1 / n_topics, 1.0))
        topic_words = numpyro.sample("topic_words", dist.Dirichlet(jnp.ones(n_words) / n_words))
    with numpyro.plate("doc", n_docs):
        doc_topics = numpyro.sample("doc_topics", dist.Dirichlet(topic_weights))
        with numpyro.plate("position", n_positions):
            z = numpyro.sample("z", dist.Categorical(doc_topics), infer={"enumerate": "parallel"})
            numpyro.sample("words", dist.Categorical(topic_words[z]), obs=words)
