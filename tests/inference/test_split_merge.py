"""Split-merge moves: against enumeration, by Geweke's test, and on mixtures whose modes hold sweeps."""

from dataclasses import replace

import numpy as np
import pytest

import ppl_models as zoo
from inference.backends.gibbs import split_merge
from inference.backends.gibbs.crossings import Deals, with_split_merge
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.sampler import random_start
from inference.prediction.forward import simulate
from inference.structure.graph import count
from ppl_models.topics.consensus import admixture
from tests.exact import MOST_ERRORS, enumerate_structure, errors
from tests.inference.test_small import STRUCTURES
from tests.mutants import mutant
from tests.programs import read_structure


def rates(ppl, x, n_clusters=2, shapes=1.0):
    dist = ppl.distributions
    weights = ppl.sample("weights", dist.Dirichlet(np.ones(n_clusters)))
    with ppl.plate("cluster", n_clusters):
        rate = ppl.sample("rate", dist.Gamma(shapes, 0.01))
    with ppl.plate("row", len(x)):
        z = ppl.sample("z", dist.Categorical(weights))
        ppl.sample("x", dist.Poisson(rate[z]), obs=x)


# Three groups and two clusters: the middle one joins the low or the high one.
THREE_GROUPS = {"x": np.array([24, 25, 26, 25, 100, 101, 99, 100, 100, 230, 232, 229])}
# Two groups, and priors that prefer one way of numbering them.
UNLIKE_PRIORS = {"x": np.array([20, 22, 21, 19, 60, 63, 58]), "shapes": np.array([1.0, 2.0])}
FAR_APART = {"x": np.repeat([5, 200], 6)}


@pytest.mark.parametrize("name", ["lda", "unigrams", "authors", "nested", "blocks", "random 1", "random 4"])
def test_the_moves_alone_match_enumeration(name):
    structure, rng = STRUCTURES[name](), np.random.default_rng(0)
    (states, weights), dealt, z = enumerate_structure(structure), with_split_merge(structure), []
    deals = Deals(structure, dealt)
    moves = split_merge.SplitMerge(deals.links, deals.sets, random_start(structure, rng))
    assert dealt
    for _ in range(4000):
        moves.attempt(rng, {}, 3)
        if len(dealt) < len(structure.hidden):
            list(moves.sweep(rng, {}, 1.0))
        z.append(np.concatenate(list(moves.hidden().values())))
    z, together = np.array([z]), np.tensordot(weights, states[..., None] == states[:, None], 1)
    assert errors(z, weights @ states) < MOST_ERRORS
    assert errors(z[..., None] == z[..., None, :], together) < MOST_ERRORS


TOKENS = {
    "doc": np.arange(36) // 6,
    "word": np.arange(36) % 6,
    "n_docs": 6,
    "n_words": 6,
    "alpha": np.full(3, 0.3),
}
DESIGNS = {
    "rates": lambda: read_structure(rates, {"x": np.zeros(24, int), "n_clusters": 4, "shapes": 0.5}),
    "topics": lambda: read_structure(admixture, TOKENS),
}


def geweke_errors(name, module, rounds=1000):
    """Given data that were drawn with the labels, the moves must keep the joint law of the two."""
    structure, rng, differences = DESIGNS[name](), np.random.default_rng(0), []
    label, seen = structure.incomplete
    sets = [module.Labelled(np.arange(label.size), np.zeros(label.n_values, int))]
    for _ in range(rounds):
        truth = simulate(structure, rng, {})
        given = replace(structure, draws=(label, replace(seen, observed=truth[seen.name])))
        moves = module.SplitMerge(DrawLinks(given), sets, {"z": truth["z"]})
        moves.attempt(rng, {}, 10)
        before, after = (
            (
                np.mean(z[:, None] == z),
                given.collapsed_log_density(given.tables, count(given.draws, {"z": z})),
            )
            for z in (truth["z"], moves.hidden()["z"])
        )
        differences.append(np.subtract(after, before))
    return errors([differences], 0)


@pytest.mark.parametrize("name", DESIGNS)
def test_geweke(name):
    assert geweke_errors(name, split_merge) < MOST_ERRORS


def test_geweke_fails_if_every_move_is_accepted(tmp_path):
    wrong = mutant(split_merge, "- before > -rng", "- before + np.inf > -rng", tmp_path)
    assert geweke_errors("topics", wrong) > MOST_ERRORS


def shares_of_a_mode(data, in_mode, **options):
    method = zoo.Gibbs(draws=1000, thin=4, **options)
    rate = zoo.infer(rates, data, method, seed=0, progress=False)["posterior"]["rate"].values
    return in_mode(rate).astype(float)


@pytest.mark.parametrize(
    ("data", "of_labels", "of_rates"),
    [
        (THREE_GROUPS, lambda z: z[:, 0] == z[:, 5], lambda rate: rate.min(axis=-1) > 45),
        (UNLIKE_PRIORS, lambda z: z[:, 0] == 0, lambda rate: rate[..., 0] < rate[..., 1]),
    ],
)
def test_modes_get_their_weights_where_plain_sweeps_stay_in_one(data, of_labels, of_rates):
    states, weights = enumerate_structure(read_structure(rates, data))
    mass = weights @ of_labels(states)
    assert 0.1 < abs(mass - 0.5) < 0.45
    crossing, plain = (shares_of_a_mode(data, of_rates, cross_modes=each) for each in (True, False))
    assert errors(crossing, mass) < MOST_ERRORS
    assert np.abs(crossing.mean(axis=1) - mass).max() < 0.1
    assert set(plain.mean(axis=1)) <= {0, 1}


@pytest.mark.parametrize(("data", "has_jumped"), [(THREE_GROUPS, True), (FAR_APART, False)])
def test_only_chains_that_have_jumped_go_on_with_the_moves(data, has_jumped):
    state = zoo.infer(rates, data, seed=0, progress=False)["last_state"]
    assert np.all(state["chain.has_jumped"] == has_jumped)


def test_a_chain_with_moves_extends_to_the_longer_run():
    short, long = (zoo.Gibbs(warmup=200, draws=n, thin=3) for n in (7, 40))
    first, whole = (zoo.infer(rates, THREE_GROUPS, each, seed=1, progress=False) for each in (short, long))
    extended = zoo.infer(rates, THREE_GROUPS, long, extends=first, progress=False)
    assert first["last_state"]["chain.has_jumped"].any()
    np.testing.assert_array_equal(extended["traces"]["lp"], whole["traces"]["lp"])
