"""The row pattern's summation and kernel, against enumeration."""

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from inference.backends.gibbs import rows as row_kernel
from inference.backends.gibbs.rows import RowKernel
from inference.backends.gibbs.sampler import choose_kernel, random_start
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram, count
from inference.summing import rows
from inference.summing.enumeration import Enumeration
from inference.summing.rows import RowPattern, RowSummation
from inference.summing.summation import summation
from inference.summing.terms import at_naturals
from tests.exact import MOST_ERRORS, enumerate_structure, errors
from tests.mutants import mutant

LOOP = zoo.BayesNet(
    [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d"), ("seen", "d"), ("seen", "c"), ("d", "e")],
    states={"a": [0, 1], "b": [0, 1, 2], "c": [0, 1], "d": [0, 1], "e": [0, 1], "seen": [0, 1]},
)
_ = None
ROWS = pd.DataFrame(
    [
        [_, _, _, _, 1, 0],
        [0, 2, _, 1, _, 0],
        [1, _, 0, _, 1, 1],
        [_, 0, 1, 0, 0, 0],
        *[[0, 2, 1, 1, 1, 0]] * 2,
    ],
    columns=["a", "b", "c", "d", "e", "seen"],
)
EXCLUSIVE_OR = zoo.BayesNet(
    [("a", "c"), ("b", "c")],
    {"a": [0.5, 0.5], "b": [0.5, 0.5], "c": np.eye(2)[[[0, 1], [1, 0]]]},
    states=[0, 1],
)
TIED = pd.DataFrame([[_, _, 1], [_, _, 0], [_, _, 1], [1, 0, 1], [1, _, _]], columns=["a", "b", "c"])


def random_naturals(structure):
    rng = np.random.default_rng(0)
    return at_naturals({table.name: rng.normal(size=table.shape) for table in structure.tables})


def test_sums_match_enumeration_under_tables_that_are_not_normalised():
    structure = LOOP.structure(ROWS)
    sums, natural = summation(structure), random_naturals(structure)
    assert isinstance(sums, RowSummation)
    counts, log_likelihood = sums.expected_counts(natural)
    expected, expected_log_likelihood = Enumeration(structure).expected_counts(natural)
    assert log_likelihood == pytest.approx(expected_log_likelihood, rel=1e-12)
    assert counts.keys() == expected.keys()
    for name in counts:
        np.testing.assert_allclose(counts[name], expected[name], atol=1e-12)


@pytest.mark.parametrize("units", [[1], [0, 2, 5]])
def test_a_subset_holds_its_rows(units):
    structure = LOOP.structure(ROWS)
    sums, natural = summation(structure), random_naturals(structure)
    part = summation(sums.subset(np.array(units)))
    np.testing.assert_allclose(part.log_likelihood(natural), sums.log_likelihood(natural)[units])


def chain_errors(structure, prior_of=lambda table: table):
    """How far the kernel's singles and pairs of hidden values lie from the exact ones."""
    rng, tables = np.random.default_rng(0), {table.name: prior_of(table) for table in structure.tables}
    kernel, visited = choose_kernel(structure)(random_start(structure, rng)), []
    assert isinstance(kernel, RowKernel)
    for _ in range(6001):
        list(kernel.sweep(rng, tables, 1.0))
        visited.append(np.concatenate([kernel.hidden()[draw.name] for draw in structure.hidden]))
    for name, expected in count(structure.incomplete, kernel.hidden()).items():
        np.testing.assert_array_equal(kernel.counts()[name], expected)
    states, weights = enumerate_structure(structure)
    varies = np.ptp(states, axis=0) > 0
    first, second = np.triu_indices(varies.sum())

    def pairs(values):
        return (values[:, varies] == 1)[:, first] & (values[:, varies] == 1)[:, second]

    return errors(pairs(np.array(visited[1:]))[None], weights @ pairs(states))


@pytest.mark.parametrize(
    ("net", "table"), [(LOOP, ROWS), (EXCLUSIVE_OR, TIED)], ids=["loop", "deterministic"]
)
def test_the_kernel_samples_the_exact_posterior(net, table):
    assert chain_errors(net.structure(table, prior=0.5)) < MOST_ERRORS


def test_a_kernel_with_the_wrong_prior_is_caught():
    wrong = {table.name: table for table in LOOP.structure(ROWS, prior=1.0).tables}
    assert chain_errors(LOOP.structure(ROWS, prior=0.5), lambda table: wrong[table.name]) > MOST_ERRORS


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("lambda cell: message[cell]", "lambda cell: 1.0"), ("totals[row_of[cell]]\n", "1.0\n")],
    ids=["no messages", "no totals"],
)
def test_a_wrong_kernel_is_caught(right, wrong, tmp_path, monkeypatch):
    monkeypatch.setattr(row_kernel, "_sweep", mutant(row_kernel, right, wrong, tmp_path)._sweep)
    assert chain_errors(LOOP.structure(ROWS, prior=0.5)) > MOST_ERRORS


def test_a_shared_table_is_not_the_row_pattern():
    def chain(ppl, last):
        dist = ppl.distributions
        with ppl.plate("state", 2):
            moves = ppl.sample("moves", dist.Dirichlet(np.ones(2)))
        with ppl.plate("row", len(last)):
            first = ppl.sample("first", dist.Categorical(moves[0]))
            second = ppl.sample("second", dist.Categorical(moves[first]))
            ppl.sample("third", dist.Categorical(moves[second]), obs=last)

    assert RowPattern.find(Problem(chain, {"last": np.array([0, 1])}).structure) is None


def test_past_the_memory_limit_only_tables_without_zeros_get_the_plain_kernel(monkeypatch):
    monkeypatch.setattr(rows, "MEMORY_LIMIT", 1)
    assert choose_kernel(LOOP.structure(ROWS)).func.__name__ == "PlainKernel"
    with pytest.raises(UnsupportedProgram, match="takes more than"):
        choose_kernel(EXCLUSIVE_OR.structure(TIED))
