"""Fits saved without their draws give the same answers, or say what is missing."""

import pickle
from functools import cache

import arviz as az
import jax
import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.left_out import MissingDraws
from tests.ppl_models.keeping import NEW, QUESTIONS
from tests.ppl_models.plots.helpers import legible_texts
from tests.zoo import CASES, TINY

RUN = {"chains": 2, "seed": 0, "progress": False}
KINDS = [name for name, case in CASES.items() if "Pyro" not in name and case.model.data_kind != "features"]
SOFTMAX_TOPICS = "CorrelatedTopics", "DynamicTopics"
FROM_MEANS = {
    "documents": lambda fit: [*QUESTIONS["documents"](fit), fit.chain(1).summary(), fit.top_words(2, "frex")],
    "features": lambda fit: [fit.kinds],
    "nodes": lambda fit: [fit.network.query(["rain"])["rain"]],
    "sequences": lambda fit: [fit.summary(), fit.transitions, fit.viterbi()],
    "arguments": lambda fit: [fit.draws.means()],
}
FROM_DRAWS = {
    "documents": lambda fit: fit.word_intervals(),
    "features": lambda fit: fit.draws.at(0, 0),
    "nodes": lambda fit: fit.table("wet"),
    "sequences": lambda fit: fit.table("transitions"),
    "arguments": lambda fit: fit.summary(),
}


def small(fit, folder, **code):
    fit.save(folder / "small.nc", draws=False)
    return zoo.load(folder / "small.nc", **code)


@cache
def bars():
    return zoo.LDA(10, 1.0).fit(zoo.datasets.bars(60), zoo.Gibbs(20, 400, 1), **RUN)


@pytest.mark.filterwarnings("ignore:The fit uses nearly all")
@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_fit(name, tmp_path):
    case = CASES[name]
    fit, kind = case.model.fit(case.data, method=case.method, **case.options, **RUN), case.model.data_kind
    code = {"model": case.model} if type(case.model) in (zoo.Model, zoo.TopicModel) else {}
    loaded = small(fit, tmp_path, **code)
    loaded.save(tmp_path / "again.nc")
    for each in loaded, zoo.load(tmp_path / "again.nc", **code), pickle.loads(pickle.dumps(loaded)):
        assert (fit.has_draws, each.has_draws) == (True, False)
        if name in SOFTMAX_TOPICS:
            with pytest.warns(UserWarning, match="only an approximation"):
                assert each.transform(NEW).shape == fit.transform(NEW).shape
            assert repr([each.topics, each.doc_topics]) == repr([fit.topics, fit.doc_topics])
        else:
            assert repr(FROM_MEANS[kind](each)) == repr(FROM_MEANS[kind](fit))
        assert each.diagnose() == fit.diagnose()
    assert "left out" in repr(loaded)
    assert "left out" in loaded._repr_html_()
    for ask in FROM_DRAWS[kind], zoo.posterior_predictive, lambda fit: fit.extend(2):
        with pytest.raises(MissingDraws, match="saved with draws=False"):
            ask(loaded)


def test_the_file_is_much_smaller_and_has_nothing_to_take_for_draws(tmp_path):
    bars().save(tmp_path / "whole.nc")
    loaded = small(bars(), tmp_path)
    assert (tmp_path / "small.nc").stat().st_size < (tmp_path / "whole.nc").stat().st_size / 8
    with az.from_netcdf(tmp_path / "small.nc") as tree:
        assert "posterior" not in tree.children
    with pytest.raises(MissingDraws):
        az.summary(loaded.idata)
    with pytest.raises(MissingDraws):
        loaded.chain(0).diagnose()
    with pytest.warns(UserWarning, match="too narrow"):
        (shares,) = loaded.share_draws()
    assert (shares == bars().doc_topics).all(axis=None)


def test_names_merges_and_plots_need_no_draws(tmp_path):
    for fit in bars().named({0: "top"}).merged({"rest": [1, 2]}), bars().consensus().named({0: "top"}):
        loaded = small(fit, tmp_path)
        pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
        pd.testing.assert_frame_equal(loaded.merged([[0, 1]]).topics, fit.merged([[0, 1]]).topics)
        assert "Saved without draws, so no intervals." in legible_texts(zoo.plots.top_words(loaded, 3))


def test_a_point_estimate_is_kept_whole(tmp_path):
    fit = zoo.PLSA(2).fit(TINY, **RUN)
    assert small(fit, tmp_path).idata.identical(fit.idata)
    with pytest.raises(ValueError, match="draws must be one of True, False"):
        fit.save(tmp_path / "fit.nc", draws=10)


def softmax_topics(ppl, doc, word, n_docs, n_words):
    dist = ppl.distributions
    with ppl.plate("topic", 3):
        logits = ppl.sample("logits", dist.Normal(np.zeros(n_words), 2.0).to_event(1))
    with ppl.plate("doc", n_docs):
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(np.ones(3)))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("w", dist.Categorical(jax.nn.softmax(logits)[z]), obs=word)


def test_tables_that_average_over_draws_are_kept_and_new_documents_get_a_warning(tmp_path):
    model = zoo.TopicModel(softmax_topics)
    fit = model.fit(TINY, zoo.NUTS(10, 10, max_tree_depth=3), **RUN).merged({"both": [0, 2]})
    for loaded in small(fit, tmp_path), small(fit, tmp_path, model=model):
        for table in "topics", "doc_topics":
            pd.testing.assert_frame_equal(getattr(loaded, table), getattr(fit, table))
        pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    with pytest.warns(UserWarning, match="only an approximation"):
        assert loaded.transform(TINY).columns.tolist() == ["both", 1]
