"""Users' own topic programs beside LDA, on all the embedded speeches."""

from typing import Any

import jax
import jax.numpy as jnp

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, fitting, peak_memory, print_header, print_row, timed

SHORT, LONG = zoo.Gibbs(100, 1), zoo.Gibbs(100, 16)


def correlated(ppl: Any, doc: Any, word: Any, n_docs: int, n_words: int, n_topics: int) -> None:
    dist = ppl.distributions
    mean = ppl.sample("mean", dist.Normal().expand([n_topics]).to_event(1))
    scale = ppl.sample("scale", dist.HalfNormal(2.0).expand([n_topics]).to_event(1))
    correlation = ppl.sample("correlation", dist.LKJCholesky(n_topics))
    with ppl.plate("topic", n_topics):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(jnp.full(n_words, ETA)))
    with ppl.plate("doc", n_docs):
        logits = ppl.sample("logits", dist.MultivariateNormal(mean, scale_tril=scale[:, None] * correlation))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(jax.nn.softmax(logits)[doc]))
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


def background(ppl: Any, doc: Any, word: Any, n_docs: int, n_words: int, n_topics: int) -> None:
    dist = ppl.distributions
    rate = ppl.sample("rate", dist.Beta(1.0, 1.0))
    with ppl.plate("topic", n_topics + 1):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(jnp.full(n_words, ETA)))
    with ppl.plate("doc", n_docs):
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(jnp.full(n_topics, ALPHA)))
    with ppl.plate("token", len(doc)):
        common = ppl.sample("common", dist.Bernoulli(rate))
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("w", dist.Categorical(topic_words[jnp.where(common, n_topics, z)]), obs=word)


def _measure(program: Any, n_topics: int) -> tuple[float, float]:
    """The seconds of a first fit with its compiling, and the tokens a second of the recorded sweeps."""
    corpus = zoo.datasets.state_of_the_union()
    model = zoo.TopicModel(program, n_topics=n_topics) if program else zoo.LDA(n_topics, ALPHA, ETA)
    first, short, long = (timed(fitting(model, corpus, method))[0] for method in (SHORT, SHORT, LONG))
    return first, corpus.n_tokens * (LONG.draws - SHORT.draws) * LONG.thin / (long - short)


def run(bench: Bench) -> None:
    print_header("Topics", "Program", "M tokens a second", "Of LDA's", "First short fit, s", "Peak GB")
    for n_topics in (10, 20, 50):
        for name, program in (("LDA", None), ("Background words", background), ("Correlated", correlated)):
            (first, speed), peak = peak_memory(_measure, program, n_topics)
            if not program:
                usual = speed
            print_row(
                n_topics, name, f"{speed / 1e6:.0f}", f"{speed / usual:.2f}", f"{first:.0f}", f"{peak:.2f}"
            )
