"""Numbers that describe a value of the unknowns, and stay the same when hidden labels trade places."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import jax
import numpy as np
from numpyro import handlers

from inference.checks import LEAST_PRIOR
from inference.engines.numpyro_model import enumerated
from inference.families import DIRICHLET, ZERO
from inference.libraries import using_numpyro
from inference.problem import Problem
from inference.replication import in_site_shapes, observed_sites, unknown_sites
from inference.site_values import as_tables
from inference.structure import Arrays, Hidden, Structure, UnsupportedProgram, Variable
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
    if problem.has_structure:
        values = _floored(problem.structure, values)
        labels, found = _label_dims(problem.structure), {}
        with suppress(UnsupportedProgram):  # A sum too large to take leaves the entries.
            found["log likelihood"] = _summed_log_likelihood(problem.structure, values)
    elif any(site.support.is_discrete and not site.is_observed for site in problem.sites):
        # Any axis might be numbered by the hidden values.
        labels = {dim for each in unknown.values() for dim in each.dims}
        found = {"log density": _enumerated_log_density(problem, values)}
    else:
        labels, found = set(), {"log likelihood": _program_log_likelihood(problem, values)}
    entries = [entry for name, each in unknown.items() for entry in _entries(each, labels, values[name])]
    return found | dict(entries[i] for i in evenly(len(entries), min(len(entries), MOST_ENTRIES)))


def evenly(size: int, count: int) -> np.ndarray:
    """`count` places among `size`, evenly spaced. They repeat only if they must."""
    return (2 * np.arange(count) + 1) * size // (2 * count)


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


def _floored(structure: Structure, values: Arrays) -> Arrays:
    """Stored draws stop short of zero, so the truth and the draws get one floor."""
    floors = {table.name: ZERO for table in structure.tables if not table.parts}
    floors |= {hyper.name: LEAST_PRIOR for hyper in structure.hypers if hyper.conjugate}
    return values | {name: np.maximum(values[name], floor) for name, floor in floors.items()}


def _summed_log_likelihood(structure: Structure, values: Arrays) -> np.ndarray:
    """With the hidden draws summed out."""
    sums, tables, naturals = summation(structure), as_tables(structure.tables, values), {}
    for table in structure.tables:
        cells = tables[table.name]
        naturals[table.name] = table.family.natural(cells.clip(ZERO) if table.family is DIRICHLET else cells)

    def at(i: int) -> float:
        own, hypers = ({name: each[i] for name, each in group.items()} for group in (naturals, values))
        return (
            structure.settled_log_likelihood(own)
            + sum(float(term(hypers, np)) for term in structure.side_terms.values())
            + (sums.total_log_likelihood(at_naturals(own)) if structure.unsettled else 0.0)
        )

    return np.array([at(i) for i in range(len(next(iter(values.values()))))])


def _program_log_likelihood(problem: Problem, values: Arrays) -> np.ndarray:
    def at(value: Arrays) -> Any:
        model = handlers.substitute(enumerated(problem), in_site_shapes(problem, value))
        trace = handlers.trace(model).get_trace()
        messages = (trace[site.name] for site in observed_sites(problem).values())
        return sum(message["fn"].log_prob(message["value"]).sum() for message in messages)

    with using_numpyro():
        return np.asarray(jax.vmap(at)(values))


def _enumerated_log_density(problem: Problem, values: Arrays) -> np.ndarray:
    from numpyro.contrib import funsor

    def at(value: Arrays) -> Any:
        n_batch_axes = max(len(site.shape) for site in problem.sites)
        model = funsor.enum(enumerated(problem), first_available_dim=-n_batch_axes - 1)
        return funsor.log_density(model, (), {}, in_site_shapes(problem, value))[0]

    with using_numpyro():
        return np.asarray(jax.vmap(at)(values))
