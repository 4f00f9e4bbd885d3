"""Run a problem's program forwards, so that its observed sites are drawn anew in the shapes of its data.

Values go by site. Unknowns have the shapes that a posterior gives them.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.primitives import Messenger

from inference.families import Dirichlet
from inference.libraries import using_numpyro
from inference.problem import Problem
from inference.reading.draws import COUNTED, constant, mask_of
from inference.reading.tracing import Site, layers_of
from inference.simulation import simulate
from inference.site_values import as_sites, as_tables, site_variables
from inference.structure import Arrays, Structure, UnsupportedProgram, Variable

type Simulator = Callable[[np.random.Generator, Arrays], Arrays]
"""Draws the sites that it was made for, given values of all the unknowns or of none."""


def observed_sites(problem: Problem) -> dict[str, Site]:
    """The sites that hold data, under the names that results give them."""
    sites = [site for site in problem.sites if site.is_observed and site.distribution is not dist.Unit]
    for site in sites:
        if site.value.sites:
            raise UnsupportedProgram(site.name, "what it observes depends on unknowns, so it cannot be drawn")
    return {site.data_name: site for site in sites}


def unknown_sites(problem: Problem) -> dict[str, Variable]:
    """The continuous unknowns, as a posterior holds them."""
    if not problem.has_structure:
        sites = (site for site in problem.sites if not (site.is_observed or site.support.is_discrete))
        return {site.name: Variable(site.name, site.dims, site.shape + site.event_shape) for site in sites}
    return site_variables(problem.structure)


def require_prior(problem: Problem) -> None:
    """Running a program forwards draws from its prior only if it has no factor and no improper site."""
    for site in problem.sites:
        if site.distribution in (dist.Unit, dist.ImproperUniform):
            raise UnsupportedProgram(site.name, "a factor or an improper prior cannot be drawn from")


def simulator(problem: Problem, names: Collection[str]) -> Simulator:
    """Through the structure if there is one, since a program's `topic_words[z]` is tokens by vocabulary."""
    if problem.has_structure and not any(site.distribution in COUNTED for site in problem.sites):
        with suppress(UnsupportedProgram):
            return TableSimulator(problem, names)
    return ProgramSimulator(problem, names)


class _Unobserved(Messenger):
    """Frees sites of their data, and keeps the data's shape even where no plate gives it."""

    def __init__(self, sites: Collection[Site]) -> None:
        super().__init__()
        self._sites = {site.name: site for site in sites}
        self.data: dict[str, Any] = {}

    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "sample" and (name := message["name"]) in self._sites:
            if message.get("_control_flow_done"):
                raise UnsupportedProgram(name, "data inside `scan` or `cond` cannot be drawn anew")
            site, fn, self.data[name] = self._sites[name], message["fn"], message["value"]
            if hasattr(base := layers_of(fn)[-1], "total_count_max"):
                # NumPyro sizes a multinomial's work by this, which it cannot read from traced totals.
                base.total_count_max = int(
                    constant(site, "total count", site.parameters["total_count"]).max()
                )
            shape = site.shape + site.event_shape
            message.update(fn=fn.expand(shape[: len(shape) - fn.event_dim]), value=None, is_observed=False)


class ProgramSimulator:
    """Compiles the program, of which only what `names` depend on is run."""

    def __init__(self, problem: Problem, names: Collection[str]) -> None:
        self._problem, self._observed = problem, observed_sites(problem)
        self._arrays = {name: each for name, each in problem.data.items() if isinstance(each, np.ndarray)}
        self._compiled = jax.jit(lambda *inputs: self._run(names, *inputs)[0])

    def __call__(self, rng: np.random.Generator, given: Arrays) -> Arrays:
        with using_numpyro():
            return jax.tree.map(np.asarray, self._compiled(rng.integers(2**63), self._arrays, given))

    def arguments(self) -> dict[str, str]:
        """For each site that observes an argument whose values are read nowhere else, that argument."""
        with using_numpyro():
            traced, (drawn, data) = jax.make_jaxpr(partial(self._run, ()), return_shape=True)(
                0, self._arrays, {}
            )
        graph = traced.jaxpr
        uses = Counter(map(id, [*graph.outvars, *(each for step in graph.eqns for each in step.invars)]))
        inputs = dict(zip(map(id, graph.invars[1:]), sorted(self._arrays), strict=True))
        source = dict(zip(sorted(data), map(id, graph.outvars[len(drawn) :]), strict=True))
        return {
            name: inputs[key]
            for name, site in self._observed.items()
            if uses[key := source[site.name]] == 1
            and key in inputs
            and self._arrays[inputs[key]].shape == site.shape + site.event_shape
        }

    def _run(self, names: Collection[str], seed: Any, arrays: Arrays, given: Arrays) -> tuple[Arrays, Arrays]:
        problem, unknown = self._problem, unknown_sites(self._problem)
        freed = _Unobserved(self._observed.values())
        with (
            handlers.trace() as trace,
            handlers.seed(rng_seed=jax.random.key(seed)),
            handlers.substitute(data=in_site_shapes(problem, given)),
            freed,
        ):
            problem.on(numpyro)(**problem.data | arrays)
        return {
            name: trace[name]["value"].reshape(unknown[name].shape)
            if name in unknown
            else trace[self._observed[name].name]["value"]
            for name in names
        }, freed.data


def in_site_shapes(problem: Problem, values: Arrays) -> Arrays:
    """Unknowns as the program draws them: in float64, and with the axes that only make room for a plate."""
    shapes = {site.name: site.shape + site.event_shape for site in problem.sites}
    return {name: value.astype(float).reshape(shapes[name]) for name, value in values.items()}


class TableSimulator:
    """Draws only the tables and draws that `names` depend on, in time and memory linear in the data."""

    def __init__(self, problem: Problem, names: Collection[str]) -> None:
        self._names, self._observed = names, observed_sites(problem)
        whole = _with_draws_hidden(problem)
        needed = set(names)
        for draw in reversed(whole.draws):
            if draw.name in needed:
                needed |= {draw.table.name, *(parent.draw for parent in draw.parents)}
        self._structure = replace(
            whole,
            tables=tuple(table for table in whole.tables if needed & {table.name, *table.parts}),
            draws=tuple(draw for draw in whole.draws if draw.name in needed),
        )
        self._above_names = [hyper.name for hyper in whole.hypers] + sorted(needed & whole.side_terms.keys())
        self._above = ProgramSimulator(problem, self._above_names)
        self._places: dict[str, Any] = {}
        for draw in self._structure.draws:
            if (site := self._observed.get(draw.name)) and draw.size < math.prod(site.shape):
                self._places[draw.name] = mask_of(site)
                if np.count_nonzero(self._places[draw.name]) != draw.size:
                    raise UnsupportedProgram(draw.name, "it has both gaps and a mask")

    def __call__(self, rng: np.random.Generator, given: Arrays) -> Arrays:
        structure = self._structure
        values = as_tables(structure.unknowns, given) if given else {}
        if not all(name in values for name in self._above_names):
            values |= self._above(rng, {h.name: given[h.name] for h in structure.hypers if given})
        values = simulate(structure, rng, values)
        values |= as_sites(structure.tables, values)
        return {
            name: self._shaped(name, values) if name in self._observed else values[name]
            for name in self._names
        }

    def _shaped(self, name: str, values: Arrays) -> np.ndarray:
        site = self._observed[name]
        if name not in values:
            return np.zeros(site.shape, int)  # It is all gaps.
        if name not in self._places:
            return values[name].reshape(site.shape + site.event_shape)
        whole = np.zeros(site.shape, values[name].dtype)
        whole[self._places[name]] = values[name]
        return whole


def _with_draws_hidden(problem: Problem) -> Structure:
    """Read as observed, a parent is a fixed column, and its children would not follow a new draw of it."""
    free = {draw.name for draw in problem.structure.draws if isinstance(draw.table.family, Dirichlet)}
    sites = [site for name, site in observed_sites(problem).items() if name in free]

    def program(ppl: Any, **data: Any) -> None:
        with _Unobserved(sites):
            problem.on(ppl)(**data)

    return Problem(program, problem.data).structure


def with_observed(problem: Problem, arguments: dict[str, str], drawn: Arrays) -> Problem:
    """The problem of these data. A site that has none of the `arguments` to itself is conditioned on them."""
    data = problem.data | {argument: drawn[name] for name, argument in arguments.items()}
    others = {
        f"observed {site.name}": drawn[name]
        for name, site in observed_sites(problem).items()
        if name not in arguments
    }
    if not others:
        return Problem(problem.program, data)
    return Problem(partial(_conditioned, problem.program, problem.is_portable), data | others)


def _conditioned(program: Callable[..., Any], is_portable: bool, ppl: Any, **data: Any) -> None:
    observed = {
        key.removeprefix("observed "): data.pop(key) for key in list(data) if key.startswith("observed ")
    }
    condition = handlers.condition if ppl is numpyro else ppl.condition
    condition(program, data=observed)(*[ppl] * is_portable, **data)
