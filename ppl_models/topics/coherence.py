"""Topic coherence by normalised pointwise mutual information (Bouma 2009; Lau et al. 2014)."""

import numpy as np
from scipy import sparse


def npmi_coherence(counts: sparse.csr_array, top_words: np.ndarray) -> np.ndarray:
    """For each row of word ids, the mean NPMI of its pairs over the documents that have any word.

    NPMI(a, b) = log(P(a, b) / (P(a) P(b))) / -log P(a, b). A pair that never meets scores -1, and one that
    is in every document scores 1.
    """
    n_docs = np.count_nonzero(np.diff(counts.indptr))
    if not n_docs:
        raise ValueError("The reference documents have none of the fit's words.")
    if top_words.shape[1] < 2:
        raise ValueError("Coherence needs a vocabulary of at least two words.")
    used, column = np.unique(top_words, return_inverse=True)
    present = (counts[:, used] > 0).astype(np.int32).tocsc()
    first, second = np.triu_indices(top_words.shape[1], 1)
    scores = np.empty(len(top_words))
    for topic, columns in enumerate(column.reshape(top_words.shape)):
        own = present[:, columns]
        shares = (own.T @ own).toarray() / n_docs
        joint, apart = shares[first, second], shares[first, first] * shares[second, second]
        with np.errstate(divide="ignore", invalid="ignore"):
            npmi = np.log(joint / apart) / -np.log(joint)
        scores[topic] = np.select([joint == 0, joint == 1], [-1, 1], npmi).mean()
    return scores
