"""Matching the labels that can be renamed without changing the posterior."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, cast

import numpy as np
from scipy.optimize import linear_sum_assignment

from inference.base.compiled import kernel
from inference.structure.density import JointDensity
from inference.structure.graph import Arrays, Draw, Structure, Table, UnsupportedProgram, Variable
from inference.structure.graph_symmetry import Outline, symmetries
from inference.structure.moves import VALUES, Move
from inference.structure.site_values import as_tables, sites_of
from inference.summing.forest import Forest
from inference.summing.token_shape import use_of_topics

CELLS_PER_PART = 2**18
MOST_LABELS_SEARCHED = 16
"""With more, sorted rows are long enough to tell labels apart, and trying every trade is slow."""
TIE_BREAK = 1e-6
ROUNDING = 1e-6
LEAST_ERROR = 1e-3
"""Of a site's size: what stands for its posterior spread where it has none, as in a point estimate."""


@dataclass(frozen=True, eq=False)
class ExchangeableLabels:
    """The values of a hidden draw, and the axes of the unknowns that they number."""

    axes: tuple[Move, ...]
    kinds: np.ndarray
    """Only labels of one kind may trade places."""
    voters: Mapping[str, Variable]
    """The unknowns by which labels are told apart."""
    unmatched: tuple[Move, ...]
    """The axes of other labels, which are matched after these."""
    draw: Draw | None
    """None in a program that is not tables and draws."""
    expected_use: Callable[[Arrays], np.ndarray] | None = None
    """In such a program, how many hidden elements take each label at some values of the unknowns."""

    @property
    def dim(self) -> str:
        if self.draw and self.draw.table.name in self.voters:
            return self.draw.table.dims[-1]
        axes = [(self.voters[name], axis) for name, axis, _ in self.votes if axis != VALUES]
        named = [each.dims[axis] for each, axis in axes if each.shape[axis] == len(self.kinds)]
        return min(named, key=lambda dim: "_dim_" in dim, default=f"{self.axes[0].site}_value")

    def renumbered(self, name: str, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """An unknown with label `order[i]` in place `i`."""
        if np.any(order != np.arange(len(order))):
            for move in self.axes:
                values = move.made(values, order) if move.site == name and move.axis != VALUES else values
        return values

    def permute(self, tables: Arrays, order: np.ndarray, n_leading: int = 0, n_summed: int = 1) -> None:
        """All the unknowns, in place. They may have axes in front, or be sums of steps."""
        if np.any(order != np.arange(len(order))):
            for move in self.axes:
                for part in _parts(tables[move.site]) if n_leading else [tables[move.site]]:
                    part[...] = n_summed - part if move.axis == VALUES else move.made(part, order, n_leading)

    def permute_each(self, tables: Arrays, orders: np.ndarray) -> None:
        """With an order for each of the steps along their first axis. The arrays must be contiguous."""
        if np.any(orders != np.arange(orders.shape[1])):
            for name, axis, first in self.axes:
                values = tables[name]
                if axis == VALUES:
                    values[orders[:, 0] == 1] = 1 - values[orders[:, 0] == 1]
                elif values.shape[axis + 1] > 1:
                    rows = values.reshape(len(values), -1, *values.shape[axis + 1 :])
                    _permute_each(rows.reshape(*rows.shape[:3], -1), np.ascontiguousarray(orders), first)

    def match(
        self,
        tables: Arrays,
        reference: Arrays,
        n_summed: int = 0,
        variances: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        """The order that makes `tables` most like `reference`. In a chain, they are sums of `n_summed` terms.

        Tables are compared by the Hellinger affinity of what they draw. Any other site is compared by its
        squared distance, over its posterior variance, which may be given for each cell.
        """

        def likeness(own: Arrays, sorted_axes: tuple[Move, ...]) -> np.ndarray:
            total = np.zeros((len(self.kinds),) * 2)
            for move in self.votes:
                name, size = move.site, len(total)
                others = {each.axis for each in sorted_axes if each.site == name} - {move.axis, VALUES}
                first, second = (
                    move.by_label(_sorted(each[name], others), size) for each in (reference, own)
                )
                variance = _by_entry((variances or {}).get(name, 0.0), move, others, size)
                total += _likeness(self.voters[name], first, second, n_summed, variance)
            return total

        def score(order: np.ndarray) -> float:
            own = {move.site: np.array(tables[move.site]) for move in self.axes}
            self.permute(own, order)
            return float(np.trace(likeness(own, self.unmatched)))

        # Sorted along its other label axes, a row says the same however those are numbered.
        allowed, as_drawn = self.kinds[:, None] == self.kinds, np.arange(len(self.kinds))
        scores = np.where(allowed, likeness(tables, self.axes + self.unmatched), -np.inf)
        # Labels that are just alike, as empty ones are, keep their order whatever the rounding.
        scores += TIE_BREAK * np.outer(as_drawn, as_drawn) / len(as_drawn) ** 2
        order = linear_sum_assignment(scores, maximize=True)[1]
        is_crossed = len({move.site for move in self.votes}) < len(self.votes)
        if not is_crossed or len(order) > MOST_LABELS_SEARCHED or (n_summed and np.all(order == as_drawn)):
            return order
        # With labels on two axes of one table, as in a block model, sorting can hide what links them.
        swaps = [pair for pair in combinations(range(len(order)), 2) if allowed[pair]]
        while True:
            nearby = [order, as_drawn, *(_swapped(order, *pair) for pair in swaps)]
            if (best := max(nearby, key=score)) is order:
                return order
            order = best

    def by_use(self, tables: Arrays) -> np.ndarray:
        """The order that puts the most used label of each kind first."""
        use, order = self._use(tables), np.empty(len(self.kinds), int)
        order[np.argsort(self.kinds, kind="stable")] = np.lexsort((-use, self.kinds))
        return order

    def _use(self, tables: Arrays) -> np.ndarray:
        if not self.draw or self.draw.table.name not in tables:
            return self.expected_use(tables) if self.expected_use else np.zeros(len(self.kinds))
        table = tables[self.draw.table.name]
        rows = table.reshape(-1, table.shape[-1])
        if self.draw.picks and not self.draw.parents:
            return np.bincount(self.draw.flat_rows({}), minlength=len(rows)) @ rows
        return rows.sum(axis=0)

    @property
    def votes(self) -> list[Move]:
        return [move for move in self.axes if move.site in self.voters]


def exchangeable_labels(structure: Structure) -> list[ExchangeableLabels]:
    """The labels that neither the observations nor the priors tell apart."""
    stored = {each.name for each in structure.unknowns}
    needed = structure.density.latents.keys() if structure.density else set()
    drawn = structure.density.named("hidden").keys() if structure.density else set()
    voters: dict[str, Variable] = {
        each.name: each for each in (*structure.tables, *structure.others) if each.name not in drawn
    }
    found = []
    for each in symmetries(structure):
        moves = each.moves | {Move(name, VALUES) for name in stored.intersection(each.hidden)}
        # A `param` that this method holds fixed tells the labels apart.
        is_fixed = any(move.site in needed and move.site not in stored for move in moves)
        # The mean of a draw of more than two labels cannot be renumbered.
        if not is_fixed and (len(each.kinds) == 2 or stored.isdisjoint(each.hidden)):
            found.append((each, tuple(sorted(move for move in moves if move.site in stored))))
    return [
        ExchangeableLabels(
            axes,
            each.kinds,
            voters,
            sum((later for _, later in found[i + 1 :]), ()),
            each.draw,
            partial(_expected_use, structure, each.hidden) if each.hidden else None,
        )
        for i, (each, axes) in enumerate(found)
        if any(move.site in voters for move in axes)
    ]


def _expected_use(structure: Structure, sites: tuple[str, ...], means: Arrays) -> np.ndarray:
    """Zeros if the hidden draws cannot be summed over."""
    use = np.zeros(cast(JointDensity, structure.density).sites[sites[0]].n_values)
    if not (whole := structure.graph() if isinstance(structure, Outline) else None) or whole.tangled:
        return use
    graph = whole.by_vectors
    values = graph.fixed | {name: np.asarray(each, float) for name, each in means.items()}
    if len(graph.hidden_sites) == 1 and (of_tokens := use_of_topics(graph, values)) is not None:
        return of_tokens
    with suppress(UnsupportedProgram):
        forest = Forest(graph.factors, graph.n_values)
        # From each site's own factor, since marginals would take tokens times topics.
        counts = forest.expected_counts([factor.table(values) for factor in graph.factors])[1]
        for factor, by_key in zip(graph.factors, counts, strict=True):
            if (site := factor.sites[factor.origin[0, 0]]) in sites:
                for column in np.flatnonzero(
                    factor.scope[0] == graph.spans[site].start + factor.origin[0, 1]
                ):
                    joint = np.moveaxis(by_key.sum(axis=0).reshape(factor.sizes), column, 0)
                    use += joint.reshape(len(use), -1).sum(axis=1)
    return use


def matched_sites(
    structure: Structure,
    sites: Arrays,
    means: Arrays,
    reference: Arrays,
    variances: Mapping[str, float] | None = None,
) -> Arrays:
    """`sites` under the numbering that makes `means` most like `reference`. They may have leading axes."""
    if structure.density:
        shared = (each for each in structure.others if each.name in means.keys() & reference.keys())
        structure = replace(structure, others=tuple(shared))
    sites, unknowns = dict(sites), {each.name: each for each in structure.unknowns}
    means = {name: np.array(each) for name, each in as_tables(structure.unknowns, means).items()}
    for labels in exchangeable_labels(structure):
        order = labels.match(means, as_tables(structure.unknowns, reference), variances=variances)
        labels.permute(means, order)
        for name, axis, first in labels.axes:
            for site in (site for site in sites_of(unknowns[name]) if site.name in sites):
                # Past a site's last axis, the labels are a Beta's own two cells.
                n_leading, is_axis = sites[site.name].ndim - len(site.shape), 0 <= axis < len(site.shape)
                move = Move(name, axis if is_axis else VALUES, first)
                sites[site.name] = move.made(sites[site.name], order, n_leading)
    return sites


def _parts(values: np.ndarray) -> list[np.ndarray]:
    """Views along the first axis, so that a copy of one takes little memory."""
    return np.array_split(values, max(1, min(len(values), values.size // CELLS_PER_PART)))


@kernel
def _permute_each(values: np.ndarray, orders: np.ndarray, first: int) -> None:
    """`values` is steps, what comes before the labels, the labels, and what comes after them."""
    held = np.empty((orders.shape[1], values.shape[3]), values.dtype)
    for step in range(len(values)):
        for before in range(values.shape[1]):
            for label in range(len(held)):
                for after in range(held.shape[1]):
                    held[label, after] = values[step, before, np.uint64(first + orders[step, label]), after]
            for label in range(len(held)):
                for after in range(held.shape[1]):
                    values[step, before, np.uint64(first + label), after] = held[label, after]


def _swapped(order: np.ndarray, first: int, second: int) -> np.ndarray:
    order = order.copy()
    order[[first, second]] = order[[second, first]]
    return order


def _sorted(values: np.ndarray, axes: set[int]) -> np.ndarray:
    for axis in sorted(axes):
        values = np.sort(values, axis)
    return values


def _by_entry(variance: Any, move: Move, sorted_axes: set[int], size: int) -> Any:
    """The variances of an unknown's cells, averaged over labels and laid out as one label's entries."""
    if np.ndim(variance) == 0:
        return variance
    pooled = variance.mean(tuple({move.axis, *sorted_axes} - {VALUES}), keepdims=True)
    return move.by_label(np.broadcast_to(pooled, variance.shape), size)[-1].ravel()


def _likeness(
    variable: Variable, reference: np.ndarray, own: np.ndarray, n_summed: int, variance: Any
) -> np.ndarray:
    """Of each of the reference's labels to each of one's own. Both have their labels first."""
    first, second = (each.reshape(len(each), -1) for each in (reference, own))
    if isinstance(variable, Table):
        return variable.family.affinity(first, second, n_summed)
    first, second = first.astype(float), second.astype(float) / max(n_summed, 1)
    least = ROUNDING if np.any(variance > 0) else LEAST_ERROR
    scale = np.fmax(variance, (least * np.abs(first).max()) ** 2 or 1.0)
    return (first - first.mean(axis=0)) / scale @ (second - first.mean(axis=0)).T
