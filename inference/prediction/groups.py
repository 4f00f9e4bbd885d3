"""What a program adds to its draws, in the groups that ArviZ reads."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from inference.prediction.from_factors import FactorConditional
from inference.prediction.posterior import FittedProgram, MemoryBudget
from inference.reading.problem import Problem
from inference.results.tree import labelled
from inference.structure.density import JointDensity
from inference.structure.graph import Arrays, UnsupportedProgram

LEAD = "chain", "draw"
BATCH_ENTRIES, MOST_TRACED_SITES = 2**20, 50
FEWEST_COMPILED, MOST_COMPILED_ENTRIES = 1000, 10_000
"""Compiling pays for so many draws. Beside a structure's own sums, it pays only if the program is small."""


def derived_groups(
    fitted: FittedProgram, tree: xr.DataTree, coords: Mapping[str, Any], memory: float
) -> None:
    """Add the deterministic sites, and the log likelihood and log prior where each fits in `memory`."""
    rng = np.random.default_rng(tree.attrs["seed"])
    _add_deterministic(fitted, tree, coords, rng)
    for group, make in (("log_likelihood", log_likelihood), ("log_prior", log_prior)):
        with suppress(MemoryBudget, UnsupportedProgram):
            if variables := make(fitted, rng, memory):
                tree[group] = labelled(variables, coords)


def log_likelihood(fitted: FittedProgram, rng: np.random.Generator, memory: float) -> dict[str, Any]:
    """Each unit's at each draw, with its hidden draws summed out, named after the sites that it holds."""
    conditional = fitted.conditional
    parts = {part.name: part for part in conditional.units.parts if part.sites}

    def by_part(whole: np.ndarray) -> Arrays:
        return {name: whole[..., part.first : part.first + part.size] for name, part in parts.items()}

    if not parts:
        return {}
    if compiled := _compiled_likelihood(fitted, rng):
        of_batch, hidden = compiled
        found = fitted.in_batches(
            lambda each: by_part(of_batch(each)), _batch_size(fitted), rng, memory, hidden
        )
    else:
        found = fitted.for_each_draw(
            lambda each: by_part(conditional.log_likelihood(each)), rng, memory, fitted.shared
        )
    return {name: ((*LEAD, parts[name].dim), values) for name, values in found.items()}


def _compiled_likelihood(
    fitted: FittedProgram, rng: np.random.Generator
) -> tuple[Callable[[Arrays], np.ndarray], tuple[str, ...]] | None:
    """One loop over a batch of draws, and the hidden sites that it must be given, if that saves time."""
    problem, conditional = fitted.problem, fitted.conditional
    if math.prod(fitted.draws.shape) < FEWEST_COMPILED or problem.needs_pyro:
        return None
    if not isinstance(conditional, FactorConditional):
        if _size(fitted) > MOST_COMPILED_ENTRIES:
            return None
        try:
            general = FactorConditional(fitted.graph, problem.density)
        except UnsupportedProgram:
            return None
        if general.units.parts != conditional.units.parts:
            return None
        conditional = general
    if conditional.graph is not problem.factors:
        return None
    joint = fitted.joint if fitted.shared and isinstance(fitted.joint, FactorConditional) else None

    def of_draw(given: tuple[Arrays, Any]) -> Any:
        values, seed = given
        return conditional.log_likelihood_in_jax(values | (joint.draw_in_jax(values, seed) if joint else {}))

    loop = jax.jit(partial(jax.lax.map, of_draw))

    def of_batch(batch: Arrays) -> np.ndarray:
        seeds = rng.integers(2**64, size=len(next(iter(batch.values()))), dtype=np.uint64)
        with jax.enable_x64():
            return np.asarray(loop((_shaped(problem.density, batch), seeds)))

    return of_batch, () if joint else fitted.shared


def log_prior(fitted: FittedProgram, rng: np.random.Generator, memory: float) -> dict[str, Any]:
    """Each continuous unknown's log prior density at each draw, summed over its elements."""
    density = fitted.problem.density
    hidden = density.named("hidden").keys()
    names = [
        name for name in density.named("unknown") if not (hidden and hidden & fitted.problem.inputs[name])
    ]

    at_each = _evaluator(fitted.problem, names)

    def at(batch: Arrays) -> Arrays:
        return {name: each.sum(axis=tuple(range(1, each.ndim))) for name, each in at_each(batch).items()}

    found = fitted.in_batches(at, _batch_size(fitted), rng, memory) if names else {}
    return {name: (LEAD, values) for name, values in found.items()}


def _add_deterministic(fitted: FittedProgram, tree: xr.DataTree, coords: Mapping[str, Any], rng: Any) -> None:
    """One that depends on hidden draws is computed from a draw of them."""
    density, posterior = fitted.problem.density, tree["posterior"].to_dataset()
    sites = density.named("deterministic")
    names = [name for name in sites if name not in posterior and f"{name}_observed" not in density.sites]
    if not names:
        return
    hidden = list(density.named("hidden"))
    if hidden:
        some, other = density.random_values(0), density.random_values(1, names=hidden)
        still, moved = density.at(some, names), density.at(some | other, names)
        hidden *= any(not np.array_equal(still[name], moved[name]) for name in names)

    with suppress(MemoryBudget, UnsupportedProgram):
        at = _evaluator(fitted.problem, names)
        found = fitted.in_batches(at, _batch_size(fitted), rng, tree.attrs["memory"], hidden)
        draws = labelled({name: ((*LEAD, *sites[name].dims), each) for name, each in found.items()}, coords)
        tree["posterior"] = posterior.merge(draws, compat="override", join="override")
        means = (
            tree["posterior_mean"].to_dataset().merge(draws.mean("draw"), compat="override", join="override")
        )
        tree["posterior_mean"] = means


def _evaluator(problem: Problem, names: list[str]) -> Callable[[Arrays], Arrays]:
    """Some sites' terms at a batch of draws. Hidden sites that it lacks must not bear on them.

    A factor graph's formulas spare tracing the program again, which takes seconds for a long loop.
    """
    density = problem.density
    stand_ins = {name: np.zeros(site.shape, int) for name, site in density.named("hidden").items()}
    is_read = not problem.has_structure or len(density.sites) > MOST_TRACED_SITES
    graph = problem.factors if is_read and problem.has_factors else None
    terms = {**{term.site: term for term in graph.terms}, **graph.derived} if graph else {}
    if not graph or not terms.keys() >= set(names):
        return lambda batch: density.at_each(stand_ins, _shaped(density, batch), names)
    given = stand_ins | graph.fixed
    compiled = jax.jit(jax.vmap(lambda values: {n: terms[n].formula(given | values, jnp) for n in names}))

    def at_each(batch: Arrays) -> Arrays:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, compiled(_shaped(density, batch)))

    return at_each


def _shaped(density: JointDensity, batch: Arrays) -> Arrays:
    return {
        name: batch[name].astype(float if site.bijection else int, copy=False).reshape(-1, *site.shape)
        for name, site in density.latents.items()
        if name in batch
    }


def _size(fitted: FittedProgram) -> int:
    return sum(math.prod(site.shape) for site in fitted.problem.density.sites.values())


def _batch_size(fitted: FittedProgram) -> int:
    return max(1, BATCH_ENTRIES // max(1, _size(fitted)))
