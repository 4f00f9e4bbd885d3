"""Which hidden labels can trade places without changing the density, and what must move with them.

It is decided at random values of the unknowns. At one chosen point, such as a start, priors that tell the
labels apart can look alike.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations, islice, pairwise

import jax
import numpy as np

from inference.structure.broadcast import compact
from inference.structure.density import JointDensity, frozen_stream
from inference.structure.graph import Arrays, Draw, Hidden, IndexColumn, Structure, Table

VALUES = -1
"""In place of an axis: the site's values are labels, or probabilities of the second of two labels."""
MOST_TRIES = 256

type Move = tuple[str, int]
"""An unknown, and an axis of it that labels number."""
type Changed = Callable[[frozenset[Move], np.ndarray], dict[str, frozenset[str]]]
"""The terms of the density that change when some moves are made in an order, each with its unknowns."""


@dataclass(frozen=True, eq=False)
class Symmetry:
    moves: frozenset[Move]
    kinds: np.ndarray
    """Only labels of one kind may trade places."""
    draw: Draw | None = None
    """The first draw of a structure that takes these labels."""
    hidden: tuple[str, ...] = ()
    """The sites of a factor graph that take them."""


def renumbered(values: np.ndarray, axis: int, order: np.ndarray) -> np.ndarray:
    """With label `order[i]` in place `i`."""
    if axis != VALUES:
        return values if values.shape[axis] == 1 else np.take(values, order, axis)
    if values.dtype.kind == "f":
        return 1 - values if order[0] else values
    return np.argsort(order)[values]


def symmetries(structure: Structure) -> list[Symmetry]:
    return list(_of_density(structure.density) if structure.density else _of_tables(structure))


def moved(values: Arrays, moves: Iterable[Move], order: np.ndarray) -> Arrays:
    values = dict(values)
    for name, axis in moves:
        if name in values:
            values[name] = renumbered(values[name], axis, order)
    return values


def _search(
    start: frozenset[Move], others: list[Move], changed: Changed, alike: list[list[int]]
) -> tuple[frozenset[Move], np.ndarray] | None:
    """The moves and the kinds. Only labels that are `alike` are tried."""
    size = sum(map(len, alike))

    def cycle(labels: Iterable[int]) -> np.ndarray:
        order, places = np.arange(size), list(labels)
        order[places] = np.roll(places, 1)
        return order

    swaps = (cycle(pair) for labels in alike for pair in (*pairwise(labels), *pairwise(labels[::2])))
    moves = next(filter(None, (_completed(start, others, changed, swap) for swap in swaps)), None)
    if moves is None:
        return None
    kinds = np.arange(size)
    for labels in alike:
        # One swap and one cycle generate every permutation.
        if not (changed(moves, cycle(labels[:2])) or changed(moves, cycle(labels))):
            kinds[labels] = labels[0]
            continue
        for i, label in enumerate(labels):
            firsts = (each for each in labels[:i] if kinds[each] == each)
            kinds[label] = next((each for each in firsts if not changed(moves, cycle([each, label]))), label)
    return moves, kinds


def _completed(
    moves: frozenset[Move], others: list[Move], changed: Changed, order: np.ndarray
) -> frozenset[Move] | None:
    """Mend each term that changes, by the fewest further moves of its own unknowns."""
    while terms := changed(moves, order):
        term, unknowns = next(iter(terms.items()))
        free = [move for move in others if move[0] in unknowns and move not in moves]
        tries = (moves.union(more) for n in range(len(free)) for more in combinations(free, n + 1))
        mended = next((each for each in islice(tries, MOST_TRIES) if term not in changed(each, order)), None)
        if mended is None:
            return None
        moves = mended
    return moves


def _axes(values: Arrays, size: int) -> list[Move]:
    return [(name, axis) for name, each in values.items() for axis, n in enumerate(each.shape) if n == size]


def is_same(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(np.isfinite(first).all() and np.allclose(first, second, rtol=1e-10, atol=1e-12))


def _of_density(density: JointDensity) -> Iterator[Symmetry]:
    """Any program's. The search starts from a hidden site, or from an axis that a mixture depends on."""
    hidden = {name: site.n_values for name, site in density.named("hidden").items()}
    mixtures = {name: site.n_components for name, site in density.sites.items() if site.n_components}
    if not hidden and not mixtures:
        return
    values, inputs = density.random_values(0), density.inputs
    terms = density.at(values)
    derived = {name: terms.pop(name) for name in density.named("deterministic")}
    derived = {name: value for name, value in derived.items() if not inputs[name] & hidden.keys()}

    def changed(moves: frozenset[Move], order: np.ndarray) -> dict[str, frozenset[str]]:
        new = density.at(moved(values, moves, order))
        names = [name for name, term in terms.items() if not is_same(term.sum(), new[name].sum())]
        stale = [
            name for name, value in moved(derived, moves, order).items() if not is_same(value, new[name])
        ]
        return {name: inputs[name] | {name} for name in names} | {name: frozenset([name]) for name in stale}

    starts = [
        ((name, VALUES), size)
        for name, size in hidden.items()
        if any(name in each for each in inputs.values())
    ]
    starts += [
        (move, size)
        for site, size in mixtures.items()
        for move in _axes(values, size)
        if move[0] in inputs[site]
    ]
    continuous = {name: x for name, x in (values | derived).items() if name not in hidden}
    for moves, kinds in of_changes(starts, continuous, hidden, changed):
        yield Symmetry(frozenset(move for move in moves if move[0] not in hidden), kinds)


def of_changes(
    starts: list[tuple[Move, int]], continuous: Arrays, hidden: dict[str, int], changed: Changed
) -> Iterator[tuple[frozenset[Move], np.ndarray]]:
    """The moves and the kinds that each start leads to. Starts and `hidden` sites come with their sizes."""
    chances = [name for name, x in continuous.items() if np.all((x > 0) & (x < 1))]
    done: set[Move] = set()
    for start, size in starts:
        others = _axes(continuous, size) + [(name, VALUES) for name in hidden if hidden[name] == size]
        others += [(name, VALUES) for name in chances if size == 2]
        if start not in done and (found := _search(frozenset([start]), others, changed, [[*range(size)]])):
            done |= found[0]
            yield found


def _of_tables(structure: Structure) -> Iterator[Symmetry]:
    """A structure's. Its draws say which of its axes go together, so only the priors are in question."""
    fixed = [*structure.known, *(hyper.conjugate for hyper in structure.hypers if hyper.conjugate)]
    tables = {table.name: table for table in (*structure.tables, *fixed)}
    for draw, axes in _numbered_axes(structure):
        values = random_hypers(structure, 0)
        alike = _alike([(tables[name], axis) for name, axis in sorted(axes)], draw.n_values)
        changed = _changed_priors(structure, tables, values)
        if found := _search(axes, _axes(values, draw.n_values), changed, alike):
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
        touched, terms = {name for name, _ in moves}, {}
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
            (numbered[pick.draw] if is_label else pinned).add((draw.table.name, axis))  # type: ignore[union-attr]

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
