"""What every picture starts from."""

import io
import math
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from ppl_models.display.style import shortened

SCREEN_DPI = 96


class NotebookFigure(Figure):
    """A figure that pyplot does not hold, so that a notebook shows it once and a loop leaks none."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        """At twice the screen's resolution, which stays sharp on a projector."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=2 * SCREEN_DPI)
        return file.getvalue(), {"width": round(self.get_figwidth() * SCREEN_DPI)}

    def show(self, warn: bool = True) -> None:
        """Hand the figure to pyplot, which opens a window from a script."""
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()

    def draw(self, renderer: Any) -> None:
        for text in self.findobj(Text):
            if not text.get_text().isascii():
                text.set_fontfamily(_families(text.get_text(), text.get_fontproperties()))
        super().draw(renderer)


def literal(label: Any) -> str:
    """A user's word as Matplotlib must be given it, so that `$x_1$` is not typeset."""
    return str(label).replace("$", r"\$")


def brief(label: Any, most: int = 18) -> str:
    """A `literal` label of at most so many letters."""
    return literal(shortened(label, most))


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches. It is opaque, so that it can be read on a page of any colour."""
    figure = NotebookFigure(figsize=(width, height), facecolor=paper())
    figure.set_layout_engine("constrained", w_pad=0.07, h_pad=0.07)
    FigureCanvasAgg(figure)
    return figure


def panels(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Even rows of axes of about this size each, with room for a title and a caption."""
    rows = math.ceil(count / columns)
    columns = math.ceil(count / rows)
    figure = new_figure(max(columns * width, 5.5), rows * height + 0.7)
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[place]) for place in range(count)]


def blank_page(width: float, height: float) -> tuple[Figure, Axes]:
    """Axes that fill their figure, measured in inches from its top left."""
    figure = new_figure(width, height)
    figure.set_layout_engine("none")
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def paper() -> tuple[float, float, float]:
    return to_rgb(rcParams["figure.facecolor"])


def ink() -> tuple[float, float, float]:
    return to_rgb(rcParams["text.color"])


def tint(colour: Any, strength: float) -> tuple[float, float, float]:
    """An opaque colour, part of the way from the paper's to this one."""
    red, green, blue = (
        base + strength * (full - base) for base, full in zip(paper(), to_rgb(colour), strict=True)
    )
    return red, green, blue


def text_width(text: str, size: float) -> float:
    """In inches, of plain text at a size in points."""
    font = font_manager.FontProperties(size=size)
    font.set_family(_families(text, font))
    return text_to_path.get_text_width_height_descent(text, font, ismath=False)[0] / 72


def _families(text: str, font: font_manager.FontProperties) -> list[str]:
    """The font's own families, then installed ones for the scripts that it lacks."""
    own = font_manager.get_font(font_manager.findfont(font))
    lacking = (letter for letter in text if not letter.isascii() and not own.get_char_index(ord(letter)))
    return list(dict.fromkeys([*font.get_family(), *filter(None, map(_family_with, lacking))]))


@cache
def _family_with(letter: str) -> str | None:
    return next((name for name, letters in _installed() if ord(letter) in letters), None)


@cache
def _installed() -> list[tuple[str, frozenset[int]]]:
    """Each upright family's characters beyond Latin, sans-serif first. Last Resort has only boxes."""
    files = {
        entry.name: entry.fname
        for entry in font_manager.fontManager.ttflist
        if entry.style == "normal" and entry.weight == 400 and not entry.name.startswith("Last Resort")
    }
    return [
        (name, frozenset(code for code in font_manager.get_font(files[name]).get_charmap() if code > 0xFF))
        for name in sorted(files, key=lambda name: ("Sans" not in name, name))
    ]
