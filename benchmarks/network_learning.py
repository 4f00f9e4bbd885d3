"""Learning alarm's tables from 10,000 rows with 20% of the cells missing."""

import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row, timed

N_ROWS, MISSING, EM_STEPS, N_TRUTHS = 10_000, 0.2, 4, 5


def with_gaps(table: pd.DataFrame, share: float, rng: np.random.Generator) -> pd.DataFrame:
    return table.mask(rng.random(table.shape) < share)


def coverage(graph: zoo.BayesNet, n_rows: int, method: Any, seed: int, chains: int = 2) -> float:
    """The share of entries that their 90% intervals cover, with the true tables drawn from the prior."""
    rng = np.random.default_rng(seed)
    arrays = {node: rng.dirichlet(np.ones(a.shape[-1]), a.shape[:-1]) for node, a in graph.arrays.items()}
    truth = zoo.BayesNet.from_arrays(graph.states, graph.parents, arrays)
    table = with_gaps(truth.sample(n_rows, rng), MISSING, rng)
    fit = truth.fit(table, method, chains=chains, seed=seed, progress=False)
    found = np.vstack([fit.table(node)[["lower", "upper"]] for node in truth.nodes])
    entries = np.concatenate([truth.arrays[node].ravel() for node in truth.nodes])
    return float(np.mean((found[:, 0] <= entries) & (entries <= found[:, 1])))


def pyagrum_em(graph: zoo.BayesNet, table: pd.DataFrame) -> tuple[float, int, zoo.BayesNet]:
    """Its seconds, its steps and its network. Writing and reading files is not timed."""
    import pyagrum

    with tempfile.TemporaryDirectory() as folder:
        network, rows = Path(folder) / "network.bif", Path(folder) / "rows.csv"
        graph.write(network)
        table.to_csv(rows, index=False, na_rep="?")
        template = pyagrum.loadBN(str(network))
        learner = pyagrum.BNLearner(str(rows), template, ["?"])
        learner.useSmoothingPrior(1.0)
        learner.useEM(1e-12)
        learner.EMsetMaxIter(EM_STEPS)
        seconds, learned = timed(learner.learnParameters, template.dag())
        pyagrum.saveBN(learned, str(network))
        return seconds, learner.EMnbrIterations(), zoo.BayesNet.read(network)


def em(bench: Bench) -> None:
    (alarm, graph, _, table), repeats = alarm_and_rows(bench), bench.repeats

    def score(net: zoo.BayesNet) -> float:
        return float(net.log_probability(table).sum())

    def ours(steps: int) -> tuple[float, int, zoo.BayesNet]:
        method = zoo.EM(max_epochs=steps, tolerance=0)
        runs = [timed(graph.fit, table, method, chains=1, seed=0, progress=False) for _ in range(repeats + 1)]
        return median(seconds for seconds, _ in runs[1:]), steps, runs[0][1].network

    peer = pyagrum_em(alarm, table)
    climb = graph.fit(table, "em", chains=1, seed=0, progress=False).idata["chains"]["steps"].item()
    print_header("EM", "Steps", "Seconds", "pyAgrum's over it", "Log likelihood")
    for name, (seconds, steps, net) in {
        "pyAgrum": peer,
        "ours, as many steps": ours(peer[1]),
        "ours, until it settles": ours(climb),
    }.items():
        print_row(name, steps, f"{seconds:.2f}", f"{peer[0] / seconds:.0f}x", f"{score(net):,.1f}")


def methods(bench: Bench) -> None:
    _, graph, complete, table = alarm_and_rows(bench)
    print_header("Method, with its defaults and 4 chains", "Rows", "Seconds", "Diagnosis")
    for method, rows in [("exact", complete), ("em", table), ("svi", table), ("gibbs", table)]:
        seconds, fit = timed(graph.fit, rows, method, seed=0, progress=False)
        print_row(method, f"{len(rows):,}", f"{seconds:.1f}", fit.diagnose().verdict)
    seconds, fit = timed(graph.fit, table[:200], zoo.NUTS(150, 150), chains=2, seed=0, progress=False)
    print_row("nuts, 2 chains of 150 + 150", 200, f"{seconds:.1f}", fit.diagnose().verdict)


def alarm_and_rows(bench: Bench) -> tuple[zoo.BayesNet, zoo.BayesNet, pd.DataFrame, pd.DataFrame]:
    """The network, its bare graph, complete rows, and those rows with gaps."""
    alarm = zoo.BayesNet.read(bench.folder / "data" / "networks" / "alarm.bif.gz")
    graph, complete = (
        zoo.BayesNet.from_arrays(alarm.states, alarm.parents, None),
        alarm.sample(N_ROWS, seed=0),
    )
    return alarm, graph, complete, with_gaps(complete, MISSING, np.random.default_rng(0))


def intervals(bench: Bench) -> None:
    alarm = alarm_and_rows(bench)[0]
    print_header("Method", f"Entries inside their 90% intervals, over {N_TRUTHS} draws of the true tables")
    for method in (zoo.Gibbs(warmup=100, draws=200, thin=2), zoo.SVI(draws=200)):
        covered = [coverage(alarm, N_ROWS, method, seed) for seed in range(N_TRUTHS)]
        print_row(method.name, f"{np.mean(covered):.1%} ({min(covered):.1%} to {max(covered):.1%})")
