"""The peers, each timed on its sampling or fitting alone, with the benchmarks' priors."""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import tomotopy
from sklearn.decomposition import LatentDirichletAllocation

import ppl_models as zoo
from benchmarks.harness import ALPHA, CORES, ETA, Outcome, Split, timed


def token_lists(corpus: zoo.Corpus) -> list[list[str]]:
    words = np.split(corpus.tokens()[1], corpus.lengths.cumsum()[:-1])
    return [[str(word) for word in doc] for doc in words if len(doc)]


def train_tomotopy(model: Any, corpus: zoo.Corpus, sweeps: int) -> float:
    for doc in token_lists(corpus):
        model.add_doc(doc)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        model.train(0, workers=CORES)
        return timed(model.train, sweeps, workers=CORES)[0]


def tomotopy_topics(model: Any, numbers: Any, n_words: int, **when: int) -> np.ndarray:
    known = np.array([model.get_topic_word_dist(k, **when) for k in numbers])
    topics = np.repeat(known.min(axis=1, keepdims=True), n_words, axis=1)
    topics[:, list(map(int, model.used_vocabs))] = known
    return topics


def run_tomotopy(split: Split, n_topics: int, sweeps: int, seed: int) -> Outcome:
    model = tomotopy.LDAModel(k=n_topics, alpha=ALPHA, eta=ETA, seed=seed + 1)
    model.optim_interval = 0
    seconds = train_tomotopy(model, split.train, sweeps)
    return Outcome(seconds, split.score(tomotopy_topics(model, range(n_topics), len(split.train.vocabulary))))


def run_mallet(split: Split, n_topics: int, sweeps: int, seed: int) -> Outcome:
    """The time of a run with no sweeps is taken off, so that Java's start and the files do not count."""
    if not shutil.which("mallet"):
        raise SystemExit("Put MALLET's `mallet` on the PATH. conda-forge has it.")

    def mallet(command: str, **options: Any) -> None:
        flags = [
            str(item) for name, value in options.items() for item in (f"--{name.replace('_', '-')}", value)
        ]
        subprocess.run(["mallet", command, *flags], check=True, capture_output=True)

    with tempfile.TemporaryDirectory() as folder:
        text, data, counts = (Path(folder, name) for name in ("text", "data", "counts"))
        text.write_text("".join(f"d x {' '.join(doc)}\n" for doc in token_lists(split.train)))
        mallet("import-file", input=text, output=data, keep_sequence="true", token_regex="[0-9]+")
        options = {"input": data, "num_topics": n_topics, "alpha": ALPHA * n_topics, "beta": ETA}
        options |= {"num_threads": CORES, "random_seed": seed + 1, "show_topics_interval": 0}
        idle, busy = (
            timed(mallet, "train-topics", num_iterations=n, word_topic_counts_file=counts, **options)[0]
            for n in (0, sweeps)
        )
        topics = np.full((n_topics, len(split.train.vocabulary)), ETA)
        for _, word, *pairs in map(str.split, counts.read_text().splitlines()):
            for topic, count in (pair.split(":") for pair in pairs):
                topics[int(topic), int(word)] += int(count)
    return Outcome(busy - idle, split.score(topics))


def run_scikit_learn(split: Split, n_topics: int, seed: int) -> Outcome:
    model = LatentDirichletAllocation(
        n_topics, doc_topic_prior=ALPHA, topic_word_prior=ETA, max_iter=20, n_jobs=CORES, random_state=seed
    )
    return Outcome(timed(model.fit, split.train.counts.astype(float))[0], split.score(model.components_))
