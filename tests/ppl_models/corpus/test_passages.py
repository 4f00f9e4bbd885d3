import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_models as zoo
from ppl_models.corpus import Corpus
from ppl_models.corpus.passages import cut
from ppl_models.streaming import writing
from tests.ppl_models.corpus.helpers import quick, words_of

TABLE = pd.DataFrame(
    {
        "name": ["a", "b", "c"],
        "text": ["\n\nOne two\nthree\r\n \r\n\r\nfour\n\n", "", "Five"],
        "party": pd.Categorical(["x", "y", "x"]),
    }
)


def test_paragraphs_have_their_documents_metadata(tmp_path):
    corpus = Corpus.from_texts(TABLE, ids="name", passages="paragraphs")
    assert corpus.texts.to_dict() == {"a:1": "One two\nthree", "a:2": "four", "b:1": "", "c:1": "Five"}
    assert corpus.metadata.to_dict("list") == {"party": list("xxyx"), "source_doc": list("aabc")}
    assert corpus.metadata["party"].dtype == TABLE["party"].dtype
    TABLE.to_csv(tmp_path / "a.csv", index=False)
    read = Corpus.read(tmp_path / "a.csv", ids="name", passages="paragraphs")
    assert (read.ids.tolist(), words_of(read)) == (corpus.ids.tolist(), words_of(corpus))


def test_lines_and_html_paragraphs():
    assert cut("One\ntwo\r\n\r\nthree<br>four", "lines") == ["One", "two", "three<br>", "four"]
    page = '<p>One</p><p\n\nclass="some name">two three</p><script>\n\nvar xy</script>'
    assert words_of(Corpus.from_texts([page], passages="paragraphs")) == [["one"], ["two", "three"]]
    assert words_of(Corpus.from_texts([page], passages=1)) == [["one"], ["two"], ["three"]]


def test_double_spacing_ends_no_paragraph():
    lines = [
        "The first one",
        "goes on in the",
        "United States and",
        "ends here.",
        "The second",
        "is",
        "short.",
    ]
    assert [len(part.split()) for part in cut("\n\n".join(lines), "paragraphs")] == [12, 4]
    assert cut("no capitals\n\nor stops", "paragraphs") == ["no capitals", "or stops"]


def test_words_are_counted_in_scripts_without_spaces():
    assert cut("我喜欢猫。他喜欢狗", 3) == ["我喜欢猫。", "他喜欢狗"]


@quick
@given(st.text("ab. \n"), st.integers(1, 6))
def test_passages_are_even_and_hold_every_word(text, size):
    parts = [part.split() for part in cut(text, size)]
    assert [word for part in parts for word in part] == text.split()
    assert max(map(len, parts)) <= min(size, min(map(len, parts)) + 1)
    assert len(parts) == max(1, -(-len(text.split()) // size))


@pytest.mark.parametrize("kind", [list, lambda texts: pd.Series(texts, list("abc"))], ids=["list", "series"])
def test_a_disk_corpus_has_the_same_passages(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "PART_SIZE", 40)
    texts = kind(TABLE["text"].tolist())
    disk, corpus = (
        zoo.DiskCorpus.from_texts(texts, tmp_path / "d", passages=2),
        Corpus.from_texts(texts, passages=2),
    )
    pd.testing.assert_frame_equal(disk.metadata, corpus.metadata)
    assert (disk[:].counts != corpus.counts).nnz == 0


@pytest.mark.parametrize("passages", [0, True, 2.5, "sentences", [2]])
def test_other_sizes_are_refused(passages):
    with pytest.raises(ValueError, match="passages must be"):
        Corpus.from_texts(["one two"], passages=passages)


def test_counts_and_a_taken_column_are_refused(tmp_path):
    with pytest.raises(ValueError, match=r"source_doc.*Rename"):
        Corpus.from_texts(["one two"], metadata={"source_doc": [1]}, passages=1)
    (tmp_path / "a.ldac").write_text("1 0:1\n")
    with pytest.raises(ValueError, match="need texts"):
        Corpus.read(tmp_path / "a.ldac", passages=1)
