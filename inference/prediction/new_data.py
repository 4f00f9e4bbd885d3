"""A fitted program on new data. One operation serves all: infer what is local, with the globals as fitted."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from inference.prediction.closed_form import exact_predictive
from inference.prediction.conditional import Conditional
from inference.prediction.forward import simulator, without_sites
from inference.prediction.from_structure import StructureConditional
from inference.prediction.new_units import (
    LEAST_EFFECTIVE,
    LEAST_PARTICLES,
    ImportanceSampler,
    Local,
    Shares,
    choice_from_shares,
    owners_of_units,
    sum_by_owner,
)
from inference.prediction.posterior import FittedProgram, conditional_of
from inference.prediction.units import NO_OWNER, Part
from inference.reading.problem import Problem
from inference.results.draws import evenly
from inference.results.tree import labelled
from inference.structure.density import dim_names
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, UnsupportedProgram

LEAST_DRAWS, MOST_DRAWS = 100, 2000


class Answers(NamedTuple):
    parts: list[Part]
    log_predictive: np.ndarray
    effective_draws: np.ndarray
    """For each unit, how many even draws its weighted ones are worth. Infinite where none was needed."""
    hidden: Arrays
    local: Arrays
    """The posterior means of the units' own continuous unknowns."""


class NewData:
    """Arguments that are not given are the training data's, but for what it observed, which is then None.

    Args:
        new: The plates whose units are new ones, if not those whose size differs or that hold documents.
    """

    def __init__(
        self, fitted: FittedProgram, data: Mapping[str, Any], new: str | Collection[str] | None
    ) -> None:
        self._fitted, training = fitted, fitted.problem
        observed = dict.fromkeys(training.observed_arguments)
        self.whole = Problem(training.program, {**training.data, **observed, **data})
        try:
            was_observed, sites = training.density.named("observed"), self.whole.density.sites
        except Exception as error:
            kept = [name for name in training.data if name not in {**observed, **data}]
            error.add_note(
                f"In the new data {[*observed.keys() - data.keys()]} are None, and {kept} are as in training."
            )
            raise
        self.missing = [name for name in self.whole.density.latents if name in was_observed]
        self.local = self._find_local([new] if isinstance(new, str) else new)
        own = self.local.axes if self.local else {}
        self._shared = tuple(n for n in fitted.shared if sites[n].shape == training.density.sites[n].shape)
        self._global = [
            n for n in (*self.whole.density.named("unknown", "param"), *self._shared) if n not in own
        ]
        self._global = [name for name in self._global if name not in self.missing]

    def scores(self, rng: np.random.Generator) -> xr.DataArray:
        if not self.whole.density.named("observed", "factor"):
            raise ValueError("The new data observe nothing, so there is nothing to score.")
        found = self._answers(rng)
        parts = [part for part in found.parts if part.sites]
        kept = np.concatenate([np.arange(part.first, part.first + part.size) for part in parts])
        dim = parts[0].dim if len(parts) == 1 else "unit"
        coords: dict[str, Any] = {
            dim: np.arange(len(kept)),
            "effective_draws": (dim, found.effective_draws[kept]),
        }
        if len(parts) > 1:
            coords["site"] = (
                dim,
                np.repeat(["_".join(part.sites) for part in parts], [part.size for part in parts]),
            )
        return xr.DataArray(found.log_predictive[kept], coords, dim, "log_predictive")

    def hidden(self, name: str, rng: np.random.Generator) -> xr.DataArray:
        sites = self.whole.density.named("hidden")
        site = sites.get(name) or sites.get(f"{name}_unobserved")
        found = self._answers(rng, [site.name]).hidden if site and name not in self._shared else {}
        if not site or name not in found:
            raise KeyError(
                f"On the new data {name!r} is not a hidden site of the units. Those are {list(sites)}."
            )
        dims = (*dim_names(name, site.plates, len(site.shape)), f"{name}_value")
        return labelled({name: (dims, found[name])}, {})[name]

    def local_means(self, rng: np.random.Generator) -> xr.Dataset:
        if not self.local:
            raise ValueError("No unknown belongs to new units. Name their plate, as in new='doc'.")
        sites = self.whole.density.sites
        means = self._answers(rng).local.items()
        return labelled(
            {name: (sites[name].dims, each.reshape(sites[name].shape)) for name, each in means}, {}
        )

    def predictions(self, rng: np.random.Generator, n_draws: int | None, memory: float) -> xr.Dataset:
        fitted, (names, predict) = self._fitted, self._predictor(rng)
        n_stored = fitted.draws.shape[1]
        places = list(product(fitted.draws.chains, evenly(n_stored, n_draws or max(n_stored, LEAST_DRAWS))))
        drawn = fitted.for_each_draw(predict, rng, memory, bool(self._shared), places)
        sites = self.whole.density.sites
        variables = {name: (("chain", "draw", *sites[name].dims), drawn[name]) for name in names}
        return labelled(variables, {"chain": fitted.draws.chains})

    def _answers(self, rng: np.random.Generator, kept: Collection[str] = ()) -> Answers:
        """Each unit is taken alone. Sites with no data that nothing observed depends on are left out, unless `kept`."""
        problem = without_sites(self.whole, self._leaves(kept))
        if stray := [name for name in self.missing if name in problem.density.named("unknown")]:
            raise UnsupportedProgram(stray[0], "it is continuous and not given, and other data depend on it")
        conditional = conditional_of(problem, self.local and self.local.plate, self._shared)
        parts, fitted = conditional.units.parts, self._fitted
        if self.local:
            return self._with_locals(problem, conditional, self.local, rng)
        is_exact = fitted.problem.has_structure and not fitted.draws.is_point
        is_read = isinstance(conditional, StructureConditional)
        if is_exact and is_read and (exact := exact_predictive(fitted.problem.structure, conditional)):
            return Answers(parts, exact[0], np.full(len(exact[0]), np.inf), exact[1], {})
        draws = self._draws(rng)
        units = np.arange(len(conditional.units))
        average = _averaged(
            conditional, units, len(units), ((values, 0.0) for values in draws), None, bool(kept)
        )
        collapsed = average.effective_draws < min(LEAST_EFFECTIVE, len(draws) / 10)
        if collapsed.any() and is_read and _is_categorical(problem):
            # A long unit is a product of many entries. Their means then give a better answer than a few draws.
            log_likelihood, hidden = conditional.probabilities(fitted.draws.means())
            average.log_predictive[collapsed] = log_likelihood[collapsed]
            for name, probabilities in average.hidden.items():
                is_collapsed = collapsed[conditional.unit_of[name]]
                probabilities[is_collapsed] = hidden[name][is_collapsed]
        return average._replace(parts=parts)

    def _predictor(self, rng: np.random.Generator) -> tuple[list[str], Callable[[Arrays], Arrays]]:
        """The sites to predict, and a function that draws them given one draw of the fit.

        They are those with no data, given the rest. If all have data, all are drawn anew.
        """
        density, leaves = self.whole.density, self._leaves(())
        names = self.missing or list(density.named("observed"))
        seen = [] if not self.missing else list(density.named("observed"))
        informed = frozenset().union(*(self._ancestors(name) for name in seen)) - {*self._global}
        simulate = simulator(self.whole, names, keeps_data=bool(self.missing))
        if not informed:
            return names, lambda values: simulate(rng, self._globals_in(values))
        problem = without_sites(self.whole, leaves)
        conditional = conditional_of(problem, self.local and self.local.plate, self._shared)
        own = self._local_draws(problem, conditional, self.local, rng) if self.local else None

        def predict(values: Arrays) -> Arrays:
            values = self._globals_in(values) | (next(own) if own else {})
            return simulate(rng, values | conditional.draw(values, rng))

        return names, predict

    def _find_local(self, plates: Collection[str] | None) -> Local | None:
        training = self._fitted.problem
        before, sites = training.density.sites, self.whole.density.named("unknown", "param")
        sites = {name: site for name, site in sites.items() if name not in self.missing}
        if stray := [
            name
            for name, site in sites.items()
            if name not in before or len(before[name].shape) != len(site.shape)
        ]:
            raise UnsupportedProgram(stray[0], "the fit has no draws of it, or none with these axes")
        changed = {
            site.dims[axis]
            for name, site in sites.items()
            for axis, size in enumerate(site.shape)
            if size != before[name].shape[axis]
        }
        if plates is None:
            choice = choice_from_shares(training.structure) if training.has_structure else None
            plates = changed | ({sites[choice.table.name].dims[0]} if choice else set())
        elif stray := sorted(
            changed - {*plates} | {*plates} - {dim for s in sites.values() for dim in s.dims}
        ):
            raise ValueError(
                f"new must name the plates of the new units, and {stray[0]!r} does not fit that."
            )
        axes = {
            name: axis for name, site in sites.items() for axis, dim in enumerate(site.dims) if dim in plates
        }
        sizes = {sites[name].shape[axis] for name, axis in axes.items()}
        for name, axis in axes.items():
            if len(sizes) > 1 or axis >= len(sites[name].element_shape) or sites[name].role == "param":
                reason = (
                    f"its shape is {sites[name].shape} on the new data and was {before[name].shape}. New units "
                    "can have unknowns of their own only in one plate, so keep the other sizes as they were"
                )
                raise UnsupportedProgram(name, reason)
        return Local(sites[name].dims[axis], sizes.pop(), axes) if axes else None

    def _with_locals(self, problem: Problem, conditional: Conditional, local: Local, rng: Any) -> Answers:
        owner, means = owners_of_units(local, problem.density, conditional), self._fitted.draws.means()
        parts = [
            Part(
                local.plate, 0, local.size, [site for part in conditional.units.parts for site in part.sites]
            )
        ]
        choice = choice_from_shares(problem.structure) if problem.has_structure else None
        if choice and [*local.axes] == [choice.table.name] and not self._shared:
            shares = Shares(problem.structure, choice, conditional, means)
            if np.any((owner == NO_OWNER) & (shares.log_likelihood_if_even != 0)):
                raise _unowned(local)
            log_predictive = sum_by_owner(owner, shares.log_likelihood_if_even, local.size) + shares.log_gain(
                rng
            )
            own = shares.means()
            hidden = conditional.probabilities(means | own)[1]
            return Answers(parts, log_predictive, np.full(local.size, np.inf), hidden, own)
        sampler = ImportanceSampler(local, problem.density, conditional, owner, self._draws(rng), rng)
        for count in (LEAST_PARTICLES, 8 * LEAST_PARTICLES):
            average = _averaged(conditional, owner, local.size, sampler.particles(count), local, True)
            if average.effective_draws.min() >= 4 * LEAST_EFFECTIVE:
                break
        _require_effective(local, average.effective_draws)
        return average._replace(parts=parts)

    def _local_draws(
        self, problem: Problem, conditional: Conditional, local: Local, rng: Any
    ) -> Iterator[Arrays]:
        """Each unit's own unknowns, resampled from its particles."""
        owner = owners_of_units(local, problem.density, conditional)
        sampler = ImportanceSampler(local, problem.density, conditional, owner, self._draws(rng), rng)
        particles, log_ratios = zip(*sampler.particles(LEAST_PARTICLES), strict=True)
        log_weights = np.add(
            log_ratios, [sum_by_owner(owner, conditional.log_likelihood(p), local.size) for p in particles]
        )
        weights = np.nan_to_num(np.exp(log_weights - np.nanmax(log_weights, axis=0))).T
        _require_effective(local, weights.sum(axis=1) ** 2 / np.sum(weights**2, axis=1))
        by_unit = {n: np.moveaxis([p[n] for p in particles], axis + 1, 1) for n, axis in local.axes.items()}
        units = np.arange(local.size)
        while True:
            chosen = DIRICHLET.draw_values(rng, weights, units)
            yield {
                name: np.moveaxis(by_unit[name][chosen, units], 0, axis) for name, axis in local.axes.items()
            }

    def _draws(self, rng: np.random.Generator) -> list[Arrays]:
        draws = self._fitted.draws.spaced(MOST_DRAWS)
        return list(self._fitted.with_shared(iter(draws), rng)) if self._shared else draws

    def _globals_in(self, values: Arrays) -> Arrays:
        return {name: values[name] for name in self._global if name in values}

    def _ancestors(self, name: str) -> frozenset[str]:
        inputs = self.whole.inputs[name]
        return inputs.union(*map(self._ancestors, inputs))

    def _leaves(self, kept: Collection[str]) -> list[str]:
        needed = [*kept, *self.whole.density.named("observed", "factor")]
        above = frozenset(needed).union(
            *(self._ancestors(name) for name in needed if name in self.whole.inputs)
        )
        return [name for name in self.missing if name not in above]


def _averaged(
    conditional: Conditional,
    owner: np.ndarray,
    size: int,
    particles: Iterable[tuple[Arrays, Any]],
    local: Local | None,
    with_hidden: bool,
) -> Answers:
    """Over particles, each weighted for each unit by its probability of that unit's data."""
    log_total, log_squares = np.full((2, size), -np.inf)
    means, count = dict[str, np.ndarray](), 0
    for values, log_ratio in particles:
        log_likelihood, hidden = (
            conditional.probabilities(values) if with_hidden else (conditional.log_likelihood(values), {})
        )
        if local and not count and np.any((owner == NO_OWNER) & (log_likelihood != 0)):
            raise _unowned(local)
        log_weights = np.nan_to_num(
            log_ratio + sum_by_owner(owner, log_likelihood, size), nan=-np.inf, neginf=-np.inf
        )
        log_total, log_squares = (
            np.logaddexp(log_total, log_weights),
            np.logaddexp(log_squares, 2 * log_weights),
        )
        share, count = np.exp(log_weights - np.nan_to_num(log_total)), count + 1
        steps = {
            name: (share[owner[conditional.unit_of[name]]][..., None], each) for name, each in hidden.items()
        }
        for name, axis in local.axes.items() if local else ():
            steps[name] = share.reshape(-1, *[1] * (values[name].ndim - axis - 1)), values[name]
        for name, (step, value) in steps.items():
            means[name] = means.get(name, 0) + np.where(step > 0, step * (value - means.get(name, 0)), 0)
    own = {name: means.pop(name) for name in (local.axes if local else ())}
    return Answers(
        [], log_total - math.log(count), np.exp(2 * log_total - np.nan_to_num(log_squares)), means, own
    )


def _is_categorical(problem: Problem) -> bool:
    return all(table.family is DIRICHLET for table in problem.structure.tables)


def _unowned(local: Local) -> UnsupportedProgram:
    reason = f"some of the new data belong to no one {local.plate!r}, so they cannot be scored unit by unit"
    return UnsupportedProgram(next(iter(local.axes)), reason)


def _require_effective(local: Local, effective_draws: np.ndarray) -> None:
    if len(collapsed := np.flatnonzero(effective_draws < LEAST_EFFECTIVE)):
        reason = (
            f"importance sampling could not integrate it out for {len(collapsed):,} of the new {local.plate!r}, "
            f"first number {collapsed[0]}. Fit the program to the old and the new data together"
        )
        raise UnsupportedProgram(next(iter(local.axes)), reason)
