"""Peak memory of whole processes that write ten times the UN corpus to disk, and stream it by SVI."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ppl_models as zoo
from benchmarks.harness import Bench, peak_memory, print_header, print_row, timed

COPIES, PART = 10, 500


def write(bench: Bench, path: Path) -> str:
    counts = bench.corpus("UN").counts
    firsts = [*range(0, counts.shape[0], PART)] * COPIES
    corpus = zoo.DiskCorpus.from_parts(
        (zoo.Corpus.from_counts(counts[at : at + PART]) for at in firsts), path
    )
    return f"{len(corpus):,} documents, {corpus.n_tokens:,} tokens, {path.stat().st_size / 1e9:.2f} GB"


def stream(path: Path, method: Any) -> str:
    fit = zoo.LDA(100).fit(zoo.DiskCorpus(path), method, seed=0, progress=False)
    fit.summary()
    fit.coherence()
    epochs = ", ".join(map(str, fit.idata["chains"]["steps"].values))
    return f"epochs: {epochs}; {fit.diagnose().verdict}"


def run(bench: Bench) -> None:
    print_header("Ten times UN", "Peak", "Seconds", "Result")
    with TemporaryDirectory() as folder:
        path = Path(folder) / "un.corpus"
        for name, *work in [
            ("Writing", write, Bench(bench.folder, 1), path),
            ("SVI, K=100, 4 chains, 2 epochs", stream, path, zoo.SVI(max_epochs=2)),
        ]:
            seconds, (result, peak) = timed(peak_memory, *work)
            print_row(name, f"{peak:.2f} GB", f"{seconds:.0f}", result)
