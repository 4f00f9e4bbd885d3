import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import sparse, special

import ppl_models as zoo
from inference.backends.svi.streamed import StreamedSVI, StreamedUpdates
from inference.results.record import Plan, Record
from inference.running.streams import StreamedProblem

TOPICS = np.kron(np.eye(4), np.ones(8)) / 8 * 0.96 + 0.04 / 32
WORDS = [f"w{i}" for i in range(32)]
SVI = zoo.SVI(batch_size=50, draws=5)
QUIET = {"seed": 0, "progress": False, "chains": 2}


@pytest.fixture(autouse=True)
def short_start(monkeypatch):
    monkeypatch.setattr("inference.backends.optimising.loop.STARTING_WORK", 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Training documents that are sorted by their main topic, on disk too, and held-out ones."""
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.full(4, 0.2), 800)
    counts = rng.multinomial(rng.poisson(40, 800), shares @ TOPICS)
    order = np.argsort(shares[:600].argmax(axis=1))
    train, test = (zoo.Corpus.from_counts(each, WORDS) for each in (counts[order], counts[600:]))
    return train, zoo.DiskCorpus.from_parts([train], tmp_path_factory.mktemp("disk") / "c"), test


@pytest.fixture(scope="module")
def fit(data):
    return zoo.LDA(4).fit(data[1], SVI, **QUIET)


@pytest.mark.parametrize(
    "model",
    [
        zoo.LDA(4),
        zoo.LDA(4, alpha="learn", eta="learn"),
        zoo.LDA(4, seed_words=[["w9"]], length="negative_binomial"),
        zoo.HDP(4),
    ],
    ids=["plain", "learned", "seeded", "hdp"],
)
@pytest.mark.filterwarnings("ignore:The fit uses nearly all")
def test_a_sorted_stream_agrees_with_memory(model, data):
    train, disk, test = data
    in_memory, streamed = (model.fit(each, SVI, **QUIET) for each in (train, disk))
    assert streamed.perplexity(test) == pytest.approx(in_memory.perplexity(test), rel=0.01)
    scores = [float(each.idata["chains"]["score"].max()) for each in (streamed, in_memory)]
    assert scores[0] == pytest.approx(scores[1], rel=0.005)
    assert np.abs(streamed.topics.to_numpy()[:, None] - TOPICS).sum(axis=-1).min(axis=0).max() < 0.15
    assert streamed.idata["chains"]["settled"].all()
    for name in {"alpha", "dispersion"} & set(streamed.idata["posterior"]):
        assert streamed._means()[name].sum() == pytest.approx(in_memory._means()[name].sum(), rel=0.1)


def test_the_elbo_is_the_textbook_one_at_the_beliefs_of_the_epoch(data, monkeypatch):
    """The ELBO is written out in full, from each token's beliefs as the kernel had them."""
    train, disk, _ = data
    beliefs, release = [], StreamedUpdates._release

    def watch(self, documents, tables):
        bags = documents.bags
        doc = np.repeat(documents.docs, np.diff(bags.starts))
        words = self._words.weights[bags.word, :4].astype(float)
        # The shares' weights are not kept, but each count's probability is linear in them.
        rows = [slice(*bags.starts[d : d + 2]) for d in documents.docs]
        shares = np.array([np.linalg.lstsq(words[own], documents.probability[own])[0] for own in rows])
        belief = shares[doc].clip(1e-30) * words
        beliefs.append((doc, bags.word, bags.counts, belief / belief.sum(axis=1, keepdims=True)))
        release(self, documents, tables)

    monkeypatch.setattr(StreamedUpdates, "_release", watch)
    monkeypatch.setattr("inference.backends.svi.sampler.starting_epochs", lambda work: 0)
    model = zoo.LDA(4, alpha=0.7, eta=0.3)
    fit = model.fit(disk, zoo.SVI(batch_size=200, max_epochs=1, draws=1), **QUIET | {"chains": 1})

    def dirichlet_terms(counts, prior):
        posterior, prior = counts + prior, np.full_like(counts, prior)
        logs = special.digamma(posterior) - special.digamma(posterior.sum(axis=1, keepdims=True))
        norms = [special.gammaln(a.sum(axis=1)).sum() - special.gammaln(a).sum() for a in (prior, posterior)]
        return np.sum(counts * logs) + norms[0] - norms[1] + np.sum((prior - posterior) * logs)

    elbo, by_word = 0.0, np.zeros((32, 4))
    for doc, word, count, belief in beliefs:
        by_doc = np.zeros((doc.max() + 1, 4))
        np.add.at(by_doc, doc, count[:, None] * belief)
        np.add.at(by_word, word, count[:, None] * belief)
        elbo += dirichlet_terms(by_doc, 0.7) + count @ special.entr(belief).sum(axis=1)
    elbo += dirichlet_terms(by_word.T, 0.3)
    n = train.n_tokens
    elbo += np.log(0.01) + special.gammaln(1 + n) - (1 + n) * np.log(600.01)
    elbo -= special.gammaln(train.lengths + 1).sum()
    assert by_word.sum() == pytest.approx(n)
    assert float(fit.idata["chains"]["score"][0]) == pytest.approx(elbo, rel=1e-5)


def test_the_mean_length_comes_from_all_documents(fit, data):
    assert fit._means()["mean_length"] == pytest.approx((1 + data[0].n_tokens) / 600.01, rel=1e-6)


def test_workers_and_executors_change_nothing(data):
    with ThreadPoolExecutor(2) as pool:
        places = {"workers": 1}, {"workers": 2}, {"executor": pool}
        first, *others = (zoo.LDA(4).fit(data[1], SVI, **QUIET | place).idata for place in places)
    for other in others:
        for group in first.children:
            xr.testing.assert_equal(first[group].to_dataset(), other[group].to_dataset())


def test_a_checkpoint_tells_stores_apart_that_differ_only_in_their_documents(tmp_path):
    def fit(counts):
        disk = zoo.DiskCorpus.from_parts([zoo.Corpus.from_counts(counts)], tmp_path / "c")
        zoo.LDA(2).fit(disk, SVI, checkpoint=tmp_path / "run", **QUIET)

    fit([[2, 0], [0, 2]])
    with pytest.raises(ValueError, match="another run"):
        fit([[1, 1], [1, 1]])


def test_what_needs_documents_reads_them_in_parts(fit, data):
    train, disk, _ = data
    shares = fit.transform(train)
    assert len(list(fit.iter_doc_topics())) > 1
    pd.testing.assert_frame_equal(fit.doc_topics, shares, check_index_type=False)
    np.testing.assert_allclose(fit.summary()["share"], train.lengths @ shares / train.n_tokens, atol=0.005)
    assert fit.summary()["share"].is_monotonic_decreasing
    assert fit.summary()["stability"].min() > 0.99
    assert fit.typical_documents(1, 3).index.tolist() == shares[1].nlargest(3).index.tolist()
    assert fit.rank(["w3"], 1).index[0] == (shares @ fit.topics["w3"]).idxmax()
    assert len(fit.assignments(7)) == train.lengths[7]
    pd.testing.assert_series_equal(fit.coherence(), fit.coherence(train))
    assert fit.perplexity(disk) == pytest.approx(fit.perplexity(train), rel=1e-9)
    assert fit.document_log_likelihood(train[:2], particles=5).lt(0).all()
    assert fit.diagnose().converged


def test_a_saved_fit_needs_the_store_only_for_its_documents(data, tmp_path):
    train, _, test = data
    fit = zoo.LDA(4).fit(zoo.DiskCorpus.from_parts([train], tmp_path / "c"), **QUIET)
    shares = fit.doc_topics
    fit.save(tmp_path / "fit.nc")
    moved = (tmp_path / "c").rename(tmp_path / "moved")
    loaded = zoo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert loaded.perplexity(test) == fit.perplexity(test)
    with pytest.raises(FileNotFoundError, match="If it has moved"):
        _ = loaded.doc_topics
    loaded.corpus = zoo.DiskCorpus(moved)
    pd.testing.assert_frame_equal(loaded.doc_topics, shares)


@pytest.mark.parametrize(
    ("model", "method", "reason"),
    [
        (zoo.LDA(4), "gibbs", "'gibbs' needs every document in memory"),
        (zoo.LDA(4), "nuts", "'nuts' needs every document in memory"),
        (zoo.LDA(4), zoo.SVI(engine="numpyro"), "engine='numpyro' needs"),
        (zoo.LDA(4, labels="kind"), None, "a prior of its own"),
        (zoo.PLSA(4), None, "'doc_weights'.*an entry for each document"),
        (zoo.PLSA(4, symmetric=True), None, "as in LDA"),
        (zoo.MixtureOfUnigrams(4), None, "as in LDA"),
        (zoo.Unigram(), None, "as in LDA"),
    ],
)
def test_what_cannot_stream_is_refused_with_the_reason(model, method, reason, data):
    with pytest.raises(ValueError, match=reason):
        model.fit(data[1], method)


def test_what_needs_every_token_is_refused(fit):
    for call in (fit.assignments, fit.draw_assignments, fit.log_likelihood):
        with pytest.raises(ValueError, match="needs every token in memory"):
            call()


@pytest.mark.parametrize("n_steps", [1, 30, 130])
def test_a_pickled_problem_that_is_stopped_early_has_topics(n_steps, data):
    model, disk = zoo.LDA(4, alpha="learn"), data[1]
    problem = StreamedProblem(model.program, model.arguments(disk, disk), disk)
    problem, method = cloudpickle.loads(cloudpickle.dumps((problem, StreamedSVI.of(SVI))))
    sampler = method.sampler(problem)
    record = Record(Plan(sampler.structure, 1, 5, 1e9), 0)
    chain = sampler.chain(np.random.default_rng(0), record)
    for _ in range(n_steps):
        next(chain)
    chain.close()
    np.testing.assert_allclose(record.draws["topic_words"][0].sum(axis=1), 1, rtol=1e-5)


def test_memory_does_not_grow_with_tokens_and_barely_with_documents(tmp_path, monkeypatch):
    monkeypatch.setattr("inference.backends.svi.streamed.START_BATCHES", 1)
    part = zoo.Corpus.from_counts(sparse.random_array((2000, 200), density=0.2, rng=0) > 0)

    def peak(copies):
        disk = zoo.DiskCorpus.from_parts([part] * copies, tmp_path / "c")
        tracemalloc.start()
        try:
            method = zoo.SVI(batch_size=500, max_epochs=1, draws=1)
            zoo.LDA(32, alpha="learn").fit(disk, method, **QUIET | {"chains": 1})
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    _, small, large = peak(1), peak(1), peak(11)
    # A document's counts take 320 bytes, and its shares 128.
    assert (large - small) / 20_000 < 48


def test_long_documents_leave_the_even_start(tmp_path):
    """Over many words the starting topics' noise averages out, so a document's first steps are tiny."""
    rng = np.random.default_rng(0)
    topics = 0.6 / 5000 + 0.4 * rng.dirichlet(np.full(5000, 0.2), 4)
    corpus = zoo.Corpus.from_counts(rng.multinomial(3000, rng.dirichlet(np.full(4, 0.2), 100) @ topics))
    fit = zoo.LDA(4).fit(zoo.DiskCorpus.from_parts([corpus], tmp_path / "c"), SVI, **QUIET | {"chains": 1})
    # Topics that stay alike predict no better than one topic does.
    assert fit.perplexity(corpus) < 0.95 * zoo.Unigram().fit(corpus, **QUIET).perplexity(corpus)
