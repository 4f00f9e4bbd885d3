"""Every textbook program against its answer, under Gibbs, SVI and NUTS.

Each fit compiles for some seconds. So by default a case meets each method once, one of them in Pyro, and its
large data meet one method. `PPL_MODELS_TEXTBOOK=all` runs the whole grid.
"""

import os
from itertools import cycle, product

import jax
import numpy as np
import pytest
from arviz_stats.base import array_stats
from numpyro.infer.util import log_density

import ppl_models as zoo
from tests.exact import MOST_ERRORS
from tests.textbook.cases import CASES
from tests.textbook.comparison import Comparison

METHODS = {"gibbs": zoo.Gibbs(draws=250), "svi": zoo.SVI(draws=400), "nuts": zoo.NUTS()}
SVI_GAP = 0.5
"""In posterior standard deviations."""
TWINS = [name for name, case in CASES.items() if "pyro" in case.libraries]
WHOLE_GRID = os.environ.get("PPL_MODELS_TEXTBOOK") == "all"


def in_rotation(names):
    return list(product(names, METHODS) if WHOLE_GRID else zip(names, cycle(METHODS)))


def grid():
    in_pyro = in_rotation(TWINS)
    in_numpyro = [each for each in product(CASES, METHODS) if WHOLE_GRID or each not in in_pyro]
    return [(*each, "numpyro") for each in in_numpyro] + [(*each, "pyro") for each in in_pyro]


def fitted(case, library, method, large=False):
    if library == "pyro":
        pytest.importorskip("pyro")
    return zoo.Model(case.program(library)).fit(case.data(library, large), method, seed=0, progress=False)


def assert_labels_are_matched(case, fit):
    for name in case.labels.axes:
        draws = fit.idata["posterior"][name].values.astype(float)
        series = draws.reshape(*draws.shape[:2], -1).transpose(2, 0, 1)
        assert array_stats.rhat(series[np.ptp(series, axis=(1, 2)) > 1e-5]).max() < 1.1, name


@pytest.mark.parametrize(("name", "method", "library"), grid())
def test_the_posterior_is_the_answer(name, method, library, request):
    case = CASES[name]
    fit = fitted(case, library, METHODS[method])
    comparison = Comparison(case, library, fit)
    assert {*fit.idata["posterior"].data_vars} - {*comparison.continuous} <= {"offset", *comparison.sites}
    assert not {site: gap for site, gap in comparison.probability_errors().items() if not gap < MOST_ERRORS}
    if case.separated:
        assert_labels_are_matched(case, fit)
    if method == "svi" and name.startswith("lda"):
        reason = "A dozen tokens leave topics so unsure that a mean field misses their means."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    gaps, most = (comparison.gaps(), SVI_GAP) if method == "svi" else (comparison.errors(), MOST_ERRORS)
    assert not {quantity: gap for quantity, gap in gaps.items() if not gap < most}


@pytest.mark.parametrize(
    ("name", "method"),
    in_rotation([name for name, case in CASES.items() if case.labels and not case.separated]),
)
def test_labels_are_matched_on_the_large_data(name, method):
    if (name, method) == ("block_model", "nuts"):
        with pytest.raises(ValueError, match=r"'links'.*too many to sum"):
            fitted(CASES[name], "numpyro", method, large=True)
        method = "gibbs"
    assert_labels_are_matched(CASES[name], fitted(CASES[name], "numpyro", method, large=True))


@pytest.mark.parametrize("name", TWINS)
def test_the_twins_have_one_density(name):
    pyro, case = pytest.importorskip("pyro"), CASES[name]
    with pyro.poutine.seed(rng_seed=0):
        trace = pyro.poutine.trace(case.program("pyro")).get_trace(**case.data("pyro"))
    trace = pyro.poutine.util.prune_subsample_sites(trace)
    values = {site: trace.nodes[site]["value"].numpy() for site in trace.stochastic_nodes}
    if name == "hmm_sequences":
        values["z"] = np.stack([each for site, each in values.items() if site.startswith("z_")])
    values |= {site: values[site].astype(int) for site in values.keys() & {"active", "common"}}
    ours = log_density(case.program(), (), case.data(), jax.tree.map(jax.numpy.asarray, values))[0]
    assert float(trace.log_prob_sum()) == pytest.approx(float(ours), rel=1e-4)
