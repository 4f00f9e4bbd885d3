"""A fitted hidden Markov model, against the forward algorithm, enumeration and hmmlearn."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as zoo
from tests.ppl_models.keeping import saved_and_loaded
from tests.ppl_models.sequences.textbook import chain, every_path, forward_backward, log_emissions

MOVES = np.array([[0.95, 0.03, 0.02], [0.1, 0.85, 0.05], [0.15, 0.15, 0.7]])
"""Its states have about 69%, 22% and 8% of the steps."""
WORDS = np.array([[60, 36, 1, 1, 1, 1], [1, 1, 60, 36, 1, 1], [1, 1, 1, 1, 60, 36]]) / 100
RATES = np.array([[20, 1], [3, 2], [6, 15]])
MEANS, ROOT = np.array([[1000, 0], [1060, 0.05], [950, 0.06]]), np.array([[10, 0], [0.008, 0.006]])
MODELS = {
    "words": zoo.HMM(3),
    "counts": zoo.HMM(3, "poisson"),
    "vectors": zoo.HMM(3),
    "full": zoo.HMM(3, covariance="full"),
}
SHORT, RUN = zoo.Gibbs(100, 20, 1), {"chains": 2, "seed": 0}


def simulated(kind, length, seed=0):
    rng = np.random.default_rng(seed)
    z = chain(rng, MOVES, length)
    if kind == "words":
        return z, pd.DataFrame({"word": [rng.choice(list("abcdef"), p=WORDS[k]) for k in z]})
    y = rng.poisson(RATES[z]) if kind == "counts" else MEANS[z] + rng.normal(size=(length, 2)) @ ROOT.T
    return z, pd.DataFrame(y, columns=["u", "v"])


def with_gaps(table):
    cells = np.arange(table.size).reshape(table.shape)
    return table.mask((cells % 7 == 3) | (cells // table.shape[1] == 4))


@cache
def fitted(kind):
    return MODELS[kind].fit(simulated(kind, 1500)[1], SHORT, **RUN)


def draws_of(fit):
    return [fit.draws.at(each, draw) for each in fit.draws.chains for draw in range(fit.draws.shape[1])]


@pytest.mark.parametrize("kind", MODELS)
def test_the_tables_are_recovered_and_numbered_by_use(kind):
    fit, (z, _) = fitted(kind), simulated(kind, 1500)
    truths = {"transitions": MOVES, "emissions": {"words": WORDS, "counts": RATES}.get(kind, MEANS)}
    truths |= {"covariances": np.tile(ROOT @ ROOT.T, (3, 1))} if kind == "full" else {}
    for name, truth in truths.items():
        entries = fit.table(name)
        np.testing.assert_array_equal(entries["mean"], getattr(fit, name).to_numpy().ravel())
        sd = (entries["upper"] - entries["lower"]) / 3.3
        assert (abs(entries["mean"] - truth.ravel()) < 5 * sd).all()
    assert (fit.viterbi() == z).mean() > 0.95
    np.testing.assert_allclose(fit.summary()["share"], np.bincount(z) / len(z), atol=0.02)


@pytest.mark.parametrize("kind", MODELS)
def test_smoothing_scores_and_paths_of_new_sequences_with_gaps(kind):
    fit = fitted(kind)
    new = {name: with_gaps(simulated(kind, n, n)[1]) for name, n in {"x": 8, "y": 1, "z": 6}.items()}
    given = new | {"empty": new["x"][:0]}
    states, scores, path = fit.states(given), fit.score(given), fit.viterbi(given)
    assert scores["empty"] == pytest.approx(0, abs=1e-12)
    for name, sequence in new.items():
        logs, smoothed = zip(
            *(forward_backward(each, log_emissions(fit, sequence, each)) for each in draws_of(fit)),
            strict=True,
        )
        assert scores[name] == pytest.approx(special.logsumexp(logs) - np.log(len(logs)), abs=1e-4)
        np.testing.assert_allclose(states.loc[name], np.mean(smoothed, axis=0), atol=1e-5)
        means = fit.draws.means()
        paths, joints = every_path(means, log_emissions(fit, sequence, means))
        assert path[name].tolist() == paths[joints.argmax()].tolist()


def test_an_unseen_symbol_is_a_gap():
    fit = fitted("words")
    found = fit.states("ab?c")
    pd.testing.assert_frame_equal(found, fit.states(["a", "b", None, "c"]))
    assert found.attrs["unknown"] == fit.score("ab?c").attrs["unknown"] == 1


@pytest.mark.parametrize("kind", ["words", "counts", "vectors"])
def test_a_forecast_is_the_mixture_over_draws_and_states(kind):
    fit, steps, n_paths = fitted(kind), 4, 2000
    new = {"x": simulated(kind, 9, 1)[1], "y": simulated(kind, 5, 4)[1]}
    forecast = fit.forecast(steps, new, level=0.8, paths=n_paths)
    longer = {name: each.reindex(range(len(each) + steps)) for name, each in new.items()}
    np.testing.assert_allclose(forecast.states, fit.states(longer).groupby(level=0).tail(steps), atol=1e-5)
    shares = np.equal.outer(forecast.paths["state"].values, range(3)).mean(axis=0)
    np.testing.assert_allclose(shares, forecast.states, atol=4 * np.sqrt(0.25 / n_paths))
    emission, draws = fit.training.emission, draws_of(fit)
    last = np.array([forward_backward(each, log_emissions(fit, longer["y"], each))[1][-1] for each in draws])
    table = {
        name: np.array([emission.in_units(name, each.get) for each in draws]) for name in emission.tables
    }
    found, mean = (
        forecast.observations.loc["y", steps],
        np.einsum("dk,dkc->c", last, table[emission.tables[0]]),
    )
    mean /= len(draws)
    if kind == "words":
        np.testing.assert_allclose(found, mean, atol=1e-5)
        drawn = forecast.paths["observation"].values[:, -1]
        np.testing.assert_allclose(
            np.equal.outer(drawn, np.array(found.index)).mean(axis=0), mean, atol=0.045
        )
        return
    np.testing.assert_allclose(found[:, "mean"], mean, rtol=1e-5)
    law = stats.poisson(table["rates"]) if kind == "counts" else stats.norm(table["means"], table["sds"])
    for end, share in (("lower", 0.1), ("upper", 0.9)):
        below, up_to = (
            np.einsum("dk,dkc->c", last, law.cdf(found[:, end].to_numpy() - less)) / len(draws)
            for less in (1e-9, 0)
        )
        error = 4 * np.sqrt(0.09 / n_paths)
        assert (below < share + error).all()
        assert (up_to > share - error).all()


@pytest.mark.parametrize("kind", ["words", "full"])
def test_simulations_follow_the_tables_and_can_be_fitted(kind):
    fit = fitted(kind)
    observations, states = fit.simulate([4000, 3, 2000], seed=1)
    moves = pd.crosstab(states[0].to_numpy()[:-1], states[0].to_numpy()[1:], normalize="index")
    np.testing.assert_allclose(moves, fit.transitions, atol=0.15)
    assert (fit.viterbi(observations) == states).mean() > 0.95
    assert fit.model.read(observations).timeline.lengths.tolist() == [4000, 3, 2000]


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
@pytest.mark.parametrize("kind", MODELS)
def test_baum_welch_ends_at_a_fixed_point_of_hmmlearns(kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    table, lengths = simulated(kind, 900)[1], [500, 150, 250]
    sequences = [table[first:last] for first, last in ((0, 500), (500, 650), (650, 900))]
    fit = MODELS[kind].fit(sequences, zoo.EM("ml", tolerance=1e-10), seed=0)
    options, rows = {"n_components": 3, "init_params": "", "n_iter": 1}, table.to_numpy()
    if kind == "words":
        peer, rows = hmm.CategoricalHMM(**options), fit.training.values.astype(int)
        peer.emissionprob_ = fit.emissions.div(fit.emissions.sum(axis=1), axis=0).to_numpy()
    elif kind == "counts":
        peer = hmm.PoissonHMM(**options)
        peer.lambdas_ = fit.rates.to_numpy()
    else:
        peer = hmm.GaussianHMM(
            **options, covariance_type="full" if kind == "full" else "diag", covars_prior=0
        )
        peer.means_ = fit.means.to_numpy()
        peer.covars_ = (
            fit.covariances.to_numpy().reshape(3, 2, 2) if kind == "full" else fit.sds.to_numpy() ** 2
        )
    peer.startprob_, peer.transmat_ = fit.initial.to_numpy(), fit.transitions.to_numpy()
    assert fit.score().sum() == pytest.approx(peer.score(rows, lengths), abs=1e-2)
    np.testing.assert_allclose(fit.states(), peer.predict_proba(rows, lengths), atol=1e-4)
    np.testing.assert_array_equal(fit.viterbi(), peer.predict(rows, lengths))
    assert peer.fit(rows, lengths).score(rows, lengths) == pytest.approx(fit.score().sum(), abs=0.05)


def test_a_long_table_keeps_its_rows_and_labels_in_a_file(tmp_path):
    days = pd.date_range("2021-03-01", periods=30, tz="Europe/Paris").repeat(2).rename("day")
    table = pd.DataFrame({"who": ["ann", "<b>"] * 30, "did": [("run", 1), None, "<i>", 3, 3] * 12}, days)
    fit = zoo.HMM(2, stickiness=3).fit(table, "em", by="who", seed=0)
    assert fit.states().index.equals(days)
    np.testing.assert_allclose(fit.states()[1::2], fit.states(table[1::2]), atol=1e-6)
    again = saved_and_loaded(fit, tmp_path)
    assert again.model == fit.model
    for read in (lambda f: f.emissions, lambda f: f.states(), lambda f: f.forecast(2, table).observations):
        pd.testing.assert_frame_equal(read(again), read(fit))
    assert "<i>" not in fit._repr_html_()


def test_one_state_is_independent_draws():
    fit = zoo.HMM(1, symbol_prior=1).fit(["a", "a", "b", None, "a"], "em")
    assert fit.emissions.to_numpy().ravel() == pytest.approx([4 / 6, 2 / 6])
    assert fit.score([["b"], ["a", "a"]]).tolist() == pytest.approx(np.log([2 / 6, (4 / 6) ** 2]))
    assert fit.viterbi().tolist() == [0] * 5


def test_a_table_of_another_emission_is_named():
    with pytest.raises(ValueError, match="has categorical emissions"):
        fitted("words").table("rates")


@pytest.mark.parametrize("n_sequences", [1, 20])
def test_held_out_steps_choose_the_states(n_sequences):
    table = simulated("words", 1000)[1].assign(part=np.arange(1000) * n_sequences // 1000)
    comparison = zoo.compare({"one": zoo.HMM(1), "three": zoo.HMM(3)}, table, "em", by="part", chains=1)
    one, three = (comparison.table["score"].filter(like=name).item() for name in ("one", "three"))
    assert three > one + 0.2
    if n_sequences == 1:
        fit = list(comparison.fits.values())[1]
        assert three == pytest.approx((fit.score(table).item() - fit.score().item()) / 200, abs=1e-5)


@pytest.mark.parametrize(
    "model", [zoo.HMM(2), zoo.HMM(2, "gaussian", stickiness=2)], ids=["words", "vectors"]
)
def test_gibbs_is_calibrated(model):
    assert zoo.calibrate(model, simulations=40, seed=0).passed
