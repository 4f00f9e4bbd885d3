"""How often the evidence lies within three of its errors of the truth, and which K it picks for the bars."""

import numpy as np

import ppl_models as zoo
from benchmarks.harness import Bench, print_header, print_row, timed
from tests.evidences import PROBLEMS, annealed

N_TRIALS = 10


def coverage(bench: Bench) -> None:
    print_header("Problem", "Within three errors", "Trusted", "Median error")
    for problem in PROBLEMS:
        trials = []
        for seed in range(1, N_TRIALS + 1):
            model, data, exact = problem(np.random.default_rng(seed))
            found = annealed(model, data, seed=seed)
            is_within = abs(found.log - exact) <= 3 * found.error
            trials.append((is_within, found.trusted, found.error))
        counts, error = np.sum(trials, axis=0)[:2], np.median(trials, axis=0)[2]
        cells = (f"{each:.0f} of {N_TRIALS}" for each in counts)
        print_row(f"`{problem.__name__}`", *cells, f"{error:.2f}")


def bars(bench: Bench) -> None:
    print_header("Topics", "Log evidence", "Error", "Trusted", "Seconds")
    for n_topics in (8, 9, 10, 11, 12):
        seconds, found = timed(
            zoo.evidence, zoo.LDA(n_topics, alpha=1.0), zoo.datasets.bars(), progress=False
        )
        print_row(
            n_topics,
            f"{found.log:,.0f}",
            f"{found.error:.0f}",
            "yes" if found.trusted else "no",
            f"{seconds:.0f}",
        )
