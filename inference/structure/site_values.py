"""Between a structure's unknowns and a program's sites.

They differ for two tables. A Beta has two cells, and its site is the probability of a one. A Gaussian's table
has its mean beside its variance, which are two sites. Values may have more axes in front.
"""

from typing import Any

import numpy as np

from inference.structure.graph import Arrays, Structure, Table, Variable


def is_split(variable: Variable) -> bool:
    """Whether its sites lack its last axis."""
    return isinstance(variable, Table) and bool(variable.binary or variable.parts)


def sites_of(variable: Variable) -> tuple[Variable, ...]:
    if not is_split(variable):
        return (variable,)
    names = getattr(variable, "parts", ()) or (variable.name,)
    return tuple(Variable(name, variable.dims[:-1], variable.shape[:-1]) for name in names)


def site_variables(structure: Structure) -> dict[str, Variable]:
    """Each unknown site, as results show it."""
    return {site.name: site for each in structure.unknowns for site in sites_of(each)}


def as_sites(variables: tuple[Variable, ...], values: Arrays) -> Arrays:
    """Views of the unknowns' values, by site."""
    return {
        site.name: values[each.name][..., place] if is_split(each) else values[each.name]
        for each in variables
        for place, site in enumerate(sites_of(each), start=-len(sites_of(each)))
    }


def as_tables(variables: tuple[Variable, ...], sites: dict[str, Any], xp: Any = np) -> dict[str, Any]:
    """The inverse of `as_sites`. `xp` is NumPy, `jax.numpy` or torch."""

    def joined(variable: Variable) -> Any:
        parts = [sites[site.name] for site in sites_of(variable)]
        if not is_split(variable):
            return parts[0]
        return xp.stack(parts if len(parts) > 1 else [1 - parts[0], parts[0]], -1)

    return {each.name: joined(each) for each in variables}
