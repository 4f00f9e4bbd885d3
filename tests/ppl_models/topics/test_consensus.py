import gc
import weakref

import arviz as az
import numpy as np
import pytest

import ppl_models as zoo
from inference.results import across_modes, recurring_labels
from inference.running import runs
from tests.ppl_models.keeping import assert_kept

QUIET = {"seed": 0, "progress": False}
BLOCKS = np.kron(np.eye(8), np.ones(5)) + 0.01
MODES = [
    [[0], [1], [2], [3], [4]],
    [[1], [0], [3], [2], [5]],
    [[0], [1], [2, 3], [6], [7]],
    [[2], [3], [1], [0], [0]],
]
"""Each chain's topics, as blocks of words. The last chain has two halves of the first block."""


def counts_of_modes():
    counts = np.array([[BLOCKS[topic].sum(axis=0) for topic in chain] for chain in MODES])
    counts[3, 3, :2] = counts[3, 4, 2:5] = 0.01
    return counts


@pytest.fixture(scope="module")
def bars():
    return zoo.LDA(10, alpha=1.0).fit(zoo.datasets.bars(300), zoo.Gibbs(300, 40, 5), **QUIET)


@pytest.fixture(scope="module")
def in_modes():
    """A fit whose chains are given those topics."""
    corpus = zoo.Corpus.from_counts(np.random.default_rng(0).poisson(2, (12, 40)))
    fit, counts = zoo.LDA(5).fit(corpus, zoo.Gibbs(5, 30, 1), **QUIET), counts_of_modes()
    sizes = counts.sum(axis=2, keepdims=True)
    for group, lead in (("posterior_mean", ()), ("posterior", (None,))):
        fit.idata[group]["topic_words"].values[...] = (counts / sizes)[:, *lead]
        fit.idata[group]["doc_topics"].values[...] = (sizes / sizes.sum(1, keepdims=True)).mT[:, *lead]
    fit.idata["posterior"]["topic_words"].values[:, 0] *= 1.001
    return fit


def test_splits_and_merges_are_told_apart(in_modes):
    consensus = in_modes.consensus()
    block = consensus.topics.to_numpy().argmax(axis=1)[:4] // 5
    assert consensus.sources().set_axis(block).sort_index().to_numpy().tolist() == [
        ["0", "1", "0", "split: 3 + 4"],
        ["1", "0", "1", "2"],
        ["2", "3", "merged", "0"],
        ["3", "2", "merged", "1"],
    ]
    assert consensus.summary()["support"].tolist() == [*np.where(block < 2, 1, 0.75), 0]
    assert consensus.topics.iloc[-1, 20:].sum() > 0.7
    sentence = "4 topics recur in most of the 4 chains, which have 5 each"
    assert sentence in str(consensus.diagnose()) == str(zoo.diagnose(consensus.idata))


@pytest.mark.parametrize("seed", range(5))
def test_what_recurs_does_not_depend_on_any_numbering(seed):
    rng, counts = np.random.default_rng(seed), counts_of_modes()
    shuffled = np.array([rng.permutation(chain) for chain in rng.permutation(counts)])
    found = recurring_labels(shuffled)
    assert sorted((len(each.members), len(each.merged_in)) for each in found) == [
        (3, 1),
        (3, 1),
        (4, 0),
        (4, 0),
    ]
    used = [(chain, label) for each in found for chain, own in each.members.items() for label in own]
    assert len(used) == len(set(used))


def test_draws_across_modes_vary_as_one_more_chain_would():
    rng = np.random.default_rng(0)
    means = rng.normal(0.3, 0.02, (4, 3000)) ** 2
    drawn = across_modes(np.tile(means[0], (400, 1)), means, means.mean(axis=0), rng)
    assert np.sqrt(drawn).var(axis=0).mean() == pytest.approx(0.02**2 * (1 + 1 / 4), rel=0.1)


def test_intervals_widen_only_where_the_chains_disagree(in_modes, bars):
    assert in_modes.word_intervals(1).eval("upper - lower").max() > 0.1
    assert in_modes.chain(0).word_intervals().eval("upper - lower").max() < 0.01
    together, alone = (each.word_intervals(5).eval("upper - lower").mean() for each in (bars, bars.chain(0)))
    assert 0.9 < together / alone < 1.4


def test_the_consensus_of_chains_that_agree_is_their_fit(bars, tmp_path):
    consensus, new = bars.consensus(), zoo.datasets.bars(30, seed=1)
    assert consensus.summary()["support"].tolist() == [1] * 10
    order = (consensus.topics.to_numpy() @ bars.topics.to_numpy().T).argmax(axis=1)
    np.testing.assert_allclose(consensus.topics, bars.topics.iloc[order], atol=0.02)
    np.testing.assert_allclose(consensus.transform(new), bars.transform(new)[order], atol=0.03)
    assert consensus.perplexity(new) == pytest.approx(bars.perplexity(new), rel=0.01)
    assert "consensus of 4 chains" in repr(consensus)
    assert "support" in consensus._repr_html_()
    assert len(az.summary(consensus.idata, var_names=["topic_words"], kind="stats")) == 250
    assert len(zoo.plots.top_words(consensus).axes) == 10
    consensus.save(tmp_path / "consensus.nc")
    assert zoo.load(tmp_path / "consensus.nc").sources().equals(consensus.sources())
    with pytest.raises(TypeError, match="no chains of its own"):
        consensus.extend(1)


@pytest.mark.parametrize(
    ("model", "method"), [(zoo.MixtureOfUnigrams(2), "gibbs"), (zoo.PLSA(2), "em"), (zoo.LDA(2), "svi")]
)
def test_any_topic_fit_has_one(model, method, tmp_path):
    corpus = zoo.Corpus.from_tokens([["a", "b"] * 8, ["c", "d"] * 6] * 10)
    consensus = model.fit(corpus, method, **QUIET).consensus()
    assert [sorted(words) for words in consensus.top_words(2).to_numpy()] == [["a", "b"], ["c", "d"]]
    assert consensus.transform([["c", "d"] * 20]).iloc[0, 1] > 0.9
    assert_kept(consensus, tmp_path)


def test_a_chain_shares_its_fits_draws(bars):
    whole, own = (each.idata["posterior"]["topic_words"].values for each in (bars, bars.chain(2)))
    assert np.shares_memory(whole, own)
    np.testing.assert_array_equal(own, whole[2:3])


def test_a_large_fit_first_frees_the_fits_that_were_dropped(monkeypatch):
    monkeypatch.setattr(runs, "LEAST_BYTES_TO_TRIM_FOR", 0)
    arguments = zoo.datasets.bars(10), zoo.Gibbs(2, 2)
    gc.disable()
    try:
        dropped = weakref.ref(zoo.LDA(2).fit(*arguments, **QUIET).idata)
        zoo.LDA(2).fit(*arguments, **QUIET)
        assert dropped() is None
    finally:
        gc.enable()


def test_one_chain_has_none(bars):
    with pytest.raises(ValueError, match="several chains"):
        bars.chain(0).consensus()
