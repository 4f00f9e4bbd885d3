"""What is done with a fit, beside a peer where there is one, and otherwise beside the least it could cost."""

import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import tomotopy
from gensim.corpora import Dictionary
from gensim.matutils import Sparse2Corpus
from gensim.models import CoherenceModel
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB

import ppl_models as zoo
from benchmarks.harness import Bench, Row, print_header, print_row, print_rows, seconds_of, timed
from benchmarks.inputs import shaped
from benchmarks.peers import token_lists, train_tomotopy
from inference.results.labels import exchangeable_labels
from ppl_models.adapters import NaiveBayesClassifier, TopicTransformer

N_TOPICS = 17


def _scoring(fit: Any, new: zoo.Corpus) -> Iterator[Row]:
    corpus, counts = fit.corpus, new.counts.astype(float)
    variational = LatentDirichletAllocation(N_TOPICS, max_iter=2).fit(corpus.counts[:2000].astype(float))
    sampler = tomotopy.LDAModel(k=N_TOPICS, seed=1)
    train_tomotopy(sampler, corpus, 20)
    documents = [sampler.make_doc(words) for words in token_lists(new)]
    peers = {
        "scikit-learn": partial(variational.transform, counts),
        "tomotopy": partial(sampler.infer, documents),
    }
    faster = min(peers, key=lambda name: timed(peers[name])[0])
    yield "`transform`", partial(fit.transform, new), faster, peers[faster]
    yield (
        "`perplexity`",
        partial(fit.perplexity, new),
        "scikit-learn's bound",
        partial(variational.perplexity, counts),
    )
    bags = list(Sparse2Corpus(corpus.counts, documents_columns=False))
    options = {"dictionary": Dictionary.from_corpus(bags, dict(enumerate(corpus.vocabulary))), "corpus": bags}
    options |= {"topics": fit.top_words(10).to_numpy().tolist(), "coherence": "u_mass"}
    yield "`coherence`", fit.coherence, "gensim's UMass", lambda: CoherenceModel(**options).get_coherence()


def _results(fit: Any, folder: Path) -> Iterator[Row]:
    model, corpus, path = fit.model, fit.corpus, folder / "fit.nc"
    labels = exchangeable_labels(model.structure(corpus))[0]
    first, second = ({k: v.values[chain] for k, v in fit.idata["posterior_mean"].items()} for chain in (0, 1))

    def scipy_match() -> Any:
        return linear_sum_assignment(cdist(first["topic_words"], second["topic_words"], "cosine"))

    def write_raw() -> None:
        with (folder / "raw").open("wb") as file:
            file.write(saved)
            os.fsync(file.fileno())

    def textbook_simulation() -> None:
        rng, (n_docs, n_words) = np.random.default_rng(0), corpus.counts.shape
        topics = rng.dirichlet(np.full(n_words, 0.05), N_TOPICS)
        by_topic = rng.multinomial(corpus.lengths, rng.dirichlet(np.full(N_TOPICS, 0.1), n_docs))
        for topic, size in zip(topics, by_topic.sum(axis=0), strict=True):
            rng.choice(n_words, size, p=topic)

    yield "Matching two chains", partial(labels.match, first, second), "SciPy, on topics alone", scipy_match
    some = fit.idata["posterior"].dataset[["topic_words"]].isel(word=slice(30))
    yield (
        "`diagnose`",
        fit.diagnose,
        "`az.summary` of 30 words",
        partial(az.summary, some, kind="diagnostics"),
    )
    simulate = partial(model.simulate, len(corpus), corpus.vocabulary, corpus.lengths.mean(), seed=0)
    yield "`simulate`", simulate, "NumPy's draws alone", textbook_simulation
    fit.save(path)
    saved = path.read_bytes()
    yield "`save`", partial(fit.save, path), "Writing its bytes", write_raw
    plain = partial(fit.idata.to_netcdf, folder / "plain.nc", engine="h5netcdf")
    yield "`save`", partial(fit.save, path), "xarray's `to_netcdf`", plain
    yield (
        "`load`",
        partial(zoo.load, path),
        "ArviZ's `from_netcdf`",
        lambda: az.from_netcdf(path).load().close(),
    )


def _adapters(corpus: zoo.Corpus) -> Iterator[Row]:
    counts, labels = corpus.counts.copy(), np.arange(len(corpus)) % 5

    def classify(estimator: Any) -> Callable[[], Any]:
        return lambda: estimator.fit(counts, labels).predict(counts)

    for rule in ("map", "bayes"):
        adapter = classify(NaiveBayesClassifier("multinomial", rule=rule))
        yield f"Classifier adapter, {rule} rule", adapter, "`MultinomialNB`", classify(MultinomialNB())
    ours, theirs = TopicTransformer(N_TOPICS), LatentDirichletAllocation(N_TOPICS)
    some = counts[:5000]
    yield (
        "Topic adapter",
        partial(ours.fit_transform, some),
        "scikit-learn",
        partial(theirs.fit_transform, some),
    )
    yield (
        "`LSA`",
        partial(zoo.LSA(N_TOPICS).fit, corpus),
        "`TruncatedSVD`",
        partial(TruncatedSVD(N_TOPICS).fit, counts),
    )


def on_fits(bench: Bench) -> None:
    print_header("Corpus", "Work", "Ours, ms", "Beside", "Its ms", "Ratio")
    for name in ("Tiny", "Tweets", "Books", "200,000 words"):
        corpus = shaped(name)
        fit = zoo.LDA(N_TOPICS).fit(corpus, zoo.Gibbs(30, 10, 2), chains=2, seed=0, progress=False)
        with tempfile.TemporaryDirectory() as folder:
            for rows in (_scoring(fit, corpus[::5]), _results(fit, Path(folder)), _adapters(corpus)):
                print_rows(name, rows)


def text_to_counts(bench: Bench) -> None:
    papers = pd.read_json(bench.folder / "data" / "text" / "federalist.jsonl.gz", lines=True)["text"]
    words = " ".join(papers).split() * 16
    print_header("Text", "Work", "Ours, ms", "Beside", "Its ms", "Ratio")
    for name, length in (("11,314 posts", len(words) // 11_314), ("Tweets", 15), ("Books", 100_000)):
        texts = [" ".join(words[first : first + length]) for first in range(0, len(words), length)]
        ours = partial(zoo.Corpus.from_texts, texts, stop_words="english", min_df=5)
        theirs = partial(CountVectorizer(stop_words="english", min_df=5).fit_transform, texts)
        print_rows(name, [("`from_texts`", ours, "`CountVectorizer`", theirs)])


def tables(bench: Bench) -> None:
    rng, shape = np.random.default_rng(0), (200_000, 10)
    frames = {
        "States": pd.DataFrame(rng.choice(["low", "normal", "high"], shape)),
        "Fractions": pd.DataFrame(rng.normal(size=shape).round(4)),
    }
    print_header("200,000 rows of 10", "Work", "Ours, ms", "Beside", "Its ms", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in frames.items():
            frame.add_prefix("x").to_csv(path := Path(folder) / "table.csv", index=False)
            ours, theirs = partial(zoo.read_table, path), partial(pd.read_csv, path)
            print_rows(name, [("`read_table`", ours, "`pandas.read_csv`", theirs)])


def pictures(bench: Bench) -> None:
    def drawn(plot: Callable[..., Any], *arguments: Any) -> str:
        return f"{seconds_of(lambda: plot(*arguments).savefig(io.BytesIO(), format='png')):.2f}"

    def bare(n_panels: int) -> Figure:
        figure = Figure((10, 7), layout="constrained")
        for axes in figure.subplots(n_panels // 4, 4).flat:
            axes.barh(list("abcdefghij"), range(10))
        return figure

    speeches = zoo.datasets.state_of_the_union()
    fits = [
        zoo.LDA(k).fit(corpus, zoo.Gibbs(30, 20, 1), seed=0, progress=False)
        for k, corpus in ((2, speeches[::100]), (N_TOPICS, speeches))
    ]
    print_header("Seconds to a PNG", "K=2, 173 paragraphs", f"K={N_TOPICS}, 17,271 paragraphs")
    plots = {
        "plate": lambda fit: zoo.plots.plate(fit.model),
        "top_words": zoo.plots.top_words,
        "stability": zoo.plots.stability,
        "document": lambda fit: zoo.plots.document(fit, fit.corpus.ids[0]),
        "topics_over": lambda fit: zoo.plots.topics_over(fit, "year"),
    }
    for name, plot in plots.items():
        print_row(f"`{name}`", *(drawn(plot, fit) for fit in fits))
    print_row("Matplotlib alone: 4 and 16 bar charts", drawn(bare, 4), drawn(bare, 16))
    print_row("The HTML display", *(f"{seconds_of(fit._repr_html_):.2f}" for fit in fits))


def command_line(bench: Bench) -> None:
    def command(*words: Any) -> str:
        run = partial(subprocess.run, [*map(str, words)], check=True, capture_output=True)
        run()
        return f"{seconds_of(run):.2f}"

    program, data = Path(sys.executable).with_name("ppl-models"), bench.folder / "data"
    kos, alarm = data / "corpora" / "docword.kos.txt.gz", data / "networks" / "alarm.bif.gz"
    print_header("Command", "Seconds")
    with tempfile.TemporaryDirectory() as folder:
        fit = Path(folder) / "fit.nc"
        print_row("`--help`", command(program, "--help"))
        fitting = "fit", "lda", kos, "-k", 20, "--method", "svi", "--out", fit
        print_row("`fit` KOS, K=20, SVI", command(program, *fitting))
        print_row("`topics`", command(program, "topics", fit))
        print_row("`predict` KOS", command(program, "predict", fit, kos))
        print_row("`query` alarm", command(program, "query", alarm, "BP"))
    print_row(
        "Python importing NumPyro, Numba and xarray",
        command(sys.executable, "-c", "import numpyro, numba, xarray"),
    )
    print_row("Python importing pyAgrum", command(sys.executable, "-c", "import pyagrum"))
