"""Hidden Markov models beside hmmlearn, for as many iterations and restarts on the same cores."""

import logging
import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from hmmlearn import hmm
from threadpoolctl import threadpool_limits

import ppl_models as zoo
from benchmarks.harness import CORES, Bench, Row, fitting, print_header, print_rows

ITERATIONS, N_SYMBOLS, N_COLUMNS, SHORT = 100, 30, 3, 50
CASES = [
    ("categorical", 4, 100_000),
    ("categorical", 20, 20_000),
    ("categorical", 50, 10_000),
    ("diagonal", 4, 50_000),
    ("full", 4, 50_000),
]


def _simulated(kind: str, n_states: int, n_steps: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    moves = np.flatnonzero(rng.random(n_steps) < 0.2)
    z = rng.integers(n_states, size=len(moves) + 1)[np.searchsorted(moves, np.arange(n_steps))]
    if kind == "categorical":
        words = rng.dirichlet(np.full(N_SYMBOLS, 0.3), n_states)
        return np.argmax(words[z] / rng.exponential(size=(n_steps, N_SYMBOLS)), axis=1)[:, None]
    return rng.normal(size=(n_states, N_COLUMNS))[z] + rng.normal(size=(n_steps, N_COLUMNS))


def _peer(kind: str, n_states: int, rows: np.ndarray, lengths: list[int], seed: int) -> Any:
    logging.disable()
    options = {"n_iter": ITERATIONS, "tol": -np.inf, "implementation": "scaling", "random_state": seed}
    make = hmm.CategoricalHMM if kind == "categorical" else partial(hmm.GaussianHMM, covariance_type=kind[:4])
    with threadpool_limits(1):
        return make(n_states, **options).fit(rows, lengths)


def _rows(kind: str, n_states: int, n_steps: int, length: int, pool: Executor) -> Iterator[Row]:
    rows, lengths = _simulated(kind, n_states, n_steps), [length] * (n_steps // length)
    sequences, fits = np.split(rows, len(lengths)), {}
    model = zoo.HMM(n_states, kind) if kind == "categorical" else zoo.HMM(n_states, "gaussian", kind)
    ours = fitting(model, sequences, zoo.EM("ml", max_epochs=ITERATIONS, tolerance=0), chains=CORES)

    def kept(name: str, work: Callable[[], Any]) -> Callable[[], None]:
        return lambda: fits.update({name: work()})

    def theirs() -> Any:
        return next(iter(list(pool.map(partial(_peer, kind, n_states, rows, lengths), range(CORES)))))

    yield "Baum-Welch", kept("ours", ours), "`fit`", kept("theirs", theirs)
    assert (fits["ours"].idata["chains"]["steps"] == ITERATIONS).all()
    for work, own, name in (("Smoothing", "states", "predict_proba"), ("Viterbi", "viterbi", "predict")):
        peer = partial(getattr(fits["theirs"], name), rows, lengths)
        yield work, getattr(fits["ours"], own), f"`{name}`", peer
        yield f"{work}, new data", partial(getattr(fits["ours"], own), sequences), f"`{name}`", peer


def run(bench: Bench) -> None:
    print_header("Data", "Work", "Ours, ms", "hmmlearn", "Its ms", "Ratio")
    # hmmlearn holds Python's lock, so each of its restarts gets a process, which is started beforehand.
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(_peer, "diagonal", 2, _simulated("full", 2, 5000), [5000]), range(CORES)))
        for kind, n_states, n_steps in CASES:
            for length in (n_steps, SHORT):
                name = f"{n_states} states, {kind}, {n_steps // length:,} x {length:,}"
                print_rows(name, _rows(kind, n_states, n_steps, length, pool))
