import numpy as np
import pandas as pd
from hypothesis import settings
from hypothesis import strategies as st

quick = settings(derandomize=True, deadline=None, max_examples=40, database=None)
token_lists = st.lists(st.lists(st.sampled_from(["a", "b", "null", "é", "z z"]), max_size=6), max_size=6)


def words_of(corpus):
    doc, word = corpus.tokens()
    return [corpus.vocabulary[word[doc == row]].tolist() for row in range(len(corpus))]


def assert_consistent(corpus):
    counts = corpus.counts
    doc, word = corpus.tokens()
    assert counts.dtype == doc.dtype == word.dtype == np.int32
    assert counts.data.all()
    assert all((np.diff(row) > 0).all() for row in np.split(counts.indices, counts.indptr[1:-1]))
    recounted = np.zeros(counts.shape, dtype=int)
    np.add.at(recounted, (doc, word), 1)
    np.testing.assert_array_equal(recounted, counts.toarray())
    assert (corpus.ids.name, corpus.vocabulary.name) == ("doc", "word")


def assert_same(left, right):
    assert words_of(left) == words_of(right)
    assert left.tokenizer == right.tokenizer
    pd.testing.assert_index_equal(left.vocabulary, right.vocabulary, exact="equiv")
    pd.testing.assert_frame_equal(left.metadata, right.metadata, check_exact=True)
    assert_consistent(left)
