"""Gibbs beside JAGS on the textbook's programs, in effective draws a second.

    python -m benchmarks.textbook [--cpu] [row ...]

Each side runs four chains on two cores for about as long, and records every sweep. A tenth of the sweeps are
warm-up, which is timed. Reading and compiling the program are timed only in the first result, on both sides.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from arviz_stats.base import array_stats

import ppl_models as zoo
from benchmarks import jags, textbook_jags
from benchmarks.harness import Bench, print_header, print_row, timed
from inference.reading import Problem
from tests.textbook.cases import CASES
from tests.textbook.labels import Labels

CHAINS, WORKERS = 4, 2
SECONDS, MOST_SECONDS, LEAST_ESS = 1.5, 6, 200
"""A run is longer than usual where a small ESS would be badly estimated."""
FEWEST_DRAWS, MOST_STORED, MOST_READ = 600, 4e7, 3e6
"""Draws in a chain; numbers that a run may record; and those that its ESS a draw is estimated from."""
ROWS = [name for name in CASES if hasattr(textbook_jags, name)]
TINY = {"doc": np.array([0, 0, 0, 1, 1, 2, 2]), "word": np.array([0, 1, 1, 2, 3, 0, 3]), "n_topics": 3}


class Lap(NamedTuple):
    seconds: float
    n_draws: int
    draws: dict[str, np.ndarray]
    """The first of them."""


type Runner = Callable[[int, int], Lap]
"""From the number of draws in a chain, and the number of those to hand back."""


def warmup_for(n_draws: int) -> int:
    return max(n_draws // 9, 200)


def run_jags(model: jags.JagsModel, cpu: bool, n_draws: int, n_read: int) -> Lap:
    with jags.session(model, CHAINS, WORKERS, seed=0) as session:
        clock = session.cpu_seconds if cpu else time.perf_counter
        began = clock()
        session.warm_up(warmup_for(n_draws))
        session.run(f"update {n_read}")
        seconds, draws, began = clock() - began, session.draws(), clock()
        session.run(f"update {n_draws - n_read}")
        return Lap(seconds + clock() - began, n_draws, draws)


def run_ours(problem: Problem, names: list[str], cpu: bool, n_draws: int, n_read: int) -> Lap:
    method = zoo.Gibbs(warmup=warmup_for(n_draws), draws=n_draws, thin=1)
    infer = partial(zoo.infer, problem, None, method, chains=CHAINS, workers=WORKERS, seed=0, progress=False)
    began = time.process_time()
    seconds, idata = timed(infer)
    seconds = time.process_time() - began if cpu else seconds - idata.attrs["compile_seconds"]
    if cpu and idata.attrs["compile_seconds"] > 0.05 * seconds:  # Those are by the wall clock.
        began = time.process_time()
        infer()
        seconds = time.process_time() - began
    assert idata["posterior"].sizes["draw"] == n_draws, "The draws were thinned."
    draws = {name: idata["posterior"][name].values[:, :n_read].astype(float) for name in names}
    return Lap(seconds, n_draws, draws)


def series(lap: Lap, labels: Labels | None) -> np.ndarray:
    """Entries by chains by draws, with each draw's labels sorted."""
    draws = {name: each.reshape(-1, *each.shape[2:]) for name, each in sorted(lap.draws.items())}
    draws = labels.sort(draws) if labels else draws
    entries = np.concatenate([each.reshape(len(each), -1) for each in draws.values()], axis=1).T
    return entries[np.ptp(entries, axis=1) > 1e-5].reshape(-1, CHAINS, entries.shape[1] // CHAINS)


def full_lap(run: Runner, labels: Labels | None, cpu: bool) -> tuple[Lap, float]:
    """Longer and longer runs, until one is long enough or fills its room; and that one's worst ESS."""
    lap, cores = run(FEWEST_DRAWS, FEWEST_DRAWS), WORKERS if cpu else 1
    width = CHAINS * sum(each[0, 0].size for each in lap.draws.values())
    most, n_read = int(MOST_STORED / width), int(np.clip(MOST_READ / width, FEWEST_DRAWS, 25_000))
    while True:
        seconds, entries = max(lap.seconds / cores, 1e-3), series(lap, labels)
        ess = float(array_stats.ess(entries).min()) * lap.n_draws / entries.shape[-1]
        longer = min(max(SECONDS / seconds, min(LEAST_ESS / ess, MOST_SECONDS / seconds)), 100)
        if longer < 1.6 or lap.n_draws == most:
            return lap, ess
        n_draws = min(int(lap.n_draws * longer), most)
        lap = run(n_draws, min(n_read, n_draws))


def first_of_jags(model: jags.JagsModel) -> None:
    """As many sweeps as our default takes."""
    default = zoo.Gibbs()
    with jags.session(model, CHAINS, WORKERS, seed=0) as session:
        session.warm_up(default.warmup)
        session.run(f"update {default.draws * default.thin}")
        session.draws()


def race(name: str, cpu: bool) -> float:
    case = CASES[name]
    problem = Problem(case.program(), data := case.data(large=True))
    model = getattr(textbook_jags, name)(**data)
    firsts = timed(first_of_jags, model)[0], timed(zoo.infer, problem, seed=0, progress=False)[0]
    runners = partial(run_jags, model, cpu), partial(run_ours, problem, model.monitored.split(), cpu)
    laps = [full_lap(runner, case.labels, cpu) for runner in runners]
    theirs, ours = (series(lap, case.labels) for lap, _ in laps)
    rates = [ess / lap.seconds for lap, ess in laps]
    gap = np.max(np.abs(ours.mean(axis=(1, 2)) - theirs.mean(axis=(1, 2))) / theirs.std(axis=(1, 2)))
    cells = *(f"{each:,.0f}" for each in rates), f"{rates[1] / rates[0]:,.1f}x", f"{gap:.2f}"
    print_row(f"`{name}`", *cells, *(f"{each:.1f}" for each in firsts))
    return rates[1] / rates[0]


def tiny_lda(ppl: Any, doc: np.ndarray, word: np.ndarray, n_topics: int) -> None:
    dist = ppl.distributions
    with ppl.plate("topic", n_topics):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(np.full(word.max() + 1, 0.5)))
    with ppl.plate("doc", doc.max() + 1):
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(np.full(n_topics, 0.5)))
    with ppl.plate("token", len(word)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("word", dist.Categorical(topic_words[z]), obs=word)


def tiny_sweep(cpu: bool) -> None:
    model, cores = textbook_jags.lda(**TINY), 1 if cpu else WORKERS
    runners = (
        partial(run_jags, model, cpu),
        partial(run_ours, Problem(tiny_lda, TINY), model.monitored.split(), cpu),
    )
    laps = (full_lap(runner, None, cpu)[0] for runner in runners)
    theirs, ours = (
        1e6 * cores * lap.seconds / CHAINS / (lap.n_draws + warmup_for(lap.n_draws)) for lap in laps
    )
    print(
        f"\nA recorded sweep of LDA on 7 tokens with 3 topics takes {ours:.2g} µs of a core, "
        f"and JAGS's {theirs:.2g} µs: {theirs / ours:.1f}x."
    )


def run(bench: Bench | None, rows: list[str] | None = None, cpu: bool = False) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])
    rows = rows or [*ROWS, "tiny"]
    zoo.infer(tiny_lda, TINY, seed=0, progress=False)  # So that no row pays for the imports.
    if names := [name for name in rows if name != "tiny"]:
        speeds = "JAGS, ESS/s", "Ours, ESS/s", "Ratio"
        print_header("Program", *speeds, "Largest gap of means, sd", "JAGS's first result, s", "Ours, s")
        ratios = [race(name, cpu) for name in names]
        print_row("Geometric mean", "", "", f"{np.exp(np.mean(np.log(ratios))):.1f}x", "", "", "")
    if "tiny" in rows:
        tiny_sweep(cpu)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.textbook", description=__doc__.splitlines()[0]
    )
    parser.add_argument(
        "rows", nargs="*", choices=[*ROWS, "tiny"], metavar="row", help=", ".join([*ROWS, "tiny"])
    )
    parser.add_argument("--cpu", action="store_true", help="count seconds of CPU, for a machine that is busy")
    run(None, **vars(parser.parse_args()))
