"""A fitted program's answers about its own data: its hidden draws, its likelihood and what it derives."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product

import numpy as np

from inference.base.checks import require_between
from inference.base.pacing import paced
from inference.prediction.conditional import Conditional
from inference.prediction.from_factors import FactorConditional, data_name
from inference.prediction.responses import ResponseSweeps, only_a_response_ties
from inference.prediction.routes import HiddenSums
from inference.prediction.tied import TiedSweeps
from inference.reading.problem import Problem
from inference.results.draws import Draws
from inference.structure.density import SiteLayout, dim_names
from inference.structure.graph import Arrays, UnsupportedProgram

LEAST_SAMPLED = 400
"""Draws behind a probability that cannot be summed for."""


class MemoryBudget(ValueError):
    """A result would not fit in the bytes allowed for it."""


class FittedProgram(HiddenSums):
    """A problem and its posterior."""

    def __init__(self, problem: Problem, draws: Draws) -> None:
        super().__init__(problem)
        self.draws = draws

    def completion(self, names: Collection[str], rng: np.random.Generator) -> Callable[[Arrays], Arrays]:
        """A function that adds a joint draw of these hidden sites to a draw of the continuous unknowns."""
        if not names:
            return lambda values: values
        density = self.problem.density
        sampler: Conditional | ResponseSweeps | TiedSweeps
        if self._has_response:
            sampler = ResponseSweeps(self.problem.factors, density)
        else:
            sampler = self.joint or TiedSweeps(self.graph, density, self.draws.means(), rng)
        shown = {name: data_name(density, name) for name in names}

        def completed(values: Arrays) -> Arrays:
            drawn = sampler.draw(values, rng)
            # What `obs_mask` has merged also stands for its hidden part.
            return values | {name: drawn[each] for name, each in shown.items() if each in drawn}

        return completed

    def hidden(self, name: str, most_draws: int, rng: np.random.Generator) -> np.ndarray:
        """A hidden site's posterior probabilities, with its values on a last axis."""
        values, draws = np.arange(self.hidden_site(name).n_values), self.draws.spaced(most_draws)
        if joint := not self._has_response and self.joint:
            found = (joint.probabilities(each)[1][name] for each in self._paced(draws))
        else:
            draws *= math.ceil(LEAST_SAMPLED / len(draws))
            drawn = (each[name][..., None] for each in map(self.completion([name], rng), self._paced(draws)))
            found = (np.where(each < 0, np.nan, each == values) for each in drawn)
        return sum(found, np.zeros(1)) / len(draws)

    def most_probable(self, name: str) -> np.ndarray:
        """A hidden site's part of the most probable joint value of them all, at the posterior means."""
        self.hidden_site(name)
        try:
            joint = FactorConditional(self.graph, self.problem.density)
        except UnsupportedProgram as error:
            reason = "its joint values are too many to search. `hidden` gives each element's probabilities"
            raise UnsupportedProgram(name, reason) from error
        return joint.most_probable(self.draws.means())[name]

    def hidden_site(self, name: str) -> SiteLayout:
        sites = self.problem.density.named("hidden")
        if (site := sites.get(name) or sites.get(f"{name}_unobserved")) is None:
            known = [each.removesuffix("_unobserved") for each in sites]
            raise KeyError(f"The program has no hidden site {name!r}. It has {known or 'none'}.")
        if self.problem.has_structure and name not in (draw.name for draw in self.problem.structure.hidden):
            raise UnsupportedProgram(name, "nothing depends on its gaps, so `predict` draws them")
        return site

    def dims_of_hidden(self, name: str) -> tuple[str, ...]:
        site = self.hidden_site(name)
        return dim_names(name, site.plates, len(site.shape))

    def values_dim(self, name: str) -> str:
        """What a site's values number: the dimension of the tables that it picks from, as a topic does."""
        draws = self.problem.structure.draws if self.problem.has_structure else ()
        for draw in (each for each in draws if each.name == name):
            is_named = not draw.table.family.is_known and not draw.table.binary
            if is_named and draw.table.dims[-1] not in draw.elements.plates.values():
                return draw.table.dims[-1]
        return f"{name}_value"

    def for_each_draw(
        self,
        of_draw: Callable[[Arrays], Arrays],
        rng: np.random.Generator,
        memory: float,
        hidden: Collection[str] = (),
        places: list[tuple[int, int]] | None = None,
    ) -> Arrays:
        """A function's arrays at some chains' draws, by default all. Those two axes come first."""

        def of_batch(batch: Arrays) -> Arrays:
            found = of_draw({name: each[0] for name, each in batch.items()})
            return {name: each[None] for name, each in found.items()}

        return self.in_batches(of_batch, 1, rng, memory, hidden, places)

    def in_batches(
        self,
        of_batch: Callable[[Arrays], Arrays],
        size: int,
        rng: np.random.Generator,
        memory: float,
        hidden: Collection[str] = (),
        places: list[tuple[int, int]] | None = None,
    ) -> Arrays:
        """The same for a function of draws along a first axis. Every batch has one size, at most `size`."""
        require_between("memory", memory, 0)
        places = places or list(product(range(self.draws.shape[0]), range(self.draws.shape[1])))
        n_chains, found = len({chain for chain, _ in places}), dict[str, np.ndarray]()
        size = math.ceil(len(places) / math.ceil(len(places) / size))
        order = np.array(places + places[-1:] * (-len(places) % size)).reshape(-1, size, 2)
        completed = self.completion(hidden, rng)
        for i in self._paced(range(len(order)), size):
            batch = self.draws.at(*order[i].T)
            if hidden:
                points = [completed(self.draws.at(*place)) for place in order[i]]
                batch |= {n: np.stack([each[n] for each in points]) for n in hidden if n in points[0]}
            arrays = of_batch(batch)
            if not found:
                if (needed := len(places) * sum(each[0].nbytes for each in arrays.values())) > memory:
                    raise MemoryBudget(
                        f"{len(places):,} draws of {list(arrays)} take {needed:.3g} bytes, and the budget is "
                        f"memory={memory:.3g}. Raise it, or keep fewer draws."
                    )
                found = {n: np.empty((len(order), *each.shape), each.dtype) for n, each in arrays.items()}
            for name, each in arrays.items():
                found[name][i] = each
        whole = {name: each.reshape(len(order) * size, *each.shape[2:]) for name, each in found.items()}
        return {
            name: each[: len(places)].reshape(n_chains, len(places) // n_chains, *each.shape[1:])
            for name, each in whole.items()
        }

    @property
    def _has_response(self) -> bool:
        if self.problem.needs_pyro or self.problem.has_structure:
            return False
        return only_a_response_ties(self.problem.factors)

    def _paced[T](self, steps: Sequence[T], draws_each: int = 1) -> Iterator[T]:
        size = sum(values.size for _, values in self.problem.observed.values())
        return paced(
            steps, 100 * len(steps) * draws_each * size, "The pass over the draws", "Use fewer draws."
        )
