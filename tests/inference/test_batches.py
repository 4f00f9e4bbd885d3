"""Recording many steps at once: the result is that of one step at a time, with labels followed."""

import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist

from inference.reading.problem import Problem
from inference.results.extension import snapshot_of
from inference.results.record import Plan, Record
from inference.results.tree import build_tree
from inference.running.markov import Steps, batched_chain

WARMUP, LENGTH = 7, 607
MOVES = np.array([[0.6, 0.3, 0.1], [0.1, 0.6, 0.3], [0.25, 0.15, 0.6]])
CENTRES = np.array([[0.0, 1000.0], [0.0, 1001.0], [0.0, 1002.0]])


def chain_and_switch(y):
    """Two sets of labels. One numbers both axes of a site, and the other turns a probability over."""
    moves = numpyro.sample("moves", dist.Dirichlet(np.ones((3, 3))).to_event(1))
    centre = numpyro.sample("centre", dist.Normal().expand([3, 2]).to_event())
    scale = numpyro.sample("scale", dist.HalfNormal().expand([2]).to_event())
    wide = numpyro.sample("wide", dist.Bernoulli(numpyro.sample("share", dist.Beta(1.0, 1.0))))
    first = numpyro.sample("first", dist.Categorical(np.ones(3) / 3))
    second = numpyro.sample("second", dist.Categorical(moves[first]))
    third = numpyro.sample("third", dist.Categorical(moves[second]))
    numpyro.sample("y", dist.Normal(centre[third], scale[wide]).to_event(1), obs=y)


STRUCTURE = Problem(chain_and_switch, {"y": np.zeros(2)}).outline(["unknown"])


def path(seed, switching):
    """The centres' first column is noise, and far wider than the gaps that tell the labels apart."""
    rng, steps = np.random.default_rng(seed), []
    for _ in range(LENGTH):
        if not steps or rng.random() < switching:
            order, turned = rng.permutation(3), rng.integers(2)
        step = {"moves": MOVES[order][:, order] + rng.normal(0, 0.01, (3, 3))}
        step["centre"] = CENTRES[order] + rng.normal(0, [100, 0.05], (3, 2))
        step["scale"] = np.roll([1.0, 5.0], turned) + rng.normal(0, 0.1, 2)
        steps.append(step | {"share": abs(turned - 0.2)})
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def chain_of(values, record, batch, draws, thin):
    def advance(first, n):
        assert n <= batch
        assert first >= WARMUP or first + n <= WARMUP
        own = {name: each[first : first + n] for name, each in values.items()}
        steps = Steps({"lp": np.arange(first, first + n)}, own, lambda at: {k: v[at] for k, v in own.items()})
        return steps if first >= WARMUP else None

    return batched_chain(advance, batch, WARMUP, draws, thin, record, lambda: {"place": np.zeros(1)})


def tree_of(batch, switching=0.1, draws=200, memory=1e9, extends=None):
    plan = Plan(STRUCTURE, 2, draws, memory)
    records = [Record(plan, chain) for chain in range(2)]
    for chain, record in enumerate(records):
        if extends:
            record.restore(snapshot_of(extends, plan, chain))
        assert sum(chain_of(path(chain, switching), record, batch, draws, 3)) == pytest.approx(1)
        record.finish()
    return build_tree(plan, records, "lp", {}, {})


@pytest.mark.parametrize("memory", [1e9, 5000])
def test_the_result_does_not_depend_on_the_batches(memory):
    one, *others = (tree_of(batch, memory=memory) for batch in (1, 5, 64, 1000))
    assert all(one.equals(other) for other in others)
    np.testing.assert_array_equal(one["traces/lp"][0], np.arange(WARMUP, LENGTH))
    stored = one["sample_stats/lp"].values[0] - WARMUP + 1
    assert (len(stored), stored[-1]) == (200 if memory == 1e9 else 17, 600)
    assert not np.any(stored % 3)


@pytest.mark.parametrize("switching", [0, 0.1])
def test_labels_are_followed_on_every_axis_and_in_any_units(switching):
    tree = tree_of(50, switching)
    order = np.argsort(tree["posterior_mean/centre"].values[0, :, 1])
    turned = tree["posterior_mean/scale"].values[0].argmin()
    for group in ("posterior", "posterior_mean"):
        values = {name: each.values for name, each in tree[group].data_vars.items()}
        assert np.abs(values["moves"][..., order, :][..., order] - MOVES).max() < 0.05
        assert np.abs(values["centre"][..., order, 1] - CENTRES[:, 1]).max() < 0.25
        np.testing.assert_allclose(values["share"], abs(turned - 0.2), rtol=1e-6)
    switches = [each.values for name, each in tree["chains"].data_vars.items() if "switches" in name]
    assert np.all(np.array(switches) > 10) if switching else not np.any(switches)


def test_an_extended_run_is_the_longer_run():
    whole, extended = tree_of(64), tree_of(64, extends=tree_of(64, draws=77))
    assert all(whole[group].equals(extended[group]) for group in ("traces", "chains"))
    for group in ("posterior", "posterior_mean"):
        for name, values in whole[group].data_vars.items():
            np.testing.assert_allclose(extended[group][name], values, rtol=1e-5, atol=1e-5)


def test_a_snapshot_between_batches_carries_on_exactly():
    plan, values = Plan(STRUCTURE, 3, 200, 1e9), path(0, 0.1)
    whole, part, resumed = (Record(plan, chain) for chain in range(3))
    list(chain_of(values, whole, 50, 200, 3))
    running = chain_of(values, part, 50, 200, 3)
    for _ in range(6):
        next(running)
    resumed.restore(part.snapshot())
    list(chain_of(values, resumed, 50, 200, 3))
    np.testing.assert_equal(resumed.snapshot(), whole.snapshot())


@pytest.mark.parametrize("turns", [1, 2, 9])
def test_a_chain_that_is_closed_before_its_first_draw_stores_one(turns):
    record = Record(Plan(STRUCTURE, 1, 2, 1), 0)
    running = chain_of(path(0, 0), record, 2, 2, 300)
    for _ in range(turns):
        next(running)
    running.close()
    assert list(record.stored_steps) == [record.n_steps - 1]
    assert record.draws["scale"][0].sum() == pytest.approx(6, abs=0.5)


def test_a_chain_that_was_saved_with_no_labels_carries_on_and_follows_them():
    plain, plan, values = Plan(STRUCTURE, 1, 200, 1e9), Plan(STRUCTURE, 1, 200, 1e9), path(0, 0.1)
    plain.labels = []
    part, resumed = Record(plain, 0), Record(plan, 0)
    running = chain_of(values, part, 3, 200, 3)
    while not part.stored_steps:
        next(running)
    resumed.restore(part.snapshot())
    assert resumed.position == WARMUP + 3
    list(chain_of(values, resumed, 50, 200, 3))
    assert np.ptp(resumed.draws["centre"][1:, :, 1], axis=0).max() < 0.5
