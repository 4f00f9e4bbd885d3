"""New units under a posterior in closed form, with the tables integrated out exactly."""

import math
from itertools import product

import numpy as np
from scipy import special

from inference.prediction.from_structure import StructureConditional
from inference.structure.graph import Arrays, Structure

MOST_WORK = 2**26


def exact_predictive(training: Structure, new: StructureConditional) -> tuple[np.ndarray, Arrays] | None:
    """Each unit's log predictive probability and its hidden sites' posteriors, each unit taken alone.

    None unless the training data hide nothing, and a new unit has few joint values, one for each hidden site.
    """
    structure, units, n_units = new.structure, new.element_units, len(new.units)
    hidden, sizes = structure.hidden, [draw.n_values for draw in new.structure.hidden]
    work = math.prod(sizes) * sum(draw.size + 1000 for draw in structure.draws)
    if not training.is_closed_form or work > MOST_WORK:
        return None
    if any(len(np.unique(units[draw.name])) < draw.size for draw in hidden):
        return None
    counts = training.plus_observed({})
    posteriors = {table.name: table.prior for table in structure.known}
    posteriors |= {table.name: table.posterior(counts) for table in training.tables}

    def log_joint(joint: tuple[int, ...]) -> np.ndarray:
        values = {draw.name: np.full(draw.size, value) for draw, value in zip(hidden, joint, strict=True)}
        total = new.constants.copy()
        for table in (*structure.tables, *structure.known):
            if draws := [draw for draw in structure.draws if draw.table is table]:
                columns = zip(
                    *((units[d.name], d.flat_rows(values), d.value(values)) for d in draws), strict=True
                )
                unit, row, drawn = map(np.concatenate, columns)
                total += table.family.log_predictive(posteriors[table.name], unit, row, drawn, n_units)
        for draw, value in zip(hidden, joint, strict=True):
            if draw.clamped is not None:
                total[units[draw.name][(draw.clamped >= 0) & (draw.clamped != value)]] = -np.inf
        return total

    log_joints = np.reshape([log_joint(joint) for joint in product(*map(range, sizes))], (*sizes, n_units))
    log_totals = special.logsumexp(log_joints, axis=tuple(range(len(sizes))))
    weights, found = np.exp(log_joints - log_totals), {}
    for axis, draw in enumerate(hidden):
        by_value = np.moveaxis(weights, axis, -1).reshape(-1, n_units, draw.n_values).sum(axis=0)
        found[draw.name] = draw.elements.placed(by_value[units[draw.name]], np.nan)
        # A unit that lacks the site was counted once for each of its values.
        log_totals -= np.log(draw.n_values) * ~np.isin(np.arange(n_units), units[draw.name])
    return log_totals, found
