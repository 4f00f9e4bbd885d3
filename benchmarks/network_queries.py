"""Queries on belief networks, beside the fastest of pyAgrum's engines and thread counts.

Both sides keep their compiled engine, meet each set of evidence for the first time, and read every
node's posterior as a NumPy array. The evidence is a sixth of the nodes of a sampled row.
"""

import inspect
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import pyagrum

from benchmarks.harness import CORES, Bench, print_header, print_row, timed
from ppl_models.network.answers import Marginals
from ppl_models.network.net import BayesNet

ENGINES = ("LazyPropagation", "ShaferShenoyInference")
HARD = ("munin1", "link")
PEER_SECONDS, PEER_BYTES = 10, 8 * 10**9
ROWS, PEER_ROWS = 10_000, 500


def in_fresh_python(function: Callable[..., Any], *args: Any, timeout: float | None = None) -> Any:
    """Call a function that makes its own imports. None if it runs out of time or memory."""
    call = f"import json; print(json.dumps({function.__name__}(*json.loads(input()))))"
    try:
        done = subprocess.run(
            [sys.executable, "-c", inspect.getsource(function) + call],
            input=json.dumps(args),
            capture_output=True,
            text=True,
            timeout=timeout,
            check=timeout is None,
        )
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else json.loads(done.stdout)


def peer_queries(path: str, engine: str, threads: int, cases: list, most_bytes: int = 0) -> list[float]:
    import resource
    import time

    import pyagrum

    if most_bytes:
        resource.setrlimit(resource.RLIMIT_AS, (most_bytes, most_bytes))
    pyagrum.setNumberOfThreads(threads)
    net = pyagrum.loadBN(path)
    inference, nodes, seconds = getattr(pyagrum, engine)(net), list(net.nodes()), []
    for evidence in cases:
        began = time.perf_counter()
        inference.setEvidence(evidence)
        inference.makeInference()
        for node in nodes:
            inference.posterior(node).as_nparray()
        seconds.append(time.perf_counter() - began)
    return seconds


def our_peak_megabytes(paths: list, cases: list) -> float:
    from pathlib import Path

    from ppl_models.network.net import BayesNet

    for path, own in zip(paths, cases, strict=True):
        net = BayesNet.read(path)
        for evidence in own:
            net.query(evidence=evidence)
    # Unlike getrusage, this does not inherit the parent's peak.
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def our_first_query(path: str) -> None:
    from ppl_models.network.net import BayesNet

    BayesNet.read(path).query()


def evidence_sets(net: BayesNet, count: int) -> list[dict[str, str]]:
    rows = net.sample(count, seed=0).iterrows()
    return [row.sample(max(1, len(row) // 6), random_state=i).to_dict() for i, (_, row) in enumerate(rows)]


def peer_best(path: Path, cases: list[dict[str, str]]) -> tuple[float, float] | None:
    """The best first query, and the best median of the rest."""
    if path.stem in HARD:
        runs = [
            in_fresh_python(peer_queries, str(path), engine, CORES, cases, PEER_BYTES, timeout=PEER_SECONDS)
            for engine in ENGINES
        ]
    else:
        runs = [
            peer_queries(str(path), engine, threads, cases) for engine in ENGINES for threads in {1, CORES}
        ]
    solved = [run for run in runs if run]
    return (min(run[0] for run in solved), min(median(run[1:]) for run in solved)) if solved else None


def our_queries(path: Path, cases: list[dict[str, str]], read: Callable[[Marginals], Any]) -> list[float]:
    net = BayesNet.read(path)
    return [timed(lambda own: read(net.query(evidence=own)), evidence)[0] for evidence in cases]


def all_marginals(paths: list[Path]) -> list[list[dict[str, str]]]:
    later = "pyAgrum, ms", "Ours, ms", "Ratio", "Ours as Series, ms"
    print_header("All marginals", "Nodes", *later, "First query: pyAgrum, ms", "Ours, ms")
    BayesNet.read(paths[0]).query()
    ratios, asked = [], []
    for path in paths:
        net = BayesNet.read(path)
        slow = path.stem in ("barley", "diabetes", "munin2", "water", "pigs")
        asked.append(cases := evidence_sets(net, 4 if path.stem in HARD else 10 if slow else 22))
        first, *rest = our_queries(path, cases, lambda answer: answer.arrays)
        ours, our_first = f"{median(rest) * 1e3:.3f}", f"{first * 1e3:.1f}"
        labelled = f"{median(our_queries(path, cases, dict)[1:]) * 1e3:.3f}"
        if peer := peer_best(path, cases):
            ratios.append(peer[1] / median(rest))
            cells = f"{peer[1] * 1e3:.3f}", ours, f"{ratios[-1]:.1f}x", labelled, f"{peer[0] * 1e3:.1f}"
        else:
            cells = f"over {PEER_SECONDS} s or {PEER_BYTES / 1e9:.0f} GB", ours, "", labelled, ""
        print_row(path.stem, len(net.nodes), *cells, our_first)
    print_row("Geometric mean", "", "", "", f"{geometric_mean(ratios):.1f}x", "", "", "")
    return asked


def batches(path: Path, repeats: int) -> None:
    print_header("On alarm", "pyAgrum, rows/s", "Ours, rows/s", "Ratio")
    net = BayesNet.read(path)
    table = net.sample(ROWS, seed=0).astype(str)
    for share in (0.2, 0.8):
        gappy = table.mask(np.random.default_rng(0).random(table.shape) < share)
        cases = [row.dropna().to_dict() for _, row in gappy[:PEER_ROWS].iterrows()]
        peer = PEER_ROWS / min(sum(peer_queries(str(path), engine, 1, cases)) for engine in ENGINES)
        ours = ROWS / median(timed(net.query, evidence=gappy)[0] for _ in range(repeats + 2))
        work = f"All marginals for {ROWS:,} rows, {share:.0%} gaps (pyAgrum on {PEER_ROWS})"
        print_row(work, f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.0f}x")
    n, peer_net = 10 * ROWS, pyagrum.loadBN(str(path))
    peer = n / median(timed(pyagrum.BNDatabaseGenerator(peer_net).drawSamples, n)[0] for _ in range(repeats))
    ours = n / median(timed(net.sample, n, seed)[0] for seed in range(repeats + 2))
    print_row(f"Forward sampling, {n:,} rows", f"{peer:,.0f}", f"{ours:,.0f}", f"{ours / peer:.0f}x")


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for packed in (bench.folder / "data" / "networks").glob("*.bif.gz"):
            net = BayesNet.read(packed)
            # pyAgrum cannot read the names of some states.
            states = {node: [f"s{i}" for i in range(len(own))] for node, own in net.states.items()}
            BayesNet.from_arrays(states, net.parents, net.arrays).write(Path(folder, packed.stem))
        paths = sorted(Path(folder).iterdir(), key=lambda path: path.stat().st_size)
        asked = all_marginals(paths)
        print()
        batches(Path(folder, "alarm.bif"), bench.repeats)
        print()
        print_header("Ours", "Measured")
        peak = in_fresh_python(our_peak_megabytes, list(map(str, paths)), [[{}, *cases] for cases in asked])
        print_row("Peak memory over those queries and each network's prior", f"{peak:,.0f} MB")
        start = [
            timed(in_fresh_python, our_first_query, f"{folder}/asia.bif")[0] for _ in range(bench.repeats)
        ]
        print_row("From starting Python to a first answer on asia", f"{median(start):.2f} s")
