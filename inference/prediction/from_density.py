"""The general route: sum any program's hidden draws out by running it at each of their joint values."""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from itertools import product

import numpy as np
from scipy import special

from inference.prediction.conditional import Conditional
from inference.prediction.units import NO_OWNER, Units, differs, owners, sum_by, tied
from inference.structure.density import JointDensity, SiteLayout
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, UnsupportedProgram

MOST_JOINT_VALUES = 4096
MOST_CELLS = 2**27


class DensityConditional(Conditional):
    """The hidden sites that are `given` count as known, and have their values beside the continuous ones."""

    def __init__(self, density: JointDensity, preferred: str | None = None, given: Collection[str] = ()):
        self._density, some = density, density.random_values(0)
        plates = {plate for site in density.named("unknown").values() for plate in site.plates.values()}
        self.units, self.unit_of = Units(plates, preferred), {}
        by_size = defaultdict(list)
        for name, site in density.named("hidden").items():
            if name not in given:
                by_size[math.prod(site.shape)].append(site)
        self._blocks = [_Blocks(density, sites, some) for sites in by_size.values()]
        self._stand_ins = {site.name: some[site.name] for sites in by_size.values() for site in sites}
        self._block_units = [self._number(blocks) for blocks in self._blocks]

        # What no hidden draw bears on has units of its own.
        self._own_units: Arrays = {}
        for name, term in density.at(some, list(density.named("observed", "factor"))).items():
            owned = [blocks.owner[name] != NO_OWNER for blocks in self._blocks if name in blocks.owner]
            if np.any(np.sum(owned, axis=0) > 1):
                raise tied(self._blocks[-1].sites[0].name)
            is_own, site = ~np.any(owned, axis=0) & (term != 0), density.sites[name]
            if is_own.any() or not owned:
                units = self.units.of(name, site.element_shape, site.plates)
                self._own_units[name] = np.where(np.any(owned, axis=0), NO_OWNER, units)
                self.units.note(_data_name(name), units)

    def log_likelihood(self, values: Arrays) -> np.ndarray:
        return self._posteriors(values)[0]

    def probabilities(self, values: Arrays) -> tuple[np.ndarray, Arrays]:
        log_likelihood, posteriors = self._posteriors(values)
        found: Arrays = {}
        for blocks, posterior in zip(self._blocks, posteriors, strict=True):
            found |= blocks.marginals(self._filled(values), posterior)
        return log_likelihood, found

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        drawn: Arrays = {}
        for blocks, posterior in zip(self._blocks, self._posteriors(values)[1], strict=True):
            drawn |= blocks.at(DIRICHLET.draw_values(rng, posterior.T, np.arange(blocks.size)))
        merged = [_shown(self._density, name) for name in drawn if _shown(self._density, name) != name]
        return drawn | (self._density.at(self._filled(values) | drawn, merged) if merged else {})

    def _number(self, blocks: "_Blocks") -> np.ndarray:
        first = blocks.sites[0]
        units = self.units.of(first.name, first.shape, first.plates).ravel()
        for site in blocks.sites:
            self.unit_of[_shown(self._density, site.name)] = units.reshape(site.shape)
        for name in blocks.owner.keys() & self._density.named("observed", "factor").keys():
            self.units.note(_data_name(name), units)
        return units

    def _filled(self, values: Arrays) -> Arrays:
        return self._density.shaped(values) | self._stand_ins

    def _posteriors(self, values: Arrays) -> tuple[np.ndarray, list[np.ndarray]]:
        values, total, posteriors = self._filled(values), np.zeros(len(self.units)), []
        for name, term in self._density.at(values, list(self._own_units)).items():
            total += sum_by(self._own_units[name], term, len(total))
        for blocks, units in zip(self._blocks, self._block_units, strict=True):
            log_prior, log_joint = blocks.log_weights(values)
            log_total = special.logsumexp(log_joint, axis=0)
            # Where `obs_mask` has observed a draw, every value of its stand-in has weight one.
            total += sum_by(units, log_total - special.logsumexp(log_prior, axis=0), len(total))
            with np.errstate(invalid="ignore"):
                posteriors.append(np.nan_to_num(np.exp(log_joint - log_total), nan=1 / len(log_joint)))
        return total, posteriors


class _Blocks:
    """Hidden sites of one size. Their elements of one number are a block, independent of the other blocks."""

    def __init__(self, density: JointDensity, sites: list[SiteLayout], some: Arrays) -> None:
        self._density, self.sites, self.size = density, sites, math.prod(sites[0].shape)
        for site in sites:
            if not site.n_values:
                raise UnsupportedProgram(
                    site.name, "its values cannot be listed, so they cannot be summed out"
                )
        if (n_values := math.prod(site.n_values for site in sites)) > MOST_JOINT_VALUES:
            reason = f"the hidden sites beside it have {n_values:,} joint values, over {MOST_JOINT_VALUES:,}"
            raise UnsupportedProgram(sites[-1].name, reason)
        own = {site.name for site in sites}
        terms = density.named("hidden", "observed", "factor", "unknown")
        self._names = [name for name in terms if own & (density.inputs[name] | {name})]
        if n_values * sum(math.prod(terms[name].element_shape) for name in self._names) > MOST_CELLS:
            raise UnsupportedProgram(sites[-1].name, f"summing it out takes over {MOST_CELLS:,} cells")
        self._joint = np.array(list(product(*(range(site.n_values) for site in sites))))
        self._every = {
            site.name: np.broadcast_to(column.reshape(-1, *[1] * len(site.shape)), (n_values, *site.shape))
            for site, column in zip(sites, self._joint.T, strict=True)
        }
        self.owner = self._find_owners(some)

    def at(self, chosen: np.ndarray) -> Arrays:
        """The sites' values, given the number of each block's joint value."""
        return {site.name: self._joint[chosen, i].reshape(site.shape) for i, site in enumerate(self.sites)}

    def log_weights(self, values: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Joint values by blocks: the log prior, and the log joint."""
        log_prior, log_likelihood = np.zeros((2, len(self._joint), self.size))
        for name, terms in self._density.at_each(values, self._every, self._names).items():
            total = log_prior if name in self._every else log_likelihood
            total += [sum_by(self.owner[name], term, self.size) for term in terms]
        return log_prior, log_prior + log_likelihood

    def marginals(self, values: Arrays, posterior: np.ndarray) -> Arrays:
        found = {}
        for site in self.sites:
            name = _shown(self._density, site.name)
            each = self._every if name == site.name else self._density.at_each(values, self._every, [name])
            taken = each[name].reshape(posterior.shape)
            by_value = [np.sum(posterior * (taken == value), axis=0) for value in range(site.n_values)]
            found[name] = np.stack(by_value, axis=-1).reshape(*site.shape, -1)
        return found

    def _find_owners(self, some: Arrays) -> Arrays:
        """Checked at a mixed value, which also finds the ties that a move of all the blocks can hide."""
        density, site = self._density, self.sites[0].name
        tables = density.at_each(some, self._every, self._names)
        found = {name: np.where(differs(t, t[0]).any(axis=0), 0, NO_OWNER) for name, t in tables.items()}
        for name in self._every:  # A block's own prior is its own, even where it is flat.
            found[name] = np.arange(self.size).reshape(found[name].shape)
        pending = {name: (found[name] == 0) & (self.size > 1) for name in found if name not in self._every}

        def terms_with(value: int, is_moved: np.ndarray) -> Arrays:
            return density.at(some | self.at(is_moved * value), pending)

        for value in range(1, len(self._joint)):
            if any(np.any(left & differs(tables[n][value], tables[n][0])) for n, left in pending.items()):
                spelled = owners(site, self.size, partial(terms_with, value))
                for name, owner in spelled.items():
                    found[name], pending[name] = np.maximum(found[name], owner), pending[name] & (owner < 0)
        mixed = np.random.default_rng(0).integers(len(self._joint), size=self.size)
        for name, term in density.at(some | self.at(mixed), self._names).items():
            expected = np.take_along_axis(tables[name], np.asarray(mixed[found[name]])[None], 0)[0]
            if not np.allclose(term, expected, equal_nan=True):
                raise tied(site)
        return found


def _shown(density: JointDensity, name: str) -> str:
    """The program's own name for a site whose gaps `obs_mask` has made a hidden site of."""
    stem = name.removesuffix("_unobserved")
    return stem if f"{stem}_observed" in density.sites else name


def _data_name(name: str) -> str:
    return name.removesuffix("_observed")
