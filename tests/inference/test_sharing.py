"""Executors and clusters, several threads at once, a read-only install, and others' global settings."""

import multiprocessing
import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import numpyro
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpyro import distributions as dist

import ppl_models as zoo
from inference.backends.nuts import kernel
from inference.base.jobs import run_jobs
from inference.running import placement

BARS, GIBBS = zoo.datasets.bars(20, 15), zoo.Gibbs(20, 5, 2)


def same_draws(first, second):
    return all(first[group].equals(second[group]) for group in first.children)


def fit(method=GIBBS, **options):
    return zoo.LDA(3).fit(BARS, method, **{"chains": 3, "seed": 0} | options)


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def test_threads_and_spawned_processes_give_the_draws_of_a_local_run():
    def coin(flips):
        heads = numpyro.sample("heads", dist.Beta(1.0, 1.0))
        with numpyro.plate("flip", len(flips)):
            numpyro.sample("side", dist.Bernoulli(heads), obs=flips)

    def toss(**options):
        return zoo.infer(coin, {"flips": [1, 0, 1]}, GIBBS, seed=0, **options)

    for pool in (ThreadPoolExecutor(2), ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))):
        with pool:
            for method in (GIBBS, zoo.SVI(draws=3)):
                assert same_draws(fit(method, executor=pool).idata, fit(method).idata)
            assert same_draws(toss(executor=pool), toss())
            assert same_draws(fit().extend(2, executor=pool).idata, fit().extend(2).idata)


def test_a_cluster_gives_the_same_draws_though_a_worker_is_killed(client, tmp_path):
    def dying(ppl, **data):
        if os.getpid() != caller and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        zoo.LDA(3).program(ppl, **data)

    caller, data = os.getpid(), zoo.LDA(3).data(BARS)
    local, remote = (zoo.infer(dying, data, GIBBS, seed=0, executor=each) for each in (None, client))
    assert (tmp_path / "died").exists()
    assert same_draws(local, remote)
    assert same_draws(fit(executor=client.get_executor()).idata, fit().idata)


def test_comparisons_and_calibrations_on_a_cluster_equal_local_ones(client):
    def results(executor):
        comparison = zoo.compare(zoo.LDA(3), BARS, [GIBBS, "em"], chains=2, budgets=[], executor=executor)
        calibration = zoo.calibrate(
            zoo.LDA(2), method=zoo.Gibbs(10, 20, 2), simulations=10, seed=0, executor=executor
        )
        return comparison.table[["score", "mean_error"]], calibration.ranks

    assert all(local.equals(remote) for local, remote in zip(results(None), results(client), strict=True))


def test_a_cluster_is_sent_the_data_once(client, monkeypatch):
    sent, submit = [], client.submit

    def weigh_and_submit(*task, **options):
        sent.append(len(pickle.dumps(task)))
        return submit(*task, **options)

    monkeypatch.setattr(client, "submit", weigh_and_submit)
    data = np.random.default_rng(0).random(2_000_000)
    assert dict(run_jobs(lambda data, job: data[job], data, range(6), client)) == dict(enumerate(data[:6]))
    assert data.nbytes < sum(sent) < 1.1 * data.nbytes


def test_ctrl_c_keeps_the_chains_that_an_executor_had_finished(monkeypatch):
    def two_then_interrupt(*arguments):
        yield from sorted(run_jobs(*arguments))[1:]
        raise KeyboardInterrupt

    monkeypatch.setattr(placement, "run_jobs", two_then_interrupt)
    with ThreadPoolExecutor() as pool, pytest.raises(zoo.Interrupted) as stopped:
        fit(executor=pool)
    np.testing.assert_array_equal(stopped.value.fit.idata["traces/lp"], fit().idata["traces/lp"][1:])
    with pytest.raises(TypeError, match="executor must be"):
        fit(executor=4)


def test_fits_and_queries_from_several_threads_at_once():
    asia, rows = zoo.datasets.asia(), pd.DataFrame({"x": np.arange(30.0), "y": list("abc") * 10})
    gappy = asia.sample(50, seed=0).mask(np.random.default_rng(0).random((50, 8)) < 0.3)
    calls = [
        lambda: fit().topics,
        lambda: fit(zoo.SVI(draws=3)).topics,
        lambda: fit(zoo.NUTS(10, 5)).topics,
        lambda: zoo.LDA(2, "learn", length="negative_binomial").fit(BARS, GIBBS, seed=0).topics,
        lambda: zoo.NaiveBayes(2).fit(rows, method=GIBBS, seed=0).predict_proba(rows),
        lambda: asia.fit(gappy, GIBBS, seed=0).table("dysp"),
        lambda: pd.concat([asia.query(["lung"], gappy.drop(columns="lung"))["lung"] for _ in range(50)]),
        lambda: pd.concat([asia.query(evidence={"xray": "yes"})["tub"] for _ in range(500)]),
    ] * 2
    with ThreadPoolExecutor(len(calls)) as pool:
        together = list(pool.map(lambda call: call(), calls))
    assert all(call().equals(result) for call, result in zip(calls, together, strict=True))


def test_nuts_compiles_once_for_data_of_one_shape_and_uses_each_ones_numbers():
    method, others = zoo.NUTS(100, 400), []
    for counts, eta in [([[9, 1, 2]], 1.0), ([[1, 1, 10]], 3.0)]:
        misses, began = kernel._compile_once.cache_info().misses, time.perf_counter()
        result = zoo.Unigram(eta).fit(zoo.Corpus.from_counts(counts), method, seed=0)
        np.testing.assert_allclose(result.topics, (np.array(counts) + eta) / (12 + 3 * eta), atol=0.02)
        assert 0 < result.idata.attrs["compile_seconds"] < time.perf_counter() - began
        others.append(kernel._compile_once.cache_info().misses - misses)
    assert others == [1, 0]


def test_a_fit_works_with_no_writable_cache_and_changes_no_global_setting(tmp_path):
    """Numba is allowed only a user's cache folder, which lies under a file and so cannot be made."""
    (tmp_path / "home").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(tmp_path / "home"))
    environment = os.environ | blocked | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserWideCacheLocator"}
    script = Path(__file__).with_name("global_settings.py")
    subprocess.run([sys.executable, script], check=True, env=environment | {"MPLCONFIGDIR": str(tmp_path)})
