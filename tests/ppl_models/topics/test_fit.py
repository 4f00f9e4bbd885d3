import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.topics.coherence import npmi_coherence

TEXTS = {
    "pets": "cat dog cat dog dog cat",
    "empty": "",
    "food": "rice bean bean rice " * 9,
    "sky": "sun moon moon sun sun moon " * 3,
}


@pytest.fixture(scope="module")
def corpus():
    return zoo.Corpus.from_texts(pd.Series(TEXTS), metadata={"year": [1, 2, 3, 4]})


@pytest.fixture(
    scope="module", params=[zoo.Gibbs(100, 100, 1), zoo.SVI(), zoo.NUTS(200, 100)], ids=lambda m: m.name
)
def fit(request, corpus):
    return zoo.LDA(3, alpha=0.1, eta=0.1).fit(corpus, request.param, seed=0)


def test_every_method_gives_one_layout(fit):
    tree = fit.idata
    assert {"posterior", "sample_stats", "observed_data", "posterior_mean", "traces", "chains"} <= set(
        tree.children
    )
    assert {name: table.dims for name, table in tree["posterior"].data_vars.items()} == {
        "mean_length": ("chain", "draw"),
        "topic_words": ("chain", "draw", "topic", "word"),
        "doc_topics": ("chain", "draw", "doc", "topic"),
    }
    assert tree["posterior"]["doc"].values.tolist() == list(TEXTS)
    assert tree["posterior"]["word"].values.tolist() == ["bean", "cat", "dog", "moon", "rice", "sun"]
    assert {"method", "options", "priors", "seed", "versions", "seconds"} <= set(tree.attrs)


def test_a_topic_has_one_number_everywhere_and_the_largest_is_first(fit):
    assert [set(words) for words in fit.top_words(2).to_numpy()] == [
        {"bean", "rice"},
        {"moon", "sun"},
        {"cat", "dog"},
    ]
    assert fit.summary()["share"].to_numpy() == pytest.approx([0.6, 0.3, 0.1], abs=0.03)
    assert fit.summary()["stability"].min() > 0.95
    assert fit.doc_topics.drop("empty").idxmax().tolist() == ["food", "sky", "pets"]
    assert (
        fit.idata["posterior"]["topic_words"].mean("draw").sel(word="cat").argmax("topic").values.tolist()
        == [2] * 4
    )
    assert fit.transform(["bean", "sun", "cat"]).idxmax(axis=1).tolist() == [0, 1, 2]
    assert fit.typical_documents(1, n=1).reset_index().iloc[0][["doc", "year"]].tolist() == ["sky", 4]
    assert fit.assignments("pets")[["word", "topic"]].to_numpy().tolist() == [
        [w, 2] for w in TEXTS["pets"].split()
    ]
    assert fit.assignments().groupby("doc")["topic"].mean().to_dict() == {"food": 0, "sky": 1, "pets": 2}
    assert (fit.draw_assignments()[..., :6] == 2).mean() > 0.9


def test_empty_and_unknown_documents_hold_the_prior_mean(fit):
    shares = fit.transform(["zebra yak", "", "cat zebra"])
    assert shares.attrs["unknown_tokens"] == 3
    np.testing.assert_allclose(shares[:2], 1 / 3)
    np.testing.assert_allclose(fit.transform("zebra"), 1 / 3)
    np.testing.assert_allclose(
        fit.doc_topics.loc["empty"], 1 / 3, atol=0.15 if fit.idata.attrs["method"] == "nuts" else 1e-6
    )
    assert fit.assignments("empty").empty


def test_transform_ignores_the_batch_and_the_order_of_columns(fit):
    counts = pd.DataFrame([[3, 1, 0], [1, 1, 4]], index=["x", "y"], columns=["sun", "cat", "bean"])
    batch = fit.transform(counts)
    assert batch.index.tolist() == ["x", "y"]
    assert batch.equals(fit.transform(counts.iloc[:, ::-1]))
    assert batch[1:].equals(fit.transform(counts[1:]))
    assert fit.perplexity(counts) == fit.perplexity(counts.iloc[:, ::-1])


def test_log_likelihood_is_each_tokens_probability(fit):
    posterior, (doc, word) = fit.idata["posterior"], fit.corpus.tokens()
    expected = np.log(posterior["doc_topics"].values @ posterior["topic_words"].values)[:, :, doc, word]
    np.testing.assert_allclose(fit.log_likelihood(), expected, atol=1e-5)
    with pytest.raises(ValueError, match="the budget is memory=100"):
        fit.log_likelihood(memory=100)


@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
@pytest.mark.parametrize("chains", [1, 2])
def test_arviz_takes_the_result(chains):
    fit = zoo.LDA(2, 1.0, 1.0).fit(zoo.datasets.bars(6, 20), zoo.Gibbs(50, 300, 1), chains=chains, seed=0)
    fit.log_likelihood()
    assert len(az.summary(fit.idata)) == 1 + 2 * 25 + 6 * 2
    assert az.rhat(fit.idata)["topic_words"].shape == (2, 25)
    assert -1.2 < az.loo(fit.idata).elpd / fit.corpus.n_tokens / np.log(25) < -0.8
    plt.switch_backend("agg")
    assert az.plot_trace(fit.idata, var_names=["mean_length"]).viz["figure"].item().axes
    plt.close("all")


def test_uniform_topics_have_the_perplexity_of_the_vocabularys_size():
    fit = zoo.LDA(3).fit(zoo.datasets.bars(20), zoo.Gibbs(1, 1, 1), seed=0)
    fit.idata["posterior_mean"]["topic_words"].values[:] = 1 / 25
    assert fit.perplexity(zoo.datasets.bars(20, seed=1)) == pytest.approx(25, rel=1e-12)


def test_perplexity_of_the_bars_falls_until_ten_topics():
    train, test = zoo.datasets.bars(600).split(0.3)
    two, five, ten, twenty = (
        zoo.LDA(k, 10 / k).fit(train, zoo.Gibbs(300, 10, 10), chains=2, seed=0).perplexity(test)
        for k in (2, 5, 10, 20)
    )
    assert two > five + 0.5 > ten + 1
    assert twenty == pytest.approx(ten, rel=0.01)


def test_scored_tokens_take_no_part_in_their_documents_shares():
    """A lone token says everything about its document, so any leak would lower the perplexity below 2."""
    fit = zoo.LDA(2, 0.01, 0.001).fit(zoo.Corpus.from_counts(500 * np.eye(2, 3), list("abc")), "svi", seed=0)
    score = fit.perplexity([["a"], ["b"]] * 50 + [["c", "d"]])
    assert score == pytest.approx(2, rel=1e-3)
    assert 35 < score.scored < 65
    assert score.unknown == 2
    with pytest.raises(ValueError, match="No token is left to score"):
        fit.perplexity([["d"]])


def test_npmi_of_pairs_that_always_or_never_meet():
    counts = zoo.Corpus.from_tokens(
        [list("ab"), list("ab"), list("cd"), list("cd"), []], vocabulary=list("abcde")
    ).counts
    assert npmi_coherence(counts, np.array([[0, 1], [0, 2], [0, 4]])) == pytest.approx([1, -1, -1])
    counts = zoo.Corpus.from_tokens([list("ab"), list("ac"), list("bc"), list("ab")]).counts
    assert npmi_coherence(counts, np.array([[0, 1]])) == pytest.approx(np.log(0.5 / 0.75**2) / -np.log(0.5))


def test_coherence_uses_the_reference_given(fit):
    assert fit.coherence(n_words=2).tolist() == pytest.approx([1, 1, 1])
    assert fit.coherence(["bean rice", "sun", "moon"], n_words=2).tolist() == pytest.approx([1, -1, -1])


def test_folding_in_a_part_at_a_time_changes_nothing(monkeypatch):
    corpus = zoo.datasets.bars(40)
    fit = zoo.LDA(3).fit(corpus, zoo.SVI(draws=1), chains=1, seed=0)
    whole = fit.transform(corpus)
    monkeypatch.setattr("inference.prediction.folding.FOLD_IN_PART", 1000)
    assert fit.transform(corpus).equals(whole)
