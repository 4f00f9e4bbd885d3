import inspect
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from tests.ppl_models.plots.helpers import corpus, fitted
from tests.zoo import MODELS

ODD = "<script>$x_1$&"
TAGS = {"div", "span", "strong", "em", "code", "pre", "details", "summary"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}
TABLE = pd.DataFrame({ODD: [ODD, "b", ODD, "b"], "size": [1.0, 2, 3, 5]})


def parsed(shown):
    html = shown._repr_html_()
    assert len(html) < 40_000
    root = ElementTree.fromstring(html.replace(" open>", ' open="">'))
    assert {"mathjax_ignore", "tex2jax_ignore"} == set(root.get("class").split())
    for element in root.iter():
        assert element.tag in TAGS
        assert set(element.attrib) <= {"class", "style", "open"}
        style = dict(rule.split(":") for rule in element.get("style", "color:inherit").split(";"))
        assert style.get("color", "inherit") == "inherit"
    return root


def text(shown):
    return "".join(parsed(shown).itertext())


def rows(shown):
    return [["".join(cell.itertext()).strip() for cell in row] for row in parsed(shown).iter("tr")]


def network_fit(method=None):
    net = zoo.BayesNet([(ODD, "wet")])
    return net.fit(pd.DataFrame({ODD: [ODD, ODD, "b"], "wet": list("yyn")}), method, seed=0, progress=False)


def odd_corpus():
    return zoo.Corpus.from_tokens([[ODD, "a"], [ODD]], ids=[ODD, "b"], metadata={ODD: [ODD, None]})


@pytest.mark.parametrize(
    "make",
    [
        odd_corpus,
        network_fit,
        lambda: zoo.LDA(2, seed_words=[[ODD]]),
        lambda: zoo.NaiveBayes(kinds={ODD: "count"}),
        lambda: zoo.LDA(2, labels=ODD).fit(odd_corpus(), zoo.Gibbs(2, 2), progress=False),
        lambda: zoo.LSA(2).fit(odd_corpus()),
        lambda: zoo.NaiveBayes().fit(odd_corpus(), [ODD, "b"]),
        lambda: zoo.NaiveBayes().fit(TABLE, [ODD, None, "b", "b"], "em", progress=False),
        lambda: zoo.GaussianMixture(2).fit(pd.DataFrame({ODD: [0.0, 1, 5]}), method="em", progress=False),
        lambda: zoo.Hypotheses({ODD: 0.5, "b": 0.5}).update({ODD: 1, "b": 0}),
    ],
)
def test_users_words_stay_text(make):
    assert ODD in text(make())


def test_a_corpus_shows_its_sizes_words_and_first_documents():
    small = zoo.Corpus.from_tokens([["b", "a", "b"], []], metadata={"tokens": ["x", None]})
    for part in ("2 documents, 2 words, 3 tokens", "median 1.5", "1 empty", "b\xa0(2), a\xa0(1)"):
        assert part in text(small)
    assert rows(small)[1:] == [["0", "x", "3", "b, a, b"], ["1", "", "0", ""]]
    assert "0 documents" in text(small[:0])
    assert "0 tokens" in text(small[1:])


def test_a_disk_corpus_shows_what_it_would_in_memory_and_says_when_its_file_is_gone(tmp_path):
    in_memory = zoo.Corpus.from_counts([[2, 1], [0, 3]] * 4, [ODD, "a"], metadata={ODD: list("abcdefgh")})
    on_disk = zoo.DiskCorpus.from_parts([in_memory], tmp_path / "corpus")
    assert text(on_disk) == f"Disk{text(in_memory)}In {on_disk.path}"
    on_disk.path.unlink()
    assert "8 documents, 2 words, 24 tokens" in text(on_disk)
    assert "is gone" in text(on_disk)


def test_columns_whose_long_names_differ_in_the_middle_are_all_shown():
    table = pd.DataFrame({f"the measurement of day {day} in the hospital": [1.5, 2, 3, 5] for day in (1, 2)})
    headings = rows(zoo.NaiveBayes().fit(table, list("aabb")))[0]
    assert headings[3:] == [f"{name} (mean ± sd)" for name in table]


def test_large_things_have_small_pages():
    wide = pd.DataFrame([["long " * 1000] * 300] * 50)
    assert "295 more columns" in text(zoo.Corpus.from_counts(np.ones((50, 5000), int), metadata=wide))
    assert "The first 20 of 100 topics." in text(fitted(100, "em", 2))
    assert "..." in text(zoo.LDA(2, eta=np.ones(50_000)))
    assert "20 most probable" in text(zoo.Hypotheses(dict.fromkeys(range(1000), 0.001)))
    many = zoo.NaiveBayes().fit(pd.DataFrame(np.arange(18_000.0).reshape(600, 30)), np.arange(600) // 2)
    assert "The first 20 of 300 classes.The first 6 of 30 numeric columns." in text(many)


@pytest.mark.parametrize("model", [*(model for model, _ in MODELS.values()), zoo.GaussianMixture(2)])
def test_a_model_shows_its_own_program(model):
    assert inspect.getsource(model.program).strip() in text(model)
    assert "Attributes:" not in text(model)


def test_a_topic_fit_shows_its_summary_in_the_topics_colours():
    fit = fitted()
    assert "gibbs: 3 chains of 30 stored draws" in text(fit)
    expected = [[str(k), f"{row.share:.1%}", f"{row.stability:.2f}"] for k, row in fit.summary().iterrows()]
    assert [row[:3] for row in rows(fit)[1:]] == expected
    for topic, row in enumerate(parsed(fit).find(".//tbody")):
        assert zoo.plots.topic_colour(topic) in ElementTree.tostring(row, "unicode")
    assert rows(fitted(1, "em", 1))[0] == ["topic", "share of tokens", "top words"]


def test_thinning_is_said():
    fit = zoo.LDA(2).fit(corpus(), zoo.Gibbs(2, 20), memory=5000, progress=False)
    assert fit.idata.attrs["thinning"]
    assert fit.idata.attrs["thinning"] in text(fit)


def test_an_exact_classifier_makes_no_draws_to_be_shown():
    fit = zoo.NaiveBayes().fit(TABLE, list("aaab"))
    assert [row[:3] for row in rows(fit)[1:]] == [["a", "3", "66.7%"], ["b", "1", "33.3%"]]
    assert not fit._has_draws


def test_a_network_shows_its_tables_with_intervals_where_it_has_draws():
    fit = network_fit()
    _, lower, upper = fit.table("wet").loc[ODD, "y"]
    assert rows(fit)[3][::2] == [ODD, f"0.750 ({lower:.3f} to {upper:.3f})"]
    assert rows(network_fit("em"))[3] == [ODD, "0.250", "0.750"]


def test_hypotheses_show_bayes_rule_even_when_likelihoods_underflow():
    coins = zoo.Hypotheses({"fair": 0.75, "bent": 0.25}, {"fair": {"H": 0.5, "T": 0.5}, "bent": "H"})
    assert rows(coins.observe("H"))[1:] == [["fair", "0.75", "0.5", "0.6"], ["bent", "0.25", "1", "0.4"]]
    assert rows(coins.observe(["H"] * 2000))[1][2] == "-1,386"


def test_a_full_svd_holds_everything():
    assert "100.0%" in text(zoo.LSA(2).fit(odd_corpus()))
