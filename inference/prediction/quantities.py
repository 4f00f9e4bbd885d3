"""Numbers that describe a value of the unknowns, and stay the same when hidden labels trade places."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from inference.base.checks import LEAST_PRIOR
from inference.prediction.forward import unknown_sites
from inference.prediction.routes import conditional_of
from inference.reading.problem import Problem
from inference.results.draws import evenly
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Hidden, Structure, UnsupportedProgram, Variable
from inference.structure.site_values import as_tables
from inference.summing.summation import summation
from inference.summing.terms import at_naturals

MOST_ENTRIES = 11
"""Each quantity that is added takes power from the tests of the others."""


def label_free(problem: Problem, values: Arrays) -> Arrays:
    """Each quantity at each of the values along the first axis.

    Entries alone would pass a method that ignores the data and returns the prior. The log likelihood, which
    depends on the data too, does not (Modrák et al. 2023).
    """
    unknown = unknown_sites(problem)
    # Stored draws stop short of zero, so the truth and the draws get one floor.
    values = {name: np.where(abs(each) < ZERO, ZERO, each) for name, each in values.items()}
    if problem.has_structure:
        priors = (hyper.name for hyper in problem.structure.hypers if hyper.conjugate)
        values |= {name: np.maximum(values[name], LEAST_PRIOR) for name in priors}
        labels, found = _label_dims(problem.structure), {}
        with suppress(UnsupportedProgram):  # A sum too large to take leaves the entries.
            found["log likelihood"] = _summed_log_likelihood(problem.structure, values)
    else:
        # Any axis might be numbered by the hidden values.
        is_labelled = problem.density.named("hidden")
        labels, found = {dim for each in unknown.values() for dim in each.dims if is_labelled}, {}
        with suppress(UnsupportedProgram):
            found["log likelihood"] = _program_log_likelihood(problem, values)
    entries = [entry for name, each in unknown.items() for entry in _entries(each, labels, values[name])]
    return found | dict(entries[i] for i in evenly(len(entries), min(len(entries), MOST_ENTRIES)))


def _entries(variable: Variable, labels: set[str], values: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """The first and the last entry, each as its largest over the labels. If they are one, its least too."""
    if not values.size:
        return
    is_label = [dim in labels and size > 1 for dim, size in zip(variable.dims, variable.shape, strict=True)]
    ends = dict.fromkeys(
        tuple(":" if free else end % size for free, size in zip(is_label, variable.shape, strict=True))
        for end in (0, -1)
    )
    for end in ends:
        name = f"{variable.name}[{','.join(map(str, end))}]" if end else variable.name
        index: Any = tuple(slice(None) if each == ":" else each for each in (":", *end))
        chosen = values[index].reshape(len(values), -1)
        yield f"max {name}" if any(is_label) else name, chosen.max(axis=1)
        if any(is_label) and len(ends) == 1:
            yield f"min {name}", chosen.min(axis=1)


def _label_dims(structure: Structure) -> set[str]:
    """The dimensions that are numbered by a draw of which no value is seen."""
    unseen = {draw.name: draw for draw in structure.hidden if draw.clamped is None}
    return {draw.table.dims[-1] for draw in unseen.values()} | {
        draw.table.dims[axis]
        for draw in structure.draws
        for axis, pick in enumerate(draw.picks)
        if isinstance(pick, Hidden) and pick.lookup is None and pick.draw in unseen
    }


def _summed_log_likelihood(structure: Structure, values: Arrays) -> np.ndarray:
    """With the hidden draws summed out."""
    sums, tables, naturals = summation(structure), as_tables(structure.tables, values), {}
    for table in structure.tables:
        cells = tables[table.name]
        naturals[table.name] = table.family.natural(
            cells.clip(ZERO) if table.family.learns_categories else cells
        )

    def at(i: int) -> float:
        own, hypers = ({name: each[i] for name, each in group.items()} for group in (naturals, values))
        return (
            structure.observed_log_likelihood(own)
            + sum(float(term(hypers, np)) for term in structure.side_terms.values())
            + (sums.total_log_likelihood(at_naturals(own)) if structure.incomplete else 0.0)
        )

    return np.array([at(i) for i in range(len(next(iter(values.values()))))])


def _program_log_likelihood(problem: Problem, values: Arrays) -> np.ndarray:
    conditional, points = conditional_of(problem), zip(*values.values(), strict=True)
    return np.array([conditional.log_likelihood(dict(zip(values, p, strict=True))).sum() for p in points])
