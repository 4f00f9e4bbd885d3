"""The continuous unknowns that new units have of their own, inferred and integrated out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from inference.prediction.conditional import Conditional
from inference.prediction.folding import fold_in
from inference.prediction.left_to_right import document_log_likelihood
from inference.prediction.units import NO_OWNER, owners
from inference.structure.density import JointDensity
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, Column, Draw, Structure

FREEDOM = 5
"""Of the proposal, a Student's t, whose tails keep the weights bounded."""
MOST_ROUNDS, LEAST_PARTICLES, LEAST_EFFECTIVE = 25, 2000, 25
FILTER_PARTICLES = 300


class Local(NamedTuple):
    """The plate of the new units, and for each of their unknowns the axis that it lies along."""

    plate: str
    size: int
    axes: Mapping[str, int]

    def choose(self, is_first: np.ndarray, first: Arrays, second: Arrays) -> Arrays:
        """Each unit's values from the first or the second."""
        masks = {n: is_first.reshape(-1, *[1] * (first[n].ndim - axis - 1)) for n, axis in self.axes.items()}
        return {name: np.where(mask, first[name], second[name]) for name, mask in masks.items()}


def owners_of_units(local: Local, density: JointDensity, conditional: Conditional) -> np.ndarray:
    """The new unit that each of the conditional's units belongs to, as a token does to its document."""
    some, moved = density.random_values(0), density.random_values(1)
    owner = owners(
        next(iter(local.axes)),
        local.size,
        lambda mask: {"": conditional.log_likelihood(some | local.choose(mask, moved, some))},
    )[""]
    for part in conditional.units.parts:
        if part.dim == local.plate:
            owner[part.first : part.first + part.size] = np.arange(local.size)
    return owner


def sum_by_owner(owner: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(owner - NO_OWNER, terms, size + 1)[1:]


class ImportanceSampler:
    """The general route. Each unit's proposal is fitted to its own posterior, by tempered rounds.

    A particle pairs one draw of the global unknowns with one value of every unit's own.
    """

    def __init__(
        self,
        local: Local,
        density: JointDensity,
        conditional: Conditional,
        owner: np.ndarray,
        draws: Sequence[Arrays],
        rng: np.random.Generator,
    ) -> None:
        self._local, self._density, self._conditional = local, density, conditional
        self._owner, self._draws, self._rng = owner, cycle(draws), rng
        self._bijections = {name: each for name in local.axes if (each := density.sites[name].bijection)}
        # The units that were fitted show where a new one may lie.
        fitted = np.concatenate([self._free(values) for values in draws[:: max(1, len(draws) // 20)]])
        self._centres = np.tile(fitted.mean(axis=0), (local.size, 1))
        self._roots = np.tile(np.diag(1.5 * fitted.std(axis=0) + 0.1), (local.size, 1, 1))
        n_settled = 0
        for _ in range(MOST_ROUNDS):
            if (n_settled := n_settled + self._adapt()) == 2:
                break

    def particles(self, count: int) -> Iterator[tuple[Arrays, np.ndarray]]:
        """Values of all the unknowns, and for each unit the log of its prior over its proposal."""
        return self._weighed(*self._propose(count))

    def _adapt(self) -> bool:
        """Move each proposal as far towards its posterior as its weights can be trusted. True if all the way."""
        n_coordinates = self._centres.shape[1]
        free, log_proposal = self._propose(count := 200 + 50 * n_coordinates)
        log_weights = np.nan_to_num(
            [
                ratio + sum_by_owner(self._owner, self._conditional.log_likelihood(values), self._local.size)
                for values, ratio in self._weighed(free, log_proposal)
            ],
            nan=-1e30,
            neginf=-1e30,
        )
        powers = np.ones(self._local.size)
        for _ in range(80):
            weights = special.softmax(powers * log_weights, axis=0)
            if not (is_uneven := 1 / np.sum(weights**2, axis=0) < count / 6).any():
                break
            powers[is_uneven] *= 0.7
        self._centres = np.einsum("pu,puc->uc", weights, free)
        gaps = free - self._centres
        covariances = np.einsum("pu,puc,pud->ucd", weights, gaps, gaps)
        self._roots = np.linalg.cholesky(covariances + 1e-12 * np.eye(n_coordinates))
        return bool(np.all(powers == 1))

    def _propose(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Particles by units by coordinates, and the proposal's log density."""
        size, n = self._centres.shape
        steps = self._rng.normal(size=(count, size, n))
        steps /= np.sqrt(self._rng.chisquare(FREEDOM, (count, size, 1)) / FREEDOM)
        constant = (
            math.lgamma((FREEDOM + n) / 2) - math.lgamma(FREEDOM / 2) - n / 2 * math.log(FREEDOM * math.pi)
        )
        log_density = constant - (FREEDOM + n) / 2 * np.log1p(np.sum(steps**2, axis=-1) / FREEDOM)
        log_density -= np.log(np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        return self._centres + np.einsum("ucd,pud->puc", self._roots, steps), log_density

    def _weighed(self, free: np.ndarray, log_proposal: np.ndarray) -> Iterator[tuple[Arrays, np.ndarray]]:
        local, own, log_ratios, first = self._local, {}, -log_proposal, 0
        for name, axis in local.axes.items():
            shape = self._bijections[name].free_shape
            part = free[..., first : (first := first + math.prod(shape) // local.size)]
            part = part.reshape(len(free), local.size, *shape[:axis], *shape[axis + 1 :])
            own[name], log_jacobians = self._bijections[name].constrain(np.moveaxis(part, 1, axis + 1))
            log_ratios += np.moveaxis(log_jacobians, axis + 1, 1).reshape(*log_ratios.shape, -1).sum(axis=-1)
        for particle, log_ratio in enumerate(log_ratios):
            values = next(self._draws) | {name: each[particle] for name, each in own.items()}
            for name, term in self._density.at(self._density.shaped(values), list(local.axes)).items():
                log_ratio += np.moveaxis(term, local.axes[name], 0).reshape(local.size, -1).sum(axis=1)
            yield values, log_ratio

    def _free(self, values: Arrays) -> np.ndarray:
        """The fitted units by their coordinates."""
        columns = []
        for name, axis in self._local.axes.items():
            shape = self._density.sites[name].shape
            free = self._bijections[name].unconstrain(
                values[name].reshape(*shape[:axis], -1, *shape[axis + 1 :])
            )
            columns.append(np.moveaxis(free, axis, 0).reshape(free.shape[axis], -1))
        return np.nan_to_num(np.hstack(columns), posinf=20, neginf=-20)


def choice_from_shares(structure: Structure) -> Draw | None:
    """The hidden draw that comes from a row of shares picked by data, as a token's topic does, if one does."""
    for draw in structure.hidden:
        match draw:
            case Draw(clamped=None, picks=(Column(),)) if draw.table.family is DIRICHLET:
                is_alone = sum(each.table is draw.table for each in structure.draws) == 1
                below = [pick for each in structure.draws for pick in each.parents if pick.draw == draw.name]
                if is_alone and below and not any(pick.via for pick in below):
                    return draw
    return None


class Shares:
    """The fast path, where all that a unit has of its own is the shares of such a draw. The globals are fixed.

    Whatever lies below the draw is summed out first, which leaves LDA in which each token is its own word.
    """

    def __init__(self, structure: Structure, choice: Draw, conditional: Conditional, values: Arrays) -> None:
        self._table, (n_units, n_choices) = choice.table, choice.table.shape
        even = values | self._as_site(np.full(choice.table.shape, 1 / n_choices))
        self.log_likelihood_if_even, posteriors = conditional.probabilities(even)
        self._ratios = n_choices * choice.elements.taken(posteriors[choice.name]).T
        entries = (
            np.ones(choice.size, np.int32),
            (choice.flat_rows({}), np.arange(choice.size, dtype=np.int32)),
        )
        self._counts = sparse.csr_array(entries, (n_units, choice.size))
        self._prior = choice.table.at({hyper.name: values[hyper.name] for hyper in structure.hypers}).prior

    def means(self) -> Arrays:
        return self._as_site(fold_in(self._counts, self._ratios, self._prior))

    def log_gain(self, rng: np.random.Generator) -> np.ndarray:
        """Each unit's log likelihood with its shares integrated out, less that at even shares."""
        return document_log_likelihood(self._counts, self._ratios, self._prior, FILTER_PARTICLES, rng)

    def _as_site(self, shares: np.ndarray) -> Arrays:
        return {self._table.name: shares[..., 1] if self._table.binary else shares}
