"""Structure search on 10,000 rows from alarm under BIC, and reading alarm.bif."""

import gzip
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import pandas as pd
import pyagrum

from benchmarks.harness import Bench, print_header, print_row, timed
from ppl_models.network.net import BayesNet
from ppl_models.network.search import score_structure

N_ROWS, N_TABLES = 10_000, 3


def pyagrum_search(table: pd.DataFrame, algorithm: str) -> BayesNet:
    learner = pyagrum.BNLearner(table)
    learner.useScoreBIC()
    learner.useNoPrior()
    getattr(learner, algorithm)()
    edges = [tuple(map(learner.nameFromId, arc)) for arc in learner.learnDAG().arcs()]
    return BayesNet([*table.columns, *edges])


def median_seconds(works: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Run them in turn, so that a busy moment is shared."""
    rounds = [[timed(work)[0] for work in works.values()] for _ in range(repeats)]
    return dict(zip(works, map(median, zip(*rounds, strict=True)), strict=True))


def compare_searches(alarm: BayesNet, repeats: int) -> None:
    print_header("Table", "Search", "ms", "Over ours", "BIC", "Less the true graph's")
    for seed in range(N_TABLES):
        # Text, as it comes from a CSV file. Both sides' times include coding it.
        table = alarm.sample(N_ROWS, seed=seed).astype(str)
        searches = {
            "ours": partial(BayesNet.search, table, score="bic"),
            "pyAgrum, hill climbing": partial(pyagrum_search, table, "useGreedyHillClimbing"),
            "pyAgrum, tabu": partial(pyagrum_search, table, "useLocalSearchWithTabuList"),
        }
        scores = {name: score_structure(search(), table, score="bic") for name, search in searches.items()}
        truth = score_structure(alarm, table, score="bic")
        seconds = median_seconds(dict(searches), repeats)
        for name, score in scores.items():
            times = f"{seconds[name] * 1e3:.0f}", f"{seconds[name] / seconds['ours']:.1f}x"
            print_row(seed + 1, name, *times, f"{score:,.0f}", f"{score - truth:+,.0f}")


def compare_readers(path: Path, repeats: int) -> None:
    readers: dict[str, Callable[[], object]] = {
        "ours": partial(BayesNet.read, path),
        "pyAgrum": partial(pyagrum.loadBN, str(path)),
    }
    seconds = median_seconds(readers, 20 * repeats)
    if find_spec("pgmpy"):
        from pgmpy.readwrite import BIFReader

        seconds |= median_seconds({"pgmpy": lambda: BIFReader(str(path)).get_model()}, repeats)
    print_header("Reading alarm.bif", "ms", "Over ours")
    for name, taken in seconds.items():
        print_row(name, f"{taken * 1e3:.1f}", f"{taken / seconds['ours']:.1f}x")


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "alarm.bif"
        path.write_bytes(gzip.decompress((bench.folder / "data" / "networks" / "alarm.bif.gz").read_bytes()))
        compare_searches(BayesNet.read(path), bench.repeats)
        print()
        compare_readers(path, bench.repeats)
