"""What the engines of both libraries do alike."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from inference.backends.optimising.loop import Optimiser
from inference.structure.estimates import DeferredEstimate, Estimates, with_values
from inference.structure.floors import SMALLEST
from inference.structure.graph import Arrays, Structure, UnsupportedProgram
from inference.structure.site_values import as_tables

STEPS_PER_EPOCH = 50
FIRST_LEARNING_RATE, RECENCY = 0.2, 6
DRAWS_EACH_EPOCH, DRAWS_AT_END = 20, 400


class Finished(Exception):
    """Stops a program once it has passed its last continuous site."""


def continuous_sites(structure: Structure) -> set[str]:
    for table in structure.tables:
        if table.has_zeros:
            raise UnsupportedProgram(
                table.name, "the libraries' own engines cannot rule cells out; leave `engine` out"
            )
        if table.parts:
            raise UnsupportedProgram(
                table.name, "the libraries' own engines take no table of two sites; leave `engine` out"
            )
    return {each.name for each in structure.unknowns} | set(structure.side_terms)


def as_stored(structure: Structure, values: dict[str, Any], xp: Any = np) -> dict[str, Any]:
    """A library's values as tables, without the axes that only make room for a plate, and above zero."""
    tables = as_tables(structure.unknowns, values, xp)
    shaped = {each.name: tables[each.name].reshape(each.shape) for each in structure.unknowns}
    return shaped | {t.name: shaped[t.name].clip(SMALLEST) for t in structure.tables if t.family.is_positive}


class GuideOptimiser(Optimiser):
    """Adam on a library's guide. An epoch is a fixed number of steps, and its ELBO is their mean."""

    def __init__(self, structure: Structure) -> None:
        self._structure, self._elbo = structure, -np.inf

    @abstractmethod
    def step(self) -> float:
        """One gradient step, and its estimate of the ELBO."""

    @abstractmethod
    def sample(self) -> Arrays: ...

    def epoch(self, number: int, warmth: float) -> Iterator[None]:
        estimates = []
        for _ in range(STEPS_PER_EPOCH):
            estimates.append(self.step())
            yield
        finite = np.array(estimates)[np.isfinite(estimates)]
        if not len(finite):
            raise FloatingPointError(
                "The ELBO is not finite. Check the program's priors and data, or use NUTS."
            )
        self._elbo = float(finite.mean())

    def report(self) -> tuple[float, Estimates]:
        """Tables are traced at every epoch. Other unknowns need a mean only at the end, which is finer."""
        structure = self._structure
        if not structure.others:
            return self._elbo, with_values({}, structure.unknowns, self._mean_of(DRAWS_EACH_EPOCH))
        means = cache(partial(self._mean_of, DRAWS_AT_END))
        return self._elbo, {each.name: DeferredEstimate(each, means) for each in structure.others}

    def _mean_of(self, n_draws: int) -> Arrays:
        sums = self._draw()
        for _ in range(n_draws - 1):
            sums = {name: sums[name] + value for name, value in self._draw().items()}
        return {name: total / n_draws for name, total in sums.items()}

    def draws(self, n_draws: int) -> Iterator[Callable[[], Arrays]]:
        return (self._draw for _ in range(n_draws))

    def _draw(self) -> Arrays:
        return as_stored(self._structure, self.sample())


def learning_rate(step: Any, decay: float) -> Any:
    return FIRST_LEARNING_RATE * (1 + step / STEPS_PER_EPOCH) ** -decay


def averaging_weight(step: Any) -> Any:
    """A step's part in a running average of parameters that favours late ones (Shamir and Zhang 2013)."""
    return RECENCY / (step + RECENCY - 1.0)
