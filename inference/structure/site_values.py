"""Between a structure's unknowns and a program's sites.

They differ for two tables. A Beta has two cells, and its site is the probability of a one. A Gaussian's table
has its mean beside its spread, which are two sites. Values may have more axes in front.
"""

from typing import Any

import numpy as np

from inference.structure.graph import Arrays, Structure, Table, Variable


def _places(variable: Variable) -> dict[str, int | slice]:
    """Where its sites lie on its last axis. Empty if it is a site itself."""
    if not isinstance(variable, Table):
        return {}
    if variable.binary:
        return {variable.name: 1}
    return dict(zip(variable.parts, variable.family.part_places, strict=False))


def sites_of(variable: Variable) -> tuple[Variable, ...]:
    def site(name: str, place: int | slice) -> Variable:
        dims, shape = variable.dims[:-1], variable.shape[:-1]
        if isinstance(place, slice):  # A square matrix.
            dims, shape = (*dims, f"{dims[-1]}_2"), (*shape, shape[-1])
        return Variable(name, dims, shape)

    return tuple(site(*each) for each in _places(variable).items()) or (variable,)


def site_variables(structure: Structure) -> dict[str, Variable]:
    """Each unknown site, as results show it."""
    return {site.name: site for each in structure.unknowns for site in sites_of(each)}


def as_sites(variables: tuple[Variable, ...], values: Arrays) -> Arrays:
    """Views of the unknowns' values, by site."""
    sites: Arrays = {}
    for each in variables:
        whole = values[each.name]
        sites |= {name: whole[..., place] for name, place in _places(each).items()} or {each.name: whole}
    return sites


def as_tables(variables: tuple[Variable, ...], sites: dict[str, Any], xp: Any = np) -> dict[str, Any]:
    """The inverse of `as_sites`. `xp` is NumPy, `jax.numpy` or torch."""

    def joined(variable: Variable) -> Any:
        if not (places := _places(variable)):
            return sites[variable.name]
        parts = [
            sites[name] if isinstance(at, slice) else sites[name][..., None] for name, at in places.items()
        ]
        return xp.concatenate(parts if len(parts) > 1 else [1 - parts[0], parts[0]], -1)

    return {each.name: joined(each) for each in variables}
