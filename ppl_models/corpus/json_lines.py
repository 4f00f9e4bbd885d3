"""JSON Lines as a table: an object on each line, with a column for each field."""

import json
from collections.abc import Hashable
from types import NoneType
from typing import Any

import pandas as pd

from ppl_models.corpus.counts import MAX_DOCS
from ppl_models.corpus.frames import find_text_column
from ppl_models.corpus.lines import TextFile
from ppl_models.tables.delimited import MOST_CELLS, MOST_COLUMNS
from ppl_models.text_files import MAX_NESTING, composed


def read_json_lines(file: TextFile, text: Hashable, usual: Hashable) -> tuple[pd.DataFrame, Hashable]:
    """The table, and its column of texts. A text that is null is empty."""
    file.require_at_most(MAX_DOCS, "documents")
    n_records = sum(1 for _ in file.lines())
    records: dict[int, dict[str, Any]] = {}
    fields: dict[str, Any] = {}
    for number, line in file.lines():
        records[number] = record = _parse(file, number, line)
        fields |= record
        # A small file makes a huge table if it never repeats a field.
        if len(fields) > MOST_COLUMNS or n_records * len(fields) > MOST_CELLS:
            raise file.error(
                number,
                f"{len(fields):,} fields in {n_records:,} objects pass the limit of {MOST_COLUMNS:,} columns "
                f"or {MOST_CELLS:,} cells",
            )
    table = pd.DataFrame({name: _typed([each.get(name) for each in records.values()]) for name in fields})
    column: Any = find_text_column(table, text, usual, f"{file.path}: ")
    for number, record in records.items():
        if column not in record:
            raise file.error(number, f"the object has no {column!r}")
        if not isinstance(record[column], str | None):
            raise file.error(number, f"{column!r} must be a string, not {json.dumps(record[column])[:40]}")
    table[column] = table[column].fillna("")
    for name in table.columns.drop(column):
        if pd.api.types.is_string_dtype(table[name].dtype):
            table[name] = pd.Series(map(_tidy, table[name]), dtype=table[name].dtype)
    return table, column


def _tidy(value: Any) -> Any:
    """Labels as a CSV file gives them, so that an author is not two because of a space or an accent."""
    if isinstance(value, list):
        return list(map(_tidy, value))
    return composed(value.strip()) if isinstance(value, str) else value


def _typed(values: list[Any]) -> pd.Series:
    """JSON values in their natural dtype, unless that would round an integer."""
    kinds = set(map(type, values))
    largest = max((abs(value) for value in values if isinstance(value, int)), default=0)
    if kinds == {int, NoneType} and largest < 2**63:
        return pd.Series(values, dtype="Int64")
    return pd.Series(values, dtype=None if largest < (2**63 if kinds == {int} else 2**53) else object)


def _parse(file: TextFile, number: int, line: str) -> dict[str, Any]:
    too_deep = f"brackets are nested past the limit of {MAX_NESTING} levels"
    advice = "JSON Lines has a whole object on each line. For other JSON, use pandas.read_json and from_texts"
    try:
        record = json.loads(line, strict=False)
    except RecursionError:
        raise file.error(number, too_deep) from None
    except ValueError as error:
        raise file.error(
            number, f"bad JSON ({getattr(error, 'msg', 'a number is too long')}). {advice}"
        ) from None
    if isinstance(record, str):
        return {"text": record}
    if not isinstance(record, dict):
        raise file.error(number, f"expected an object, not {line[:40]!r}. {advice}")
    level: list[Any] = [record]
    for _ in range(MAX_NESTING):
        inside = (value for each in level for value in (each.values() if isinstance(each, dict) else each))
        if not (level := [value for value in inside if isinstance(value, dict | list)]):
            return record
    raise file.error(number, too_deep)
