"""Geweke's test of the steps for topic models with regressions in them, and of mutants of each.

The truth is a draw from the posterior of its own data. So sweeps that start there change no statistic's mean
over the many documents, groups or words.
"""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from scipy import special

import ppl_models as zoo
from inference.backends.composed import planner, restaurants, softmax_step, tally, tokens
from inference.backends.composed.sweeps import Sweeps
from inference.prediction.responses import ResponseSweeps
from inference.reading import Problem
from inference.summing import log_linear
from tests.mutants import mutant

N_DOCS, LENGTH, N_WORDS, N_GROUPS, K = 4000, 5, 1000, 800, 3
DOC, GROUP = np.repeat(range(N_DOCS), LENGTH), np.arange(N_DOCS) % N_GROUPS
SLOPES, SWEEPS, MOST_ERRORS = np.array([-3.0, 0.5, 2.0]), 30, 4.0


def documents(w, alpha=np.full(K, 0.5), words=None):  # noqa: B008
    if words is None:
        with plate("topic", K):
            table = sample("words", dist.Dirichlet(np.full(N_WORDS, 0.2)))
    with plate("doc", N_DOCS):
        shares = sample("shares", dist.Dirichlet(alpha))
    with plate("token", len(DOC)):
        z = sample("z", dist.Categorical(shares[DOC]))
        sample("w", dist.Categorical(table[z] if words is None else words[DOC % 3, z]), obs=w)
    return z


def prevalence(w=None):
    documents(w, jnp.exp(sample("effect", dist.Normal(0.0, 0.8).expand([N_GROUPS, K])))[GROUP])


def drifting(w=None, link=jax.nn.softmax):
    first = sample("first", dist.Normal(0.0, 1.2).expand([K, N_WORDS]))
    steps = sample("steps", dist.Normal(0.0, 0.7).expand([2, K, N_WORDS]))
    documents(w, words=link(jnp.concatenate([first[None], steps]).cumsum(axis=0)))


def score_of(w):
    counts = jnp.zeros((N_DOCS, K)).at[DOC, documents(w)].add(1)
    return counts @ (SLOPES + sample("shift", dist.Normal(0.0, 0.1))) / LENGTH


def measured(w=None, y=None):
    sample("y", dist.Normal(score_of(w), 0.4), obs=y)


def binary(w=None, y=None):
    sample("y", dist.Bernoulli(logits=score_of(w)), obs=y)


def statistics(values, data):
    counts = np.eye(K)[values["z"]].reshape(N_DOCS, LENGTH, K).sum(axis=1)
    yield from (counts[:, 0], np.sum(counts**2, axis=1))
    if "effect" in values:
        effect, used = values["effect"], counts.reshape(-1, N_GROUPS, K).sum(axis=0)
        yield from (each.sum(axis=1) for each in (effect, effect**2, effect * used))
    if "first" in values:
        deviations = np.concatenate([values["first"][None], values["steps"]])
        yield from np.sum(deviations**2, axis=1)
        yield np.bincount(
            data["w"], special.log_softmax(deviations.cumsum(0), -1)[DOC % 3, values["z"], data["w"]]
        )
    if "y" in data:
        yield from (data["y"] * (counts @ SLOPES), (counts @ SLOPES) ** 2)


def simulated(program):
    prior = Problem(program, {}).density
    truth = prior.simulate({}, list(prior.sites), (), 0)
    return truth, {name: truth.pop(name) for name in ("w", "y") if name in truth}


def errors_between(before, after, data):
    assert np.mean(before["z"] != after["z"]) > 0.1
    changes = [new - old for old, new in zip(statistics(before, data), statistics(after, data), strict=True)]
    return max(abs(each.mean()) / each.std() * len(each) ** 0.5 for each in changes)


def worst_error(program):
    truth, data = simulated(program)
    plan = planner.plan_gibbs(Problem(program, data).factors, (), warmup=500)
    with jax.enable_x64():
        sweeps, graph = Sweeps(plan, warmup=0, is_seeded=False), plan.graph
        state = sweeps.begin(
            np.random.default_rng(1), {n: truth[n] for n in graph.continuous}, graph.joined(truth)
        )
        for first in range(0, SWEEPS, sweeps.batch):
            state, _ = sweeps.advance(state, first, min(sweeps.batch, SWEEPS - first))
    after = jax.tree.map(np.asarray, state.values | graph.by_site(state.hidden))
    return errors_between(truth, after, data), plan


@pytest.fixture(autouse=True)
def one_gradient_block(monkeypatch):
    monkeypatch.setattr(planner, "local_sites", lambda *_: ())


@pytest.mark.parametrize(
    ("program", "sign"),
    [(prevalence, "auxiliary"), (drifting, "softmax"), (measured, "integrated"), (binary, "integrated")],
)
def test_a_sweep_keeps_the_joint_distribution(program, sign):
    error, plan = worst_error(program)
    assert plan.tokens
    assert sign in str([step.account for step in plan.steps])
    assert error < MOST_ERRORS


@pytest.mark.parametrize(
    ("program", "module", "user", "name", "right", "wrong"),
    [
        (prevalence, restaurants, tally, "given_auxiliaries", "(a + seated) < a", "(a + seated + 1) < a"),
        (drifting, log_linear, softmax_step, "SoftmaxTable", "f(0.5) * stiffness * step", "stiffness * step"),
        (measured, tokens, None, "TokenSweep", "precision[own],", "precision[own] / 2,"),
    ],
)
def test_a_wrong_step_is_noticed(program, module, user, name, right, wrong, monkeypatch, tmp_path):
    found = getattr(mutant(module, right, wrong, tmp_path), name)
    if user:
        monkeypatch.setattr(user, name, found)
    else:
        monkeypatch.setattr(tokens.TokenSweep, "_responses", found._responses)
    assert worst_error(program)[0] > MOST_ERRORS


@pytest.mark.parametrize("program", [measured, binary])
def test_hidden_draws_given_the_unknowns_allow_for_the_response(program):
    truth, data = simulated(program)
    problem = Problem(program, data)
    given = {name: each for name, each in truth.items() if name != "z"}
    drawn = ResponseSweeps(problem.factors, problem.density).draw(given, np.random.default_rng(0))
    assert errors_between(truth, drawn, data) < MOST_ERRORS


def test_only_a_true_softmax_gets_its_step():
    def squashed(w=None):
        drifting(w, lambda logits: jax.nn.softmax(3 * jnp.tanh(logits)))

    data = simulated(drifting)[1]
    assert Problem(drifting, data).factors.log_linear
    assert not Problem(squashed, data).factors.log_linear


def test_a_response_that_is_not_linear_in_the_counts_is_not_taken_for_one():
    def squared(w=None, y=None):
        sample("y", dist.Normal(score_of(w) ** 2, 0.4), obs=y)

    data = simulated(measured)[1]
    assert Problem(measured, data).factors.responses
    assert not Problem(squared, data).factors.responses


@pytest.mark.parametrize("response", [[0.0, 1.0, 1.0], [-1.0, 0.4, 2.0]], ids=["binary", "Gaussian"])
def test_supervised_lda_matches_enumeration(response):
    """The coefficients are integrated by sampling their prior."""
    corpus = zoo.Corpus.from_tokens([list("aab"), list("bc"), list("cc")], metadata={"y": response})
    model, (doc, word), rng = zoo.SupervisedLDA(2, "y", 0.5, 0.5), corpus.tokens(), np.random.default_rng(0)
    y, is_binary = model.outcome(corpus).coded(corpus.metadata["y"]), len({*response}) == 2
    slopes, noise = rng.normal(0, 5 if is_binary else 2, (100_000, 2)), rng.gamma(2, 0.5, (100_000, 1))
    weights, gaps = [], []
    for z in product(range(2), repeat=len(doc)):
        by_doc, by_word = (np.eye(3)[each].T @ np.eye(2)[[*z]] for each in (doc, word))
        logs = sum(special.gammaln(each + 0.5).sum() for each in (by_doc, by_word))
        logs -= special.gammaln(by_word.sum(axis=0) + 1.5).sum()
        score = slopes @ by_doc.T / corpus.lengths
        each = (
            special.expit((2 * y - 1) * score)
            if is_binary
            else np.exp(-(((y - score) / noise) ** 2) / 2) / noise
        )
        weights.append(np.exp(logs) * each.prod(axis=1).mean())
        gaps.append(np.average(abs(slopes[:, 0] - slopes[:, 1]), weights=each.prod(axis=1)))
    fit = model.fit(corpus, zoo.Gibbs(300, 4000, 2), chains=2, seed=0)
    drawn = abs(fit.idata["posterior"]["coefficients"].diff("topic"))
    assert float(drawn.mean()) == pytest.approx(np.average(gaps, weights=weights), rel=0.04)
