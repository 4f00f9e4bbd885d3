"""The route for any program: its hidden draws are summed along the forest of its factors."""

from collections.abc import Collection
from functools import cached_property
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np

from inference.base.compiled import fresh_seed
from inference.prediction.conditional import Conditional
from inference.prediction.slices import slices_of
from inference.prediction.units import NO_OWNER, Units
from inference.structure.density import JointDensity
from inference.structure.factors import Factor, FactorGraph, Values
from inference.structure.graph import Arrays
from inference.summing.forest import Forest


class ShownSites:
    """A graph's hidden elements under the program's own names.

    `obs_mask` makes a hidden site of a site's gaps, which is shown with the rest of that site. Elements that
    a mask takes out of the program have the value -1, and NaN for probabilities.
    """

    def __init__(self, graph: FactorGraph, density: JointDensity, given: Collection[str] = ()) -> None:
        self._graph, self._density = graph, density
        self.names = {name: data_name(density, name) for name in graph.hidden_sites if name not in given}

    def values(self, hidden: np.ndarray) -> Arrays:
        found = self._graph.by_site(np.where(self._is_read, hidden, self._seen), self.names)
        return {self.names[name]: each for name, each in found.items()}

    def probabilities(self, marginals: np.ndarray) -> Arrays:
        unread = np.flatnonzero(~self._is_read)
        seen = self._seen[unread, None]
        marginals[unread] = np.where(seen < 0, np.nan, seen == np.arange(marginals.shape[1]))
        sites, spans = self._graph.hidden_sites, self._graph.spans
        return {
            shown: marginals[spans[name], : sites[name].n_values].reshape(*sites[name].shape, -1)
            for name, shown in self.names.items()
        }

    @cached_property
    def _is_read(self) -> np.ndarray:
        is_read = np.zeros(len(self._graph.n_values), bool)
        for factor in self._graph.factors:
            is_read[factor.scope] = True
        return is_read

    @cached_property
    def _seen(self) -> np.ndarray:
        """What `obs_mask` observes in the place of each element, or -1."""
        seen = np.full(len(self._graph.n_values), -1)
        if merged := {name: shown for name, shown in self.names.items() if name != shown}:
            gaps = {name: np.full(self._graph.hidden_sites[name].shape, -1) for name in merged}
            found = self._density.at(self._density.random_values(0) | gaps, list(merged.values()))
            for name, shown in merged.items():
                seen[self._graph.spans[name]] = found[shown].ravel()
        return seen


class FactorConditional(Conditional):
    """The hidden sites that are `given` count as known, and have their values beside the continuous ones.

    Raises `UnsupportedProgram` if the others are too closely tied to be summed out.
    """

    def __init__(
        self,
        graph: FactorGraph,
        density: JointDensity,
        preferred: str | None = None,
        given: Collection[str] = (),
    ) -> None:
        self.graph, self._density, self._given = graph, density, given
        self._shown, self._data = ShownSites(graph, density, given), density.named("observed", "factor")
        is_known = np.zeros(len(graph.n_values), bool)
        for name in given:
            is_known[graph.spans[name]] = True
        slices = [
            each
            for i, factor in enumerate(graph.factors)
            for each in slices_of(
                i, factor, is_known, np.array([name in self._data for name in factor.sites])
            )
        ]
        self._summed = [each for each in slices if each.factor.sizes]
        self._plain = [each for each in slices if not each.factor.sizes]
        self._terms = [term for term in graph.terms if term.site in self._data]
        self.forest = Forest([each.factor for each in self._summed], graph.n_values)

        plates = {plate for site in density.named("unknown").values() for plate in site.plates.values()}
        self.units, self.unit_of = Units(plates, preferred), {}
        of_trees = self._number_trees()
        own = [self._own_units(each.factor) for each in self._plain]
        own += [self._site_units(term.site) for term in self._terms]
        self._owners = np.concatenate([of_trees, *own])
        held = [
            (each.factor, of_trees[self.forest.tree_of[each.factor.scope[:, 0]]]) for each in self._summed
        ]
        held += [(each.factor, units) for each, units in zip(self._plain, own, strict=False)]
        self._note(
            held, {term.site: units for term, units in zip(self._terms, own[len(self._plain) :], strict=True)}
        )
        self._constants = self._masked_priors(of_trees)

    def log_likelihood(self, values: Arrays) -> np.ndarray:
        values = self.graph.fixed | self._density.shaped(values)
        return self._by_unit(values, self._tables(values), np)

    def log_likelihood_in_jax(self, values: Values) -> Any:
        """The values have the program's own shapes."""
        values = {**self.graph.fixed, **values}
        return self._by_unit(values, self._tables(values, jnp), jnp)

    def probabilities(self, values: Arrays) -> tuple[np.ndarray, Arrays]:
        values = self.graph.fixed | self._density.shaped(values)
        tables = self._tables(values)
        return self._by_unit(values, tables, np), self._shown.probabilities(self.forest.marginals(tables[0]))

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        tables = self._tables(self.graph.fixed | self._density.shaped(values))[0]
        return self._shown.values(self.forest.draw(tables, fresh_seed(rng), 0 * self.graph.n_values))

    def draw_in_jax(self, values: Values, seed: Any) -> Arrays:
        """By the graph's names for the sites."""
        tables = self._tables({**self.graph.fixed, **values}, jnp)[0]
        return self.graph.by_site(self.forest.draw_in_jax(tables, seed, 0 * self.graph.n_values))

    def most_probable(self, values: Arrays) -> Arrays:
        """The joint value of the hidden sites that has the highest posterior probability."""
        tables = self._tables(self.graph.fixed | self._density.shaped(values))[0]
        return self._shown.values(self.forest.most_probable(tables, 0 * self.graph.n_values))

    def _tables(self, values: Values, xp: ModuleType = np) -> tuple[list[Any], list[Any]]:
        """Those of the forest, and those that read no element of it."""
        sources = {each.source for each in (*self._summed, *self._plain)}
        whole = [f.table(values, xp) if i in sources else None for i, f in enumerate(self.graph.factors)]
        parts = (
            xp.ravel(values[name]) if name in self._given else np.zeros(span.stop - span.start, int)
            for name, span in self.graph.spans.items()
        )
        hidden = xp.concatenate(list(parts)).clip(0) if self._given else None
        return [each.table(whole, hidden) for each in self._summed], [
            each.table(whole, hidden) for each in self._plain
        ]

    def _by_unit(self, values: Values, tables: tuple[list[Any], list[Any]], xp: ModuleType) -> Any:
        parts = [self.forest.log_totals(tables[0], xp)]
        parts += [table[each.factor.key, 0] for each, table in zip(self._plain, tables[1], strict=True)]
        parts += [xp.ravel(term.formula(values, xp)) for term in self._terms]
        terms, size = xp.concatenate(parts), len(self.units)
        sums = (
            np.bincount(self._owners, terms, size)
            if xp is np
            else jnp.zeros(size).at[self._owners].add(terms)
        )
        return sums + self._constants

    def _number_trees(self) -> np.ndarray:
        """A tree's unit is that of its first site, if that keeps it whole. Otherwise it is a unit itself."""
        graph, tree_of, units = self.graph, self.forest.tree_of, self.units
        found = np.full(
            self.forest.n_trees + 1, NO_OWNER
        )  # The last is for the elements that are in no tree.
        along = {}
        for name in self._shown.names:
            site, trees = graph.hidden_sites[name], tree_of[graph.spans[name]]
            is_new = (found[trees] == NO_OWNER) & (trees >= 0)
            if (axis := units.axis(site.shape, site.plates)) is None or not is_new.any():
                continue
            places, tried = np.indices(site.shape, sparse=True)[axis], np.empty_like(found)
            places = np.broadcast_to(places, site.shape).ravel()[is_new]
            tried[trees[is_new]] = places
            if np.array_equal(tried[trees[is_new]], places):
                along[name] = units.of(name, site.shape, site.plates).ravel()
                found[trees[is_new]] = along[name][is_new]
        if len(left := np.flatnonzero(found[:-1] == NO_OWNER)):
            elements = np.flatnonzero(np.isin(tree_of, left))
            trees, firsts = np.unique(tree_of[elements], return_index=True)
            first = next(name for name, span in graph.spans.items() if span.stop > elements[0])
            plates = {0: "sequence"} if self.forest.depth > 1 else {}
            found[trees[np.argsort(firsts)]] = units.of(first, (len(left),), plates)
        for name, shown in self._shown.names.items():
            own = along.get(name, NO_OWNER)
            trees = tree_of[graph.spans[name]]
            self.unit_of[shown] = np.where(trees < 0, own, found[trees]).reshape(
                graph.hidden_sites[name].shape
            )
        return found[:-1]

    def _site_units(self, name: str) -> np.ndarray:
        site = self._data[name]
        return self.units.of(name, site.element_shape, site.plates).ravel()

    def _own_units(self, factor: Factor) -> np.ndarray:
        """Of elements that no hidden draw bears on."""
        found = np.empty(len(factor.key), int)
        for i in np.unique(factor.origin[:, 0]):
            is_own = factor.origin[:, 0] == i
            found[is_own] = self._site_units(factor.sites[i])[factor.origin[is_own, 1]]
        return found

    def _note(self, held: list[tuple[Factor, np.ndarray]], whole: Arrays) -> None:
        """Tell the parts which sites they hold, in the program's order."""
        found = {name: [whole[name]] if name in whole else [] for name in self._data}
        for factor, units in held:
            for i, name in enumerate(factor.sites):
                if name in found:
                    found[name].append(units[factor.origin[:, 0] == i])
        for name, each in found.items():
            self.units.note(data_name(self._density, name), np.concatenate([np.zeros(0, int), *each]))

    def _masked_priors(self, of_trees: np.ndarray) -> np.ndarray:
        """A draw whose own site is masked, and that others still read, is averaged over its values."""
        is_masked, spans = self.forest.tree_of >= 0, self.graph.spans
        for factor in self.graph.factors:
            firsts = np.array([spans[name].start if name in spans else -1 for name in factor.sites])
            firsts = firsts[factor.origin[:, 0]]
            is_masked[(firsts + factor.origin[:, 1])[firsts >= 0]] = False
        owners = of_trees[self.forest.tree_of[is_masked]]
        return -np.bincount(owners, np.log(self.graph.n_values[is_masked]), len(self.units))


def data_name(density: JointDensity, name: str) -> str:
    """The program's own name for either of the two sites into which `obs_mask` splits one."""
    stem = name.removesuffix("_unobserved").removesuffix("_observed")
    return stem if {f"{stem}_observed", f"{stem}_unobserved"} <= density.sites.keys() else name
