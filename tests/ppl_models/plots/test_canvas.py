import gc
import io
import subprocess
import sys
import weakref

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from PIL import Image

import ppl_models as zoo
from ppl_models.plots.canvas import literal, new_figure
from tests.ppl_models.plots.helpers import drawn, fitted

NOTEBOOK = """
import sys
from IPython.core.interactiveshell import InteractiveShell
import ppl_models as zoo
from ppl_models.plots.canvas import new_figure

def shown():
    figure = new_figure(1, 1)
    figure.add_subplot()
    return sorted(InteractiveShell.instance().display_formatter.format(figure)[0])

assert shown() == ["image/png", "text/plain"]
assert "matplotlib.pyplot" not in sys.modules
zoo.Corpus.from_tokens([["a"]])._repr_html_()
assert "jax" not in sys.modules
"""


def test_a_notebook_needs_no_pyplot_to_show_a_figure_and_no_jax_to_show_a_corpus():
    subprocess.run([sys.executable, "-c", NOTEBOOK], check=True)


def test_a_figure_is_opaque_is_held_by_nobody_and_changes_no_setting():
    settings, numbers = matplotlib.rcParams.copy(), pyplot.get_fignums()
    figure = zoo.plots.top_words(fitted(), 2, topics=0)
    png, size = figure._repr_png_()
    pixels = np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))
    assert pixels[..., 3].min() == 255
    assert pixels.shape[1] == 2 * size["width"]
    assert pyplot.get_fignums() == numbers
    assert matplotlib.rcParams.copy().items() == settings.items()
    reference = weakref.ref(figure)
    del figure
    gc.collect()
    assert reference() is None


def test_show_hands_the_figure_to_pyplot(monkeypatch):
    figure, current = new_figure(1, 1), []
    monkeypatch.setattr(pyplot, "show", lambda: current.append(pyplot.gcf()))
    figure.show()
    pyplot.close(figure)
    assert current == [figure]


def test_any_mix_of_dollars_and_backslashes_is_drawn_as_typed():
    rng, figure = np.random.default_rng(0), new_figure(1, 1)
    words = ["".join(rng.choice(list("$$\\\\_^{x"), rng.integers(1, 7))) for _ in range(100)]
    for word in words:
        figure.text(0, 0, literal(word))
    assert [each[:2] for each in drawn(figure)] == [(word, False) for word in words]


@pytest.mark.filterwarnings("error:Glyph")
def test_a_letter_that_the_font_lacks_comes_from_another():
    figure = new_figure(1, 1)
    text = figure.text(0, 0, "a\N{MATHEMATICAL SCRIPT CAPITAL A}")
    figure.savefig(io.BytesIO())
    assert len(text.get_fontfamily()) == 2


def test_topics_have_distinct_colours():
    assert len({zoo.plots.topic_colour(topic) for topic in range(200)}) == 200
