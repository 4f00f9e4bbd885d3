"""One SVI run on one core, to the score of scikit-learn's batch LDA on all cores. The budget is in epochs."""

from functools import partial

import ppl_models as zoo
from benchmarks.harness import (
    ALPHA,
    ETA,
    Bench,
    Outcome,
    Split,
    fit_and_score,
    median,
    print_header,
    print_row,
)
from benchmarks.peers import run_scikit_learn
from benchmarks.race import HEADER, race


def ours(split: Split, n_topics: int, epochs: int, seed: int) -> Outcome:
    return fit_and_score(zoo.LDA(n_topics, ALPHA, ETA), split, zoo.SVI(max_epochs=epochs, draws=1), seed)


def run(bench: Bench) -> None:
    print_header("Corpus", "K", *HEADER, "To our stopping rule")
    for name, n_topics in (("KOS", 20), ("AP", 50), ("20NG", 100)):
        split = bench.split(name)
        peer, run_ours = partial(run_scikit_learn, split, n_topics), partial(ours, split, n_topics)
        cells = race(peer, run_ours, (1, 3, 10, 30), bench.repeats)
        whole = median([run_ours(zoo.SVI().max_epochs, seed) for seed in range(bench.repeats)])
        print_row(name, n_topics, *cells, f"{whole.seconds:.2f} s ({whole.score:.0f})")
