"""Small structures in batches: against enumeration, Geweke's test, and one sweep at a time."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import ppl_models as zoo
from inference.backends.gibbs import slot_kernel, small
from inference.backends.gibbs.sampler import GibbsSampler, random_start
from inference.backends.gibbs.slots import SlotLayout
from inference.backends.gibbs.state import saved_hidden
from inference.backends.hypers import HyperUpdates, flat
from inference.base.snapshots import part_of
from inference.prediction.forward import simulate
from inference.results.record import Plan, Record
from inference.structure.graph import count
from tests.exact import MOST_ERRORS, ExactLDA, assert_agrees, enumerate_structure, errors
from tests.inference import test_hypers
from tests.inference.test_random_programs import random_program
from tests.mutants import mutant
from tests.programs import PROGRAMS, read_structure
from tests.textbook.cases import CASES
from tests.zoo import TINY


def raters(ppl, rater, rating, label, is_labelled):
    """Known weights, a cell that is ruled out, a rater who rates twice, and an item whose class is given."""
    dist = ppl.distributions
    prior = np.broadcast_to([[2.0, 0.5, 1e-30], [0.3, 1.0, 1.0], [1.0, 1.0, 3.0]], (2, 3, 3))
    confusion = ppl.sample("confusion", dist.Dirichlet(prior).to_event(2))
    with ppl.plate("item", len(label), dim=-2):
        z = ppl.sample("z", dist.Categorical(np.array([0.5, 0.3, 0.2])), obs=label, obs_mask=is_labelled)
        with ppl.plate("turn", rater.shape[1]):
            ppl.sample("rating", dist.Categorical(confusion[rater, z]), obs=rating)


RATINGS = {
    "rater": np.array([[0, 1], [0, 0], [1, 1], [1, 0], [0, 1]]),
    "rating": np.array([[0, 1], [1, 1], [2, 0], [0, 0], [1, 2]]),
    "label": np.array([[0], [0], [0], [0], [1]]),
    "is_labelled": np.arange(5)[:, None] == 4,
}
AUTHORS = zoo.Corpus.from_tokens([["a", "b"], ["b", "b"]], metadata={"authors": [["x", "y"], ["z", "y"]]})
STRUCTURES = {
    "lda": lambda: zoo.LDA(3, [0.1, 0.3, 2.5], 0.2).structure(
        zoo.Corpus.from_tokens([list("aab"), list("bca")])
    ),
    "unigrams": lambda: zoo.MixtureOfUnigrams(2).structure(zoo.Corpus.from_counts([[3, 1], [0, 2], [1, 1]])),
    "authors": lambda: zoo.AuthorTopic(2, alpha=0.5, eta=0.5).structure(AUTHORS),
    "raters": lambda: read_structure(raters, RATINGS),
    **{name: lambda name=name: read_structure(*PROGRAMS[name]) for name in ("network", "nested", "blocks")},
    **{f"random {n}": lambda n=n: read_structure(random_program(n)[0], {}) for n in range(12)},
}


def enumeration_errors(name, module=slot_kernel):
    structure, rng = STRUCTURES[name](), np.random.default_rng(0)
    layout, (states, weights) = SlotLayout(structure), enumerate_structure(structure)
    kernel, z = module.SlotKernel(layout, random_start(structure, rng)), []
    for _ in range(4000):
        sweeps = kernel.sweeps(rng, 3, {}, 0)
        z.append(layout.joined(kernel.hidden()))
    if module is slot_kernel:
        for table, counts in structure.plus_observed(count(structure.incomplete, kernel.hidden())).items():
            assert table not in layout.cells or np.array_equal(sweeps.counts[table][-1], counts)
    z = np.array([z])
    together = np.tensordot(weights, states[..., None] == states[:, None], 1)
    return max(errors(z, weights @ states), errors(z[..., None] == z[..., None, :], together))


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_slot_kernel_matches_enumeration(name):
    assert enumeration_errors(name) < MOST_ERRORS


@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("lda", "(counts[cell] - (cell == places[slot, u(old), 0] + aside))", "counts[cell]"),
        ("blocks", "slots.moved[move, 1] * (new - old)", "0"),
    ],
)
def test_a_wrong_slot_kernel_fails(name, right, wrong, tmp_path):
    assert enumeration_errors(name, mutant(slot_kernel, right, wrong, tmp_path)) > MOST_ERRORS


def geweke_errors(case, module=slot_kernel, rounds=700):
    """From a draw of the prior and data, sweeps that sample the hyperparameters must keep that joint law."""
    read, draw_values = test_hypers.CASES[case]
    structure, rng, differences = read(), np.random.default_rng(0), []
    *others, w = structure.draws

    def statistics(values, topic):
        logs = np.concatenate([np.log(values[hyper.name]).ravel() for hyper in structure.hypers])
        return np.r_[logs, logs**2, logs * np.mean(topic[:6] == 0), logs * len(set(topic[:6]))]

    for _ in range(rounds):
        values = draw_values(rng)
        truth = simulate(structure, rng, values)
        given = replace(structure, draws=(*others, replace(w, observed=truth["w"])))
        kernel = module.SlotKernel(SlotLayout(given), {"z": truth["z"]})
        after = {name: each[-1] for name, each in kernel.sweeps(rng, 20, values, 0).values.items()}
        differences.append(statistics(after, kernel.hidden()["z"]) - statistics(values, truth["z"]))
    return errors([differences], 0)


@pytest.mark.parametrize("case", ["learned alpha and eta", "HDP"])
def test_geweke_with_hyperparameters(case):
    assert geweke_errors(case) < MOST_ERRORS


def test_geweke_fails_if_every_customer_gets_a_table(tmp_path):
    (tmp_path / "wrong_hypers").mkdir()
    mutant(flat, "seated == 0 or rng.random() * (a + seated) < a", "1.0", tmp_path / "wrong_hypers")
    wrong = mutant(slot_kernel, "inference.backends.hypers.flat", "wrong_hypers", tmp_path)
    assert geweke_errors("learned alpha and eta", wrong, rounds=200) > MOST_ERRORS


@pytest.mark.parametrize("name", ["raters", "unigrams", "authors", "network", "nested", "blocks", "mixture"])
def test_a_batch_reports_what_each_sweep_would(name, monkeypatch):
    """The same kernel takes the same path by either route."""
    program, data = (raters, RATINGS) if name == "raters" else PROGRAMS.get(name, (None, None))
    structure = read_structure(program, data) if program else STRUCTURES[name]()
    monkeypatch.setattr(small, "MOST_PLACES", 0)
    batched = run(structure)
    monkeypatch.setattr(small, "MOST_CELLS", 0)
    single = run(structure)
    assert batched.traces.keys() == single.traces.keys()
    for trace, values in single.traces.items():
        np.testing.assert_allclose(batched.traces[trace], values, rtol=1e-9, atol=1e-9)
    assert batched.stored_steps == single.stored_steps
    for key, total in single.snapshot().items():
        if key.startswith("sums.") and not single.switches:
            np.testing.assert_allclose(batched.snapshot()[key], total, rtol=1e-9, atol=1e-20)


def run(structure):
    record = Record(Plan(structure, 1, 10, 1e9), 0)
    list(GibbsSampler(structure, 5, 10, 3).chain(np.random.default_rng(0), record))
    return record


@pytest.mark.parametrize("model", [zoo.LDA(2, "learn", "learn"), zoo.HDP(3)], ids=["LDA", "HDP"])
def test_the_density_under_learned_priors_is_the_structures(model):
    structure = model.structure(TINY)
    record = run(structure)
    values = part_of(record.state(), "hyper")
    counts = structure.plus_observed(count(structure.incomplete, saved_hidden(structure, record.state())))
    expected = structure.collapsed_log_density(structure.tables_at(values), counts)
    assert record.traces["lp"][-1] == pytest.approx(expected + HyperUpdates(structure).log_density(values))


@pytest.mark.parametrize("prior", [0.05, 1.5])
def test_stored_tables_have_the_posteriors_moments(prior):
    corpus = zoo.Corpus.from_tokens([list("aab"), [], list("bcaa")])
    posterior = zoo.LDA(3, prior, prior).fit(corpus, zoo.Gibbs(100, 10_000, 3), seed=0).idata["posterior"]
    words = posterior["doc_topics"].values.astype(float) @ posterior["topic_words"].values
    for power, expected in enumerate(ExactLDA(corpus, 3, prior, prior).word_moments(), start=1):
        assert_agrees(words**power, expected)


def test_a_closed_form_is_drawn_independently():
    data = CASES["coin"].data()
    tree = zoo.infer(CASES["coin"].program(), data, zoo.Gibbs(draws=50_000, thin=1), seed=0)
    exact, bias = (
        stats.beta(2 + data["heads"], 2 + data["tosses"] - data["heads"]),
        tree["posterior/bias"].values,
    )
    assert stats.kstest(bias.ravel(), exact.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(bias[:, 1:].ravel(), bias[:, :-1].ravel())[0, 1]) < MOST_ERRORS / bias.size**0.5
    np.testing.assert_allclose(tree["posterior_mean/bias"], exact.mean(), rtol=1e-6)


@pytest.mark.parametrize("name", ["coin", "dawid_skene", "block_model", "lda_matrix"])
def test_the_draws_depend_on_neither_the_batches_nor_the_workers(name, monkeypatch):
    def infer(workers):
        tree = zoo.infer(
            CASES[name].program(), CASES[name].data(), zoo.Gibbs(20, 40, 3), seed=0, workers=workers
        )
        return [tree[group].dataset for group in ("posterior", "posterior_mean", "traces", "chains")]

    whole = infer(2)
    monkeypatch.setattr(small, "CELLS_PER_BATCH", 150)
    assert all(first.equals(second) for first, second in zip(whole, infer(1), strict=True))


def test_explain_names_the_kernel_that_runs():
    assert "kernel for small problems" in zoo.explain(zoo.LDA(3), TINY).text
    assert "vector kernel" in zoo.explain(zoo.LDA(10), zoo.datasets.bars(50)).text
