"""Seeds, workers, the memory budget, progress and Ctrl-C."""

import io
import subprocess
import sys
import types

import jax
import numpy as np
import pytest

import ppl_models as zoo
from inference.base.progress import progress_bar
from inference.results.record import Plan, Record
from inference.running import chains

CORPUS = zoo.datasets.bars(30, 20)
METHODS = [zoo.Gibbs(20, 10, 2), zoo.SVI(batch_size=8, draws=10), zoo.NUTS(20, 10)]


def draws(method, **options):
    return zoo.LDA(3).fit(CORPUS, method, **{"chains": 3, "seed": 1} | options).idata["posterior"]


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_a_seed_gives_the_same_draws_with_any_workers_and_in_a_fresh_process(method, tmp_path, monkeypatch):
    monkeypatch.setattr(chains, "TURN_SECONDS", 1e-3)
    alone = draws(method, workers=1)
    script = f"""
from ppl_models import *
LDA(3).fit(datasets.bars(30, 20), {method!r}, chains=3, seed=1, workers=2).save({str(tmp_path / "fit.nc")!r})
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert alone.equals(zoo.load(tmp_path / "fit.nc").idata["posterior"])
    assert len(np.unique(alone["doc_topics"][:, 0, 0, 0])) == 3
    assert not jax.config.jax_enable_x64


def test_a_run_without_a_seed_records_one_that_repeats_it():
    first = zoo.LDA(3).fit(CORPUS, METHODS[0], chains=3).idata
    assert first["posterior"].equals(draws(METHODS[0], seed=first.attrs["seed"]))
    assert not first["posterior"].equals(draws(METHODS[0], seed=None))


def test_the_budget_thins_the_draws_and_leaves_the_means_alone():
    whole, thinned = (zoo.LDA(3).fit(CORPUS, METHODS[0], chains=2, seed=0, memory=m) for m in (1e9, 4500))
    assert sum(table.nbytes for table in thinned.idata["posterior"].data_vars.values()) <= 4500
    assert thinned.idata["posterior"].sizes["draw"] == 3
    assert "stores 3 of its 10 draws" in repr(thinned)
    assert all(whole.idata[group].equals(thinned.idata[group]) for group in ("posterior_mean", "traces"))


def test_four_thousand_large_draws_stay_within_the_default_budget():
    corpus = zoo.Corpus.from_counts(np.eye(1, 10_000, dtype=int))
    plan = Plan(zoo.LDA(100).structure(corpus), chains=4, draws=1000, memory=1e9)
    assert 0.98e9 < sum(array.nbytes for array in plan.draws.values()) <= 1e9
    assert "62 of its 1,000 draws, evenly spaced" in plan.thinning_note


@pytest.mark.parametrize(
    ("method", "steps", "kept"),
    [
        (zoo.Gibbs(5, 10**5, 1), 20, True),
        (zoo.Gibbs(10**7, 10, 1), 0, False),
        (zoo.NUTS(5, 10**4), 5, True),
        (zoo.SVI(max_epochs=10**7, tolerance=0, batch_size=4), 2, False),
    ],
    ids=["gibbs", "gibbs in warm-up", "nuts", "svi"],
)
def test_ctrl_c_stops_the_run_and_keeps_its_draws(method, steps, kept, monkeypatch):
    records, create = [], Record.__init__
    monkeypatch.setattr(
        Record, "__init__", lambda self, *args: (create(self, *args), records.append(self))[0]
    )
    wait, turns = chains.wait, iter(range(10**6))

    def wait_then_interrupt(*args):
        result = wait(*args)
        if result.done and next(turns) > 3 and all(record.n_steps >= steps for record in records):
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(chains, "wait", wait_then_interrupt)
    monkeypatch.setattr("inference.backends.optimising.loop.Optimiser.has_converged", lambda *_: False)
    with pytest.raises(zoo.Interrupted) as stopped:
        zoo.LDA(3).fit(CORPUS, method, chains=3, workers=2, seed=0)
    fit = stopped.value.fit
    assert fit.idata["posterior"].sizes["chain"] == 3
    assert (
        (fit.idata["posterior"].sizes["draw"] >= steps - 1)
        if kept
        else (fit.idata["posterior"].sizes["draw"] == 1)
    )
    np.testing.assert_allclose(fit.idata["posterior"]["topic_words"].sum("word"), 1, rtol=1e-5)
    assert "interrupted" in fit.diagnose().problems


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "label", "shown"),
    [(Terminal, "gibbs", True), (Terminal, None, False), (io.StringIO, "gibbs", False)],
)
def test_the_bar_shows_only_in_a_terminal_and_when_wanted(stream, label, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream())
    with progress_bar(label) as advance:
        advance(0.5)
    assert ("gibbs" in sys.stderr.getvalue()) == shown


def test_the_bar_rewrites_one_output_of_a_notebook_and_clears_it(monkeypatch):
    shown = []
    handle = types.SimpleNamespace(update=lambda bundle, raw: shown.append(bundle["text/plain"]))
    shell = types.SimpleNamespace(kernel=None)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(
        sys.modules, "IPython.display", types.SimpleNamespace(display=lambda *_, **__: handle)
    )
    with progress_bar("gibbs") as advance:
        advance(0.5)
    assert shown[0].startswith("gibbs   0%")
    assert shown[-1] == ""
