"""A disk corpus and checkpoints that release 0.1.0 wrote still open and carry on.

The Markov chains were killed at step 12 of 16, of which 8 are warm-up. These files are never written again.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo

FOLDER = Path(__file__).with_name("released-0.1.0")


@pytest.fixture
def disk():
    return zoo.DiskCorpus(FOLDER / "disk.corpus")


@pytest.fixture
def corpus(disk):
    texts = ["Café prices rose, and tea prices fell", "", "Tea at the café after the match"]
    return zoo.Corpus.from_texts(texts, stop_words=["the", "and"], ids=list("xyz"))


def test_a_disk_corpus_opens_whole(disk, corpus):
    assert disk.vocabulary.equals(corpus.vocabulary)
    assert disk.ids.equals(corpus.ids)
    np.testing.assert_array_equal(disk[:].counts.toarray(), corpus.counts.toarray())
    assert disk.tokenizer("The Café and tea") == ["café", "tea"]
    assert disk.metadata["kind"].cat.codes.tolist() == [1, -1, 0]
    assert disk.metadata["when"]["z"] == pd.Timestamp("2021-06-01", tz="Europe/Paris")
    assert disk.metadata["authors"].tolist() == [["a", "b"], ["a"], []]


@pytest.mark.parametrize(
    ("name", "model", "method", "steps"),
    [
        ("gibbs", zoo.LDA(2), zoo.Gibbs(8, 8, 1), 8),
        ("nuts", zoo.Unigram(), zoo.NUTS(8, 8), 8),
        ("streamed", zoo.LDA(2), zoo.SVI(draws=2), None),
    ],
)
def test_a_checkpoint_carries_on(name, model, method, steps, disk, corpus, tmp_path):
    folder = shutil.copytree(FOLDER / f"{name}-checkpoint", tmp_path / "run")
    objective = "lp" if steps else "elbo"
    with np.load(folder / "chain-0.npz") as saved:
        before = saved[f"traces.{objective}"]
    fit = model.fit(corpus if steps else disk, method, chains=1, checkpoint=folder)
    trace = fit.idata["traces"][objective].values[0]
    assert (fit.idata.attrs["seed"], len(trace)) == (5, steps or len(before))
    np.testing.assert_array_equal(trace[: len(before)], before)
