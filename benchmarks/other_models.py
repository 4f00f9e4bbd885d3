"""Authors and labels beside their peers, for as many steps on both sides."""

import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import tomotopy
from gensim.matutils import Sparse2Corpus
from gensim.models import AuthorTopicModel

import ppl_models as zoo
from benchmarks.harness import ALPHA, CORES, ETA, Bench, Row, fitting, print_header, print_rows
from benchmarks.inputs import simulated
from benchmarks.peers import token_lists

STEPS, N_TOPICS = 50, 20


def _documents() -> Iterator[Row]:
    counts, rng = simulated(2000, 100, 5000).counts, np.random.default_rng(0)
    names = [[f"n{i}" for i in rng.choice(N_TOPICS, 2, replace=False)] for _ in range(counts.shape[0])]
    corpus = zoo.Corpus.from_counts(counts, metadata={"names": names})
    authors = partial(
        AuthorTopicModel,
        list(Sparse2Corpus(counts, documents_columns=False)),
        N_TOPICS,
        doc2author=dict(enumerate(names)),
        passes=3,
        eval_every=None,
    )
    model, svi = zoo.AuthorTopic(N_TOPICS, "names"), zoo.SVI(max_epochs=3, draws=1)
    yield (
        "Author-topic, 3 epochs of SVI",
        fitting(model, corpus, svi),
        "gensim",
        authors,
    )
    documents = token_lists(corpus)

    def labelled() -> None:
        peer = tomotopy.PLDAModel(alpha=ALPHA, eta=ETA, seed=1)
        peer.optim_interval = 0
        for words, labels in zip(documents, names, strict=True):
            peer.add_doc(words, labels)
        peer.train(STEPS, workers=CORES)

    model = zoo.LDA(N_TOPICS, ALPHA, ETA, labels="names")
    yield "Labelled LDA, Gibbs", fitting(model, corpus, zoo.Gibbs(STEPS - 1, 1, 1)), "tomotopy", labelled


def run(bench: Bench) -> None:
    print_header("Data", "Work", "Ours, ms", "Beside", "Its ms", "Ratio")
    with warnings.catch_warnings(action="ignore"):
        print_rows("2,000 documents", _documents())
