"""The pictures of a comparison."""

from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib import ticker
from matplotlib.figure import Figure

from ppl_models.comparison.report import label
from ppl_models.plots.canvas import literal, new_figure

MARKERS = "osD^vP"
PANELS_ACROSS = 3
LEAST_FOR_DENSITY = 10
MOST_PEAK_RATIO = 5
"""A spike is cut off here, where it would flatten the other densities."""


def plot_curves(curves: pd.DataFrame, score_name: str) -> Figure:
    figure = new_figure(8, 4.5)
    axes, keys = figure.add_subplot(), curves.droplevel("budget").index
    handles = []
    for place, key in enumerate(keys.unique()):
        points = curves[[each == key for each in keys]].fillna(0)
        style: dict[str, Any] = {"color": f"C{place % 10}", "marker": MARKERS[place % len(MARKERS)]}
        errors = 2 * points["score_mcse"], 2 * points["seconds_mcse"]
        axes.errorbar(points["seconds"], points["score"], *errors, markersize=4, linewidth=1.2, **style)
        handles += axes.plot(*points[["seconds", "score"]].to_numpy()[-1], markersize=9, **style)
    axes.set(xscale="log", xlabel="seconds, without compiling", ylabel=score_name)
    decades = np.ptp(np.log10(axes.get_xlim()))
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.grid(alpha=0.25)
    caption = "Each point is a whole run, and the large ones are the table's."
    if curves[["score_mcse", "seconds_mcse"]].gt(0).any(axis=None):
        caption += "\nBars are two Monte Carlo errors."
    axes.set_title(caption, loc="left", fontsize="small")
    _legend(figure, handles, list(map(label, keys.unique())), "outside right upper", 1)
    return figure


def plot_differences(table: pd.DataFrame, score_name: str) -> Figure:
    table = table[table["score"].notna()]
    errors = table.reindex(columns=["difference_se", "difference_mcse"]).fillna(0)
    figure = new_figure(8, 1.4 + 0.45 * len(table))
    axes, places = figure.add_subplot(), np.arange(len(table))
    axes.axvline(0, color="grey", linewidth=0.8)
    axes.errorbar(table["difference"], places, xerr=2 * np.hypot(*errors.to_numpy().T), fmt="o", capsize=3)
    doubts = [" (high Pareto k)" * ("Pareto" in verdict) for verdict in table["verdict"]]
    axes.set_yticks(
        places, [literal(fill(label(key) + each, 42)) for key, each in zip(table.index, doubts, strict=True)]
    )
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel=f"{score_name}, less the best")
    axes.set_title("Bars are two standard errors of the paired difference.", loc="left", fontsize="small")
    axes.grid(axis="x", alpha=0.25)
    return figure


def plot_overlay(
    entries: dict[str, dict[str, np.ndarray]], methods: list[str], reference: str | None
) -> Figure:
    across = 2 if len(entries) == 4 else min(len(entries), PANELS_ACROSS)
    down = -(-len(entries) // across)
    figure, handles = new_figure(max(5, 3.1 * across), 0.6 + 2.2 * down), {}
    for place, (title, by_method) in enumerate(entries.items(), start=1):
        axes, every = figure.add_subplot(down, across, place), np.concatenate(list(by_method.values()))
        limits, peaks = (float(every.min()), float(every.max())), []
        for name, draws in by_method.items():
            colour = f"C{methods.index(name) % 10}" if name in methods else "grey"
            if len(np.unique(draws)) < LEAST_FOR_DENSITY:
                handles[name] = axes.axvline(draws.mean(), color=colour, linestyle="--")
                continue
            grid, density, _ = array_stats.kde(draws.astype(float), bw="scott", custom_lims=limits)
            handles[name] = axes.plot(grid, density, color=colour)[0]
            peaks.append(density.max())
            if name == reference:
                axes.fill_between(grid, density, color=colour, alpha=0.2, linewidth=0)
        axes.set_title(literal(fill(title, 34)), fontsize="medium")
        axes.set(yticks=[], ylim=(0, 1.05 * min(max(peaks), MOST_PEAK_RATIO * min(peaks)) if peaks else 1))
        axes.locator_params(axis="x", nbins=4)
        axes.spines[["left", "top", "right"]].set_visible(False)
    names = [
        f"{name.removesuffix(' (reference)')} (reference)" if name == reference else name for name in handles
    ]
    _legend(figure, list(handles.values()), names, "outside lower center", min(len(names), across + 1))
    return figure


def _legend(figure: Figure, handles: list[Any], names: list[str], where: Any, columns: int) -> None:
    figure.legend(
        handles, [literal(fill(name, 30)) for name in names], loc=where, ncols=columns, frameon=False
    )
