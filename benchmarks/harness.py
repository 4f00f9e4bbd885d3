"""Data, timing and tables for the benchmarks."""

import multiprocessing
import os
import platform
import runpy
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite.binding
import numpy as np
from scipy import sparse

import ppl_models as zoo

ALPHA, ETA = 0.1, 0.01
PEERS = "tomotopy", "scikit-learn", "gensim", "pyagrum", "pgmpy", "hmmlearn"
CORES = len(os.sched_getaffinity(0))


class Split(NamedTuple):
    train: zoo.Corpus
    score: Callable[[Any], float]
    """The yardstick's held-out perplexity of a matrix of topics by words."""


@dataclass
class Bench:
    folder: Path
    repeats: int

    @cached_property
    def yardstick(self) -> dict[str, Any]:
        return runpy.run_path(str(self.folder / "yardstick.py"))

    def corpus(self, name: str) -> zoo.Corpus:
        file = {"KOS": "docword.kos.txt.gz", "AP": "ap.ldac", "20NG": "20ng.train.npz", "UN": "un.npz"}[name]
        path = self.folder / "data" / "corpora" / file
        return (
            zoo.Corpus.from_counts(sparse.load_npz(path)) if path.suffix == ".npz" else zoo.Corpus.read(path)
        )

    def split(self, name: str) -> Split:
        train, seen, unseen = self.yardstick["hold_out"](self.corpus(name).counts.copy())
        return Split(
            zoo.Corpus.from_counts(train), lambda topics: self.yardstick["perplexity"](topics, seen, unseen)
        )


class Outcome(NamedTuple):
    seconds: float
    score: float


def timed(work: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*args, **kwargs)
    return time.perf_counter() - began, result


def median(outcomes: list[Outcome]) -> Outcome:
    return Outcome(*np.median(outcomes, axis=0))


def fitting(model: Any, data: Any, method: Any, chains: int = 1, seed: int = 0) -> Callable[[], Any]:
    return partial(model.fit, data, method=method, chains=chains, seed=seed, progress=False)


def fit_and_score(model: Any, split: Split, method: Any, seed: int, chains: int = 1) -> Outcome:
    """Time the public call, and score its first chain's topics."""
    seconds, fit = timed(fitting(model, split.train, method, chains, seed))
    return Outcome(seconds, split.score(fit.idata["posterior_mean"]["topic_words"].values[0]))


def peak_memory(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    """The result of some work in a new process, and that process's peak in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_with_peak, work, *args).result()


def _with_peak(work: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    result = work(*args)
    # Unlike getrusage, this peak does not inherit the parent's.
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return result, int(peak.split()[1]) * 1024 / 1e9


def print_header(*names: str) -> None:
    print_row(*names)
    print("|" + "---|" * len(names))


def print_row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


type Row = tuple[str, Callable[[], Any], str, Callable[[], Any]]


def seconds_of(work: Callable[[], Any]) -> float:
    """The first run if it takes over a second, and otherwise the median of three more."""
    first = timed(work)[0]
    return first if first > 1 else float(np.median([timed(work)[0] for _ in range(3)]))


def print_rows(name: str, rows: Iterable[Row]) -> None:
    for work, ours, beside, theirs in rows:
        ours()
        mine, other = seconds_of(ours), seconds_of(theirs)
        print_row(name, work, f"{1e3 * mine:,.1f}", beside, f"{1e3 * other:,.1f}", f"{other / mine:.2g}x")


def hardware(bench: Bench) -> None:
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numba", "jax", "numpyro", *PEERS))
    processor = llvmlite.binding.get_host_cpu_name()
    print(f"Measured on {CORES} cores of {processor}, with Python {platform.python_version()}, {libraries}.")
