"""Extending a fit, and resuming from a checkpoint, give the draws of an unbroken run."""

import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl_models as zoo
from inference.backends.gibbs import small
from inference.reading.problem import Problem
from inference.results.record import Record
from inference.running import checkpoint
from tests.zoo import TINY

BARS = zoo.datasets.bars(20, 15)
ROWS = pd.DataFrame({"x": np.random.default_rng(0).normal(size=30), "b": [True, False, False] * 10})
GAPPY = zoo.datasets.asia().sample(30, seed=0).mask(np.random.default_rng(0).random((30, 8)) < 0.3)

CASES = {
    "dense": (zoo.LDA(3), BARS, zoo.Gibbs),
    "sparse": (zoo.LDA(200, np.linspace(0.01, 0.02, 200)), BARS, zoo.Gibbs),
    "merging and hyperparameters": (zoo.HDP(30), BARS, zoo.Gibbs),
    "slice sampling": (zoo.LDA(2, length="negative_binomial"), BARS, zoo.Gibbs),
    "group": (zoo.MixtureOfUnigrams(3), BARS, zoo.Gibbs),
    "plain": (zoo.AuthorTopic(2), TINY, zoo.Gibbs),
    "nothing hidden": (zoo.Unigram(), BARS, zoo.Gibbs),
    "seeded start": (zoo.NaiveBayes(2), ROWS, zoo.Gibbs),
    "rows": (zoo.datasets.asia(), GAPPY, zoo.Gibbs),
    "nuts": (zoo.LDA(2), TINY, zoo.NUTS),
}


def fit(case, draws, **options):
    model, data, method = CASES[case]
    return model.fit(data, method=method(warmup=20, draws=draws), **{"chains": 2, "seed": 3} | options)


def assert_same_run(
    first, second, groups=("posterior", "sample_stats", "posterior_mean", "traces", "chains")
):
    for group in groups:
        xr.testing.assert_allclose(first.idata[group].dataset, second.idata[group].dataset, 1e-6, 0)


def kill_at(position, monkeypatch):
    pause = Record.pause

    def pause_then_die(record, reached, state):
        pause(record, reached, state)
        if reached == position:
            raise SystemExit

    monkeypatch.setattr(checkpoint, "WORK_PER_WRITE", 0)
    monkeypatch.setattr(Record, "pause", pause_then_die)


@pytest.fixture(params=["in batches", "a sweep at a time"])
def route(request, monkeypatch):
    if request.param != "in batches":
        monkeypatch.setattr(small, "MOST_CELLS", 0)


@pytest.fixture
def positions(monkeypatch):
    """Where chains pause, which here is after every step."""
    seen, pause = [], Record.pause
    monkeypatch.setattr(small, "WORK_PER_BATCH", 0)
    monkeypatch.setattr(
        Record, "pause", lambda record, at, state: (seen.append(at), pause(record, at, state))
    )
    return seen


@pytest.mark.filterwarnings("ignore:.*topics")
@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("route")
def test_a_saved_fit_extends_to_the_longer_run_without_repeating_it(case, tmp_path, positions):
    longer = fit(case, 5)
    fit(case, 2).save(tmp_path / "fit.nc")
    reached, short = positions[-1], zoo.load(tmp_path / "fit.nc")
    positions.clear()
    extended = short.extend(2).extend(1)
    if isinstance(
        longer.model, zoo.HDP
    ):  # Its unused topics are alike, so rounding may number them otherwise.
        extended_weights, weights = (
            np.sort(each.idata["posterior/topic_weights"]) for each in (extended, longer)
        )
        np.testing.assert_array_equal(extended_weights, weights)
        assert_same_run(extended, longer, ["traces"])
    else:
        assert_same_run(extended, longer)
    assert min(positions) == reached + 1
    assert short.idata.identical(zoo.load(tmp_path / "fit.nc").idata)


@pytest.mark.filterwarnings("ignore:.*topics")
@pytest.mark.parametrize("position", [3, 13, 22])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.usefixtures("route")
def test_a_killed_run_resumes_with_the_same_draws(case, position, tmp_path, positions):
    place = zoo.Checkpoint(tmp_path, every=0)
    with pytest.MonkeyPatch.context() as patch:
        kill_at(position, patch)
        with pytest.raises(SystemExit):
            fit(case, 3, chains=1, checkpoint=place)
    positions.clear()
    resumed = fit(case, 3, chains=1, checkpoint=tmp_path, seed=None)
    assert min(positions) == position + 1
    assert_same_run(resumed, fit(case, 3, chains=1))


def is_finished(path):
    with np.load(path) as saved:
        return saved["is_finished"]


def test_a_process_that_is_really_killed(tmp_path):
    script = f"""
import ppl_models as zoo
place = zoo.Checkpoint({str(tmp_path)!r}, every=0)
zoo.LDA(3).fit(zoo.datasets.bars(20, 15), zoo.Gibbs(15_000, 2), seed=0, checkpoint=place)
"""
    with subprocess.Popen([sys.executable, "-c", script]) as process:
        while len(list(tmp_path.glob("chain-*"))) < 4 and process.poll() is None:
            time.sleep(0.005)
        with (
            pytest.raises(FileExistsError, match="in use"),
            zoo.Checkpoint(tmp_path).claim({"seed": 0}, True),
        ):
            pass
        process.kill()
    assert not any(is_finished(path) for path in tmp_path.glob("chain-*"))
    resumed, unbroken = (
        zoo.LDA(3).fit(BARS, zoo.Gibbs(15_000, 2), seed=0, workers=1, checkpoint=each)
        for each in (tmp_path, None)
    )
    assert_same_run(resumed, unbroken)


@pytest.mark.parametrize("method", [zoo.SVI(draws=3), zoo.Exact(3)], ids=lambda method: method.name)
def test_other_methods_keep_finished_chains_and_extend_by_running_again(method, tmp_path, monkeypatch):
    first = zoo.LDA(2).fit(TINY, method, seed=0, checkpoint=tmp_path)
    assert first.extend(4).idata["posterior"].sizes["draw"] == 7
    monkeypatch.setattr(Record, "trace", None)
    assert_same_run(zoo.LDA(2).fit(TINY, method, checkpoint=tmp_path), first)


def test_an_extension_stays_within_the_budget():
    extended = fit("dense", 8, memory=5000).extend(8)
    assert_same_run(extended, fit("dense", 16, memory=5000), ("sample_stats", "posterior_mean"))
    assert "4 of its 16 draws" in repr(extended)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": zoo.LDA(3, eta=0.2)}, "model or data"),
        ({"corpus": BARS[::-1]}, "model or data"),
        ({"method": zoo.Gibbs(6, 3)}, "options"),
        ({"seed": 1, "chains": 2}, "chains and seed"),
    ],
)
def test_the_state_of_another_run_is_refused_and_left_alone(change, named, tmp_path):
    def call(model=CASES["dense"][0], corpus=BARS, method=zoo.Gibbs(5, 3), seed=0, **options):  # noqa: B008
        return model.fit(corpus, method, seed=seed, **options)

    first = call(checkpoint=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for place in ({"checkpoint": tmp_path}, {"extends": first.idata}):
        with pytest.raises(ValueError, match=f"differs.* in its {named}"):
            call(**change, **place)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


def test_what_cannot_carry_on_is_named(tmp_path):
    with pytest.raises(ValueError, match="cannot be given more draws"):
        zoo.PLSA(2).fit(TINY).extend(5)
    done = fit("dense", 2, checkpoint=tmp_path / "run")
    with pytest.raises(FileExistsError, match="new or empty folder"):
        fit("dense", 2, checkpoint=tmp_path)
    (tmp_path / "run" / "chain-1.npz").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(ValueError, match=r"chain-1\.npz is damaged"):
        fit("dense", 2, checkpoint=tmp_path / "run")
    done.idata["last_state"]["chain.hidden"].values[0, 0] = 3
    with pytest.raises(ValueError, match="state of 'z' is damaged"):
        done.extend(1)


def test_an_edited_program_or_other_authors_are_another_problem():
    def digest(source, scale=1.0, y=(0.5, 1.5)):
        names = {"SCALE": scale, "Y": np.array(y)}
        exec(f"def program(ppl): dist = ppl.distributions; ppl.sample('y', {source}, obs=Y)", names)
        return Problem(names["program"], {}).digest

    source = "dist.Normal(ppl.sample('m', dist.Normal(0.0, 2.0)) + 1, SCALE)"
    edits = [source.replace(*edit) for edit in [("2.0", "3.0"), ("+", "-"), ("Normal(0", "Cauchy(0")]]
    digests = [
        *map(digest, [source, source, *edits]),
        digest(source, scale=2.0),
        digest(source, y=(0.5, 2.5)),
    ]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 6

    model = zoo.AuthorTopic(2)
    bylines = (
        zoo.Corpus.from_tokens([["a"], ["b"]], metadata={"authors": list(each)}) for each in ("xy", "yx")
    )
    assert len({Problem(model.program, model.data(corpus)).digest for corpus in bylines}) == 2
