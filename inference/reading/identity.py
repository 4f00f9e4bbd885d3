"""A checksum of all that a problem's density depends on, to tell whether a saved state belongs to it.

It has two parts. The first covers the data and the constant priors, and is all that format 1 recorded. The
second covers how the sites are joined, and the density itself at random values of the unknowns.
"""

import inspect
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from inference.structure.broadcast import compact
from inference.structure.density import JointDensity
from inference.structure.factors import FactorGraph
from inference.structure.graph import IndexColumn, Structure
from inference.structure.symmetry import random_hypers

NUMBERS = np.ndarray, int, float
BY_GRAPH = "g"
"""Marks a second part that is from the factor graph, which takes less memory than the bare density."""
SPREADS = 0.1, 1.0, 5.0
"""How far from zero the random values lie, as an edit may matter only near it or only far off."""


def checksum(parts: Iterable[Any]) -> str:
    total = 0
    for part in parts:
        array = np.ascontiguousarray(part)
        total = zlib.crc32(array if array.dtype.kind in "biuf" else repr(array.tolist()).encode(), total)
    return f"{total:08x}"


def data_and_priors(structure: Structure) -> Iterator[Any]:
    for table in (*structure.tables, *structure.known):
        yield from (table.prior.shape, compact(table.prior).astype(np.float32))
    starts = {hyper.name: hyper.start for hyper in structure.hypers}
    for term in (*(hyper.log_density for hyper in structure.hypers), *structure.side_terms.values()):
        yield np.float32(term(starts, np))
    for draw in structure.draws:
        columns = (pick if isinstance(pick, IndexColumn) else pick.via for pick in draw.picks)
        arrays = [draw.observed, draw.clamped, *(each.values for each in columns if each)]
        arrays += [pick.lookup for pick in draw.parents]
        yield from (each for each in arrays if each is not None)


def links_and_rules(structure: Structure) -> Iterator[Any]:
    yield " ".join(each.name for each in structure.unknowns)
    for draw in structure.draws:
        parents = (getattr(pick, "draw", "") for pick in draw.picks)
        yield " ".join([draw.name, draw.table.name, draw.table.family.name, *parents])
        yield from (pick.key.values for pick in draw.parents if pick.key)
    for table in structure.tables:
        # A Gaussian's cells hold its scale in digits that float32 drops.
        parameters = table.family.parameters(table.prior)
        yield _rounded(np.concatenate(parameters, axis=None)) if parameters else table.family.name
    values = random_hypers(structure, 0)
    for term in (*(hyper.log_density for hyper in structure.hypers), *structure.side_terms.values()):
        yield _rounded(term(values, np))
    yield from (_rounded(compact(table.at(values).prior)) for table in structure.tables if table.rule)


def code_and_numbers(program: Any) -> Iterator[Any]:
    """A plain function's instructions, and the numbers that it names."""
    if inspect.isfunction(program):
        code, used = program.__code__, inspect.getclosurevars(program)
        yield np.frombuffer(code.co_code + " ".join(code.co_names).encode(), np.uint8)
        named = (value for _, value in sorted({**used.globals, **used.nonlocals}.items()))
        yield from (each for each in (*code.co_consts, *named) if isinstance(each, NUMBERS))


def density_at_random(density: JointDensity) -> Iterator[Any]:
    for seed, spread in enumerate(SPREADS):
        for name, term in sorted(density.at(density.random_values(seed, spread)).items()):
            yield from (name, _rounded(term))


def graph_at_random(graph: FactorGraph, density: JointDensity) -> Iterator[Any]:
    """By site, so that it does not depend on how the sites are divided into factors."""
    for seed, spread in enumerate(SPREADS):
        values = density.random_values(seed, spread)
        found = graph.log_densities(values, graph.joined(values))
        found |= {name: term.formula(values, np) for name, term in graph.derived.items()}
        for name, term in sorted(found.items()):
            finite = np.nan_to_num(np.ravel(term), nan=0.5, posinf=1.5, neginf=-1.5)
            yield from (
                name,
                _rounded([part.sum() for part in np.array_split(finite, min(finite.size, 8) or 1)]),
            )


def _rounded(values: Any) -> np.ndarray:
    """Without the last digits, which differ between machines, and with one spelling of zero and of NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.asarray(values, float)
        return np.nan_to_num(np.where(np.abs(values) < 1e-6, values.round(12), values).astype(np.float32)) + 0
