import numpy as np
import pytest

from inference.junction import gibbs
from inference.junction.families import Families
from tests.inference.junction.brute_force import full_joint, margin, observe, random_network


def worst_error(families, arrays, row, blocks):
    """In standard errors, when every chain starts at the same state."""
    joint, nodes = observe(full_joint(families, arrays), row), range(len(families))
    start = np.array([np.unravel_index(joint.argmax(), joint.shape)] * gibbs.CHAINS)
    rng = np.random.default_rng(0)
    found = gibbs.gibbs_marginals(
        families, families.pack(arrays), blocks, start, frozenset(nodes), nodes, 30_000, rng
    )
    exact = np.concatenate([margin(joint, [node]) for node in nodes]) / joint.sum()
    return np.max(np.abs(found.marginals - exact) / found.standard_errors)


def blocks_for(families, arrays, row, largest_clique):
    hidden = frozenset(np.flatnonzero(np.array(row) < 0).tolist())
    everything = frozenset(range(len(families)))
    return gibbs.choose_blocks(families, families.pack(arrays), everything, hidden, largest_clique)


@pytest.mark.parametrize("seed", range(1, 7))
@pytest.mark.parametrize("largest_clique", [1, 6])
def test_small_blocks_reach_the_posterior(seed, largest_clique):
    families, arrays = random_network(np.random.default_rng(seed), 8, zeros=0)
    row = [0, *[-1] * 7]
    blocks = blocks_for(families, arrays, row, largest_clique)
    assert len(blocks.trees) > 1
    assert worst_error(families, arrays, row, blocks) < 4.5


def test_nodes_that_zeros_tie_are_drawn_together_and_single_sites_are_trapped():
    families = Families([2] * 5, [[], [], [0, 1], [0, 1, 2], [3]])
    either = np.array([[[1.0, 0], [0, 1]], [[0, 1], [0, 1]]])
    noisy = np.random.default_rng(0).dirichlet([2, 2], (2, 2, 2))
    arrays, row = (
        [np.array([0.7, 0.3]), np.array([0.8, 0.2]), either, noisy, noisy[0, 0]],
        [-1, -1, -1, -1, 0],
    )
    together, apart = (blocks_for(families, arrays, row, largest) for largest in (8, 1))
    assert len(together.trees) > 1
    assert together.reach_everything
    assert worst_error(families, arrays, row, together) < 4.5
    assert not apart.reach_everything
    assert worst_error(families, arrays, row, apart) > 20
