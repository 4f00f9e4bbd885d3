"""The program that runs is the one written: its density is NumPyro's, or it is refused."""

from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.contrib.control_flow import scan
from numpyro.infer.util import log_density

import ppl_models as zoo
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram
from inference.structure.site_values import as_tables
from tests.programs import read_structure

N_ROWS, N_GROUPS = 6, 4
needs_pyro = pytest.mark.skipif(not find_spec("pyro"), reason="Pyro is not installed")

TABLES = [lambda t: t] * 4 + [
    lambda t: t[1:],
    lambda t: t[:3],
    lambda t: t[::2],
    lambda t: t[::-1],
    lambda t: jnp.roll(t, 1, 0),
    lambda t: jnp.concatenate([t, t]),
    lambda t: jax.lax.dynamic_slice_in_dim(t, jnp.array(3), 3),
    lambda t: t[np.array([2, 0, 1])],
]
INDICES = [lambda g: g] * 4 + [
    lambda g: g - 1,
    lambda g: g + 1,
    lambda g: g % 2,
    lambda g: g[::-1],
    lambda g: jnp.where(g < 0, g + 2, g),
    lambda g: jnp.where(g - 1 < 0, g - 1 + 3, g - 1),
    lambda g: jnp.where(g > 0, g, 2),
    lambda g: jnp.array([1, -1, 0, 2])[g],
    lambda g: jnp.array([1, 1, 0, 2])[g],
]
LOOKUPS = [lambda t, g: t[g]] * 3 + [
    lambda t, g: jnp.take(t, g, axis=0),
    lambda t, g: jnp.take(t, g, axis=0, mode="clip"),
    lambda t, g: jnp.take(t, g, axis=0, mode="wrap"),
    lambda t, g: jax.vmap(lambda i: t[i])(g),
    lambda t, g: t.at[g].get(mode="clip"),
]
VALUES = [lambda x: x] * 2 + [lambda x: jnp.where(x - 1 < 0, x - 1 + 3, x - 1), lambda x: jnp.minimum(x, 1)]
PRIORS = [
    lambda ppl, base: base,
    lambda ppl, base: base * ppl.sample("h", dist.Gamma(2.0, 1.0)),
    lambda ppl, base: jnp.exp(base * ppl.sample("h", dist.Normal())),
    lambda ppl, base: jnp.where((h := ppl.sample("h", dist.Normal())) < 0, h + 5, h) + base,
]
HANDLERS = [lambda: ExitStack()] * 6 + [
    lambda: handlers.mask(mask=np.arange(N_ROWS) != 2),
    lambda: handlers.scale(scale=0.5),
    lambda: handlers.condition(data={"z": np.arange(N_ROWS) % 3}),
    lambda: handlers.do(data={"z": jnp.arange(N_ROWS) % 2}),
    lambda: handlers.scope(prefix="part", divider="."),
    lambda: handlers.uncondition(),
]


def random_program(seed):
    rng = np.random.default_rng(seed)

    def any_of(choices):
        return choices[rng.integers(len(choices))]

    # Each program is odd in about two places, so that many are read.
    rows = [
        [any_of(each) if rng.random() < 0.4 else each[0] for each in (LOOKUPS, TABLES, INDICES)] for _ in "zx"
    ]
    prior, value, handler = map(any_of, (PRIORS, VALUES, HANDLERS))
    base = rng.uniform(0.5, 2, (N_GROUPS, 3))

    def row(which, table, index):
        lookup, part, changed = rows[which]
        return lookup(part(table), changed(index))

    def program(ppl, g, x):
        shares = ppl.sample("shares", dist.Dirichlet(prior(ppl, base)).to_event(1))
        words = ppl.sample("words", dist.Dirichlet(base[::-1]).to_event(1))
        with ppl.plate("row", N_ROWS), handler():
            z = ppl.sample("z", dist.Categorical(row(0, shares, g)))
            ppl.sample("x", dist.Categorical(row(1, words, z)), obs=value(x))

    return program, {"g": rng.integers(-(rng.random() < 0.2), 3, N_ROWS), "x": rng.integers(3, size=N_ROWS)}


def is_read_right(seed):
    program, data = random_program(seed)
    try:
        structure = read_structure(program, data)
    except ValueError:
        return False
    rng = np.random.default_rng(seed)
    values = {table.name: rng.dirichlet(np.ones(3), table.rows) for table in structure.tables}
    values |= {"h": np.array(0.7 if structure.hypers and structure.hypers[0].conjugate else -0.7)}
    hidden = {draw.name: rng.integers(3, size=N_ROWS) for draw in structure.hidden}
    kept = {
        d.name: hidden[d.name] if d.size == N_ROWS else np.delete(hidden[d.name], 2) for d in structure.hidden
    }
    with jax.enable_x64():
        arrays, point = (jax.tree.map(jnp.asarray, each) for each in (data, values | hidden))
        expected = float(log_density(program, (numpyro,), arrays, point)[0])
    ours = structure.log_density(as_tables(structure.unknowns, values) | kept)
    assert ours == pytest.approx(expected, rel=1e-9), seed
    return True


@pytest.mark.parametrize("first", range(0, 120, 30))
def test_a_random_program_has_numpyros_density_or_is_refused(first):
    assert sum(map(is_read_right, range(first, first + 30))) >= 8


def picking(row):
    def program(ppl, g):
        t = ppl.sample("t", dist.Dirichlet(np.ones((3, 2))).to_event(1))
        ppl.sample("x", dist.Categorical(row(t, g)), obs=np.zeros(2, int))

    return program


@pytest.mark.parametrize("g", [-1, 2])
def test_an_index_is_checked_against_the_slice_that_it_indexes(g):
    with pytest.raises(ValueError, match=f"rows of 't', must be whole numbers from 0 to 1; found {g}"):
        read_structure(picking(lambda t, g: t[1:][g]), {"g": [0, g]})


def test_a_clipped_index_reads_the_slices_last_row():
    structure = read_structure(picking(lambda t, g: jnp.take(t[:2], g, axis=0, mode="clip")), {"g": [-1, 2]})
    assert structure.draws[0].picks[0].values.tolist() == [0, 1]


def test_a_users_own_where_is_kept():
    def program(ppl, x):
        variance = ppl.sample("variance", dist.InverseGamma(1.0, 1.0))
        mean = ppl.sample("mean", dist.Normal(0.0, jnp.sqrt(variance)))
        ppl.sample("x", dist.Normal(mean, jnp.sqrt(variance)), obs=jnp.where(x < 0, x + 5, x))

    assert read_structure(program, {"x": [-1.5, 2.0]}).draws[0].observed.tolist() == [3.5, 2.0]


def test_groups_numbered_from_one_are_refused_in_any_program():
    def program(ppl, group, y):
        mean = ppl.sample("mean", dist.Cauchy().expand([2]).to_event())
        ppl.sample("y", dist.Normal(mean[group], 1.0), obs=y)

    with pytest.raises(ValueError, match=r"'group', which numbers the rows of 'mean'.*found 2"):
        zoo.infer(program, {"group": [1, 2], "y": [0.0, 1.0]}, "nuts")


def coin(prior):
    def program(ppl, flips, heads=1.0):
        ppl.sample(
            "flips",
            ppl.distributions.Bernoulli(ppl.sample("p", ppl.distributions.Beta(heads, 1.0))),
            obs=flips,
        )

    def edited(ppl, flips, heads=1.0):
        ppl.sample(
            "flips",
            ppl.distributions.Bernoulli(ppl.sample("p", ppl.distributions.Beta(100.0, 1.0))),
            obs=flips,
        )

    return edited if prior == 100 else program


def test_a_program_that_is_edited_in_place_is_read_again():
    program = coin(1)

    def heads():
        return read_structure(program, {"flips": [0, 1]}).tables[0].prior[1]

    assert heads() == 1
    program.__defaults__ = (7.0,)
    assert heads() == 7
    program.__code__ = coin(100).__code__  # As IPython's autoreload does.
    assert heads() == 100
    with handlers.scale(scale=2.0), pytest.raises(UnsupportedProgram, match="scaled"):
        heads()


@pytest.mark.parametrize("engine", ["numpyro", pytest.param("pyro", marks=needs_pyro)])
def test_a_subsampled_plate_gives_every_row_its_own_posterior(engine):
    def program(ppl, y):
        dist = ppl.distributions
        with ppl.plate("row", 20, subsample_size=5) as rows:
            ppl.sample("y", dist.Normal(ppl.sample("mean", dist.Normal(0.0, 10.0)), 0.5), obs=y[rows])

    y = np.arange(20.0) - 10
    tree = zoo.infer(program, {"y": y}, zoo.SVI(max_epochs=10, engine=engine), chains=1, seed=0)
    np.testing.assert_allclose(tree["posterior/mean"].mean(["chain", "draw"]), y, atol=0.4)


def test_a_program_may_take_sizes_and_masks_from_its_data():
    def program(g, y):
        numpyro.sample("unused", dist.Dirichlet(jnp.ones(len(np.unique(g)))))
        t = numpyro.sample(
            "t", dist.Dirichlet(1 + jnp.zeros((g.max() + 1, int(np.nanmax(y)) + 1))).to_event(1)
        )
        with numpyro.plate("row", len(y)), handlers.mask(mask=~np.isnan(y)):
            numpyro.sample("y", dist.Categorical(t[g]), obs=np.nan_to_num(y).astype(int))

    def regression(g, y):
        mean = numpyro.sample("mean", dist.Normal(jnp.zeros(g.max() + 1), 100.0).to_event(1))
        seen = ~np.isnan(y)
        numpyro.sample("y", dist.Normal(mean[g[seen]], 0.1), obs=y[seen])

    data = {"g": [0, 0, 1, 1], "y": [0, np.nan, 2, 2]}
    tree = zoo.infer(program, data, "exact")
    np.testing.assert_allclose(tree["posterior_mean/t"][0], [[0.5, 0.25, 0.25], [0.2, 0.2, 0.6]], rtol=1e-6)
    for method in ("svi", zoo.NUTS(100, 100)):
        tree = zoo.infer(regression, data, method, chains=1, seed=0)
        np.testing.assert_allclose(tree["posterior/mean"].mean(["chain", "draw"]), [0, 2], atol=0.06)


def walk(y):
    def step(last, seen):
        level = numpyro.sample("level", dist.Normal(last, 1.0))
        numpyro.sample("y", dist.Normal(level, 1.0), obs=seen)
        return level, None

    scan(step, 0.0, y)


@pytest.mark.parametrize("method", ["nuts", zoo.Gibbs(draws=500, thin=2)])
def test_a_continuous_unknown_may_stand_inside_scan(method):
    y, steps = np.array([1.0, 3.0, 2.0]), np.eye(3) - np.eye(3, k=-1)
    tree = zoo.infer(walk, {"y": y}, method, chains=2, seed=0)
    expected = np.linalg.solve(steps.T @ steps + np.eye(3), y)
    np.testing.assert_allclose(tree["posterior/level"].mean(["chain", "draw"]), expected, atol=0.1)


@pytest.mark.parametrize("method", ["gibbs", "svi", "exact"])
def test_a_coin_needs_no_plate(method):
    def program(y):
        numpyro.sample("y", dist.Binomial(10, numpyro.sample("p", dist.Beta(1.0, 1.0))), obs=y)

    assert float(zoo.infer(program, {"y": 7}, method)["posterior_mean/p"].mean()) == pytest.approx(8 / 12)


@pytest.mark.parametrize("method", ["gibbs", "svi", "exact"])
def test_a_table_may_have_a_row_to_spare(method):
    def program(ppl, x):
        t = ppl.sample("t", dist.Dirichlet(np.array([[1.0, 1], [1, 1], [1, 3]])).to_event(1))
        with ppl.plate("row", len(x)):
            ppl.sample("x", dist.Categorical(t[ppl.sample("z", dist.Bernoulli(0.0))]), obs=x)

    means = zoo.infer(program, {"x": [0, 0]}, method, seed=0)["posterior_mean/t"][0, :, 0]
    np.testing.assert_allclose(means, [0.75, 0.5, 0.25], atol=1e-3)


def pyro_coin(flips, heads=1.0):
    import pyro

    p = pyro.sample("p", pyro.distributions.Beta(heads, 1.0))
    pyro.sample("flips", pyro.distributions.Bernoulli(p).expand(flips.shape).to_event(1), obs=flips)


@needs_pyro
def test_a_pyro_program_is_known_however_it_is_wrapped():
    import pyro
    import torch

    class Coin:
        def model(self, flips):
            pyro_coin(flips)

    data = {"flips": np.array([1] * 29 + [0] * 9)}
    for program in (pyro.infer.config_enumerate(pyro_coin), partial(pyro_coin, heads=1.0), Coin().model):
        assert [table.name for table in Problem(program, data).structure.tables] == ["p"]
    for flips in (data["flips"], torch.tensor(data["flips"], dtype=torch.float32)):
        tree = zoo.infer(
            Coin().model, {"flips": flips}, zoo.SVI(engine="pyro", max_epochs=8), chains=1, seed=0
        )
        assert float(tree["posterior/p"].mean()) == pytest.approx(0.75, abs=0.04)

    design = torch.ones(2, 2)

    def with_float32():
        pyro.factor(
            "y", (design @ pyro.sample("b", pyro.distributions.Normal(0, 1).expand([2]).to_event())).sum()
        )

    tree = zoo.infer(with_float32, {}, zoo.SVI(engine="pyro", max_epochs=8), chains=1, seed=0)
    assert float(tree["posterior/b"].mean()) == pytest.approx(2, abs=0.25)


def test_whatever_the_density_depends_on_is_part_of_a_runs_identity(tmp_path):
    def by_covariates(ppl, x, w):
        beta = ppl.sample("beta", dist.Normal().expand([2, 3]).to_event())
        shares = ppl.sample("shares", dist.Dirichlet(jnp.exp(x @ beta)).to_event(1))
        ppl.sample("w", dist.Categorical(shares), obs=w)

    data, method = {"x": np.eye(2), "w": [0, 2]}, zoo.Gibbs(1, 2, 1)
    first = zoo.infer(by_covariates, data, method, chains=1, checkpoint=tmp_path)
    other = data | {"x": 2 * np.eye(2)}
    with pytest.raises(ValueError, match="differs in its model or data"):
        zoo.infer(by_covariates, other, method, chains=1, checkpoint=tmp_path)
    with pytest.raises(ValueError, match="in its model or data"):
        zoo.infer(by_covariates, other, zoo.Gibbs(1, 4, 1), chains=1, extends=first)

    def general(y, prior="Normal", scale=1.0, settings=None):
        mean = numpyro.sample("mean", getattr(dist, prior)(0.0, scale))
        numpyro.sample("y", dist.Normal(mean + (settings or {}).get("shift", 0), 1.0), obs=y)

    def crossed(x, swap=False):
        tables = [numpyro.sample(name, dist.Beta(1.0, 1.0)) for name in "ab"]
        for name, table, seen in zip("xy", tables[:: -1 if swap else 1], (x, 1 - x), strict=True):
            numpyro.sample(name, dist.Bernoulli(table), obs=seen)

    edits = [{}, {}, {"prior": "Cauchy"}, {"scale": 2.0}, {"settings": {"shift": 1}}]
    problems = [Problem(partial(general, **edit), {"y": [1.0]}) for edit in edits]
    problems += [Problem(crossed, {"x": [1], "swap": swap}) for swap in (False, True)]
    assert len({problem.digest for problem in problems}) == len(problems) - 1


def test_the_result_keeps_its_own_copy_of_the_data():
    flips = np.array([0, 1])
    tree = zoo.infer(coin(1), {"flips": flips}, "exact")
    flips[:] = 1
    assert tree["observed_data/flips"].values.tolist() == [0, 1]
