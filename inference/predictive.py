"""What given tables say about data: its likelihood, its hidden draws, and the shares of new documents."""

from collections.abc import Callable

import numpy as np

from inference.compiled import kernel
from inference.lanes import pad_rows
from inference.structure import Arrays, Structure
from inference.summing.bags import Bags, bag_probabilities, weigh_document
from inference.summing.enumeration import Enumeration, at_values
from inference.tokens import TokenPattern

FOLD_IN_STEPS = 200
FOLD_IN_TOLERANCE = 1e-5
UNITS_TIMES_VALUES = 2**22


def pointwise_log_likelihood(pattern: TokenPattern) -> Callable[[Arrays], np.ndarray]:
    """A function from tables to each token's log probability, with its topic summed out."""
    bags = pattern.bags
    keys = np.repeat(np.arange(pattern.n_docs), np.diff(bags.indptr)) * pattern.n_words + bags.indices
    entry = np.searchsorted(keys, pattern.doc.astype(int) * pattern.n_words + pattern.word)
    return lambda tables: np.log(bag_probabilities(pattern, tables))[entry]


def hidden_sampler(structure: Structure) -> Callable[[Arrays, np.random.Generator], Arrays]:
    """A function that draws the hidden values given the tables, a bounded part of the data at a time."""
    whole = Enumeration(structure)
    cells = sum(draw.size * draw.n_values for draw in structure.hidden)
    # Parts can be joined end to end only if every hidden draw is a unit's own.
    flat = all(draw.size == whole.n_units for draw in structure.hidden)
    n_parts = -(-cells // UNITS_TIMES_VALUES) if flat else 1
    parts = [whole.subset(units) for units in np.array_split(np.arange(whole.n_units), n_parts)]

    def draw(tables: Arrays, rng: np.random.Generator) -> Arrays:
        drawn = [part.draw_hidden(at_values(tables), rng) for part in parts]
        return {name: np.concatenate([each[name] for each in drawn]) for name in drawn[0]}

    return draw


def fold_in(pattern: TokenPattern, topics: np.ndarray) -> np.ndarray:
    """Each document's shares with the topics held fixed: its prior plus its expected counts, normalised.

    The fixed point is unique, and each document reaches it alone, so its batch makes no difference.
    """
    shares = pad_rows(pattern.shares.family.mean(pattern.shares.prior), np.float64)
    prior, by_word = pad_rows(pattern.share_prior, np.float64), pad_rows(topics.T, np.float64)
    _fold_in(Bags.of(pattern), shares, prior, by_word, np.empty(pattern.bags.nnz))
    return shares[:, : pattern.n_topics]


@kernel
def _fold_in(
    bags: Bags, by_doc: np.ndarray, prior: np.ndarray, by_word: np.ndarray, probability: np.ndarray
) -> None:
    pull = np.empty(by_doc.shape[1])
    for doc, shares in enumerate(by_doc):
        own_prior = prior[min(doc, len(prior) - 1)]
        mass = own_prior.sum() + bags.count[bags.starts[doc] : bags.starts[doc + 1]].sum()
        for _ in range(FOLD_IN_STEPS):
            weigh_document(bags, doc, shares, by_word, pull, probability)
            moved = 0.0
            for k in range(len(shares)):
                share = (own_prior[k] + shares[k] * pull[k]) / mass
                moved, shares[k] = moved + abs(share - shares[k]), share
            if moved < FOLD_IN_TOLERANCE:
                break
