"""Peak memory of a whole process that reads the UN corpus, fits it with four chains, and reads the fit."""

from typing import Any

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, peak_memory, print_header, print_row


def measure(bench: Bench, method: Any) -> tuple[int, float]:
    fit = zoo.LDA(100, ALPHA, ETA).fit(bench.corpus("UN"), method, seed=0, progress=False)
    fit.summary()
    fit.diagnose()
    return fit.idata["posterior"].sizes["draw"], fit.idata.attrs["seconds"]


def run(bench: Bench) -> None:
    print_header("Method, K=100, 4 chains", "Peak", "Stored draws a chain", "Seconds")
    for method in (zoo.Gibbs(warmup=10, draws=20, thin=1), zoo.SVI(max_epochs=3)):
        (draws, seconds), peak = peak_memory(measure, Bench(bench.folder, 1), method)
        print_row(type(method).__name__, f"{peak:.2f} GB", draws, f"{seconds:.0f}")
