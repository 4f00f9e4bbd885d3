"""One numbering of a mixture's labels, whoever made the draws: each draw is sorted by a key."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Labels:
    """Draws are dicts of arrays with one leading axis. The hidden site `z` has labels for values.

    Attributes:
        key: From draws to a number for each label of each.
        axes: The axes of each site that labels number. Rows past the last label stay where they are.
    """

    key: Callable
    axes: dict[str, tuple[int, ...]]

    def sort(self, draws):
        return self.renumber(draws, np.argsort(self.key(draws), axis=-1))

    def renumber(self, draws, order):
        draws = dict(draws)
        for name in self.axes.keys() & draws.keys():
            for axis in self.axes[name]:
                values = np.moveaxis(draws[name], axis + 1, 1).copy()
                values[:, : order.shape[1]] = values[np.arange(len(order))[:, None], order]
                draws[name] = np.moveaxis(values, 1, axis + 1)
        if "z" in draws:
            z = draws["z"]
            draws["z"] = np.take_along_axis(np.argsort(order), z.reshape(len(z), -1), 1).reshape(z.shape)
        return draws


def by(key, **axes):
    """`key` may be a site's name. A site has its labels on the axis or axes given."""
    return Labels(
        key if callable(key) else lambda draws: draws[key],
        {name: axis if isinstance(axis, tuple) else (axis,) for name, axis in axes.items()},
    )


def mean_value(probs):
    return probs @ np.arange(probs.shape[-1])


MIXTURE = by("loc", weights=0, loc=0, scale=0)
MIXTURE_FULL = by(lambda draws: draws["loc"][..., 0], weights=0, loc=0, scale=0, correlation=0)
REGRESSIONS = by("slope", weights=0, intercept=0, slope=0)
HMM_CATEGORICAL = by(lambda draws: mean_value(draws["emission"]), initial=0, transition=(0, 1), emission=0)
HMM_POISSON = by("rate", transition=(0, 1), rate=0)
HMM_GAUSSIAN = by("loc", transition=(0, 1), loc=0, scale=0)
DAWID_SKENE = by(lambda draws: mean_value(draws["confusion"]).sum(1), prevalence=0, confusion=1)
LATENT_CLASSES = by(lambda draws: draws["agree"].sum(-1), weights=0, agree=0)
BLOCK_MODEL = by(lambda draws: np.diagonal(draws["density"], axis1=1, axis2=2), weights=0, density=(0, 1))
LDA_BACKGROUND = by(lambda draws: mean_value(draws["topic_words"][:, :-1]), topic_words=0, doc_topics=1)
LDA_MATRIX = by(lambda draws: mean_value(draws["topic_words"]), topic_weights=0, topic_words=0, doc_topics=1)
