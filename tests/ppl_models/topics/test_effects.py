from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from benchmarks.effects import FOCUS, GIBBS, N_TOPICS, SHIFT, misses, simulated

MODEL = zoo.LDA(N_TOPICS, alpha=FOCUS / N_TOPICS)
ENDS = ["mean", "lower", "upper"]


@cache
def corpus():
    """Its first document is empty, and lacks a party. The third party has one author."""
    known = simulated(0, 12, 0.5, SHIFT)[0]
    counts, author = known.counts.toarray(), known.metadata["author"]
    counts[0], counts[1::3, ::2] = 0, 0
    year = 1900 + np.random.default_rng(0).integers(100, size=len(author))
    party = known.metadata["party"].mask(author == 11, "c").mask(author.index == 0)
    day = pd.to_datetime(year.astype(str))
    return zoo.Corpus.from_counts(
        counts, metadata={"author": author, "party": party, "year": year, "day": day}
    )


def fit_of(model=MODEL, method=GIBBS, chains=2, data=None):
    return model.fit(corpus() if data is None else data, method, chains=chains, seed=0, progress=False)


fitted = cache(fit_of)


def widths(table):
    return (table["upper"] - table["lower"]).to_numpy()


@pytest.mark.parametrize(("n_authors", "spread", "shift"), [(40, 0, 0.0), (10, 1, 0.0), (20, 1, SHIFT)])
def test_clustered_intervals_miss_one_time_in_twenty_and_others_far_more(n_authors, spread, shift):
    clustered, unclustered = misses(MODEL, GIBBS, range(80), n_authors, spread, shift)
    error = np.sqrt(0.05 * 0.95 / (80 * N_TOPICS))
    assert abs(clustered - 0.05) < 3 * error
    assert unclustered > 0.05 + 10 * error


@pytest.mark.parametrize("weights", ["documents", "tokens"])
def test_effects_are_differences_of_mean_shares(weights):
    fit, party = fitted(), corpus().metadata["party"]
    sizes = corpus().lengths if weights == "tokens" else np.ones(len(party))
    means = np.array([np.average(fit.doc_topics[party == p], 0, sizes[party == p]) for p in "abc"]).T
    table = fit.effects("party", cluster="author", weights=weights, reference={"party": "b"})
    assert table.columns.tolist() == ["topic", "term", *ENDS]
    assert table["term"].tolist() == ["party[T.a]", "party[T.c]"] * N_TOPICS
    assert table["mean"].to_numpy() == pytest.approx((means[:, [0, 2]] - means[:, [1]]).ravel())
    assert fit.expected_shares("party", weights=weights)["mean"].to_numpy() == pytest.approx(means.ravel())


def test_a_party_of_one_author_has_no_interval_and_leaves_the_others_theirs():
    table = fitted().effects("party + year", cluster="author")
    assert table["lower"].isna().tolist() == (table["term"] == "party[T.c]").tolist()
    assert table["mean"].notna().all()
    assert (
        fitted().effects("year + C(author)", cluster="author").query("term == 'year'")["lower"].notna().all()
    )


def test_a_trend_is_the_slope_over_the_chosen_documents():
    year = corpus().metadata["year"]
    used = (year > 1930) & (corpus().lengths > 0)
    slopes = np.polyfit(year[used], fitted().doc_topics[used], 1)[0]
    assert fitted().effects("year", where=year > 1930)["mean"].to_numpy() == pytest.approx(slopes)
    assert fitted().effects("day", where=year > 1930)["mean"].to_numpy() == pytest.approx(slopes, abs=1e-7)


def test_expected_shares_average_the_other_columns_and_stay_in_each_groups_range():
    fit, known = fitted(), corpus().metadata
    shares = fit.expected_shares("party + bs(year, df=4)", "party")["mean"].to_numpy().reshape(-1, 3)
    effects = fit.effects("party + bs(year, df=4)").query("term == 'party[T.b]'")["mean"]
    assert shares[:, 1] - shares[:, 0] == pytest.approx(effects.to_numpy())
    assert shares.sum(axis=0) == pytest.approx(1)
    where = (known["party"] == "a") | (known["year"] > 1950)
    curves = fit.expected_shares("party * day", ["day", "party"], where=where)
    assert curves.groupby("party")["day"].min().equals(known[where].groupby("party")["day"].min())


def test_the_posterior_and_the_modes_each_widen_the_intervals():
    fit = fitted(zoo.LDA(3), GIBBS, 4)
    best = fit.chain(fit.idata.attrs["best_chain"])
    still = best.with_idata(best.idata.isel(draw=[0]))
    tables = [each.effects("party") for each in (still, best, fit)]
    assert tables[0]["mean"].to_numpy() == pytest.approx(tables[2]["mean"].to_numpy())
    assert np.all(np.diff([widths(each) for each in tables], axis=0) > 0)
    assert np.all(widths(fit.effects("party", level=0.5)) < widths(tables[2]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: fit_of(method="em"),
        lambda: fit_of(method=zoo.SVI(max_epochs=10, draws=10)),
        lambda: fit_of(zoo.MixtureOfUnigrams(4)),
        lambda: fit_of(zoo.PLSA(4), "em"),
        lambda: fitted(chains=4).consensus(),
        lambda: fitted().merged({"both": [0, 2]}),
    ],
)
def test_every_kind_of_fit_has_effects_and_wording(make):
    fit, party = make(), corpus().metadata["party"]
    table, means = fit.effects("party", cluster="author").dropna(), fit.doc_topics.groupby(party).mean()
    assert table["topic"].tolist() == fit.topics.index.tolist()
    assert table["mean"].to_numpy() == pytest.approx((means.loc["b"] - means.loc["a"]).to_numpy())
    assert np.all(widths(table) > 0)
    totals = fit.wording("party", n=1000).groupby(["topic", "group"], sort=False)["probability"].sum()
    assert totals.to_numpy() == pytest.approx(np.ones(3 * len(table)))


def test_a_streamed_fit_has_effects_and_refuses_wording(tmp_path):
    disk = zoo.DiskCorpus.from_parts(corpus()[1:], tmp_path / "disk")
    fit = fit_of(method=zoo.SVI(max_epochs=5, draws=5), data=disk)
    means = fit.doc_topics.groupby(disk.metadata["party"]).mean()
    table = fit.effects("party", cluster="author").dropna()
    assert table["mean"].to_numpy() == pytest.approx((means.loc["b"] - means.loc["a"]).to_numpy())
    with pytest.raises(ValueError, match="streamed"):
        fit.wording("party")


def with_shares(shares):
    fit = fitted(chains=1)
    tree = fit.idata.copy(deep=True)
    tree["posterior"]["doc_topics"].values[:] = shares
    return fit.with_idata(tree)


def test_a_dirichlet_has_no_adjusted_correlation_and_topics_that_go_together_have():
    rng, n = np.random.default_rng(0), len(corpus())
    fit, apart = with_shares(rng.dirichlet([8, 6, 1, 1, 1, 1], (10, n))), ~np.eye(N_TOPICS, dtype=bool)
    assert np.abs(fit.topic_correlations().to_numpy()[apart]).max() < 4 / np.sqrt(10 * n)
    assert fit.topic_correlations(adjusted=False).loc[0, 1] == pytest.approx(-(0.4**0.5), abs=0.03)
    shares = rng.dirichlet([1] * 5, n)[:, [0, 0, 1, 2, 3, 4]] * [0.5, 0.5, 1, 1, 1, 1]
    found = with_shares(shares).named({0: "x", 1: "y"}).topic_correlations()
    assert found.loc["x", "y"] == pytest.approx(1)
    assert np.diag(found) == pytest.approx(1)
    with pytest.raises(ValueError, match="one topic"):
        fit_of(zoo.MixtureOfUnigrams(4)).topic_correlations()


def test_wording_is_expected_counts_shrunk_to_the_topic():
    fit, rows = fitted(), (corpus().metadata["party"] == "b").to_numpy()
    shares, topics = fit.doc_topics.to_numpy()[rows], fit.topics.to_numpy()
    counts = topics * (shares.T @ (corpus().counts.toarray()[rows] / (shares @ topics)))
    expected = (counts[2] + 50 * topics[2]) / (counts[2].sum() + 50)
    table = fit.named({2: "war"}).wording("party", "war", 5, shrinkage=50).query("group == 'b'")
    assert table["word"].tolist() == np.argsort(-expected)[:5].tolist()
    assert table["probability"].to_numpy() == pytest.approx(np.sort(expected)[:-6:-1], rel=1e-4)
    assert table["tokens"].to_numpy() == pytest.approx(corpus().lengths[rows] @ shares[:, 2], rel=1e-4)
    assert set(table["topic"]) == {"war"}
    periods = fit.wording("year", 0, words=[3, 1], periods=2)
    assert periods["group"].tolist() == ["1900 to 1949"] * 2 + ["1950 to 1999"] * 2
    assert periods["word"].tolist() == [3, 1] * 2


def dialects(ppl, doc, word, n_docs, n_words, party, n_party):
    dist = ppl.distributions
    with ppl.plate("party", n_party, dim=-2), ppl.plate("topic", 2):
        phi = ppl.sample("phi", dist.Dirichlet(np.full(n_words, 0.1)))
    with ppl.plate("doc", n_docs):
        theta = ppl.sample("theta", dist.Dirichlet(np.full(2, 0.5)))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(theta[doc]))
        ppl.sample("w", dist.Categorical(phi[party[doc], z]), obs=word)


def test_a_models_own_topics_are_used_for_its_own_groups(tmp_path):
    fit = fit_of(zoo.TopicModel(dialects), data=corpus()[1::4])
    table = fit.wording("party", words=range(120))
    phi = fit.idata["posterior_mean"]["phi"].values[fit.idata.attrs["best_chain"]]
    assert table["probability"].to_numpy() == pytest.approx(phi.swapaxes(0, 1).ravel(), rel=1e-4)
    assert (table.attrs["source"], fit.wording("author").attrs["source"]) == ("model", "counts")
    fit.save(tmp_path / "fit.nc")
    opened = zoo.load(tmp_path / "fit.nc")
    assert len(zoo.plots.topics_over(opened, "year").axes) == 2
    with pytest.raises(Exception, match="model="):
        opened.effects("party")


def test_the_distinctive_word_is_the_one_that_a_group_has_to_itself():
    texts = ["tax tax tax tax levy", "tax tax tax tax duty", "ship sail", "ship sail"] * 30
    data = zoo.Corpus.from_texts(texts, metadata={"side": ["old", "new"] * 60})
    fit = fit_of(zoo.LDA(2), data=data)
    assert fit.wording("side", 0, 1)["word"].tolist() == ["tax", "tax"]
    assert fit.wording("side", 0, 1, distinctive=True)["word"].tolist() == ["duty", "levy"]


def with_gap():
    fit = fitted()
    metadata = fit.corpus.metadata.assign(year=fit.corpus.metadata["year"].mask(fit.corpus.ids == 7))
    return type(fit)(fit.model, replace(fit.corpus, _metadata=metadata), fit.idata)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: fit.effects("party + C(author)"), ValueError, r"cannot tell the effects of \['party"),
        (lambda fit: fit.expected_shares("party + C(author)"), ValueError, "cannot tell"),
        (lambda fit: fit.effects("1"), ValueError, "no term but"),
        (lambda fit: fit.effects("party + (1 | author)"), ValueError, "cluster='author'"),
        (lambda fit: fit.effects("party", cluster="who"), ValueError, "no column 'who'"),
        (lambda fit: fit.effects("party", cluster=["author"]), TypeError, "one metadata column"),
        (lambda fit: fit.effects("party", level=95), ValueError, "between 0 and 1"),
        (lambda fit: fit.effects("party", weights="words"), ValueError, "one of"),
        (lambda fit: fit.effects("party", reference="a"), TypeError, "is a dict"),
        (lambda fit: fit.effects("party", reference={"party": "z"}), ValueError, "No document's"),
        (lambda fit: fit.effects("year", reference={"year": 1950}), ValueError, "no reference level"),
        (lambda fit: fit.effects("party", where=[1, 2]), ValueError, "True or False"),
        (lambda fit: fit.effects("party", where=fit.corpus.lengths < 0), ValueError, "2 or more"),
        (lambda fit: fit.effects("party", where=fit.corpus.metadata["party"] == "a"), ValueError, "the same"),
        (lambda fit: with_gap().effects("year"), ValueError, "'year' is missing for document 7"),
        (lambda fit: with_gap().effects("party", cluster="year"), ValueError, "missing for document 7"),
        (lambda fit: fit.expected_shares("party", "year"), ValueError, "formula's columns"),
        (lambda fit: fit.wording("party", periods=3), ValueError, "has categories"),
        (lambda fit: fit.wording("party", words=["nothing"]), ValueError, "lacks"),
    ],
)
def test_bad_input_is_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(fitted())
