import numpy as np
import pytest
from matplotlib.colors import to_hex

import ppl_models as zoo
from tests.ppl_models.plots.helpers import fitted, legible_texts


@pytest.fixture(scope="module")
def scenes():
    pictures = zoo.datasets.scenes(30)
    return pictures, zoo.LDA(5, 0.5).fit(pictures.corpus[1:], zoo.Gibbs(200, 20), seed=0, progress=False)


def test_the_bars_are_rows_then_columns():
    figure = zoo.plots.topic_images(zoo.datasets.bar_topics())
    assert "Topic 9" in legible_texts(figure)
    assert (figure.axes[1].images[0].get_array() == 0.2 * (np.indices((5, 5))[0] == 1)).all()
    assert (figure.axes[8].images[0].get_array() == 0.2 * (np.indices((5, 5))[1] == 3)).all()


def test_a_fits_topics_share_one_scale():
    fit = fitted()
    for topic, axes in enumerate(zoo.plots.topic_images(fit, (3, 4)).axes):
        assert axes.images[0].get_array().ravel().tolist() == fit.topics.loc[topic].tolist()
        assert axes.images[0].get_clim() == (0, fit.topics.to_numpy().max())


def test_visual_words_rebuild_an_image_that_is_made_of_them():
    rng = np.random.default_rng(0)
    tiles, which = rng.integers(256, size=(2, 4, 4), dtype=np.uint8), rng.integers(2, size=(3, 2, 5))
    images = np.array([np.block([[tiles[tile] for tile in row] for row in image]) for image in which])
    pictures = zoo.datasets.visual_words(np.pad(images, ((0, 0), (0, 3), (0, 1))), n_words=12, patch=4)
    assert pictures.grid == (2, 5)
    assert pictures.codebook[pictures.corpus.tokens()[1], ..., 0] == pytest.approx(
        tiles[which.ravel()] / 255, abs=1e-5
    )


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.ones((8, 8)), "images by rows"),
        (np.full((1, 8, 8), 2.0), "from 0 to 1"),
        (np.ones((1, 4, 4)), "patch"),
    ],
)
def test_bad_images_are_explained(images, message):
    with pytest.raises(ValueError, match=message):
        zoo.datasets.visual_words(images)


def test_lda_finds_each_texture_of_the_scenes(scenes):
    _, fit = scenes
    truth = fit.corpus.metadata.drop(columns="scene")
    assert truth.sum(axis=1).to_numpy() == pytest.approx(1)
    correlations = np.corrcoef(truth.T, fit.doc_topics.T)[:5, 5:]
    assert sorted(correlations.argmax(axis=1)) == list(range(5))
    assert correlations.max(axis=1).min() > 0.9


def test_patches_take_their_topics_colours_in_seen_and_unseen_images(scenes):
    pictures, fit = scenes
    figure = zoo.plots.segmentation(fit, pictures, [4, 0])
    assert {"Image 4", "Image 0"} <= set(legible_texts(figure))
    seen, unseen = (list(map(to_hex, axes.images[1].get_array().reshape(-1, 3))) for axes in figure.axes[2:])
    assert seen == list(map(zoo.plots.topic_colour, fit.assignments(4)["topic"]))
    assert unseen[0] == seen[0] != unseen[-1]  # Both have sky at the top left.


def test_a_topics_patches_are_its_top_words(scenes):
    pictures, fit = scenes
    figure = zoo.plots.topic_patches(fit, pictures, 3, topics=[1])
    assert "Topic 1" in legible_texts(figure)
    words = pictures.corpus.vocabulary.get_indexer(fit.top_words(3).loc[1])
    assert np.array_equal([image.get_array() for image in figure.axes[0].images], pictures.codebook[words])
    with pytest.raises(ValueError, match="other words"):
        zoo.plots.topic_patches(fitted(), pictures)
