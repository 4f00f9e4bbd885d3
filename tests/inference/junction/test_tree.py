import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

from inference.junction.families import Families, Tables
from inference.junction.plan import NO_NODE
from inference.junction.tree import JunctionTree, TooLarge
from tests.inference.junction.brute_force import full_joint, margin, observe, random_network, random_rows


def problem(seed, n_rows):
    """Every third one has its rows scaled so unevenly that it must be answered in logs."""
    rng = np.random.default_rng(seed)
    families, arrays = random_network(rng, normalised=False)
    rows, joint, tables = (
        random_rows(rng, families, n_rows),
        full_joint(families, arrays),
        families.pack(arrays),
    )
    if seed % 3 == 0:
        shrink = 1e-280 if len(families) == 1 else 1e-200
        tables = Tables(tables.values * shrink, tables.log_scale - len(families) * math.log(shrink))
    return rng, families, tables, rows, [observe(joint, row) for row in rows]


@pytest.mark.parametrize("n_rows", [1, 3, 65])
def test_probabilities_marginals_and_counts_agree_with_brute_force(n_rows):
    for seed in range(200 if n_rows < 10 else 40):
        rng, families, tables, rows, joints = problem(seed, n_rows)
        tree, weights = JunctionTree(families), rng.random(n_rows)
        totals = np.array([joint.sum() for joint in joints])
        possible = totals > 0
        posteriors = [joint / (total or 1) for joint, total in zip(joints, totals, strict=True)]
        assert_allclose(np.exp(tree.log_probability(tables, rows)), totals, rtol=1e-9)

        nodes = rng.permutation(len(families))[: rng.integers(1, len(families) + 1)]
        expected = np.array([np.concatenate([margin(each, [node]) for node in nodes]) for each in posteriors])
        assert_allclose(tree.marginals(tables, rows, nodes)[1].T[possible], expected[possible], atol=1e-10)

        mixture = sum(weight * each for weight, each in zip(weights, posteriors, strict=True))
        counts = tree.expected_counts(tables, rows, weights)[1]
        for node, family in enumerate(families.members):
            assert_allclose(families.table(counts, node), margin(mixture, family), atol=1e-9)


def test_the_random_networks_include_products_of_small_messages():
    plans = [JunctionTree(problem(seed, 1)[1]).plan for seed in range(40)]
    assert sum((plan.node[:-1] == NO_NODE).any() for plan in plans) >= 3


def test_best_states_and_joint_posteriors_agree_with_brute_force():
    for seed in range(200):
        rng, families, tables, rows, joints = problem(seed, 3)
        some = rng.permutation(len(families))[: rng.integers(1, 4)].tolist()
        for last in ([], some):
            nodes = last or range(len(families))
            log_best, filled = JunctionTree(families, last=last).most_probable(tables, rows)
            for joint, log_found, row in zip(joints, log_best, filled, strict=True):
                scores = margin(joint, nodes)
                assert_allclose(np.exp(log_found), scores.max(), rtol=1e-9)
                assert_allclose(scores[tuple(row[nodes])], scores.max(), rtol=1e-9)
        if joints[0].any():
            tree = JunctionTree(families, last=some, together=True)
            seen = tuple(slice(None) if state < 0 else [state] for state in rows[0, tree.last])
            found = tree.joint(tables, rows[:1])[1]
            assert_allclose(
                found.ravel(), margin(joints[0], tree.last)[seen].ravel() / joints[0].sum(), atol=1e-10
            )


@pytest.mark.parametrize("seed", range(12))
def test_gaps_are_drawn_jointly_from_their_posterior(seed):
    rng, families, tables, rows, joints = problem(seed, 4)
    n_draws = 20_000
    filled = JunctionTree(families).draw(tables, np.tile(rows, (n_draws, 1)), rng)[1]
    for i, joint in enumerate(joints):
        if not joint.any():
            assert (filled[i::4] == rows[i]).all()
            continue
        counts = np.bincount(np.ravel_multi_index(filled[i::4].T, joint.shape), minlength=joint.size)
        expected = n_draws * joint.ravel() / joint.sum()
        assert not counts[expected == 0].any()
        common = expected > 10
        pooled = [np.append(each[common], each[~common].sum() + 10) for each in (counts, expected)]
        assert chisquare(*pooled).pvalue > 1e-4


def test_threads_can_share_a_tree_and_a_prepared_batch():
    rng = np.random.default_rng(0)
    families, arrays = random_network(rng, 9)
    tree, tables = JunctionTree(families), families.pack(arrays)
    batch = tree.prepare(random_rows(rng, families, 2000))
    with ThreadPoolExecutor(2) as pool:
        for counts in pool.map(lambda _: tree.expected_counts(tables, batch)[1], range(6)):
            assert_array_equal(counts, tree.expected_counts(tables, batch.rows)[1])


def test_bad_arrays_are_refused_before_a_pass():
    families = Families([2, 3], [[], [0]])
    tree, tables, row = JunctionTree(families), families.pack(np.ones(8)), np.array([[0, -1]])
    for rows in ([[2, 0]], [[0, -2]], [[2**32, 0]], [[0]], [[0.0, 1.0]]):
        with pytest.raises(ValueError, match=r"[Rr]ow"):
            tree.log_probability(tables, np.array(rows))
    for values in (np.ones(7), np.full(8, np.nan), -np.ones(8), [np.ones(2), np.ones((3, 2))]):
        with pytest.raises(ValueError, match=r"[Tt]ables"):
            families.pack(values)
    with pytest.raises(ValueError, match="one for each row"):
        tree.expected_counts(tables, row, np.ones(2))
    with pytest.raises(ValueError, match="given"):
        JunctionTree(families, given=[1]).log_probability(tables, row)
    with pytest.raises(ValueError, match="leaves out"):
        JunctionTree(families, nodes=[0]).marginals(tables, row)
    with pytest.raises(ValueError, match="distinct other nodes"):
        Families([2, 2], [[2], []])


def test_no_rows_give_no_counts():
    families = Families([2, 3], [[], [0]])
    found = JunctionTree(families).expected_counts(families.pack(np.ones(8)), np.empty((0, 2), int))
    assert (found[0].shape, found[1].tolist()) == ((0,), [0] * 8)


def test_a_joint_of_too_many_nodes_is_refused():
    with pytest.raises(TooLarge, match="GB"):
        JunctionTree(Families([2] * 70, [[]] * 70), last=range(70), together=True)
