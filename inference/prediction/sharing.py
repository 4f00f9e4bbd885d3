"""Which hidden sites belong to the data as a whole, and so keep their posterior like a global unknown."""

import math
from collections import Counter, defaultdict
from itertools import combinations

import numpy as np

from inference.structure.factors import Factor, FactorGraph


def shared_sites(graph: FactorGraph) -> tuple[str, ...]:
    """Single draws that many observations read, as a change point is; draws that the data cross with each
    other, as a block model's are; and the hidden sites that those are drawn from."""
    found = _single(graph) | {name for factor in graph.factors for name in _crossed(graph, factor)}
    for name in reversed(list(graph.hidden_sites)):
        if name in found:
            found |= graph.inputs[name] & graph.hidden_sites.keys()
    return tuple(name for name in graph.hidden_sites if name in found)


def _single(graph: FactorGraph) -> set[str]:
    """A step of a chain is not one, though a whole plate may read it."""
    sites = graph.hidden_sites
    single = {graph.spans[name].start: name for name, site in sites.items() if not site.shape}
    readers: dict[str, Counter[str]] = defaultdict(Counter)
    for factor in graph.factors if single else ():
        rows, columns = np.nonzero(np.isin(factor.scope, list(single)))
        pairs = factor.scope[rows, columns].astype(int) * len(factor.sites) + factor.origin[rows, 0]
        for pair, count in zip(*np.unique(pairs, return_counts=True), strict=True):
            element, site = divmod(int(pair), len(factor.sites))
            readers[single[element]][factor.sites[site]] += count
    wide = {name: {site for site, count in readers[name].items() if count > 1} for name in single.values()}

    def is_step(name: str) -> bool:
        for other in (readers[name].keys() | graph.inputs[name]) & sites.keys() - {name}:
            size = math.prod(sites[other].shape)
            if not wide[name] & wide[other] if other in wide else readers[name][other] <= min(size // 2, 2):
                return True
        return False

    return {name for name in single.values() if wide[name] and not is_step(name)}


def _crossed(graph: FactorGraph, factor: Factor) -> list[str]:
    """The sites that a factor of data reads, if it pairs their elements many to many."""

    def decides(first: np.ndarray, second: np.ndarray) -> bool:
        partner = np.empty(len(graph.n_values), second.dtype)
        partner[first] = second
        return np.array_equal(partner[first], second)

    is_data = graph.hidden_sites.keys().isdisjoint(factor.sites)
    pairs = combinations(factor.scope.T, 2) if is_data else ()
    return (
        graph.hidden_read_by(factor) if any(not decides(a, b) and not decides(b, a) for a, b in pairs) else []
    )
