"""Sequences as users hold them, read into one table with a row for each step. Nothing doubtful is guessed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ppl_models.corpus import Corpus
from ppl_models.sequences.timeline import Timeline

ARRAYS = np.ndarray, pd.Series, pd.DataFrame, pd.Index, pd.api.extensions.ExtensionArray
NESTED = (list, tuple, range, *ARRAYS)
LONGEST_VECTOR = 9
"""Many plain lists of numbers, all as short as this, may be the rows of one sequence."""
MOST_DISTINCT_TEXTS = 0.9


class Expected(NamedTuple):
    """What the model or the fit knows of a step, which settles what a nested list or an array means."""

    symbols: bool = False
    letters: bool = False
    width: int | None = None


def laid_out(data: Any, expected: Expected, by: Any, columns: Any) -> tuple[pd.DataFrame, Timeline]:
    if isinstance(data, Corpus):
        raise TypeError("A Corpus keeps counts, and not the order of words. Give a list of lists of tokens.")
    data = _as_known(data)
    if by is None and isinstance(index := getattr(data, "index", None), pd.MultiIndex):
        by = index.names[0]
        if by != "sequence":
            raise ValueError(
                f"The index has the levels {list(index.names)}. Name the one that tells sequences apart with "
                "by=, or give one sequence a plain index."
            )
    if by is not None:
        table, timeline = _long_form(data, by)
    elif (parts := _parts(data, expected)) is None:
        table = _table_of(data, expected)
        has_index = isinstance(data, pd.Series | pd.DataFrame)
        timeline = Timeline(np.array([len(table)]), labels=data.index if has_index else None)
    else:
        table, timeline = _joined(*parts, expected)
    if not table.size:
        raise ValueError("The sequences have no step.")
    _require_in_order(timeline)
    return _chosen(table, columns), timeline


def _as_known(data: Any) -> Any:
    if isinstance(data, (str, Mapping, *NESTED)):
        return data
    if hasattr(data, "__array__") and np.ndim(data):
        return np.asarray(data)
    if isinstance(data, Sequence | Iterator):
        return list(data)
    raise TypeError(
        f"Expected a sequence, such as a list, a Series or a DataFrame, or a list of them, not {data!r:.60}."
    )


def _long_form(data: Any, by: Any) -> tuple[pd.DataFrame, Timeline]:
    if not isinstance(data, pd.DataFrame | pd.Series):
        raise TypeError(f"by names a column of a DataFrame, and the data are a {type(data).__name__}.")
    table = pd.DataFrame(data)
    known = [*table.columns, *filter(None, table.index.names)]
    if isinstance(by, ARRAYS) or by not in known:
        raise ValueError(f"by must be one of the columns {known}, not {by!r}.")
    codes, names = pd.factorize(table[by] if by in table.columns else table.index.get_level_values(by))
    if (codes < 0).any():
        raise ValueError(
            f"{by!r} is missing in row {table.index[int(codes.argmin())]!r}, so it is in no sequence."
        )
    table = table.drop(columns=[by], errors="ignore")
    rows = np.argsort(codes, kind="stable") if (np.diff(codes) < 0).any() else None
    timeline = Timeline(np.bincount(codes), _flat(names, by), table.index, rows)
    return table if rows is None else table.iloc[rows], timeline


def _parts(data: Any, expected: Expected) -> tuple[list[Any], pd.Index] | None:
    """The sequences and their names, or None if the data are one sequence."""
    if isinstance(data, Mapping):
        return list(data.values()), _flat(list(data), "sequence")
    if isinstance(data, str | pd.DataFrame) or not len(data) or not _holds_sequences(data, expected):
        return None
    if isinstance(data, pd.Series) and data.index.is_unique:
        return list(data), _flat(data.index, data.index.name or "sequence")
    return list(data), pd.RangeIndex(len(data), name="sequence")


def _flat(names: Any, name: Any) -> pd.Index:
    return pd.Index(list(names), name=name, tupleize_cols=False)


def _holds_sequences(data: Any, expected: Expected) -> bool:
    if isinstance(data, np.ndarray) and data.ndim > 1:
        n_rows, width = data.shape[:2]
        if data.ndim > 2 or width == 1:
            return data.ndim > 2
        if expected.symbols or expected.width == 1 or data.dtype.kind in "US":
            return True
        if expected.width is None and width > n_rows:
            raise ValueError(
                f"An array of {n_rows:,} by {width:,} could be {n_rows:,} sequences, or one with {width:,} "
                "columns. Give list(array) for the first, or pandas.DataFrame(array) for the second."
            )
        return False
    if getattr(data, "dtype", np.dtype(object)).kind not in "OU":
        return False
    kinds = set(map(type, data))
    if all(issubclass(kind, str) for kind in kinds):
        return expected.letters and max(map(len, data)) > 1
    # Among other values, or in a Series, a tuple is a symbol.
    nested = [kind for kind in kinds if issubclass(kind, NESTED)]
    if all(issubclass(kind, tuple) for kind in nested) and (
        len(nested) < len(kinds) or isinstance(data, pd.Series)
    ):
        return False
    return not (kinds <= {list, tuple} and _are_vectors(data, expected))


def _are_vectors(lists: Any, expected: Expected) -> bool:
    widths, first = set(map(len, lists)), next(iter(lists))
    if expected.symbols or len(widths) > 1 or not all(x is None or isinstance(x, Real) for x in first):
        return False
    if expected.width is not None:
        return expected.width > 1
    if len(first) < len(lists) and 0 < len(first) <= LONGEST_VECTOR:
        raise ValueError(
            f"{len(lists):,} lists of {len(first)} numbers could be sequences, or the steps of one. "
            "Give a list of arrays for the first, or numpy.array(lists) for the second."
        )
    return False


def _table_of(part: Any, expected: Expected) -> pd.DataFrame:
    """One sequence. Columns that the user did not name are numbered."""
    if isinstance(part, pd.DataFrame | pd.Series):
        return pd.DataFrame(part)
    if isinstance(part, str):
        return pd.DataFrame({0: pd.Categorical(np.fromiter(part, object, len(part)))})
    if isinstance(part, np.ndarray):
        if part.ndim > 2:
            raise ValueError(f"A sequence is steps by columns, and this one has the shape {part.shape}.")
        return pd.DataFrame(part, copy=False)
    if isinstance(part, ARRAYS):
        return pd.DataFrame({0: part})
    is_row = (list, np.ndarray) if expected.symbols else NESTED
    if len(part) and isinstance(part[0], is_row) and not isinstance(next(iter(part[0]), 0), str):
        if len({len(row) if isinstance(row, NESTED) else -1 for row in part}) > 1:
            raise ValueError("The steps of a sequence must all have the same number of columns.")
        return pd.DataFrame(list(map(list, part)))
    return pd.DataFrame({0: pd.Series(np.fromiter(part, object, len(part)), dtype=object)})


def _joined(parts: list[Any], names: pd.Index, expected: Expected) -> tuple[pd.DataFrame, Timeline]:
    for name, part in zip(names, parts, strict=True):
        if not isinstance(part, (str, *NESTED)):
            raise TypeError(f"Sequence {name!r} is {part!r:.40}, and not a list, an array or a string.")
    timeline, filled = Timeline(np.array(list(map(len, parts)), int), names), [p for p in parts if len(p)]
    if all(isinstance(part, str | list | tuple | range) for part in filled):
        return _table_of(list(chain.from_iterable(filled)), expected), timeline
    is_numeric = all(isinstance(part, np.ndarray) and part.dtype.kind in "biuf" for part in filled)
    if is_numeric and len({part.shape[1:] for part in filled}) == 1:
        return _table_of(np.concatenate(filled), expected), timeline
    tables = [_table_of(part, expected) for part in filled]
    if all(table.shape[1] == 1 for table in tables):
        # Series are often named after their sequences.
        shared = tables[0].columns if len({table.columns[0] for table in tables}) == 1 else [0]
        tables = [table.set_axis(shared, axis=1) for table in tables]
    for table in tables:
        if set(table.columns) != set(tables[0].columns):
            raise ValueError(
                f"One sequence has the columns {tables[0].columns.tolist()}, and another "
                f"{table.columns.tolist()}."
            )
    whole = pd.concat(tables)
    if not all(isinstance(part, pd.Series | pd.DataFrame) for part in filled):
        return whole, timeline
    own = [whole.index.get_level_values(level) for level in range(whole.index.nlevels)]
    labels = pd.MultiIndex.from_arrays(
        [names[timeline.sequence], *own], names=[names.name, *(each.name or "step" for each in own)]
    )
    return whole, Timeline(timeline.lengths, names, labels)


def _require_in_order(timeline: Timeline) -> None:
    if timeline.labels is None:
        return
    times: Any = timeline.labels.get_level_values(-1)
    if times.dtype.kind == "M" or isinstance(times.dtype, pd.PeriodDtype):
        times = times if timeline.rows is None else times[timeline.rows]
        if (back := np.flatnonzero((times[1:] < times[:-1]) & ~timeline.is_first[1:])).size:
            raise ValueError(
                f"The index goes back in time, from {times[back[0]]} to {times[back[0] + 1]}. Sort the rows, "
                "or say with by= which column tells the sequences apart."
            )


def _chosen(table: pd.DataFrame, columns: Any) -> pd.DataFrame:
    if not table.columns.is_unique:
        raise ValueError(f"Two columns are called {table.columns[table.columns.duplicated()][0]!r}.")
    if columns is None:
        return table
    names = list(columns) if isinstance(columns, list | pd.Index | np.ndarray) else [columns]
    if not names or len(set(names)) < len(names) or any(name not in table.columns for name in names):
        raise ValueError(f"columns must be some of {table.columns.tolist()}, not {names}.")
    return table[names]


def require_observations(table: pd.DataFrame, timeline: Timeline) -> None:
    """A column that counts the steps, or names the sequences, is not something that a state emits."""
    within = ~timeline.is_first[1:]
    if table.shape[1] == 1 or within.sum() < LONGEST_VECTOR or isinstance(table.columns, pd.RangeIndex):
        return
    for name, column in table.items():
        if column.dtype.kind not in "iuf":
            continue
        values = column.to_numpy(float, na_value=np.nan)
        changes = np.diff(values)[within]
        is_whole = bool((values == np.floor(values)).all())
        if (changes > 0).all() and (is_whole or np.allclose(changes, changes[0])):
            remedy = "a clock. Make it the index"
        elif is_whole and 0 < np.count_nonzero(changes) == len(np.unique(values)) - 1 < len(changes) / 2:
            remedy = f"the names of sequences. Give by={name!r}"
        else:
            continue
        raise ValueError(f"The column {name!r} looks like {remedy}, or list what is observed in columns=.")


def require_words(column: pd.Series, symbols: pd.Index) -> None:
    """Texts that never repeat are more likely whole sequences, such as reads of DNA, than symbols."""
    texts = [each for each in symbols if isinstance(each, str)]
    if texts and any(isinstance(each, float) for each in symbols):
        raise ValueError(
            f"The numbers have text among them, such as {texts[0]!r}. Write NaN for a gap, or give "
            "emission='categorical' if they are all symbols."
        )
    are_texts = len(texts) == len(symbols) and max(map(len, texts)) > 1
    if are_texts and len(symbols) > max(1, MOST_DISTINCT_TEXTS * column.count()):
        raise ValueError(
            f"Hardly any of these {len(column):,} texts repeats. If each is a sequence, give list(text) for "
            "its letters or text.split() for its words. If each is a symbol, give emission='categorical'."
        )
