"""Random programs of tables and draws: Gibbs and Exact against a brute force that runs the program itself."""

from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import logsumexp

import ppl_models as zoo
from inference.backends.gibbs.sampler import choose_kernel, random_start
from tests.exact import assert_agrees, log_beta
from tests.programs import read_structure

SIZES = {"outer": 2, "inner": 3}


def random_program(seed):
    """Draws in two plates, whose rows are picked by columns and earlier draws, and that may share tables."""
    rng, tables, draws = np.random.default_rng(seed), {}, []
    for number in range(rng.integers(3, 6)):
        plate, hidden = str(rng.choice(list(SIZES))), [draw for draw in draws if draw["observed"] is None]
        picks = []
        for _ in range(rng.integers(0 if number == 0 else 1, 3)):
            if hidden and rng.random() < 0.7:
                parent = hidden[rng.integers(len(hidden))]
                own = parent["plate"] == plate and rng.random() < 0.7
                picks.append(
                    (parent["name"], None if own else rng.integers(SIZES[parent["plate"]], size=SIZES[plate]))
                )
            else:
                picks.append((None, rng.integers(2, size=SIZES[plate])))
        table = f"table{len(picks)}{rng.integers(2)}"
        tables.setdefault(table, rng.uniform(0.3, 2, [2] * (len(picks) + 1)))
        is_hidden = number == 0 or (len(hidden) < 3 and rng.random() < 0.4)
        observed = None if is_hidden else rng.integers(2, size=SIZES[plate])
        draws.append(
            {"name": f"x{number}", "plate": plate, "picks": picks, "table": table, "observed": observed}
        )

    def program(ppl):
        dist = ppl.distributions
        values = {
            name: ppl.sample(name, dist.Dirichlet(prior).to_event(prior.ndim - 1))
            for name, prior in tables.items()
        }
        plates = {name: ppl.plate(name, size) for name, size in SIZES.items()}
        for draw in draws:
            row = tuple(
                column if not name else values[name] if column is None else values[name][column]
                for name, column in draw["picks"]
            )
            with plates[draw["plate"]]:
                values[draw["name"]] = ppl.sample(
                    draw["name"], dist.Categorical(values[draw["table"]][row]), obs=draw["observed"]
                )

    return program, tables, {draw["name"]: SIZES[draw["plate"]] for draw in draws if draw["observed"] is None}


def collapsed_log_joint(program, tables, hidden):
    """Runs the program on a stand-in library in which a table holds the numbers of its cells."""
    firsts = dict(zip(tables, np.cumsum([0, *(prior.size for prior in tables.values())]), strict=False))
    counts = np.zeros(sum(prior.size for prior in tables.values()))

    def sample(name, cells, obs=None):
        if name in tables:
            return firsts[name] + np.arange(tables[name].size).reshape(tables[name].shape)
        value = hidden.get(name, obs)
        np.add.at(counts, np.broadcast_to(cells, (len(value), 2))[np.arange(len(value)), value], 1)
        return value

    dist = SimpleNamespace(Categorical=lambda cells: cells, Dirichlet=lambda _: SimpleNamespace(to_event=int))
    program(SimpleNamespace(sample=sample, distributions=dist, plate=lambda *_: nullcontext()))
    return sum(
        np.sum(log_beta(prior + counts[firsts[name] :][: prior.size].reshape(prior.shape)) - log_beta(prior))
        for name, prior in tables.items()
    )


@pytest.mark.parametrize("seed", range(25))
def test_gibbs_equals_enumeration(seed):
    program, tables, sizes = random_program(seed)
    states = np.array(list(product(range(2), repeat=sum(sizes.values()))))
    parts = (np.split(state, np.cumsum(list(sizes.values()))[:-1]) for state in states)
    log_joint = np.array(
        [collapsed_log_joint(program, tables, dict(zip(sizes, each, strict=True))) for each in parts]
    )
    weights = np.exp(log_joint - logsumexp(log_joint))
    assert zoo.infer(program, {}, zoo.Exact(1), chains=1)["chains"]["score"][0] == pytest.approx(
        logsumexp(log_joint)
    )

    structure, rng = read_structure(program, {}), np.random.default_rng(seed)
    kernel, priors = (
        choose_kernel(structure)(random_start(structure, rng)),
        {table.name: table for table in structure.tables},
    )
    z = []
    for _ in range(6000):
        list(kernel.sweep(rng, priors, 1.0))
        z.append(np.concatenate([kernel.hidden()[name] for name in sizes]))
    assert_agrees([np.einsum("si,sj->sij", z, z)], np.einsum("s,si,sj->ij", weights, states, states))
