"""A Gaussian over unconstrained coordinates, with its covariance in blocks, and draws that stand for it.

It moves in its own frame, in which its Fisher information is the identity:

    centre + root @ shift,    root @ (a lower triangle with a positive diagonal)

So a gradient there is a natural gradient, and no step depends on the scale of the data.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy import special

MOST_RESCALING = 100.0
SERIAL_WIDTH, MOST_SERIAL = 32, 2**13


class CovarianceBlocks(NamedTuple):
    """Some consecutive coordinates: `number` independent blocks, of `width` coordinates each."""

    number: int
    width: int
    is_point: bool = False
    """Whether they have no spread, so that their root only sets the frame."""

    @property
    def size(self) -> int:
        return self.number * self.width

    @property
    def n_free(self) -> int:
        return self.size + (0 if self.is_point else self.size * (self.width + 1) // 2)


class Guide(NamedTuple):
    """For each `Blocks`, the centres and the roots of the covariances.

    If it `is_standard`, a hierarchical Gaussian site's coordinates are in units of its prior.
    """

    centres: tuple[Any, ...]
    roots: tuple[Any, ...]
    is_standard: Any


class GaussianLayout:
    """Small sites share a block. A larger one has a block for each unit of its plate, or else a diagonal.

    The units of a `serial` site, such as the steps of a `scan`, may hang together, so a block takes several.
    """

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        points: Collection[str],
        serial: Collection[str],
        widest: int,
    ) -> None:
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        spread = sorted((name for name in shapes if name not in points), key=sizes.__getitem__)
        n_joint = int(np.searchsorted(np.cumsum([sizes[name] for name in spread]), widest, "right"))
        # In the program's order, so that a site's rows of the root involve only the sites before it.
        order = [name for name in shapes if name in spread[:n_joint]]
        blocks = [CovarianceBlocks(1, sum(sizes[name] for name in order))]
        for name in [name for name in shapes if name not in order]:
            trailing = (math.prod(shapes[name][axis:]) for axis in range(len(shapes[name]) + 1))
            width = 1 if name in points else next(each for each in trailing if each <= widest)
            if name in serial and name not in points and sizes[name] <= MOST_SERIAL:
                width *= max(min(widest, SERIAL_WIDTH) // width, 1)
            order.append(name)
            for new in (
                CovarianceBlocks(sizes[name] // width, width, name in points),
                CovarianceBlocks(1, sizes[name] % width),
            ):
                if new[1:] == blocks[-1][1:]:
                    blocks[-1] = new._replace(number=blocks[-1].number + new.number)
                elif new.size:
                    blocks.append(new)
        self.blocks = [each for each in blocks if each.size]
        ends = np.cumsum([0, *(sizes[name] for name in order)]).tolist()
        self.spans = {name: slice(*ends[i : i + 2]) for i, name in enumerate(order)}
        self.size: int = ends[-1]

    @property
    def has_spread(self) -> np.ndarray:
        return np.repeat([not each.is_point for each in self.blocks], [each.size for each in self.blocks])

    def as_points(self) -> "GaussianLayout":
        points = copy(self)
        points.blocks = [each._replace(is_point=True) for each in self.blocks]
        return points

    def split(self, position: Any) -> tuple[Any, ...]:
        ends = np.cumsum([0, *(each.size for each in self.blocks)])
        return tuple(position[ends[i] : ends[i + 1]].reshape(each[:2]) for i, each in enumerate(self.blocks))

    def guide_at(self, position: np.ndarray, spread: float = 1.0, standard: bool = False) -> Guide:
        roots = (np.tile(spread * np.eye(each.width), (each.number, 1, 1)) for each in self.blocks)
        return Guide(self.split(position), tuple(roots), np.bool_(standard))

    def mask(self, sites: Collection[str]) -> np.ndarray:
        """Which coordinates are those of these sites."""
        mask = np.zeros(self.size, bool)
        for name in sites:
            mask[self.spans[name]] = True
        return mask

    def noise(self, rng: np.random.Generator, n_draws: int, matched: bool = False) -> np.ndarray:
        """Standard Gaussian draws in opposite pairs, with one in each stratum of each coordinate.

        If they are `matched`, each block's have a covariance of exactly the identity.
        """
        half, parts = n_draws // 2, []
        for number, width, is_point in self.blocks:
            shape = number, width, half
            strata = rng.permuted(np.broadcast_to(np.arange(half), shape), axis=-1)
            within = 0.5 if matched else 1 - rng.random(shape)
            draws = special.ndtri((strata + within) / n_draws) * rng.choice([-1.0, 1.0], shape)
            if matched and width > 1:
                left, _, right = np.linalg.svd(draws, full_matrices=False)
                draws = left @ right
            if matched:
                draws /= np.sqrt(np.mean(draws**2, axis=-1, keepdims=True))
            parts.append(draws.reshape(-1, half).T * (not is_point))
        first = np.concatenate(parts, axis=1)
        return np.stack([first, -first], axis=1).reshape(n_draws, self.size)


def position_at(layout: GaussianLayout, guide: Guide, noise: Any) -> Any:
    parts = zip(guide.centres, guide.roots, layout.split(noise), strict=True)
    return jnp.concatenate([jnp.ravel(centre + _times(root, each)) for centre, root, each in parts])


def entropy(layout: GaussianLayout, guide: Guide) -> Any:
    """Less half the number of coordinates, which is the mean of half a draw's squared noise."""
    return sum(
        jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum() + each.size * math.log(2 * math.pi) / 2
        for each, root in zip(layout.blocks, guide.roots, strict=True)
        if not each.is_point
    )


def moved(blocks: Sequence[CovarianceBlocks], guide: Guide, free: Any, held: Sequence[Any]) -> Guide:
    """At some coordinates of its frame. The `held` rows of the centres and the roots stay as they are."""
    centres, roots = [], []
    for each, centre, root, own, stays in zip(blocks, *guide[:2], _parts(blocks, free), held, strict=True):
        centres.append(jnp.where(stays, centre, centre + _times(root, own[:, : each.width])))
        if not each.is_point:
            root = jnp.where(stays[..., None], root, _stretched(root, own[:, each.width :]))
        roots.append(root)
    return Guide(tuple(centres), tuple(roots), guide.is_standard)


def rescaled(blocks: Sequence[CovarianceBlocks], guide: Guide, scales: Any) -> Guide:
    """A point has no spread to set its frame, so that follows the curvature met on the way."""
    parts = _parts(blocks, jnp.clip(scales, 1 / MOST_RESCALING, MOST_RESCALING))
    roots = (
        root * own[:, None, :] if each.is_point else root
        for each, root, own in zip(blocks, guide.roots, parts, strict=True)
    )
    return guide._replace(roots=tuple(roots))


def _parts(blocks: Sequence[CovarianceBlocks], free: Any) -> list[Any]:
    parts = jnp.split(free, np.cumsum([each.n_free for each in blocks])[:-1])
    return [part.reshape(each.number, -1) for each, part in zip(blocks, parts, strict=True)]


def _times(roots: Any, vectors: Any) -> Any:
    return roots[..., 0] * vectors if roots.shape[-1] == 1 else jnp.einsum("nij,nj->ni", roots, vectors)


def _stretched(roots: Any, free: Any) -> Any:
    """`free` has the logs of the triangle's diagonal, and then what lies below it."""
    width = roots.shape[-1]
    stretched = roots * jnp.exp(free[:, None, :width] / math.sqrt(2))
    if width == 1:
        return stretched
    places = np.zeros((width, width), int)
    places[np.tril_indices(width, -1)] = np.arange(width, free.shape[1])
    return stretched + roots @ jnp.where(places > 0, free[:, places], 0.0)
