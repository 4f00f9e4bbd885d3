"""Labels trade places just when the density allows it, in any program."""

import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist
from numpyro.contrib.control_flow import scan
from numpyro.ops.indexing import Vindex
from scipy import integrate, stats

import ppl_models as zoo
from inference.reading.numpyro_density import NumPyroDensity
from inference.reading.problem import Problem
from inference.results.labels import exchangeable_labels
from inference.structure.graph_symmetry import symmetries
from inference.structure.moves import VALUES
from tests.programs import read_structure
from tests.textbook.cases import CASES

RNG = np.random.default_rng(0)
POINTS = np.concatenate([RNG.normal(-3, 1, 100), RNG.normal(4, 1, 100)])


def found(program, **data):
    problem = Problem(program, data)
    structure = problem.structure if problem.has_structure else problem.outline(["unknown"])
    return [
        (sorted(move if move.first else move[:2] for move in each.moves), each.kinds.tolist())
        for each in symmetries(structure)
    ]


@pytest.mark.parametrize("method", ["gibbs", zoo.NUTS(300, 500)])
def test_a_prior_that_is_symmetric_only_at_its_start_keeps_its_labels(method):
    def program(ppl, x):
        b = ppl.sample("b", dist.LogNormal(-2.0, 0.2))
        pi = ppl.sample("pi", dist.Beta(1.0, b))
        with ppl.plate("state", 2):
            table = ppl.sample("table", dist.Dirichlet(np.ones(2)))
        with ppl.plate("row", len(x)):
            ppl.sample("x", dist.Categorical(table[ppl.sample("z", dist.Bernoulli(pi))]), obs=x)

    # One observation from flat tables says nothing, so the posterior is the prior.
    expected = integrate.quad(lambda b: stats.lognorm(0.2, scale=np.exp(-2)).pdf(b) / (1 + b), 0, 1)[0]
    tree = zoo.infer(program, {"x": [0]}, method, chains=2, seed=0)
    assert float(tree["posterior_mean/pi"].mean()) == pytest.approx(expected, abs=0.02)


def topics(prior):
    def program(ppl, word):
        words = ppl.sample("words", dist.Dirichlet(prior(ppl)).to_event(1))
        shares = ppl.sample("shares", dist.Dirichlet(np.ones(4)))
        with ppl.plate("token", len(word)):
            ppl.sample("w", dist.Categorical(words[ppl.sample("z", dist.Categorical(shares))]), obs=word)

    return program


def test_only_unseeded_topics_trade_places():
    seeds = np.eye(4, 5) * [[1], [1], [0], [0]]
    seeded = topics(lambda ppl: 0.5 * jnp.exp(ppl.sample("b", dist.Normal()) * seeds))
    assert found(seeded, word=[0, 1]) == [([("shares", 0), ("words", 0)], [0, 1, 2, 2])]


@pytest.mark.parametrize(("centres", "kinds"), [([0.0] * 4, [0] * 4), ([0.0, 1, 0, 2], [0, 1, 0, 3])])
def test_a_hyperparameter_for_each_label_moves_with_it(centres, kinds):
    program = topics(lambda ppl: ppl.sample("eta", dist.LogNormal(np.array(centres)))[:, None] * np.ones(5))
    assert found(program, word=[0, 1]) == [([("eta", 0), ("shares", 0), ("words", 0)], kinds)]


def counts(ppl, y, weights):
    with ppl.plate("cluster", 3):
        rate = ppl.sample("rate", dist.Gamma(1.0, 0.05))
    with ppl.plate("row", len(y)):
        ppl.sample("y", dist.Poisson(rate[ppl.sample("z", dist.Categorical(weights))]), obs=y)


def test_known_weights_tell_labels_apart_only_where_they_differ():
    assert found(counts, y=[1], weights=[0.25, 0.5, 0.25])[0][1] == [0, 1, 0]
    assert not found(counts, y=[1], weights=[0.2, 0.5, 0.3])


def test_rates_are_matched():
    y = np.random.default_rng(0).poisson(np.repeat([2, 20, 60], 50))
    tree = zoo.infer(counts, {"y": y, "weights": np.ones(3) / 3}, zoo.Gibbs(100, 50, 4), chains=6, seed=0)
    rates = tree["posterior_mean/rate"].values
    np.testing.assert_allclose(np.sort(rates[0]), [2, 20, 60], rtol=0.15)
    np.testing.assert_allclose(rates, rates[[0] * 6], rtol=0.02)


def test_a_draw_that_picks_nothing_has_no_labels_to_match():
    def program(ppl):
        ppl.sample("z", dist.Categorical(ppl.sample("p", dist.Dirichlet(np.ones(3)))))

    assert not found(program)


def blocks(ppl, source, target, linked):
    weights = ppl.sample("weights", dist.Dirichlet(np.ones(3)))
    with ppl.plate("from", 3, dim=-2), ppl.plate("to", 3):
        eta = ppl.sample("eta", dist.Beta(1.0, 1.0))
    with ppl.plate("node", 36):
        z = ppl.sample("z", dist.Categorical(weights))
    with ppl.plate("pair", len(linked)):
        ppl.sample("link", dist.Bernoulli(eta[z[source], z[target]]), obs=linked)


def links():
    truth, block = np.array([[0.9, 0.1, 0.5], [0.1, 0.6, 0.05], [0.05, 0.9, 0.3]]), np.arange(36) % 3
    source, target = np.nonzero(~np.eye(36, dtype=bool))
    linked = np.random.default_rng(0).random(len(source)) < truth[block[source], block[target]]
    return {"source": source, "target": target, "linked": linked * 1}


def test_both_axes_of_a_block_model_are_matched_together():
    tree = zoo.infer(blocks, links(), zoo.Gibbs(100, 50, 2), chains=8, seed=0)
    scores = tree["chains/score"].values
    eta = tree["posterior_mean/eta"].values[scores > scores.max() - 5]
    assert len(eta) > 4
    assert np.ptp(eta, axis=0).max() < 0.03


@pytest.mark.parametrize("seed", range(10))
def test_any_renumbering_of_a_block_model_is_undone(seed):
    (labels,), rng = exchangeable_labels(read_structure(blocks, links())), np.random.default_rng(seed)
    # Rows that hold the same numbers can be told apart only by where they hold them.
    eta = np.array([rng.permutation([0.1, 0.5, 0.9]) for _ in range(3)])
    reference = {"eta": np.stack([1 - eta, eta], axis=-1), "weights": np.ones(3) / 3}
    moved = {name: values.copy() for name, values in reference.items()}
    labels.permute(moved, rng.permutation(3))
    labels.permute(moved, labels.match(moved, reference))
    np.testing.assert_array_equal(moved["eta"], reference["eta"])


def test_explain_gives_a_node_its_part_at_both_ends_of_a_link():
    text = zoo.explain(blocks, links()).text
    assert "n_eta[k, z[target], link]" in text
    assert "n_eta[z[source], k, link]" in text
    assert "n_eta[k, k" not in text


def gaussians(ppl, y):
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(y[:2] * 0 + 1))
    with ppl.plate("cluster", 2):
        mean = ppl.sample("mean", dist.Normal(0.0, 10.0))
        scale = ppl.sample("scale", dist.HalfNormal(5.0))
    with ppl.plate("row", len(y)):
        z = ppl.sample("z", dist.Categorical(weights))
        ppl.sample("y", dist.Normal(mean[z], scale[z]), obs=y)


def test_a_mixture_that_is_not_conjugate_is_matched_under_every_method():
    methods = {"nuts": zoo.NUTS(150, 150), "svi": "svi"}
    comparison = zoo.compare(gaussians, {"y": POINTS}, methods=methods, chains=6, seed=0, held_out=None)
    for tree in comparison.fits.values():
        means = tree["posterior/mean"].mean(["chain", "draw"]).values
        np.testing.assert_allclose(np.sort(means), [-3, 4], atol=0.3)
        assert "different modes" not in zoo.diagnose(tree).problems
    assert comparison.table["mean_error"].max() < 1


def test_what_moves_with_the_labels_of_any_program():
    def switch(y):
        share = numpyro.sample("share", dist.Beta(2.0, 2.0))
        raw = numpyro.sample("raw", dist.Normal().expand([2, 2]).to_event())
        numpyro.sample("by_column", dist.Normal().expand([2]).to_event())
        mean = numpyro.deterministic("mean", 3 * raw.T)
        with numpyro.plate("row", len(y)):
            z = numpyro.sample("z", dist.Bernoulli(share))
            numpyro.sample("y", dist.Normal(mean[z], 1.0).to_event(1), obs=y)

    def mixed(y, prior):
        weights = numpyro.sample("weights", dist.Dirichlet(np.ones(3)))
        components = dist.Normal(numpyro.sample("mean", prior), 1.0)
        numpyro.sample("y", dist.MixtureSameFamily(dist.Categorical(weights), components), obs=y)

    assert found(switch, y=POINTS.reshape(-1, 2)) == [([("mean", 0), ("raw", 1), ("share", VALUES)], [0, 0])]
    free = dist.Normal(np.array([0.0, 0, 5]))
    assert found(mixed, y=POINTS, prior=free) == [([("mean", 0), ("weights", 0)], [0, 0, 2])]
    bounded = dist.Uniform(0.0, np.array([10.0, 10.5, 10.0]))
    assert found(mixed, y=POINTS, prior=bounded) == [([("mean", 0), ("weights", 0)], [0, 1, 0])]
    assert not found(mixed, y=POINTS, prior=dist.ImproperUniform(dist.constraints.ordered_vector, (), (3,)))


def test_groups_with_the_same_data_are_not_labels():
    def program(y):
        with numpyro.plate("group", 2):
            numpyro.sample("y", dist.Normal(numpyro.sample("mean", dist.Normal())), obs=y)

    assert not found(program, y=[1.0, 1.0])


def test_svi_finds_a_sticky_chain_that_is_written_with_scan():
    def hmm(y):
        moves = numpyro.sample("moves", dist.Dirichlet(np.ones((2, 2))).to_event(1))
        mean = numpyro.sample("mean", dist.Normal(0.0, 5.0).expand([2]).to_event(1))

        def step(state, seen):
            state = numpyro.sample("state", dist.Categorical(Vindex(moves)[state]))
            numpyro.sample("y", dist.Normal(mean[state], 1.0), obs=seen)
            return state, None

        scan(step, numpyro.sample("first", dist.Categorical(np.ones(2) / 2)), y)

    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(400) < 0.05) % 2
    tree = zoo.infer(hmm, {"y": rng.normal(4 * states - 2.0)}, "svi", seed=0)
    moves, means = (tree["posterior"][name].mean(["chain", "draw"]).values for name in ("moves", "mean"))
    np.testing.assert_allclose(np.diag(moves), 0.95, atol=0.04)
    np.testing.assert_allclose(np.sort(means), [-2, 2], atol=0.3)


def background(doc, word, first):
    """Three topics, and a row of common words that comes after them or before."""
    share = numpyro.sample("share", dist.Beta(2.0, 4.0))
    topic_words = numpyro.sample("topic_words", dist.Dirichlet(np.full((4, word.max() + 1), 0.1)).to_event(1))
    doc_topics = numpyro.sample("doc_topics", dist.Dirichlet(np.full((doc.max() + 1, 3), 0.1)).to_event(1))
    with numpyro.plate("token", len(word)):
        is_common = numpyro.sample("common", dist.Bernoulli(share))
        z = numpyro.sample("z", dist.Categorical(doc_topics[doc]))
        row = jnp.where(is_common, 0 if first else 3, z + first)
        numpyro.sample("word", dist.Categorical(topic_words[row]), obs=word)


@pytest.mark.parametrize("first", [0, 1])
def test_a_row_beside_the_topics_keeps_its_place(first):
    doc, rng = np.repeat(np.arange(30), 40), np.random.default_rng(0)
    word = np.where(rng.random(len(doc)) < 0.3, 9, 3 * (doc % 3) + rng.integers(3, size=len(doc)))
    rows = ("topic_words", 0, 1) if first else ("topic_words", 0)
    assert found(background, doc=doc, word=word, first=first) == [([("doc_topics", 1), rows], [0, 0, 0])]
    data, coords = {"doc": doc, "word": word, "first": first}, {"topic_words_dim_0": list("abcd")}
    tree = zoo.infer(background, data, zoo.Gibbs(300, 50, 2), chains=6, seed=0, coords=coords)
    topics = tree["posterior/topic_words"].values
    themes = topics[:, :, first : first + 3, :9].reshape(-1, 3, 3, 3).sum(axis=-1).argmax(axis=-1)
    assert np.all(themes == themes[0])
    assert np.all(topics[:, :, 0 if first else 3].argmax(axis=-1) == 9)
    assert len(np.unique(tree["chains/doc_topics_dim_1_as_drawn"], axis=0)) > 1


@pytest.mark.parametrize(
    ("name", "moves"),
    [
        ("mixture_full", [("correlation", 0), ("loc", 0), ("scale", 0), ("weights", 0)]),
        ("hmm_gaussian_loop", [("loc", 0), ("scale", 0), ("transition", 0), ("transition", 1)]),
        ("hmm_sequences", [("emission", 0), ("initial", 0), ("transition", 0), ("transition", 1)]),
        ("lda_background", [("doc_topics", 1), ("topic_words", 0)]),
        ("change_point_index", None),
        ("zero_inflated", None),
    ],
)
def test_the_textbooks_labels_are_found_without_running_the_whole_density(name, moves, monkeypatch):
    """That takes tokens times words, and for a loop one run for each of its sites."""
    monkeypatch.setattr(NumPyroDensity, "at", None)
    symmetric = found(CASES[name].program(), **CASES[name].data(large=True))
    assert [(each, set(kinds)) for each, kinds in symmetric] == ([(moves, {0})] if moves else [])


def test_a_label_may_have_many_sites_of_its_own():
    def program(x, y):
        slopes = [numpyro.sample(f"slope_{j}", dist.Normal().expand([2]).to_event()) for j in range(len(x))]
        with numpyro.plate("row", len(y)):
            z = numpyro.sample("z", dist.Bernoulli(0.5))
            mean = sum(slope[z] * column for slope, column in zip(slopes, x, strict=True))
            numpyro.sample("y", dist.Normal(mean), obs=y)

    ((moves, _),) = found(program, x=POINTS[:50].reshape(10, 5), y=POINTS[:5])
    assert moves == [(f"slope_{j}", 0) for j in range(10)]


def test_a_stored_hidden_draw_is_renumbered_with_its_labels():
    def program(y):
        mean = numpyro.sample("mean", dist.Normal(0.0, 5.0).expand([2]).to_event())
        with numpyro.plate("row", len(y)):
            z = numpyro.sample("z", dist.Bernoulli(0.5))
            numpyro.sample("y", dist.Normal(mean[z], 0.3), obs=y)
        numpyro.factor("balance", -(jnp.sum(2 * z - 1) ** 2) / 100)

    y = np.repeat([-3.0, 4.0], 15)
    posterior = zoo.infer(program, {"y": y}, zoo.Gibbs(200, 20, 1), chains=6, seed=0)["posterior"]
    means = posterior["mean"].values
    assert np.ptp(means, axis=(0, 1)).max() < 1
    assert np.abs(np.take_along_axis(means, posterior["z"].values.astype(int), 2) - y).max() < 1
