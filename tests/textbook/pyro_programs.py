"""The textbook in plain Pyro. Each program has the density of its NumPyro namesake. Pyro has no `scan`."""

import pyro
import pyro.distributions as dist
import torch
from pyro import poutine
from pyro.infer import config_enumerate
from pyro.ops.indexing import Vindex

COUNTS = {"heads", "flips", "rats", "tumours", "counts", "answers", "links"}


def tensors(data):
    """The data as a user of Pyro holds them: indices as longs, and counts and readings in float32."""

    def tensor(name, value):
        value = torch.as_tensor(value)
        return value.float() if name in COUNTS or value.is_floating_point() else value

    return {
        name: value if isinstance(value, int) and name not in COUNTS else tensor(name, value)
        for name, value in data.items()
    }


def coin(tosses, heads):
    bias = pyro.sample("bias", dist.Beta(2.0, 2.0))
    pyro.sample("heads", dist.Binomial(tosses, bias), obs=heads)


def coin_flips(flips):
    bias = pyro.sample("bias", dist.Beta(torch.tensor(2.0), torch.tensor(2.0)))
    for i in range(len(flips)):
        pyro.sample(f"flip_{i}", dist.Bernoulli(bias), obs=flips[i])


def rat_tumours(rats, tumours):
    mean = pyro.sample("mean", dist.Uniform(0.0, 1.0))
    strength = pyro.sample("strength", dist.Pareto(1.0, 1.5))
    with pyro.plate("experiment", len(rats)):
        risk = pyro.sample("risk", dist.Beta(mean * strength, (1 - mean) * strength))
        pyro.sample("tumours", dist.Binomial(rats, risk), obs=tumours)


def schools_centred(sigma, y):
    mu = pyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = pyro.sample("tau", dist.HalfCauchy(5.0))
    with pyro.plate("school", sigma.size(0)):
        theta = pyro.sample("theta", dist.Normal(mu, tau))
        pyro.sample("y", dist.Normal(theta, sigma), obs=y)


def schools_noncentred(sigma, y):
    mu = pyro.sample("mu", dist.Normal(0.0, 5.0))
    tau = pyro.sample("tau", dist.HalfCauchy(5.0))
    with pyro.plate("school", sigma.size(0)):
        offset = pyro.sample("offset", dist.Normal(0.0, 1.0))
        theta = pyro.deterministic("theta", mu + tau * offset, event_dim=0)
        pyro.sample("y", dist.Normal(theta, sigma), obs=y)


@config_enumerate
def mixture(y, n_components):
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(n_components)))
    with pyro.plate("component", n_components):
        loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
        scale = pyro.sample("scale", dist.HalfNormal(2.0))
    with pyro.plate("point", len(y)):
        z = pyro.sample("z", dist.Categorical(weights))
        pyro.sample("y", dist.Normal(loc[z], scale[z]), obs=y)


def mixture_full(y, n_components):
    n_points, n_columns = y.shape
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(n_components)))
    with pyro.plate("component", n_components):
        loc = pyro.sample("loc", dist.Normal(torch.zeros(n_columns), 10.0).to_event(1))
        scale = pyro.sample("scale", dist.HalfNormal(2.0).expand([n_columns]).to_event(1))
        correlation = pyro.sample("correlation", dist.LKJCholesky(n_columns, torch.tensor(2.0)))
    root = torch.diag_embed(scale) @ correlation
    with pyro.plate("point", n_points):
        z = pyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        pyro.sample("y", dist.MultivariateNormal(loc[z], scale_tril=root[z]), obs=y)


def regressions(x, y, n_lines=2):
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(n_lines)))
    noise = pyro.sample("noise", dist.HalfNormal(2.0))
    with pyro.plate("line", n_lines):
        intercept = pyro.sample("intercept", dist.Normal(0.0, 5.0))
        slope = pyro.sample("slope", dist.Normal(0.0, 5.0))
    with pyro.plate("point", len(x)):
        z = pyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        pyro.sample("y", dist.Normal(intercept[z] + slope[z] * x, noise), obs=y)


@config_enumerate
def change_point_where(counts):
    n_years = len(counts)
    early = pyro.sample("early", dist.Exponential(1 / counts.mean()))
    late = pyro.sample("late", dist.Exponential(1 / counts.mean()))
    tau = pyro.sample("tau", dist.Categorical(logits=torch.zeros(n_years)))
    with pyro.plate("year", n_years) as t:
        pyro.sample("counts", dist.Poisson(torch.where(t < tau, early, late)), obs=counts)


@config_enumerate
def change_point_index(counts):
    n_years = len(counts)
    rate = pyro.sample("rate", dist.Gamma(1.0, 1 / counts.mean().item()).expand([2]).to_event(1))
    tau = pyro.sample("tau", dist.Categorical(torch.ones(n_years) / n_years))
    t = torch.arange(n_years)
    with pyro.plate("year", n_years):
        pyro.sample("counts", dist.Poisson(rate[(t >= tau).long()]), obs=counts)


def zero_inflated(counts):
    share = pyro.sample("share", dist.Beta(1.0, 1.0))
    rate = pyro.sample("rate", dist.Gamma(2.0, 0.5))
    with pyro.plate("visitor", len(counts)):
        active = pyro.sample("active", dist.Bernoulli(share), infer={"enumerate": "parallel"})
        pyro.sample("counts", dist.Poisson(rate * active), obs=counts)


def _categorical_tables(symbols, n_states):
    n_symbols = int(symbols.max()) + 1
    initial = pyro.sample("initial", dist.Dirichlet(torch.ones(n_states)))
    with pyro.plate("state", n_states):
        transition = pyro.sample("transition", dist.Dirichlet(torch.ones(n_states)))
        emission = pyro.sample("emission", dist.Dirichlet(torch.ones(n_symbols)))
    return initial, transition, emission


def hmm_categorical_loop(symbols, n_states):
    probs, transition, emission = _categorical_tables(symbols, n_states)
    for t in pyro.markov(range(len(symbols))):
        z = pyro.sample(f"z_{t}", dist.Categorical(probs), infer={"enumerate": "parallel"})
        pyro.sample(f"y_{t}", dist.Categorical(emission[z]), obs=symbols[t])
        probs = transition[z]


def hmm_poisson_loop(counts, n_states):
    transition = pyro.sample("transition", dist.Dirichlet(torch.ones(n_states, n_states)).to_event(1))
    rate = pyro.sample("rate", dist.Gamma(2.0, 0.2).expand([n_states]).to_event(1))
    z = None
    for t, count in pyro.markov(enumerate(counts)):
        probs = torch.ones(n_states) / n_states if z is None else transition[z]
        z = pyro.sample(f"z_{t}", dist.Categorical(probs), infer={"enumerate": "parallel"})
        pyro.sample(f"y_{t}", dist.Poisson(rate[z]), obs=count)


@config_enumerate
def hmm_gaussian_loop(y, n_states):
    with pyro.plate("state", n_states):
        transition = pyro.sample("transition", dist.Dirichlet(torch.ones(n_states)))
        loc = pyro.sample("loc", dist.Normal(0.0, 10.0))
        scale = pyro.sample("scale", dist.HalfNormal(2.0))
    probs = torch.full((n_states,), 1 / n_states)
    for t in pyro.markov(range(len(y))):
        z = pyro.sample(f"z_{t}", dist.Categorical(probs))
        pyro.sample(f"y_{t}", dist.Normal(loc[z], scale[z]), obs=y[t])
        probs = transition[z]


def hmm_sequences(symbols, lengths, n_states):
    """`symbols` is sequences by steps, padded with zeros."""
    probs, transition, emission = _categorical_tables(symbols, n_states)
    with pyro.plate("sequence", len(lengths)):
        for t in pyro.markov(range(lengths.max())):
            with poutine.mask(mask=t < lengths):
                z = pyro.sample(f"z_{t}", dist.Categorical(probs), infer={"enumerate": "parallel"})
                pyro.sample(f"y_{t}", dist.Categorical(emission[z]), obs=symbols[:, t])
            probs = transition[z]


@config_enumerate
def dawid_skene(raters, ratings):
    """`ratings` is items by positions, and `raters` says who rated in each position."""
    n_classes, n_raters = ratings.max().item() + 1, len(torch.unique(raters))
    n_items, n_positions = ratings.shape
    prevalence = pyro.sample("prevalence", dist.Dirichlet(torch.ones(n_classes)))
    with pyro.plate("rater", n_raters, dim=-2), pyro.plate("class", n_classes, dim=-1):
        confusion = pyro.sample("confusion", dist.Dirichlet(torch.ones(n_classes)))
    with pyro.plate("item", n_items, dim=-2):
        z = pyro.sample("z", dist.Categorical(prevalence))
        with pyro.plate("position", n_positions, dim=-1):
            pyro.sample("ratings", dist.Categorical(Vindex(confusion)[raters, z, :]), obs=ratings)


def latent_classes(answers, n_classes):
    n_people, n_questions = answers.shape
    questions = pyro.plate("question", n_questions, dim=-1)
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(n_classes)))
    with pyro.plate("class", n_classes, dim=-2), questions:
        agree = pyro.sample("agree", dist.Beta(1.0, 1.0))
    with pyro.plate("person", n_people, dim=-2):
        z = pyro.sample("z", dist.Categorical(weights), infer={"enumerate": "parallel"})
        with questions as question:
            pyro.sample("answers", dist.Bernoulli(Vindex(agree)[z, question]), obs=answers)


def block_model(links, n_blocks):
    """`links` is the adjacency matrix of a directed graph."""
    source, target = torch.nonzero(~torch.eye(len(links), dtype=torch.bool), as_tuple=True)
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(n_blocks)))
    density = pyro.sample("density", dist.Beta(1.0, 1.0).expand([n_blocks, n_blocks]).to_event(2))
    with pyro.plate("node", len(links)):
        z = pyro.sample("z", dist.Categorical(weights))
    with pyro.plate("pair", len(source)):
        pyro.sample("links", dist.Bernoulli(density[z[source], z[target]]), obs=links[source, target])


@config_enumerate
def lda_background(doc, word, n_topics):
    """The last row of `topic_words` is the background."""
    n_docs, n_words = int(doc.max()) + 1, int(word.max()) + 1
    share = pyro.sample("share", dist.Beta(2.0, 4.0))
    with pyro.plate("topic", n_topics + 1):
        topic_words = pyro.sample("topic_words", dist.Dirichlet(torch.full((n_words,), 0.5)))
    with pyro.plate("doc", n_docs):
        doc_topics = pyro.sample("doc_topics", dist.Dirichlet(torch.full((n_topics,), 0.5)))
    with pyro.plate("token", len(word)):
        common = pyro.sample("common", dist.Bernoulli(share))
        z = pyro.sample("z", dist.Categorical(doc_topics[doc]))
        pyro.sample("word", dist.Categorical(topic_words[torch.where(common.bool(), n_topics, z)]), obs=word)


def lda_matrix(words, n_topics):
    """`words` is positions by documents."""
    (n_positions, n_docs), n_words = words.shape, int(words.max()) + 1
    with pyro.plate("topic", n_topics):
        topic_weights = pyro.sample("topic_weights", dist.Gamma(1 / n_topics, 1.0))
        topic_words = pyro.sample("topic_words", dist.Dirichlet(torch.ones(n_words) / n_words))
    with pyro.plate("doc", n_docs):
        doc_topics = pyro.sample("doc_topics", dist.Dirichlet(topic_weights))
        with pyro.plate("position", n_positions):
            z = pyro.sample("z", dist.Categorical(doc_topics), infer={"enumerate": "parallel"})
            pyro.sample("words", dist.Categorical(topic_words[z]), obs=words)
