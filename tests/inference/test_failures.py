"""A checkpoint's folder has one holder, and no failure costs a run its draws."""

import errno
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

import ppl_models as zoo
from inference.backends.gibbs import small
from inference.results.record import Record
from inference.running import checkpoint

BARS = zoo.datasets.bars(20, 15)


def fit(**options):
    return zoo.LDA(3).fit(BARS, zoo.Gibbs(10, 20, 1), **{"chains": 2, "seed": 0, "workers": 1} | options)


def is_unbroken(result):
    return result.idata["posterior"].equals(fit().idata["posterior"])


@pytest.fixture(params=["here", "executor"])
def executor(request):
    with ThreadPoolExecutor(1) if request.param == "executor" else nullcontext() as pool:
        yield pool


@pytest.fixture
def at_step(monkeypatch):
    """Calls a function before some of the steps, counted over all chains."""
    actions, pause, steps = {}, Record.pause, iter(range(10**6))

    def act_then_pause(*arguments):
        actions.get(next(steps), lambda: None)()
        pause(*arguments)

    monkeypatch.setattr(checkpoint, "WORK_PER_WRITE", 0)
    monkeypatch.setattr(small, "WORK_PER_BATCH", 0)
    monkeypatch.setattr(Record, "pause", act_then_pause)
    return actions


@pytest.mark.parametrize("seeds", [(0, 1), (0, 0)], ids=["different", "identical"])
def test_one_of_two_processes_gets_a_new_folder(seeds, tmp_path):
    script = f"""
import sys
from inference.running.checkpoint import Checkpoint
print(flush=True), input()
try:
    with Checkpoint({str(tmp_path / "new")!r}).claim(dict(seed=int(sys.argv[1])), True):
        print("accepted", flush=True), input()
except FileExistsError:
    print("refused", flush=True), input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    both = [subprocess.Popen([sys.executable, "-c", script, str(seed)], **pipes) for seed in seeds]
    for process in both:
        process.stdout.readline()
    for process in both:
        process.stdin.write("\n")
    answers = sorted(process.stdout.readline().strip() for process in both)
    for process in both:
        process.communicate("\n")
    assert answers == ["accepted", "refused"]


def test_a_folder_that_cannot_be_made(tmp_path, executor, caplog):
    (tmp_path / "file").touch()
    assert is_unbroken(fit(checkpoint=tmp_path / "file" / "run", executor=executor))
    assert len(caplog.messages) == 1
    assert "cannot be written" in caplog.text


def test_a_folder_that_is_removed_is_written_anew(tmp_path, executor, at_step, caplog):
    place = zoo.Checkpoint(tmp_path / "run", every=0)
    at_step[5] = lambda: shutil.rmtree(place.folder)
    assert is_unbroken(fit(checkpoint=place, executor=executor))
    assert "was gone" in caplog.text
    assert len(list(place.folder.glob("chain-*"))) == 2
    assert is_unbroken(fit(checkpoint=place, seed=None))


def test_a_disk_that_is_full_for_a_while(tmp_path, executor, at_step, caplog, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    savez = np.savez
    at_step[5] = lambda: monkeypatch.setattr(np, "savez", full)
    at_step[15] = lambda: monkeypatch.setattr(np, "savez", savez)
    assert is_unbroken(fit(checkpoint=zoo.Checkpoint(tmp_path, every=0), executor=executor))
    failed, recovered = caplog.messages
    assert "No space left" in failed
    assert "written again" in recovered
    assert not list(tmp_path.glob("*.partial"))


def test_a_folder_that_another_run_has_taken_is_left_to_it(tmp_path, at_step, caplog):
    place = zoo.Checkpoint(tmp_path / "run", every=0)
    other = fit(seed=1, checkpoint=tmp_path / "other")
    at_step[65] = lambda: (shutil.rmtree(place.folder), (tmp_path / "other").rename(place.folder))
    assert is_unbroken(fit(checkpoint=place))
    assert "another run has taken" in caplog.text
    assert fit(seed=1, checkpoint=place).topics.equals(other.topics)


def fail(*_):
    raise MemoryError("late")


def test_an_error_in_a_chain_keeps_the_draws_so_far(at_step):
    at_step[25] = fail
    with pytest.raises(MemoryError, match="late") as failed:
        fit(chains=1)
    kept = failed.value.fit
    np.testing.assert_array_equal(kept.idata["traces/lp"], fit(chains=1).idata["traces/lp"][:, :16])
    assert "interrupted" in kept.diagnose().problems


@pytest.mark.parametrize("step", [3, 25])
def test_a_job_that_fails_does_not_cost_the_others(step, at_step):
    at_step[step] = fail
    with ThreadPoolExecutor(1) as pool, pytest.raises(MemoryError, match="late") as failed:
        fit(chains=3, executor=pool)
    np.testing.assert_array_equal(failed.value.fit.idata["traces/lp"], fit(chains=3).idata["traces/lp"][1:])


def test_a_lone_job_that_fails_keeps_its_draws(at_step):
    at_step[25] = fail
    with ThreadPoolExecutor(1) as pool, pytest.raises(MemoryError, match="late") as failed:
        fit(chains=1, executor=pool)
    assert failed.value.fit.idata["posterior"].sizes["draw"] == 16


@pytest.mark.parametrize(
    "stage", ["inference.running.runs.build_tree", "ppl_models.topics.fit.TopicFit.__init__"]
)
def test_an_error_after_the_last_draw_keeps_them_all(stage, monkeypatch):
    whole = fit().idata["posterior/topic_words"]
    monkeypatch.setattr(stage, fail)
    with pytest.raises(MemoryError, match="late") as failed:
        fit()
    np.testing.assert_array_equal(
        *(np.sort(each, 2) for each in (failed.value.fit["posterior/topic_words"], whole))
    )
