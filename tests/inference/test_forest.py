"""Sums over a forest against brute force, and against the forward algorithm in logs."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from inference.structure.factors import Factor
from inference.structure.graph import UnsupportedProgram
from inference.summing import buckets, chains, forest, forward_backward
from inference.summing.doubles import exponentiate
from inference.summing.forest import Forest
from tests.exact import MOST_ERRORS
from tests.mutants import mutant


def factor(scope, sizes, key=None, site="y"):
    scope = np.asarray(scope, np.int32).reshape(len(scope), len(sizes))
    key = np.zeros(len(scope), np.int32) if key is None else np.asarray(key, np.int32)
    origin = np.stack([0 * key, np.arange(len(key))], 1)
    return Factor((site,), origin, scope, tuple(sizes), key, int(key.max()) + 1, None, frozenset())


def chain(length, size, symbols=None):
    steps = np.arange(length)
    moves = factor(np.stack([steps[:-1], steps[1:]], 1), (size, size))
    return [moves, factor(steps, (size,), steps if symbols is None else symbols)], np.full(length, size)


def random_graph(seed):
    """Odd seeds give chains that run either way through shuffled elements, and even ones any graph."""
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 8)
    if seed % 2:
        n_values, order = np.full(size, rng.integers(1, 5)), rng.permutation(size)
        scopes = [rng.permutation(pair) for pair in itertools.pairwise(order) if rng.random() < 0.8]
        scopes += [rng.choice(size, rng.integers(2)) for _ in range(size + 2)]
    else:
        n_values = rng.integers(1, 4, size)
        scopes = [rng.choice(size, rng.integers(min(size, 3) + 1), replace=False) for _ in range(size + 2)]
    factors = []
    for sizes in sorted({tuple(n_values[scope].tolist()) for scope in scopes}):
        alike = [scope for scope in scopes if tuple(n_values[scope]) == sizes]
        factors.append(factor(alike, sizes, rng.integers(2, size=len(alike))))
    spread, gaps = rng.choice([1, 1, 400]), rng.choice([0, 0.15])
    tables = [
        np.where(rng.random(f.shape) < gaps, -np.inf, spread * rng.normal(size=f.shape)) for f in factors
    ]
    return factors, n_values, tables


def every_value(factors, n_values, tables):
    is_read = np.isin(np.arange(len(n_values)), np.concatenate([f.scope.ravel() for f in factors]))
    values = np.array(list(np.ndindex(*np.where(is_read, n_values, 1))))
    places = [f.key * f.shape[1] + values[:, f.scope] @ f.strides for f in factors]
    return (
        values,
        places,
        sum(table.ravel()[at].sum(1) for table, at in zip(tables, places, strict=False)),
        is_read,
    )


@pytest.fixture(params=["scaled", "logs"])
def route(request, monkeypatch):
    monkeypatch.setattr(chains, "FEWEST_ELEMENTS", 1 if request.param == "scaled" else np.inf)
    return request.param


def test_random_graphs_agree_with_brute_force(route):
    for seed in range(400):
        factors, n_values, tables = random_graph(seed)
        values, places, logs, is_read = every_value(factors, n_values, tables)
        sums = Forest(factors, n_values)
        total, counts = sums.expected_counts(tables)
        assert total == pytest.approx(logsumexp(logs), abs=1e-9), seed
        assert np.array_equal(sums.tree_of >= 0, is_read)
        if total == -np.inf:
            continue
        chances = np.exp(logs - total)
        for found, at in zip(counts, places, strict=False):
            expected = np.bincount(at.ravel(), chances.repeat(at.shape[1]), found.size)
            np.testing.assert_allclose(found.ravel(), expected, atol=1e-9)
        marginals = np.einsum("j,jek->ek", chances, np.eye(n_values.max())[values]) * is_read[:, None]
        np.testing.assert_allclose(sums.marginals(tables), marginals, atol=1e-9)
        fixed = sum(table[f.key].sum() for f, table in zip(factors, tables, strict=False) if not f.sizes)
        assert sums.log_totals(tables).sum() + fixed == pytest.approx(total)
        start = np.where(is_read, 0, 9)
        best, drawn = sums.most_probable(tables, start), sums.draw(tables, np.uint64(seed), start)
        assert np.all(best[~is_read] == 9)
        assert np.all(drawn[~is_read] == 9)
        assert logs[(values == best * is_read).all(1)] == pytest.approx(logs.max())
        assert chances[(values == drawn * is_read).all(1)] > 1e-9


def draw_errors(n_copies=20_000):
    """The worst error in the joint values' frequencies, over many copies of one short chain."""
    rng = np.random.default_rng(0)
    factors, n_values = chain(3, 3)
    tables = [0.7 * rng.normal(size=f.shape) for f in factors]
    logs = every_value(factors, n_values, tables)[2]
    shifts = 3 * np.arange(n_copies)[:, None, None]
    copies = [factor(np.concatenate(f.scope + shifts), f.sizes, np.tile(f.key, n_copies)) for f in factors]
    drawn = Forest(copies, np.tile(n_values, n_copies)).draw(tables, np.uint64(1), np.zeros(3 * n_copies))
    found, chances = (
        np.bincount(drawn.reshape(-1, 3) @ [9, 3, 1], minlength=27),
        np.exp(logs - logsumexp(logs)),
    )
    return np.max(np.abs(found - n_copies * chances) / np.sqrt(n_copies * chances * (1 - chances)))


def test_draws_have_the_joint_distribution(route):
    assert draw_errors() < MOST_ERRORS


def test_a_draw_that_forgets_its_neighbour_is_caught(route, tmp_path, monkeypatch):
    if route == "scaled":
        wrong = mutant(forward_backward, "else move + value", "else move", tmp_path)
        monkeypatch.setattr(chains, "scaled_pass", wrong.scaled_pass)
    else:
        wrong = mutant(buckets, "stride * hidden[scope[i]]", "0", tmp_path)
        monkeypatch.setattr(forest, "pass_buckets", wrong.pass_buckets)
    assert draw_errors() > MOST_ERRORS


def forward(moves, emitted):
    logs = emitted[0]
    for row in emitted[1:]:
        logs = np.logaddexp.reduce(logs[:, None] + moves, 0) + row
    return logsumexp(logs)


@pytest.mark.parametrize("size", [3, 7, 30])
@pytest.mark.parametrize("is_one_way", [False, True])
def test_long_chains_do_not_underflow(size, is_one_way):
    rng = np.random.default_rng(size)
    moves, emitted = rng.normal(size=(size, size)), rng.normal(size=(3000, size)) - 50
    if is_one_way:
        # The early steps favour the last state by thousands of nats, and the late ones rule it out.
        moves[np.tril_indices(size, -1)] = -np.inf
        emitted[:1500, -1] += 5
        emitted[1500:, 0] += 4
    tables, sums = [moves.reshape(1, -1), emitted], Forest(*chain(3000, size))
    total, (pairs, singles) = sums.expected_counts(tables)
    assert total == pytest.approx(forward(moves, emitted), rel=1e-12)
    np.testing.assert_allclose(singles.sum(1), 1)
    np.testing.assert_allclose(pairs.reshape(size, size).sum(1), singles[:-1].sum(0), atol=1e-8)
    assert np.all(pairs[np.isinf(tables[0])] == 0)


def test_thousands_of_children_may_pull_both_ways():
    tokens = np.arange(1, 4001)
    ties = factor(np.stack([0 * tokens, tokens], 1), (2, 3), tokens > 2000)
    table = np.log([[0.3, 0.3, 0.3, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.3, 0.3, 0.3]])
    sums = Forest([ties], np.array([2, *[3] * 4000]))
    np.testing.assert_allclose(sums.marginals([table])[0], [0.5, 0.5, 0])
    assert sums.log_totals([table]) == pytest.approx([np.log(2) + 2000 * np.log(0.27)])
    assert (sums.depth, sums.is_chain) == (2, False)


def test_blocks_stay_small_where_they_can():
    steps = np.arange(500)
    rows = Forest([factor(np.stack([steps, steps + 500], 1), (2, 5))], np.repeat([2, 5], 500))
    assert (rows.depth, rows.n_trees, rows.most_block_values, rows.is_chain) == (1, 500, 10, False)
    second_order = Forest(
        [factor(np.stack([steps[:-2], steps[1:-1], steps[2:]], 1), (3,) * 3)], np.full(500, 3)
    )
    assert (second_order.most_block_values, second_order.is_chain) == (27, True)
    three = steps[:, None] + [0, 500, 1000]
    moves = factor(np.stack([three[:-1].ravel(), three[1:].ravel()], 1), (2, 2))
    assert Forest([moves, factor(three, (2, 2, 2))], np.full(1500, 2)).most_block_values <= 32


@pytest.mark.parametrize("density", [1, 0.02])
def test_a_large_block_model_is_refused_by_site(density):
    pairs = np.argwhere(np.triu(np.random.default_rng(0).random((300, 300)) < density, 1))
    with pytest.raises(UnsupportedProgram, match=r"'links'.*too many"):
        Forest([factor(np.arange(300), (3,), site="z"), factor(pairs, (3, 3), site="links")], np.full(300, 3))


def test_jax_runs_the_same_kernels(route):
    for seed in range(6):
        factors, n_values, tables = random_graph(seed)
        sums, start = Forest(factors, n_values), np.zeros(len(n_values), np.int32)
        total, counts = sums.expected_counts(tables)
        with jax.enable_x64(True):
            doubled, slopes = jax.jit(jax.value_and_grad(lambda t, s=sums: 2 * s.log_total_in_jax(t)))(tables)
            assert jax.jit(sums.log_total_in_jax)(tables).item() == pytest.approx(total)
            drawn = jax.jit(sums.draw_in_jax)(tables, jnp.uint64(2**63 + seed), start)
        assert doubled.item() == pytest.approx(2 * total)
        for slope, count in zip(slopes, counts, strict=False):
            np.testing.assert_allclose(slope, 2 * count)
        assert np.array_equal(drawn, sums.draw(tables, np.uint64(2**63 + seed), start))


def test_the_exponential_is_as_good_as_numpys():
    logs = np.concatenate([-np.geomspace(1e-9, 699, 10_000), [0, -np.inf, np.nan]])
    found = logs.copy()
    exponentiate(found, len(found))
    np.testing.assert_allclose(found, np.exp(logs), rtol=1e-15)
