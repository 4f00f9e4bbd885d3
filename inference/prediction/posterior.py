"""A fitted program's answers about its own data: its hidden draws, its likelihood and what it derives."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import product

import numpy as np
from scipy import special

from inference.base.checks import require_between
from inference.base.pacing import paced
from inference.prediction.conditional import Conditional
from inference.prediction.from_density import MOST_JOINT_VALUES, DensityConditional
from inference.prediction.from_structure import StructureConditional
from inference.prediction.tied import TiedDraws
from inference.reading.problem import Problem
from inference.results.draws import Draws
from inference.structure.density import SiteLayout, dim_names
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.summing.rows import by_unit

LEAST_SAMPLED = 400
"""Draws behind a probability that cannot be summed for."""


class MemoryBudget(ValueError):
    """A result would not fit in the bytes allowed for it."""


def conditional_of(
    problem: Problem, preferred: str | None = None, given: tuple[str, ...] = ()
) -> Conditional:
    """Through the structure where there is one, and its hidden draws can be summed out."""
    if problem.has_structure and not given:
        with suppress(UnsupportedProgram):
            return StructureConditional(problem, preferred)
    return DensityConditional(problem.density, preferred, given)


class FittedProgram:
    """A problem and its posterior.

    A hidden site is *shared* if all the data depend on it, as on a change point, or if the data tie its
    elements together, as in a block model. It is then drawn like a global unknown. Any other belongs to the
    units, and is summed out.
    """

    def __init__(self, problem: Problem, draws: Draws) -> None:
        self.problem, self.draws = problem, draws

    @cached_property
    def shared(self) -> tuple[str, ...]:
        if self._is_tied:
            return tuple(draw.name for draw in self.problem.structure.hidden)
        density = self.problem.density
        hidden = density.named("hidden")

        def is_shared(name: str) -> bool:
            below = [site for site in density.sites.values() if name in self.problem.inputs[site.name]]
            is_in_chain = any(site.role == "hidden" and math.prod(site.shape) == 1 for site in below)
            is_in_chain |= bool(self.problem.inputs[name] & hidden.keys())
            return not is_in_chain and any(math.prod(site.element_shape) > 1 for site in below)

        return tuple(name for name, site in hidden.items() if not site.shape and is_shared(name))

    @cached_property
    def conditional(self) -> Conditional:
        return conditional_of(self.problem, given=self.shared)

    def with_shared(self, draws: Iterator[Arrays], rng: np.random.Generator) -> Iterator[Arrays]:
        """Each draw of the continuous unknowns, with a draw of the shared hidden sites given it."""
        tied = TiedDraws(self.problem.structure, self.draws.means(), rng) if self._is_tied else None
        for values in draws:
            if tied:
                yield values | tied.draw(values, rng)
            elif self.shared:
                choices, weights = self._shared_posterior(values)
                yield values | choices[rng.choice(len(choices), p=weights)]
            else:
                yield values

    def hidden(self, name: str, most_draws: int, rng: np.random.Generator) -> np.ndarray:
        """A hidden site's posterior probabilities, with its values on a last axis."""
        values, draws = np.arange(self.hidden_site(name).n_values), self.draws.spaced(most_draws)
        if self._is_tied:
            draws *= math.ceil(LEAST_SAMPLED / len(draws))
            found = (np.equal.outer(each[name], values) for each in self.with_shared(self._paced(draws), rng))
        elif name in self.shared:
            posteriors = map(self._shared_posterior, self._paced(draws))
            found = (np.bincount([c[name] for c in choices], p, len(values)) for choices, p in posteriors)
        else:
            given = self.with_shared(self._paced(draws), rng)
            found = (self.conditional.probabilities(each)[1][name] for each in given)
        return sum(found, np.zeros(1)) / len(draws)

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

    def completed(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        """With a joint draw of the units' hidden sites, given the continuous and the shared ones."""
        drawn = values if self._is_tied else values | self.conditional.draw(values, rng)
        # What `obs_mask` has merged also stands for its hidden part.
        parts = {f"{name}_unobserved": each for name, each in drawn.items()}
        return {name: each for name, each in parts.items() if name in self.problem.density.sites} | drawn

    def for_each_draw(
        self,
        of_draw: Callable[[Arrays], Arrays],
        rng: np.random.Generator,
        memory: float,
        with_shared: bool = False,
        places: list[tuple[int, int]] | None = None,
    ) -> Arrays:
        """A function's arrays at some chains' draws, by default all. Those two axes come first."""
        require_between("memory", memory, 0)
        places = places or list(product(range(self.draws.shape[0]), range(self.draws.shape[1])))
        n_chains, found = len({chain for chain, _ in places}), dict[str, np.ndarray]()
        draws = (self.draws.at(*place) for place in self._paced(places))
        for i, values in enumerate(self.with_shared(draws, rng) if with_shared else draws):
            arrays = of_draw(values)
            if not found:
                if (needed := len(places) * sum(each.nbytes for each in arrays.values())) > memory:
                    raise MemoryBudget(
                        f"{len(places):,} draws of {list(arrays)} take {needed:.3g} bytes, and the budget is "
                        f"memory={memory:.3g}. Raise it, or keep fewer draws."
                    )
                found = {
                    name: np.empty((len(places), *each.shape), each.dtype) for name, each in arrays.items()
                }
            for name, each in arrays.items():
                found[name][i] = each
        return {
            name: each.reshape(n_chains, len(places) // n_chains, *each.shape[1:])
            for name, each in found.items()
        }

    @cached_property
    def _is_tied(self) -> bool:
        try:
            return self.problem.has_structure and not by_unit(self.problem.structure)
        except UnsupportedProgram:
            return True

    def _shared_posterior(self, values: Arrays) -> tuple[list[Arrays], np.ndarray]:
        density = self.problem.density
        sizes = [density.sites[name].n_values for name in self.shared]
        if not 0 < math.prod(sizes) <= MOST_JOINT_VALUES * 16:
            raise UnsupportedProgram(
                self.shared[-1], "its values, with those beside it, are too many to list"
            )
        choices = [
            dict(zip(self.shared, map(np.array, each), strict=True)) for each in product(*map(range, sizes))
        ]
        if len(density.named("hidden")) == len(self.shared):
            varied = {name: np.array([each[name] for each in choices]) for name in self.shared}
            terms = density.at_each(
                density.shaped(values), varied, [*density.named("hidden", "observed", "factor")]
            )
            return choices, special.softmax(
                sum(term.reshape(len(term), -1).sum(axis=1) for term in terms.values())
            )
        log_joints = [
            sum(density.at(density.random_values(0) | density.shaped(values | each), self.shared).values())
            + self.conditional.log_likelihood(values | each).sum()
            for each in choices
        ]
        return choices, special.softmax(log_joints)

    def _paced[T](self, steps: list[T]) -> Iterator[T]:
        size = sum(values.size for _, values in self.problem.observed.values())
        return paced(steps, 100 * len(steps) * size, "The pass over the draws", "Use fewer draws.")
