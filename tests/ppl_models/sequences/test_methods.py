"""Every method on one hidden Markov model, and the ways to it from outside Python."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from inference.summing.forest import Forest
from ppl_models.cli import main
from tests.ppl_models.sequences.test_fit import MODELS, fitted, simulated, with_gaps
from tests.ppl_models.sequences.textbook import forward_backward, log_emissions


@pytest.mark.parametrize("method", ["svi", "em", zoo.NUTS(100, 50)], ids=["svi", "em", "nuts"])
def test_methods_agree_with_gibbs_state_for_state(method):
    fit = MODELS["counts"].fit(simulated("counts", 1500)[1], method, chains=2, seed=0)
    for name in ("transitions", "rates"):
        gibbs = fitted("counts").table(name)
        assert (abs(fit.table(name)["mean"] - gibbs["mean"]) < (gibbs["upper"] - gibbs["lower"]) / 2).all()


@pytest.mark.parametrize("kind", ["words", "vectors"])
def test_smoothing_is_that_of_the_whole_program(kind):
    table = with_gaps(simulated(kind, 80)[1])
    fit = MODELS[kind].fit([table[:50], table[50:]], "em", chains=1, seed=0)
    np.testing.assert_allclose(fit.states(), fit.hidden("z"), atol=1e-6)
    np.testing.assert_array_equal(fit.viterbi(), fit.most_probable("z"))


def test_the_program_gives_a_step_that_is_seen_in_part_its_marginal_density():
    fit = fitted("full")
    new = fit.training.like(with_gaps(simulated("full", 12)[1]))
    graph, values = fit.model.problem(new).factors, fit.draws.at(0, 0)
    total, _ = Forest(graph.factors, graph.n_values).expected_counts([f.table(values) for f in graph.factors])
    expected, _ = forward_backward(values, log_emissions(fit, pd.DataFrame(new.values), values))
    assert total + new.emission.log_jacobian(new.values).sum() == pytest.approx(expected, abs=1e-5)


def test_the_command_line_fits_and_decodes(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = simulated("words", 300)[1].assign(user=["x", "y"] * 150)
    table.to_csv("visits.csv", index=False)
    table.assign(word=["?", "new", *table["word"][2:]]).to_csv("new.csv", index=False)
    assert main(shlex.split("fit hmm visits.csv -k 2 --by user --method em --seed 0 --out fit.nc")) == 0
    assert "300 steps in 2 sequences" in capsys.readouterr().out
    assert main(shlex.split("predict fit.nc new.csv --out -")) == 0
    printed = capsys.readouterr()
    found, fit = pd.read_csv(io.StringIO(printed.out), index_col=0), zoo.load("fit.nc")
    new = table.assign(word=[None, None, *table["word"][2:]])
    assert found["state"].tolist() == fit.viterbi(new).tolist()
    np.testing.assert_allclose(found[["P(0)", "P(1)"]], fit.states(new), atol=1e-6)
    assert "1 of 300 symbols" in printed.err
