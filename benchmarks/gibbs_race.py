"""One chain on one core, to the score of tomotopy's 200 sweeps on all cores. The budget is in sweeps."""

from functools import partial

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, Outcome, Split, fit_and_score, print_header, print_row
from benchmarks.peers import run_tomotopy
from benchmarks.race import HEADER, race


def ours(split: Split, n_topics: int, sweeps: int, seed: int) -> Outcome:
    return fit_and_score(zoo.LDA(n_topics, ALPHA, ETA), split, zoo.Gibbs(sweeps - 1, draws=1, thin=1), seed)


def run(bench: Bench) -> None:
    print_header("Corpus", "K", *HEADER)
    for name, n_topics in (("KOS", 20), ("AP", 50), ("20NG", 100)):
        split = bench.split(name)
        peer, budgets = partial(run_tomotopy, split, n_topics, 200), (60, 80, 100, 120, 150, 200)
        print_row(name, n_topics, *race(peer, partial(ours, split, n_topics), budgets, bench.repeats))
