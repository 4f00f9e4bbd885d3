"""A fitted program on new data. One operation serves all: infer what is local, with the rest as fitted."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from functools import cached_property
from itertools import product, repeat
from typing import Any

import numpy as np
import xarray as xr

from inference.prediction.averaging import LEAST_EFFECTIVE, Answers, averaged
from inference.prediction.closed_form import exact_predictive
from inference.prediction.conditional import Conditional
from inference.prediction.forward import ProgramSimulator, simulator, without_sites
from inference.prediction.from_factors import FactorConditional, data_name
from inference.prediction.from_structure import StructureConditional
from inference.prediction.importance import ImportanceSampler
from inference.prediction.local import Local
from inference.prediction.posterior import FittedProgram
from inference.prediction.probing import probed_graph, summable_graph
from inference.prediction.routes import conditional_of
from inference.prediction.shares import Shares, choice_from_shares
from inference.prediction.units import Part, sum_by
from inference.reading.problem import Problem
from inference.results.draws import Draws, evenly
from inference.results.tree import labelled
from inference.structure.density import SiteLayout, dim_names
from inference.structure.graph import Arrays, UnsupportedProgram

LEAST_DRAWS, MOST_DRAWS = 100, 2000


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
            lacking = [name for name in observed if name not in data]
            error.add_note(f"In the new data {lacking} are None, and {kept} are as in training.")
            raise
        self.missing = [name for name in self.whole.density.latents if name in was_observed]
        self._by_draws = False
        self.local = Local.find(training, self.whole, [new] if isinstance(new, str) else new)
        self._shared = tuple(n for n in fitted.shared if sites[n].shape == training.density.sites[n].shape)

    def under(self, draws: Draws) -> "NewData":
        """The same data answered from these draws, even where a closed form exists, so as to judge them."""
        other = copy(self)
        other._fitted, other._by_draws = FittedProgram(self._fitted.problem, draws), True
        return other

    def scores(self, rng: np.random.Generator) -> xr.DataArray:
        if not self.whole.density.named("observed", "factor"):
            raise ValueError("The new data observe nothing, so there is nothing to score.")
        found = self._answers(rng)
        parts = [part for part in found.parts if part.sites]
        kept = np.concatenate([np.arange(part.first, part.first + part.size) for part in parts])
        dim = parts[0].dim if len(parts) == 1 else "unit"
        coords: dict[str, Any] = {dim: np.arange(len(kept))}
        coords["effective_draws"] = dim, found.effective_draws[kept]
        if len(parts) > 1:
            coords["site"] = dim, np.repeat([part.name for part in parts], [part.size for part in parts])
        return xr.DataArray(found.log_predictive[kept], coords, dim, "log_predictive")

    def hidden(self, name: str, rng: np.random.Generator) -> xr.DataArray:
        site = self._hidden_site(name)
        found = self._answers(rng, [site.name]).hidden
        if name not in found:
            raise self._not_hidden(name)
        dims = (*dim_names(name, site.plates, len(site.shape)), self._fitted.values_dim(name))
        return labelled({name: (dims, found[name])}, {})[name]

    def most_probable(self, name: str, rng: np.random.Generator) -> xr.DataArray:
        """At the posterior means, those of the new units' own unknowns too."""
        site, values = self._hidden_site(name), self._kept(self._fitted.draws.means())
        values |= {each: self._fitted.most_probable(each) for each in self._shared}
        values |= self._answers(rng).local if self.local else {}
        found = self._by_factors(self._evidence([site.name])).most_probable(values)[name]
        return labelled({name: (dim_names(name, site.plates, len(site.shape)), found)}, {})[name]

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
        drawn = fitted.for_each_draw(predict, rng, memory, self._shared, places)
        sites = self.whole.density.sites
        variables = {
            name: (("chain", "draw", *sites.get(f"{name}_observed", sites[name]).dims), drawn[name])
            for name in names
        }
        return labelled(variables, {"chain": fitted.draws.chains})

    def _hidden_site(self, name: str) -> SiteLayout:
        sites = self.whole.density.named("hidden")
        if name in self._shared or not (site := sites.get(name) or sites.get(f"{name}_unobserved")):
            raise self._not_hidden(name)
        return site

    def _not_hidden(self, name: str) -> KeyError:
        own = [each for each in self.whole.density.named("hidden") if each not in self._shared]
        return KeyError(f"On the new data {name!r} is not a hidden site of the units. Those are {own}.")

    def _answers(self, rng: np.random.Generator, kept: Collection[str] = ()) -> Answers:
        """Each unit is taken alone. `kept` are sites with no data whose posterior is wanted."""
        problem = self._evidence(kept)
        conditional = self._conditional(problem)
        if not (local := self.local):
            answers = self._of_known_units(problem, conditional, rng, bool(kept))
            return answers._replace(parts=tuple(conditional.units.parts))
        choice = choice_from_shares(problem.structure) if problem.has_structure else None
        if choice and [*local.axes] == [choice.table.name] and not self._shared:
            means = self._kept(self._fitted.draws.means())
            shares, owner = (
                Shares(problem.structure, choice, conditional, means),
                local.owners(problem.density, conditional),
            )
            log_predictive = sum_by(owner, shares.log_likelihood_if_even, local.size) + shares.log_gain(rng)
            own = shares.means()
            answers = Answers.exact(log_predictive, conditional.probabilities(means | own)[1], own)
        else:
            answers = ImportanceSampler(local, problem.density, conditional, self._draws(rng), rng).answers()
        sites = [site for part in conditional.units.parts for site in part.sites]
        return answers._replace(parts=(Part(local.plate, 0, local.size, sites),))

    def _of_known_units(
        self, problem: Problem, conditional: Conditional, rng: np.random.Generator, with_hidden: bool
    ) -> Answers:
        """For units that have no continuous unknown of their own."""
        fitted, size = self._fitted, len(conditional.units)
        read = conditional if isinstance(conditional, StructureConditional) else None
        is_exact = fitted.problem.has_structure and not fitted.draws.is_point and not self._cuts
        if (
            read
            and is_exact
            and not self._by_draws
            and (exact := exact_predictive(fitted.problem.structure, read))
        ):
            return Answers.exact(*exact, {})
        draws = self._draws(rng)
        found = averaged(
            conditional, ((each, np.zeros(size)) for each in draws), np.arange(size), {}, with_hidden
        )
        collapsed = found.effective_draws < min(LEAST_EFFECTIVE, len(draws) / 10)
        if (
            collapsed.any()
            and read
            and all(table.family.learns_categories for table in problem.structure.tables)
        ):
            # A long unit is a product of many entries, whose means then answer better than a few draws.
            log_likelihood, hidden = conditional.probabilities(self._kept(fitted.draws.means()))
            found.log_predictive[collapsed] = log_likelihood[collapsed]
            for name, probabilities in found.hidden.items():
                is_collapsed = collapsed[conditional.unit_of[name]]
                probabilities[is_collapsed] = hidden[name][is_collapsed]
        return found

    def _predictor(self, rng: np.random.Generator) -> tuple[list[str], Callable[[Arrays], Arrays]]:
        """The sites to predict, and a function that draws them given one draw of the fit.

        They are those with no data, given the rest. If all have data, all are drawn anew.
        """
        observed = list(self.whole.density.named("observed"))
        names = self.missing or [data_name(self.whole.density, name) for name in observed]
        own = self.local.axes if self.local else {}
        # A structure leaves the gaps of `obs_mask` out, and they are wanted too.
        has_gaps = not self.missing and names != observed
        simulate = (ProgramSimulator if has_gaps else simulator)(self.whole, names, bool(self.missing))
        fitted = {*self.whole.density.named("unknown", "param"), *self._shared} - {*own, *self.missing}

        def of_fit(values: Arrays) -> Arrays:
            return {name: each for name, each in self._kept(values).items() if name in fitted}

        informed = self._above(observed)
        if not self.missing or informed <= {*fitted, *observed}:
            return names, lambda values: simulate(rng, of_fit(values))
        problem = self._evidence(())
        conditional = self._conditional(problem)
        locals_ = (
            ImportanceSampler(self.local, problem.density, conditional, self._draws(rng), rng).draws()
            if self.local and own.keys() & informed
            else repeat({})
        )
        some = {name: each for name, each in problem.density.random_values(0).items() if name in own}

        def predict(values: Arrays) -> Arrays:
            values = of_fit(values) | next(locals_)
            drawn = conditional.draw(some | values, rng)
            return simulate(rng, values | {name: drawn[name] for name in drawn.keys() & informed})

        return names, predict

    def _evidence(self, kept: Collection[str]) -> Problem:
        """The problem less the sites with no data that nothing observed or `kept` depends on."""
        needed = self._above([*kept, *self.whole.density.named("observed", "factor")])
        problem = without_sites(self.whole, [name for name in self.missing if name not in needed])
        if stray := [name for name in self.missing if name in problem.density.named("unknown")]:
            raise UnsupportedProgram(stray[0], "it is continuous and not given, and other data depend on it")
        return problem

    def _conditional(self, problem: Problem) -> Conditional:
        if self._shared:
            return self._by_factors(problem)
        return conditional_of(problem, self.local.plate if self.local else None)

    def _by_factors(self, problem: Problem) -> FactorConditional:
        density, before = problem.density, self._fitted.problem.density.sites
        plate = self.local.plate if self.local else None
        if any(density.sites[name].n_values < before[name].n_values for name in self._shared):
            # A fitted change point may lie beyond a shorter series, and so beyond its tables.
            return FactorConditional(probed_graph(density, self._shared), density, plate)
        return FactorConditional(summable_graph(problem), density, plate, self._shared)

    def _above(self, names: Iterable[str]) -> set[str]:
        """Some sites, and the unknowns that they depend on at any remove."""
        found, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self.whole.inputs.get(name, ())
        return found | {name.removesuffix("_unobserved") for name in found}

    def _draws(self, rng: np.random.Generator) -> list[Arrays]:
        completed = self._fitted.completion(self._shared, rng)
        return [self._kept(completed(values)) for values in self._fitted.draws.spaced(MOST_DRAWS)]

    def _kept(self, values: Arrays) -> Arrays:
        """A fit's values, cut to their first entries along a plate that has shrunk and is not a new one."""
        return values | {
            name: values[name].reshape(shape)[first] for name, (shape, first) in self._cuts.items()
        }

    @cached_property
    def _cuts(self) -> dict[str, tuple[tuple[int, ...], tuple[slice, ...]]]:
        before, own = self._fitted.problem.density.named("unknown"), self.local.axes if self.local else {}
        return {
            name: (before[name].shape, tuple(map(slice, site.shape)))
            for name, site in self.whole.density.named("unknown").items()
            if name in before and name not in own and site.shape != before[name].shape
        }
