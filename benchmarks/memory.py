"""Peak memory of a whole process that reads the UN corpus, fits it with four chains, and reads the fit."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, print_header, print_row


def measure(bench: Bench, method: Any) -> tuple[float, int, float]:
    fit = zoo.LDA(100, ALPHA, ETA).fit(bench.corpus("UN"), method, seed=0, progress=False)
    fit.summary()
    fit.diagnose()
    # Unlike getrusage, this peak does not inherit the parent's.
    peak = next(
        line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")
    )
    return int(peak.split()[1]) * 1024 / 1e9, fit.idata["posterior"].sizes["draw"], fit.idata.attrs["seconds"]


def run(bench: Bench) -> None:
    print_header("Method, K=100, 4 chains", "Peak", "Stored draws a chain", "Seconds")
    for method in (zoo.Gibbs(warmup=10, draws=20, thin=1), zoo.SVI(max_epochs=3)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak, draws, seconds = process.submit(measure, Bench(bench.folder, 1), method).result()
        print_row(type(method).__name__, f"{peak:.2f} GB", draws, f"{seconds:.0f}")
