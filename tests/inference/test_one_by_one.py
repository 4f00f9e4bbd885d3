"""The step for tied draws against enumeration and Geweke's test, and proof that both notice a fault."""

from dataclasses import replace
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers, plate, sample
from scipy.special import softmax

from inference.backends.composed import one_by_one, token_kernels, tokens
from inference.backends.composed.one_by_one import OneByOne, can_collapse
from inference.backends.composed.steps import State, Turn
from inference.backends.composed.tally import Tally
from inference.reading import Problem
from inference.structure import UnsupportedProgram
from inference.summing import block_gibbs, blocks, token_sweep
from inference.summing.blocks import some_values
from tests.exact import MOST_ERRORS, errors
from tests.mutants import mutant

DOC, WORD = np.array([0, 0, 2, 0]), np.array([0, 1, 2, 0])


@pytest.fixture(autouse=True)
def x64():
    with jax.enable_x64():
        yield


@pytest.fixture
def uncompiled(monkeypatch):
    """Each round of Geweke's test has other data, for which JAX would compile its call anew."""

    def call(kernel, inputs, outputs, in_place=()):
        inputs, outputs = (
            [np.array(x, ndmin=1, order="C") for x in inputs],
            [np.empty(x.shape, x.dtype) for x in outputs],
        )
        for source in in_place:
            outputs[in_place[source]][...] = inputs[source]
        kernel(*inputs, *outputs)
        return outputs

    def start():
        for module in (one_by_one, tokens):
            monkeypatch.setattr(module, "call_kernel", call)
        monkeypatch.setattr(blocks, "_is_allowed", lambda factor, _: np.ones(factor.shape, bool))

    return start


def topics(word=WORD, doc=DOC, k=2, shares="collapsed", switch=None, words="collapsed", on=1):
    """A topic model in each of the forms that the tuned kernel takes, and some that it does not."""
    eta = jnp.array([0.3, 0.2, 0.6]) * (sample("eta", dist.LogNormal()) if words == "learned" else 1)
    if words == "given":
        phi = jax.nn.softmax(3 * sample("beta", dist.Normal().expand([k + 1, 3]).to_event(2)))
    else:
        phi = sample("phi", dist.Dirichlet(eta).expand([k + 1]).to_event(1))
    if shares == "given":
        theta = jax.nn.softmax(3 * sample("u", dist.Normal().expand([3, k]).to_event(2)))
    else:
        tilt = jnp.exp(sample("b", dist.Normal().expand([3, k]).to_event(2))) if shares == "learned" else 1
        theta = sample("theta", dist.Dirichlet(jnp.geomspace(0.5, 1.5, k) / k * tilt).expand([3]).to_event(1))
    if switch == "given":
        rate = jax.nn.sigmoid(3 * sample("logit", dist.Normal().expand([3]).to_event(1)))
    elif switch:
        rate = sample("rate", dist.Beta(0.7, 1.2).expand([3]).to_event(1))
    with plate("token", len(doc)):
        row = z = sample("z", dist.Categorical(theta[doc]))
        if switch:
            by = {"one": 0 * doc, "by place": np.arange(len(doc)) % 3}.get(switch, doc)
            row = jnp.where(sample("x", dist.Bernoulli(rate[by])) == on, 0, z + 1)
        sample("w", dist.Categorical(phi[row]), obs=word)


def mixture():
    """Some rows' components are known, and two sites read each of the others'."""
    weights = sample("weights", dist.Dirichlet(jnp.array([0.2, 0.5, 0.3])))
    loc = 3 * sample("loc", dist.Normal().expand([3]).to_event(1))
    sample("known", dist.Categorical(weights).expand([2]).to_event(1), obs=np.array([0, 0]))
    with plate("row", 4):
        z = sample("z", dist.Categorical(weights))
        sample("y", dist.Normal(loc[z]), obs=np.array([-1.0, 0.2, 1.5, 0.3]))
        sample("n", dist.Poisson(jnp.exp(loc[z])), obs=np.array([0, 1, 3, 1]))


def network(links=(0, 1, 1, 0, 0, 1, 1, 1, 0, 0), with_covariates=False):
    source, target = np.triu_indices(5, 1)
    weights = sample("weights", dist.Dirichlet(jnp.array([0.5, 1.0, 2.0])))
    density = sample("density", dist.Beta(0.4, 0.6).expand([3, 3]).to_event(2))
    with plate("node", 5):
        z = sample("z", dist.Categorical(weights))
    with plate("pair", 10):
        p = density[z[source], z[target]]
        p = p ** (1 + source) if with_covariates else p
        sample("w", dist.Bernoulli(p), obs=None if links is None else np.array(links))


def locked(n=7, stride=2):
    """Neighbours prefer to agree, and at each `stride` they must."""
    with plate("cell", n):
        z = sample("z", dist.Bernoulli(np.linspace(0.2, 0.6, n)))
    with plate("edge", n - 1):
        apart = np.where(np.arange(n - 1) % stride, 0.3, 0.0)
        sample("w", dist.Bernoulli(jnp.where(z[1:] == z[:-1], 0.9, apart)), obs=np.ones(n - 1, int))


TUNED = {
    "both collapsed": (topics, {"k": 3}),
    "learned priors": (topics, {"k": 3, "shares": "learned", "words": "learned"}),
    "given shares": (topics, {"k": 3, "shares": "given"}),
    "given words": (topics, {"k": 3, "words": "given"}),
    "background": (topics, {"switch": "one"}),
    "background by document, when off": (topics, {"switch": "by document", "on": 0}),
    "background with given weights": (topics, {"switch": "given", "shares": "given"}),
    "mixture": (mixture, {}),
}
PLAIN = {
    "a switch that varies in a document": (topics, {"switch": "by place"}),
    "network": (network, {}),
    "network with covariates": (network, {"with_covariates": True}),
    "locked": (locked, {}),
}
CASES = TUNED | PLAIN


def step_on(graph, collapses=True):
    collapsed = [name for name in graph.conjugates if collapses and can_collapse(graph, name)]
    return OneByOne(graph, [each for each in graph.factors if each.sizes], collapsed), collapsed


def read(program, options):
    return Problem(lambda: program(**options), {}).factors


def log_marginal(graph, values, hidden, collapsed):
    """The joint density over the collapsed tables' conditional one."""
    total = graph.log_joint(values, hidden)
    for name in collapsed:
        site = graph.conjugates[name]
        counts = sum(f.counts(hidden).ravel() @ f.links[name] for f in graph.factors if name in f.links)
        posterior = site.prior(values, np) + counts.reshape(site.shape)
        total -= site.family.log_density(posterior, site.as_table(values[name]))
    return total


def enumeration_errors(name, collapses=True):
    graph = read(*CASES[name])
    (step, collapsed), values = step_on(graph, collapses), some_values(graph)
    states = np.array(list(product(*map(range, graph.n_values))))
    weights = softmax([log_marginal(graph, values, each, collapsed) for each in states])

    def sweep(carry, seed):
        state, own = step.step(*carry, Turn(seed, 0, 0))
        return (state._replace(counted=()), own), state.hidden

    start = State(values, states[weights.argmax()].astype(np.int32))
    seeds = np.random.default_rng(0).integers(2**64, size=30_000, dtype=np.uint64)
    drawn = np.asarray(jax.lax.scan(sweep, (start, step.init(start, Turn(seeds[0], 0, 0))), seeds)[1])

    def features(hidden):
        first, second = np.triu_indices(hidden.shape[1], 1)
        return np.hstack([hidden == 0, hidden == 1, hidden[:, first] == hidden[:, second]]) * 1.0

    exact = weights @ features(states)
    is_sure = np.isclose(exact, exact.round(), atol=1e-9, rtol=0)
    assert np.all(features(drawn)[:, is_sure] == exact[is_sure].round())
    return errors(features(drawn)[None, :, ~is_sure], exact[~is_sure])


def geweke_errors(program, options, rounds=200):
    """A sweep from a joint draw of the hidden values and the data must give another such draw."""
    graph, rng = read(program, options), np.random.default_rng(0)
    (observed,) = (each for each in graph.factors if each.sites == ("w",))
    seen = handlers.trace(handlers.seed(program, 0)).get_trace(**options)["w"]["value"]
    key_of = np.zeros(seen.max() + 1, np.int32)
    key_of[seen[observed.origin[:, 1]]] = observed.key

    def simulate(key):
        unseen = options | {"word" if program is topics else "links": None}
        trace = handlers.trace(handlers.seed(program, key)).get_trace(**unseen)
        return {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}

    def statistics(hidden, word):
        z, *switch = graph.by_site(hidden).values()
        same, sums = z[:, None] == z, [z.mean(), len(set(z))]
        if program is network:
            pair = np.triu_indices(len(z), 1)
            cell = 3 * z[pair[0]] + z[pair[1]]
            return [*sums, same.sum(), np.sum((cell[:, None] == cell) & (word[:, None] == word))]
        alike = [options["doc"][:, None] == options["doc"], word[:, None] == word]
        ties = [same, *(both for x in switch for both in (np.outer(x, x), np.outer(1 - x, 1 - x) * same))]
        return [*sums, *map(np.sum, switch), *(np.sum(tie * each) for tie in ties for each in alike)]

    truths, differences = (
        jax.device_get(jax.jit(jax.vmap(simulate))(jax.random.split(jax.random.key(0), rounds))),
        [],
    )
    for number in range(rounds):
        truth = {name: each[number] for name, each in truths.items()}
        fresh = replace(observed, key=key_of[truth["w"][observed.origin[:, 1]]])
        step, _ = step_on(replace(graph, factors=tuple(fresh if f is observed else f for f in graph.factors)))
        state = start = State({name: truth[name] for name in graph.continuous}, graph.joined(truth))
        for seed in rng.integers(2**64, size=2, dtype=np.uint64):
            state, _ = step.step(state, (), Turn(seed, 0, 0))
        before, after = (statistics(np.asarray(each.hidden), truth["w"]) for each in (start, state))
        differences.append(np.subtract(after, before))
    return errors([differences], 0)


LONG = {"doc": np.repeat([0, 1, 2], [14, 7, 3]), "word": np.arange(24) % 3}
GEWEKE = {
    "given shares": (topics, LONG | {"k": 17, "shares": "given"}),
    "background": (topics, LONG | {"k": 17, "switch": "by document"}),
    "network": (network, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_it_matches_enumeration(name):
    assert isinstance(step_on(read(*CASES[name]))[0].kernel, tokens.TokenSweep) == (name in TUNED)
    assert enumeration_errors(name) < MOST_ERRORS


@pytest.mark.parametrize("name", ["background", "network"])
def test_it_matches_enumeration_with_nothing_collapsed(name):
    assert enumeration_errors(name, collapses=False) < MOST_ERRORS


@pytest.mark.parametrize("name", GEWEKE)
def test_geweke(name, uncompiled):
    uncompiled()
    assert geweke_errors(*GEWEKE[name]) < MOST_ERRORS


def test_a_wrong_plain_kernel_fails_both_tests(tmp_path, monkeypatch, uncompiled):
    wrong = mutant(block_gibbs, "totals[row_of[u(cell)]] += sign", "totals[row_of[u(cell)]] += 0", tmp_path)
    monkeypatch.setattr(one_by_one, "sweep_blocks", wrong.sweep_blocks)
    assert enumeration_errors("network") > MOST_ERRORS
    uncompiled()
    assert geweke_errors(*GEWEKE["network"]) > MOST_ERRORS


def test_a_wrong_switch_fails_both_tests(tmp_path_factory, monkeypatch, uncompiled):
    sweep = mutant(token_sweep, "* mass * (word_prior", "* (word_prior", tmp_path_factory.mktemp("sweep"))
    wrong = mutant(
        token_kernels, "import Background, ", "import Background,  ", tmp_path_factory.mktemp("kernels")
    )
    wrong.sweep_tokens = sweep.sweep_tokens
    monkeypatch.setattr(tokens, "redraw_tokens", wrong.redraw_tokens)
    assert enumeration_errors("background") > MOST_ERRORS
    uncompiled()
    assert geweke_errors(topics, LONG | {"k": 3, "switch": "by document"}, 100) > MOST_ERRORS


@pytest.mark.parametrize("name", ["given shares", "background by document, when off", "mixture"])
def test_the_tuned_kernel_reports_the_counts_of_its_values(name):
    graph = read(*CASES[name])
    start = State(some_values(graph), np.zeros(len(graph.n_values), np.int32))
    state, _ = step_on(graph)[0].step(start, (), Turn(np.uint64(1), 0, 0))
    found, wanted = Tally(graph, state.hidden, *state.counted), Tally(graph, state.hidden)
    assert state.counted[1].keys() == graph.conjugates.keys()
    for site in graph.conjugates:
        np.testing.assert_array_equal(found.cells(site), wanted.cells(site))
    for factor in graph.factors:
        np.testing.assert_array_equal(found.counts(factor), wanted.counts(factor))


def test_numpy_runs_the_same_kernel():
    graph = read(*CASES["network with covariates"])
    values, start = some_values(graph), np.zeros(5, np.int32)
    seed = np.random.default_rng(3).integers(2**64, dtype=np.uint64)
    found = block_gibbs.BlockGibbs(graph, graph.factors).sweep(values, start, np.random.default_rng(3))
    state, _ = step_on(graph, collapses=False)[0].step(State(values, start), (), Turn(seed, 0, 0))
    assert found.any()
    np.testing.assert_array_equal(found, state.hidden)


def test_too_many_locked_values_are_refused():
    with pytest.raises(UnsupportedProgram, match=r"'z'.*lock 14 hidden values"):
        step_on(read(locked, {"n": 14, "stride": 1}))


def test_only_single_counts_are_collapsed():
    def binomials():
        weights = sample("weights", dist.Dirichlet(jnp.ones(2)))
        p, rate = sample("p", dist.Beta(jnp.ones(2), 1).to_event(1)), sample("rate", dist.Gamma(2, 1))
        with plate("row", 2):
            z = sample("z", dist.Categorical(weights))
            sample("y", dist.Binomial(5, p[z]), obs=np.array([1, 3]))
            sample("n", dist.Poisson(rate * (1 + z)), obs=np.array([1, 0]))

    graph = read(binomials, {})
    assert [name for name in graph.continuous if can_collapse(graph, name)] == ["weights"]
