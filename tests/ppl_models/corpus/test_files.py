import gzip

import pytest

from ppl_models.corpus import Corpus
from tests.ppl_models.corpus.helpers import assert_consistent, words_of

LDAC = "0\n2 2:1 0:2.0\n1 1:1\n"
UCI = "3\n3\n3\n3 2 1\n2 1 2.0\n2 3 1\n"
WORDS = "null\nNA\nné\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text, encoding="utf-8"):
        data = text.encode(encoding)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return write


@pytest.mark.parametrize("text", [LDAC, UCI])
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
        ("999999999999\n3\n0\n", "line 1: .*at most"),
    ],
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
        ("", "words is empty"),
    ],
)
def test_bad_vocabularies(write, words, cause):
    with pytest.raises(ValueError, match=cause):
        Corpus.read(write("counts", LDAC), write("words", words))


def test_a_heading_over_an_ldac_vocabulary_is_noticed(write):
    with pytest.warns(UserWarning, match="'term'.* heading"):
        Corpus.read(write("counts", LDAC), write("words", "term\n" + WORDS))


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
