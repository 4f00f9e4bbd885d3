"""NUTS beside NumPyro on LDA with its topics summed out by hand, both in float64."""

import threading
import timeit
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from arviz_stats.base import array_stats
from numpyro import distributions as dist
from numpyro.infer.util import initialize_model

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, print_header, print_row, timed
from inference.backends.nuts import kernel
from inference.backends.nuts.tables import TableTarget


def by_hand(corpus: zoo.Corpus, n_topics: int, alpha: float, eta: float) -> None:
    bags, (n_docs, n_words) = corpus.counts.tocoo(), corpus.counts.shape
    topics = numpyro.sample("topic_words", dist.Dirichlet(jnp.full((n_topics, n_words), eta)))
    shares = numpyro.sample("doc_topics", dist.Dirichlet(jnp.full((n_docs, n_topics), alpha)))
    numpyro.factor(
        "words", jnp.sum(bags.data * jnp.log(jnp.sum(shares[bags.row] * topics.T[bags.col], axis=1)))
    )


def gradient_seconds(potential: Any, position: Any) -> float:
    gradient = jax.jit(jax.value_and_grad(potential))
    return float(
        np.median(timeit.repeat(lambda: jax.block_until_ready(gradient(position)), number=1, repeat=21))
    )


def worst_ess(shares: np.ndarray, topics: np.ndarray) -> float:
    """Over the word probabilities of ten documents, which do not depend on labels."""
    probabilities = np.einsum("sdk,skw->dws", shares[:, :10], topics)
    return float(np.min(array_stats.ess(probabilities.reshape(-1, 1, len(shares)))))


def stock_nuts(corpus: zoo.Corpus, seed: int) -> dict[str, np.ndarray]:
    kernel = numpyro.infer.NUTS(partial(by_hand, corpus, 10, 1.0, 1.0))
    mcmc = numpyro.infer.MCMC(kernel, num_warmup=300, num_samples=300, progress_bar=False)
    mcmc.run(jax.random.key(seed))
    return jax.tree.map(np.asarray, mcmc.get_samples())


def our_nuts(corpus: zoo.Corpus, seed: int) -> dict[str, np.ndarray]:
    kernel._compile_once.cache_clear()  # NumPyro compiles for every run, so we must too.
    fit = zoo.LDA(10, 1.0, 1.0).fit(corpus, zoo.NUTS(300, 300), chains=1, seed=seed, progress=False)
    return {name: draws.values[0] for name, draws in fit.idata["posterior"].data_vars.items()}


def run(bench: Bench) -> None:
    print_header("Work", "NumPyro, summed out by hand", "Ours", "Ratio")
    kos, bars = bench.corpus("KOS"), zoo.datasets.bars(200)
    with jax.enable_x64():
        stock = initialize_model(jax.random.key(0), partial(by_hand, kos, 20, ALPHA, ETA))
        theirs = gradient_seconds(stock.potential_fn, stock.param_info.z)
        target = TableTarget(zoo.LDA(20, ALPHA, ETA).structure(kos), threading.Event())
        ours = gradient_seconds(target.potential, jnp.asarray(target.start(np.random.default_rng(0))))
        print_row(
            "One gradient, KOS, K=20",
            f"{theirs * 1e3:.1f} ms",
            f"{ours * 1e3:.1f} ms",
            f"{theirs / ours:.1f}x",
        )

        rates: dict[Any, list] = {stock_nuts: [], our_nuts: []}
        for seed in range(bench.repeats):
            for sample, found in rates.items():
                seconds, draws = timed(sample, bars, seed)
                found.append((seconds, worst_ess(draws["doc_topics"], draws["topic_words"]) / seconds))
    medians = [np.median(found, axis=0) for found in rates.values()]
    cells = [f"{rate:.1f} ESS/s ({seconds:.1f} s)" for seconds, rate in medians]
    print_row("200 bars, 300 + 300, with compilation", *cells, f"{medians[1][1] / medians[0][1]:.1f}x")
