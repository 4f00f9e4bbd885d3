"""What is particular to each model, and the special cases in which two agree."""

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from inference.prediction.left_to_right import document_log_likelihood
from ppl_models.topics.reading import Reader
from tests.exact import assert_agrees, log_beta
from tests.zoo import TINY

BARS = zoo.datasets.bars(60, 40)
THEMES = pd.DataFrame(np.kron(np.eye(3), np.full(4, 0.25)), columns=list("abcdefghijkl"))


def evidence(model, corpus=TINY):
    return float(model.fit(corpus, zoo.Exact(1), chains=1).idata["chains"]["score"][0])


def test_one_topic_is_the_unigram():
    unigram = zoo.Unigram(0.3).fit(BARS, seed=0)
    counts = BARS.counts.sum(axis=0) + 0.3
    np.testing.assert_allclose(unigram.topics.iloc[0], counts / counts.sum(), rtol=1e-6)
    for model in (zoo.LDA(1, eta=0.3), zoo.MixtureOfUnigrams(1, eta=0.3)):
        assert model.fit(BARS, zoo.Gibbs(1, 2, 1), seed=0).perplexity(BARS) == pytest.approx(
            unigram.perplexity(BARS)
        )
        assert evidence(model, BARS) == pytest.approx(evidence(zoo.Unigram(0.3), BARS))


def test_the_two_forms_of_plsa_are_one_model():
    assert evidence(zoo.PLSA(3)) == pytest.approx(evidence(zoo.PLSA(3, symmetric=True)))
    corpus = zoo.LDA(3).simulate(40, topics=THEMES, mean_length=30, seed=0).corpus
    joints = []
    for symmetric in (False, True):
        u, s, v = zoo.PLSA(3, symmetric).fit(corpus, zoo.EM("ml", tolerance=1e-12), seed=0).usv()
        np.testing.assert_allclose([*u.sum(), s.sum(), *v.sum()], 1, rtol=1e-6)
        joints.append(u * s @ v.T)
    np.testing.assert_allclose(*joints, atol=1e-5)
    np.testing.assert_allclose(joints[0].sum(axis=1), corpus.lengths / corpus.n_tokens, rtol=1e-4)


def test_bayesian_plsa_is_lda_with_flat_priors():
    plsa, lda = (
        model.fit(BARS, zoo.Gibbs(10, 5, 1), chains=1, seed=0) for model in (zoo.PLSA(4), zoo.LDA(4, 1, 1))
    )
    np.testing.assert_allclose(plsa.topics, lda.topics)
    assert plsa.perplexity(BARS) == pytest.approx(lda.perplexity(BARS))


@pytest.mark.parametrize("estimate", ["ml", "map"])
@pytest.mark.parametrize(
    ("model", "method"),
    [
        (zoo.PLSA(6), zoo.EM),
        (zoo.PLSA(6, symmetric=True), zoo.EM),
        (zoo.MixtureOfUnigrams(6), zoo.EM),
        (zoo.LDA(6, "learn"), zoo.VariationalEM),
    ],
)
def test_untempered_em_never_lowers_its_objective(model, method, estimate):
    tree = model.fit(BARS, method(estimate, max_epochs=60, tolerance=0), seed=0).idata
    trace = tree["traces"][tree.attrs["objective"]].values
    rounding = 1e-12 if method is zoo.EM else 1e-6
    assert np.all(np.diff(trace) >= rounding * trace[:, 1:])
    assert np.all(trace[:, -1] > trace[:, 0])


def test_tempering_cures_plsas_overfitting():
    train, test = zoo.LDA(10, 0.2, 0.05).simulate(200, 600, 40, seed=0).corpus.split(0.3)
    plain, tempered = (zoo.PLSA(30).fit(train, method, chains=1, seed=0) for method in (zoo.EM("ml"), None))
    assert tempered.perplexity(test) < 0.97 * plain.perplexity(test)
    assert tempered.idata["chains"]["score"] < plain.idata["chains"]["score"]


@pytest.mark.parametrize("method", ["variational_em", "cvb0", "em", zoo.SVI(engine="numpyro", draws=5)])
def test_other_methods_recover_disjoint_topics(method):
    corpus = zoo.LDA(3, 0.3).simulate(100, topics=THEMES, mean_length=40, seed=0).corpus
    found = zoo.LDA(3, 0.3).fit(corpus, method, chains=2, seed=0).topics.to_numpy()
    assert np.abs(found[:, None] - THEMES.to_numpy()).sum(axis=-1).min(axis=0).max() < 0.15


def test_laplace_has_the_curvature_of_the_softmax_basis():
    """For a Beta(a, b), the logit's mode is log(a / b) and its variance there is 1 / a + 1 / b."""
    fit = zoo.Unigram(1.0).fit(zoo.Corpus.from_counts([[29, 9]]), zoo.Laplace(4000), chains=1, seed=0)
    logit = -np.diff(np.log(fit.idata["posterior"]["topic_words"].values[:, :, 0]))
    assert_agrees(logit, np.log(3))
    assert_agrees((logit - np.log(3)) ** 2, 1 / 30 + 1 / 10)


@pytest.mark.parametrize(
    ("method", "message"), [("laplace", "at most 3,000 parameters"), ("exact", "joint values")]
)
def test_methods_for_small_problems_refuse_large_ones(method, message):
    with pytest.raises(ValueError, match=message):
        zoo.LDA(40).fit(BARS, method)


def test_a_mixture_weighs_long_documents_without_underflow():
    values = {"topic_weights": np.array([0.5, 0.5]), "topic_words": np.array([[0.9, 0.1], [0.1, 0.9]])}
    shares = (
        Reader(zoo.MixtureOfUnigrams(2), zoo.Corpus.from_counts([[401, 399]])).fitted.given(values).shares
    )
    assert shares[0, 0] == pytest.approx(81 / 82)


def test_a_mixture_finds_its_clusters_and_gives_a_document_one_topic():
    truth = zoo.MixtureOfUnigrams(3, alpha=20).simulate(90, topics=THEMES, mean_length=12, seed=0)
    fit = zoo.MixtureOfUnigrams(3).fit(truth.corpus, zoo.Gibbs(50, 10, 1), seed=0)
    assert (pd.crosstab(fit.doc_topics.idxmax(axis=1), truth.values["z"]) > 0).sum().tolist() == [1, 1, 1]
    assert fit.assignments().groupby("doc")["topic"].nunique().max() == 1
    assert fit.draw_assignments().dims == fit.log_likelihood().dims == ("chain", "draw", "doc")


@pytest.mark.parametrize("max_topics", [10, 30])
def test_hdp_uses_three_topics_where_there_are_three(max_topics):
    corpus = zoo.LDA(3, 0.3).simulate(150, topics=THEMES, mean_length=40, seed=0).corpus
    fit = zoo.HDP(max_topics).fit(corpus, chains=2, seed=0)
    assert fit.summary()["share"][:3].sum() > 0.97
    assert fit.topic_count().idxmax() == len(fit.topics_in_use()) == 3
    assert "truncated" not in fit.diagnose().problems


def test_hdp_says_when_its_truncation_is_too_small():
    corpus = zoo.LDA(3, 0.3).simulate(150, topics=THEMES, mean_length=40, seed=0).corpus
    with pytest.warns(UserWarning, match="truncation is too small"):
        fit = zoo.HDP(2).fit(corpus, zoo.Gibbs(50, 20, 1), seed=0)
    assert "truncated" in fit.diagnose().problems


@pytest.mark.parametrize("method", [zoo.Gibbs(200, 50, 4), "svi", "variational_em"])
def test_an_asymmetric_alpha_is_learned(method):
    corpus = zoo.LDA(3, [0.8, 0.4, 0.1]).simulate(1000, topics=THEMES, mean_length=30, seed=0).corpus
    fit = zoo.LDA(3, "learn").fit(corpus, method, chains=2, seed=0)
    np.testing.assert_allclose(fit.idata["posterior_mean"]["alpha"], [[0.8, 0.4, 0.1]] * 2, rtol=0.2)
    np.testing.assert_allclose(fit.transform([[]]).iloc[0], np.array([0.8, 0.4, 0.1]) / 1.3, atol=0.03)


@pytest.mark.parametrize("method", [zoo.Gibbs(50, 100, 1), "svi"])
def test_a_negative_binomial_length_finds_its_dispersion(method):
    lengths = np.random.default_rng(0).negative_binomial(3, 3 / 23, 1500)
    fit = zoo.LDA(1, length="negative_binomial").fit(
        zoo.Corpus.from_counts(lengths[:, None]), method, chains=1, seed=0
    )
    for name, truth in (("mean_length", 20), ("dispersion", 3)):
        draws = fit.idata["posterior"][name].values
        assert abs(draws.mean() - truth) < 4 * draws.std() < 0.25 * truth


@pytest.mark.parametrize("method", [zoo.Gibbs(100, 10, 1), "svi", "cvb0"])
def test_seed_words_fix_which_topic_is_which(method):
    corpus = zoo.LDA(3).simulate(100, topics=THEMES, mean_length=20, seed=0).corpus
    fit = zoo.LDA(3, seed_words={0: ["k"], 2: ["a", "b"]}).fit(corpus, method, seed=0)
    assert [set(words) for words in fit.top_words(4).to_numpy()] == [set("ijkl"), set("efgh"), set("abcd")]


@pytest.mark.parametrize("n_topics", [2, 200])
@pytest.mark.parametrize(
    "method", [zoo.Gibbs(30, 10, 1), zoo.SVI(draws=5), zoo.CVB0(draws=5), "em", "variational_em"]
)
def test_labels_hold_even_where_the_words_pull_the_other_way(method, n_topics):
    tags = ["x", "y", "y", [f"z{k}" for k in range(n_topics - 2)] or ["x", "y"]]
    corpus = zoo.Corpus.from_counts(
        [[9000, 0], [0, 9000], [3000, 0], [5, 5]], ["a", "b"], metadata={"tag": tags}
    )
    fit = zoo.LDA(n_topics, labels="tag").fit(corpus, method, chains=1, seed=0)
    assert fit.doc_topics.loc[2, 0] < 1e-12
    assert fit.summary()["label"][:2].tolist() == ["x", "y"]
    assert fit.transform([["a"] * 500]).loc[0, 0] > 0.5


def test_authors_get_their_own_topics_and_unknown_ones_are_folded_in():
    texts = [list("abcd") * 5, list("efgh") * 5, list("abcdefgh") * 3] * 5
    corpus = zoo.Corpus.from_tokens(texts, metadata={"by": ["ann", "bo", ["ann", "bo"]] * 5})
    fit = zoo.AuthorTopic(2, authors="by").fit(corpus, zoo.Gibbs(100, 10, 1), seed=0)
    ann = fit.topics["a"].idxmax()
    assert fit.author_topics[ann].to_dict() == pytest.approx({"ann": 1, "bo": 0}, abs=0.02)
    new = zoo.Corpus.from_tokens([list("efgh") * 5] * 3, metadata={"by": ["ann", "cy", ["ann", "cy"]]})
    assert fit.transform(new)[ann].tolist() == pytest.approx([1, 0, 0.5], abs=0.02)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: zoo.AuthorTopic(2, authors="writer"), "no metadata column 'writer'"),
        (lambda: zoo.AuthorTopic(2, authors="tag"), "Document 1 has no author"),
        (lambda: zoo.LDA(1, labels="tag"), "has 2 labels"),
        (lambda: zoo.LDA(2, seed_words=[["zebra"]]), r"not in the vocabulary.*zebra"),
        (lambda: zoo.LDA(2, seed_words=["a", "b"]), "a list of words for each"),
        (lambda: zoo.LDA(2, length="geometric"), "length must be one of"),
        (lambda: zoo.LSA(4), "n_components must be from 1 to 3"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model().fit(TINY)


@pytest.mark.parametrize("n_components", [3, 12])
def test_lsa_is_the_truncated_svd(n_components, tmp_path):
    corpus = zoo.LDA(3).simulate(30, topics=THEMES, mean_length=30, seed=0).corpus
    zoo.LSA(n_components).fit(corpus).save(tmp_path / "lsa.nc")
    fit, (u, s, vt) = (
        zoo.load(tmp_path / "lsa.nc"),
        np.linalg.svd(corpus.counts.toarray(), full_matrices=False),
    )
    np.testing.assert_allclose(fit.singular_values, s[:n_components])
    np.testing.assert_allclose(
        fit.doc_vectors @ fit.components, (u * s)[:, :n_components] @ vt[:n_components], atol=1e-9
    )


@pytest.mark.parametrize("model", [zoo.LSA(2), zoo.LDA(2), zoo.PLSA(2), zoo.MixtureOfUnigrams(2)])
def test_ranking_finds_documents_that_lack_the_querys_word(model):
    texts = [
        "car engine wheel " * 5,
        "engine wheel road " * 5,
        "rice bean soup " * 5,
        "bean soup salt " * 5,
        "",
    ]
    corpus = zoo.Corpus.from_texts(texts, metadata={"year": range(5)})
    fit = model.fit(corpus) if isinstance(model, zoo.LSA) else model.fit(corpus, "em", seed=0)
    assert set(fit.rank("a car", n=2)["year"]) == {0, 1}
    with pytest.raises(ValueError, match="at least one word that the fit has seen"):
        fit.rank("zebra")


def test_the_likelihood_of_a_whole_document_matches_enumeration():
    rng, alpha = np.random.default_rng(0), np.array([0.1, 0.3, 1.0])
    topics, words = rng.dirichlet(np.full(4, 0.5), 3), np.array([0, 0, 1, 2, 3, 3, 3])
    z = np.indices([3] * 7).reshape(7, -1).T
    exact = np.sum(np.exp(log_beta(alpha + np.eye(3)[z].sum(1)) - log_beta(alpha)) * topics[z, words].prod(1))
    counts = zoo.Corpus.from_counts(np.tile(np.bincount(words), (4000, 1))).counts
    assert_agrees([np.exp(document_log_likelihood(counts, topics, alpha, 3, rng))], exact)

    fit = zoo.LDA(3, alpha).fit(zoo.Corpus.from_counts([[1, 1, 1, 1]]), zoo.Gibbs(1, 1, 1), chains=1, seed=0)
    fit.idata["posterior_mean"]["topic_words"].values[0] = topics
    found = fit.document_log_likelihood([np.bincount(words).tolist(), [0] * 4], particles=20_000)
    assert found.tolist() == pytest.approx([np.log(exact), 0], abs=0.05)


def test_em_does_not_stop_on_the_plateau_of_its_start(monkeypatch):
    train, test = zoo.datasets.state_of_the_union()[::8].prune(min_df=5).split(held_out=0.2, seed=0)
    unigram = zoo.Unigram().fit(train, zoo.Exact(1), chains=1).perplexity(test)
    assert zoo.PLSA(32).fit(train, chains=1, seed=0).perplexity(test) < 0.8 * unigram

    def score(method):
        return zoo.PLSA(32).fit(train, method, chains=1, seed=0).idata["chains/score"].item()

    settled, longer = score(zoo.EM()), score(zoo.EM(max_epochs=200, tolerance=0))
    monkeypatch.setattr("inference.backends.em.sampler.STEPS_WITHOUT_PRIOR", 0)
    on_plateau = score(zoo.EM())
    assert settled - on_plateau > 0.75 * (longer - on_plateau)
