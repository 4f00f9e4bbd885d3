"""Sort a program's sites into tables and draws, and check the data against them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpyro import distributions

from inference.checks import LEAST_PRIOR, MOST_PRIOR
from inference.families import DIRICHLET, GAMMA, Family, compact
from inference.reading.expressions import Expression
from inference.reading.lookups import NotALookup, look_up
from inference.reading.tracing import Program, Site, trace_sites
from inference.structure import Column, Draw, Hidden, Structure, Table, UnsupportedProgram

PRIORS = {distributions.Dirichlet: DIRICHLET, distributions.Gamma: GAMMA}
LIKELIHOODS = {distributions.CategoricalProbs: (DIRICHLET, "probs"), distributions.Poisson: (GAMMA, "rate")}


def read_structure(program: Program, data: Mapping[str, Any]) -> Structure:
    """The tables and draws of `program(ppl, **data)`. Anything else is refused by its site's name."""
    sites = trace_sites(program, data)
    tables: dict[str, Table] = {}
    draws: dict[str, Draw] = {}
    for site in sites:
        if site.batch_shape != tuple(site.plates.values()):
            raise UnsupportedProgram(
                site.name, f"its batch shape {site.batch_shape} is not that of its plates"
            )
        if site.distribution in PRIORS and site.observed is None:
            tables[site.name] = _table(site, PRIORS[site.distribution])
        elif site.distribution in LIKELIHOODS:
            draws[site.name] = _draw(site, tables, draws)
        else:
            raise UnsupportedProgram(
                site.name, f"this {site.distribution.__name__} is neither a table nor a draw"
            )
    named = {name: _with_value_dim(table, list(draws.values()), sites) for name, table in tables.items()}
    return Structure(
        tuple(named.values()), tuple(replace(draw, table=named[draw.table.name]) for draw in draws.values())
    )


def _table(site: Site, family: Family) -> Table:
    parameters = {
        name: _known(site, name, value).astype(float, copy=False) for name, value in site.parameters.items()
    }
    for name, values in parameters.items():
        if not np.all((compact(values) >= LEAST_PRIOR) & (compact(values) <= MOST_PRIOR)):
            raise ValueError(
                f"The {name} of {site.name!r} must be between {LEAST_PRIOR:g} and {MOST_PRIOR:g}."
            )
    if family is GAMMA:
        cells = np.stack(np.broadcast_arrays(parameters["concentration"], parameters["rate"]), axis=-1)
    else:
        cells = parameters["concentration"]
    shape = (*site.batch_shape, cells.shape[-1])
    cells = compact(cells)
    shared = cells.flat[0] if np.all(cells == cells.flat[0]) else cells
    return Table(site.name, family, tuple(site.plates), np.broadcast_to(shared, shape))


def _known(site: Site, role: str, expression: Expression) -> np.ndarray:
    if expression.sites:
        raise UnsupportedProgram(site.name, f"its {role} depends on {', '.join(sorted(expression.sites))}")
    return expression.evaluate()


def _draw(site: Site, tables: dict[str, Table], draws: dict[str, Draw]) -> Draw:
    family, parameter = LIKELIHOODS[site.distribution]
    if len(site.plates) > 1:
        raise UnsupportedProgram(site.name, "a draw may lie in one plate at most")
    plate, size = next(iter(site.plates.items()), (None, 1))
    try:
        source, indices = look_up(site.parameters[parameter])
        table = tables.get(source.name or "") if source.operation == "site" else None
        if table is None or table.family is not family:
            raise NotALookup
        picks = [_pick(index, site, table, axis, draws) for axis, index in enumerate(indices)]
    except NotALookup:
        raise UnsupportedProgram(
            site.name, f"its {parameter} is not a row of a {family.name} table"
        ) from None
    if not picks and table.rows == (size,):
        picks = [Column(table.dims[0], np.arange(size))]
    if len(picks) != len(table.rows):
        raise UnsupportedProgram(site.name, f"it does not pick one row of {table.name!r} for each value")
    return Draw(site.name, table, plate, size, tuple(picks), _observed(site, table))


def _pick(index: Expression, site: Site, table: Table, axis: int, draws: dict[str, Draw]) -> Column | Hidden:
    if index.shape != site.batch_shape:
        raise UnsupportedProgram(
            site.name, f"it needs one row of {table.name!r} for each element of its plate"
        )
    if not index.sites:
        return _column(index, table.rows[axis], f"the rows of {table.name!r}")
    source, via = look_up(index)
    parent = draws.get(source.name or "") if source.operation == "site" else None
    if parent is None or any(item.sites or item.shape != site.batch_shape for item in via):
        raise NotALookup
    if parent.n_values != table.rows[axis]:
        raise ValueError(
            f"{parent.name!r} takes {parent.n_values} values but picks among "
            f"{table.rows[axis]} rows of {table.name!r}."
        )
    return Hidden(
        parent.name, _column(via[0], parent.size, f"the elements of {parent.name!r}") if via else None
    )


def _column(index: Expression, size: int, what: str) -> Column:
    name = index.name or "index"
    return Column(name, _whole_numbers(index.evaluate(), size, f"{name!r}, which numbers {what},"))


def _observed(site: Site, table: Table) -> np.ndarray | None:
    if site.observed is None:
        if table.family is not DIRICHLET:
            raise UnsupportedProgram(site.name, "only a Categorical draw may be hidden")
        return None
    values = _known(site, "observed value", site.observed)
    if values.shape != site.batch_shape:
        raise ValueError(
            f"{site.name!r} has shape {site.batch_shape} but its observed values have {values.shape}."
        )
    limit = table.prior.shape[-1] if table.family is DIRICHLET else np.iinfo(np.int32).max
    return _whole_numbers(values, limit, f"The values of {site.name!r}")


def _whole_numbers(values: np.ndarray, limit: int, subject: str) -> np.ndarray:
    """Kernels check no bounds, so every index is checked here."""
    values = values.reshape(-1)
    whole = values.dtype.kind != "f" or np.all(values == np.floor(values))
    if not (whole and values.min() >= 0 and values.max() < limit):
        bad = values[(values != np.floor(values)) | (values < 0) | (values >= limit)][0]
        raise ValueError(f"{subject} must be whole numbers from 0 to {limit - 1}; found {bad}.")
    return np.ascontiguousarray(values, dtype=np.int32)


def _with_value_dim(table: Table, draws: list[Draw], sites: list[Site]) -> Table:
    """Name a Dirichlet's last axis after the plate that its draws index, or else the data they are."""
    if table.family is not DIRICHLET:
        return table
    own = {draw.name for draw in draws if draw.table is table}
    indexed = [
        draw.table.dims[axis]
        for draw in draws
        for axis, pick in enumerate(draw.picks)
        if isinstance(pick, Hidden) and pick.draw in own
    ]
    observed = [site.observed.name for site in sites if site.name in own and site.observed]
    taken = {None, *table.dims, *(site.name for site in sites)}
    dim = next((name for name in [*indexed, *observed] if name not in taken), f"{table.name}_value")
    return replace(table, dims=(*table.dims, str(dim)))
