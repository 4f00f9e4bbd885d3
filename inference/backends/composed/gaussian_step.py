"""Draw a Gaussian table's spread and mean from their conjugate posterior."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.composed.exact_steps import draw_gammas
from inference.backends.composed.steps import Account, State, Step, Turn
from inference.structure.factors import Factor
from inference.structure.families.normal import LEAST_SPREAD
from inference.structure.floors import SMALLEST
from inference.structure.gaussian_tables import GaussianTable


class GaussianStep(Step):
    """Independent columns are taken as a batch of Gaussians of one column, whose Wishart is a Gamma."""

    def __init__(self, table: GaussianTable, factor: Factor) -> None:
        self._table, self._factor = table, factor
        why = "the hidden draws are taken given their values"
        self.account = Account(table.sites, f"a draw from the {table.family.name} posterior", why)

    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]:
        table, counts = self._table, state.tally.counts(self._factor)
        x, seen = table.vectors.values, table.vectors.seen
        centre, weight, shape, rate = table.family.parameters(table.prior)
        if table.is_full:
            freedom, spread = shape, rate
            sizes, sums, products = counts.sum(0), counts.T @ x, jnp.einsum("tk,ti,tj->kij", counts, x, x)
        else:
            centre, freedom, spread = centre[..., None], 2 * shape, 2 * rate[..., None, None]
            sizes = counts.sum(0)[:, None] if seen is None else counts.T @ seen
            sums, products = (counts.T @ x)[..., None], (counts.T @ x**2)[..., None, None]
        sums += weight[..., None] * centre
        products += spread + weight[..., None, None] * _outer(centre)
        drawn = _draw(weight + sizes, freedom + sizes, sums, products, turn)
        return state._replace(values=state.values | table.as_sites(drawn)), own


def _outer(vectors: Any) -> Any:
    return vectors[..., None] * vectors[..., None, :]


def _draw(weight: Any, freedom: Any, sums: Any, products: Any, turn: Turn) -> Any:
    """From a normal-inverse-Wishart's cells, by Bartlett's decomposition. The mean is the first column."""
    eye, centre = np.eye(width := sums.shape[-1]), sums / weight[..., None]
    spread = products * (1 + LEAST_SPREAD * eye) - weight[..., None, None] * _outer(centre)
    shapes = (freedom[..., None] + np.arange(width - 1, -1, -1)) / 2
    gammas = draw_gammas(shapes.reshape(1, -1, 1), turn.seed[None], False, jnp).reshape(shapes.shape)
    diagonal = jnp.sqrt(jnp.maximum(2 * gammas, SMALLEST**0.5))[..., None]
    noise = jax.random.normal(turn.key, (*sums.shape, width + 1))
    if width == 1:
        root = jnp.sqrt(spread) / diagonal
    else:
        bartlett = noise[..., 1:] * np.tri(width, k=-1) + diagonal * eye
        root = jax.scipy.linalg.solve_triangular(bartlett, jnp.linalg.cholesky(spread).mT, lower=True).mT
    mean = centre[..., None] + root @ noise[..., :1] / jnp.sqrt(weight)[..., None, None]
    return jnp.concatenate([mean, root @ root.mT], axis=-1)
