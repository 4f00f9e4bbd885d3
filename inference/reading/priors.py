"""Read the continuous sites of a program: its tables, and the hyperparameters above them."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import jax
import numpy as np
from numpyro import distributions as dist

from inference.base.checks import LEAST_PRIOR, MOST_PRIOR
from inference.reading.conjugacy import family_of_prior
from inference.reading.expressions import Expression, known
from inference.reading.tracing import Site
from inference.structure.broadcast import compact
from inference.structure.families import Family
from inference.structure.floors import RULED_OUT, ZERO
from inference.structure.graph import Hyper, Rule, Table, UnsupportedProgram


def row_axes(site: Site) -> list[int]:
    """The site's axes, less those of length one that only make room for a plate."""
    return [axis for axis, size in enumerate(site.shape) if size != 1 or axis in site.plates]


def read_table(site: Site, family: Family, starts: Mapping[str, np.ndarray]) -> Table:
    """`starts` holds a value of each hyperparameter, at which the table's `prior` is taken."""
    if site.masks:
        raise UnsupportedProgram(site.name, "a prior cannot be masked")
    names = family.priors[site.distribution.__name__]
    parts = [site.parameters[name] if name else known(1.0) for name in names]
    axes = row_axes(site)

    def prior(values: Mapping[str, Any], xp: ModuleType) -> Any:
        cells = [part.evaluate(values, xp) for part in parts]
        cells = cells[0] if len(cells) == 1 else xp.stack(xp.broadcast_arrays(*cells), axis=-1)
        whole = xp.broadcast_to(cells, (*site.shape, cells.shape[-1]))
        return whole[tuple(slice(None) if axis in axes else 0 for axis in range(len(site.shape)))]

    whole = prior(starts, np)
    cells = compact(whole).astype(float)
    allowed = (cells >= LEAST_PRIOR) & (cells <= MOST_PRIOR)
    if (
        not (allowed | ((cells >= 0) & (cells < RULED_OUT) & family.is_categorical)).all()
        or not allowed.any(axis=-1).all()
    ):
        raise ValueError(
            f"The concentration of {site.name!r} must be between {LEAST_PRIOR:g} and {MOST_PRIOR:g}, "
            "or zero for some cells of a Dirichlet's row."
        )
    cells = np.where(allowed, cells, ZERO)
    for axis in range(cells.ndim if not site.inputs else 0):
        if np.all(cells == cells.take([0], axis)):
            cells = cells.take([0], axis)
    rule = Rule(prior, site.inputs, _factors(site, axes)) if site.inputs else None
    dims = tuple(site.dims[axis] for axis in axes) + (
        (f"{site.name}_value",) if family.is_categorical else ()
    )
    prior_view = np.broadcast_to(cells, whole.shape)
    binary = family.is_categorical and site.distribution is dist.Beta
    return Table(site.name, dims, whole.shape[: len(dims)], family, prior_view, rule, binary)


def _factors(site: Site, kept: list[int]) -> dict[str, tuple[int, ...]] | None:
    """If a Dirichlet's concentration is a product of sites and constants, each site's axes in it."""
    found: list[tuple[str, tuple[int, ...]]] = []

    def is_product(node: Expression, axes: tuple[int, ...]) -> bool:
        if not node.sites:
            return True
        if node.operation == "site":
            found.append((str(node.name), axes))
            return True
        if node.operation == "broadcast_in_dim":
            return is_product(
                node.inputs[0], tuple(axes[axis] for axis in node.params["broadcast_dimensions"])
            )
        if node.operation in ("mul", "convert_element_type") or (
            node.operation == "div" and not node.inputs[1].sites
        ):
            return all(is_product(item, axes if item.shape else ()) for item in node.inputs)
        return False

    if site.distribution is not dist.Dirichlet or len(kept) != len(site.shape):
        return None
    concentration, n_axes = site.parameters["concentration"], len(kept) + 1
    if is_product(concentration, tuple(range(n_axes - len(concentration.shape), n_axes))):
        return dict(found) if len(dict(found)) == len(found) else None
    return None


def read_hyper(site: Site) -> Hyper:
    """A hyperparameter. It has `conjugate` set if its own prior allows; what lies below it may yet not."""
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(site.support)):
        raise UnsupportedProgram(site.name, "its support depends on other values")
    assert site.log_density is not None
    shape, transform = site.shape + site.event_shape, dist.biject_to(site.support)
    family = family_of_prior(site.distribution) if site.distribution is not dist.Beta else None
    plain = not (site.inputs or site.masks) and len(row_axes(site)) == len(site.shape)
    own = read_table(site, family, {}) if plain and family and family.has_gamma_entries else None
    if own:
        start = own.family.mean(own.prior)
    else:
        with jax.enable_x64():
            start = np.asarray(transform(jax.numpy.zeros(transform.inverse_shape(shape))))
    return Hyper(site.name, site.dims, shape, start, transform, site.log_density.evaluate, own)


def stays_conjugate(hyper: Hyper, tables: list[Table], others: list[Site]) -> bool:
    """Whether auxiliary counts in the tables below leave the hyperparameter's posterior in its own family."""
    below = [(table, table.rule) for table in tables if table.rule and hyper.name in table.rule.sites]
    if hyper.conjugate is None or any(hyper.name in site.inputs for site in others):
        return False
    if any(rule.factors is None for _, rule in below):
        return False
    if not hyper.conjugate.family.is_categorical:
        return True
    # Weights that sum to one must leave each row's total concentration as it is.
    return len(hyper.shape) == 1 and all(
        (rule.factors or {})[hyper.name] == (len(table.rows),)
        and sum(len(table.rows) in axes for axes in (rule.factors or {}).values()) == 1
        and not np.ptp(compact(table.prior) / hyper.start, axis=-1).max() > 1e-12 * table.prior.max()
        for table, rule in below
    )
