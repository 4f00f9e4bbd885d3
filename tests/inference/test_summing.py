"""Sums over the hidden draws against brute force, and the tuned pass against the general one."""

import threading
from itertools import islice

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import ppl_models as zoo
from inference.backends.svi.token_updates import MemoryUpdates
from inference.prediction.forward import simulate
from inference.structure.graph import UnsupportedProgram, count
from inference.summing import likelihood
from inference.summing.bags import count_pairs
from inference.summing.distinct import distinct_rows
from inference.summing.enumeration import Enumeration
from inference.summing.scaling import scaled_weights
from inference.summing.summation import summation
from inference.summing.terms import at_values
from inference.summing.tokens import TokenPattern
from tests.exact import assert_agrees, enumerate_structure, named
from tests.programs import PROGRAMS, SUMMABLE, read_structure


@pytest.mark.parametrize("name", SUMMABLE)
def test_enumeration_equals_brute_force(name):
    structure, rng = read_structure(*SUMMABLE[name]), np.random.default_rng(0)
    tables, states = simulate(structure, rng, {}), enumerate_structure(structure)[0]
    counts = [count(structure.incomplete, named(structure, state)) for state in states]
    naturals = {table.name: table.family.natural(tables[table.name]) for table in structure.tables}
    log_joint = np.array([sum(np.sum(n * naturals[table]) for table, n in each.items()) for each in counts])
    weights = np.exp(log_joint - logsumexp(log_joint))

    enumeration = Enumeration(structure)
    expected, log_likelihood = enumeration.expected_counts(at_values(tables))
    assert log_likelihood == pytest.approx(logsumexp(log_joint))
    for table, values in expected.items():
        np.testing.assert_allclose(values, np.tensordot(weights, [each[table] for each in counts], 1))
    drawn = (enumeration.draw_hidden(at_values(tables), rng) for _ in range(3000))
    assert_agrees(
        [[np.concatenate([each[d.name] for d in structure.hidden]) for each in drawn]], weights @ states
    )
    last = np.array([enumeration.n_units - 1])
    whole, part = (
        each.log_likelihood(at_values(tables))
        for each in (enumeration, Enumeration(enumeration.subset(last)))
    )
    np.testing.assert_allclose(part, whole[last])


def test_draws_tied_across_elements_are_refused():
    with pytest.raises(UnsupportedProgram, match=r"'link'.*use Gibbs"):
        Enumeration(read_structure(*PROGRAMS["blocks"]))


@pytest.mark.parametrize("n_topics", [1, 5, 20])
@pytest.mark.parametrize("n_words", [10, 5000], ids=["matrix product", "pass over counts"])
def test_gradient_of_the_token_likelihood_is_the_expected_counts(n_topics, n_words):
    model = zoo.LDA(n_topics, 1.0, 1.0)
    structure = model.structure(model.simulate(20, n_words, 5, seed=0).corpus)
    values = simulate(structure, np.random.default_rng(0), {})
    logs = {table.name: table.family.natural(values[table.name]) for table in structure.tables}
    with jax.enable_x64():
        gradient = jax.grad(likelihood.log_likelihood(summation(structure), threading.Event()))(logs)
    for name, counts in Enumeration(structure).expected_counts(at_values(values))[0].items():
        np.testing.assert_allclose(gradient[name], counts, atol=1e-10)


def test_rows_of_real_numbers_are_told_apart():
    codes, examples = distinct_rows([np.array([0, 1, 0]), np.array([0.5, -1.5, 0.5])], 3)
    assert (codes.tolist(), examples.tolist()) == ([0, 1, 0], [0, 1])


@pytest.mark.parametrize("seed", range(20))
def test_distinct_rows_are_numbered_by_first_appearance(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(30))
    columns = [rng.integers(3, size=size).repeat(rng.integers(1, 4))[:size] for _ in range(seed % 4)]
    rows = [tuple(column[i] for column in columns) for i in range(size)]
    distinct = list(dict.fromkeys(rows))
    codes, examples = distinct_rows(columns, size)
    assert codes.tolist() == list(map(distinct.index, rows))
    assert examples.tolist() == list(map(rows.index, distinct))


@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_pairs_are_counted_in_any_order_and_left_as_they_were(order):
    doc, word = np.random.default_rng(0).integers([[1], [0]], [[6], [4]], (2, 40), np.int32)
    doc, before, expected = order(doc), word.copy(), np.zeros((8, 5))
    np.add.at(expected, (doc, word), 1)
    counts = count_pairs(doc, word, expected.shape)
    np.testing.assert_array_equal(counts.toarray(), expected)
    assert counts.nnz == np.count_nonzero(expected)
    np.testing.assert_array_equal(word, before)


@pytest.mark.parametrize("size", [1, 15, 16, 17, 40])
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 1e-5), (np.float64, 1e-13)])
def test_scaled_weights_are_the_exponentials_below_each_peak(size, dtype, rtol):
    logs = np.random.default_rng(size).uniform(-900, -870, (7, size)).astype(dtype)
    weights, peaks = scaled_weights(logs, dtype)
    np.testing.assert_array_equal(peaks, logs.max(axis=1))
    np.testing.assert_allclose(weights[:, :size], np.exp(logs - peaks[:, None]), rtol=rtol)
    assert not weights[:, size:].any()


def minibatch_cases():
    rng = np.random.default_rng(0)
    names = [["a"], ["a", "b"], ["c"], ["b", "c"], ["a"]]
    corpus = zoo.Corpus.from_counts(rng.integers(1, 4, (5, 6)), metadata={"authors": names})
    table = pd.DataFrame({"x": rng.normal(size=40), "n": rng.poisson(2, 40), "c": list("abcde") * 8})
    gappy, labels = table.mask(rng.random(table.shape) < 0.2), ["p", "q"] + [None] * 38
    yield from (read_structure(*each) for each in SUMMABLE.values())
    yield from (model.structure(corpus) for model in (zoo.AuthorTopic(3), zoo.PLSA(3, symmetric=True)))
    yield from (zoo.NaiveBayes().structure(rows, labels) for rows in (table, gappy))


@pytest.mark.parametrize("case", range(7))
def test_minibatches_add_up_to_the_whole(case):
    structure, rng = next(islice(minibatch_cases(), case, None)), np.random.default_rng(case)
    sums, natural = summation(structure), at_values(simulate(structure, rng, {}))
    whole, log_likelihood = sums.expected_counts(natural)
    halves = np.array_split(rng.permutation(sums.n_batch_units), 2)
    batches = (sums.minibatch(np.sort(half)) for half in halves)
    (first, one), (second, other) = (batch.expected_counts(natural) for batch in batches)
    assert one + other == pytest.approx(log_likelihood)
    for name, counts in whole.items():
        np.testing.assert_allclose(first[name] + second[name], counts, atol=1e-9)


def test_an_author_models_minibatches_are_of_documents():
    corpus = zoo.Corpus.from_counts([[3, 1], [2, 2], [0, 5]], metadata={"authors": ["a", "b", "a"]})
    assert summation(zoo.AuthorTopic(2).structure(corpus)).n_batch_units == 3


def test_a_minibatch_moves_every_word_though_it_weighs_only_its_own():
    structure = zoo.LDA(3).structure(zoo.Corpus.from_counts([[4, 1, 0, 0], [0, 2, 3, 0], [0, 0, 1, 5]]))
    pattern, tables = TokenPattern.find(structure), {table.name: table for table in structure.tables}
    updates = MemoryUpdates(pattern, False, np.random.default_rng(0))
    for doc in (0, 2, 1):
        before = updates.counts()["topic_words"].copy()
        list(updates.step(tables, np.array([doc]), 0.25, 1.0))
        expected, after = updates.end_epoch()[0]["topic_words"], updates.counts()["topic_words"]
        np.testing.assert_allclose(expected.sum(axis=0), pattern.bags.toarray()[doc], rtol=1e-5)
        np.testing.assert_allclose(after, 0.75 * before + 0.25 * 3 * expected, rtol=1e-5)
        np.testing.assert_allclose(updates._words.sizes[:3], after.sum(axis=1), rtol=1e-5)
