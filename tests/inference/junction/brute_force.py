"""Random networks, and their joint distributions written out in full."""

import numpy as np

from inference.junction.families import Families


def random_network(rng, n_nodes=None, zeros=0.2, normalised=True):
    n_nodes = n_nodes or rng.integers(1, 10)
    sizes, order = rng.choice([1, 2, 2, 3, 3, 4, 5], n_nodes), rng.permutation(n_nodes)
    parents = [[] for _ in order]
    for place, node in enumerate(order):
        parents[node] = rng.permutation(order[:place])[: rng.integers(5)].tolist()
    families, arrays = Families(sizes, parents), []
    for shape in families.shapes:
        array = rng.gamma(1.0, size=shape) + 0.05
        array[(rng.random(shape) < zeros) & (array < array.max(axis=-1, keepdims=True))] = 0
        arrays.append(array / array.sum(axis=-1, keepdims=True) if normalised else array)
    return families, arrays


def full_joint(families, arrays):
    operands = [
        part for array, family in zip(arrays, families.members, strict=True) for part in (array, family)
    ]
    return np.einsum(*operands, range(len(families)))


def observe(joint, row):
    """The joint with zeros wherever it contradicts the row."""
    kept = tuple(slice(None) if state < 0 else state for state in row)
    observed = np.zeros_like(joint)
    observed[kept] = joint[kept]
    return observed


def margin(joint, nodes):
    return np.einsum(joint, range(joint.ndim), list(nodes))


def random_rows(rng, families, n_rows):
    """Some columns are full, some empty and some mixed. Some rows are impossible."""
    rows = rng.integers(families.sizes, size=(n_rows, len(families)))
    return np.where(rng.random(rows.shape) < rng.choice([0, 0.6, 1, 1], len(families)), -1, rows)
