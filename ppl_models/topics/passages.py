"""Something to read of a document, from whatever its corpus has kept."""

from itertools import pairwise

import numpy as np

from ppl_models.corpus import Corpus

MOST_COMMON = 30


def readable(documents: Corpus) -> list[str]:
    """Their texts, or else their words in reading order, or else their commonest words with the counts."""
    if documents.texts is not None:
        return documents.texts.tolist()
    words, counts = documents.vocabulary, documents.counts
    if documents.reading_order is not None:
        each = np.split(documents.reading_order, np.cumsum(documents.lengths))[:-1]
        return [" ".join(map(str, words[tokens])) for tokens in each]
    texts = []
    for first, last in pairwise(counts.indptr):
        top = first + np.argsort(-counts.data[first:last], kind="stable")[:MOST_COMMON]
        listed = [f"{words[counts.indices[entry]]} ({counts.data[entry]})" for entry in top]
        texts.append(", ".join(listed + ["..."] * int(last - first > MOST_COMMON)))
    return texts
