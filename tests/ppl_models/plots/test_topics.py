from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import dates
from matplotlib.colors import to_hex

import ppl_models as zoo
from ppl_models.plots.canvas import tint
from tests.ppl_models.plots.helpers import AWKWARD, N_DOCS, corpus, fitted, legible_texts, tagged

PLOTS = {
    "top_words": lambda fit: zoo.plots.top_words(fit, 3),
    "stability": zoo.plots.stability,
    "document": lambda fit: zoo.plots.document(fit, 0),
    "curves": lambda fit: zoo.plots.topics_over(fit, "year"),
    "grid": lambda fit: zoo.plots.topics_over(fit, "$kind$"),
}


def with_column(values):
    fit = fitted()
    metadata = pd.DataFrame({"x": values})
    return type(fit)(fit.model, replace(fit.corpus, _metadata=metadata), fit.idata)


def share_of(fit, docs):
    return np.average(fit.doc_topics.to_numpy()[docs], axis=0, weights=fit.corpus.lengths[docs])


@pytest.mark.parametrize("plot", PLOTS)
@pytest.mark.parametrize("run", [(1, "em", 1), (100, "em", 2)])
def test_one_topic_or_a_hundred_are_legible(plot, run):
    texts = legible_texts(PLOTS[plot](fitted(*run)))
    assert any("of 100 topics" in text for text in texts) == (run[0] == 100 and plot != "document")


def test_top_words_are_the_best_chains_means_with_their_intervals():
    fit = fitted()
    figure = zoo.plots.top_words(fit, 50, topics=[2, 0], level=0.5)
    assert {*AWKWARD, "two lines"} <= set(legible_texts(figure))
    for axes, topic in zip(figure.axes, [2, 0], strict=True):
        words = fit.top_words(50).loc[topic].tolist()
        draws = fit.idata["posterior"]["topic_words"].sel(chain=fit.idata.attrs["best_chain"], topic=topic)
        assert [bar.get_width() for bar in axes.patches] == pytest.approx(
            fit.topics.loc[topic, words].tolist()
        )
        ends = np.array(axes.collections[0].get_segments())[..., 0]
        assert ends == pytest.approx(
            fit.word_intervals(50, level=0.5).loc[topic, ["lower", "upper"]].to_numpy()
        )
        alone = fit.chain(fit.draws.best).word_intervals(50, level=0.5).loc[topic, ["lower", "upper"]]
        expected = draws.sel(word=words).quantile([0.25, 0.75], "draw").values.T
        assert alone.to_numpy() == pytest.approx(expected, rel=1e-5, abs=1e-9)
        assert to_hex(axes.patches[0].get_facecolor()) == to_hex(tint(zoo.plots.topic_colour(topic), 0.8))


def test_a_point_estimate_has_no_intervals_and_one_chain_no_stability():
    fit = fitted(1, "em", 1)
    assert not zoo.plots.top_words(fit).axes[0].collections
    (axes,) = zoo.plots.stability(fit).axes
    assert not axes.patches
    assert "nothing to compare" in axes.texts[0].get_text()


def test_stability_agrees_with_the_summary():
    axes, expected = zoo.plots.stability(fitted()).axes[0], fitted().summary()["stability"].to_numpy()
    assert [bar.get_width() for bar in axes.patches] == pytest.approx(expected, abs=1e-6)
    dots = np.asarray(axes.collections[0].get_offsets())[:, 0].reshape(3, 2)
    assert dots.mean(axis=1) == pytest.approx(expected, abs=1e-6)


def test_a_document_shows_its_assignments_and_shares():
    fit = fitted()
    figure = zoo.plots.document(fit, 0)
    assert set(AWKWARD) <= set(legible_texts(figure))
    assert [int(text.get_text()) for text in tagged(figure, "topic")] == fit.assignments(0)["topic"].tolist()
    bars, shares = tagged(figure, "share"), fit.doc_topics.loc[0].sort_values(ascending=False)
    assert [to_hex(bar.get_facecolor()) for bar in bars] == list(map(zoo.plots.topic_colour, shares.index))
    assert [bar.get_width() / bars[0].get_width() for bar in bars] == pytest.approx(
        list(shares / shares.max())
    )
    assert "Document 23, which is empty" in legible_texts(zoo.plots.document(fit, N_DOCS - 1))


def test_an_original_text_keeps_its_spelling_and_only_known_words_are_coloured():
    texts = ["The RIVER\u2019s bank (well-known), and the river's mud.", "Money, money and the bank!"]
    fit = zoo.LDA(2).fit(zoo.Corpus.from_texts(texts, stop_words="english"), "em", seed=0, progress=False)
    figure = zoo.plots.document(fit, 0, texts[0])
    assert "".join(text.get_text() for text in tagged(figure, "word")) == texts[0].replace(" ", "")
    assert [int(text.get_text()) for text in tagged(figure, "topic")] == fit.assignments(0)["topic"].tolist()
    new = zoo.plots.document(fit, text="Money? " + "x" * 300 + " mud" * 500, max_words=60)
    assert "A new document: the first 60 words" in legible_texts(new)


def test_a_text_in_arabic_runs_from_the_right():
    first, second = tagged(zoo.plots.document(fitted(), text="سلام سلام"), "word")
    assert first.get_position()[0] > second.get_position()[0]


def test_curves_are_shares_of_each_years_tokens():
    fit, years = fitted(), corpus().metadata["year"].to_numpy()
    x, y = zoo.plots.topics_over(fit, "year", topics=1).axes[0].lines[0].get_data()
    assert x == pytest.approx(np.unique(years))
    assert y == pytest.approx([share_of(fit, years == year)[1] for year in np.unique(years)])
    _, halves = zoo.plots.topics_over(fit, "year", topics=1, bins=2).axes[0].lines[0].get_data()
    assert halves == pytest.approx([share_of(fit, half)[1] for half in (years < 1996, years >= 1996)])


DAYS = pd.Series(pd.date_range("2020-01-01", periods=N_DOCS, freq="17D"))


@pytest.mark.parametrize("days", [DAYS, DAYS.dt.tz_localize("UTC"), DAYS.dt.date, DAYS.dt.to_period("D")])
def test_dates_of_any_type_are_on_a_time_axis_and_gaps_are_counted(days):
    figure = zoo.plots.topics_over(with_column(days.where(days.index > 0)), "x", topics=0)
    assert figure.axes[0].lines[0].get_xdata() == pytest.approx(dates.date2num(DAYS[1:-1]), abs=1e-6)
    assert "Left out: 1 document with no value." in legible_texts(figure)


def test_a_document_counts_for_each_category_in_its_list():
    fit, place = fitted(), np.arange(N_DOCS) % 3
    axes = zoo.plots.topics_over(fit, "authors").axes[0]
    assert [label.get_text() for label in axes.get_xticklabels()] == ["a", "b"]
    expected = [*share_of(fit, place < 2), *share_of(fit, place == 0)]
    assert [text.get_text() for text in axes.texts] == [f"{share:.0%}" for share in expected]


@pytest.mark.parametrize(
    "values",
    [
        [5] * N_DOCS,
        [DAYS[0]] * N_DOCS,
        [np.inf, *np.linspace(0, 1, N_DOCS - 1)],
        pd.array([None, *range(N_DOCS - 1)], "Int64"),
        [True, False] * (N_DOCS // 2),
        [f"a long name, number {doc}" for doc in range(N_DOCS)],
        pd.Categorical(["hi", "lo"] * (N_DOCS // 2), ["lo", "unused", "hi"]),
    ],
)
def test_odd_columns_are_legible(values):
    assert legible_texts(zoo.plots.topics_over(with_column(values), "x", topics=0))


def test_pyldavis_gets_consistent_arrays_and_no_word_that_can_end_a_script():
    given = zoo.plots.pyldavis(fitted())
    assert given["topic_term_dists"].shape == (3, len(given["vocab"]))
    assert given["doc_topic_dists"].shape == (len(given["doc_lengths"]), 3)
    assert given["term_frequency"].tolist() == np.bincount(corpus().tokens()[1]).tolist()
    assert [word.replace("\u2060", "") for word in given["vocab"]] == corpus().vocabulary.tolist()
    assert "<script" not in "".join(given["vocab"])


def test_pyldavis_has_no_topic_zero_and_the_others_keep_their_numbers():
    fit, given = fitted(), zoo.plots.pyldavis(fitted())
    assert (given["start_index"], given["sort_topics"]) == (1, False)
    assert np.array_equal(given["topic_term_dists"], fit.topics.loc[[1, 2, 0]])
    assert np.array_equal(given["doc_topic_dists"], fit.doc_topics[[1, 2, 0]])
    assert "3 is the fit's topic 0" in given["plot_opts"]["ylab"]


def test_pyldavis_gets_a_real_map_on_which_distance_is_divergence():
    project = zoo.plots.pyldavis(fitted())["mds"]
    first, second, third = project([[1, 0], [0, 1], [1, 0]])
    assert np.linalg.norm(first - second) == pytest.approx(np.log(2))
    assert first == pytest.approx(third, abs=1e-6)
    assert project([[0.5, 0.5]]).tolist() == [[0, 0]]


def test_a_streamed_fit_is_drawn_too(tmp_path):
    on_disk = zoo.DiskCorpus.from_parts([corpus()[:20]], tmp_path / "corpus")
    fit = zoo.LDA(2).fit(on_disk, zoo.SVI(max_epochs=2, draws=3), chains=2, seed=0, progress=False)
    for plot in PLOTS.values():
        assert plot(fit).axes
    assert len(tagged(zoo.plots.plate(fit), "node")) == 6
    assert zoo.plots.pyldavis(fit)["term_frequency"].sum() == on_disk.n_tokens
    assert "top words" in fit._repr_html_()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: zoo.plots.top_words(fit.model), TypeError, "not a LDA"),
        (lambda fit: zoo.plots.top_words(fit, topics=[3]), ValueError, "from 0 to 2, not 3"),
        (lambda fit: zoo.plots.top_words(fit, topics=2.0), TypeError, "whole number, not 2.0"),
        (lambda fit: zoo.plots.top_words(fit, level=90), ValueError, "between 0 and 1"),
        (lambda fit: zoo.plots.stability(fit, topics=[]), ValueError, "not 0"),
        (lambda fit: zoo.plots.document(fit), TypeError, "Give the id"),
        (lambda fit: zoo.plots.document(fit, "some text"), KeyError, "use text="),
        (lambda fit: zoo.plots.document(fit, text="unheard of"), ValueError, "knows no word"),
        (lambda fit: zoo.plots.topics_over(fit, "month"), ValueError, "There are .'year'"),
        (lambda fit: zoo.plots.topics_over(with_column([None] * N_DOCS), "x"), ValueError, "No document"),
        (lambda fit: zoo.plots.simplex(fit), ValueError, "3 words, not 12"),
        (lambda fit: zoo.plots.topic_images(fit), ValueError, "Give shape"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(fitted())
