"""A belief network as a program, and a DataFrame as its arguments."""

import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from inference.structure import ZERO
from ppl_models.network.frames import MISSING

RESERVED = ("chain", "draw", "row", "probe")
SUFFIXES = ("_table", "_state", "_value", "_observed", "_unobserved", "_prior", "_cells", "_seen")


def belief_network(ppl: Any, parents: Mapping[str, tuple[str, ...]], n_rows: int, **given: Any) -> None:
    """Draw a table for each node. Then in each row, draw each node from the row that its parents pick.

    `parents` lists a node after its parents. `given` holds each node's `_prior`, its `_cells` unless it is
    hidden, and which of them are `_seen` if there are gaps.
    """
    dist, tables = ppl.distributions, {}
    states: dict[str, Any] = {}
    for node, above in parents.items():
        prior = given[f"{node}_prior"]
        with ExitStack() as plates:
            for axis, parent in enumerate(above):
                plate = ppl.plate(f"{parent} for {node}", prior.shape[axis], dim=axis - len(above))
                plates.enter_context(plate)
            tables[node] = ppl.sample(f"{node}_table", dist.Dirichlet(prior))
    with ppl.plate("row", n_rows):
        for node, above in parents.items():
            chances = tables[node][tuple(states[parent] for parent in above)]
            cells, seen = given.get(f"{node}_cells"), given.get(f"{node}_seen")
            summed = {"enumerate": "parallel"} if cells is None or seen is not None else {}
            states[node] = ppl.sample(node, dist.Categorical(chances), obs=cells, obs_mask=seen, infer=summed)


def site_names(nodes: Iterable[str]) -> dict[str, str]:
    """Each node's own name, or the nearest that netCDF holds and that clashes with nothing in a result."""
    names: dict[str, str] = {}
    nodes = list(nodes)
    taken = {*RESERVED, *nodes}
    for node in nodes:
        name = re.sub(r"\W", "_", node)
        while not name or name.endswith(SUFFIXES) or name in (RESERVED if name == node else taken):
            name += "_"
        taken.add(name)
        names[node] = name
    return names


def table_dims(parents: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
    """Each table's dimensions as users see them. The program needs a plate for each parent and child."""
    return {f"{node}_table": tuple(f"{each}_state" for each in (*parents[node], node)) for node in parents}


def arguments(
    parents: Mapping[str, tuple[str, ...]],
    order: Iterable[str],
    priors: Mapping[str, np.ndarray],
    codes: np.ndarray,
) -> dict[str, Any]:
    """`codes` has a column for each node of `parents`, and `order` has each node after its parents."""
    names, has_children = site_names(parents), {parent for above in parents.values() for parent in above}
    given: dict[str, Any] = {
        "parents": {names[node]: tuple(names[parent] for parent in parents[node]) for node in order},
        "n_rows": len(codes),
    }
    for (node, name), cells in zip(names.items(), codes.T, strict=True):
        given[f"{name}_prior"], seen = np.maximum(priors[node], ZERO), cells != MISSING
        # A leaf's gaps sum to one. Masked, they are left out, even if it has nothing else.
        if seen.any() or node not in has_children:
            given[f"{name}_cells"] = cells.clip(0)
            if not seen.all():
                given[f"{name}_seen"] = seen
    return given
