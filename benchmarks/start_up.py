"""How soon a new Python answers, with and without compiled kernels on disk."""

import compileall
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import Bench, print_header, print_row, timed

FIRST = "import ppl_models as zoo; zoo.LDA(10).fit(zoo.datasets.bars(), seed=0)"
NEXT = """
import time
for model, corpus in [(zoo.LDA(10), zoo.datasets.bars(300, seed=1)), (zoo.LDA(40), zoo.datasets.bars())]:
    print(model.fit(corpus, seed=0).idata.attrs["compile_seconds"])
for n_topics in (10, 40):
    print(zoo.LDA(n_topics).fit(corpus, "svi", seed=0).idata.attrs["compile_seconds"])
"""


def python(script: str, cache: str) -> tuple[float, str]:
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    script += "\nimport os, sys; sys.stdout.flush(); os._exit(0)"  # Python's own clean-up is not waited for.
    seconds, done = timed(
        subprocess.run, [sys.executable, "-c", script], env=environment, check=True, capture_output=True
    )
    return seconds, done.stdout.decode()


def run(bench: Bench) -> None:
    for package in ("ppl_models", "inference"):  # As pip does when it installs.
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    print_header("From the start of Python", "Seconds", "Target")
    with tempfile.TemporaryDirectory() as cache:
        print_row("A default Gibbs fit of the bars, nothing compiled", f"{python(FIRST, cache)[0]:.1f}", 20)
        for name, script, target in [
            ("The same, with its kernels on disk", FIRST, 4),
            ("`import ppl_models`", "import ppl_models", 0.5),
        ]:
            print_row(name, f"{median(python(script, cache)[0] for _ in range(7)):.2f}", target)
        other_data, other_k, first_svi, svi_other_k = map(float, python(FIRST + NEXT, cache)[1].split())
        print_row("Compiling for a second fit, to other data", f"{other_data:.1f}", "")
        print_row("Compiling for a K in a new multiple of 16, once for each install", f"{other_k:.1f}", "")
        print_row("Compiling for the first SVI fit after installing", f"{first_svi:.1f}", "")
        print_row("Compiling SVI for a K in a new multiple of 16", f"{svi_other_k:.1f}", "")
