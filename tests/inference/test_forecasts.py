"""A long wait is announced early. The clock is made up, and moves only when the work says so."""

import re
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import ppl_models as zoo
from inference.backends.gibbs import small
from inference.base import compile_clock, progress
from inference.base.jobs import run_jobs
from inference.base.progress import Announcer, progress_bar
from inference.results.record import Record
from inference.running.advice import as_trial_for
from tests.zoo import TINY, needs_pyro

BARS = zoo.datasets.bars(20, 15)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", clock := Clock())
    monkeypatch.setattr(compile_clock.CompileClock, "seconds", 0.0)
    return clock


@pytest.fixture
def slow_steps(clock, monkeypatch):
    """Each step that a chain records takes two minutes."""
    trace = Record.trace

    def slow_trace(*arguments):
        clock.now += 120
        trace(*arguments)

    monkeypatch.setattr(Record, "trace", slow_trace)
    monkeypatch.setattr(small, "MOST_CELLS", 0)  # Gibbs then traces a step at a time, as on a long run.
    monkeypatch.setattr("inference.running.chains.time", types.SimpleNamespace(monotonic=clock))


def work(clock, steps, seconds, **options):
    with progress_bar("gibbs", "Do less.", **options) as advance:
        for each in seconds:
            clock.now += each
            advance(1 / steps)


def test_a_long_wait_is_announced_once_within_seconds(clock, caplog):
    work(clock, 7200, [1] * 4)
    assert caplog.messages == ["gibbs will take about 2.0 hours more. Do less."]
    caplog.clear()
    work(clock, 7200, [1] * 7200)
    assert len(caplog.messages) == 1


def test_a_short_wait_is_not_announced_however_slow_its_start(clock, caplog):
    work(clock, 170, [60] + [1] * 169)
    assert not caplog.messages


def test_a_forecast_that_proves_wrong_is_revised(clock, caplog):
    work(clock, 1000, [1] * 10 + [6] * 10)
    assert caplog.messages[0].startswith("gibbs will take about 17 minutes")
    assert caplog.messages[1:] == ["gibbs will take about 1.6 hours more."]


def test_compiling_is_left_out(monkeypatch, caplog):
    from jax import monitoring

    monkeypatch.setattr(progress, "monotonic", clock := Clock())
    monkeypatch.setattr(compile_clock, "time", types.SimpleNamespace(time=clock))
    with progress_bar("nuts", steps=100) as advance:
        advance(0.01)
        monitoring.record_scalar(compile_clock.TRACING, clock.now)
        clock.now += 60
        advance(0.0)
        monitoring.record_event_time_span(compile_clock.TRACING, 0, clock.now)
        for _ in range(99):
            clock.now += 1
            advance(0.01)
    assert not caplog.messages


def test_a_long_step_is_not_waited_for(clock, caplog):
    with progress_bar(None, steps=720) as advance:
        clock.now += 10
        advance(0.0)
    assert caplog.messages == ["This run will take perhaps over 2.0 hours more."]


def test_what_a_checkpoint_had_done_says_nothing_of_the_pace(clock, caplog):
    with progress_bar("gibbs") as advance:
        advance(0.001)
        advance(0.899, False)
        for _ in range(4):
            clock.now += 1
            advance(1 / 6000)
    assert caplog.messages == ["gibbs will take about 10 minutes more."]


@pytest.mark.parametrize(
    ("method", "bound", "option"),
    [
        (zoo.Gibbs(0, 9, 1), "about", "thin"),
        (zoo.NUTS(0, 9), "about", "warmup"),
        (zoo.Exact(9), "about", "draws"),
        (zoo.SVI(max_epochs=9, tolerance=0), "up to", "max_epochs"),
        (zoo.SVI(engine="numpyro", max_epochs=5, draws=2), "up to", "max_epochs"),
        pytest.param(zoo.NUTS(0, 9, max_tree_depth=1, engine="pyro"), "about", "draws", marks=needs_pyro),
        (zoo.EM(max_epochs=9, tolerance=0), "up to", "max_epochs"),
        (zoo.VariationalEM(max_epochs=9, tolerance=0), "up to", "max_epochs"),
        (zoo.CVB0(max_epochs=9, tolerance=0), "up to", "max_epochs"),
        (zoo.Laplace(), "up to", "draws"),
    ],
    ids=lambda each: getattr(each, "name", ""),
)
@pytest.mark.usefixtures("slow_steps")
def test_every_method_announces_a_long_run(method, bound, option, caplog):
    (zoo.Unigram() if getattr(method, "engine", None) else zoo.LDA(2, 0.5, 0.5)).fit(
        TINY, method, chains=1, seed=0
    )
    assert any(re.match(rf"{method.name} x1 will take {bound} \d", each) for each in caplog.messages)
    assert f"{option} (now" in caplog.messages[0]


@pytest.mark.usefixtures("slow_steps")
def test_a_streamed_fit_announces_it_without_a_bar(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("inference.backends.optimising.loop.Optimiser.has_converged", lambda *_: False)
    disk = zoo.DiskCorpus.from_parts(BARS, tmp_path / "bars")
    zoo.LDA(2).fit(disk, zoo.SVI(5, max_epochs=9), chains=1, seed=0, progress=False)
    assert any(each.startswith("This run will take up to") for each in caplog.messages)


def test_an_executor_announces_all_its_jobs_before_one_has_ended(clock, caplog):
    def job(_, number):
        work(clock, 100, [1] * 4)
        return list(caplog.messages)

    with ThreadPoolExecutor(1) as pool:
        heard = dict(run_jobs(job, None, range(6), pool, Announcer("all", "Do less.")))
    assert heard[0] == ["all will take about 10 minutes more. Do less."]


def test_many_short_jobs_are_forecast_by_their_kinds(clock, caplog):
    def job(_, seconds):
        clock.now += seconds

    jobs = [40, 0.1, 0.1, 0.1] * 3
    list(run_jobs(job, None, jobs, None, Announcer("all", ""), jobs))
    assert not caplog.messages
    list(run_jobs(job, None, [1] * 603, None, Announcer("all", "")))
    assert caplog.messages == ["all will take about 10 minutes more."]


@pytest.mark.usefixtures("slow_steps")
@pytest.mark.parametrize("subject", ["gibbs x2", "compare", "calibrating gibbs"])
def test_work_of_many_fits_speaks_as_a_whole(subject, caplog):
    model, method = zoo.LDA(2), zoo.Gibbs(0, 20, 1)
    with ThreadPoolExecutor(1) as pool:
        {
            "gibbs x2": lambda: model.fit(BARS, method, chains=2, seed=0, executor=pool),
            "compare": lambda: zoo.compare(model, BARS, [method], chains=2, seed=0),
            "calibrating gibbs": lambda: zoo.calibrate(model, method=method, simulations=20, seed=0),
        }[subject]()
    assert caplog.messages
    assert all(each.startswith(f"{subject} will take") for each in caplog.messages)


def test_a_trial_forecasts_the_run_that_follows_it(clock, caplog):
    with as_trial_for(zoo.Gibbs(), zoo.Gibbs(99, 1, 1), chains=4, workers=1):
        work(clock, 100, [1] * 4)
    assert caplog.messages[0].startswith("gibbs x4 will take about 1.7 hours more.")


def test_it_reaches_a_pipe_and_is_no_warning():
    script = """
from inference.base import progress
ticks = iter(range(10**6))
progress.monotonic = lambda: next(ticks)
with progress.progress_bar("gibbs") as advance:
    for _ in range(9):
        advance(1 / 7200)
"""
    done = subprocess.run(
        [sys.executable, "-Werror", "-c", script], capture_output=True, text=True, check=True
    )
    assert (done.stdout, done.stderr) == ("", "gibbs will take about 2.0 hours more.\n")
