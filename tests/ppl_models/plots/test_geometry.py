import numpy as np
import pytest

import ppl_models as zoo
from ppl_models.plots.geometry import CORNERS
from tests.ppl_models.plots.helpers import AWKWARD, legible_texts, tagged

COUNTS = np.array([[9, 1, 0], [1, 8, 1], [0, 0, 0], [2, 2, 6], [3, 3, 4]])
CORPUS = zoo.Corpus.from_counts(COUNTS, AWKWARD[:3])


def fit(model):
    return model.fit(CORPUS, "em", chains=1, seed=0, progress=False)


def points(figure, gid):
    return np.asarray(tagged(figure, gid)[0].get_offsets())


def test_the_default_has_a_panel_for_each_of_four_models():
    texts = legible_texts(zoo.plots.simplex())
    assert {"Unigram", "MixtureOfUnigrams", "PLSA", "LDA"} <= set(texts)


def test_documents_topics_and_plsas_shares_are_where_the_fit_has_them():
    plsa, seen = fit(zoo.PLSA(2)), COUNTS[[0, 1, 3, 4]]
    figure = zoo.plots.simplex(plsa)
    assert set(AWKWARD[:3]) <= set(legible_texts(figure))
    assert points(figure, "documents") == pytest.approx(seen / 10 @ CORNERS)
    assert points(figure, "topics") == pytest.approx(plsa.topics.to_numpy() @ CORNERS)
    assert points(figure, "shares") == pytest.approx((plsa.doc_topics @ plsa.topics).to_numpy() @ CORNERS)


def test_ldas_innermost_contour_surrounds_the_mode_of_its_dirichlet():
    lda = fit(zoo.LDA(3, alpha=[6, 2, 2]))
    innermost, topics = tagged(zoo.plots.simplex(lda), "density")[0].get_paths()[-1], lda.topics.to_numpy()
    assert innermost.contains_point(np.array([5, 1, 1]) / 7 @ topics @ CORNERS)
    assert not innermost.contains_point(np.array([1, 5, 1]) / 7 @ topics @ CORNERS)


@pytest.mark.parametrize("n_topics", [2, 100])
def test_other_numbers_of_topics_get_draws_with_the_right_mean(n_topics):
    lda = fit(zoo.LDA(n_topics))
    draws = points(zoo.plots.simplex([lda]), "density")
    error = draws.mean(axis=0) - lda.topics.to_numpy().mean(axis=0) @ CORNERS
    assert (abs(error) < 4 * draws.std(axis=0) / len(draws) ** 0.5).all()
