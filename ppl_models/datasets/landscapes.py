"""Synthetic landscapes of five textures, for topic models of images."""

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter

from inference.base import require_count
from ppl_models.datasets.patches import VisualWords, visual_words

SIDE = 96
TEXTURES = {
    "sky": ((0.45, 0.68, 0.93), (0.95, 0.97, 1.0)),
    "water": ((0.10, 0.30, 0.58), (0.45, 0.70, 0.88)),
    "grass": ((0.13, 0.36, 0.12), (0.52, 0.74, 0.28)),
    "sand": ((0.78, 0.66, 0.42), (0.96, 0.89, 0.68)),
    "brick": ((0.62, 0.22, 0.15), (0.86, 0.80, 0.72)),
}
"""The two colours that each texture's pattern runs between."""
SCENES = {
    "beach": ("water", "sand"),
    "lake": ("grass", "water"),
    "meadow": ("grass", "grass"),
    "desert": ("sand", "sand"),
    "farm": ("grass", "grass"),
    "harbour": ("sand", "water"),
}
"""What lies below the horizon, far and near."""
BUILT_UP = ("farm", "harbour")


def scenes(n_images: int = 90, n_words: int = 40, seed: int | None = 0) -> VisualWords:
    """Generated pictures of sky, water, grass, sand and brick, as bags of visual words. None is a photograph.

    The corpus's metadata has each image's kind of `scene`, and the true share of each texture in it.
    """
    require_count("n_images", n_images, most=2000)
    rng, kinds = np.random.default_rng(seed), np.resize(list(SCENES), n_images)
    images, truth = np.empty((n_images, SIDE, SIDE, 3), np.float32), []
    for image, kind in zip(images, kinds, strict=True):
        regions = _regions(kind, rng)
        for texture, (dark, light) in TEXTURES.items():
            if (inside := regions == texture).any():
                image[inside] = dark + _pattern(texture, rng)[inside, None] * np.subtract(light, dark)
        truth.append({"scene": str(kind), **{texture: np.mean(regions == texture) for texture in TEXTURES}})
    return visual_words(images, n_words, metadata=pd.DataFrame(truth), seed=seed)


def _regions(kind: str, rng: np.random.Generator) -> np.ndarray:
    """Each pixel's texture."""
    (down, across), (far, near) = np.mgrid[:SIDE, :SIDE] / SIDE, SCENES[kind]
    horizon = rng.uniform(0.1, 0.55)
    shore = horizon + rng.uniform(0.25, 0.7) * (1 - horizon) + 0.06 * np.sin(5 * across + rng.uniform(0, 7))
    hills = 0 if far == "water" else 0.05 * np.sin(7 * across + rng.uniform(0, 7))
    regions = np.where(down < horizon + hills, "sky", np.where(down < shore, far, near)).astype("U5")
    if kind in BUILT_UP:
        centre, width, height = rng.uniform(0.3, 0.7), rng.uniform(0.15, 0.35), rng.uniform(0.3, 0.5)
        aside, above = abs(across - centre), horizon + 0.3 - down
        regions[(aside < width) & (above > 0) & (above < height - 0.4 * aside)] = "brick"
    return regions


def _pattern(texture: str, rng: np.random.Generator) -> np.ndarray:
    """From 0 to 1. All but brick are noise, smoothed down and across by their own amounts."""
    noise = rng.standard_normal((SIDE, SIDE))
    if texture == "brick":
        row, column = np.mgrid[:SIDE, :SIDE]
        mortar = (row % 4 == 0) | ((column + 4 * (row // 4)) % 8 == 0)
        return (0.1 + 0.7 * mortar + 0.06 * noise).clip(0, 1)
    smoothing = {"sky": (4, 9), "water": (0.7, 5), "grass": (2.5, 0.5), "sand": (0.5, 0.5)}[texture]
    smooth = gaussian_filter(noise, smoothing)
    return (0.35 + 0.25 * smooth / smooth.std()).clip(0, 1)
