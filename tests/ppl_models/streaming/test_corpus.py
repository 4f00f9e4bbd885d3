import gzip
import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.streaming import store


def random_counts(seed, n_docs=150, n_words=40):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(0.5, (n_docs, n_words)) * (rng.random((n_docs, 1)) < 0.8)
    counts[-3:], counts[5, -1] = 0, 1
    return counts


def assert_same(disk, corpus):
    loaded = disk[:]
    assert loaded.vocabulary.tolist() == corpus.vocabulary.tolist()
    np.testing.assert_array_equal(loaded.counts.toarray(), corpus.counts.toarray())
    np.testing.assert_array_equal(disk.lengths, corpus.lengths)
    np.testing.assert_array_equal(disk.word_totals, corpus.counts.sum(axis=0))
    assert (len(disk), disk.n_tokens, disk.tokenizer) == (len(corpus), corpus.n_tokens, corpus.tokenizer)
    assert disk.ids.tolist() == corpus.ids.tolist() == [each for part in disk.parts() for each in part.ids]


@pytest.fixture
def disk(tmp_path):
    return zoo.DiskCorpus.from_parts([zoo.Corpus.from_counts(random_counts(0))], tmp_path / "a.corpus")


@pytest.mark.parametrize("seed", range(3))
def test_parts_cut_anywhere_come_back_with_their_labels(seed, tmp_path):
    rng, counts = np.random.default_rng(seed), random_counts(seed)
    metadata = pd.DataFrame({"year": rng.integers(1900, 2000, 150)}, [f"<b>{i}" for i in range(150)])
    corpus = zoo.Corpus.from_counts(counts, [f"w{i}" for i in range(40)], metadata=metadata)
    cuts = [0, 0, *np.sort(rng.integers(150, size=4)), 150]
    zoo.DiskCorpus.from_parts((corpus[a:b] for a, b in pairwise(cuts)), tmp_path / "c")
    disk, rows = pickle.loads(pickle.dumps(zoo.DiskCorpus(tmp_path / "c"))), rng.permutation(150)[:30]
    assert_same(disk, corpus)
    pd.testing.assert_frame_equal(disk.metadata, corpus.metadata)
    pd.testing.assert_frame_equal(disk[rows].metadata, corpus[rows].metadata)
    np.testing.assert_array_equal(disk[rows].counts.toarray(), counts[rows])
    assert len(disk[:0]) == 0


def test_parts_are_matched_by_word_and_numbered_on(tmp_path):
    parts = map(zoo.Corpus.from_tokens, [[["b", "c", "c"], []], [[]], [["a", "c"]]])
    expected = zoo.Corpus.from_counts([[1, 2, 0], [0, 0, 0], [0, 0, 0], [0, 1, 1]], ["b", "c", "a"])
    assert_same(zoo.DiskCorpus.from_parts(parts, tmp_path / "c"), expected)


@pytest.mark.parametrize(
    "options", [{}, {"min_df": 30, "max_df": 0.33, "max_words": 9, "stop_words": ["w3"]}]
)
def test_texts_and_lines_give_what_they_give_in_memory(options, tmp_path):
    texts = [" ".join(f"w{i} " * n for i, n in enumerate(row)) for row in random_counts(1)[:-3]] + ["w1"]
    expected = zoo.Corpus.from_texts(texts, **options)
    assert_same(zoo.DiskCorpus.from_texts(iter(texts), tmp_path / "c", **options), expected)
    (tmp_path / "a.txt").write_text("\n".join(texts))
    assert_same(zoo.DiskCorpus.from_file(tmp_path / "a.txt", tmp_path / "c", **options), expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "c"]
    series = pd.Series(texts, np.arange(len(texts))[::-1])
    assert_same(zoo.DiskCorpus.from_texts(series, tmp_path / "c"), zoo.Corpus.from_texts(series))


def lines_of(counts, format):
    if format == "uci":
        entries = [f"{doc + 1} {word + 1} {counts[doc, word]}" for doc, word in np.argwhere(counts)]
        return [*map(str, [*counts.shape, len(entries)]), *entries]
    pairs = [[f"{word}:{row[word]}" for word in np.flatnonzero(row)] for row in counts]
    return [" ".join([str(len(each)), *each]) for each in pairs]


@pytest.mark.parametrize("words", [None, [f"w{i}" for i in range(40)]])
@pytest.mark.parametrize("format", ["ldac", "uci"])
def test_files_of_counts_are_read_in_windows(format, words, tmp_path):
    counts, source = random_counts(2), tmp_path / "counts.gz"
    source.write_bytes(gzip.compress("\n".join(lines_of(counts, format)).encode()))
    disk = zoo.DiskCorpus.from_file(source, tmp_path / "c", words, format=format)
    assert_same(disk, zoo.Corpus.from_counts(counts, words))


@pytest.mark.parametrize(
    ("format", "at", "line", "message"),
    [
        ("ldac", 140, "1 3:-1", "line 141: found -1"),
        ("uci", 1500, "140 99 1", "line 1501: word id 99"),
        ("uci", 1500, "1 1 1", "line 1501: the documents are out of order"),
        ("uci", 2, "9999", "header promises 9,999"),
    ],
)
def test_a_fault_deep_in_a_file_names_its_line_and_spares_the_old_store(format, at, line, message, disk):
    lines, source = lines_of(random_counts(2), format), disk.path.with_name("source")
    lines[at] = line
    source.write_text("\n".join(lines))
    with pytest.raises(ValueError, match=message):
        zoo.DiskCorpus.from_file(source, disk.path, format=format)
    assert_same(disk, zoo.Corpus.from_counts(random_counts(0)))
    assert len(list(disk.path.parent.iterdir())) == 2
    with pytest.raises(ValueError, match="would replace"):
        zoo.DiskCorpus.from_file(source, source)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "no tokens"),
        (["a text"], "Part 0 is a str"),
        ([zoo.Corpus.from_counts([[1]], ids=["a"])] * 2, "ids repeat"),
        ([zoo.Corpus.from_counts([[1]]), zoo.Corpus.from_counts([[1]], ["a"])], "kind of words"),
        ([zoo.Corpus.from_counts([[1]]), zoo.Corpus.from_counts([[1]], metadata={"a": [1]})], "columns"),
    ],
)
def test_parts_that_do_not_make_a_corpus_are_refused(parts, message, tmp_path):
    with pytest.raises((TypeError, ValueError), match=message):
        zoo.DiskCorpus.from_parts(parts, tmp_path / "c")
    assert not list(tmp_path.iterdir())


def test_any_changed_byte_or_lost_end_is_named_as_damage(disk):
    whole, rng = disk.path.read_bytes(), np.random.default_rng(0)
    spoilt = [whole[:size] for size in (store.HEADER.size, len(whole) // 2, len(whole) - 1)]
    for at in [*rng.integers(store.HEADER.size, len(whole) - 16, 25), len(whole) - 20, len(whole) - 30]:
        spoilt.append(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
    for content in spoilt:
        disk.path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            zoo.DiskCorpus(disk.path)[:]


def test_a_newer_foreign_replaced_or_missing_store_is_named_as_such(disk):
    whole = disk.path.read_bytes()
    newer = store.HEADER.pack(store.MAGIC, 99) + whole[store.HEADER.size :]
    for content, message in [(newer, "has format 99"), (b"1 0:1", "not a DiskCorpus")]:
        disk.path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            zoo.DiskCorpus(disk.path)
    zoo.DiskCorpus.from_parts(zoo.Corpus.from_counts(random_counts(1)), disk.path)
    with pytest.raises(ValueError, match="written again"):
        disk[:1]
    disk.path.unlink()
    with pytest.raises(FileNotFoundError, match="is gone"):
        disk[:1]


@pytest.mark.parametrize(("suffix", "writer"), [("csv", "csv"), ("xlsx", "excel"), ("parquet", "parquet")])
def test_a_table_is_converted_as_corpus_reads_it(tmp_path, suffix, writer):
    table = pd.DataFrame({"id": ["a", "b"], "body": ["the cat sat", "a dog"], "year": [1990, 1991]})
    getattr(table, f"to_{writer}")(source := tmp_path / f"notes.{suffix}", index=False)
    options = {"text": "body", "ids": "id", "stop_words": "english"}
    disk = zoo.DiskCorpus.from_file(source, tmp_path / "c", **options)
    assert_same(disk, zoo.Corpus.read(source, **options))
    assert disk.metadata["year"].to_dict() == {"a": 1990, "b": 1991}
