import numpy as np
import pytest

import ppl_models as zoo
from tests.ppl_models.plots.helpers import AWKWARD, corpus, fitted, legible_texts, tagged

PLOTS = {
    "differences": lambda fit: zoo.plots.effects(fit, "`$kind$` + year"),
    "levels": lambda fit: zoo.plots.effects(fit, "`$kind$`", by="$kind$", cluster="year"),
    "curves": lambda fit: zoo.plots.effects(fit, "`$kind$` + bs(year, df=3)", by=["year", "$kind$"]),
    "spline": lambda fit: zoo.plots.topics_over(fit, "year", cluster="$kind$"),
    "dots": lambda fit: zoo.plots.topics_over(fit, "$kind$", cluster="year"),
    "correlations": zoo.plots.topic_correlations,
    "bars": lambda fit: zoo.plots.wording(fit, "$kind$", 0),
    "traces": lambda fit: zoo.plots.wording(fit, "year", 0, words=AWKWARD[:4]),
}


@pytest.mark.parametrize("plot", PLOTS)
def test_names_and_words_stay_text_and_are_legible(plot):
    texts = " ".join(legible_texts(PLOTS[plot](fitted().named({0: "$a_{b$"}))))
    assert "$a_{b$" in texts
    assert plot in ("spline", "correlations") or all(word in texts for word in ("_x", "$x_1$"))


def test_the_dots_and_lines_are_the_tables_in_points_and_sorted():
    options = {"cluster": "year", "reference": {"$kind$": "_x"}, "level": 0.8}
    table = fitted().effects("`$kind$`", **options).query("term == '$kind$[T.<script>]'")
    figure = zoo.plots.effects(fitted(), "`$kind$`", terms="$kind$[T.<script>]", **options)
    expected = 100 * table.sort_values("mean", ascending=False)[["mean", "lower", "upper"]].to_numpy()
    assert np.array(tagged(figure, "mean")[0].get_offsets())[:, 0] == pytest.approx(expected[:, 0])
    assert np.array(tagged(figure, "interval")[0].get_segments())[..., 0] == pytest.approx(expected[:, 1:])
    assert {"<script> \N{MINUS SIGN} _x", "Lines are 80% intervals, clustered by year."} <= set(
        legible_texts(figure)
    )


def test_the_bands_of_topics_over_are_the_regressions():
    table = fitted().expected_shares("C(year)", weights="tokens").query("topic == 1").dropna()
    (band,) = tagged(zoo.plots.topics_over(fitted(), "year", topics=1), "band")
    x, y = band.get_paths()[0].vertices.T
    for year, lower, upper in table[["year", "lower", "upper"]].to_numpy():
        assert (y[x == year].min(), y[x == year].max()) == pytest.approx((lower, upper))
    assert len(table) == 11
    assert not tagged(zoo.plots.topics_over(fitted(), "year", level=None), "band")


def test_bins_with_few_clusters_are_pooled_and_one_cluster_is_hollow():
    (axes,) = zoo.plots.topics_over(fitted(), "year", topics=0, cluster="$kind$").axes
    line = np.polyfit(corpus().metadata["year"], fitted().doc_topics[0], 1, w=np.sqrt(corpus().lengths))
    assert axes.lines[1].get_ydata() == pytest.approx(np.polyval(line, axes.lines[1].get_xdata()))
    texts = legible_texts(zoo.plots.topics_over(fitted(), "$kind$", cluster="$kind$"))
    assert "A hollow dot rests on one $kind$, and has no interval." in texts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: zoo.plots.effects(fit, "bs(year, df=3)"), "by="),
        (lambda fit: zoo.plots.effects(fit, "year", terms="month"), "no term 'month'"),
        (lambda fit: zoo.plots.effects(fit, "year", terms="year", by="year"), "not both"),
        (lambda fit: zoo.plots.topics_over(fit, "year", cluster="year", level=None), "asks for none"),
        (lambda fit: zoo.plots.topics_over(fit, "year", cluster="authors"), "has lists"),
        (lambda fit: zoo.plots.topic_correlations(fit, topics=1), "2 or more"),
        (lambda fit: zoo.plots.wording(fit, "year", 0, words=corpus().vocabulary), "10 words"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call(fitted())
