"""Which hidden labels can trade places without changing the density, and what must move with them.

It is decided at random values of the unknowns. At one chosen point, such as a start, priors that tell the
labels apart can look alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import jax
import numpy as np

from inference.structure.broadcast import compact
from inference.structure.density import frozen_stream
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, Table
from inference.structure.moves import Changed, Move, axes_of, is_same, moved, search


@dataclass(frozen=True, eq=False)
class Symmetry:
    moves: frozenset[Move]
    kinds: np.ndarray
    """Only labels of one kind may trade places."""
    draw: Draw | None = None
    """The first draw of a structure that takes these labels."""
    hidden: tuple[str, ...] = ()
    """The hidden sites of any other program that take them."""


def of_tables(structure: Structure) -> Iterator[Symmetry]:
    """A structure's. Its draws say which of its axes go together, so only the priors are in question."""
    fixed = [*structure.known, *(hyper.conjugate for hyper in structure.hypers if hyper.conjugate)]
    tables = {table.name: table for table in (*structure.tables, *fixed)}
    for draw, axes in _numbered_axes(structure):
        values = random_hypers(structure, 0)
        alike = _alike([(tables[move.site], move.axis) for move in sorted(axes)], draw.n_values)
        changed = _changed_priors(structure, tables, values)
        if found := search(axes, axes_of(values, draw.n_values), changed, alike):
            yield Symmetry(*found, draw)


def random_hypers(structure: Structure, seed: int) -> Arrays:
    rng, values = frozen_stream(seed), {}
    for hyper in structure.hypers:
        if own := hyper.conjugate:
            values[hyper.name] = own.family.mean(rng.uniform(0.5, 2, own.prior.shape))
            continue
        with jax.enable_x64():
            free = rng.uniform(-1, 1, hyper.transform.inverse_shape(hyper.shape))
            values[hyper.name] = np.asarray(hyper.transform(jax.numpy.asarray(free)))
    return values


def _changed_priors(structure: Structure, tables: dict[str, Table], values: Arrays) -> Changed:
    """Two tables' densities are equal at all their values just where their priors are."""
    above = {each.name: each.log_density for each in structure.hypers if not each.conjugate}
    above |= structure.side_terms
    priors = {name: compact(table.at(values).prior) for name, table in tables.items()}
    logs = {name: np.asarray(term(values, np)) for name, term in above.items()}

    def changed(moves: frozenset[Move], order: np.ndarray) -> dict[str, frozenset[str]]:
        at, expected = moved(values, moves, order), moved(priors, moves, order)
        touched, terms = {move.site for move in moves}, {}
        for name, table in tables.items():
            sites = table.rule.sites if table.rule else frozenset()
            prior = compact(table.at(at).prior) if sites & touched else priors[name]
            if prior is not expected[name] and not np.allclose(prior, expected[name], rtol=1e-10, atol=0):
                terms[name] = sites
        if touched & values.keys():
            terms |= {n: frozenset(values) for n in above if not is_same(logs[n], above[n](at, np))}
        return terms

    return changed


def _alike(axes: list[tuple[Table, int]], size: int) -> list[list[int]]:
    """The labels in groups, outside which their constant priors already tell them apart."""
    names = [table.name for table, _ in axes]
    priors = ((compact(t.prior), axis) for t, axis in axes if not t.rule and names.count(t.name) == 1)
    slices = [np.moveaxis(prior, axis, 0) for prior, axis in priors if prior.shape[axis] > 1]
    groups: dict[bytes, list[int]] = {}
    for label in range(size):
        groups.setdefault(b"".join(each[label].tobytes() for each in slices), []).append(label)
    return list(groups.values())


def _numbered_axes(structure: Structure) -> list[tuple[Draw, frozenset[Move]]]:
    """The axes that hidden draws number together, unless the data number one of them too."""
    numbered: dict[str, set[Move]] = {draw.name: set() for draw in structure.hidden}
    pinned: set[Move] = set()
    for draw in structure.draws:
        own = Hidden(draw.name) if draw.observed is None else IndexColumn(draw.name, draw.observed)
        for axis, pick in enumerate([*draw.picks, own]):
            is_label = isinstance(pick, Hidden) and pick.lookup is None
            (numbered[pick.draw] if is_label else pinned).add(Move(draw.table.name, axis))  # type: ignore[union-attr]

    parents = [pick for draw in structure.draws for pick in draw.parents]
    looked_up = {pick.draw for pick in parents if pick.lookup is not None}
    picking = set().union(*(numbered[pick.draw] for pick in parents))
    groups: list[tuple[Draw, set[Move]]] = []
    for draw in structure.hidden:
        if draw.name in looked_up or draw.clamped is not None:
            pinned |= numbered[draw.name]
        joined = [group for group in groups if group[1] & numbered[draw.name]]
        groups = [group for group in groups if group not in joined]
        axes = numbered[draw.name].union(*(axes for _, axes in joined))
        groups.append((joined[0][0] if joined else draw, axes))
    return [(draw, frozenset(axes)) for draw, axes in groups if axes & picking and not axes & pinned]
