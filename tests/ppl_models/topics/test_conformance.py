"""Every model under every method and engine."""

from functools import cache
from pathlib import Path

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from numpyro.infer.util import log_density

import ppl_models as zoo
from inference.prediction.forward import simulate, simulate_above_tables
from inference.reading.problem import Problem
from inference.structure.graph import UnsupportedProgram, count, draw_tables
from ppl_models.topics.reading import Reader
from tests.exact import assert_agrees, enumerate_structure, named
from tests.ppl_models.keeping import assert_kept
from tests.zoo import EXACT, METHODS, MODELS, TINY, needs_pyro, table

pytestmark = pytest.mark.filterwarnings("ignore:The fit uses nearly all")

PAIRS = [
    pytest.param(
        model, method, marks=[needs_pyro] * method.startswith("Pyro"), id=f"{model.replace('`', '')}-{method}"
    )
    for model in MODELS
    for method in METHODS
]


@cache
def reader_of(model):
    return Reader(model, TINY)


def label_free(model, values):
    """Each word's probability in each document."""
    if "author_topics" in values:
        return np.array([[0.5, 0.5], [1, 0], [0, 1]]) @ values["author_topics"] @ values["topic_words"]
    return reader_of(model).fitted.given(values).shares @ values["topic_words"]


@cache
def reference(name):
    """The mean and mean square of `label_free`, from tables drawn given each enumerated hidden state."""
    model, rng = MODELS[name][0], np.random.default_rng(0)
    structure = model.structure(TINY)
    states, weights = enumerate_structure(structure)
    draws = []
    for state, n in zip(states, rng.multinomial(10_000, weights), strict=True):
        counts = structure.plus_observed(count(structure.incomplete, named(structure, state)))
        many = {t.name: np.broadcast_to(counts[t.name], (n, *t.prior.shape)) for t in structure.tables}
        drawn = draw_tables(structure.tables, rng, many) if n else {}
        draws += [label_free(model, {name: values[i] for name, values in drawn.items()}) for i in range(n)]
    return np.array(draws)


@pytest.mark.parametrize("method", [zoo.SVI(draws=5), zoo.CVB0(draws=5)], ids=["SVI", "CVB0"])
def test_learned_priors_repeat_to_the_last_bit_wherever_their_arrays_lie(method):
    model = zoo.LDA(2, "learn", "learn")
    first, *others = (model.fit(TINY, method, chains=2, seed=0).idata["posterior"] for _ in range(10))
    assert all(each.equals(first) for each in others)


@pytest.mark.parametrize(("name", "method"), PAIRS)
def test_model_under_method(name, method, tmp_path):
    (model, refused), options = MODELS[name], METHODS[method]
    if method in refused:
        with pytest.raises(UnsupportedProgram):
            model.fit(TINY, options)
        return
    fit, structure = model.fit(TINY, options, chains=2, seed=0), model.structure(TINY)
    tree, posterior = fit.idata, fit.idata["posterior"]

    assert set(tree.children) - {"last_state"} == {
        "posterior",
        "sample_stats",
        "observed_data",
        "posterior_mean",
        "traces",
        "chains",
    }
    assert {key: array.dims for key, array in posterior.data_vars.items()} == {
        each.name: ("chain", "draw", *each.dims) for each in structure.unknowns
    }
    assert set(posterior.dims) <= {"chain", "draw", "topic", "word", "doc", "author"}
    assert all(np.isfinite(array).all() for node in tree.leaves for array in node.data_vars.values())
    for frame in (fit.topics, fit.doc_topics, fit.transform(TINY), fit.transform([["a", "z"], []])):
        np.testing.assert_allclose(frame.sum(axis=1), 1)
    assert 1 < fit.perplexity(TINY) < np.inf
    assert fit.rank(["c"]).index.tolist() in ([2, 0], [0, 2])
    assert fit.diagnose().sentences

    # Compiling again is slow, and those methods are shown to repeat on their own.
    if "NUTS" not in method and "NumPyro" not in method and method != "Laplace":
        assert model.fit(TINY, options, chains=2, seed=0, workers=1).idata["posterior"].equals(posterior)
    if name == "`LDA`":
        assert_kept(fit, tmp_path)
    if method in EXACT and not any(each.rule for each in structure.tables):
        arrays = {key: array.values.astype(float) for key, array in posterior.data_vars.items()}
        found = np.array(
            [
                label_free(model, {key: each[index] for key, each in arrays.items()})
                for index in np.ndindex(2, 1200)
            ]
        )
        exact = reference(name)
        for power in (1, 2):
            assert_agrees(
                (found**power).reshape(2, 1200, -1),
                (exact**power).mean(0),
                (exact**power).std(0) / len(exact) ** 0.5,
            )


@pytest.mark.parametrize(
    "method",
    [METHODS["NumPyro's SVI"], METHODS["Laplace"], pytest.param(METHODS["Pyro's NUTS"], marks=needs_pyro)],
    ids=["numpyro", "laplace", "pyro nuts"],
)
def test_methods_that_compile_repeat(method):
    first, second = (
        zoo.LDA(2).fit(TINY, method, chains=2, seed=0, workers=n).idata["posterior"] for n in (1, 2)
    )
    assert first.equals(second)


def random_point(model):
    problem, rng = Problem(model.program, model.data(TINY)), np.random.default_rng(0)
    structure = problem.structure
    values = simulate_above_tables(problem, rng, {})
    values |= {t.name: t.family.mean(rng.uniform(1, 2, t.prior.shape)) for t in structure.tables}
    values = simulate(structure, rng, values)
    point = {each.name: values[each.name] for each in (*structure.unknowns, *structure.hidden)}
    return point, structure.log_density(point)


@pytest.mark.parametrize("name", MODELS)
def test_numpyro_and_the_structure_give_one_log_density(name):
    model = MODELS[name][0]
    point, expected = random_point(model)
    with jax.enable_x64():
        point, data = jax.tree.map(
            lambda x: jax.numpy.asarray(x) if isinstance(x, np.ndarray) else x, (point, model.data(TINY))
        )
        assert float(log_density(model.program, (numpyro,), data, point)[0]) == pytest.approx(
            expected, rel=1e-9
        )


@needs_pyro
@pytest.mark.parametrize("name", MODELS)
def test_pyro_and_the_structure_give_one_log_density(name):
    import pyro

    from inference.reading.libraries import tensors
    from inference.reading.pyro_state import Globals

    model = MODELS[name][0]
    point, expected = random_point(model)
    with Globals(np.random.default_rng(0)).use():
        program = pyro.condition(model.program, tensors(point))
        found = pyro.poutine.trace(program).get_trace(pyro, **tensors(model.data(TINY))).log_prob_sum()
    assert float(found) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_simulated_words_follow_the_simulated_tables(name):
    metadata = TINY.metadata.iloc[np.arange(300) % 3].reset_index(drop=True)
    model = MODELS[name][0]
    topics = np.random.default_rng(0).dirichlet(np.full(3, 2), len(model.fit(TINY, "svi", chains=1).topics))
    topics = pd.DataFrame(topics, columns=list("abc"))
    truth = model.simulate(300, mean_length=20, topics=topics, metadata=metadata, seed=1)
    doc, word = truth.corpus.tokens()
    expected = (truth.doc_topics.to_numpy() @ truth.topics.to_numpy())[doc]
    assert_agrees([(np.eye(3)[word] - expected) * expected], 0)
    assert np.all(truth.doc_topics.to_numpy()[doc, truth.assignments] > 1e-20)
    assert truth.corpus.metadata.columns.tolist() == ["authors", "tag"]


def test_the_manual_has_this_table():
    assert table() in (Path(__file__).parents[3] / "docs" / "methods.md").read_text(encoding="utf-8")
