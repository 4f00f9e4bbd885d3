"""A factor graph has the program's density, however it is spelled, and marks just what is conjugate."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.contrib.control_flow import cond, scan
from numpyro.handlers import mask, scale

from inference.reading import Problem
from inference.structure import UnsupportedProgram

RNG = np.random.default_rng(0)
N, K = 6, 3
Y, X = RNG.normal(size=N), RNG.normal(size=(N, 2))
COUNTS, GROUP = RNG.poisson(3, N), np.array([0, 1, 1, 2, 0, 2])
SEEN = np.array([True, True, False, True, False, True])


def labels(size=N):
    weights = sample("weights", dist.Dirichlet(np.ones(K)))
    with plate("row", size):
        return sample("z", dist.Categorical(weights))


def real(name, *shape):
    return sample(name, dist.Normal(0.0, 1.0).expand(shape))


def with_mean(mean_of):
    return lambda: sample("y", dist.Normal(mean_of(labels(), real("b", K, 2)), 1.0), obs=Y)


MEANS = {
    "a product with covariates": lambda z, b: (b[z] * X).sum(-1),
    "einsum": lambda z, b: jnp.einsum("nd,nd->n", b[z], X),
    "one hot": lambda z, b: jax.nn.one_hot(z, K) @ b[:, 0],
    "take along an axis": lambda z, b: jnp.take_along_axis(X @ b.T, z[:, None], 1)[:, 0],
    "a comparison": lambda z, b: jnp.where(z == 1, b[0, 0], b[1, 1] * z),
    "select": lambda z, b: jnp.select([z == 0, z == 1], [b[0, 0], b[1, 0]], 2.0),
    "a group's label": lambda z, b: b[z[GROUP], 1],
    "a label of a label": lambda z, b: b[z[z], 1],
    "the last row's label": lambda z, b: b[jnp.roll(z, 1), 0] + b[z, 1],
    "reversed": lambda z, b: b[::-1, 0][z[::-1]],
    "padded": lambda z, b: jnp.pad(b[z[1:], 0], (1, 0)),
    "flattened": lambda z, b: b.T.ravel()[z + K],
    "stacked": lambda z, b: jnp.stack([b[0, 0], b[1, 1], 0.0])[z],
    "tiled and repeated": lambda z, b: jnp.tile(b[z[:3], 0], 2) + jnp.repeat(b[z[:2], 1], 3),
    "softplus": lambda z, b: jax.nn.softplus(b[z, 0]),
    "logsumexp": lambda z, b: jax.nn.logsumexp(b[z] * X, -1),
    "cumsum": lambda z, b: jnp.cumsum(b[z], -1)[:, 1],
    "vmap": lambda z, b: jax.vmap(lambda k, x: b[k] @ x)(z, X),
    "a guarded index": lambda z, b: jnp.where(z < 2, b[:2, 0][z], 0.0),
    "a switch": lambda z, b: jax.lax.switch(z[0], [lambda: b[0, 0], lambda: b[1, 1], lambda: 0.0]) + Y,
    "split": lambda z, b: jnp.split(b[z], 2, -1)[1][:, 0],
}


def covariances():
    root = real("root", K, 2, 2)
    z = labels()
    sample("y", dist.MultivariateNormal(real("loc", K, 2)[z], (root @ root.mT + np.eye(2))[z]), obs=X)


def precisions():
    root = real("root", K, 2, 2)
    sample("y", dist.MultivariateNormal(0.0, precision_matrix=(root @ root.mT + np.eye(2))[labels()]), obs=X)


def logits():
    sample("y", dist.Categorical(logits=real("b", K, 4)[labels()]), obs=GROUP)


def bags():
    topics = sample("topics", dist.Dirichlet(np.ones((K, 2))))
    counts = np.stack([COUNTS, COUNTS[::-1]], -1)
    sample("y", dist.Multinomial(counts.sum(-1), topics[labels()]), obs=counts)


def exposures():
    rate = sample("rate", dist.Gamma(2.0, 1.0).expand([K]))
    with scale(scale=0.5), mask(mask=SEEN):
        sample("y", dist.Poisson(rate[labels()] * np.exp(Y)), obs=COUNTS)


def rate_used_twice():
    rate = sample("rate", dist.Gamma(2.0, 1.0).expand([K]))
    z = labels()
    sample("counts", dist.Poisson(rate[z]), obs=COUNTS)
    sample("y", dist.Normal(rate[z], 1.0), obs=Y)


def rates_multiplied():
    first, second = (sample(name, dist.Gamma(2.0, 1.0)) for name in ("first", "second"))
    sample("y", dist.Poisson(first * second), obs=COUNTS)


def rows_reversed():
    topics = sample("topics", dist.Dirichlet(np.ones((K, K))))
    sample("y", dist.Categorical(topics[labels(), ::-1]), obs=GROUP)


def half_a_chance():
    sample("y", dist.Bernoulli(sample("chance", dist.Beta(2.0, 2.0)) / 2), obs=SEEN * 1)


def masked_by_a_draw():
    chance = sample("chance", dist.Beta(2.0, 2.0))
    sample("y", dist.Bernoulli(chance).mask(labels() == 1), obs=SEEN * 1)


def a_computed_row_beside_a_table():
    topics, common = sample("topics", dist.Dirichlet(np.ones((K, K)))), jax.nn.softmax(real("b", K))
    z = labels()
    sample("y", dist.Categorical(jnp.where((z == 0)[:, None], common, topics[z])), obs=GROUP)


def a_prior_picked_by_a_draw():
    chance = sample("chance", dist.Beta(labels() + 1.0, 2.0))
    sample("y", dist.Bernoulli(chance), obs=SEEN * 1)


def gaps():
    weights = sample("weights", dist.Dirichlet(np.ones(K)))
    with plate("row", N):
        z = sample("z", dist.Categorical(weights), obs=GROUP, obs_mask=SEEN)
    sample("y", dist.Normal(real("b", K)[z], 1.0), obs=Y)


def chain(step_of, first=0, **options):
    def program():
        moves, b = sample("moves", dist.Dirichlet(np.ones((K, K)))), real("b", K)

        def step(carry, x):
            return step_of(
                carry, x[1], moves, lambda z, shift=0.0: sample("y", dist.Normal(b[z] + shift), obs=x[0])
            )

        scan(step, first, (Y, SEEN), **options)

    return program


def plain_step(previous, _, moves, emit):
    emit(z := sample("z", dist.Categorical(moves[previous])))
    return z, None


def second_order_step(carry, _, moves, emit):
    emit(z := sample("z", dist.Categorical(moves[(carry[0] + carry[1]) % K])))
    return (carry[1], z), None


def skipping_step(previous, is_seen, moves, emit):
    with mask(mask=is_seen):
        emit(z := sample("z", dist.Categorical(moves[previous])))
    return jnp.where(is_seen, z, previous), None


def drifting_step(carry, _, moves, emit):
    level = 0.5 * carry[1] + sample("shock", dist.Normal())
    emit(z := sample("z", dist.Categorical(moves[carry[0]])), level)
    return (z, level), None


def random_walk():
    spread = sample("spread", dist.HalfNormal(1.0))

    def step(level, y):
        level = sample("level", dist.Normal(level, spread))
        return level, sample("y", dist.Normal(level), obs=y)

    scan(step, 0.0, Y)


def branches():
    b = real("b", 2)
    is_high = sample("z", dist.Bernoulli(0.3))
    mean = cond(is_high == 1, lambda _: b[0] + 2, lambda _: b[1], None)
    sample("y", dist.Normal(mean), obs=Y)


def a_moving_support():
    top = sample("top", dist.Gamma(2.0, 1.0).expand([K]))
    sample("y", dist.Uniform(-4.0, 4.0 + top[labels()]), obs=Y)


def a_summed_factor():
    numpyro.factor("y", -(((real("b", K)[labels(30)] - 1) ** 2).sum()))


def unbounded_counts():
    sample("y", dist.Binomial(sample("n", dist.Poisson(3.0).expand([N])) + COUNTS, 0.5), obs=COUNTS)


def sorted_labels():
    sample("y", dist.Normal(jnp.sort(labels()), 1.0), obs=Y)


PROGRAMS = {name: (with_mean(mean), "weights") for name, mean in MEANS.items()} | {
    "covariances": (covariances, "weights"),
    "precisions": (precisions, "weights"),
    "logits": (logits, "weights"),
    "bags": (bags, "topics weights"),
    "exposures": (exposures, "rate"),
    "a rate used twice": (rate_used_twice, "weights"),
    "rates multiplied": (rates_multiplied, ""),
    "rows reversed": (rows_reversed, "weights"),
    "half a chance": (half_a_chance, ""),
    "masked by a draw": (masked_by_a_draw, "chance weights"),
    "a computed row beside a table": (a_computed_row_beside_a_table, "topics weights"),
    "a prior picked by a draw": (a_prior_picked_by_a_draw, "weights"),
    "gaps": (gaps, "weights"),
    "a chain": (chain(plain_step), "moves"),
    "a chain backwards": (chain(plain_step, reverse=True), "moves"),
    "a second-order chain": (chain(second_order_step, (0, 0), history=2), "moves"),
    "a chain that skips steps": (chain(skipping_step), "moves"),
    "a chain with a drift": (chain(drifting_step, (0, 0.0)), "moves"),
    "a random walk": (random_walk, ""),
    "branches": (branches, ""),
    "a moving support": (a_moving_support, "weights"),
    "a summed factor": (a_summed_factor, "weights"),
}


def assert_same_density(problem):
    graph, density = problem.factors, problem.density
    for seed in range(2):
        values = density.random_values(seed)
        terms = density.at(values, list(density.named("unknown", "hidden", "observed", "factor")))
        expected = sum(each.sum() for each in terms.values())
        assert np.isfinite(expected)
        assert graph.log_joint(values, graph.joined(values)) == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_keeps_its_density_and_what_is_conjugate_is_marked(name):
    program, conjugates = PROGRAMS[name]
    problem = Problem(program, {})
    graph = problem.factors
    assert_same_density(problem)
    assert not graph.tangled
    assert sorted(graph.conjugates) == conjugates.split()
    values = problem.density.random_values(5)
    with jax.enable_x64():
        in_jax = jax.jit(lambda values: [each.table(values, jnp) for each in graph.factors])(values)
    for factor, table in zip(graph.factors, in_jax, strict=True):
        np.testing.assert_allclose(table, factor.table(values), rtol=1e-10, atol=1e-12)
        # What the links leave out does not move with the conjugate sites.
        linked = factor.unlinked(values).ravel() + sum(
            link
            @ graph.conjugates[site].family.natural(graph.conjugates[site].as_table(values[site])).ravel()
            for site, link in factor.links.items()
        )
        np.testing.assert_allclose(linked, factor.table(values).ravel(), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("program", "site"), [(unbounded_counts, "n"), (sorted_labels, "z")])
def test_what_no_table_holds_is_kept_whole(program, site):
    problem = Problem(program, {})
    assert list(problem.factors.tangled) == [site]
    assert_same_density(problem)


def test_the_turns_of_a_loop_are_one_factor():
    def program():
        moves, b, z = sample("moves", dist.Dirichlet(np.ones((K, K)))), real("b", K), 0
        for t in range(N):
            z = sample(f"z_{t}", dist.Categorical(moves[z]))
            sample(f"y_{t}", dist.Normal(b[z]), obs=Y[t])

    assert sorted(len(each.key) for each in Problem(program, {}).factors.factors) == [1, N - 1, N]


def test_tables_follow_the_distinct_words_and_never_tokens_by_words():
    def program(word):
        topics = jax.nn.softmax(real("b", K + 1, 50_000))
        common = sample("common", dist.Bernoulli(0.2).expand(word.shape))
        sample("word", dist.Categorical(topics[jnp.where(common, K, labels(len(word)))]), obs=word)

    word = RNG.integers(100, size=200_000)
    assert Problem(program, {"word": word}).factors.factors[-1].shape == (100, 2 * K)


def test_an_impossible_place_spoils_no_gradient():
    def program():
        rate = jnp.exp(real("b"))
        sample("y", dist.Poisson(rate * sample("z", dist.Bernoulli(0.5).expand([2]))), obs=np.array([0, 3]))

    factor = Problem(program, {}).factors.factors[-1]
    counts = factor.counts(np.array([0, 1]))
    with jax.enable_x64():
        slope = jax.grad(lambda b: jnp.where(counts > 0, factor.table({"b": b}, jnp), 0).sum())(0.0)
    assert slope == pytest.approx(3 - 1)


def test_an_index_out_of_range_is_refused_inside_a_scan():
    def program(group):
        b = real("b", K)
        scan(lambda z, g: (sample("z", dist.Bernoulli(logits=b[g] + z)), None), 0, group)

    with pytest.raises(ValueError, match=r"rows of 'b'.* from 0 to 2; found 3"):
        _ = Problem(program, {"group": GROUP + 1}).factors


def test_a_table_of_tokens_by_words_is_refused_before_it_is_made():
    def program(x, word):
        logits = real("b", K, 20_000)[labels(len(x))] * x[:, None]
        sample("word", dist.Categorical(logits=logits), obs=word)

    with pytest.raises(UnsupportedProgram, match=r"'word'.* numbers"):
        _ = Problem(program, {"x": RNG.normal(size=20_000), "word": np.arange(20_000)}).factors
