import numba
import numpy as np
import pytest
from scipy import special

from inference.base import lanes
from inference.base.lanes import BLOCK


def applied(function, values):
    @numba.njit
    def apply(array):
        for at in range(0, len(array), BLOCK):
            lanes.store(array, at, function(lanes.load(array, at, BLOCK)))
        return array

    return apply(values.copy())


@pytest.mark.parametrize(
    ("function", "reference", "values", "absolute"),
    [
        (lanes.exp, np.exp, np.linspace(-87, 88, 1600), 0),
        (lanes.log, np.log, np.geomspace(1e-37, 1e37, 1600), 1e-6),
        (lanes.digamma, special.digamma, np.geomspace(1e-18, 1e18, 1600), 1e-5),
    ],
)
def test_functions_match_scipy(function, reference, values, absolute):
    values = values.astype(np.float32)
    np.testing.assert_allclose(
        applied(function, values), reference(values.astype(float)), rtol=1e-5, atol=absolute
    )


@pytest.mark.parametrize("amount", [3.0, -0.5])
def test_choose_gives_each_lane_its_share_of_the_unit_interval(amount):
    @numba.njit
    def chosen(weights, rank, amount, uniforms):
        return [lanes.choose(lanes.load(weights, 0, 48), rank, amount, uniform) for uniform in uniforms]

    weights = np.random.default_rng(0).uniform(1, 2, 48).astype(np.float32)
    weights[40:], grid = 0, (np.arange(100_000, dtype=np.float32) + 0.5) / 100_000
    found = np.bincount(chosen(weights, lanes.ranks(48)[20], amount, grid), minlength=48)[lanes.ranks(48)]
    weights[20] += amount
    np.testing.assert_allclose(found / len(grid), weights / weights.sum(), atol=2 / len(grid))
