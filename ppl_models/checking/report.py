"""The result of a calibration: a table, a verdict in sentences, and a picture."""

from __future__ import annotations

from textwrap import fill
from typing import TYPE_CHECKING

import pandas as pd
import xarray as xr

from inference.prediction import judge
from inference.running import Method
from ppl_models.display import markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEAST_EFFECTIVE_DRAWS = 10
"""Among fewer, any rank is likely, and a test can pass for want of evidence."""

COLUMNS = 3

FINDINGS = {
    "too narrow": "Its intervals are too narrow, so it is overconfident, for {}.",
    "too wide": "Its intervals are too wide, so it is underconfident, for {}.",
    "biased low": "It is biased, with draws below the truth, for {}.",
    "biased high": "It is biased, with draws above the truth, for {}.",
}


class Calibration:
    """Printed, it is the verdict.

    Attributes:
        table: For each quantity, the `p_value` of its ranks' uniformity, times the number of quantities;
            their mean; how often central 50% and 90% intervals held the truth; the median number of
            effective `draws`; and the `finding`.
        ranks: Simulations by quantities: the share of the draws that lay below the truth.
        failures: The error of each simulation that gave no ranks, by its number.
        divergent: How many fits had a divergence.
    """

    def __init__(
        self,
        model: str,
        design: str,
        method: Method,
        ranks: pd.DataFrame,
        draws: pd.DataFrame,
        failures: dict[int, str],
        divergent: int,
        alpha: float,
        seed: int,
    ) -> None:
        self.model, self.design, self.method, self.alpha, self.seed = model, design, method, alpha, seed
        self.failures, self.divergent = failures, divergent
        # What the prior fixes, such as an entry that it rules out, has nothing to test.
        varies = draws.notna().any()
        self.ranks = ranks.loc[:, varies].rename_axis(index="simulation", columns="quantity")
        self.table = judge(self.ranks, alpha)
        self.table.insert(self.table.shape[1] - 1, "draws", draws.median())

    @property
    def passed(self) -> bool:
        """Whether every simulation ran, with enough effective draws, and every quantity passes."""
        return self._is_uniform and not self.failures and self._fewest_draws >= LEAST_EFFECTIVE_DRAWS

    def plot(self, coverage: bool = False) -> Figure:
        """Each quantity's ECDF of ranks, less the uniform's, with ArviZ's marks on what fails the test.

        With `coverage`, how much more often than they claim the central intervals hold the truth.
        """
        from arviz_plots import plot_ecdf_pit
        from matplotlib import pyplot

        from ppl_models.plots.canvas import NotebookFigure, literal

        ranks = {literal(name): (("chain", "draw"), [each]) for name, each in self.ranks.items()}
        columns, rows = min(len(ranks), COLUMNS), -(-len(ranks) // COLUMNS)
        figure = (
            plot_ecdf_pit(
                xr.DataTree.from_dict({"prior_sbc": xr.Dataset(ranks)}),
                sample_dims=["chain", "draw"],
                envelope_prob=1 - self.alpha / len(ranks),
                coverage=coverage,
                backend="matplotlib",
                visuals={"p_value_text": False, "title": False, "xlabel": False},
                col_wrap=columns,
                figure_kwargs={
                    "FigureClass": NotebookFigure,
                    "figsize": (max(3.2 * columns, 5), 2.1 * rows + 0.8),
                    "layout": "constrained",
                    "sharex": False,
                    "sharey": False,
                },
            )
            .viz["figure"]
            .item()
        )
        pyplot.close(figure)  # Or a notebook would show it twice.
        reach = 1.1 * max(axes.get_ylim()[1] for axes in figure.axes[: len(ranks)])
        for axes, name, finding in zip(figure.axes, ranks, self.table["finding"], strict=False):
            axes.set_title(f"{name}\n{finding}", fontsize="medium")
            axes.set_ylim(-reach, reach)
        figure.suptitle(literal(f"{self.method.name} on {self.model}, {len(self.ranks):,} simulations"))
        figure.supxlabel("Central interval, %" if coverage else "Rank of the truth among the draws")
        figure.supylabel("Coverage less nominal" if coverage else "ECDF less uniform")
        return figure

    def __repr__(self) -> str:
        return "\n".join(fill(sentence, 100, subsequent_indent="  ") for sentence in self._sentences())

    def _repr_html_(self) -> str:
        verdict, *findings, design = self._sentences()
        table = markup.table(self.table.reset_index().to_dict("list"), noun="quantities")
        return markup.card(verdict, "", *map(markup.line, findings), table, markup.note(design))

    @property
    def _is_uniform(self) -> bool:
        return bool((self.table["finding"] == "passes").all())

    @property
    def _fewest_draws(self) -> float:
        return float(self.table["draws"].min())

    def _sentences(self) -> list[str]:
        table, n_ranked = self.table, len(self.ranks)
        outcome = "passes" if self.passed else "is inconclusive" if self._is_uniform else "fails"
        sentences = [f"Calibration of {self.method.name} on {self.model} {outcome}."]
        if self._is_uniform:
            sentences.append(f"No quantity's ranks depart from uniform, of {len(table)} tested.")
        for finding, sentence in FINDINGS.items():
            if len(found := table[table["finding"] == finding]):
                sentences.append(sentence.format(", ".join(map(str, found.index))))
        coverage = table["coverage_90"]
        sentences.append(
            f"90% intervals held the truth from {coverage.min():.0%} ({coverage.idxmin()}) to "
            f"{coverage.max():.0%} of the time, with a standard error of {(0.09 / n_ranked) ** 0.5:.0%}."
        )
        if self._fewest_draws < LEAST_EFFECTIVE_DRAWS:
            sentences.append(
                f"A typical fit has only {self._fewest_draws:.0f} effective draws of "
                f"{table['draws'].idxmin()}, too few to rank among. Run the method for longer."
            )
        if self.failures:
            sentences.append(
                f"{len(self.failures):,} of {n_ranked + len(self.failures):,} simulations failed, so the "
                f"rest are not a fair sample of the prior. The first: {next(iter(self.failures.values()))}"
            )
        if self.divergent:
            sentences.append(f"{self.divergent:,} fits had divergences.")
        return [
            *sentences,
            f"This is from {n_ranked:,} simulations that keep {self.design}, fitted by {self.method!r}. "
            f"A right method fails about {self.alpha * 100:g}% of the time.",
        ]
