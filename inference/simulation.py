"""Ancestral sampling from a program, through its structure."""

import numpy as np
import numpyro
from numpyro import handlers

from inference.families import KNOWN
from inference.libraries import using_numpyro
from inference.problem import Problem
from inference.structure import Arrays, Structure


def simulate(structure: Structure, rng: np.random.Generator, given: Arrays) -> Arrays:
    """Draw every table and draw that is not `given`, observed ones too. Hyperparameters must be given."""
    values = dict(given)
    for table in structure.tables_at(given):
        if table.name not in given:
            values[table.name] = table.family.draw_table(rng, table.prior).astype(float)
        elif given[table.name].shape != table.shape:
            raise ValueError(f"{table.name!r} must have shape {table.shape}, not {given[table.name].shape}.")
    for draw in structure.draws:
        if draw.name not in given:
            cells = draw.table.prior if draw.table.family is KNOWN else values[draw.table.name]
            values[draw.name] = draw.table.family.draw_values(rng, cells, draw.flat_rows(values))
    return values


def simulate_above_tables(problem: Problem, rng: np.random.Generator, given: Arrays) -> Arrays:
    """`given`, and draws of the hyperparameters and of what depends on them alone. It runs the program."""
    structure = problem.structure
    wanted = {hyper.name for hyper in structure.hypers} | set(structure.side_terms)
    if wanted <= given.keys():
        return given
    # The tables and draws play no part, so they get placeholders that are quick and valid.
    shapes = {site.name: site.shape + site.event_shape for site in problem.sites}
    fixed = {table.name: np.full(shapes[table.name], 1 / table.prior.shape[-1]) for table in structure.tables}
    program = handlers.substitute(handlers.uncondition(problem.on(numpyro)), fixed | given)
    with using_numpyro():
        trace = handlers.trace(handlers.seed(program, int(rng.integers(2**31)))).get_trace(**problem.data)
    return {name: np.asarray(trace[name]["value"]) for name in wanted} | given
