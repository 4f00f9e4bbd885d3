"""Updates of the hyperparameters given the tables' counts, the tables being integrated out."""

from typing import Any

import numpy as np

from inference.backends.hypers.auxiliary import AuxiliaryUpdates
from inference.backends.hypers.general import GeneralUpdates
from inference.structure.graph import Arrays, Structure, Table


class HyperUpdates:
    """Each update takes the hyperparameters' values and returns new ones. Counts may be dense or sparse."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        conjugate = [hyper for hyper in structure.hypers if hyper.conjugate]
        others = [hyper for hyper in structure.hypers if not hyper.conjugate]
        self._parts: list[AuxiliaryUpdates | GeneralUpdates] = []
        if conjugate:
            self._parts.append(AuxiliaryUpdates(conjugate, self._below(conjugate)))
        if others or structure.side_terms:
            self._parts.append(GeneralUpdates(others, self._below(others), structure.side_terms))

    def start(self) -> Arrays:
        return {hyper.name: hyper.start for hyper in self._structure.hypers}

    def sample(self, values: Arrays, counts: dict[str, Any], rng: np.random.Generator) -> Arrays:
        """A transition that leaves the conditional posterior as it is, given whole counts."""
        for part in self._parts:
            values = part.sample(values, counts, rng)
        return values

    def improve(self, values: Arrays, counts: Arrays) -> Arrays:
        """A move towards the conditional mode in unconstrained space, given expected counts."""
        for part in self._parts:
            values = part.improve(values, counts)
        return values

    def spread(self, values: Arrays, counts: Arrays, rng: np.random.Generator, n_draws: int) -> list[Arrays]:
        """Draws from the variational posterior around a mode, given expected counts."""
        draws = [dict(values) for _ in range(n_draws)]
        for part in self._parts:
            for draw, own in zip(draws, part.spread(values, counts, rng, n_draws), strict=True):
                draw |= own
        return draws

    def log_density(self, values: Arrays) -> float:
        """The log prior in unconstrained space, with the likelihood of what depends on nothing else."""
        return sum(part.log_density(values) for part in self._parts)

    def _below(self, hypers: list) -> list[Table]:
        names = {hyper.name for hyper in hypers}
        return [table for table in self._structure.tables if table.rule and table.rule.sites & names]
