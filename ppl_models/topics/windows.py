"""Coherence over sliding windows (Röder, Both and Hinneburg 2015), counted as gensim counts it."""

import numpy as np

from inference.base import kernel, require_room

WINDOWS = {"c_npmi": 10, "c_v": 110}
EPSILON = 1e-12


def windowed_coherence(
    measure: str, tokens: np.ndarray, lengths: np.ndarray, top_words: np.ndarray, window: int
) -> np.ndarray:
    """For each row of word ids. `tokens` are ids in reading order, and -1 for any other word.

    "c_npmi" is the mean NPMI of the pairs. "c_v" is the mean cosine between a word's row of NPMIs and the sum
    of all the rows. A topic with a word that never occurs has neither, and gets NaN.
    """
    joint = window_counts(tokens, lengths, top_words, window) / np.maximum(lengths - window + 1, 1).sum()
    alone = np.diagonal(joint, axis1=1, axis2=2)
    alone, joint = np.where(alone > 0, alone, np.nan), joint + EPSILON
    npmi = np.log(joint / (alone[:, :, None] * alone[:, None])) / -np.log(joint)
    if measure == "c_npmi":
        return npmi[:, *np.triu_indices(top_words.shape[1], 1)].mean(axis=1)
    whole = npmi.sum(axis=1, keepdims=True)
    cosines = np.sum(npmi * whole, axis=2) / np.linalg.norm(npmi, axis=2) / np.linalg.norm(whole, axis=2)
    return cosines.mean(axis=1)


def window_counts(tokens: np.ndarray, lengths: np.ndarray, top_words: np.ndarray, window: int) -> np.ndarray:
    """Topics by ranks by ranks: the windows that have both words. A short document is one window.

    As in gensim, a word stops counting when a copy of it leaves the window, until the next copy enters.
    """
    n_topics, n_ranks = top_words.shape
    require_room("Topics times pairs of words", n_topics, n_ranks, n_ranks, advice="Use fewer words.")
    # Words are counted from one here, so that 0 is the other word, which is in no topic.
    words = top_words.ravel().astype(np.int64) + 1
    places = np.argsort(words, kind="stable")
    firsts = np.searchsorted(words[places], np.arange(max(words.max(), tokens.max(initial=0) + 1) + 2))
    counts = np.zeros((n_topics, n_ranks, n_ranks), np.int64)
    ends = np.cumsum(lengths, dtype=np.int64)
    _slide(tokens.astype(np.int32) + 1, ends, window, firsts, *np.divmod(places, n_ranks), counts)
    return counts + counts.transpose(0, 2, 1) * (1 - np.eye(n_ranks, dtype=np.int64))


@kernel
def _slide(
    tokens: np.ndarray,
    ends: np.ndarray,
    window: int,
    firsts: np.ndarray,
    topics: np.ndarray,
    ranks: np.ndarray,
    counts: np.ndarray,
) -> None:
    """A pair is counted when the first of the two leaves, for all the windows that they have shared.

    Word w stands at `topics[i]` and `ranks[i]` for i from `firsts[w]` up to `firsts[w + 1]`.
    """
    since, begin = np.full(counts.shape[:2], -1), 0
    for end in ends:
        width = min(window, end - begin)
        n_windows = end - begin - width + 1
        for place in range(begin, end + width):
            now = min(max(place - begin - width + 1, 0), n_windows)
            if place - width >= begin:
                word = tokens[place - width]
                for i in range(firsts[word], firsts[word + 1]):
                    topic, rank = topics[i], ranks[i]
                    if since[topic, rank] >= 0:
                        for other in range(counts.shape[1]):
                            if since[topic, other] >= 0:
                                both = max(since[topic, rank], since[topic, other])
                                counts[topic, rank, other] += now - both
                        since[topic, rank] = -1
            if place < end:
                word = tokens[place]
                for i in range(firsts[word], firsts[word + 1]):
                    if since[topics[i], ranks[i]] < 0:
                        since[topics[i], ranks[i]] = now
        begin = end
