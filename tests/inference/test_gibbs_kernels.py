"""The kernels against enumeration and Geweke's test, and proof that both notice a wrong kernel."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import sparse as scipy_sparse

import ppl_models as zoo
from inference.backends.gibbs import dense, plain, sparse
from inference.backends.gibbs.factors import DrawLinks
from inference.backends.gibbs.sampler import choose_kernel
from inference.backends.gibbs.stream import TokenStream
from inference.prediction.forward import simulate
from inference.structure.estimates import SparseEstimate
from inference.structure.graph import Structure, count, draw_tables
from inference.summing import token_sweep
from inference.summing.tokens import TokenPattern
from tests.exact import MOST_ERRORS, ExactLDA, assert_agrees, enumerate_structure, errors
from tests.mutants import mutant
from tests.programs import PROGRAMS, read_structure

TINY = zoo.Corpus.from_tokens([["a", "a", "b"], [], ["b", "c", "a"]])
ALPHA, ETA = [0.1, 0.3, 2.5], [0.2, 0.1, 0.4]


def build(module, structure, hidden):
    if hasattr(module, "PlainKernel"):
        return module.PlainKernel(DrawLinks(structure), hidden)
    kernel = getattr(module, "DenseKernel", None) or module.SparseKernel
    return kernel(TokenStream(TokenPattern.find(structure)), hidden)


def sweep(kernel, structure, rng):
    for _ in kernel.sweep(rng, {table.name: table for table in structure.tables}, 1.0):
        pass
    return np.concatenate(list(kernel.hidden().values()))


def enumeration_errors(module, eta=ETA):
    structure, exact = zoo.LDA(3, ALPHA, eta).structure(TINY), ExactLDA(TINY, 3, ALPHA, eta)
    kernel, rng = build(module, structure, {"z": np.zeros(6, int)}), np.random.default_rng(0)
    z = np.array([[sweep(kernel, structure, rng) for _ in range(20_000)]])
    marginals = np.einsum("s,snk->nk", exact.weights, np.eye(3)[exact.z])
    return max(errors(z[..., None] == z[..., None, :], exact.together()), errors(np.eye(3)[z], marginals))


def geweke_errors(module, n_topics, rounds=1500):
    """Redrawing the words given the topics, then sweeping, must leave the prior as it is (Geweke 2004)."""
    corpus = zoo.Corpus.from_counts([[20, 0, 0], [10, 0, 0], [3, 0, 0]])
    alpha = np.geomspace(1, 4, n_topics)
    alpha *= 6 / alpha.sum()
    structure, rng = (
        zoo.LDA(n_topics, alpha, [0.9, 0.6, 0.5]).structure(corpus),
        np.random.default_rng(n_topics),
    )
    length, z, w = structure.draws
    first, second = np.array(list(combinations(range(z.size), 2))).T
    doc = z.picks[0].values

    def statistics(topic, word):
        same_doc, same_topic, same_word = (each[first] == each[second] for each in (doc, topic, word))
        pairs = [same_topic & same_doc, same_topic & ~same_doc, same_topic & same_word, same_word]
        return [
            *map(np.sum, pairs),
            len(set(topic)),
            topic.mean(),
            *np.bincount(topic, minlength=n_topics)[[0, -1]],
        ]

    # Each round starts from the prior, so the pairs are independent and their differences have mean zero.
    differences = []
    for _ in range(rounds):
        truth = simulate(structure, rng, {})
        topic, word = truth["z"], truth["w"]
        before = statistics(topic, word)
        for _ in range(5):
            given = Structure(structure.tables, (length, z, replace(w, observed=word)))
            kernel = build(module, given, {"z": topic})
            topic = [sweep(kernel, structure, rng) for _ in range(2)][-1]
            counts = given.plus_observed(count(given.incomplete, {"z": topic}))
            word = simulate(given, rng, draw_tables(given.tables, rng, counts) | {"z": topic})["w"]
        differences.append(np.subtract(statistics(topic, word), before))
    return errors([differences], 0)


@pytest.mark.parametrize("module", [plain, dense, sparse])
@pytest.mark.parametrize("eta", [ETA, 0.3])
def test_kernel_matches_enumeration(module, eta):
    assert enumeration_errors(module, eta) < MOST_ERRORS


@pytest.mark.parametrize(
    ("module", "n_topics"),
    [(dense, 2), (dense, 15), (dense, 16), (dense, 17), (dense, 40), (sparse, 17), (sparse, 150)],
)
def test_geweke(module, n_topics):
    assert geweke_errors(module, n_topics) < MOST_ERRORS


MUTATIONS = {
    "dense keeps the token's own word count": (
        token_sweep,
        "weights = share / size * fit",
        "fit = add_at(fit, old, 1); weights = share / size * fit",
    ),
    "dense ignores the previous token": (token_sweep, "previous, gain,", "previous, 0 * gain,"),
    "sparse keeps the token's own count": (
        sparse,
        "(in_doc[k] + alpha[k]) / np.float32(totals[k] + word_mass)\n        return",
        "(in_doc[k] + (step < 0) + alpha[k]) / np.float32(totals[k] + word_mass)\n        return",
    ),
    "sparse halves the smoothing part": (sparse, "np.float32(all_scales)", "np.float32(all_scales / 2)"),
}


@pytest.mark.parametrize("mutation", MUTATIONS)
def test_a_wrong_tuned_kernel_fails_both_tests(mutation, tmp_path, monkeypatch):
    wrong = mutant(*MUTATIONS[mutation], tmp_path)
    if "dense" in mutation:
        monkeypatch.setattr(dense, "token_sweep", wrong.token_sweep)
        wrong = dense
    assert enumeration_errors(wrong) > MOST_ERRORS
    assert geweke_errors(wrong, 17, rounds=4000 if "previous" in mutation else 1500) > MOST_ERRORS


def test_a_wrong_plain_kernel_fails(tmp_path):
    wrong = mutant(plain, "rows.total[row] += sign", "rows.total[row] += 0", tmp_path)
    assert enumeration_errors(wrong) > MOST_ERRORS


@pytest.mark.parametrize("name", PROGRAMS)
def test_plain_kernel_matches_enumeration_on_other_structures(name):
    structure, rng = read_structure(*PROGRAMS[name]), np.random.default_rng(1)
    states, weights = enumerate_structure(structure)
    kernel = choose_kernel(structure)({draw.name: np.zeros(draw.size, int) for draw in structure.hidden})
    z = np.array([[sweep(kernel, structure, rng) for _ in range(10_000)]])
    assert_agrees(z, weights @ states)
    assert_agrees(
        z[..., None] == z[..., None, :], np.tensordot(weights, states[..., None] == states[:, None], 1)
    )


@pytest.mark.parametrize(("module", "n_topics"), [(plain, 4), (dense, 4), (dense, 40), (sparse, 200)])
def test_counts_stay_those_of_the_assignments(module, n_topics):
    model = zoo.LDA(n_topics)
    structure, rng = model.structure(model.simulate(1500, 1500, 8, seed=0).corpus), np.random.default_rng(0)
    kernel = build(module, structure, {"z": rng.integers(n_topics, size=structure.hidden[0].size)})
    for _ in range(3):
        sweep(kernel, structure, rng)
    expected = count(structure.incomplete, kernel.hidden())
    for name, counts in kernel.counts().items():
        np.testing.assert_array_equal(scipy_sparse.coo_array(counts).toarray(), expected[name])


@pytest.mark.parametrize("layout", [scipy_sparse.csr_array, scipy_sparse.csc_array])
@pytest.mark.parametrize("eta", [0.3, ETA])
def test_sparse_estimates_equal_dense_ones(layout, eta):
    table, counts = zoo.LDA(2, eta=eta).structure(TINY).tables[1], np.array([[2.0, 0, 700], [0, 0, 1]])
    estimate, posterior = SparseEstimate(table, layout(counts)), table.prior + counts
    mean, total = table.family.mean(posterior), estimate.empty_sum()
    for _ in range(2):
        estimate.add_to(total)
    np.testing.assert_allclose(total.dense(), 2 * mean)
    np.testing.assert_allclose(estimate.dense(), mean, rtol=1e-6)
    np.testing.assert_allclose(estimate.natural_at((np.array([[0], [1]]), np.arange(3))), np.log(mean))
    evidence = np.sum(table.family.log_normaliser(posterior) - table.family.log_normaliser(table.prior))
    assert estimate.log_evidence() == pytest.approx(evidence)


def test_kernel_follows_the_number_of_topics():
    kernels = [choose_kernel(zoo.LDA(k).structure(TINY))({"z": np.zeros(6, int)}) for k in (20, 1000)]
    assert list(map(type, kernels)) == [dense.DenseKernel, sparse.SparseKernel]
