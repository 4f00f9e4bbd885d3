"""The one place that runs a program forwards: to simulate, to replicate its data, and to predict.

Values go by site. Unknowns have the shapes that a posterior gives them.
"""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import numpyro
from numpyro import handlers

from inference.reading.draws import COUNTED
from inference.reading.names import stored_names
from inference.reading.problem import Problem
from inference.structure.graph import Arrays, Structure, UnsupportedProgram, Variable
from inference.structure.site_values import as_sites, as_tables, site_variables, sites_of

type Simulator = Callable[[np.random.Generator, Arrays], Arrays]
"""Draws the sites that it was made for, given the values of any unknowns."""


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
            cells = draw.table.prior if draw.table.family.is_known else values[draw.table.name]
            values[draw.name] = draw.table.family.draw_values(rng, cells, draw.flat_rows(values))
    return values


def simulate_above_tables(problem: Problem, rng: np.random.Generator, given: Arrays) -> Arrays:
    """`given`, and draws of the hyperparameters and of what depends on them alone."""
    structure = problem.structure
    wanted = [
        name
        for name in (*(each.name for each in structure.hypers), *structure.side_terms)
        if name not in given
    ]
    above = {hyper.name: given[hyper.name] for hyper in structure.hypers if hyper.name in given}
    return given | (ProgramSimulator(problem, wanted)(rng, above) if wanted else {})


def simulator(problem: Problem, names: Collection[str], keeps_data: bool = False) -> Simulator:
    """Through the structure if there is one, since a program's `topic_words[z]` is tokens by vocabulary.

    Every observed site is drawn anew, in the shape of its data, unless it `keeps_data`.
    """
    if problem.has_structure and not any(site.distribution in COUNTED for site in problem.sites):
        with suppress(UnsupportedProgram):
            return TableSimulator(problem, names, keeps_data)
    return ProgramSimulator(problem, names, keeps_data)


def unknown_sites(problem: Problem) -> dict[str, Variable]:
    """The continuous unknowns, as a posterior holds them."""
    return site_variables(problem.structure if problem.has_structure else problem.outline(["unknown"]))


def require_prior(problem: Problem) -> None:
    """Running a program forwards draws from its prior only if it has no factor and no improper site."""
    for name, site in () if problem.has_structure else problem.density.sites.items():
        if site.role == "factor" or site.is_improper:
            raise UnsupportedProgram(name, "a factor or an improper prior cannot be drawn from")


class ProgramSimulator:
    """Runs the program itself, as far as `names` depend on it."""

    def __init__(self, problem: Problem, names: Collection[str], keeps_data: bool = False) -> None:
        self._density, self._unknown = problem.density, unknown_sites(problem)
        self._redrawn = () if keeps_data else tuple(self._density.named("observed"))
        self._names = tuple(names)
        for name in self._redrawn:
            if self._density.sites[name].data is None:
                raise UnsupportedProgram(name, "what it observes depends on unknowns, so it cannot be drawn")

    def __call__(self, rng: np.random.Generator, given: Arrays) -> Arrays:
        density, seed = self._density, int(rng.integers(2**63))
        drawn = density.simulate(density.shaped(given), self._names, self._redrawn, seed)
        return {
            name: drawn[name].reshape(self._unknown[name].shape) if name in self._unknown else drawn[name]
            for name in self._names
        }


class TableSimulator:
    """Draws only the tables and draws that `names` depend on, in time and memory linear in the data."""

    def __init__(self, problem: Problem, names: Collection[str], keeps_data: bool = False) -> None:
        self._problem, self._names = problem, names
        whole = problem.structure if keeps_data else _with_draws_hidden(problem)
        needed = set(names)
        for draw in reversed(whole.draws):
            if draw.name in needed:
                needed |= {draw.table.name, *(parent.draw for parent in draw.parents)}
        self._structure = replace(
            whole,
            tables=tuple(table for table in whole.tables if needed & {table.name, *table.parts}),
            draws=tuple(draw for draw in whole.draws if draw.name in needed),
        )
        self._above = [hyper.name for hyper in whole.hypers] + sorted(needed & whole.side_terms.keys())
        self._shapes = {name: values.shape for name, (_, values) in problem.observed.items()}

    def __call__(self, rng: np.random.Generator, given: Arrays) -> Arrays:
        structure = self._structure
        known = tuple(each for each in structure.unknowns if sites_of(each)[0].name in given)
        values = as_tables(known, given)
        values |= {d.name: d.elements.taken(given[d.name]) for d in structure.hidden if d.name in given}
        if not all(name in values for name in self._above):
            values = simulate_above_tables(self._problem, rng, values)
        values = simulate(structure, rng, values)
        values |= as_sites(structure.tables, values)
        values |= {draw.name: draw.elements.placed(values[draw.name], 0) for draw in structure.draws}
        # A site that is all gaps has no draw.
        return {
            name: values[name] if name in values else np.zeros(self._shapes[name], int)
            for name in self._names
        }


class _Unobserved(numpyro.primitives.Messenger):
    """Frees sites of their data, and keeps the data's shape even where no plate gives it."""

    def __init__(self, names: Collection[str]) -> None:
        super().__init__()
        self._names = names

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and message["name"] in self._names:
            fn = message["fn"]
            shape = np.broadcast_shapes(fn.shape(), np.shape(message["value"]))
            message.update(fn=fn.expand(shape[: len(shape) - fn.event_dim]), value=None, is_observed=False)


def _with_draws_hidden(problem: Problem) -> Structure:
    """Read as observed, a parent is a fixed column, and its children would not follow a new draw of it."""
    free = {draw.name for draw in problem.structure.draws if draw.table.family.is_categorical}
    names = [site.name for site in problem.sites if site.is_observed and site.data_name in free]

    def program(ppl: Any, **data: Any) -> None:
        with _Unobserved(names):
            problem.on(ppl)(**data)

    return Problem(program, problem.data).structure


def with_observed(problem: Problem, drawn: Arrays) -> Problem:
    """The problem of these data. A site that has no argument to itself is conditioned on them."""
    arguments, observed = problem.sole_arguments, problem.density.named("observed")
    data = problem.data | {argument: drawn[name] for name, argument in arguments.items()}
    by_site = {name: name.removesuffix("_observed") if name not in drawn else name for name in observed}
    others = {site: drawn[name] for site, name in by_site.items() if name not in arguments}
    return conditioned(Problem(problem.program, data), others)


def conditioned(problem: Problem, values: Arrays) -> Problem:
    """The problem in which these sites observe these values."""
    if not values:
        return problem
    data = problem.data | {f"observed {site}": each for site, each in values.items()}
    if problem.is_pyro:
        return Problem(_Conditioned(problem.program, False, "pyro"), data)
    return Problem(_Conditioned(problem.program, problem.is_portable).on_library, data)


class _Conditioned:
    """A program whose arguments "observed ..." are its sites' data. Unlike a closure, it can be pickled."""

    def __init__(self, program: Callable[..., Any], is_portable: bool, library: str = "numpyro") -> None:
        self._program, self._is_portable, self._library = program, is_portable, library

    def __call__(self, **data: Any) -> None:
        self.on_library(import_module(self._library), **data)

    def on_library(self, ppl: Any, **data: Any) -> None:
        keys = [key for key in data if key.startswith("observed ")]
        observed = {key.removeprefix("observed "): data.pop(key) for key in keys}
        condition = handlers.condition if ppl is numpyro else ppl.condition
        with condition(data=observed), stored_names(ppl):
            self._program(*[ppl] * self._is_portable, **data)


def without_sites(problem: Problem, names: Collection[str]) -> Problem:
    """The problem less some unknowns that nothing depends on, whose terms sum to one."""
    if not names:
        return problem
    if problem.needs_pyro:
        pyro = import_module("pyro")
        return Problem(lambda **data: pyro.poutine.block(problem.on(pyro), hide=names)(**data), problem.data)
    some = problem.density.random_values(0)

    def program(ppl: Any, **data: Any) -> None:
        with handlers.block(hide=list(names)), handlers.substitute(data={name: some[name] for name in names}):
            problem.on(ppl)(**data)

    return Problem(program, problem.data)
