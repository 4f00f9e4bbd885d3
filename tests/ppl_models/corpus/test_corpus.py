import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ppl_models.corpus import Corpus
from tests.ppl_models.corpus.helpers import assert_consistent, quick, token_lists, words_of

COUNTS = [[2, 0, 1], [0, 0, 0], [0, 3, 0]]


@pytest.mark.parametrize(
    "matrix",
    [
        COUNTS,
        np.array(COUNTS, dtype=np.float16),
        np.array(COUNTS, dtype=np.uint64),
        sparse.csc_matrix(COUNTS),
        sparse.dok_array(np.array(COUNTS, dtype=float)),
        pd.DataFrame(COUNTS, dtype="Int64"),
        pd.DataFrame.sparse.from_spmatrix(sparse.csr_array(COUNTS)),
        pd.DataFrame(COUNTS).astype({0: pd.SparseDtype(int, 2), 1: pd.SparseDtype(int, 0)}),
    ],
)
def test_every_kind_of_matrix(matrix):
    corpus = Corpus.from_counts(matrix, ["a", "b", "c"])
    assert words_of(corpus) == [["a", "a", "c"], [], ["b", "b", "b"]]
    assert_consistent(corpus)


def test_the_users_matrix_is_neither_changed_nor_shared():
    matrix = sparse.csr_array((np.int32([1, 0, 1, 4]), np.int32([2, 1, 2, 0]), np.int32([0, 4])))
    corpus = Corpus.from_counts(matrix)
    assert matrix.indices.tolist() == [2, 1, 2, 0]
    matrix.data[:] = 9
    assert corpus.counts.toarray().tolist() == [[4, 0, 2]]
    assert_consistent(corpus)


def test_a_corpus_cannot_be_changed():
    corpus = Corpus.from_counts(COUNTS, metadata={"year": [1, 2, 3]})
    metadata = corpus.metadata
    metadata.loc[0, "year"] = 9
    assert corpus.metadata["year"].tolist() == [1, 2, 3]
    with pytest.raises(ValueError, match="read-only"):
        corpus.counts.data[0] = 9


def test_small_integers_do_not_overflow_when_summed():
    matrix = sparse.coo_array((np.uint8([200, 200]), ([0, 0], [0, 0])))
    assert Corpus.from_counts(matrix).n_tokens == 400


def test_a_vocabulary_mapping_is_ordered_by_its_columns():
    assert words_of(Corpus.from_counts([[1, 0]], {"b": 1, "a": 0})) == [["a"]]


@pytest.mark.parametrize(
    ("matrix", "options", "cause"),
    [
        ([[0.3]], {}, "tf-idf"),
        ([[1, -1]], {}, "column 1 is -1: .*negative"),
        ([[np.nan]], {}, "NaN"),
        ([[1, None]], {}, "NaN"),
        (pd.DataFrame([[1, None]], dtype="Int64"), {}, "NaN"),
        (pd.DataFrame([[1, np.nan]], dtype="Sparse[float]"), {}, "fillna"),
        ([[np.inf]], {}, "infinite"),
        ([[2**30, 2**30]], {}, "at most .* tokens"),
        (sparse.coo_array((10**12, 1)), {}, "at most .* documents"),
        (sparse.csr_array(([1], [3], [0, 1]), shape=(1, 3)), {}, "Word id 3"),
        ([1, 2], {}, "documents by words"),
        ([[1], [1, 2]], {}, "equal length"),
        (pd.DataFrame({"a": [1], "title": ["x"]}), {}, "column 'title'"),
        (pd.DataFrame({"a": [1], "b": [2]}), {"vocabulary": ["b", "a"]}, "differs"),
        ([[1, 1]], {"vocabulary": ["a"]}, "1 words for 2 columns"),
        ([[1, 1]], {"vocabulary": ["a", "a"]}, "'a' repeats"),
        ([[1, 1]], {"vocabulary": ["a", None]}, "missing"),
        ([[1, 1]], {"vocabulary": {"a", "b"}}, "not a set"),
        ([[1]], {"ids": [1, 2]}, "2 ids for 1"),
        ([[1]], {"ids": [1.5]}, "ids must be all"),
        ([[1], [1]], {"ids": [1, "a"]}, "ids must be all"),
        ([[1]], {"ids": pd.to_datetime(["2020"], utc=True)}, "time zone"),
        ([[1]], {"metadata": {"x": [1, 2]}}, "2 rows for 1"),
        ([[1], [1]], {"ids": ["a", "b"], "metadata": pd.Series([1, 2], ["b", "a"])}, "contradicts"),
        ([[1], [1]], {"ids": [1, 0], "metadata": pd.DataFrame({"x": [1, 2]})}, "contradicts"),
    ],
)
def test_bad_counts_and_labels(matrix, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Corpus.from_counts(matrix, **options)


@pytest.mark.parametrize(
    ("documents", "cause"),
    [
        ([[0, 3]], "Word id 3 "),
        ([[-1]], "Word id -1 "),
        ([["d"]], "'d' is not in the vocabulary"),
        (["a b"], "from_texts"),
        ([["a", None]], "found None"),
        ([["a", 1]], "mixture"),
    ],
)
def test_bad_tokens(documents, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Corpus.from_tokens(documents, vocabulary=["a", "b", "c"])


def test_word_ids_pick_from_the_vocabulary():
    assert words_of(Corpus.from_tokens([np.array([1, 0]), []], vocabulary=["x", "a"])) == [["a", "x"], []]


def test_columns_of_one_filtered_table_agree():
    table = pd.DataFrame({"text": ["aa", "bb"], "name": ["x", "y"], "year": [1, 2]}, index=[8, 4])
    corpus = Corpus.from_texts(table["text"], ids=table["name"], metadata=table[["year"]])
    assert corpus.metadata["year"].to_dict() == {"x": 1, "y": 2}


@quick
@given(token_lists, st.data())
def test_selection_keeps_order_and_labels(documents, data):
    corpus = Corpus.from_tokens(documents, metadata={"n": [len(words) for words in documents]})
    rows = data.draw(st.permutations(range(len(documents))))[:3]
    selected = corpus[rows]
    assert words_of(selected) == [documents[row] for row in rows]
    assert selected.ids.tolist() == rows
    assert selected.metadata["n"].tolist() == selected.lengths.tolist()
    assert words_of(corpus[::-2]) == documents[::-2]
    assert_consistent(selected)


def test_masks():
    corpus = Corpus.from_counts(COUNTS, ids=["x", "y", "z"], metadata={"year": [1, 2, 3]})
    mask = corpus.metadata["year"] > 1
    assert corpus[mask].ids.tolist() == ["y", "z"]
    with pytest.raises(ValueError, match="contradicts"):
        corpus[mask[::-1]]
    with pytest.raises(ValueError, match="only once"):
        corpus[[0, 0]]
    with pytest.raises(TypeError, match="by id"):
        corpus["x"]


def test_split_is_a_seeded_partition():
    corpus = Corpus.from_counts(np.eye(50))
    train, test = corpus.split(0.2, seed=1)
    assert len(test) == 10
    assert sorted([*train.ids, *test.ids]) == list(range(50))
    assert test.ids.equals(corpus.split(0.2, seed=1)[1].ids)
    assert not test.ids.equals(corpus.split(0.2, seed=2)[1].ids)


@pytest.mark.parametrize(
    ("options", "kept"),
    [({"min_df": 2}, "ab"), ({"min_df": 0.9}, "a"), ({"max_df": 2}, "bc"), ({"max_words": 2}, "ac")],
)
def test_prune(options, kept):
    corpus = Corpus.from_tokens([list("ab"), list("ba"), list("cccca")])
    assert corpus.prune(**options).vocabulary.tolist() == list(kept)


@quick
@given(token_lists, st.lists(st.sampled_from(["a", "b", "null", "other"]), unique=True))
def test_with_vocabulary_matches_by_word(documents, vocabulary):
    corpus = Corpus.from_tokens(documents).with_vocabulary(vocabulary)
    assert words_of(corpus) == [[word for word in words if word in vocabulary] for words in documents]
    assert corpus.vocabulary.tolist() == vocabulary
    assert_consistent(corpus)


def test_numbered_columns_match_only_where_that_is_unambiguous():
    numbered = Corpus.from_counts([[1, 0, 2]])
    assert words_of(numbered.with_vocabulary(["z", "y", "x"])) == [["z", "x", "x"]]
    assert words_of(numbered.with_vocabulary(numbered.prune().vocabulary)) == [[0, 2, 2]]
    for vocabulary in (["a", "b"], range(2), range(4)):
        with pytest.raises(ValueError, match="3 numbered columns"):
            numbered.with_vocabulary(vocabulary)
    with pytest.raises(ValueError, match="only numbered columns"):
        Corpus.from_tokens([["a"]]).with_vocabulary(range(1))


@pytest.mark.parametrize(
    ("documents", "words"),
    [
        ("The NEW dogs", [["new", "dogs"]]),
        (pd.Series(["the", "new"], index=["x", "y"]), [[], ["new"]]),
        (np.array(["new dogs"]), [["new", "dogs"]]),
        (iter([[], ["The", "dogs"]]), [[], ["The", "dogs"]]),
        ([[]], [[]]),
        (pd.DataFrame({"new": [1], "cats": [2]}), [["new", "cats", "cats"]]),
        ([[0, 2]], [["dogs", "dogs"]]),
        (np.array([[0, 2]]), [["dogs", "dogs"]]),
        (sparse.csr_array([[1, 0]]), [["cats"]]),
    ],
)
def test_like(documents, words):
    corpus = Corpus.from_texts(["cats and dogs"] * 2, stop_words="english", min_df=2)
    assert words_of(corpus.like(documents)) == words


def test_like_refuses_a_matrix_of_another_width():
    with pytest.raises(ValueError, match="3 words for 2 columns"):
        Corpus.from_counts(COUNTS).like([[1, 2]])


def test_metadata_is_added_or_replaced():
    corpus = Corpus.from_texts(["aa", "bb"], ids=["x", "y"], metadata={"kept": [1, 2], "old": [3, 4]})
    changed = corpus.with_metadata({"old": [5, 6], "new": [7, 8]})
    assert changed.metadata.loc["y"].to_dict() == {"kept": 2, "old": 6, "new": 8}
    assert corpus.metadata["old"].tolist() == [3, 4]
    with pytest.raises(ValueError, match="contradicts the ids"):
        corpus.with_metadata(corpus.metadata[::-1])
