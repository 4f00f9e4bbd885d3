import random
import re

import numpy as np
import pytest
from scipy import io, sparse

from ppl_models.corpus import Corpus
from tests.ppl_models.corpus.helpers import assert_consistent, words_of

LDAC = "0\n2 2:1 0:2.0\n1 1:1\n"
UCI = "3\n3\n3\n3 2 1\n2 1 2.0\n2 3 1\n"
MARKET = "%%MatrixMarket matrix coordinate real general\n% a note\n3 3 3\n3 2 1\n2 1 2.0\n2 3 1\n"
WORDS = "null\nNA\nné\n"


@pytest.mark.parametrize("text", [LDAC, UCI, MARKET])
@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize(
    "respell",
    [str, str.rstrip, lambda text: "\ufeff" + text.replace("\n", " \r\n").replace(" ", "\t") + "\r\n\r\n"],
)
def test_formats(write, text, suffix, respell):
    corpus = Corpus.read(write("counts" + suffix, respell(text)), write("words" + suffix, respell(WORDS)))
    assert words_of(corpus) == [[], ["null", "null", "né"], ["NA"]]
    assert_consistent(corpus)


@pytest.mark.parametrize("text", [LDAC, UCI])
def test_without_a_vocabulary_columns_count_from_zero(write, text):
    assert words_of(Corpus.read(write("counts", text))) == [[], [0, 0, 2], [1]]


def test_encoding(write):
    paths = write("counts", LDAC), write("words", WORDS, "cp1252")
    assert Corpus.read(*paths, encoding="cp1252").vocabulary[2] == "né"
    with pytest.raises(ValueError, match="words is not utf-8"):
        Corpus.read(*paths)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n", "is empty"),
        ("doc,word\n", "line 1: .*neither"),
        ("1 0:1\n2 0:1\n", "line 2: .*promises 2 pairs and has 1"),
        ("1 0:1\n2 0:1 1:", "line 2: expected"),
        ("1 0:1\n\n1 0:1\n", "line 2: .*blank"),
        ("0\n1 3:1\n", "line 2: word id 3 is out of range"),
        ("1 -1:1\n", "line 1: word id -1"),
        ("0\n1 0:0.5\n", "line 2: .*tf-idf"),
        ("1 0:nan\n", "line 1: .*NaN"),
        ("1 0:2000000000\n1 0:2000000000\n", "line 2: .*at most"),
        ("2\n3\n", "truncated"),
        ("2\n3\n2\n1 1 1\n", "1 entries, but its header promises 2"),
        ("2\n3\n2\n1 1 1\n\n2 1", "line 6: expected"),
        ("2\n3\n1\n1 0 1\n", "line 4: word id 0"),
        ("2\n3\n1\n\n3 1 1\n", "line 5: document id 3"),
        ("2\n3\n1\n1 1 -1\n", "line 4: .*negative"),
        ("2\n4\n1\n1 1 1\n", "4 words, but the vocabulary has 3"),
        ("2\n3\n1\n1 1 \u0663\n", "line 4: expected"),
        ("0" * 5000 + "2\n3\n1\n", "0 entries"),
        (MARKET.replace("real", "complex"), "line 1: expected a banner"),
        (MARKET.replace("2.0", "2,5"), "line 5: expected"),
        (MARKET.replace("2.0", "0.5"), "line 5: .*tf-idf"),
        (MARKET.replace("3 3 3", "3 3"), "line 3: expected 3 sizes"),
        (MARKET.replace("3 3 3", "3 4 3"), "4 words.*transpose"),
        (MARKET.replace("3 3 3", "3 3 2000000000"), "promises 2,000,000,000. Is it truncated"),
        (MARKET.replace("3 3 3", "3 3 3000000000"), "line 3: .*at most"),
        (MARKET.replace("general", "symmetric"), "line 6: .*lower triangle"),
        ("%%MatrixMarket matrix array real general\n50000000 3\n1\n", "1 entries"),
        ("999999999999\n3\n0\n", "line 1: .*at most"),
    ],
    ids=lambda value: value[-30:],
)
def test_bad_files(write, text, cause):
    with pytest.raises(ValueError, match=f"counts.*{cause}"):
        Corpus.read(write("counts", text), ["a", "b", "c"])


def test_an_absurd_word_id_is_refused_without_a_vocabulary(write):
    with pytest.raises(ValueError, match="line 1: word id 999999999999"):
        Corpus.read(write("counts", "1 999999999999:1\n"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("a\nb\na\n", "line 3: 'a' repeats line 1"),
        ("a\n\nb\nc", "line 2: .*blank"),
        ("a\t7\n", "one word"),
        ("9\n0\ta\t1\n2\tb\t1\n", "no word with the id 1"),
        ("", "words is empty"),
    ],
)
def test_bad_vocabularies(write, words, cause):
    with pytest.raises(ValueError, match=cause):
        Corpus.read(write("counts", LDAC), write("words", words))


def test_a_heading_over_an_ldac_vocabulary_is_noticed(write):
    with pytest.raises(ValueError, match=r"'term'.* heading"):
        Corpus.read(write("counts", LDAC), write("words", "term\n" + WORDS))
    assert Corpus.read(write("counts", LDAC), ["term", *WORDS.split()]).vocabulary[0] == "term"


def test_a_truncated_gzip_file(write):
    path = write("counts.gz", UCI)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        Corpus.read(path)


@pytest.mark.parametrize(
    ("counts", "words", "size"),
    [
        ("docword.kos.txt.gz", "vocab.kos.txt", (3430, 6906, 467_714)),
        ("ap.ldac", "ap.vocab.txt", (2246, 10_473, 435_838)),
    ],
)
def test_published_corpora(shared_data, counts, words, size):
    corpus = Corpus.read(shared_data / "corpora" / counts, shared_data / "corpora" / words)
    assert (*corpus.counts.shape, corpus.n_tokens) == size


@pytest.mark.parametrize("counts", [[[1, 0, 2], [0, 0, 3]], [[1, 2, 0], [2, 0, 4], [0, 4, 5]], [[0, 0]]])
@pytest.mark.parametrize("layout", [np.array, sparse.coo_array])
def test_matrix_market_as_scipy_writes_it(tmp_path, counts, layout):
    io.mmwrite(tmp_path / "a.mtx", layout(counts))
    corpus = Corpus.read(tmp_path / "a.mtx")
    assert corpus.counts.toarray().tolist() == counts
    assert_consistent(corpus)


def test_a_pattern_counts_each_entry_once(write):
    path = write("a.mm", "%%MatrixMarket matrix coordinate pattern general\n1 3 2\n1 3\n1 1\n")
    assert words_of(Corpus.read(path)) == [[0, 2]]


def test_a_gensim_dictionary_is_read_by_its_ids(write):
    words = write("words", "3\n1\tNA\t1\n2\tne\u0301\t1\n0\tnull\t1\n")
    assert Corpus.read(write("a.mm", MARKET), words).vocabulary.tolist() == ["null", "NA", "né"]


def test_filters_apply_to_counts_only_when_asked_for(write):
    path, words = write("counts", "2 0:1 1:1\n2 0:1 2:1\n"), ["The", "cat", "dog", "unused"]
    assert Corpus.read(path, words).vocabulary.tolist() == words
    assert words_of(Corpus.read(path, words, stop_words="english")) == [["cat"], ["dog"]]
    assert Corpus.read(path, words, min_df=1.0).vocabulary.tolist() == ["The"]
    assert Corpus.read(path, words, max_df=1).vocabulary.tolist() == ["cat", "dog"]
    with pytest.raises(ValueError, match="Pass vocabulary="):
        Corpus.read(path, stop_words="english")


def test_counts_under_a_heading_are_not_taken_for_texts(write):
    with pytest.raises(ValueError, match="line 1: 'my counts' begins neither"):
        Corpus.read(write("a.txt", "my counts\n" + UCI))


@pytest.mark.parametrize(("format", "text"), [("ldac", LDAC), ("uci", UCI), ("mm", MARKET)])
def test_damaged_counts_give_a_sound_corpus_or_our_error(write, format, text):
    rng, refusals = random.Random(0), []
    odd = ["", " ", "\n", ":", "-", "_", ".", "%", "0", "7", "e", "nan", "1e999", "9" * 30, "\u0663", "\xa0"]
    for _ in range(200):
        pieces = list(text)
        for _ in range(rng.randint(1, 2)):
            start = rng.randrange(len(pieces))
            pieces[start : start + rng.randint(0, 1)] = [rng.choice(odd)]
        try:
            corpus = Corpus.read(write("counts", "".join(pieces)), list("abc"), format=format)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert_consistent(corpus)
    assert 50 < len(refusals) < 200
    assert all(re.search(r"counts(, line \d+:| has| is)", refusal) for refusal in refusals)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64", "int8", "int64", "float32"])
@pytest.mark.parametrize("form", [np.array, sparse.coo_array])
def test_matrix_market_of_any_type(tmp_path, dtype, form):
    for counts in ([[0, 2, 1], [3, 0, 0]], [[1, 2], [2, 0]]):
        io.mmwrite(tmp_path / "counts.mtx", form(np.array(counts, dtype)))
        assert Corpus.read(tmp_path / "counts.mtx").counts.toarray().tolist() == counts
