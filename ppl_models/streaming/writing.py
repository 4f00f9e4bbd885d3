"""Writing parts of a corpus, one at a time, to one file.

A document's record is its pairs of word and count. A part's ids and metadata are one more record, the index
of all records another, and the last is the summary: all that a fit needs to know without the documents.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from inference.base import replacing
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.corpus.counts import check_size
from ppl_models.corpus.labels import as_vocabulary
from ppl_models.corpus.storage import to_dataset
from ppl_models.streaming.store import RecordWriter, flat_dataset, pack

ENTRY = np.dtype([("word", "<i4"), ("count", "<i4")])
PART_SIZE = 2**19
"""About how many tokens, or non-zero counts, are held at a time."""
DOCUMENT_SIZE = 32
"""What a document adds to that even if it is empty."""


def write_parts(parts: Iterable[Corpus], path: str | PathLike[str]) -> Tokenizer | None:
    """Returns the tokenizer that the parts share."""
    with replacing(path) as file:
        writer = _Writer(RecordWriter(file))
        for number, part in enumerate(parts):
            if not isinstance(part, Corpus):
                raise TypeError(
                    f"Part {number} is a {type(part).__name__}, not a Corpus. For texts, use from_texts."
                )
            writer.add(number, part)
        return writer.finish()


def in_parts[T](documents: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Lists of documents whose sizes add up to about `PART_SIZE`."""
    part: list[T] = []
    total = 0
    for document in documents:
        part.append(document)
        if (total := total + size(document)) >= PART_SIZE:
            yield part
            part, total = [], 0
    if part:
        yield part


class _Writer:
    def __init__(self, records: RecordWriter) -> None:
        self._records, self._n_docs = records, 0
        self._columns: dict[Any, int] = {}
        self._word_totals, self._word_docs = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._index: dict[str, list[np.ndarray]] = {"offsets": [], "n_entries": [], "lengths": []}
        self._label_places: list[tuple[int, int, int]] = []
        self._id_hashes: list[np.ndarray] = []
        self._shared: dict[str, Any] = {}
        self._numbered = True

    def add(self, number: int, part: Corpus) -> None:
        if not len(part):
            return
        check_size(n_docs=self._n_docs + len(part))
        self._require_like_the_first(number, part)
        counts = self._in_all_words(part)
        entries = np.empty(counts.nnz, ENTRY)
        entries["word"], entries["count"] = counts.indices, counts.data
        offsets = [self._records.add(entries[a:b].tobytes())[0] for a, b in pairwise(counts.indptr.tolist())]
        self._index["offsets"].append(np.array(offsets, np.int64))
        self._index["n_entries"].append(np.diff(counts.indptr).astype(np.int32))
        self._index["lengths"].append(part.lengths.astype(np.int32))
        self._word_totals = _added(self._word_totals, counts.sum(axis=0))
        self._word_docs = _added(self._word_docs, np.bincount(counts.indices, minlength=counts.shape[1]))

        labels = Corpus.from_counts(sparse.csr_array((len(part), 1), dtype=int), metadata=part.metadata)
        self._label_places.append((self._n_docs, *self._records.add(pack(to_dataset(labels)))))
        self._numbered &= part.ids.equals(pd.RangeIndex(len(part)))
        self._id_hashes.append(pd.util.hash_pandas_object(part.ids).to_numpy())
        self._n_docs += len(part)

    def finish(self) -> Tokenizer | None:
        if not self._word_totals.any():
            raise ValueError(f"There are no tokens at all in the {self._n_docs:,} documents.")
        if not self._numbered and len(np.unique(np.concatenate(self._id_hashes))) < self._n_docs:
            raise ValueError("The parts' ids repeat. Give every document an id of its own, or give none any.")
        firsts, offsets, sizes = np.array(self._label_places, np.int64).T
        index = flat_dataset(
            **{name: np.concatenate(each) for name, each in self._index.items()},
            label_firsts=firsts,
            label_offsets=offsets,
            label_sizes=sizes,
        )
        # Scaled down if need be, as a Corpus holds fewer tokens.
        totals = np.ceil(self._word_totals / np.ceil(self._word_totals.sum() / 2**30))
        seen = Corpus.from_counts(totals[None], as_vocabulary(list(self._columns)))
        own = flat_dataset(
            n_docs=self._n_docs,
            numbered=int(self._numbered),
            word_totals=self._word_totals,
            word_docs=self._word_docs,
            index_place=np.array(self._records.add(pack(index))),
        )
        summary = to_dataset(replace(seen, tokenizer=self._shared["tokenizer"])).merge(own)
        self._records.finish(pack(summary))
        return self._shared["tokenizer"]

    def _require_like_the_first(self, number: int, part: Corpus) -> None:
        traits = {
            "tokenizer": part.tokenizer,
            "metadata columns": part.metadata.columns.tolist(),
            "kind of ids": part.ids.inferred_type,
            "kind of words": part.vocabulary.inferred_type if len(part.vocabulary) else None,
        }
        for name, trait in traits.items():
            is_known = trait is not None or name == "tokenizer"
            if is_known and (first := self._shared.setdefault(name, trait)) != trait:
                raise ValueError(f"Part {number} differs from the first in its {name}: {trait}, not {first}.")

    def _in_all_words(self, part: Corpus) -> sparse.csr_array:
        """The part's counts, in a vocabulary that takes in each new word at its end."""
        known, counts = self._columns, part.counts
        column = np.array([known.setdefault(word, len(known)) for word in part.vocabulary.tolist()], np.int32)
        check_size(n_words=len(known))
        moved = counts.data, column[counts.indices], counts.indptr
        return sparse.csr_array(moved, (len(part), len(known))).sorted_indices()


def _added(totals: np.ndarray, more: np.ndarray) -> np.ndarray:
    return np.pad(totals, (0, len(more) - len(totals))) + more
