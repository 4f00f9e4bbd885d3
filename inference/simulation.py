"""Ancestral sampling from a structure."""

import numpy as np

from inference.structure import Arrays, Structure


def simulate(structure: Structure, rng: np.random.Generator, given: Arrays) -> Arrays:
    """Draw every table and every draw, observed ones too, but for those that are `given`."""
    values = dict(given)
    for table in structure.tables:
        if table.name not in given:
            values[table.name] = table.family.draw_table(rng, table.prior).astype(float)
        elif given[table.name].shape != table.shape:
            raise ValueError(f"{table.name!r} must have shape {table.shape}, not {given[table.name].shape}.")
    for draw in structure.draws:
        if draw.name not in given:
            table = draw.table
            row = (
                np.ravel_multi_index(draw.rows(values), table.rows)
                if draw.picks
                else np.zeros(draw.size, int)
            )
            values[draw.name] = table.family.draw_values(rng, values[table.name], row)
    return values
