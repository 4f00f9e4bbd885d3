"""Hidden labels that can be renamed without changing the posterior, and how to match them."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from inference.families import compact
from inference.normal import NORMAL
from inference.site_values import as_tables, is_split, sites_of
from inference.structure import Arrays, Column, Draw, Hidden, Structure

BLAS_ONE_THREAD = 2**18

type Axis = tuple[str, int]
"""A table's name and one of its axes."""


@dataclass(frozen=True, eq=False)
class Labels:
    """The values of a hidden draw, and the axes of the tables that they number."""

    draw: Draw
    axes: tuple[Axis, ...]
    kinds: np.ndarray
    """Labels of one kind have the same priors, and only they may trade places."""
    normals: frozenset[str] = frozenset()
    """The tables that hold Gaussians."""

    @property
    def dim(self) -> str:
        return self.draw.table.dims[-1]

    def permute(self, tables: Arrays, order: np.ndarray) -> None:
        """Put label `order[i]` in place `i`."""
        if np.any(order != np.arange(len(order))):
            for name, axis in self.axes:
                tables[name][...] = np.take(tables[name], order, axis)

    def match(self, tables: Arrays, reference: Arrays, in_chain: bool = False) -> np.ndarray:
        """The order that makes `tables` most like `reference`, by Hellinger affinity."""
        likeness = sum(
            _normal_affinities(self._averaged(reference, name), self._averaged(tables, name), axis)
            if name in self.normals
            else _affinities(reference[name], tables[name], axis, in_chain)
            for name, axis in self.axes
        )
        allowed = self.kinds[:, None] == self.kinds
        return linear_sum_assignment(np.where(allowed, likeness, -np.inf), maximize=True)[1]

    def by_use(self, tables: Arrays) -> np.ndarray:
        """The order that puts the most used label of each kind first."""
        table = tables[self.draw.table.name]
        rows = table.reshape(-1, table.shape[-1])
        if self.draw.picks and not self.draw.parents:
            row = self.draw.flat_rows({})
            use = np.bincount(row, minlength=len(rows)) @ rows
        else:
            use = rows.sum(axis=0)
        order = np.empty(len(use), int)
        order[np.argsort(self.kinds, kind="stable")] = np.lexsort((-use, self.kinds))
        return order

    def _averaged(self, tables: Arrays, name: str) -> np.ndarray:
        """Tables may be running sums. The labels' own probabilities then sum to the number of terms."""
        own = tables.get(self.draw.table.name)
        return tables[name] if own is None else tables[name] / own.sum(axis=-1).mean()


def matched_sites(structure: Structure, sites: Arrays, means: Arrays, reference: Arrays) -> Arrays:
    """`sites` under the numbering that makes `means` most like `reference`. They may have leading axes."""
    sites, unknowns = dict(sites), {each.name: each for each in structure.unknowns}
    for labels in exchangeable_labels(structure):
        order = labels.match(as_tables(structure.unknowns, means), as_tables(structure.unknowns, reference))
        for name, axis in labels.axes:
            each = unknowns[name]
            from_end = axis - len(each.shape) + is_split(each)
            for site in sites.keys() & (site.name for site in sites_of(each)):
                if from_end:
                    sites[site] = np.take(sites[site], order, from_end)
                elif order[0]:  # The labels are a Beta's own two cells.
                    sites[site] = 1 - sites[site]
    return sites


def _normal_affinities(first: np.ndarray, second: np.ndarray, axis: int) -> np.ndarray:
    first, second = (np.moveaxis(each, axis, 0).reshape(each.shape[axis], -1, 2) for each in (first, second))
    gap, both = first[:, None, :, 0] - second[..., 0], first[:, None, :, 1] + second[..., 1]
    overlap = np.sqrt(2 * np.sqrt(first[:, None, :, 1] * second[..., 1]) / both)
    return np.sum(overlap * np.exp(-(gap**2) / (4 * both)), axis=-1)


def _affinities(first: np.ndarray, second: np.ndarray, axis: int, in_chain: bool) -> np.ndarray:
    first, second = _profiles(first, axis), _profiles(second, axis)
    # Past its threshold BLAS wakes threads, which spin for a while and take cores from the chains.
    in_between = in_chain and BLAS_ONE_THREAD < len(first) * first.size < 1e9
    return np.einsum("ij,kj->ik", first, second) if in_between else first @ second.T


def _profiles(table: np.ndarray, axis: int) -> np.ndarray:
    """A unit vector for each label."""
    roots = np.sqrt(table.swapaxes(axis, 0).reshape(table.shape[axis], -1), dtype=np.float32)
    return roots / np.sqrt(np.einsum("ij,ij->i", roots, roots))[:, None]


def exchangeable_labels(structure: Structure) -> list[Labels]:
    """The labels that neither the observations nor the priors tell apart."""
    numbered: dict[str, set[Axis]] = {draw.name: set() for draw in structure.hidden}
    pinned: set[Axis] = set()
    for draw in structure.draws:
        own = Hidden(draw.name) if draw.observed is None else Column(draw.name, draw.observed)
        for axis, pick in enumerate([*draw.picks, own]):
            (numbered[pick.draw] if isinstance(pick, Hidden) and pick.lookup is None else pinned).add(
                (draw.table.name, axis)
            )

    for draw in structure.hidden:
        looked_up = any(
            pick.draw == draw.name and pick.lookup is not None
            for each in structure.draws
            for pick in each.parents
        )
        if looked_up or draw.clamped is not None:
            pinned |= numbered[draw.name]
    pinned |= {(table.name, axis) for table in structure.known for axis in range(table.prior.ndim)}

    groups: list[tuple[Draw, set[Axis]]] = []
    for draw in structure.hidden:
        joined = [group for group in groups if group[1] & numbered[draw.name]]
        groups = [group for group in groups if group not in joined]
        groups.append(
            (joined[0][0] if joined else draw, numbered[draw.name].union(*(axes for _, axes in joined)))
        )

    groups = [(draw, _with_hypers(structure, axes)) for draw, axes in groups]
    normals = frozenset(table.name for table in structure.tables if table.family is NORMAL)
    labels = [
        Labels(draw, tuple(sorted(axes)), _kinds(structure, axes, draw.n_values), normals)
        for draw, axes in groups
        if axes and not axes & pinned
    ]
    return [each for each in labels if len(set(each.kinds)) < len(each.kinds)]


def _with_hypers(structure: Structure, axes: set[Axis]) -> set[Axis]:
    """The axes, and those of the hyperparameters that lie along them. Empty if those tell labels apart."""
    found, names = set(axes), {name for name, _ in axes}
    for hyper in structure.hypers:
        below = {
            table.name: table.rule
            for table in structure.tables
            if table.rule and hyper.name in table.rule.sites
        }
        if hyper.start.size == 1 or not names & below.keys():
            continue
        if not hyper.conjugate:
            return set()
        for axis in range(len(hyper.shape)):
            along = {(name, (rule.factors or {})[hyper.name][axis]) for name, rule in below.items()}
            if along & axes and not along <= axes:
                return set()
            found |= {(hyper.name, axis)} if along <= axes and hyper.shape[axis] > 1 else set()
    return found


def _kinds(structure: Structure, axes: set[Axis], size: int) -> np.ndarray:
    tables = (*structure.tables, *(hyper.conjugate for hyper in structure.hypers if hyper.conjugate))
    priors = {table.name: compact(table.prior) for table in tables}
    slices = [
        np.moveaxis(priors[name], axis, 0) for name, axis in sorted(axes) if priors[name].shape[axis] > 1
    ]
    kinds: dict[bytes, int] = {}
    signatures = (b"".join(each[label].tobytes() for each in slices) for label in range(size))
    return np.array([kinds.setdefault(signature, len(kinds)) for signature in signatures])
