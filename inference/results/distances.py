"""How far one posterior's means and intervals lie from another's, with Monte Carlo errors.

Entries are pooled within a variable, because the standard deviation of one entry of a sparse table cannot be
told from a few hundred draws. Variables then count by their numbers of entries.
"""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from inference.results.draws import chosen_chains
from inference.results.labels import matched_sites
from inference.structure.graph import Arrays, Structure

LEVEL = 0.9
N_BATCHES = 4
LEAST_DRAWS = 20
CELLS_PER_PART = 2**20


@dataclass(frozen=True)
class Marginal:
    """One variable. Its blocks are independent chains, batches of one chain, or one approximation."""

    block_means: np.ndarray
    variance: float
    """Summed over the entries, like the widths."""
    width: float
    width_error: float

    @property
    def mean(self) -> np.ndarray:
        return self.block_means.mean(axis=0, dtype=float)

    @property
    def deviations(self) -> np.ndarray:
        """Blocks by entries, scaled so that their squares sum to the squared error of the mean."""
        n_blocks = len(self.block_means)
        return (self.block_means - self.mean).reshape(n_blocks, -1) / np.sqrt(n_blocks * max(n_blocks - 1, 1))


@dataclass(frozen=True)
class PosteriorSummary:
    chains: list[int]
    variables: dict[str, Marginal]

    @property
    def means(self) -> Arrays:
        return {name: each.mean for name, each in self.variables.items()}

    @property
    def variances(self) -> dict[str, float]:
        """Each variable's, averaged over its entries."""
        return {name: each.variance / each.mean.size for name, each in self.variables.items()}

    def matched_to(self, reference: "PosteriorSummary", structure: Structure) -> "PosteriorSummary":
        blocks = {name: each.block_means for name, each in self.variables.items()}
        blocks = matched_sites(structure, blocks, self.means, reference.means, reference.variances)
        moved = {name: replace(each, block_means=blocks[name]) for name, each in self.variables.items()}
        return replace(self, variables=moved)


def marginals(tree: xr.DataTree, can_pool: bool, has_closed_form: bool) -> PosteriorSummary:
    """Those of the chains that summaries use, given whether the diagnosis lets them be pooled.

    The means of an approximation that has no closed form are those of its draws, with their error.
    """
    kind, posterior, means = tree.attrs["kind"], tree["posterior"], tree["posterior_mean"].dataset
    source = "draws" if kind == "optimiser" and not has_closed_form else kind
    chosen = chosen_chains(tree, can_pool)
    chains = slice(chosen[0], chosen[-1] + 1)  # A view, where a list would copy the draws.
    variables = {
        str(name): _marginal(draws.values[chains], means[name].values[chains], source)
        for name, draws in posterior.data_vars.items()
    }
    return PosteriorSummary(chosen, variables)


def _marginal(draws: np.ndarray, means: np.ndarray, source: str) -> Marginal:
    flat = draws.reshape(draws.shape[0] * draws.shape[1], -1)
    if len(flat) < LEAST_DRAWS:
        return Marginal(means, np.nan, np.nan, np.nan)
    blocks = np.array_split(flat, len(draws) if len(draws) > 1 else N_BATCHES)
    if len(draws) == 1 and source in ("markov", "draws"):
        batches = np.array([block.mean(axis=0, dtype=float) for block in blocks])
        batches = batches.reshape(-1, *means.shape[1:])
        means = batches if source == "draws" else means + batches - batches.mean(axis=0)
    variance = sum(part.var(axis=0, ddof=1, dtype=float).sum() for part in _parts(flat))
    error = np.std([_total_width(block) for block in blocks], ddof=1) / np.sqrt(len(blocks))
    return Marginal(means, float(variance), _total_width(flat), float(error))


def _parts(draws: np.ndarray) -> list[np.ndarray]:
    return np.array_split(draws, -(-draws.size // CELLS_PER_PART), axis=1)


def _total_width(draws: np.ndarray) -> float:
    """The quantiles are median-unbiased, so that few draws do not narrow an interval."""
    places = (len(draws) + 1 / 3) * np.array([1 - LEVEL, 1 + LEVEL]) / 2 - 2 / 3
    # A whole sort is vectorised, and several times quicker than the selection in `np.quantile`.
    totals = sum(np.sort(np.ascontiguousarray(part.T)).sum(axis=0, dtype=float) for part in _parts(draws))
    return float(np.diff(np.interp(places, np.arange(len(draws)), totals))[0])


def accuracy(pairs: list[tuple[Marginal, Marginal]]) -> dict[str, float]:
    """The figures for some variables, each beside the reference's. Errors are by the delta method."""
    pairs = [(own, reference) for own, reference in pairs if reference.variance > 0 and reference.width > 0]
    if not pairs:
        return {}
    shares = np.array([own.mean.size for own, _ in pairs]) / sum(own.mean.size for own, _ in pairs)
    squared = noise = ratio = ratio_variance = 0.0
    gradients: list = [0.0, 0.0]
    for share, (own, reference) in zip(shares, pairs, strict=True):
        gap, weight = (own.mean - reference.mean).ravel(), share / reference.variance
        squared += weight * gap @ gap
        for side, deviations in enumerate((own.deviations, reference.deviations)):
            noise += weight * np.sum(deviations**2)
            gradients[side] += weight * deviations @ gap
        ratio += share * (wider := own.width / reference.width)
        ratio_variance += (
            share * np.hypot(own.width_error, wider * reference.width_error) / reference.width
        ) ** 2
    spread = sum(np.sum(gradient**2) for gradient in gradients)
    return {
        "mean_error": float(np.sqrt(squared)),
        "mean_error_mcse": float(np.sqrt(spread / squared)) if squared else 0.0,
        "mean_noise": float(np.sqrt(noise)),
        "width_ratio": float(ratio),
        "width_ratio_mcse": float(np.sqrt(ratio_variance)),
    }
