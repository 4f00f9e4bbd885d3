"""Texts in folders, lines, tables and JSON Lines, and the limits that every reader shares."""

import gzip
import json
import os
import tracemalloc

import pandas as pd
import pytest

from ppl_models import text_files
from ppl_models.corpus import Corpus, Tokenizer, files, json_lines, lines
from tests.ppl_models.corpus.helpers import words_of

WORDS = [["café", "au", "lait"], [], ["жди", "hi", "to", "you"], ["na"]]
SAMPLES = {
    "a.txt": 'Cafe\u0301 au lait\n\nЖди "hi", to\u2028you\nNA\n',
    "a.csv": 'n,text\n1,Cafe\u0301 au lait\n2,\n3,"Жди ""hi"",\nto you"\n4,NA\n',
    "a.tsv": 'n\tText\n1\tCafe\u0301 au lait\n2\t\n3\tЖди "hi", to you\n4\tNA\n',
    "a.jsonl": '{"text": "Cafe\\u0301 au lait"}\n{"text": null}\n\n{"text": "Жди hi\\nto you"}\n"NA"\n',
}


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_gives_the_same_words_however_it_was_saved(write, name):
    text = SAMPLES[name]
    assert words_of(Corpus.read(write(name, text))) == WORDS
    assert words_of(Corpus.read(write(name.upper() + ".gz", text.rstrip()))) == WORDS
    assert words_of(Corpus.read(write(name, (text + "\n\n").replace("\n", "\r\n"), "utf-8-sig"))) == WORDS
    assert words_of(Corpus.read(write(name, text, "utf-16"), encoding="utf-16")) == WORDS
    with pytest.raises(ValueError, match=r"not utf-8 text.*encoding="):
        Corpus.read(write(name, text, "utf-16"))


@pytest.mark.parametrize("first", ["1984", "0", "2 10:30 meetings"])
def test_texts_may_begin_like_counts(write, first):
    assert words_of(Corpus.read(write("a.txt", f"{first}\nbig brother\n")))[1] == ["big", "brother"]


def test_a_table_gives_ids_and_metadata(write):
    path = write("a.txt", "Reviews\n\nid;re\u0301sume\u0301;score;area\n007;aa bb;1,5;NA\n8;cc;2;EU\n")
    corpus = Corpus.read(path, text="résumé", ids="id", metadata={"more": [1, 2]})
    assert corpus.metadata.to_dict("index") == {
        "007": {"score": 1.5, "area": "NA", "more": 1},
        "8": {"score": 2.0, "area": "EU", "more": 2},
    }
    assert Corpus.read(write("a.csv", "id,text\n9, aa\n 4,bb\n"), ids="id").ids.tolist() == [9, 4]


def test_the_only_column_of_sentences_is_the_text(write):
    corpus = Corpus.read(write("a.csv", "by,body\nAnn Lee,one two three\nBo,four five six\n"))
    assert (corpus.text_column, corpus.metadata["by"].tolist()) == ("body", ["Ann Lee", "Bo"])


def test_commas_in_a_lone_column_of_texts_are_not_delimiters(write):
    corpus = Corpus.read(write("a.csv", "text\nWell, it was dark\nYes, it was\n"))
    assert words_of(corpus) == [["well", "it", "was", "dark"], ["yes", "it", "was"]]


def test_json_labels_are_composed(write):
    path = write("a.jsonl", '{"text": "aa", "by": "Zoe\u0308"}\n{"text": "bb", "by": "Zo\u00eb"}')
    assert Corpus.read(path).metadata["by"].tolist() == ["Zo\u00eb"] * 2


def test_a_pile_of_accents_is_sorted_in_short_runs():
    runs = text_files.composed("x" + "\u0301\u0323" * 3200).split("\u034f")
    assert runs[1:-1] == ["\u0323" * 32 + "\u0301" * 32] * 99


def test_a_very_long_cell(write):
    assert Corpus.read(write("a.csv", 'n,text\n1,"' + "word,\n" * 50_000 + '"\n')).n_tokens == 50_000


def test_a_table_with_no_header_takes_names(write):
    corpus = Corpus.read(write("a.tsv", "ham\taa bb\nspam\tcc\n"), names=["label", "text"])
    assert corpus.metadata["label"].tolist() == ["ham", "spam"]


def test_json_values_keep_their_types(write):
    records = [
        {"id": "x", "body": "aa", "n": 2**62 + 1, "by": [" p", "q"]},
        {"id": "y", "body": "bb", "by": "p"},
    ]
    corpus = Corpus.read(write("dump", "\n".join(map(json.dumps, records))), text="body", ids="id")
    assert corpus.metadata.to_dict("index") == {
        "x": {"n": 2**62 + 1, "by": ["p", "q"]},
        "y": {"n": None, "by": "p"},
    }


def test_a_folder(write, tmp_path):
    for name in (".DS_Store", "Thumbs.db", "~$b.docx", "b.txt~", ".git/config", "__MACOSX/b.txt"):
        write(name, "\0junk")
    write("b.txt", "bb\r\ncc", "utf-8-sig")
    write("news/e\u0301te\u0301.txt.gz", "dd")
    write("a", "")
    corpus = Corpus.read(tmp_path)
    assert corpus.ids.tolist() == ["a", "b.txt", "news/été.txt.gz"]
    assert words_of(corpus) == [[], ["bb", "cc"], ["dd"]]
    assert corpus.metadata["folder"].fillna("").tolist() == ["", "", "news"]
    assert Corpus.read(tmp_path / "news").metadata.empty


def test_faults_in_a_folder_name_the_file(write, tmp_path):
    with pytest.raises(ValueError, match="holds no files"):
        Corpus.read(tmp_path)
    write("labels.csv", "aa,bb")
    with pytest.raises(ValueError, match=r"'labels\.csv', which looks like a table"):
        Corpus.read(tmp_path)
    write("old.txt", "café", "cp1252")
    with pytest.raises(ValueError, match=r"old\.txt is not utf-8"):
        Corpus.read(tmp_path, format="folder")
    (tmp_path / "again").symlink_to(tmp_path)
    with pytest.raises(ValueError, match="one folder, by way of a link"):
        Corpus.read(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "options", "cause"),
    [
        ("a.csv", "doc,cat,dog\nfirst,1,2\n", {}, "Pass text= .*'doc', 'cat', 'dog'"),
        ("a.csv", "It was a dark night\nThe rain fell hard\n", {}, "looks like a document"),
        ("a.csv", "n,body\n1,aa\n", {"text": "txt"}, "'txt'.*'body'"),
        ("a.tsv", "n,text\n1,one two three\n", {}, "only column is 'n,text'. Pass the delimiter="),
        ("a.csv", "n,text\n", {}, "no documents"),
        ("a.csv", "n,text\n1,aa\n1,bb\n", {"ids": "n"}, "1 repeats"),
        ("a.jsonl", '{"text": "aa"}\n{"txt": "bb"}', {}, "line 2: the object has no 'text'"),
        ("a.jsonl", '{"text": ["aa"]}', {}, "line 1: 'text' must be a string"),
        ("a.jsonl", '{"text": "aa"}\n{"text": "b', {}, "line 2: bad JSON"),
        ("a.json", '[{"text": "aa"}]', {}, "line 1: expected an object.*read_json"),
        ("a.jsonl", '{"a": ' + "[" * 100 + "]" * 100 + "}", {}, "limit of 100 levels"),
        ("a.jsonl", "[" * 100_000, {}, "limit of 100 levels"),
        ("a.txt", "aa", {"format": "lines", "text": "body"}, "names a column"),
        ("a.txt", "aa", {"format": "xml"}, "format must be one of"),
        ("a.txt", "aa", {"format": "folder"}, "not a folder"),
        ("a.txt", "aa", {"encoding": "ansi-ish"}, "encoding must be"),
        ("a.txt", "aa", {"min_count": 2}, "takes no min_count="),
        ("a.txt", "aa\nb\0b\0", {}, "line 2: .*NUL.*utf-16"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_errors_name_the_cause(write, name, text, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Corpus.read(write(name, text), **options)


def test_new_files_are_read_as_the_old_were(write):
    old = Corpus.read(write("a.csv", "n,body\n1,A b\n"), text="body", tokenizer=Tokenizer(min_length=1))
    new = write("b.csv", "text,body\nother,B c\n")
    assert words_of(old.like(new)) == words_of(Corpus.read(new, like=old)) == [["b", "c"]]
    assert words_of(old.like(pd.DataFrame({"text": ["other"], "body": ["B c"]}))) == [["b", "c"]]
    assert words_of(Corpus.read(new, ["c"], text="body", tokenizer=old.tokenizer)) == [["c"]]


@pytest.mark.parametrize("name", ["a.txt.gz", "a.csv.gz", "a.jsonl.gz", "a.ldac.gz", "folder"])
def test_a_gzip_bomb_is_refused_before_it_takes_memory(tmp_path, name):
    megabyte = gzip.compress((b"a" * 1023 + b"\n") * 1024)
    if name == "folder":  # No one file is past the limit.
        (tmp_path / name).mkdir()
        for part in range(20):
            (tmp_path / name / f"{part}.gz").write_bytes(megabyte * 20)
    else:
        (tmp_path / name).write_bytes(megabyte * 400)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="100 times its compressed size"):
            Corpus.read(tmp_path / name)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_line_is_measured_across_chunks(write, monkeypatch):
    monkeypatch.setattr(text_files, "_CHUNK", 4)
    monkeypatch.setattr(text_files, "MAX_LINE", 10)
    assert text_files.survey([write("a", "a\nb\n" + "c" * 10 + "\nd"), write("b", "e\n")], "utf-8") == 5
    with pytest.raises(ValueError, match="line 3: the limit for a line is 10"):
        Corpus.read(write("a", "a\nb\n" + "c" * 11 + "\nd"))


def test_limits_on_documents_and_cells(write, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCS", 2)
    monkeypatch.setattr(json_lines, "MOST_CELLS", 8)
    with pytest.raises(ValueError, match="line 3: a corpus holds at most 2 documents"):
        Corpus.read(write("a.txt", "aa\nbb\ncc"))
    with pytest.raises(ValueError, match=r"line 3: 3 fields .* 8 cells"):
        Corpus.read(write("a.jsonl", '{"a": 1}\n{"b": 1}\n{"c": 1}'))
    with pytest.raises(ValueError, match="line 1: 3 fields in 3 objects"):
        Corpus.read(write("a.jsonl", '{"a": 1, "b": 1, "c": 1}\n\nnot parsed\nnor this'))


def test_a_size_or_a_header_past_a_limit_is_refused_before_the_rest_is_read(write, tmp_path):
    write("folder/a", "\0")
    os.truncate(write("folder/b", ""), text_files.MAX_LINE + 1)
    with pytest.raises(ValueError, match="b has 134,217,729 bytes"):
        Corpus.read(tmp_path / "folder")
    with pytest.raises(ValueError, match=r"line 3: .*at most 2,147,483,647 entries"):
        Corpus.read(write("docword.txt", "2\n2\n3000000000\n" + "1 1 1\n" * 20_000 + "\0"))
    with pytest.raises(ValueError, match="tokens, not 3,000,000,000"):
        Corpus.from_tokens([range(10**9)] * 3)


@pytest.mark.parametrize("start", range(1, 12))
def test_the_start_of_a_file_joins_the_rest(write, start, monkeypatch):
    monkeypatch.setattr(lines, "START", start)
    assert words_of(Corpus.read(write("a.txt", "aa\r\n\nbb cc\ndd"))) == [["aa"], [], ["bb", "cc"], ["dd"]]
    with pytest.raises(ValueError, match=r"line 3: .*NUL"):
        Corpus.read(write("a.txt", "aa\nbb\nc\0"))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_and_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(ValueError, match="a pipe"):
        Corpus.read(tmp_path / "pipe")


def test_the_federalist_papers(shared_data):
    path = shared_data / "text" / "federalist.jsonl.gz"
    table, corpus = pd.read_json(path, lines=True), Corpus.read(path)
    assert words_of(corpus) == words_of(Corpus.from_texts(table["text"]))
    assert corpus.metadata["author"].tolist() == table["author"].tolist()


def test_a_row_of_totals_is_no_document(write):
    path = write("a.csv", "id,text,likes\na,one two,3\nb,three,4\nTotal,,7\n")
    with pytest.raises(ValueError, match="Line 4 looks like a row of totals"):
        Corpus.read(path)
    assert len(Corpus.read(path, keep="Total")) == 3


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet", "a.arff", "r.csv"])
def test_every_kind_of_table_holds_documents(write, name):
    table = pd.DataFrame(
        {"id": [7, 8, 9], "body": ["one two three", None, "four\nfive six"], "by": ["NA", "b", None]}
    )
    path = write(name, '"id","body","by"\n7,"one two three","NA"\n8,NA,"b"\n9,"four\nfive six",NA\n')
    if name == "a.arff":
        header = "@relation r\n@attribute id numeric\n@attribute body string\n@attribute by {NA,b}\n@data\n"
        write(name, header + "7,'one two three',NA\n8,?,b\n9,'four\\nfive six',?\n")
    elif name != "r.csv":
        (table.to_excel if name == "a.xlsx" else table.to_parquet)(path, index=False)
    corpus = Corpus.read(path, ids="id")
    assert words_of(corpus) == [["one", "two", "three"], [], ["four", "five", "six"]]
    assert corpus.metadata["by"].dropna().to_dict() == {7: "NA", 8: "b"}


def test_a_header_with_the_usual_column_shows_a_table(write):
    old = Corpus.read(path := write("a.txt", "kind\tbody\nham\taa bb\n"), text="body")
    assert words_of(old.like(path)) == [["aa", "bb"]]
