"""Naming and merging topics."""

import pickle
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ppl_models as zoo
from tests.ppl_models.keeping import saved_and_loaded
from tests.ppl_models.plots.helpers import legible_texts
from tests.zoo import CASES, DOCUMENTS

GIBBS, RUN = zoo.Gibbs(100, 12, 2), {"chains": 3, "seed": 0, "progress": False}
TOPICS = np.kron(np.eye(4), [0.4, 0.3, 0.2, 0.1])
WORDS = [f"w{number}" for number in range(16)]
CORPUS = zoo.LDA(4, 0.3).simulate(50, WORDS, 40, topics=TOPICS, metadata={"odd": [0, 1] * 25}, seed=0).corpus
MERGING = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 0]])
OF_DOCUMENTS = [name for name, case in CASES.items() if case.data is DOCUMENTS and case.hidden == "z"]


@cache
def fitted():
    return zoo.LDA(4, 0.3).fit(CORPUS, GIBBS, **RUN)


@cache
def merged():
    return fitted().named({2: "war"}).merged({"economy": [3, 1]})


def labels_in_tables(fit):
    return [
        *(table.index for table in (fit.topics, fit.summary(), fit.top_words(2, "frex"))),
        *(table.index for table in (fit.coherence(), fit.exclusivity())),
        fit.word_intervals(1).index.get_level_values("topic"),
        fit.doc_topics.columns,
        fit.transform(CORPUS[:2]).columns,
    ]


def test_every_table_follows_the_names_and_the_old_fit_keeps_its_numbers(tmp_path):
    fit = fitted().named({0: "war", 2: "tax"})
    for each in fit, saved_and_loaded(fit, tmp_path), pickle.loads(pickle.dumps(fit)), fit.chain(1):
        assert [labels.tolist() for labels in labels_in_tables(each)] == [["war", 1, "tax", 3]] * 8
    assert [labels.tolist() for labels in labels_in_tables(fitted())] == [[0, 1, 2, 3]] * 8
    assert (
        fit.assignments()["topic"].map(fit.topic_number).equals(fitted().assignments()["topic"].astype(int))
    )
    assert fit.typical_documents("tax").equals(fitted().typical_documents(2))
    assert fit.named({"war": None, 3: "law"}).topic_names == [None, None, "tax", "law"]
    assert fit.named(["a", None, "b", "c"]).topics.index.tolist() == ["a", 1, "b", "c"]


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        ({4: "a"}, "from 0 to 3"),
        ({"peace": "a"}, "No topic is named 'peace'. There are 'war'"),
        ({1: "war"}, "Two topics would be called 'war'"),
        ({0: "3"}, "Two topics would be called '3'"),
        ({0: "a", "war": "b"}, "two names"),
        ({0: " "}, "blank"),
        ({0: 1}, "is text"),
        (["a", "b"], "4 topics and 2 names"),
        ("abcd", "Give names"),
    ],
)
def test_bad_names(names, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fitted().named({0: "war"}).named(names)


def test_names_stay_with_their_topics_in_a_consensus_and_a_longer_run():
    fit = fitted().named(fitted().top_words(1)[1])
    for other in fit.consensus(), fit.extend(30, progress=False):
        top = other.top_words(1)[1].iloc[:4]
        assert top.index.tolist() == top.tolist()
    assert fit.consensus().sources().index.tolist() == fit.consensus().topic_names[:4]


def test_a_model_may_name_its_first_topics():
    @dataclass(frozen=True)
    class Seeded(zoo.LDA):
        topic_names = ("first",)

    fit = Seeded(4, 0.3, seed_words=[["w0", "w1"]]).fit(CORPUS, GIBBS, **RUN)
    assert fit.summary()["anchored"].dropna().to_dict() == {"first": True}
    assert fit.consensus().top_words(1).loc["first", 1] == "w0"
    assert fit.named({"first": None}).topic_names == [None] * 4


def test_names_are_text_in_pages_and_plots():
    names = ["<script>x</script>", "$x_1$", "The army, the navy and all else that is military", None]
    fit = fitted().named(names)
    assert "<script>" not in fit._repr_html_()
    assert "&lt;script&gt;" in fit._repr_html_()
    for figure in (
        zoo.plots.top_words(fit, 3, by="frex"),
        zoo.plots.stability(fit, topics=["$x_1$", 3]),
        zoo.plots.topic_images(fit, topics="$x_1$"),
        zoo.plots.document(fit, text=" ".join(WORDS)),
    ):
        assert any("$x_1$" in text for text in legible_texts(figure))


def test_merging_adds_shares_and_weighs_topics_by_tokens_in_each_chain_and_draw():
    fit, apart = merged(), fitted()
    assert [labels.tolist() for labels in labels_in_tables(fit)] == [[0, "economy", "war"]] * 8
    assert fit.summary()["parts"].tolist() == [(0,), (1, 3), ("war",)]

    def pooled(topics, shares):
        tokens = MERGING.T @ ((CORPUS.lengths @ shares)[:, None] * topics)
        return tokens / tokens.sum(axis=1, keepdims=True)

    for chain in range(3):
        own = apart.chain(chain)
        assert_allclose(fit.chain(chain).doc_topics, own.doc_topics @ MERGING)
        assert_allclose(fit.topics_of(chain), pooled(own.topics_of(), own.doc_topics.to_numpy()))
        assert_allclose(
            list(fit.share_draws(chain, 5)), np.array(list(apart.share_draws(chain, 5))) @ MERGING
        )
    expected = list(map(pooled, apart.topic_draws(), apart.share_draws()))
    assert_allclose(fit.topic_draws(), expected, rtol=1e-4, atol=1e-20)


def test_merging_changes_no_prediction():
    fit, apart, new = merged(), fitted(), CORPUS[:9]
    assert_allclose(fit.transform(new), apart.transform(new) @ MERGING)
    assert fit.perplexity(new) == apart.perplexity(new)
    assert fit.rank(["w3"]).equals(apart.rank(["w3"]))
    assert (fit.draw_assignments() == MERGING.argmax(axis=1)[apart.draw_assignments()]).all()
    assert (fit.assignments()["probability"] >= apart.assignments()["probability"] - 1e-12).all()
    assert set(fit.assignments()["topic"]) == {0, "economy", "war"}
    assert fit.diagnose().problems == apart.diagnose().problems


def test_a_merged_fit_is_a_fit_like_any_other(tmp_path):
    fit = merged()
    for other in saved_and_loaded(fit, tmp_path), pickle.loads(pickle.dumps(fit)):
        pd.testing.assert_frame_equal(other.summary(), fit.summary())
    longer = fit.extend(5, progress=False)
    assert_allclose(longer.topics.loc[["economy", "war"]], fit.topics.loc[["economy", "war"]], atol=0.02)
    assert set(fit.consensus().topic_names) == {None, "economy", "war"}
    assert_allclose(fitted().consensus().merged([[0, 1]]).summary()["share"].sum(), 1)
    assert fit.merged([["war", "economy"]]).summary()["parts"].tolist() == [(0,), (1, "war", 3)]
    assert fit.named({0: "law"}).unmerged.topic_names == [None, None, "war", None]
    assert fit.effects("odd")["topic"].tolist() == [0, "economy", "war"]
    assert any(text.startswith("economy") for text in legible_texts(zoo.plots.top_words(fit)))
    assert "merged into 3 topics" in fit._repr_html_()


@pytest.mark.filterwarnings("ignore:The fit uses nearly all")
@pytest.mark.parametrize("name", OF_DOCUMENTS)
def test_every_model_of_topics_merges(name):
    case = CASES[name]
    apart = case.model.fit(DOCUMENTS, case.method, **RUN)
    fit = apart.merged({"both": [0, 1]})
    assert_allclose(fit.doc_topics["both"], apart.doc_topics.iloc[:, :2].sum(axis=1))
    assert_allclose(fit.transform(DOCUMENTS)["both"], apart.transform(DOCUMENTS).iloc[:, :2].sum(axis=1))
    assert_allclose(fit.summary()["share"].sum(), 1)
    assert_allclose(np.sum(list(fit.share_draws(1, 3)), axis=2), np.ones((3, len(DOCUMENTS))), rtol=1e-5)
    assert "both" in set(fit.assignments()["topic"])


def test_a_models_own_tables_follow_a_merge_or_say_that_they_do_not():
    authors = zoo.AuthorTopic(3).fit(DOCUMENTS, zoo.Gibbs(5, 5, 1), **RUN)
    assert_allclose(
        authors.merged({"a": [0, 2]}).author_topics["a"], authors.author_topics[[0, 2]].sum(axis=1)
    )
    with pytest.raises(AttributeError, match=r"fit\.unmerged\.usv"):
        zoo.PLSA(2).fit(DOCUMENTS, **RUN).merged([[0, 1]]).usv()


def test_a_streamed_fit_merges(tmp_path):
    apart = zoo.LDA(4, 0.3).fit(
        zoo.DiskCorpus.from_parts(CORPUS, tmp_path / "corpus"), zoo.SVI(draws=5), **RUN
    )
    fit = saved_and_loaded(apart.merged({"economy": [1, 3]}), tmp_path)
    assert_allclose(pd.concat(fit.iter_doc_topics()), apart.doc_topics @ MERGING)
    assert fit.typical_documents("economy", 1).index[0] == fit.doc_topics["economy"].idxmax()
    assert fit.word_intervals(2).notna().all(axis=None)
    with pytest.raises(ValueError, match="every token in memory"):
        fit.assignments()


@pytest.mark.parametrize(
    ("topics", "cause"),
    [
        ({}, "nothing to merge"),
        ([0, 1], "Each group is a list"),
        ({"a": [0]}, "topics, not 1"),
        ({"a": [0, 1], "b": [1, 2]}, "Topic 1 is listed twice"),
        ({"a": [0, 4]}, "from 0 to 3"),
        ({"war": [1, 2]}, "Two topics would be called 'war'"),
        ("war", "Give topics"),
    ],
)
def test_bad_merges(topics, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        fitted().named({0: "war"}).merged(topics)
