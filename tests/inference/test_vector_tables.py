"""Gaussian vectors, with full or diagonal covariances, from the reader to every back end."""

from dataclasses import replace
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer.util import log_density
from scipy import special, stats

import ppl_models as zoo
from inference.backends.gibbs import blocked
from inference.prediction.forward import simulate
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.structure.families import NORMAL, wishart
from inference.structure.families.vectors import IndependentNormals, Vectors
from inference.structure.families.wishart import NormalInverseWishart
from inference.structure.graph import Structure, UnsupportedProgram, count, draw_tables
from inference.structure.site_values import as_tables
from inference.summing.enumeration import Enumeration
from inference.summing.mixture import MixtureSummation, enumeration
from inference.summing.terms import at_values
from tests.exact import MOST_ERRORS, assert_agrees, errors
from tests.mutants import mutant

X = np.array([[-1.5, -1.0], [1.0, 0.3], [-0.4, 0.5], [0.2, -0.9], [2.1, 1.7], [0.7, 1.1]])
LABELLED = {"x": X, "label": np.array([0, 1, 0, 0, 0, 0]), "known": np.arange(6) < 2}
CENTRE, WEIGHT, DEGREES, SCALE = np.array([-0.3, 0.2]), 0.5, 9.0, np.array([[4.0, 1.5], [1.5, 3.0]])


def mixture(
    prior=lambda dist: dist.InverseWishart(DEGREES, SCALE),
    of_mean=lambda matrix: {"covariance_matrix": matrix / WEIGHT},
    of_row=lambda matrix, z: {"covariance_matrix": matrix[z]},
):
    def program(ppl, x, label=None, known=None):
        dist = ppl.distributions
        weights = ppl.sample("weights", dist.Dirichlet(jnp.ones(2)))
        with ppl.plate("component", 2):
            matrix = ppl.sample("matrix", prior(dist))
            mean = ppl.sample("mean", dist.MultivariateNormal(CENTRE, **of_mean(matrix)))
        with ppl.plate("row", len(x)):
            z = ppl.sample("z", dist.Categorical(weights), obs=label, obs_mask=known)
            ppl.sample("seen", dist.MultivariateNormal(mean[z], **of_row(matrix, z)), obs=x)

    return program


BY_PRECISION = mixture(
    lambda dist: dist.Wishart(DEGREES, np.linalg.inv(SCALE)),
    lambda matrix: {"precision_matrix": WEIGHT * matrix},
    lambda matrix, z: {"precision_matrix": matrix[z]},
)


def diagonal(ppl, x, seen=True, hint="column"):
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(jnp.ones(2)))
    with ppl.plate("component", 2):
        variance = ppl.sample("variance", dist.InverseGamma(4.0, jnp.full(x.shape[1], 2.0)).to_event(1))
        mean = ppl.sample("mean", dist.Normal(-0.3, (variance / WEIGHT) ** 0.5).to_event(1))
    with ppl.plate("row", len(x)):
        z = ppl.sample("z", dist.Categorical(weights))
        cells = dist.Normal(mean[z], variance[z] ** 0.5).mask(seen)
        ppl.sample("seen", cells.to_event(1), obs=x, infer={"vectors": hint})


def textbook():
    """The evidence and the posterior means, by each row's multivariate t, over every labelling."""
    log_joint, moments = [], []
    for rest in product(range(2), repeat=4):
        groups = [X[np.array([0, 1, *rest]) == k] for k in range(2)]
        log_joint.append(special.betaln(*(len(rows) + 1 for rows in groups)))
        for rows in groups:
            centre, weight, degrees, scale = CENTRE, WEIGHT, DEGREES, SCALE
            for x in rows:
                shape = scale * (weight + 1) / (weight * (degrees - 1))
                log_joint[-1] += stats.multivariate_t(centre, shape, df=degrees - 1).logpdf(x)
                scale = scale + weight / (weight + 1) * np.outer(x - centre, x - centre)
                centre, weight, degrees = (weight * centre + x) / (weight + 1), weight + 1, degrees + 1
            moments.append(np.c_[centre, scale / (degrees - 3), degrees * np.linalg.inv(scale)])
    means = np.tensordot(special.softmax(log_joint), np.reshape(moments, (-1, 2, 2, 5)), 1)
    return special.logsumexp(log_joint), means[..., 0], means[..., 1:3], means[..., 3:]


@pytest.mark.parametrize(
    "program",
    [
        mixture(),
        BY_PRECISION,
        mixture(
            lambda dist: dist.InverseWishart(DEGREES, scale_tril=np.linalg.cholesky(SCALE)),
            lambda matrix: {"scale_tril": 3 * jnp.linalg.cholesky(matrix)},
            lambda matrix, z: {"scale_tril": jnp.linalg.cholesky(matrix)[z]},
        ),
        mixture(
            lambda dist: dist.Wishart(jnp.array([3.0, 5.0]), rate_matrix=SCALE),
            lambda matrix: {
                "covariance_matrix": jnp.linalg.inv(matrix * jnp.array([2.0, 5.0])[:, None, None])
            },
            lambda matrix, z: {"covariance_matrix": jnp.linalg.inv(matrix)[z]},
        ),
    ],
)
def test_the_structure_has_the_programs_density(program):
    rng = np.random.default_rng(0)
    values = {"weights": rng.dirichlet([1, 1]), "z": rng.integers(2, size=6), "mean": rng.normal(size=(2, 2))}
    values["matrix"] = stats.wishart(3, SCALE).rvs(2, rng)
    structure = Problem(program, {"x": X}).structure
    with using_numpyro():
        expected = log_density(program, (numpyro, X), {}, values)[0]
    assert structure.log_density(values | as_tables(structure.tables, values)) == pytest.approx(
        float(expected)
    )


@pytest.mark.parametrize(
    "program",
    [
        mixture(of_mean=lambda matrix: {"covariance_matrix": matrix + 1e-3 * jnp.eye(2)}),
        mixture(of_mean=lambda matrix: {"covariance_matrix": matrix[::-1]}),
        mixture(of_mean=lambda matrix: {"precision_matrix": matrix}),
        mixture(of_mean=lambda matrix: {"covariance_matrix": matrix * jnp.eye(2)}),
        mixture(of_row=lambda matrix, z: {"covariance_matrix": (2 * matrix)[z]}),
        mixture(of_row=lambda matrix, z: {"covariance_matrix": matrix[0]}),
        mixture(of_row=lambda matrix, z: {"covariance_matrix": matrix[1 - z]}),
        mixture(of_row=lambda matrix, z: {"scale_tril": matrix[z]}),
        mixture(of_row=lambda matrix, z: {"scale_tril": jnp.linalg.cholesky(matrix).mT[z]}),
    ],
)
def test_what_is_not_conjugate_is_not_read_as_a_table(program):
    with pytest.raises(UnsupportedProgram, match=r"'mean'|'seen'"):
        Problem(program, {"x": X}).structure  # noqa: B018


def test_reading_takes_no_memory_for_a_matrix_in_each_row():
    def program(ppl, x):
        dist, eye = ppl.distributions, np.eye(x.shape[1])
        with ppl.plate("component", 2):
            matrix = ppl.sample("matrix", dist.InverseWishart(200, eye))
            mean = ppl.sample("mean", dist.MultivariateNormal(0.0, matrix))
        with ppl.plate("row", len(x)):
            z = ppl.sample("z", dist.Categorical(np.full(2, 0.5)))
            ppl.sample("seen", dist.MultivariateNormal(mean[z], matrix[z]), obs=x)

    problem = Problem(program, {"x": np.random.default_rng(0).normal(size=(503, 100))})
    assert problem.structure.draws[1].is_vector
    assert problem.density.sites["seen"].shape == (503, 100)
    assert (503, 100, 100) not in [each.shape for each in jax.live_arrays()]


def test_bad_data_and_bad_priors_are_named():
    with pytest.raises(UnsupportedProgram, match="centre them"):
        Problem(mixture(), {"x": X + [0, 1e7]}).structure  # noqa: B018, RUF005
    with pytest.raises(ValueError, match="'seen' must be finite"):
        zoo.infer(mixture(), {"x": np.r_[X, [[0, np.nan]]]})
    for bad in ((0.5, SCALE), (3.0, np.array([[1.0, 2.0], [2.0, 1.0]]))):
        with pytest.raises(ValueError, match="positive definite scale, and a concentration above 1"):
            zoo.infer(mixture(lambda dist, bad=bad: dist.InverseWishart(*bad, validate_args=False)), {"x": X})


@pytest.mark.parametrize("program", [mixture(), BY_PRECISION])
def test_exact_matches_the_textbook(program):
    tree, (evidence, mean, *matrices) = zoo.infer(program, LABELLED, zoo.Exact(1), chains=1), textbook()
    np.testing.assert_allclose(tree["chains"]["score"][0], evidence, rtol=1e-9)
    np.testing.assert_allclose(tree["posterior_mean"]["mean"][0], mean, rtol=1e-5)
    np.testing.assert_allclose(
        tree["posterior_mean"]["matrix"][0], matrices[program is BY_PRECISION], rtol=1e-5
    )


@pytest.mark.parametrize("program", [mixture(), BY_PRECISION])
@pytest.mark.parametrize("method", [zoo.Gibbs(50, 1500, 1), zoo.NUTS(300, 1500)])
def test_samplers_match_the_textbook(method, program):
    draws, (_, mean, *matrices) = (
        zoo.infer(program, LABELLED, method, chains=2, seed=0)["posterior"],
        textbook(),
    )
    matrix = matrices[program is BY_PRECISION]
    assert draws["matrix"].dims[:3] == ("chain", "draw", "component")
    assert_agrees(draws["mean"], mean)
    assert_agrees(draws["matrix"], matrix)
    assert errors(draws["matrix"], 1.1 * matrix) > MOST_ERRORS


def test_the_optimisers_climb_and_the_elbo_is_a_bound():
    for method in (zoo.EM(), zoo.SVI(batch_size=None)):
        tree = zoo.infer(mixture(), LABELLED, method, chains=1, seed=0)
        trace = tree["traces"][tree.attrs["objective"]].values[0]
        assert np.diff(trace).min() > -1e-9
    assert textbook()[0] - 1.5 < trace[-1] < textbook()[0]


def test_a_run_of_the_program_as_it_stands_is_still_its_own():
    problem, plain = (Problem(mixture(), {"x": X}) for _ in range(2))
    plain._as_it_stands = True
    saved = plain.digest_like("0-0")
    assert not problem.as_saved(saved, None).has_structure
    assert problem.as_saved(problem.digest, None) is problem
    assert not Problem(mixture(), {"x": X + 1}).as_saved(saved, None).has_density(saved)


def geweke_errors(structure, sampled=None, module=blocked, rounds=600):
    """Sweeping, and then redrawing the vectors given the labels, must leave the prior as it is."""
    rng, (label, seen), differences = np.random.default_rng(0), structure.draws, []
    tables = {table.name: table for table in (sampled or structure).tables}

    def statistics(z, x):
        counts = count((label, replace(seen, observed=x)), {"z": z})
        return np.mean(z[:, None] == z), z.mean(), structure.collapsed_log_density(structure.tables, counts)

    for _ in range(rounds):
        truth = simulate(structure, rng, {})
        z, x = truth["z"], truth["seen"]
        before = statistics(z, x)
        for _ in range(2):
            given = Structure(structure.tables, (label, replace(seen, observed=x)))
            kernel = module.BlockedKernel(enumeration(given), {"z": z})
            for _ in range(2):
                list(kernel.sweep(rng, tables, 1.0))
            after = statistics(z := kernel.hidden()["z"], x)
            x = simulate(given, rng, draw_tables(given.tables, rng, kernel.counts()) | {"z": z})["seen"]
        differences.append(np.subtract(after, before))
    return errors([differences], 0)


@pytest.mark.parametrize("program", [mixture(), diagonal])
def test_geweke(program):
    assert geweke_errors(Problem(program, {"x": np.tile(X, (4, 1))}).structure) < MOST_ERRORS


def test_a_wrong_kernel_and_a_wrong_family_fail_gewekes_test(tmp_path_factory):
    structure = Problem(mixture(), {"x": np.tile(X, (4, 1))}).structure
    weakened = "plus_observed({name: each / 4 for name, each in self._counts.items()})"
    kernel = mutant(blocked, "plus_observed(self._counts)", weakened, tmp_path_factory.mktemp("kernel"))
    assert geweke_errors(structure, module=kernel) > MOST_ERRORS
    family = mutant(wishart, "2 * rng.gamma(", "rng.gamma(", tmp_path_factory.mktemp("family"))
    weights, table = structure.tables
    wrong = replace(structure, tables=(weights, replace(table, family=family.NormalInverseWishart(2))))
    assert geweke_errors(structure, wrong) > MOST_ERRORS


@pytest.mark.parametrize("holds_precision", [False, True])
def test_means_and_expected_naturals_are_the_means_over_draws(holds_precision):
    family = NormalInverseWishart(2, holds_precision)
    cells = family.from_parameters(CENTRE, WEIGHT, 9.0, SCALE)
    draws = family.draw_table(np.random.default_rng(0), np.broadcast_to(cells, (2, 10_000, len(cells))))
    assert_agrees(draws, family.mean(cells))
    assert_agrees(family.natural(draws), family.expected_natural(cells))
    free = family.unconstrained(draws[0, :5], np)
    np.testing.assert_allclose(family.constrained(free, np), draws[0, :5])
    np.testing.assert_allclose(family.natural_of_unconstrained(free, np), family.natural(draws[0, :5]))


def test_one_column_is_normal_inverse_gamma():
    family, x = NormalInverseWishart(1), X[:, :1]
    full = (
        family.from_parameters(CENTRE[:1], WEIGHT, 8.0, SCALE[:1, :1]),
        family.features(Vectors.of(x)).sum(0),
    )
    alone = NORMAL.from_parameters(CENTRE[0], WEIGHT, 4.0, 2.0), np.array([6, x.sum(), np.sum(x**2), 6])
    assert family.log_evidence(*full) == pytest.approx(NORMAL.log_evidence(*alone))
    for summary in ("mean", "mode"):
        np.testing.assert_allclose(
            getattr(family, summary)(sum(full))[0], getattr(NORMAL, summary)(sum(alone))
        )


@pytest.mark.parametrize("kind", [IndependentNormals, NormalInverseWishart])
@pytest.mark.parametrize(("n_rows", "width"), [(1, 1), (47, 2), (49, 16), (300, 17), (600, 35)])
def test_the_passes_are_products_with_the_features(kind, n_rows, width):
    rng, family = np.random.default_rng(width), kind(width)
    values = rng.normal(size=(n_rows, width))
    has_gaps = kind is IndependentNormals and width > 2
    vectors = Vectors.of(np.where(rng.random(values.shape) < 0.2 * has_gaps, np.nan, values))
    features, weights = family.features(vectors), rng.random((3, n_rows)) * (rng.random((3, n_rows)) < 0.6)
    naturals = rng.normal(size=(3, features.shape[1]))
    np.testing.assert_allclose(family.scores(vectors, naturals), naturals @ features.T, atol=1e-10)
    np.testing.assert_allclose(family.statistics(vectors, weights), weights @ features, atol=1e-10)


@pytest.mark.parametrize("width", [1, 3])
def test_vectors_with_gaps_sum_as_their_cells_do(width):
    rng = np.random.default_rng(0)
    data = {"x": 3 * rng.normal(size=(70, width)), "seen": rng.random((70, width)) < 0.8}
    joined, apart = (Problem(diagonal, data | {"hint": hint}).structure for hint in ("column", None))
    tables = draw_tables(apart.tables, rng, apart.plus_observed({}))
    shaped = {table.name: tables[table.name].reshape(table.shape) for table in joined.tables}
    expected, log_likelihood = Enumeration(apart).expected_counts(at_values(tables))
    assert joined.log_constant == pytest.approx(apart.log_constant)
    for kind in (Enumeration, MixtureSummation):
        counts, found = kind(joined).expected_counts(at_values(shaped))
        assert found == pytest.approx(log_likelihood, rel=1e-12)
        for name, each in expected.items():
            np.testing.assert_allclose(counts[name].ravel(), each.ravel(), rtol=1e-10)


def test_vectors_may_share_a_label_and_be_picked_by_data_too():
    def program(ppl, x, owner, season):
        dist = ppl.distributions
        with ppl.plate("kind", 2, dim=-2), ppl.plate("season", 2, dim=-1):
            matrix = ppl.sample("matrix", dist.InverseWishart(DEGREES, SCALE))
            mean = ppl.sample("mean", dist.MultivariateNormal(CENTRE, matrix / WEIGHT))
        with ppl.plate("owner", 3):
            z = ppl.sample("z", dist.Categorical(jnp.array([0.3, 0.7])))
        with ppl.plate("row", len(x)):
            row = z[owner], season
            ppl.sample("seen", dist.MultivariateNormal(mean[row], matrix[row]), obs=x)

    data = {"x": X, "owner": np.array([0, 1, 2, 2, 0, 1]), "season": np.array([0, 0, 1, 0, 1, 1])}
    exact = zoo.infer(program, data, zoo.Exact(1), chains=1)["posterior_mean"]
    draws = zoo.infer(program, data, zoo.Gibbs(20, 1000, 1), chains=2, seed=0)["posterior"]
    for name in ("mean", "matrix"):
        assert_agrees(draws[name], exact[name][0])
    structure, z = Problem(program, data).structure, np.array([1, 0, 1])
    sums = Enumeration(structure)
    counts = sums.counts_given({sums.levels[0]: np.eye(2)[z]})
    np.testing.assert_allclose(counts["mean"], count(structure.draws, {"z": z})["mean"])
