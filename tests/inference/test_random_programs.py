"""Random programs, conjugate and mixed, against a brute force that runs the program itself."""

from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace

import jax
import numpy as np
import numpyro
import pytest
from numpyro.infer.util import log_density
from scipy.special import log_softmax, logsumexp, softmax

import ppl_models as zoo
from inference.backends.gibbs.sampler import choose_kernel, random_start
from inference.reading.problem import Problem
from tests.exact import assert_agrees, log_beta
from tests.programs import read_structure

SIZES = {"outer": 2, "inner": 3}


def random_program(seed):
    """Draws in two plates, whose rows are picked by columns and earlier draws, and that may share tables."""
    rng, tables, draws = np.random.default_rng(seed), {}, []
    for number in range(rng.integers(3, 6)):
        plate, hidden = str(rng.choice(list(SIZES))), [draw for draw in draws if draw["observed"] is None]
        picks = []
        for _ in range(rng.integers(0 if number == 0 else 1, 3)):
            if hidden and rng.random() < 0.7:
                parent = hidden[rng.integers(len(hidden))]
                own = parent["plate"] == plate and rng.random() < 0.7
                picks.append(
                    (parent["name"], None if own else rng.integers(SIZES[parent["plate"]], size=SIZES[plate]))
                )
            else:
                picks.append((None, rng.integers(2, size=SIZES[plate])))
        table = f"table{len(picks)}{rng.integers(2)}"
        tables.setdefault(table, rng.uniform(0.3, 2, [2] * (len(picks) + 1)))
        is_hidden = number == 0 or (len(hidden) < 3 and rng.random() < 0.4)
        observed = None if is_hidden else rng.integers(2, size=SIZES[plate])
        draws.append(
            {"name": f"x{number}", "plate": plate, "picks": picks, "table": table, "observed": observed}
        )

    def program(ppl):
        dist = ppl.distributions
        values = {
            name: ppl.sample(name, dist.Dirichlet(prior).to_event(prior.ndim - 1))
            for name, prior in tables.items()
        }
        plates = {name: ppl.plate(name, size) for name, size in SIZES.items()}
        for draw in draws:
            row = tuple(
                column if not name else values[name] if column is None else values[name][column]
                for name, column in draw["picks"]
            )
            with plates[draw["plate"]]:
                values[draw["name"]] = ppl.sample(
                    draw["name"], dist.Categorical(values[draw["table"]][row]), obs=draw["observed"]
                )

    return program, tables, {draw["name"]: SIZES[draw["plate"]] for draw in draws if draw["observed"] is None}


def table_counts(program, tables, hidden):
    """Runs the program on a stand-in library in which a table holds the numbers of its cells."""
    firsts = dict(zip(tables, np.cumsum([0, *(prior.size for prior in tables.values())]), strict=False))
    counts = np.zeros(sum(prior.size for prior in tables.values()))

    def sample(name, cells, obs=None):
        if name in tables:
            return firsts[name] + np.arange(tables[name].size).reshape(tables[name].shape)
        value = hidden.get(name, obs)
        np.add.at(counts, np.broadcast_to(cells, (len(value), 2))[np.arange(len(value)), value], 1)
        return value

    dist = SimpleNamespace(Categorical=lambda cells: cells, Dirichlet=lambda _: SimpleNamespace(to_event=int))
    program(SimpleNamespace(sample=sample, distributions=dist, plate=lambda *_: nullcontext()))
    return {name: counts[firsts[name] :][: prior.size].reshape(prior.shape) for name, prior in tables.items()}


def counts_by_state(program, tables, sizes):
    """Every joint value of the hidden draws, and each table's counts under each."""
    states = np.array(list(product(range(2), repeat=sum(sizes.values()))))
    parts = (np.split(state, np.cumsum(list(sizes.values()))[:-1]) for state in states)
    counts = [table_counts(program, tables, dict(zip(sizes, each, strict=True))) for each in parts]
    return states, {name: np.stack([each[name] for each in counts]) for name in tables}


def collapsed(prior, counts):
    return (log_beta(prior + counts) - log_beta(prior)).reshape(len(counts), -1).sum(axis=1)


@pytest.mark.parametrize("seed", range(25))
def test_gibbs_equals_enumeration(seed):
    program, tables, sizes = random_program(seed)
    states, counts = counts_by_state(program, tables, sizes)
    log_joint = sum(collapsed(prior, counts[name]) for name, prior in tables.items())
    weights = np.exp(log_joint - logsumexp(log_joint))
    assert zoo.infer(program, {}, zoo.Exact(1), chains=1)["chains"]["score"][0] == pytest.approx(
        logsumexp(log_joint)
    )

    structure, rng = read_structure(program, {}), np.random.default_rng(seed)
    kernel, priors = (
        choose_kernel(structure)(random_start(structure, rng)),
        {table.name: table for table in structure.tables},
    )
    z = []
    for _ in range(6000):
        list(kernel.sweep(rng, priors, 1.0))
        z.append(np.concatenate([kernel.hidden()[name] for name in sizes]))
    assert_agrees([np.einsum("si,sj->sij", z, z)], np.einsum("s,si,sj->ij", weights, states, states))


KINDS = "computed", "conjugate", "learned"


def mixed_program(seed, spoil=False):
    """A random program with a Gaussian `h`, which computes some tables and scales the priors of others.

    With `spoil`, observations are read in ways that no table is conjugate to.
    """
    plain, tables, _ = random_program(seed)
    kinds = {name: KINDS[(seed + i) % len(KINDS)] for i, name in enumerate(tables)}

    def program(ppl):
        dist = ppl.distributions
        h = ppl.sample("h", dist.Normal(0.5, 1.0))
        readings = [
            lambda probs: dist.Categorical(probs),
            lambda probs: dist.Normal(h * probs[..., 1], 1 + probs[..., 0]),
            lambda probs: dist.Bernoulli(jax.numpy.where(h > 0, probs[..., 0], 0.3)),
            lambda probs: dist.Categorical(probs[..., ::-1]).mask(np.arange(len(probs)) > 0),
            lambda probs: dist.Poisson(3 * probs[..., 0]),
        ]

        def sample(name, fn, obs=None):
            if kinds.get(name) == "computed":
                return jax.nn.softmax(2 * h * tables[name])
            if kinds.get(name) == "learned":
                fn = dist.Dirichlet(tables[name] * jax.numpy.exp(h / 2)).to_event(fn.event_dim - 1)
            if spoil and obs is not None:
                fn = readings[(seed + int(name[1:])) % len(readings)](
                    jax.numpy.broadcast_to(fn.probs, (len(obs), 2))
                )
            return ppl.sample(name, fn, obs=obs)

        plain(SimpleNamespace(sample=sample, distributions=dist, plate=ppl.plate))

    return program, kinds


@pytest.mark.parametrize("seed", range(16))
def test_a_mixed_programs_graph_has_numpyros_density(seed):
    (program, kinds), (_, tables, sizes) = mixed_program(seed, spoil=seed % 4 > 0), random_program(seed)
    graph, rng = Problem(program, {}).factors, np.random.default_rng(seed)
    sampled = [name for name in tables if kinds[name] != "computed"]
    if seed % 4 == 0:
        assert list(graph.conjugates) == sampled
    for h in (-0.7, 1.2):
        values = {name: rng.dirichlet(np.ones(2), tables[name].shape[:-1]) for name in sampled}
        values, hidden = (
            values | {"h": np.array(h)},
            {name: rng.integers(2, size=n) for name, n in sizes.items()},
        )
        with jax.enable_x64():
            expected = log_density(program, (numpyro,), {}, values | hidden)[0]
        assert graph.log_joint(values, graph.joined(hidden)) == pytest.approx(float(expected), rel=1e-9)


@pytest.mark.parametrize(("seed", "method"), [*product(range(5), ["gibbs"]), *product((5, 6), ["nuts"])])
def test_a_mixed_programs_posterior_equals_enumeration_and_quadrature(seed, method):
    (program, kinds), (plain, tables, sizes) = mixed_program(seed), random_program(seed)
    states, counts = counts_by_state(plain, tables, sizes)

    def log_weights(name, h):
        if kinds[name] == "computed":
            return counts[name].reshape(len(states), -1) @ log_softmax(2 * h * tables[name], axis=-1).ravel()
        return collapsed(tables[name] * np.exp(h / 2 * (kinds[name] == "learned")), counts[name])

    grid = np.linspace(-5, 6, 111)
    weights = softmax([sum(log_weights(name, h) for name in tables) - (h - 0.5) ** 2 / 2 for h in grid])

    options = zoo.Gibbs(draws=1000, thin=3) if method == "gibbs" else zoo.NUTS(draws=1000)
    fit = zoo.Model(program).fit({}, options, chains=2, seed=0, progress=False)
    h = fit.idata["posterior/h"].values
    z = np.concatenate([fit.draw_hidden(name).values for name in sizes], axis=-1)
    assert_agrees(np.stack([h, h**2], -1), weights.sum(axis=1) @ np.transpose([grid, grid**2]))
    assert_agrees(z * h[..., None], grid @ weights @ states)
    assert_agrees(np.einsum("csi,csj->csij", z, z), np.einsum("hs,si,sj->ij", weights, states, states))
