"""A result's draws and means by site, and the one place that chooses which chains a summary uses."""

from functools import cached_property

import numpy as np
import xarray as xr

from inference.results.diagnosis import diagnose
from inference.results.tree import group_variables
from inference.structure.graph import Arrays


def chosen_chains(tree: xr.DataTree, can_pool: bool | None = None) -> list[int]:
    """All the chains, or the best alone where their mean could lie between modes.

    That is so for an optimiser's restarts, for chains in different modes, and for chains with hidden labels
    that have not been shown to agree. `can_pool` is that of a diagnosis that has already been made.
    """
    chains, kind = list(range(tree["chains"].sizes["chain"])), tree.attrs["kind"]
    if can_pool is None:
        can_pool = kind != "markov" or len(chains) == 1 or diagnose(tree).can_pool
    return chains if can_pool and kind != "optimiser" else [int(tree.attrs["best_chain"])]


class Draws:
    """Values are in float64."""

    def __init__(self, tree: xr.DataTree, most: int | None = None) -> None:
        self._tree, self._most = tree, most

    def only(self, chains: list[int], most: int | None = None) -> "Draws":
        """With these as the chosen chains, and at `most` so many draws in `spaced`."""
        some = Draws(self._tree, most)
        some.chains = chains
        return some

    @cached_property
    def chains(self) -> list[int]:
        """Those that summaries use."""
        return chosen_chains(self._tree)

    @property
    def sampled_chains(self) -> list[int]:
        """Those that are one sample of whatever no mode or label bears on: all, unless they are restarts."""
        return chosen_chains(self._tree, can_pool=True)

    @property
    def best(self) -> int:
        """The chain of the highest score."""
        return int(self._tree.attrs["best_chain"])

    @property
    def is_optimum(self) -> bool:
        return bool(self._tree.attrs["kind"] == "optimiser")

    @property
    def shape(self) -> tuple[int, int]:
        """Chains by stored draws."""
        sizes = self._tree["posterior"].sizes
        return sizes["chain"], sizes["draw"]

    @property
    def is_point(self) -> bool:
        return self.is_optimum and self.shape[1] == 1

    def at(self, chain: int | np.ndarray, draw: int | np.ndarray) -> Arrays:
        return {name: np.array(values[chain, draw], float) for name, values in self._stored.items()}

    def of_site(self, name: str) -> np.ndarray:
        """The chosen chains by their draws, as they are stored."""
        return self._stored[name][self.chains]

    def means(self, chain: int | None = None) -> Arrays:
        """One chain's running means, or by default those of the chosen chains together."""
        chains = self.chains if chain is None else [chain]
        means = group_variables(self._tree, "posterior_mean").items()
        return {str(name): each.values[chains].mean(axis=0, dtype=float) for name, each in means}

    def spaced(self, most: int, chain: int | None = None) -> list[Arrays]:
        """Up to `most` draws, evenly spaced in one chain or the chosen ones, as views."""
        chains, n_draws = self.chains if chain is None else [chain], self.shape[1]
        places = evenly(len(chains) * n_draws, min(most, self._most or most, len(chains) * n_draws))
        return [
            {
                name: values[chains[place // n_draws], place % n_draws, ...]
                for name, values in self._stored.items()
            }
            for place in places
        ]

    @cached_property
    def _stored(self) -> Arrays:
        return {str(name): each.values for name, each in group_variables(self._tree, "posterior").items()}


def evenly(size: int, count: int) -> np.ndarray:
    """`count` places among `size`, evenly spaced. They repeat only if they must."""
    return (2 * np.arange(count) + 1) * size // (2 * count)
