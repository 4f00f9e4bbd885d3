import numpy as np
import pytest
from scipy import stats

import ppl_models as zoo
from inference.structure.estimates import LazyEstimate
from inference.structure.families import DIRICHLET


@pytest.mark.parametrize("shape", [0.001, 0.05, 0.5, 0.99, 1.0, 7.0])
@pytest.mark.parametrize("order", ["C", "F"])
def test_dirichlet_draws_have_beta_marginals(shape, order):
    posterior = np.array(np.tile([shape, 0.3, 2.0], (100_000, 1)), order=order)
    draws = DIRICHLET.draw_table(np.random.default_rng(0), posterior)
    marginal = stats.beta(shape, 2.3)
    edges = np.unique([0, *marginal.ppf([0.1, 0.3, 0.5, 0.7, 0.9, 0.95, 0.99, 0.999]).clip(1e-30), 1])
    observed = np.histogram(draws[:, 0], edges)[0]
    assert stats.chisquare(observed, len(draws) * np.diff(marginal.cdf(edges))).pvalue > 1e-3


def test_a_row_whose_gammas_all_underflow_still_sums_to_one():
    draws = DIRICHLET.draw_table(np.random.default_rng(0), np.full((3000, 3), 1e-8))
    np.testing.assert_allclose(draws.sum(axis=1), 1, rtol=1e-6)
    assert stats.chisquare(np.bincount(draws.argmax(axis=1))).pvalue > 1e-3


@pytest.mark.parametrize("eta", [0.3, np.linspace(0.1, 2, 7)])
def test_a_lazy_mean_has_the_cells_of_the_whole_one(eta):
    table = zoo.LDA(3, eta=eta).structure(zoo.Corpus.from_counts(np.ones((2, 7), int))).tables[1]
    counts = np.random.default_rng(0).gamma(0.5, size=table.shape)
    lazy, mean = LazyEstimate(table, counts), DIRICHLET.mean(table.prior + counts)
    for index in [(slice(None),) * 2, (np.array([[2], [0]]), np.array([6, 1, 1]))]:
        np.testing.assert_allclose(lazy.natural_at(index), np.log(mean[index]))
    np.testing.assert_allclose(lazy.dense(), mean)
