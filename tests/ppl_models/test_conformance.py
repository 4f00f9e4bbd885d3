"""One list of operations, on every model of the zoo and on users' programs alike."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_models as zoo
from inference.running import chains
from ppl_models.catalogue import exported_models
from tests.ppl_models.keeping import GIBBS, RUN, answers, assert_kept, saved_and_loaded
from tests.zoo import CASES, GAPPY, LABELS, METHODS, ROWS, SPRINKLER, TINY, needs_pyro

pytestmark = pytest.mark.filterwarnings("ignore:.*topics")


@cache
def fitted(name):
    case = CASES[name]
    return case.model.fit(case.data, method=case.method, **case.options, **RUN)


def show(case, fit, folder):
    name = type(case.model).__name__
    assert name in repr(fit)
    assert name in fit._repr_html_()
    assert case.model._repr_html_().startswith("<")
    assert fit.diagnose().sentences


def extend(case, fit, folder):
    longer = fit.extend(2)
    assert type(longer) is type(fit)
    assert longer.draws.shape == (2, fit.draws.shape[1] + 2)


def keep(case, fit, folder):
    needs_program = type(case.model) in (zoo.Model, zoo.TopicModel)
    assert_kept(fit, folder, model=fit.model if needs_program else None)


def draw_hidden(case, fit, folder):
    if case.hidden is None:
        with pytest.raises(KeyError, match="no hidden site"):
            fit.hidden("z")
        return
    probabilities, drawn = fit.hidden(case.hidden), fit.draw_hidden(case.hidden)
    np.testing.assert_allclose(probabilities.values.sum(axis=-1), 1, rtol=1e-5)
    assert drawn.shape == (*fit.draws.shape, *probabilities.shape[:-1])
    assert 0 <= drawn.min() <= drawn.max() < probabilities.shape[-1]


def log_likelihood(case, fit, folder):
    if isinstance(case.model, zoo.SupervisedLDA):
        with pytest.raises(ValueError, match="'y' reads its counts"):
            fit.log_likelihood()
        return
    (fit := copy.deepcopy(fit)).log_likelihood()
    variables = fit.idata["log_likelihood"].data_vars.values()
    assert variables
    assert all(each.shape[:2] == fit.draws.shape and np.isfinite(each).all() for each in variables)


def replicate(case, fit, folder):
    checks = zoo.posterior_predictive(fit, draws=3, seed=0)
    assert checks["observed_data"].data_vars
    for name, observed in checks["observed_data"].data_vars.items():
        assert checks["posterior_predictive"][name].shape == (2, 3, *observed.shape)


def compare(case, fit, folder):
    comparison = zoo.compare(case.model, case.data, case.method, reference=None, **case.options, **RUN)
    assert not comparison.failures
    assert np.isfinite(comparison.pointwise).all(axis=None)
    assert comparison.table["score"].item() < 0
    assert [type(each) for each in comparison.fits.values()] == [type(fit)]


def plate(case, fit, folder):
    nodes = {patch.get_gid() for patch in zoo.plots.plate(fit).axes[0].patches}
    assert nodes >= set(fit.by_site["posterior"].data_vars)


def chain(case, fit, folder):
    second = fit.chain(1)
    assert (type(second), second.draws.shape) == (type(fit), (1, fit.draws.shape[1]))
    for name, mean in second.draws.means().items():
        np.testing.assert_array_equal(fit.draws.means(1)[name], mean)
    show(case, second, folder)
    keep(case, second, folder)
    with pytest.raises(ValueError, match="one chain of a fit"):
        second.extend(1)


OPERATIONS = show, extend, chain, keep, draw_hidden, log_likelihood, replicate, compare, plate


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda each: each.__name__)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_pyro] * ("Pyro" in name)) for name in CASES]
)
def test_operation(name, operation, tmp_path):
    operation(CASES[name], fitted(name), tmp_path)


def test_every_exported_model_has_a_case():
    untried = [
        kind for kind in exported_models() if not any(isinstance(c.model, kind) for c in CASES.values())
    ]
    assert untried == [zoo.LSA]


OTHERS = {
    "LSA": lambda _: zoo.LSA(2).fit(TINY),
    "streamed": lambda folder: zoo.LDA(2).fit(
        zoo.DiskCorpus.from_parts(TINY, folder / "c"), METHODS["SVI"], **RUN
    ),
    "naive Bayes with no draws": lambda _: zoo.NaiveBayes().fit(ROWS, LABELS, seed=0),
    "interval classes": lambda _: zoo.NaiveBayes().fit(ROWS[["b"]], pd.cut(ROWS["x"], 2), GIBBS, **RUN),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_fit_of_every_other_kind_is_kept(name, tmp_path):
    assert_kept(OTHERS[name](tmp_path), tmp_path)


def test_an_interrupted_fit(tmp_path, monkeypatch):
    wait, turns = chains.wait, iter(range(3))

    def wait_then_interrupt(*arguments):
        if (result := wait(*arguments)).done and next(turns, None) is None:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(chains, "wait", wait_then_interrupt)
    with pytest.raises(zoo.Interrupted) as stopped:
        zoo.LDA(2).fit(TINY, zoo.Gibbs(10**7), **RUN)
    assert_kept(pickle.loads(pickle.dumps(stopped.value)).fit, tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: zoo.compare(zoo.LDA(2), zoo.datasets.bars(12, 15), [GIBBS], repeats=1, **RUN),
        lambda: zoo.compare(zoo.NaiveBayes(), ROWS, [GIBBS], labels=LABELS, repeats=1, **RUN),
        lambda: zoo.compare(SPRINKLER, GAPPY, [GIBBS], repeats=1, **RUN),
        lambda: zoo.calibrate(zoo.Unigram(), method=zoo.Exact(20), simulations=20, seed=0),
    ],
    ids=["topics", "classes", "network", "calibration"],
)
def test_comparisons_and_calibrations_are_pickled_and_copied(make):
    result = make()
    shown = repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(copy.deepcopy(result)) == shown


def test_editing_what_was_given_changes_no_fit(tmp_path):
    counts, weights, alpha = sparse.csr_array(TINY.counts.toarray()), np.arange(3.0), np.array([0.1, 0.3])
    authors, words, ids = [["x"], ["y"], ["x"]], np.array(list("abc"), object), np.arange(3)
    about = pd.DataFrame({"weight": weights, "authors": authors}, copy=False)
    corpus = zoo.Corpus.from_counts(counts, words, ids=ids, metadata=about)
    fit = zoo.AuthorTopic(2, alpha=alpha).fit(corpus, GIBBS, **RUN)
    before = answers(fit), repr(fit.corpus.metadata)
    counts.data[:], weights[:], alpha[:], words[0], ids[0], authors[0][0] = 7, 7, 7, "z", 7, "y"
    for each in (fit, saved_and_loaded(fit, tmp_path)):
        assert (answers(each), repr(each.corpus.metadata)) == before


def test_editing_a_programs_data_changes_no_result():
    def coin(ppl, flips):
        chance = ppl.sample("chance", ppl.distributions.Dirichlet(np.ones(2)))
        with ppl.plate("flip", len(flips)):
            ppl.sample("flips", ppl.distributions.Categorical(chance), obs=flips)

    flips, names = np.array([0, 1, 1], np.int32), np.array([4, 5, 6])
    idata = zoo.infer(coin, {"flips": flips}, zoo.Exact(4), coords={"flip": names})
    before = copy.deepcopy(idata)
    flips[:], names[:] = 0, 0
    assert idata.identical(before)
