"""Tokens a second over four chains, beside the faster of tomotopy and MALLET."""

import ppl_models as zoo
from benchmarks.harness import ALPHA, ETA, Bench, fit_and_score, median, print_header, print_row
from benchmarks.peers import run_mallet, run_tomotopy

SWEEPS, CHAINS = 100, 4


def run(bench: Bench) -> None:
    print_header("Corpus", "K", "tomotopy", "MALLET", "Ours", "Ratio", "Ours, every sweep recorded", "Ratio")
    last_only = zoo.Gibbs(warmup=SWEEPS - 1, draws=1, thin=1)
    all_recorded = zoo.Gibbs(warmup=0, draws=1, thin=SWEEPS)
    for name in ("KOS", "AP", "20NG"):
        split = bench.split(name)
        millions = split.train.n_tokens * SWEEPS / 1e6
        for n_topics in (20, 100, 1000):
            model = zoo.LDA(n_topics, ALPHA, ETA)
            model.fit(split.train[:300], zoo.Gibbs(1, 1, 2), chains=1, progress=False)
            peers = {peer: [peer(split, n_topics, SWEEPS, 0)] for peer in (run_tomotopy, run_mallet)}
            faster, ours, recorded = min(peers, key=peers.__getitem__), [], []
            for seed in range(bench.repeats):
                ours.append(fit_and_score(model, split, last_only, seed, CHAINS))
                recorded.append(fit_and_score(model, split, all_recorded, seed, CHAINS))
                if seed:
                    peers[faster].append(faster(split, n_topics, SWEEPS, seed))
            cells = [
                f"{millions / seconds:.1f} ({score:.0f})" for seconds, score in map(median, peers.values())
            ]
            best = median(peers[faster]).seconds
            (seconds, score), slower = median(ours), median(recorded).seconds
            cells += [f"{CHAINS * millions / seconds:.0f} ({score:.0f})", f"{CHAINS * best / seconds:.1f}x"]
            print_row(
                name, n_topics, *cells, f"{CHAINS * millions / slower:.0f}", f"{CHAINS * best / slower:.1f}x"
            )
