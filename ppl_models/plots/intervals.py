"""Shares with their intervals, as bands and as dots."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ppl_models.display.style import GREY, topic_colour
from ppl_models.plots.canvas import brief, panels, paper, text_width, tint

MOST_CATEGORIES = 50


def on_a_line(values: pd.Series) -> tuple[np.ndarray, bool] | None:
    """Positions, and whether they are dates. Categories have none."""
    kind = pd.api.types.infer_dtype(values)
    if kind == "period":
        return dates.date2num(values.dt.to_timestamp()), True
    if kind in ("datetime64", "datetime", "date"):
        return dates.date2num(pd.to_datetime(values, utc=True).dt.tz_localize(None)), True
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return values.to_numpy(float), False
    return None


def about_intervals(marks: str, level: float, cluster: Any) -> str:
    sampled = "with documents taken as independent" if cluster is None else f"clustered by {brief(cluster)}"
    return f"{marks} are {100 * level:g}% intervals, {sampled}."


def hollow_note(values: np.ndarray, cluster: Any) -> str:
    unit = "document" if cluster is None else brief(cluster)
    is_hollow = np.isfinite(values[0]) & np.isnan(values[1])
    return f"\nA hollow dot rests on one {unit}, and has no interval." * bool(is_hollow.any())


def title(axes: Axes, name: str, room: float = 2.7) -> None:
    """Shrunk to fit so many inches."""
    widest = max(0.1, *(text_width(line, 10) for line in name.split("\n")))
    axes.set_title(name, fontsize=min(10, 10 * room / widest), loc="left")


def percentages(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def curve_panels(names: list[str], x: np.ndarray, is_date: bool) -> tuple[Figure, list[Axes]]:
    figure, grid = panels(len(names), 3, 3.4, 1.45 if len(names) > 6 else 2)
    for axes, name in zip(grid, names, strict=True):
        title(axes, name)
        percentages(axes.yaxis)
        if is_date:
            locator = dates.AutoDateLocator(minticks=2, maxticks=6)
            axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
        else:
            axes.xaxis.set_major_locator(
                MaxNLocator(5, steps=[1, 2, 5, 10], integer=np.allclose(x, x.round(), 0))
            )
            axes.ticklabel_format(axis="x", useOffset=False)
        axes.tick_params(labelsize=8.5)
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid


def band(axes: Axes, x: np.ndarray, lower: np.ndarray, upper: np.ndarray, colour: Any) -> None:
    axes.fill_between(x, lower, upper, color=colour, alpha=0.25, linewidth=0, gid="band")
    is_known = np.pad(np.isfinite(lower), 1)
    if (is_alone := is_known[1:-1] & ~is_known[:-2] & ~is_known[2:]).any():
        axes.vlines(x[is_alone], lower[is_alone], upper[is_alone], color=colour, alpha=0.25, linewidth=4)


def top_of(means: np.ndarray, upper: np.ndarray, most: float = 2) -> float:
    """Where an axis of shares ends. Bands run off it past `most` times the highest mean."""
    highest = np.nanmax(means, initial=1e-6)
    return 1.05 * float(np.clip(np.nanmax(upper, initial=0), highest, most * highest))


def dots(axes: Axes, labels: list[str], values: np.ndarray, colours: list[Any]) -> None:
    """`values` has the means, and the lower and upper ends. With none, a dot is hollow."""
    rows, (mean, lower, upper) = np.arange(len(labels)), values
    axes.hlines(rows, lower, upper, colours, linewidth=1.6, gid="interval")
    faces = [colour if np.isfinite(end) else paper() for colour, end in zip(colours, lower, strict=True)]
    axes.scatter(mean, rows, 28, facecolors=faces, edgecolors=colours, zorder=3, gid="mean")
    axes.set_yticks(rows, labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params("y", length=0, labelsize=9.5)
    axes.tick_params("x", labelsize=8.5)
    axes.grid(axis="y", color=tint(GREY, 0.2))
    axes.set_axisbelow(True)
    axes.spines[["top", "left", "right"]].set_visible(False)


def dot_panels(labels: list[str], values: np.ndarray, numbers: list[int], names: list[str]) -> Figure:
    """A panel for each topic. `values` is as for `dots`, by labels by topics."""
    widest = max(text_width(label, 9.5) for label in labels)
    figure, grid = panels(len(numbers), 3, 2.5 + widest, 0.7 + 0.22 * len(labels))
    for place, (axes, topic, name) in enumerate(zip(grid, numbers, names, strict=True)):
        dots(axes, labels, values[..., place], [topic_colour(topic)] * len(labels))
        title(axes, name, 2.1)
        percentages(axes.xaxis)
        axes.set_xlim(0, top_of(values[0, :, place], values[2, :, place], np.inf))
    return figure
