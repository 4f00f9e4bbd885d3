"""Top words, exclusivity, coherence and typical documents."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppl_models as zoo
from ppl_models.topics.windows import window_counts
from ppl_models.topics.word_scores import frex, ranked_words, shrunk, topic_exclusivity, word_exclusivity
from tests.ppl_models.keeping import saved_and_loaded

RUN = {"chains": 2, "seed": 0, "progress": False}
TEXTS = ["Rain, rain and wind today.", "Wind and RAIN today!", "Tax and trade today.", "Trade, tax, tax.", ""]


@cache
def fitted():
    return zoo.LDA(2).fit(zoo.Corpus.from_texts(TEXTS, ids=list("abcde")), zoo.Gibbs(50, 20, 1), **RUN)


def test_each_order_prefers_its_own_kind_of_word():
    """The words: one that is everywhere, a usual one of the topic, a rare one, one seen once, and others."""
    counts = np.array([[500, 300, 8, 1, 9, 9, 0], [500, 30, 0, 0, 90, 190, 0]])
    topics, totals = (counts + 0.01) / (counts + 0.01).sum(axis=1, keepdims=True), counts.sum(axis=0)

    def best(by, min_count=None):
        return ranked_words(topics, totals, 9, by, min_count)[0].tolist()

    assert [best(by)[0] for by in ("probability", "frex", "lift", "exclusivity")] == [0, 1, 2, 2]
    assert best("lift")[-2:] == best("exclusivity")[-2:] == [3, 6]
    assert best("lift", 1)[0] == 3
    assert best("frex").index(3) > best("frex").index(2)
    assert best("probability", 1001)[0] == 0


def test_frex_and_exclusivity_by_hand():
    topics = np.array([[0.6, 0.3, 0.1], [0.6, 0.1, 0.3]])
    exclusivity = word_exclusivity(topics)
    assert_allclose(exclusivity[0], [0.5, 0.75, 0.25])
    # Noise of 0.375 / 6 over a signal of 0.125 goes half the way.
    assert_allclose(shrunk(exclusivity, np.array([9, 7, 1]))[0], [0.5, 0.625, 0.5])
    assert_allclose(frex(topics, exclusivity, 0.5)[0], [0.8, 0.8, 1 / 3])
    assert_allclose(topic_exclusivity(topics, 2), 1 / (0.7 * 1.5 + 0.3) + 1 / (0.7 + 0.3 * 1.5))


def present_by_window(tokens, window):
    """A word is missing from a window if a copy of it has left since the last one entered."""
    for first in range(max(len(tokens) - window, 0) + 1):
        inside = dict(zip(tokens[first : first + window], range(first, first + window), strict=False))
        left = dict(zip(tokens[:first], range(first), strict=True))
        yield {word for word, place in inside.items() if word not in left or place - window >= left[word]}


@pytest.mark.parametrize("window", [2, 5, 13, 100])
def test_windows_are_counted_as_by_brute_force(window):
    rng = np.random.default_rng(window)
    lengths = np.array([0, 1, 5, 13, 40, 0, 60])
    tokens, top = rng.integers(-1, 9, lengths.sum()), np.array([[0, 3, 5], [5, 0, 11]])
    texts = np.split(tokens, lengths.cumsum()[:-1])
    windows = [each for text in texts for each in present_by_window(text.tolist(), window)]
    expected = [[[sum({a, b} <= each for each in windows) for b in row] for a in row] for row in top]
    assert window_counts(tokens, lengths, top, window).tolist() == expected


def test_both_measures_by_brute_force_with_unknown_words_in_their_places():
    fit, rng = fitted(), np.random.default_rng(0)
    texts = [rng.choice([*fit.corpus.vocabulary, "new"], size).tolist() for size in (0, 2, 30, 50)]
    windows = [each for text in texts for each in present_by_window(text, 4)]

    def npmi(a, b):
        both, first, second = (np.mean([set(own) <= each for each in windows]) for own in ([a, b], [a], [b]))
        return np.log((both + 1e-12) / first / second) / -np.log(both + 1e-12)

    for topic, words in fit.top_words(3).iterrows():
        rows = np.array([[npmi(a, b) for b in words] for a in words])
        whole = rows.sum(axis=0)
        expected = {
            "c_npmi": np.mean([npmi(*pair) for pair in combinations(words, 2)]),
            "c_v": np.mean([row @ whole / np.linalg.norm(row) / np.linalg.norm(whole) for row in rows]),
        }
        for measure, value in expected.items():
            assert fit.coherence(texts, 3, measure=measure, window=4)[topic] == pytest.approx(value)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(("measure", "window"), [("c_npmi", None), ("c_v", None), ("c_v", 20)])
def test_coherence_is_gensims(measure, window, shared_data):
    gensim = pytest.importorskip("gensim")
    corpus = zoo.Corpus.read(shared_data / "text" / "federalist.jsonl.gz", stop_words="english")[:20]
    fit = zoo.LDA(5).fit(corpus, zoo.Gibbs(50, 5, 1), **RUN)
    words = corpus.vocabulary[corpus.reading_order]
    texts = [each.tolist() for each in np.split(words.to_numpy(), corpus.lengths.cumsum()[:-1])] + [
        [],
        ["war"],
    ]
    theirs = gensim.models.CoherenceModel(
        topics=fit.top_words().to_numpy().tolist(),
        texts=texts,
        dictionary=gensim.corpora.Dictionary(texts),
        coherence=measure,
        window_size=window,
        processes=1,
    )
    ours = fit.coherence(texts, measure=measure, window=window)
    assert_allclose(ours, theirs.get_coherence_per_topic(), rtol=1e-9)


def test_a_topic_with_a_word_that_the_reference_lacks_has_no_windowed_coherence():
    scores = fitted().coherence(["rain wind rain today and"], 2, measure="c_v")
    assert scores.isna().tolist() == fitted().top_words(2).isin(["tax", "trade"]).any(axis=1).tolist()
    assert scores.isna().sum() == 1


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda fit: fit.top_words(by="score"), "'frex'"),
        (lambda fit: fit.top_words(min_count=-1), "min_count"),
        (lambda fit: fit.exclusivity(0), "n_words"),
        (lambda fit: fit.coherence(measure="u_mass"), "'c_v'"),
        (lambda fit: fit.coherence(window=5), "whole documents"),
        (lambda fit: fit.coherence(measure="c_v", window=1), "window"),
        (lambda fit: fit.coherence(fit.corpus.counts, measure="c_v"), "order of the words"),
        (lambda fit: fit.coherence(["snow"], measure="c_npmi"), "none of the fit's words"),
    ],
)
def test_bad_questions(ask, cause):
    with pytest.raises(ValueError, match=cause):
        ask(fitted())


def test_typical_documents_show_the_most_that_the_corpus_has(tmp_path):
    fit = fitted()

    def text_of_d(fit):
        return fit.typical_documents(0, 9).loc["d", "text"]

    assert text_of_d(fit) == "Trade, tax, tax."
    loaded = saved_and_loaded(fit, tmp_path)
    assert text_of_d(loaded) == "trade tax tax"
    loaded.corpus = replace(loaded.corpus, reading_order=None)
    assert text_of_d(loaded) == "tax (2), trade (1)"


def test_the_table_for_choosing_the_number_of_topics():
    corpus, models = zoo.datasets.bars(40), {"2": zoo.LDA(2, 1.0), "5": zoo.LDA(5, 1.0), "HDP": zoo.HDP(30)}
    choice = zoo.compare(models, corpus, zoo.Gibbs(30, 8, 1), reference=None, **RUN)
    row, fit = choice.table.loc["5", "gibbs"], choice.fits["5", "gibbs"]
    assert row["coherence"] == pytest.approx(fit.coherence().mean())
    assert row["exclusivity"] == pytest.approx(fit.exclusivity().mean())
    assert row["stability"] == pytest.approx(fit.summary()["stability"].mean())
    in_use = choice.fits["HDP", "gibbs"].topics_in_use()
    assert choice.table.loc[("HDP", "gibbs"), "stability"] == pytest.approx(in_use["stability"].mean())
    assert "exclusivity" in repr(choice)
    assert "exclusivity" in choice._repr_html_()
