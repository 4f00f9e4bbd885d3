"""Learning a network's tables, against answers that are known."""

from itertools import pairwise

import arviz_stats
import numpy as np
import numpyro
import pandas as pd
import pytest
import xarray as xr
from numpyro.infer.util import log_density
from scipy import stats

import ppl_models as zoo
from benchmarks.network_learning import coverage, with_gaps
from tests.exact import MOST_ERRORS, assert_agrees

_ = None
PAIR = zoo.BayesNet([("A", "B")], states=[0, 1])
PAIR_ROWS = pd.DataFrame({"A": [1, 1, 1, 0], "B": [_, _, _, 0]})
SHORT = zoo.Gibbs(warmup=30, draws=20, thin=1)


def draws(fit, node):
    return fit.idata["posterior"][f"{fit.names[node]}_table"].values


@pytest.mark.parametrize(
    "method", [zoo.Exact(), zoo.Gibbs(0, 500, 1), zoo.SVI(draws=500)], ids=lambda m: m.name
)
def test_no_row_is_dropped(method):
    fit = PAIR.fit(PAIR_ROWS, method, seed=0)
    assert stats.kstest(draws(fit, "A")[..., 1].ravel(), stats.beta(4, 2).cdf).pvalue > 1e-3
    np.testing.assert_allclose(fit.network.arrays["B"], [[2 / 3, 1 / 3], [0.5, 0.5]], rtol=1e-6)


def test_a_bare_graph_takes_its_states_from_the_table_and_an_unseen_row_keeps_its_prior():
    table = pd.DataFrame({"a": list("xxy"), "b": list("uuv"), "c": list("ppq")})
    fit = zoo.BayesNet([("a", "c"), ("b", "c")]).fit(table, prior="bdeu", equivalent_sample_size=8)
    assert fit.idata.attrs["method"] == "exact"
    assert fit.idata["posterior"]["c_table"].dims == ("chain", "draw", "a_state", "b_state", "c_state")
    means = fit.idata["posterior_mean"]["c_table"].sel(chain=0, a_state="x", c_state="p")
    np.testing.assert_allclose(means.sel(b_state=["u", "v"]), [3 / 4, 1 / 2])
    np.testing.assert_allclose(fit.network.arrays["a"], [6 / 11, 5 / 11], rtol=1e-6)


def test_the_structure_has_the_programs_density():
    net, rng = zoo.datasets.sprinkler(), np.random.default_rng(0)
    table, graph = net.sample(20, seed=0), zoo.BayesNet(net.edges, states=net.states)
    structure = graph.structure(table, prior=2.0)
    values = {each.name: rng.dirichlet([3, 3], each.rows) for each in structure.tables}
    density = log_density(graph.program, (numpyro,), graph.data(table, prior=2.0), values)[0]
    assert structure.log_density(values) == pytest.approx(float(density), rel=1e-5)


@pytest.mark.parametrize("method", [zoo.Gibbs(50, 1000, 1), zoo.NUTS(200, 600)], ids=lambda m: m.name)
def test_samplers_agree_with_enumeration(method):
    net = zoo.datasets.sprinkler()
    table = with_gaps(net.sample(7, seed=1), 0.4, np.random.default_rng(0))
    assert "row pattern" in repr(zoo.explain(net, table))
    exact, fit = net.fit(table, zoo.Exact(1)), net.fit(table, method, chains=2, seed=0)
    for node in net.nodes:
        assert_agrees(draws(fit, node), exact.network.arrays[node])
        assert not draws(fit, node)[..., net.arrays[node] == 0].any()
    assert fit.diagnose().converged


@pytest.mark.parametrize("method", [SHORT, zoo.SVI(batch_size=500, max_epochs=5), "em"], ids=str)
def test_structural_zeros_stay_and_the_rest_is_learned(method):
    net = zoo.datasets.asia()
    table = with_gaps(net.sample(2000, seed=0), 0.2, np.random.default_rng(0))
    fit = net.fit(table, method, chains=1, seed=0)
    np.testing.assert_array_equal(fit.network.arrays["either"], net.arrays["either"])
    standard_error = np.sqrt(0.25 / (0.8 * 0.8 * 1000))
    assert np.abs(fit.network.arrays["bronc"] - net.arrays["bronc"]).max() < MOST_ERRORS * standard_error
    with pytest.raises(ValueError, match="probability zero"):
        fit.query(evidence={"either": "yes", "lung": "no", "tub": "no"})


@pytest.mark.parametrize("method", [zoo.Gibbs(100, 50, 1), "svi", "em"], ids=str)
def test_a_hidden_parent_is_found_up_to_relabelling(method):
    copies = dict.fromkeys("xyz", np.array([[0.9, 0.1], [0.1, 0.9]]))
    net = zoo.BayesNet([("h", child) for child in "xyz"], {"h": [0.3, 0.7], **copies}, states=[0, 1])
    fit = net.fit(net.sample(10_000, seed=0).drop(columns="h"), method, chains=2, seed=0)
    np.testing.assert_allclose(np.sort(fit.network.arrays["h"]), [0.3, 0.7], atol=0.025)
    means = fit.idata["posterior_mean"]["x_table"].values
    np.testing.assert_allclose(means[0], means[1], atol=0.025)
    assert fit.idata["chains"]["h_state_as_drawn"].dims == ("chain", "h_state")
    assert fit.diagnose().stability > 0.99


def test_em_climbs_on_more_hidden_nodes_than_can_be_enumerated():
    edges = list(pairwise(f"n{i}" for i in range(34)))
    table = pd.DataFrame(np.random.default_rng(0).integers(2, size=(50, 34))).add_prefix("n")
    fit = zoo.BayesNet(edges).fit(with_gaps(table, 0.3, np.random.default_rng(1)), "em", chains=1, seed=0)
    assert np.diff(fit.idata["traces"]["log_posterior"].values).min() > -1e-9
    assert np.isfinite(fit.idata["traces"]["probe_log_likelihood"]).all()


def test_intervals_on_alarm_cover_tables_from_the_prior(shared_data):
    alarm = zoo.BayesNet.read(shared_data / "networks" / "alarm.bif.gz")
    covered = [coverage(alarm, 500, zoo.Gibbs(50, 200, 2), seed, chains=1) for seed in range(3)]
    # The entries of a row are covered together, so each row counts once.
    n_rows = sum(array.size // array.shape[-1] for array in alarm.arrays.values())
    assert abs(np.mean(covered) - 0.9) < 3 * np.sqrt(0.09 / (3 * n_rows))


def test_a_query_weights_each_draw_by_the_evidence():
    table, evidence = pd.DataFrame({"A": [0], "B": [0]}), {"B": 1}
    fit = PAIR.fit(table, zoo.Exact(5000), prior={"B": [[8, 2], [2, 8]]}, seed=0)
    answer, exact = fit.query("A", evidence), fit.network.query("A", evidence)
    a, b = draws(fit, "A").reshape(-1, 2), draws(fit, "B").reshape(-1, 2, 2)[..., 1]
    by_draw, weights = a[:, 0] * b[:, 0] / (a * b).sum(axis=1), (a * b).sum(axis=1)
    bound = MOST_ERRORS * by_draw.std() / np.sqrt(answer.effective_draws)
    mean, lower, upper = answer["A"].loc[0]
    assert abs(np.average(by_draw, weights=weights) - mean) < bound < abs(by_draw.mean() - exact["A"][0])
    assert mean == pytest.approx(exact["A"][0], abs=1e-12)
    assert np.average((lower <= by_draw) & (by_draw <= upper), weights=weights) == pytest.approx(
        0.9, abs=1e-3
    )
    assert answer.log_evidence == pytest.approx(exact.log_evidence)
    predicted = fit.predict_proba(pd.DataFrame({"A": [1], "B": [1]}), "A", draws=20_000)
    np.testing.assert_allclose(predicted.iloc[0], answer["A"]["mean"])
    assert fit.query("A", do={"B": 1})["A"]["mean"][0] == pytest.approx(2 / 3)


def test_imputing_and_predicting():
    table = pd.DataFrame({"A": [0] * 9 + [1] * 9 + [_, 1], "B": [1] * 9 + [0] * 9 + [1, _]}, range(100, 120))
    fit = PAIR.fit(table, SHORT, seed=0)
    assert fit.impute().loc[[100, 118, 119]].to_numpy().tolist() == [[0, 1], [0, 1], [1, 0]]
    pd.testing.assert_frame_equal(fit.impute(table), fit.impute())
    assert fit.predict(pd.DataFrame({"B": [0, 1]}, ["x", "y"]), "A").to_dict() == {"x": 1, "y": 0}


def test_any_name_survives_a_file(tmp_path):
    states = {
        "chain": [True, False],
        "draw": [1, "1"],
        "row": [("a", 1), ("b", 2)],
        "a/b": list(pd.interval_range(0, 2)),
        "a_b": ["", "é /"][::-1],
        "a_b_table": ["only"],
        "a_b_observed": [0.5, 1.5],
    }
    arrays = {"chain": [0.5, 0.5]} | {
        node: np.full((len(states[above]), len(states[node])), 1 / len(states[node]))
        for above, node in pairwise(states)
    }
    net = zoo.BayesNet(list(pairwise(states)), arrays, states)
    table = with_gaps(net.sample(12, seed=0), 0.3, np.random.default_rng(0))
    table.index = pd.Index(list("abcdefghijkl"), name="patient")
    fit = net.fit(table, SHORT, chains=2, seed=0)
    fit.save(tmp_path / "fit.nc")
    loaded = zoo.load(tmp_path / "fit.nc")
    assert loaded.model.states == net.states
    xr.testing.assert_equal(loaded.idata, fit.idata)
    pd.testing.assert_frame_equal(loaded.impute(), fit.impute())
    pd.testing.assert_frame_equal(loaded.query()["row"], fit.query()["row"])
    assert len(arviz_stats.summary(loaded.idata, var_names=["chain__table"], kind="stats")) == 2


def test_a_labelled_prior_is_matched_by_its_labels():
    net = zoo.datasets.asia()
    graph = zoo.BayesNet(net.edges, states=["no", "yes"])
    prior = {
        "dysp": 10 * net.table("dysp"),
        "smoke": pd.Series({"yes": 9, "no": 1}),
        "asia": pd.Series([2, 3]),
    }
    given = graph.data(net.sample(5, seed=0), prior=prior)
    np.testing.assert_allclose(given["dysp_prior"], 10 * np.flip(net.arrays["dysp"]))
    assert (given["smoke_prior"].tolist(), given["asia_prior"].tolist()) == ([1, 9], [2, 3])


def test_a_hidden_leaf_keeps_its_prior():
    fit = PAIR.fit(pd.DataFrame({"A": [0, _, 0]}), SHORT, prior={"B": [3, 1]}, seed=0)
    np.testing.assert_allclose(fit.network.arrays["B"], [[0.75, 0.25]] * 2)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PAIR_ROWS.assign(C=0), {}, "no node 'C'"),
        (PAIR_ROWS[:0], {}, "no rows"),
        (PAIR_ROWS, {"prior": 0}, "prior must be between"),
        (PAIR_ROWS, {"prior": "k3"}, "bdeu"),
        (PAIR_ROWS, {"equivalent_sample_size": 2}, "is for"),
        (PAIR_ROWS, {"prior": {"C": 1}}, "no node 'C'"),
        (PAIR_ROWS, {"prior": {"B": [1, 1, 1]}}, "broadcast"),
        (PAIR_ROWS, {"prior": {"B": -1}}, "must be zero, or between"),
        (PAIR_ROWS, {"prior": {"B": 0}}, "rules out every state"),
        (PAIR_ROWS, {"prior": {"A": [1, 0]}}, "rule out row 0 and 2 more"),
    ],
)
def test_bad_input_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        PAIR.fit(table, **options)


def test_a_hidden_node_needs_its_states():
    with pytest.raises(ValueError, match="declare its states"):
        zoo.BayesNet([("A", "B")]).fit(PAIR_ROWS[["B"]])


def test_an_explanation_names_dimensions_as_a_fit_does():
    asia = zoo.datasets.asia()
    rows = asia.sample(20, seed=0)
    drawn = asia.fit(rows, zoo.Exact(draws=1), chains=1).idata["posterior"]
    for table in asia.structure(rows).tables:
        assert table.dims == drawn[table.name].dims[2:]
    assert "tub_table: a Dirichlet table over asia_state (2), tub_state (2)" in zoo.explain(asia, rows).text
