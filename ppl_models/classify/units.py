"""A column's cells as plain numbers, whatever holds them: numbers, times or durations."""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ppl_models.tables.states import GAPS

EPOCH, SECOND = pd.Timestamp(0, unit="s"), pd.Timedelta(1, "s")
_HOLDINGS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "time"),
    **dict.fromkeys(("timedelta64", "timedelta", "time"), "duration"),
}
_CLOCK = re.compile(r"(\d+ days? )?\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?")


@dataclass(frozen=True)
class Unit:
    """What a column measures: a "number", a "time" or a "duration". The last two are counted in seconds."""

    name: str = "number"
    format: str | None = None
    """How times are written, if they are text."""
    zoned: bool = False

    def numbers(self, column: pd.Series) -> np.ndarray:
        """Floats, with NaN for a gap."""
        try:
            values = self._convert(column).to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            if column.isna().all():
                return np.full(len(column), np.nan)
            zone = f" {'with' if self.zoned else 'without'} a time zone" * (self.name == "time")
            raise TypeError(
                f"The column {column.name!r} is modelled as {self.name}s{zone}, but holds other things."
            ) from None
        if (infinite := np.isinf(values)).any():
            raise ValueError(
                f"The column {column.name!r} is infinite in row {column.index[int(infinite.argmax())]!r}. "
                "Use NaN for a missing cell."
            )
        return values

    def points(self, numbers: np.ndarray) -> Any:
        """The inverse of `numbers`."""
        if self.name != "time":
            return self.spans(numbers)
        return pd.to_datetime(np.round(numbers * 1e6).astype(np.int64), unit="us", utc=self.zoned)

    def spans(self, numbers: np.ndarray) -> Any:
        """Differences of `numbers`, in the column's own terms."""
        if self.name == "number":
            return numbers
        return pd.to_timedelta(np.round(numbers * 1e6).astype(np.int64), unit="us")

    def _convert(self, column: pd.Series) -> pd.Series:
        if self.name == "number":
            if column.dtype.kind in "mMc":
                raise TypeError
            return column
        if _holding(column) not in (self.name, None):
            raise TypeError
        if self.name == "duration":
            return pd.to_timedelta(column if column.dtype.kind == "m" else _as_clock(column)) / SECOND
        times = _as_times(column, self.format)
        if (times.dt.tz is not None) != self.zoned:
            raise TypeError
        return (times - EPOCH.tz_localize("UTC" if self.zoned else None)) / SECOND


def unit_of(column: pd.Series) -> Unit | None:
    """The unit of a column that holds numbers, times or durations, and not text."""
    if column.dtype.kind == "c":
        raise TypeError(f"The column {column.name!r} holds complex numbers. Split it in two, or drop it.")
    name = _holding(column)
    return None if name is None else Unit(name, None, name == "time" and _is_zoned(column, None))


def written_unit(texts: pd.Series) -> Unit | None:
    """The unit of some distinct texts, if they are all dates in one format, or all readings of a clock."""
    texts = texts[~texts.isin(GAPS)]
    if not len(texts) or not isinstance(first := texts.iloc[0], str) or not re.search(r"\d", first):
        return None
    if all(isinstance(text, str) and _CLOCK.fullmatch(text) for text in texts):
        return Unit("duration")
    readings = {}
    for format in _date_formats(first.strip()):
        with suppress(TypeError, ValueError):
            readings[format] = _parsed(texts, format).rank().tolist()
    if not readings:
        return None
    format, order = next(iter(readings.items()))
    if any(other != order for other in readings.values()):
        raise ValueError(
            f"The dates of the column {texts.name!r}, such as {first!r}, could have the day or the month "
            "first. Convert it with pandas.to_datetime."
        )
    return Unit("time", format, _is_zoned(texts, format))


def _holding(column: pd.Series) -> str | None:
    return _HOLDINGS.get(pd.api.types.infer_dtype(column))


def _date_formats(text: str) -> list[str]:
    """Those with a year and a month, set apart from each other: a run of digits may be any code."""
    if text.isdigit():
        return []
    if re.fullmatch(r"\d\d?/\d\d?/\d\d", text):
        return ["%m/%d/%y", "%d/%m/%y"]
    with warnings.catch_warnings(action="ignore"):
        guesses = [guess_datetime_format(text, dayfirst) for dayfirst in (False, True)]
    formats = [each for each in guesses if each and "%Y" in each and re.search("%[mbB]", each)]
    if any(each.startswith("%Y-%m") for each in formats):
        return ["ISO8601"]
    # "May" is both a month's name and its abbreviation.
    return list(dict.fromkeys([*formats, *(each.replace("%B", "%b") for each in formats)]))


def _is_zoned(column: pd.Series, format: str | None) -> bool:
    return _as_times(column.dropna()[:1], format).dt.tz is not None


def _as_times(column: pd.Series, format: str | None) -> pd.Series:
    if _holding(column) == "period":
        return column.infer_objects().dt.to_timestamp()
    if column.dtype.kind == "M":
        return column
    try:
        return _parsed(column, format or "ISO8601")
    except ValueError:
        return _parsed(column, "ISO8601")


def _parsed(column: pd.Series, format: str) -> pd.Series:
    cells = column.astype(object).mask(column.isin(GAPS))
    # Offsets may differ from cell to cell, as they do across a change to summer time.
    zoned = pd.to_datetime(cells.dropna()[:1], format=format).dt.tz is not None
    return pd.to_datetime(cells, format=format, utc=zoned)


def _as_clock(column: pd.Series) -> pd.Series:
    """Text with hours, minutes and seconds."""
    texts = column.mask(column.isin(GAPS)).astype("str")
    return texts.mask(texts.str.count(":") == 1, texts + ":00")
