"""Users' own programs, through `infer` and `explain`."""

import numpy as np
import numpyro
import pytest
from numpyro import distributions as dist

import ppl_models as zoo
from inference.backends.engines import availability as methods
from tests.exact import ExactLDA, assert_agrees
from tests.programs import PROGRAMS
from tests.zoo import TINY, needs_pyro

Y = np.array([0.5, 1.5, 2.0, 4.0])
MEAN, VARIANCE = Y.sum() / 5, 1 / 5


def normal_mean(y):
    mean = numpyro.sample("mean", dist.Normal(0, 1))
    numpyro.deterministic("twice", 2 * mean)
    with numpyro.plate("row", len(y)):
        numpyro.sample("y", dist.Normal(mean, 1), obs=y)


def portable_shifted_mixture(ppl, y):
    """The hidden draw moves nothing, so the mean's posterior is that of `normal_mean`."""
    dist = ppl.distributions
    mean = ppl.sample("mean", dist.Normal(0.0, 1.0))
    with ppl.plate("row", len(y)):
        side = ppl.sample("side", dist.Bernoulli(0.3))
        ppl.sample("y", dist.Normal(mean + 0 * side, 1.0), obs=y)


def pyro_normal_mean():
    import pyro

    def program(y):
        mean = pyro.sample("mean", pyro.distributions.Normal(0.0, 1.0))
        with pyro.plate("row", len(y)):
            pyro.sample("y", pyro.distributions.Normal(mean, 1.0), obs=y)

    return program


@pytest.mark.parametrize(
    ("program", "engine"),
    [
        (lambda: normal_mean, None),
        (lambda: portable_shifted_mixture, None),
        pytest.param(lambda: portable_shifted_mixture, "pyro", marks=needs_pyro),
        pytest.param(pyro_normal_mean, "pyro", marks=needs_pyro),
    ],
    ids=["numpyro", "hidden draw", "hidden draw on pyro", "pyro"],
)
def test_any_other_program_runs_under_nuts_and_black_box_svi(program, engine):
    tree = zoo.infer(program(), {"y": Y}, zoo.NUTS(100, 300, engine=engine), chains=2, seed=0)
    assert_agrees(tree["posterior"]["mean"], MEAN)
    assert_agrees((tree["posterior"]["mean"] - MEAN) ** 2, VARIANCE)
    assert tree["observed_data"]["y"].dims == ("row",)
    assert zoo.diagnose(tree).divergences == 0

    black_box = zoo.SVI(engine=engine or "numpyro", max_epochs=15, decay=1, draws=400)
    guide = zoo.infer(program(), {"y": Y}, black_box, chains=1, seed=0)
    draws = guide["posterior"]["mean"].values
    assert (draws.mean(), draws.std()) == pytest.approx((MEAN, VARIANCE**0.5), abs=0.2)
    assert set(guide["posterior"].data_vars) == set(tree["posterior"].data_vars)


def test_a_method_for_conjugate_models_refuses_such_a_program_with_the_site_and_the_reason():
    with pytest.raises(ValueError, match=r"Site 'mean'.*Normal"):
        zoo.infer(normal_mean, {"y": Y}, "exact")


@pytest.mark.parametrize("method", ["gibbs", "nuts"])
def test_a_tempered_program_gets_its_true_posterior(method):
    def tempered(flips):
        p = numpyro.sample("p", dist.Beta(1.0, 1.0))
        with numpyro.handlers.scale(scale=0.5):
            numpyro.sample("flips", dist.Bernoulli(p), obs=flips)

    assert_agrees(zoo.infer(tempered, {"flips": [1] * 8}, method, chains=1, seed=0)["posterior"]["p"], 5 / 6)


@pytest.mark.parametrize("method", ["gibbs", "svi", "nuts", "em", "exact"])
def test_a_beta_is_shown_as_a_probability(method):
    def coins(coin, flips):
        with numpyro.plate("coin", 2):
            p = numpyro.sample("p", dist.Beta(2.0, 1.0))
        numpyro.sample("flips", dist.Bernoulli(p[coin]), obs=flips)

    tree = zoo.infer(
        coins,
        {"coin": [0, 0, 0, 1], "flips": [0, 0, 0, 1]},
        method,
        chains=2,
        seed=0,
        coords={"coin": ["x", "y"]},
    )
    means = tree["posterior_mean"]["p"].mean("chain").to_series().to_dict()
    assert means == pytest.approx({"x": 2 / 6, "y": 3 / 4}, abs=0.03 if method == "nuts" else 1e-6)


def test_a_users_own_lda_gives_the_zoos_draws():
    def mine(doc, word):
        topics = numpyro.sample("topics", dist.Dirichlet(np.full(25, 0.05)).expand([4]).to_event(1))
        shares = numpyro.sample("shares", dist.Dirichlet(np.full((30, 4), 0.1)).to_event(1))
        numpyro.sample(
            "w", dist.Categorical(topics[numpyro.sample("z", dist.Categorical(shares[doc]))]), obs=word
        )

    corpus, method = zoo.datasets.bars(30), zoo.Gibbs(10, 5, 1)
    own = zoo.infer(mine, dict(zip(["doc", "word"], corpus.tokens(), strict=True)), method, chains=1, seed=0)
    theirs = zoo.LDA(4).fit(corpus, method, chains=1, seed=0).idata
    np.testing.assert_array_equal(own["posterior_mean"]["topics"], theirs["posterior_mean"]["topic_words"])


@needs_pyro
def test_pyros_nuts_matches_enumeration_and_leaves_pyro_as_it_was():
    import pyro
    import torch

    corpus, before = zoo.Corpus.from_tokens([["a", "a"], ["b"]]), torch.get_rng_state()
    posterior = (
        zoo.LDA(2, 1, 1).fit(corpus, zoo.NUTS(60, 250, engine="pyro"), chains=1, seed=0).idata["posterior"]
    )
    words = posterior["doc_topics"].values @ posterior["topic_words"].values
    assert_agrees(np.stack([words, words**2], 2), ExactLDA(corpus, 2, 1.0, 1.0).word_moments())
    zoo.LDA(2).fit(corpus, zoo.SVI(engine="pyro", max_epochs=1, draws=1), chains=1)
    assert (torch.get_default_dtype(), list(pyro.get_param_store())) == (torch.float32, [])
    assert torch.equal(before, torch.get_rng_state())


@needs_pyro
def test_a_program_of_the_wrong_library_is_told_what_to_do():
    with pytest.raises(TypeError, match="takes a Pyro function"):
        zoo.infer(normal_mean, {"y": Y}, zoo.NUTS(engine="pyro"))


def test_without_pyro_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setattr(methods, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[pyro\]"'):
        zoo.LDA(2).fit(TINY, zoo.SVI(engine="pyro"))


def test_data_that_do_not_fit_the_program_are_named():
    with pytest.raises(TypeError, match="missing a required argument: 'y'"):
        zoo.infer(normal_mean, {})


def test_names_that_the_result_cannot_hold_are_refused_before_the_run():
    def program(plate):
        with numpyro.plate(plate, 2):
            numpyro.sample("p", dist.Beta(1.0, 1.0))

    with pytest.raises(ValueError, match="cannot be called 'draw'"):
        zoo.infer(program, {"plate": "draw"})
    with pytest.raises(ValueError, match="3 labels for 'coin', whose size is 2"):
        zoo.infer(program, {"plate": "coin"}, coords={"coin": list("abc")})


def test_explain_gives_ldas_conditional():
    explanation = zoo.explain(zoo.LDA(2, "learn"), TINY)
    assert "Integrated out: mean_length, topic_words, doc_topics." in repr(explanation)
    assert "alpha is sampled through auxiliary counts." in repr(explanation)
    assert repr(explanation).splitlines()[-2:] == [
        "    (n_doc_topics[doc, k] + prior_doc_topics[doc, k]) "
        "/ (n_doc_topics[doc, *] + prior_doc_topics[doc, *])",
        "  x (n_topic_words[k, w] + prior_topic_words[k, w]) "
        "/ (n_topic_words[k, *] + prior_topic_words[k, *])",
    ]
    latex = explanation._repr_latex_()
    assert latex.count(r"\frac") == 2
    assert latex.count("{") == latex.count("}")


def test_explain_follows_the_program_and_keeps_names_as_text():
    assert "GammaPoisson(length" in repr(zoo.explain(*PROGRAMS["mixture"]))
    assert "one by one" in repr(zoo.explain(*PROGRAMS["mixture"]))
    latex = zoo.explain(lambda: numpyro.sample("<b>$x_1$", dist.Dirichlet(np.ones(2))))._repr_latex_()
    assert "<" not in latex
    assert latex.replace(r"\$", "").count("$") == 4
