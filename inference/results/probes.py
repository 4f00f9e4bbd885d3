"""A few fixed parts of the data, whose probability does not depend on labels."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from inference.structure.estimates import Estimates
from inference.structure.floors import LOG_ZERO, ZERO
from inference.structure.graph import Arrays, Structure, UnsupportedProgram
from inference.summing.enumeration import Enumeration
from inference.summing.rows import RowSummation, by_unit
from inference.summing.terms import at_values

N_PROBES = 8
MOST_PROBE_WORK = 2**22
MOST_LISTED = 2**14
"""Of a probe's draws times the joint values of its hidden ones."""


class Probes:
    def __init__(self, sums: Enumeration | RowSummation) -> None:
        self._sums = sums

    @classmethod
    def of(cls, structure: Structure) -> "Probes | None":
        if structure.has_chain:  # It has no small parts.
            return None
        try:
            whole = by_unit(structure)
        except UnsupportedProgram:
            return None
        n_probes = min(N_PROBES, whole.n_units)
        middles = (np.arange(n_probes) + 0.5) * whole.n_units // max(n_probes, 1)
        sums = by_unit(whole.subset(middles.astype(int)))
        return cls(sums) if n_probes and sums.work <= MOST_PROBE_WORK else None

    def at(self, means: Estimates) -> np.ndarray:
        """The log likelihood of each."""
        return self._sums.log_likelihood(lambda table, index: means[table.name].natural_at(index))

    def at_each(self, means: Arrays, n_steps: int) -> np.ndarray:
        """The same for many steps, which are on the first axis."""
        if self._listed is None:
            steps = ({name: values[step] for name, values in means.items()} for step in range(n_steps))
            return np.array([self._sums.log_likelihood(at_values(tables)) for tables in steps])
        amounts, constants, used = self._listed
        naturals = [np.zeros((0, n_steps))]
        for table in self._sums.structure.tables:
            if table.name in used:
                index = (slice(None), *np.unravel_index(used[table.name], table.prior.shape))
                naturals.append(table.family.natural_at(means[table.name], index).T)
        logs = (amounts @ np.concatenate(naturals)).reshape(*constants.shape, n_steps)
        logs += constants[..., None]
        peak = logs.max(axis=0)
        logs -= peak
        return (np.log(sum(np.exp(logs, out=logs))) + peak).T

    @cached_property
    def _listed(self) -> tuple[sparse.csr_array, np.ndarray, Arrays] | None:
        """For joint values by probes: the counts in some cells, and the rest of the log weight."""
        units = [self._sums.subset(np.array([unit])) for unit in range(self._sums.n_units)]
        states = list(map(_joint_values, units))
        if not all(states) or any(draw.is_vector for draw in self._sums.structure.draws):
            return None
        n_joint = [len(next(iter(hidden.values()))) for hidden in states]
        constants = np.where(np.arange(max(n_joint))[:, None] < n_joint, 0.0, -np.inf)
        entries: dict[str, list[np.ndarray]] = {}
        for probe, (unit, hidden) in enumerate(zip(units, states, strict=True)):
            place = np.arange(n_joint[probe])[:, None] * len(units) + probe
            for draw in unit.draws:
                table = draw.table
                for cell, amount in table.family.cells(draw.value(hidden)):
                    flat = np.ravel_multi_index((*draw.rows(hidden), cell), table.prior.shape)
                    row, flat, amount = map(np.ravel, np.broadcast_arrays(place, flat, amount))
                    prior = table.prior.flat[flat]
                    logs = np.log(prior) if table.family.is_known else np.zeros(len(prior))
                    np.add.at(
                        constants.ravel(), row, np.where(table.has_zeros & (prior <= ZERO), LOG_ZERO, logs)
                    )
                    entries.setdefault(table.name, []).append(np.array([row, flat, amount], float))
        used, blocks = {}, [sparse.csr_array((constants.size, 0))]
        for name in (table.name for table in self._sums.structure.tables if table.name in entries):
            row, flat, amount = np.hstack(entries[name])
            used[name], column = np.unique(flat.astype(int), return_inverse=True)
            blocks.append(
                sparse.csr_array((amount, (row.astype(int), column)), (constants.size, len(used[name])))
            )
        return sparse.hstack(blocks, "csr"), constants, used


def _joint_values(unit: Structure) -> Arrays:
    """Of a unit's hidden draws, each as joint values by elements. Empty if they are too many to list."""
    seen = {d.name: np.full(d.size, -1) if d.clamped is None else d.clamped for d in unit.hidden}
    gaps = [(draw, element) for draw in unit.hidden for element in np.flatnonzero(seen[draw.name] < 0)]
    n_joint = math.prod(draw.n_values for draw, _ in gaps)
    if n_joint * sum(draw.size for draw in unit.draws) > MOST_LISTED:
        return {}
    hidden, states = (
        {name: np.tile(values, (n_joint, 1)) for name, values in seen.items()},
        np.arange(n_joint),
    )
    for draw, element in gaps:
        states, hidden[draw.name][:, element] = np.divmod(states, draw.n_values)
    return hidden
