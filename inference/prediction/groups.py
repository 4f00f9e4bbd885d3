"""What a program adds to its draws, in the groups that ArviZ reads."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from inference.prediction.posterior import FittedProgram, MemoryBudget
from inference.results.tree import labelled
from inference.structure.graph import Arrays, UnsupportedProgram

LEAD = "chain", "draw"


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

    def at(values: Arrays) -> Arrays:
        whole = conditional.log_likelihood(values)
        return {name: whole[part.first : part.first + part.size] for name, part in parts.items()}

    found = fitted.for_each_draw(at, rng, memory, with_shared=True) if parts else {}
    return {name: ((*LEAD, parts[name].dim), values) for name, values in found.items()}


def log_prior(fitted: FittedProgram, rng: np.random.Generator, memory: float) -> dict[str, Any]:
    """Each continuous unknown's log prior density at each draw, summed over its elements."""
    density = fitted.problem.density
    hidden = density.named("hidden").keys()
    names = [
        name for name in density.named("unknown") if not (hidden and hidden & fitted.problem.inputs[name])
    ]
    stand_ins = density.random_values(0) if hidden else {}
    stand_ins = {name: stand_ins[name] for name in hidden}

    def at(values: Arrays) -> Arrays:
        return {
            name: term.sum() for name, term in density.at(stand_ins | density.shaped(values), names).items()
        }

    return {name: (LEAD, values) for name, values in fitted.for_each_draw(at, rng, memory).items()}


def _add_deterministic(fitted: FittedProgram, tree: xr.DataTree, coords: Mapping[str, Any], rng: Any) -> None:
    """One that depends on hidden draws is computed from a draw of them."""
    density, posterior = fitted.problem.density, tree["posterior"].to_dataset()
    sites = density.named("deterministic")
    names = [name for name in sites if name not in posterior and f"{name}_observed" not in density.sites]
    if not names:
        return
    hidden = list(density.named("hidden"))
    some, other = density.random_values(0), density.random_values(1)
    moved = density.at(some | {name: other[name] for name in hidden}, names)
    needs_hidden = any(
        not np.array_equal(each, moved[name]) for name, each in density.at(some, names).items()
    )

    def at(values: Arrays) -> Arrays:
        values = fitted.completed(values, rng) if needs_hidden else values
        return density.at({name: some[name] for name in hidden} | density.shaped(values), names)

    with suppress(MemoryBudget, UnsupportedProgram):
        found = fitted.for_each_draw(at, rng, tree.attrs["memory"], with_shared=needs_hidden)
        draws = labelled({name: ((*LEAD, *sites[name].dims), each) for name, each in found.items()}, coords)
        tree["posterior"] = posterior.merge(draws, compat="override", join="override")
        means = (
            tree["posterior_mean"].to_dataset().merge(draws.mean("draw"), compat="override", join="override")
        )
        tree["posterior_mean"] = means
