"""Hidden Markov models beside hmmlearn, for as many iterations and restarts on the same cores."""

import logging
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from hmmlearn import hmm
from threadpoolctl import threadpool_limits

import ppl_models as zoo
from benchmarks.harness import CORES, Bench, fitting, print_header, print_row, seconds_of, timed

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
    return rng.normal(0, 0.6, (n_states, N_COLUMNS))[z] + rng.normal(size=(n_steps, N_COLUMNS))


def _peer(kind: str, n_states: int, rows: np.ndarray, lengths: list[int], iterations: int, seed: int) -> Any:
    logging.disable()
    options = {"n_iter": iterations, "tol": -np.inf, "implementation": "scaling", "random_state": seed}
    make = hmm.CategoricalHMM if kind == "categorical" else partial(hmm.GaussianHMM, covariance_type=kind[:4])
    with threadpool_limits(1):
        return make(n_states, **options).fit(rows, lengths)


def _cell(ours: float, theirs: float) -> str:
    return f"{1e3 * ours:,.1f} ms, {theirs / ours:.1f}x"


def _cells(kind: str, n_states: int, n_steps: int, length: int, pool: Executor) -> Iterator[str]:
    rows, lengths = _simulated(kind, n_states, n_steps), [length] * (n_steps // length)
    sequences = np.split(rows, len(lengths))
    model = zoo.HMM(n_states, kind) if kind == "categorical" else zoo.HMM(n_states, "gaussian", kind)

    def ours(iterations: int) -> tuple[float, Any, int]:
        """A restart that no longer moves at all ends early."""
        seconds, fit = timed(
            fitting(model, sequences, zoo.EM("ml", max_epochs=iterations, tolerance=0), CORES)
        )
        return seconds, fit, int(fit.idata["chains"]["steps"].mean())

    def theirs(iterations: int) -> tuple[float, Any]:
        restart = partial(_peer, kind, n_states, rows, lengths, iterations)
        return timed(lambda: list(pool.map(restart, range(CORES))))

    ours(1)
    (first, *_), (whole, fit, n_taken), (longer, _, n_longer) = map(ours, (1, ITERATIONS, 4 * ITERATIONS))
    (its_whole, (peer, *_)), its_first = theirs(n_taken), theirs(1)[0]
    yield _cell(whole, its_whole)
    yield _cell((longer - first) / (n_longer - 1), (its_whole - its_first) / (n_taken - 1))
    for own, other in ((fit.states, peer.predict_proba), (fit.viterbi, peer.predict)):
        own(sequences)
        yield _cell(seconds_of(partial(own, sequences)), seconds_of(partial(other, rows, lengths)))


def run(bench: Bench) -> None:
    print_header("States", "Emission", "Data", "Whole fit", "One iteration", "Smoothing", "Viterbi")
    # hmmlearn holds Python's lock, so each of its restarts gets a process, which is started beforehand.
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(partial(_peer, "diagonal", 2, _simulated("full", 2, 5000), [5000], 100), range(CORES)))
        for kind, n_states, n_steps in CASES:
            for length in (n_steps, SHORT):
                data = f"{n_steps // length:,} x {length:,}"
                print_row(n_states, kind, data, *_cells(kind, n_states, n_steps, length, pool))
