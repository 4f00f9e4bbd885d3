"""A user's topic program gets what is true to that program, and a refusal of the rest."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import ppl_models as zoo
from inference.prediction import documents
from inference.structure import UnsupportedProgram
from ppl_models.subclasses import MissingCode
from ppl_models.topics.tables import MOST_TOPIC_DRAWS
from tests.ppl_models.topics import programs
from tests.ppl_models.topics.programs import K
from tests.zoo import TINY

RNG = np.random.default_rng(0)
METADATA = pd.DataFrame({"party": list("abb") * 4, "x": RNG.normal(size=12)})
CORPUS = zoo.Corpus.from_counts(
    RNG.poisson(RNG.gamma(0.6, 2, (12, 6))) + np.eye(12, 6, dtype=int), metadata=METADATA
)
COUNTS = np.array([[2, 0, 1, 0, 0, 0], [0, 1, 0, 0, 2, 1]])
NEW = zoo.Corpus.from_counts(COUNTS, metadata={"party": ["b", "a"], "x": [1.0, -2.0]})
BARE = zoo.Corpus.from_counts(COUNTS)
GIBBS, SVI = zoo.Gibbs(20, 10, 1), zoo.SVI(max_epochs=5, draws=20)
CONJUGATE = ["respelled", "dialects", "mixture", "labelled_mixture", "clustered", "regressed"]
SWITCHED = ["with_switch", "with_background", "own_backgrounds"]


@cache
def fitted(name):
    model = zoo.TopicModel(getattr(programs, name))
    is_conjugate = name not in ("supervised", "logistic_normal", "deviations")
    return model.fit(CORPUS, GIBBS if is_conjugate else SVI, chains=1 + is_conjugate, seed=0)


def means(fit):
    return fit.draws.means(fit.idata.attrs["best_chain"])


def folded(counts, topics, alpha):
    shares = np.full(K, 1 / K)
    for _ in range(2000):
        shares = alpha + shares * (topics @ (counts / (shares @ topics)))
        shares /= shares.sum()
    return shares


def integrated(counts, topics, alpha):
    """log P(words) with Dirichlet shares, summed over every assignment."""
    words, terms = np.repeat(np.arange(len(counts)), counts), []
    for z in product(range(K), repeat=len(words)):
        n = np.bincount(z, minlength=K)
        polya = special.gammaln(alpha + n).sum() - special.gammaln(alpha).sum()
        terms.append(polya - np.log(special.poch(alpha.sum(), len(z))) + np.log(topics[z, words]).sum())
    return special.logsumexp(terms)


def answers(fit):
    return {
        "topics": fit.topics,
        "doc_topics": fit.doc_topics,
        "summary": fit.summary()[["share", "stability"]],
        "transform": fit.transform(NEW),
        "perplexity": fit.perplexity(fit.corpus),
        "log_likelihood": fit.log_likelihood(),
        "assignments": fit.assignments()["probability"],
        "rank": fit.rank(NEW[:1])["log_likelihood"],
        "documents": fit.document_log_likelihood(NEW),
    }


def test_lda_under_other_names_is_lda():
    found, usual = answers(fitted("respelled")), answers(zoo.LDA(K).fit(CORPUS, GIBBS, chains=2, seed=0))
    for name in usual:
        np.testing.assert_allclose(found[name], usual[name], rtol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    "make",
    [
        *CONJUGATE,
        *SWITCHED,
        zoo.AuthorTopic(K, "party"),
        zoo.PLSA(K, symmetric=True),
        zoo.MixtureOfUnigrams(K),
    ],
    ids=str,
)
def test_assignments_are_those_of_the_general_route(make):
    fit = fitted(make) if isinstance(make, str) else make.fit(CORPUS, GIBBS, chains=1, seed=0)
    exact = fit.fitted.conditional.probabilities(means(fit))[1]["pick" if make == "respelled" else "z"]
    exact = exact[CORPUS.tokens()[0]] if fit.is_mixture else exact
    np.testing.assert_allclose(fit.assignments()["probability"], exact.max(axis=1), atol=1e-5)
    np.testing.assert_allclose(
        fit.assignments(5)["probability"], exact.max(axis=1)[CORPUS.tokens()[0] == 5], atol=1e-5
    )


@pytest.mark.parametrize(
    "name", ["dialects", "mixture", "clustered", "regressed", "logistic_normal", "deviations", *SWITCHED]
)
def test_log_likelihood_is_that_of_the_general_route(name):
    fit = fitted(name)
    exact = fit.fitted.conditional.log_likelihood(fit.draws.at(0, 3))
    np.testing.assert_allclose(fit.log_likelihood()[0, 3], exact, atol=1e-4)


def test_topics_are_drawn_given_their_documents_cluster():
    fit = fitted("clustered")
    drawn = np.concatenate([fit.draw_assignments(seed).values[0] for seed in range(60)])
    exact = np.mean(
        [fit.fitted.conditional.probabilities(fit.draws.at(0, i))[1]["z"] for i in range(10)], axis=0
    )
    assert np.abs(np.equal.outer(drawn, range(K)).mean(axis=0) - exact).max() < 4 * 0.5 / np.sqrt(600)


def test_a_document_is_read_in_its_own_dialect():
    fit = fitted("dialects")
    phi, theta, party = means(fit)["phi"], means(fit)["theta"], np.array([0, 1, 1] * 4)
    own = phi[[1, 0]]
    np.testing.assert_allclose(
        fit.transform(NEW), [folded(*each, 0.5) for each in zip(COUNTS, own, strict=True)], atol=1e-4
    )
    exact = [integrated(*each, np.full(K, 0.5)) for each in zip(COUNTS, own, strict=True)]
    np.testing.assert_allclose(fit.document_log_likelihood(NEW, 20_000), exact, atol=0.03)
    words = np.einsum("d,dk,dkv->kv", CORPUS.lengths, theta, phi[party])
    np.testing.assert_allclose(fit.topics, words / words.sum(axis=1, keepdims=True), atol=1e-6)
    query = np.log(np.einsum("dk,dkv->dv", theta, phi[party])) @ COUNTS[0]
    np.testing.assert_allclose(fit.rank(NEW[:1], 12)["log_likelihood"].sort_index(), query, atol=1e-5)
    with pytest.raises(UnsupportedProgram, match=r"'w'.*column 'party'"):
        fit.transform(BARE)
    with pytest.raises(UnsupportedProgram, match=r"'phi'.*category that training lacked"):
        fit.transform(zoo.Corpus.from_counts(COUNTS, metadata={"party": ["a", "c"]}))


def test_perplexity_scores_each_document_in_its_dialect():
    fit, seen = fitted("dialects"), CORPUS.counts.copy()
    seen.data = np.random.default_rng(0).binomial(seen.data, 0.5)
    seen, total = seen.toarray(), 0
    unseen = CORPUS.counts.toarray() - seen
    for doc, party in enumerate([0, 1, 1] * 4):
        chains = [fit.draws.means(chain)["phi"][party] for chain in range(2)]
        total += unseen[doc] @ np.log(np.mean([folded(seen[doc], phi, 0.5) @ phi for phi in chains], axis=0))
    assert fit.perplexity(CORPUS) == pytest.approx(np.exp(-total / unseen.sum()), rel=1e-4)


@pytest.mark.parametrize("name", ["mixture", "labelled_mixture"])
def test_a_new_document_has_one_topic_given_its_words_alone(name):
    fit = fitted(name)
    joint = np.log(means(fit)["weights"]) + COUNTS @ np.log(means(fit)["phi"].T)
    np.testing.assert_allclose(fit.transform(BARE), special.softmax(joint, axis=1), atol=1e-6)
    np.testing.assert_allclose(fit.document_log_likelihood(BARE), special.logsumexp(joint, axis=1), atol=1e-5)


def test_shares_are_averaged_over_the_cluster():
    fit = fitted("clustered")
    theta, phi, weights = (means(fit)[name] for name in ("theta", "phi", "weights"))
    for shares, counts in ((fit.transform(NEW), COUNTS), (fit.doc_topics, CORPUS.counts.toarray())):
        clusters = special.softmax(np.log(weights) + counts @ np.log(theta @ phi).T, axis=1)
        np.testing.assert_allclose(shares, clusters @ theta, atol=1e-6)


def test_a_new_documents_prior_follows_its_metadata():
    fit = fitted("regressed")
    alphas = np.exp(np.array([[1, 1.0], [1, -2.0]]) @ means(fit)["beta"])
    exact = [folded(counts, means(fit)["phi"], alpha) for counts, alpha in zip(COUNTS, alphas, strict=True)]
    np.testing.assert_allclose(fit.transform(NEW), exact, atol=1e-4)
    np.testing.assert_allclose(fit.transform(CORPUS)[3:4], fit.transform(CORPUS[3:4]))
    with pytest.raises(UnsupportedProgram, match=r"'theta'.*column 'x'"):
        fit.transform(BARE)


def test_new_documents_need_no_response():
    fit = fitted("supervised")
    np.testing.assert_allclose(
        fit.transform(BARE), [folded(each, means(fit)["phi"], 0.5) for each in COUNTS], atol=1e-4
    )
    np.testing.assert_array_equal(fit.transform(BARE), fit.transform(NEW))


def test_background_words_are_left_out_of_the_topics_and_kept_in_the_scores():
    fit = fitted("with_background")
    phi, theta, rate = (means(fit)[name] for name in ("phi", "theta", "rate"))
    np.testing.assert_allclose(fit.topics, phi[:K], atol=1e-6)
    np.testing.assert_allclose(fit.doc_topics, theta, atol=1e-6)
    mixed = (1 - rate) * phi[:K] + rate * phi[K]
    np.testing.assert_allclose(fit.transform(NEW), [folded(each, mixed, 0.5) for each in COUNTS], atol=1e-4)
    exact = [integrated(each, mixed, np.full(K, 0.5)) for each in COUNTS]
    np.testing.assert_allclose(fit.document_log_likelihood(NEW, 20_000), exact, atol=0.03)
    assert fit.perplexity(CORPUS) < 2 * 6
    own = fitted("own_backgrounds")
    np.testing.assert_allclose(own.topics, means(own)["phi"][:K], atol=1e-6)
    assert own.transform(NEW).shape == (2, K)


@pytest.mark.parametrize("most_weighed", [K, 0], ids=["importance", "gibbs"])
def test_gaussian_shares_match_quadrature(most_weighed, monkeypatch):
    monkeypatch.setattr(documents, "MOST_WEIGHED_TOPICS", most_weighed)
    fit = fitted("logistic_normal")
    grid = np.array(list(product(np.linspace(-9, 9, 121), repeat=2)))
    shares = special.softmax(np.pad(grid + means(fit)["centre"], ((0, 0), (0, 1))), axis=1)
    joint = stats.norm(0, 1.5).logpdf(grid).sum(axis=1) + COUNTS @ np.log(shares @ means(fit)["phi"]).T
    # Shares have a standard deviation under 0.4, and over 1,000 of the particles are effective.
    np.testing.assert_allclose(fit.transform(NEW), special.softmax(joint, axis=1) @ shares, atol=0.04)
    np.testing.assert_allclose(
        fit.document_log_likelihood(NEW), special.logsumexp(joint, axis=1) + 2 * np.log(0.15), atol=0.08
    )
    u = fit.idata["posterior/u"].values[0]
    np.testing.assert_allclose(
        fit.doc_topics, special.softmax(np.pad(u, ((0, 0), (0, 0), (0, 1))), axis=2).mean(axis=0), atol=1e-6
    )


def test_computed_topics_are_averaged_over_the_draws():
    fit = fitted("deviations")
    base, own = (fit.idata["posterior"][name].values[0] for name in ("base", "own"))
    np.testing.assert_allclose(
        fit.topics, special.softmax(base[:, None] + own, axis=2).mean(axis=0), atol=1e-6
    )
    draws = fit.draws.spaced(MOST_TOPIC_DRAWS, 0)
    topics = np.mean([special.softmax(each["base"] + each["own"], axis=1) for each in draws], axis=0)
    np.testing.assert_allclose(fit.transform(NEW), [folded(each, topics, 0.5) for each in COUNTS], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("by_position", "vary between"), ("by_last_word", "'word'")],
)
def test_what_cannot_be_derived_is_refused_by_site(name, reason):
    fit = fitted(name)
    for ask in (lambda: fit.topics, lambda: fit.transform(NEW), lambda: fit.perplexity(NEW)):
        with pytest.raises(UnsupportedProgram, match=f"'w'.*{reason}"):
            ask()
    assert "12 documents" in repr(fit) + fit._repr_html_()


@dataclass(frozen=True)
class ByToken(zoo.TopicModel):
    codes: str
    program = staticmethod(programs.dialects_by_token)

    def arguments(self, corpus, training):
        doc, party = corpus.tokens()[0], (corpus.metadata["party"] == "b").to_numpy(int)
        dialect = party[doc] if self.codes == "party" else np.arange(len(doc)) % 2
        return {"n_docs": len(corpus), "n_words": len(corpus.vocabulary), "dialect": dialect}


def test_an_argument_for_each_token_must_be_even_within_documents():
    fit = ByToken("party").fit(CORPUS, GIBBS, chains=2, seed=0)
    np.testing.assert_allclose(fit.transform(NEW), fitted("dialects").transform(NEW))
    with pytest.raises(UnsupportedProgram, match="'dialect', which varies"):
        ByToken("place").fit(CORPUS, GIBBS, chains=1).transform(NEW)


def test_codes_that_change_with_the_documents_are_refused():
    class Recoded(zoo.TopicModel):
        program = staticmethod(programs.dialects)

        def arguments(self, corpus, training):
            return super().arguments(corpus, training) | {"party": pd.factorize(corpus.metadata["party"])[0]}

    with pytest.raises(UnsupportedProgram, match="from `training`"):
        Recoded().fit(CORPUS, GIBBS, chains=1).transform(NEW)


def test_a_subclass_of_a_model_follows_its_own_program():
    class Mine(zoo.MixtureOfUnigrams):
        program = staticmethod(zoo.LDA(2).program)

    mine, usual = (kind(2, 1.0, 0.1).fit(TINY, GIBBS, seed=0) for kind in (Mine, zoo.LDA))
    assert mine.transform(TINY).equals(usual.transform(TINY))


@pytest.mark.parametrize("name", ["respelled", "dialects", "clustered", "logistic_normal"])
def test_a_saved_fit_shows_its_tables_without_its_program(name, tmp_path):
    fit = fitted(name)
    fit.save(tmp_path / "fit.nc")
    opened = zoo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(
        opened.summary().drop(columns="stability"), fit.summary().drop(columns="stability")
    )
    with pytest.raises(MissingCode, match="model="):
        opened.transform(NEW)
    assert zoo.load(tmp_path / "fit.nc", model=fit.model).transform(NEW).equals(fit.transform(NEW))


@pytest.mark.parametrize("name", [*CONJUGATE, "logistic_normal", "deviations"])
def test_simulated_words_follow_the_simulated_truth(name):
    truth = zoo.TopicModel(getattr(programs, name)).simulate(12, 6, 1500, metadata=METADATA, seed=0)
    topics = truth.values["phi"][[0, 1, 1] * 4] if name == "dialects" else [truth.topics] * 12
    expected = np.einsum("dk,dkv->dv", truth.doc_topics, topics)
    np.testing.assert_allclose(
        truth.corpus.counts.toarray() / truth.corpus.lengths[:, None], expected, atol=0.055
    )
    assert truth.corpus.lengths.mean() == pytest.approx(1500, rel=0.03)


@pytest.mark.parametrize("name", ["dialects", "clustered"])
def test_it_is_compared_and_drawn(name):
    fit = fitted(name)
    for score in ({}, {"score": "loo"}):
        table = zoo.compare(fit.model, CORPUS, [zoo.Gibbs(20, 100, 1)], repeats=1, chains=2, **score)
        assert "not supported" not in repr(table)
    for figure in (zoo.plots.top_words(fit), zoo.plots.stability(fit), zoo.plots.document(fit, 0)):
        assert figure.axes


def test_it_streams_where_it_has_ldas_shape(tmp_path):
    disk = zoo.DiskCorpus.from_parts([CORPUS], tmp_path / "corpus")
    mine, usual = (model.fit(disk, seed=0, chains=1) for model in (fitted("respelled").model, zoo.LDA(K)))
    np.testing.assert_allclose(mine.doc_topics, usual.doc_topics, atol=1e-5)
    np.testing.assert_allclose(mine.summary()["share"], usual.summary()["share"], atol=1e-5)
    with pytest.raises(UnsupportedProgram, match="streaming needs"):
        fitted("clustered").model.fit(disk)


def test_a_parameter_that_nothing_gives_is_named():
    with pytest.raises(TypeError, match=r"'party' is none of"):
        zoo.TopicModel(programs.dialects).fit(BARE)
