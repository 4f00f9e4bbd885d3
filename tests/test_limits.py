import gzip
import re
import tracemalloc
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_models as zoo

PAGE = Path(__file__).parents[1] / "docs" / "limits.md"
CONSTANTS = {
    "Tokens in a corpus": "ppl_models.corpus.counts:MAX_TOKENS",
    "Documents in a corpus": "ppl_models.corpus.counts:MAX_DOCS",
    "Words in a vocabulary": "ppl_models.corpus.counts:MAX_WORDS",
    "Topics |": "ppl_models.topics.model:MOST_TOPICS",
    "`CorrelatedTopics`": "ppl_models.topics.correlated:MOST_CORRELATED",
    "`DynamicTopics`": "ppl_models.topics.dynamic:MOST_DYNAMIC",
    "`SupervisedLDA`": "ppl_models.topics.supervised:MOST_SUPERVISED",
    "`KeywordTopics`": "ppl_models.topics.keywords:MOST_KEYWORD_TOPICS",
    "Periods": "ppl_models.topics.periods:MOST_PERIODS",
    "Groups for": "ppl_models.topics.correlated:MOST_GROUPS",
    "Terms in": "ppl_models.topics.formulas:MOST_TERMS",
    "`n_classes`": "ppl_models.classify.naive_bayes:MOST_CLASSES",
    "A prior's": "inference.base.checks:MOST_PRIOR",
    "Chains": "inference.running.runs:MOST_CHAINS",
    "Table entries in a fit": "inference.base.checks:MOST_ENTRIES",
    "`simulate`": "inference.base.checks:MOST_ENTRIES",
    "`AuthorTopic`": "inference.base.checks:MOST_ENTRIES",
    "Naive Bayes": "inference.base.checks:MOST_ENTRIES",
    "Bernoulli": "ppl_models.classify.words:MOST_PRESENCES",
    "`intervals`": "ppl_models.classify.fit:MOST_INTERVAL_CELLS",
    "CVB0": "inference.backends.cvb0.sampler:MOST_CELLS",
    "Laplace": "inference.backends.laplace.sampler:MOST_PARAMETERS",
    "Exact": "inference.backends.exact.sampler:MOST_WORK",
    "Summing": "inference.summing.enumeration:MOST_CELLS",
    "Hidden sites": "inference.summing.enumeration:MOST_AXES",
    "Draws for each": "inference.running.method:MOST_DRAWS",
    "`transform`": "inference.base.checks:MOST_ENTRIES",
    "Gibbs's plain": "inference.backends.gibbs.plain:MOST_FACTORS",
    "Any other program": "inference.summing.elimination:MOST_BLOCK_VALUES",
    "Numbers in a table": "inference.reading.elements:MOST_ENTRIES",
    "Gibbs's Metropolis": "inference.backends.composed.metropolis:MOST_WORK",
    "Gibbs:": "inference.backends.hypers.general:MOST_COORDINATES",
    "`compare`: repeats": "ppl_models.comparison.grid:MOST_REPEATS",
    "`compare`: tokens": "ppl_models.topics.subject:MOST_FILTER_WORK",
    "Declared states": "ppl_models.network.tables:MOST_STATES",
    "States found": "ppl_models.network.frames:MAX_INFERRED_STATES",
    "Parents of a node |": "ppl_models.network.tables:MOST_PARENTS",
    "Entries in one table": "ppl_models.network.learning:MOST_ENTRIES",
    "Entries in all": "inference.base.checks:MOST_ENTRIES",
    "Bytes for exact": "inference.junction.tree:MEMORY_LIMIT",
    "Entries in a `joint`": "ppl_models.network.exact:MOST_JOINT_STATES",
    "Draws for a sampled": "ppl_models.network.queries:MOST_DRAWS",
    "`sample`": "ppl_models.network.queries:MOST_SAMPLED_CELLS",
    "Columns in a structure": "ppl_models.network.search:MAX_COLUMNS",
    "Entries in a table that": "inference.graph_search.climbing:MAX_TABLE_ENTRIES",
    "Characters in a file": "ppl_models.text_files:MAX_CHARACTERS",
    "Characters in a line": "ppl_models.text_files:MAX_LINE",
    "Characters that any": "ppl_models.text_files:FREE_EXPANSION",
    "Further characters": "ppl_models.text_files:MAX_EXPANSION",
    "Levels": "ppl_models.text_files:MAX_NESTING",
    "Cells": "ppl_models.tables.delimited:MOST_CELLS",
    "Columns in such": "ppl_models.tables.delimited:MOST_COLUMNS",
    "Characters in a table": "ppl_models.tables.formats:MOST_CHARACTERS",
    "Characters in a network": "ppl_models.network.files:MAX_BYTES",
    "Table entries in a network": "ppl_models.network.files.draft:MAX_ENTRIES",
    "Parents of a node in": "ppl_models.network.files.draft:MAX_PARENTS",
    "Tags": "ppl_models.network.files.elements:MAX_TAGS",
    "Attributes": "ppl_models.network.files.elements:MAX_DECLARED_ATTRIBUTES",
    "Topics in one": "ppl_models.plots.selection:MOST_PANELS",
    "Words for each": "ppl_models.plots.words:MOST_WORDS",
    "Words in `document`": "ppl_models.plots.passage:MOST_WORDS",
    "Sites": "ppl_models.plots.plates.graph:MOST_SITES",
    "Panels": "ppl_models.comparison.overlay:MOST_PANELS",
    "Visual words": "ppl_models.datasets.patches:MOST_CLUSTERED",
}
"""By how its row of the page begins."""


def test_every_figure_of_the_page_is_its_constant():
    row = r"^\| (.*? \|) ([\d,]+)(?:\^(\d+))?(?: - (\d+))? \|"
    stated = {}
    for what, base, power, less in re.findall(row, text := PAGE.read_text(encoding="utf-8"), re.MULTILINE):
        [beginning] = filter(what.startswith, CONSTANTS)
        stated[beginning] = int(base.replace(",", "")) ** int(power or 1) - int(less or 0)
    assert stated == {beginning: resolve_name(name) for beginning, name in CONSTANTS.items()}
    assert len(stated) == text.count("\n| ") - text.count("\n| What")


def one_cell(n_docs, n_words, count=1):
    return zoo.Corpus.from_counts(sparse.coo_array(([count], ([0], [0])), shape=(n_docs, n_words)))


def diagonal(size):
    return zoo.Corpus.from_counts(sparse.eye_array(size, dtype=int))


def long_byline():
    authors = [list(range(30_000))] + [[0]] * 29_999
    return zoo.Corpus.from_counts(np.ones((30_000, 1)), metadata={"authors": authors})


def dense_graph(n_parents, n_children):
    edges = [(f"p{i}", f"c{j}") for i in range(n_parents) for j in range(n_children)]
    return zoo.BayesNet(edges, states=[0, 1])


def coins(n):
    return zoo.BayesNet([], {f"c{i}": [0.5, 0.5] for i in range(n)}, states=[0, 1])


def many_classes(n):
    """Only the last class has `x`."""
    labels = np.arange(2 * n) // 2
    return zoo.NaiveBayes().fit(pd.DataFrame({"x": labels == n - 1}), labels)


def written(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def gzip_bomb():
    Path("bomb.txt.gz").write_bytes(gzip.compress(b"word\n" * 2**18) * 1000)
    return "bomb.txt.gz"


ROW = pd.DataFrame({"p0": [0]})
TOO_LARGE = {
    "tokens": (lambda: one_cell(2, 2, 10**12), "2,147,483,647 tokens"),
    "documents": (lambda: one_cell(10**9, 2), "50,000,000 documents"),
    "words": (lambda: one_cell(2, 10**9), "50,000,000 words"),
    "topics": (lambda: zoo.LDA(10**9), "32,768"),
    "components": (lambda: zoo.GaussianMixture(2**15 + 1), "32,768"),
    "chains": (lambda: zoo.LDA(2).fit(diagonal(2), chains=10**9), "1,000"),
    "no tokens": (lambda: zoo.LDA(1000).fit(one_cell(10**6, 10**6, 0)), "no tokens"),
    "tables": (lambda: zoo.LDA(1000).fit(one_cell(10**6, 10**6)), "536,870,912"),
    "seeded tables": (lambda: zoo.LDA(1000, seed_words=[[0]]).fit(one_cell(2, 10**6)), "536,870,912"),
    "simulated documents": (lambda: zoo.LDA(2).simulate(10**12, 10), "50,000,000 documents"),
    "simulated tokens": (lambda: zoo.LDA(2).simulate(4 * 10**7, 10, 1000), "2,147,483,647 tokens"),
    "simulated lengths": (lambda: zoo.LDA(2).simulate(10, 10, 1e30), "2,147,483,647 tokens"),
    "simulated shares": (lambda: zoo.LDA(1000).simulate(10**6, 10, 1), "536,870,912"),
    "simulated topics": (lambda: zoo.LDA(1000).simulate(10, 10**6, 1), "536,870,912"),
    "authors": (lambda: zoo.AuthorTopic(2).fit(long_byline()), "536,870,912"),
    "Bernoulli": (lambda: zoo.NaiveBayes(2, text="bernoulli").fit(diagonal(5000)), "16,777,216"),
    "intervals": (lambda: many_classes(2).intervals({"x": True}, draws=10**12), "33,554,432"),
    "repeats": (lambda: zoo.compare(zoo.LDA(2), diagonal(2), repeats=10**9), "1,000"),
    "LSA past the rank": (lambda: zoo.LSA(10**9).fit(diagonal(2)), "from 1 to 2"),
    "LSA": (lambda: zoo.LSA(20_000).fit(diagonal(10**5)), "536,870,912"),
    "CVB0": (lambda: zoo.LDA(2**15).fit(zoo.Corpus.from_counts(np.ones((100, 100))), "cvb0"), "268,435,456"),
    "Laplace": (lambda: zoo.LDA(2).fit(diagonal(2000), "laplace"), "3,000"),
    "Exact": (lambda: zoo.LDA(2).fit(diagonal(100), "exact"), "Exact can sum at most"),
    "summing out": (lambda: zoo.MixtureOfUnigrams(30_000).fit(one_cell(10**4, 2), "em"), "268,435,456"),
    "class tables": (lambda: zoo.NaiveBayes().fit(diagonal(10**5), np.arange(10**5) // 4), "536,870,912"),
    "predictions": (lambda: many_classes(10**4).predict(pd.DataFrame({"x": [True] * 10**5})), "536,870,912"),
    "replicates": (lambda: zoo.prior_predictive(zoo.LDA(2), diagonal(2), draws=10**12), "budget"),
    "states": (lambda: zoo.BayesNet(["a"], states=range(10**12)), "10,000,000"),
    "one table": (lambda: dense_graph(40, 1).fit(ROW), "67,108,864"),
    "all tables": (lambda: dense_graph(24, 100).fit(ROW), "536,870,912"),
    "joint": (lambda: (net := coins(40)).joint(net.nodes), "16,777,216"),
    "sampled query": (lambda: coins(1).query(method="forward", draws=10**12), "1,000,000,000"),
    "sample": (lambda: coins(1).sample(10**12), "2,147,483,648"),
    "search": (
        lambda: zoo.BayesNet.search(pd.DataFrame(np.eye(2, 2001, dtype=int)).add_prefix("c")),
        "2,000",
    ),
    "expansion": (lambda: zoo.Corpus.read(gzip_bomb()), "100 times its compressed"),
    "nested JSON": (lambda: zoo.Corpus.read(written("a.jsonl", '{"text":' + "[" * 10**5)), "100 levels"),
    "nested XML": (lambda: zoo.BayesNet.read(written("a.xmlbif", "<BIF>" * 10**5)), "100 levels"),
    "columns": (lambda: zoo.read_table(written("a.csv", "a," * 10**5 + "a\n")), "100,000"),
    "declared size": (
        lambda: zoo.Corpus.read(written("docword.txt", "9999999999\n2\n1\n1 1 1\n")),
        "50,000,000",
    ),
}


@pytest.mark.parametrize("case", TOO_LARGE)
def test_past_a_limit_the_refusal_comes_before_the_memory_is_taken(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    call, message = TOO_LARGE[case]

    def refuse():
        with pytest.raises((ValueError, MemoryError), match=message):
            call()

    refuse()  # Imports and compilation are slow to trace, and are not the job's memory.
    tracemalloc.start()
    try:
        refuse()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


def test_a_simulated_mixture_takes_no_square_of_its_topics():
    simulation = zoo.MixtureOfUnigrams(2**15).simulate(3, 2, 5, seed=0)
    assert simulation.doc_topics.idxmax(axis=1).tolist() == simulation.values["z"].tolist()
    assert simulation.doc_topics.sum(axis=1).eq(1).all()


ONE_WORD = np.array([[17_000_000, 1000, 0], [0, 500, 3000]])
MANY_WORDS = np.tile([1, *[430] * 1999], (20, 1))


@pytest.mark.parametrize(
    ("counts", "method"),
    [
        (MANY_WORDS, zoo.Gibbs(warmup=1, draws=1, thin=1)),
        (ONE_WORD, zoo.SVI(max_epochs=10, draws=1)),
        (ONE_WORD, zoo.EM(max_epochs=10)),
        (ONE_WORD, zoo.CVB0(max_epochs=10, draws=1)),
    ],
)
def test_a_topic_holds_more_tokens_than_float32_counts(counts, method):
    assert counts.sum() > 2**24
    fit = zoo.LDA(1, eta=0.5).fit(zoo.Corpus.from_counts(counts), method, chains=1, seed=0, progress=False)
    posterior = counts.sum(axis=0) + 0.5
    np.testing.assert_allclose(fit.topics.iloc[0], posterior / posterior.sum(), rtol=1e-5)


def test_naive_bayes_counts_past_float32_exactly():
    count = 2**24 + 1
    corpus = zoo.Corpus.from_counts([[count, 1], [count, 1], [1, count], [2, count]])
    fit = zoo.NaiveBayes(word_prior=1).fit(corpus, list("aabb"))
    joint = np.array([(2 * count + 1) / (2 * count + 4), 4 / (2 * count + 5)])
    np.testing.assert_allclose(
        fit.predict_proba([[1, 0]], rule="map").iloc[0], joint / joint.sum(), rtol=1e-6
    )


def test_more_classes_than_16_bits_hold():
    assert many_classes(70_000).predict({"x": True}).tolist() == [69_999]


@pytest.mark.parametrize("n_states", [40_000, 70_000])
def test_more_states_than_16_bits_hold(n_states, tmp_path):
    prior = np.arange(1, n_states + 1) / (n_states * (n_states + 1) / 2)
    table = np.tile([0.9, 0.1], (n_states, 1))
    table[-1] = 0, 1
    net = zoo.BayesNet([("a", "b")], {"a": prior, "b": table}, {"a": range(n_states), "b": [0, 1]})
    np.testing.assert_allclose(net.query("a", {"b": 1})["a"], prior * table[:, 1] / (prior @ table[:, 1]))
    assert net.query("b", {"a": n_states - 1})["b"][1] == 1
    assert net.most_probable(evidence={"b": 1}).states["a"] == n_states - 1

    drawn = (rows := net.sample(2000, seed=0))["a"].astype(int)
    assert abs(drawn.mean() - prior @ np.arange(n_states)) < 4 * drawn.sem()
    net.fit(rows, zoo.Exact(draws=1), chains=1, progress=False).save(tmp_path / "fit.nc")
    expected = (np.bincount(drawn, minlength=n_states) + 1) / (len(rows) + n_states)
    np.testing.assert_allclose(zoo.load(tmp_path / "fit.nc").network.arrays["a"], expected, rtol=1e-5)
