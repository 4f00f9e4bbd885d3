"""Images as bags of visual words: patches, each named for its nearest cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.cluster.vq import kmeans, vq

from inference.base import require_count
from ppl_models.corpus import Corpus

MOST_CLUSTERED = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class VisualWords:
    """Images, and the corpus in which each is a document whose tokens are its patches, row by row.

    Attributes:
        images: Images by rows by columns by red, green and blue, from 0 to 1.
        codebook: What each word looks like: the mean of its patches.
    """

    images: np.ndarray
    codebook: np.ndarray
    corpus: Corpus

    def __repr__(self) -> str:
        (n_images, height, width, _), (n_words, patch, *_) = self.images.shape, self.codebook.shape
        return f"<{n_images:,} images of {height} x {width}, in {n_words:,} words of {patch} x {patch}>"

    @property
    def grid(self) -> tuple[int, int]:
        """The rows and columns of patches in an image."""
        return self.images.shape[1] // self.codebook.shape[1], self.images.shape[2] // self.codebook.shape[1]


def visual_words(
    images: ArrayLike,
    n_words: int = 40,
    patch: int = 8,
    *,
    metadata: pd.DataFrame | Mapping[str, Any] | None = None,
    seed: int | None = 0,
) -> VisualWords:
    """Cut images into squares of `patch` pixels, and cluster those by k-means into at most `n_words`.

    `images` are of one size, grey or RGB, as uint8 or from 0 to 1. Edges that fill no patch are cropped.
    """
    pixels = _as_rgb(images)
    require_count("patch", patch, most=min(pixels.shape[1:3]))
    n_images, rows, columns = len(pixels), pixels.shape[1] // patch, pixels.shape[2] // patch
    require_count("n_words", n_words, most=min(n_images * rows * columns, MOST_CLUSTERED))
    pixels = pixels[:, : rows * patch, : columns * patch]
    squares = pixels.reshape(n_images, rows, patch, columns, patch, 3).swapaxes(2, 3)
    patches, rng = squares.reshape(-1, 3 * patch**2), np.random.default_rng(seed)
    sample = patches[rng.permutation(len(patches))[:MOST_CLUSTERED]]
    centres, _ = kmeans(sample, n_words, iter=1, thresh=1e-3, rng=rng)
    corpus = Corpus.from_tokens(
        vq(patches, centres)[0].reshape(n_images, -1).tolist(),
        vocabulary=[f"v{word}" for word in range(len(centres))],
        metadata=metadata,
    )
    return VisualWords(pixels, centres.reshape(-1, patch, patch, 3).clip(0, 1), corpus)


def _as_rgb(images: Any) -> np.ndarray:
    given = np.asarray(images)
    if not given.size or not (given.ndim == 3 or given.shape[3:] == (3,)):
        raise ValueError(f"Expected images by rows by columns, and perhaps by 3 colours, not {given.shape}.")
    pixels = given.astype(np.float32) / (255 if given.dtype == np.uint8 else 1)
    if not 0 <= pixels.min() <= pixels.max() <= 1:
        raise ValueError(f"Pixels must be uint8 or from 0 to 1, not from {given.min()} to {given.max()}.")
    return pixels if pixels.ndim == 4 else np.repeat(pixels[..., None], 3, axis=3)
