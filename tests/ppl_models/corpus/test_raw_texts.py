"""A corpus keeps its raw texts in memory, and no file gets them."""

import copy
import pickle

import pandas as pd

import ppl_models as zoo

TEXTS = ["Cats chase MICE!", "", "Dogs chase cats; SECRET 4711.", "Mice fear dogs."]


def test_texts_follow_their_documents():
    corpus = zoo.Corpus.from_texts(iter(TEXTS), ids=list("abcd"))
    assert corpus.texts.to_dict() == dict(zip("abcd", TEXTS, strict=True))
    parts = corpus[[3, 0]], *corpus.split(0.5), corpus.prune(min_df=2), corpus.with_vocabulary(["cats"])
    for part in parts:
        pd.testing.assert_series_equal(part.texts, corpus.texts.loc[part.ids])
    assert corpus.like(["New cats"]).texts.tolist() == ["New cats"]


def test_changing_the_series_leaves_the_corpus_alone():
    corpus = zoo.Corpus.from_texts(TEXTS)
    texts = corpus.texts
    texts.iloc[0] = "changed"
    assert corpus.texts.tolist() == TEXTS


def test_counts_and_tokens_have_no_texts():
    assert zoo.Corpus.from_counts([[1]]).texts is None
    assert zoo.Corpus.from_tokens([["a"]])[:1].texts is None


def test_no_file_holds_them(tmp_path):
    corpus = zoo.Corpus.from_texts(TEXTS)
    zoo.Unigram().fit(corpus).save(tmp_path / "fit.nc")
    assert b"4711" not in (tmp_path / "fit.nc").read_bytes()
    assert zoo.load(tmp_path / "fit.nc").corpus.texts is None
    assert b"4711" not in pickle.dumps(corpus)
    assert copy.copy(corpus).texts.tolist() == copy.deepcopy(corpus).texts.tolist() == TEXTS
    assert zoo.DiskCorpus.from_parts(corpus, tmp_path / "disk")[:].texts is None
