"""The search that starts a chain on the token pattern."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment

import ppl_models as zoo
from inference.backends.gibbs.sampler import GibbsSampler
from inference.backends.topic_search import moves, tempered
from inference.results.record import Plan, Record
from inference.summing.bags import Bags

N_TOPICS, SHORT = 16, zoo.Gibbs(warmup=300, draws=5, thin=2)


@pytest.fixture(scope="module")
def planted():
    """Topics of very unequal use, of which plain sweeps merge some and split others."""
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(np.full(600, 0.03), N_TOPICS)
    shares = rng.dirichlet(np.geomspace(0.03, 0.3, N_TOPICS), 700)
    return zoo.Corpus.from_counts(rng.poisson(110 * shares @ topics)), topics


def n_found(topics, truth):
    alike = topics @ truth.T / np.outer(*(np.linalg.norm(each, axis=1) for each in (topics, truth)))
    return int(np.sum(alike[linear_sum_assignment(alike, maximize=True)] > 0.95))


def fitted(corpus, method=SHORT, model=None, **options):
    return (model or zoo.LDA(N_TOPICS)).fit(corpus, method, **{"seed": 0, "progress": False} | options)


def test_the_search_finds_topics_that_plain_sweeps_lose(planted):
    corpus, truth = planted
    searched, plain = (fitted(corpus, zoo.Gibbs(draws=5, cross_modes=each)) for each in (True, False))
    assert n_found(searched.topics_of(), truth) == N_TOPICS
    totals = [sum(n_found(fit.topics_of(chain), truth) for chain in range(4)) for fit in (searched, plain)]
    assert totals[0] > totals[1]
    # Chains that shared a start would number their topics alike.
    orders = searched.idata["chains"]["topic_as_drawn"].values
    assert not any(np.array_equal(*pair) for pair in combinations(orders, 2))


def random_counts(bags, n_topics, rng):
    beliefs = rng.dirichlet(np.full(n_topics, 30), bags.shape) * bags.toarray()[..., None]
    return tempered.TopicCounts(beliefs.sum(axis=1), beliefs.sum(axis=0))


@pytest.mark.parametrize("n_topics", [3, 19])
def test_steps_without_momentum_are_the_textbook_s_and_raise_the_objective(n_topics):
    rng, beta, objectives = np.random.default_rng(n_topics), 0.8, []
    bags = sparse.csr_array(rng.poisson(rng.gamma(0.3, 6, (30, 40))))
    by_doc, by_word = counts = random_counts(bags, n_topics, rng)
    for _ in range(6):
        em = tempered.TemperedEM(Bags.of(bags), counts)
        list(em.steps([beta]))
        counts, words = em.counts(), by_word + tempered.WORD_SMOOTHING
        objectives.append(em.objective())
        weights = ((by_doc + tempered.DOC_SMOOTHING)[:, None] * words / words.sum(axis=0)) ** beta
        beliefs = weights / weights.sum(axis=-1, keepdims=True) * bags.toarray()[..., None]
        by_doc, by_word = beliefs.sum(axis=1), beliefs.sum(axis=0)
    np.testing.assert_allclose(counts.by_word, by_word, rtol=1e-3)
    assert np.all(np.diff(objectives) > 0)


def test_topics_come_apart_at_the_critical_temperature(planted):
    bags, rng = sparse.csr_array(planted[0].counts), np.random.default_rng(0)
    gaps = []
    for shift in (-0.02, 0.02):
        em = tempered.TemperedEM(Bags.of(bags), random_counts(bags, 2, rng))
        list(em.steps([tempered.critical_beta(bags, 2) + shift] * 300))
        gaps.append(np.abs(np.diff(em.counts().by_word)).sum() / bags.sum())
    assert gaps[0] < 1e-3 < 0.05 < gaps[1]


def test_a_merge_undoes_a_split_unless_the_halves_must_stay_apart(planted):
    rng = np.random.default_rng(0)
    counts = tempered.TopicCounts(*(rng.gamma(0.01, 100, (n, 5)) for n in (300, 400)))
    back = moves.merged(moves.split(counts, np.array([3, 1]), rng), 2, None)
    np.testing.assert_allclose(back.by_word, counts.by_word)
    np.testing.assert_allclose(back.by_doc, counts.by_doc)
    forced = moves.merged(moves.split(counts, np.array([3]), rng), 1, (3, 5))
    assert not np.allclose(forced.by_word, counts.by_word)
    np.testing.assert_allclose(forced.by_word.sum(axis=1), counts.by_word.sum(axis=1))


def test_a_chain_carries_on_from_a_pause_in_the_search_or_stops_there_with_a_draw(planted):
    structure = zoo.LDA(N_TOPICS).structure(planted[0])
    sampler = GibbsSampler(structure, 300, 2, 1)
    whole, resumed, stopped = (Record(Plan(structure, 1, 2, 1e9), 0) for _ in range(3))
    pauses = []
    whole.on_pause = lambda: pauses.append(whole.snapshot()) if len(pauses) < 2 else None
    assert sum(sampler.chain(np.random.default_rng(0), whole)) == pytest.approx(1)
    assert "chain.by_word" in pauses[1]
    resumed.restore(pauses[1])
    assert sum(sampler.chain(np.random.default_rng(0), resumed)) == pytest.approx(1)
    np.testing.assert_array_equal(resumed.draws["topic_words"], whole.draws["topic_words"])
    chain = sampler.chain(np.random.default_rng(0), stopped)
    next(chain), next(chain), chain.close()
    assert len(stopped.stored_steps) == 1


def test_empty_documents_and_unused_words_and_too_few_themes_do_no_harm():
    counts = np.zeros((400, 300), int)
    counts[:150, :40], counts[150:300, 40:80] = 9, 9
    fit = fitted(zoo.Corpus.from_counts(counts), model=zoo.LDA(12), chains=1)
    predicted = fit.doc_topics.to_numpy() @ fit.topics.to_numpy()
    assert predicted[:150, :40].sum(axis=1).min() > 0.98
