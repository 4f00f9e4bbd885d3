"""Corpora from other libraries' objects, their accents, and raw text given to their fits."""

import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.corpus import Corpus, Tokenizer
from tests.ppl_models.corpus.helpers import assert_consistent, words_of

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"


def test_a_data_frame_gives_texts_ids_and_metadata():
    table = pd.DataFrame({"name": ["x", "y"], "body": ["aa", "bb"], "year": [1, 2]}, index=[8, 4])
    assert Corpus.from_texts(table, text="body").metadata["name"].to_dict() == {8: "x", 4: "y"}
    corpus = Corpus.from_texts(table, text="body", ids="name")
    assert (words_of(corpus), corpus.metadata.to_dict()) == ([["aa"], ["bb"]], {"year": {"x": 1, "y": 2}})


def test_gensim_pairs_may_be_streamed():
    corpus = Corpus.from_gensim(iter([[(1, 2.0), (0, 1)], []]), {1: "b", 0: "a", 2: "unused"})
    assert (words_of(corpus), len(corpus.vocabulary)) == ([["a", "b", "b"], []], 3)
    assert_consistent(corpus)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Corpus.from_gensim([[(1, 1)]], {0: "a"}), "id 1 is out of range"),
        (lambda: Corpus.from_gensim([[(0, 0.3)]], {0: "a"}), "tf-idf"),
        (lambda: Corpus.from_gensim([["ab"]], {0: "ab"}), "position 0 .*from_tokens"),
        (lambda: Corpus.from_gensim([[]], {0: "a", 2: "b"}), "columns 0, 1, 2"),
        (lambda: Corpus.from_counts([[(0, 1)], []]), "from_gensim"),
        (lambda: Corpus.from_counts([[1]], ["a"]).like([[(0, 1)]]), "from_gensim"),
        (lambda: Corpus.from_counts([[1]], tokenizer="split"), "must be a Tokenizer"),
        (lambda: Corpus.from_counts([[1]], ids=["caf\udce9"]), "undecodable"),
        (lambda: Corpus.from_counts([[1]]).like("aa"), "numbered columns"),
        (lambda: Corpus.from_counts([[1, 1]], ["new", "new york"]).like("aa"), "'new york'.* 50%"),
        (lambda: Corpus.from_tokens([["北京", "大学"]]).like("北京大学"), "'北京'.* lists of words"),
        (lambda: Tokenizer(joiners="a"), "punctuation"),
    ],
)
def test_errors_name_the_cause(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Corpus.from_texts([f"{COMPOSED} {DECOMPOSED}"]),
        lambda: Corpus.from_tokens([[COMPOSED, DECOMPOSED]]),
        lambda: Corpus.from_tokens([[COMPOSED] * 2], vocabulary=[DECOMPOSED]),
        lambda: Corpus.from_tokens([[0, 1]], vocabulary=[DECOMPOSED, COMPOSED]),
        lambda: Corpus.from_counts([[2]], [DECOMPOSED]),
        lambda: Corpus.from_counts(pd.DataFrame({COMPOSED: [1], DECOMPOSED: [1]})),
        lambda: Corpus.from_gensim([[(0, 1), (1, 1)]], {0: DECOMPOSED, 1: COMPOSED}),
        lambda: Corpus.from_tokens([[COMPOSED, COMPOSED, "tea"]]).with_vocabulary([DECOMPOSED]),
        lambda: Corpus.from_counts([[1]], [DECOMPOSED]).like(f"{COMPOSED} {DECOMPOSED}"),
    ],
)
def test_both_forms_of_an_accent_are_one_word(build):
    corpus = build()
    assert (corpus.vocabulary.tolist(), corpus.counts.toarray().tolist()) == ([COMPOSED], [[2]])


@pytest.mark.parametrize(
    "options",
    [{}, {"lowercase": False}, {"stop_words": "english"}, {"token_pattern": r"\w+(?:[-']\w+)*"}],
)
def test_raw_text_gets_the_counts_that_the_vectoriser_would_give(options):
    vectorizer = pytest.importorskip("sklearn.feature_extraction.text").CountVectorizer(**options)
    matrix = vectorizer.fit_transform(["The nation's well-known café", "A snake_case name in 1999"])
    corpus, new = (
        Corpus.from_counts(matrix, vectorizer),
        ["1999: a Café, the nation's snake_case, well-known"],
    )
    counts = corpus.like(new).with_vocabulary(corpus.vocabulary).counts
    assert counts.sum() >= 4
    assert counts.toarray().tolist() == vectorizer.transform(new).toarray().tolist()


def test_a_saved_fit_remembers_its_tokenizer_and_text_column(tmp_path):
    table = pd.DataFrame({"text": ["x", "y"], "body": ["A well-known b", "b C"]})
    tokenizer = Tokenizer(["c"], min_length=1, joiners="-")
    zoo.Unigram().fit(Corpus.from_texts(table, text="body", tokenizer=tokenizer), "exact").save(
        tmp_path / "a"
    )
    corpus = zoo.load(tmp_path / "a").corpus
    assert corpus.tokenizer == tokenizer
    assert words_of(corpus.like(table)) == [["a", "well-known", "b"], ["b"]]
