"""Count matrices: checked once here, so that no kernel has to."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

MAX_TOKENS = 2**31 - 1  # Kernels index tokens with int32.
MAX_DOCS = MAX_WORDS = 50_000_000


def check_size(n_docs: float = 0, n_words: float = 0, n_tokens: float = 0) -> None:
    """Refuse a size beyond the limits. Call it before allocating anything of that size."""
    sizes = (n_docs, MAX_DOCS, "documents"), (n_words, MAX_WORDS, "words"), (n_tokens, MAX_TOKENS, "tokens")
    for size, limit, things in sizes:
        if size > limit:
            raise ValueError(f"A corpus holds at most {limit:,} {things}, not {size:,.0f}")


def find_bad_count(values: np.ndarray) -> tuple[int, str] | None:
    """The position of a value that cannot be a count, and what is wrong with it."""
    faults = [(values < 0, "counts cannot be negative")]
    if values.dtype.kind == "f":
        faults += [
            (np.isnan(values), "counts cannot be NaN or missing"),
            (np.isinf(values), "counts cannot be infinite"),
            (values != np.floor(values), "counts must be whole numbers, not tf-idf weights or fractions"),
        ]
    return next(((int(found.argmax()), fault) for found, fault in faults if found.any()), None)


def as_counts(matrix: Any) -> sparse.csr_array:
    """A canonical int32 copy of a matrix of documents by words."""
    if isinstance(matrix, pd.DataFrame):
        matrix = _frame_to_sparse(matrix)
    elif not sparse.issparse(matrix):
        matrix = _as_numbers(matrix)
    if matrix.ndim != 2:
        raise ValueError(f"Counts must be a matrix of documents by words, not of shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"Counts must be real numbers, not {matrix.dtype}")
    check_size(*matrix.shape)
    if is_csr := getattr(matrix, "format", None) == "csr":
        # SciPy takes the indices of a hand-built matrix on trust.
        check_word_ids(matrix.indices, matrix.shape[1])
        matrix = sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        if np.any(matrix.indptr[1:] < matrix.indptr[:-1]):
            raise ValueError("The matrix is damaged: its indptr must never fall")
    entries = matrix if is_csr else sparse.coo_array(matrix)
    if bad := find_bad_count(entries.data):
        (at, fault), entries = bad, sparse.coo_array(entries)
        raise ValueError(f"Row {entries.row[at]}, column {entries.col[at]} is {entries.data[at]}: {fault}")
    check_size(n_tokens=entries.data.sum(dtype=np.float64))
    if is_csr and matrix.has_canonical_format and matrix.data.all():
        parts = (each.astype(np.int32) for each in (matrix.data, matrix.indices, matrix.indptr))
        counts = sparse.csr_array(tuple(parts), matrix.shape)
        counts.has_canonical_format = True
        return counts
    entries = sparse.coo_array(entries)
    return sum_entries(entries.row, entries.col, entries.data, entries.shape)


def check_word_ids(word_ids: np.ndarray, n_words: int) -> None:
    if len(word_ids) and not 0 <= word_ids.min() <= word_ids.max() < n_words:
        outside = word_ids[(word_ids < 0) | (word_ids >= n_words)]
        raise ValueError(
            f"Word id {outside[0]} is out of range: ids start at 0 and there are {n_words} words"
        )


def sum_entries(doc: Any, word: Any, count: np.ndarray, shape: tuple[int, int]) -> sparse.csr_array:
    """The canonical matrix of valid entries, which may repeat and come in any order."""
    coordinates = np.asarray(doc, dtype=np.int32), np.asarray(word, dtype=np.int32)
    counts = sparse.coo_array((count.astype(np.int32, copy=False), coordinates), shape=shape).tocsr()
    counts.eliminate_zeros()
    return counts


def count_tokens(sequence: np.ndarray, lengths: np.ndarray, n_words: int) -> sparse.csr_array:
    """The counts of documents whose word ids lie end to end in `sequence`."""
    check_size(len(lengths), n_words, len(sequence))
    doc = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    return sum_entries(doc, sequence, np.ones_like(sequence), (len(lengths), n_words))


def frequent_words(
    counts: sparse.csr_array, min_df: float, max_df: float, max_words: int | None
) -> np.ndarray:
    """The columns, in order, that pass the filters of `Corpus.prune`."""
    doc_frequency = np.bincount(counts.indices, minlength=counts.shape[1])
    return passing_words(doc_frequency, counts.sum(axis=0), counts.shape[0], min_df, max_df, max_words)


def passing_words(
    doc_frequency: np.ndarray,
    totals: np.ndarray,
    n_docs: int,
    min_df: float,
    max_df: float,
    max_words: int | None,
) -> np.ndarray:
    """The same, from each word's numbers of documents and of tokens."""
    if max_words is not None and not (isinstance(max_words, Integral) and max_words >= 1):
        raise ValueError(f"max_words must be a positive integer or None, not {max_words!r}")
    fewest, most = as_n_docs("min_df", min_df, n_docs), as_n_docs("max_df", max_df, n_docs)
    common_enough = doc_frequency >= fewest
    if not common_enough.any():
        raise ValueError(
            f"min_df={min_df} leaves no word: the commonest is in {doc_frequency.max(initial=0)} "
            f"of {n_docs} documents"
        )
    kept = np.flatnonzero(common_enough & (doc_frequency <= most))
    if not len(kept):
        raise ValueError(
            f"max_df={max_df} leaves no word: all that pass min_df={min_df} are in more than {most:g} "
            f"of {n_docs} documents"
        )
    return np.sort(kept[np.argsort(-totals[kept], kind="stable")[:max_words]])


def keeps_every_word(min_df: float, max_df: float, max_words: int | None) -> bool:
    """Whether the filters are the defaults. The types matter: 1 is one document, and 1.0 is all."""
    return (type(min_df), min_df, type(max_df), max_df, max_words) == (int, 1, float, 1.0, None)


def as_n_docs(name: str, threshold: Any, n_docs: int) -> float:
    if isinstance(threshold, Integral) and int(threshold) >= 0:
        return int(threshold)
    if isinstance(threshold, Real) and 0 <= float(threshold) <= 1:
        return round(float(threshold) * n_docs, 6)  # 0.07 * 100 is a little over 7.
    raise ValueError(f"{name} must be a number of documents or a share from 0.0 to 1.0, not {threshold!r}")


def _as_numbers(matrix: Any) -> np.ndarray:
    try:
        values = np.ma.filled(matrix.astype(float), np.nan) if np.ma.isMA(matrix) else np.asarray(matrix)
        # SciPy's sparse arrays take neither objects nor half precision.
        return values.astype(float) if values.dtype in (object, np.float16) else values
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"Counts must be numbers in rows of equal length: {error}. For (id, count) pairs, use "
            "Corpus.from_gensim"
        ) from None


def _frame_to_sparse(frame: pd.DataFrame) -> Any:
    for name, dtype in frame.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype):
            raise TypeError(f"Counts must be numbers, but column {name!r} holds {dtype}")
    if not any(isinstance(dtype, pd.SparseDtype) for dtype in frame.dtypes):
        return _as_numbers(frame.to_numpy(na_value=np.nan) if frame.isna().any(axis=None) else frame)
    rows, values = zip(*(_stored_entries(column) for _, column in frame.items()), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csc_array((np.concatenate(values), np.concatenate(rows), starts), shape=frame.shape)


def _stored_entries(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    values: Any = column.array
    if column.hasnans:  # Refused now, because a sparse frame that is filled with NaN would become dense.
        raise ValueError(f"Column {column.name!r} has NaN counts. If they mean zero, use .fillna(0)")
    if isinstance(values, pd.arrays.SparseArray) and values.fill_value is not pd.NA and not values.fill_value:
        return values.sp_index.indices, values.sp_values
    dense = column.to_numpy(dtype=float)
    return np.flatnonzero(dense), dense[dense != 0]
