import numpy as np
import pytest
from scipy import stats

from ppl_models.topics.sandwich import LeastSquares
from ppl_models.topics.uncertainty import Estimates


def dense(x, weights, cluster, y, contrast):
    """CR2 and the degrees of freedom of Imbens and Kolesár, from their definitions."""
    roots = np.sqrt(weights)
    x, same = x * roots[:, None], cluster[:, None] == cluster
    a, maker = contrast @ np.linalg.pinv(x), np.eye(len(x)) - x @ np.linalg.pinv(x)
    residuals, columns = maker @ (y * roots), []
    for own in (cluster == each for each in np.unique(cluster)):
        values, vectors = np.linalg.eigh(maker[np.ix_(own, own)])
        columns.append(maker[:, own] @ vectors @ (vectors.T @ a[own] / np.sqrt(values)))
    g, plain, pairs = np.transpose(columns), residuals / roots, same & ~np.eye(len(x), dtype=bool)
    shared = max(np.outer(plain, plain)[pairs].mean() / np.mean(plain**2), 0) if pairs.any() else 0
    values = np.linalg.eigvalsh(g.T @ (np.outer(roots, roots) * (np.eye(len(x)) + shared * pairs)) @ g)
    return a @ (y * roots), np.sum((residuals @ g) ** 2), values.sum() ** 2 / np.sum(values**2)


@pytest.mark.parametrize("is_clustered", [True, False])
@pytest.mark.parametrize("spread", [0, 1])
def test_it_equals_the_formulas_with_whole_matrices(is_clustered, spread):
    rng = np.random.default_rng(0)
    cluster = rng.permutation(np.repeat(range(9), [1, 1, 2, 3, 3, 5, 8, 13, 24]))
    x = np.c_[np.ones(60), cluster % 2, 1900 + 30 * rng.normal(size=60)]
    y, weights = rng.normal(size=(60, 3)) + rng.normal(size=(9, 3))[cluster], rng.lognormal(0, spread, 60)
    cluster = cluster if is_clustered else np.arange(60)
    solver = LeastSquares(x, weights, cluster if is_clustered else None)
    contrasts = np.r_[np.eye(3), [[1, 0.5, 1910]]]
    expected = [[dense(x, weights, cluster, own, each) for own in y.T] for each in contrasts]
    found = np.stack([solver.estimates(contrasts, y), *solver.variances(contrasts, y)], axis=-1)
    assert found == pytest.approx(np.array(expected), rel=1e-6)


def test_two_equal_groups_of_equal_clusters_give_students_test_on_the_clusters_means():
    y, cluster = np.random.default_rng(1).normal(size=(40, 1)), np.arange(40) // 5
    solver, contrast = LeastSquares(np.c_[np.ones(40), cluster < 4], np.ones(40), cluster), np.eye(2)[1:]
    test = stats.ttest_ind(*y.reshape(2, 4, 5).mean(axis=2))
    found = Estimates.of(
        lambda each: solver.estimates(contrast, each), solver.variances(contrast, y), [y], [y]
    )
    assert np.ravel(found.ends(0.95)) == pytest.approx(np.array(test.confidence_interval()))


def test_collinear_terms_are_told_from_those_that_are_only_large():
    year = np.linspace(1990, 2020, 50)
    odd = np.arange(50) % 2
    solver = LeastSquares(np.c_[np.ones(50), year, year**2, odd, 1 - odd, np.zeros(50)], np.ones(50))
    assert solver.determines(np.eye(6)).tolist() == [False, True, True, False, False, False]
    assert solver.determines(np.array([[1.0, 2000, 4e6, 1, 0, 0]])).all()


def test_the_three_variances_add_up():
    sampled, draws = (np.full((1, 1), 4.0), np.full((1, 1), np.inf)), np.array([1.0, 2, 6])[:, None, None]
    found = Estimates.of(lambda each: each, sampled, np.array([3.0, 5])[:, None, None], draws)
    assert np.ravel(found.ends(0.9)) == pytest.approx(stats.norm(3, (4 + 7 + 1.5 * 2) ** 0.5).interval(0.9))
