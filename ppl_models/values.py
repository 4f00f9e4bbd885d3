"""Python's and pandas' values and columns as JSON that gives them back as they were, with no pickle."""

import datetime as dt
from base64 import b64decode, b64encode
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

PLAIN = {type(None), bool, int, float, str}


def encode_value(value: Any) -> Any:
    """What JSON holds stays as it is, and the rest becomes `{tag: parts}`. Raises TypeError if it cannot."""
    if type(value) in PLAIN:
        return value
    if type(value) is list:
        return list(map(encode_value, value))
    for tag, (kind, take_apart, _) in KINDS.items():
        if isinstance(value, kind):
            return {tag: list(map(encode_value, take_apart(value)))}
    raise TypeError(f"a {type(value).__name__} has no stored form")


def decode_value(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return list(map(decode_value, encoded))
    if isinstance(encoded, dict):
        ((tag, parts),) = encoded.items()
        return KINDS[tag][2](*map(decode_value, parts))
    return encoded


def encode_column(column: pd.Series) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = encode_column(pd.Series(dtype.categories))
        return {"categories": categories, "ordered": dtype.ordered, "values": column.cat.codes.tolist()}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"zone": _zone_name(dtype.tz), "utc": encode_column(column.dt.tz_convert(None))}
    if isinstance(dtype, np.dtype) and dtype.kind in "mM":
        return {"dtype": str(dtype), "ticks": column.to_numpy().view(np.int64).tolist()}
    values = column.tolist()
    if not pd.api.types.is_object_dtype(dtype):
        values = [None if value is pd.NA else value for value in values]
    if isinstance(dtype, pd.ArrowDtype):
        pyarrow = import_module("pyarrow")
        schema = pyarrow.schema([("column", dtype.pyarrow_dtype)]).serialize().to_pybytes()
        return {"arrow": encode_value(schema), "objects": encode_value(values)}
    if isinstance(dtype, pd.SparseDtype):
        return {"dense": encode_column(pd.Series(np.asarray(column))), "fill": encode_value(dtype.fill_value)}
    pd.api.types.pandas_dtype(str(dtype))  # Raises TypeError for one that its name would not bring back.
    is_plain = set(map(type, values)) <= PLAIN
    return {"dtype": str(dtype)} | ({"values": values} if is_plain else {"objects": encode_value(values)})


def decode_column(encoded: dict[str, Any]) -> pd.Series:
    if "categories" in encoded:
        dtype = pd.CategoricalDtype(pd.Index(decode_column(encoded["categories"])), encoded["ordered"])
        return pd.Series(pd.Categorical.from_codes(encoded["values"], dtype=dtype))
    if "zone" in encoded:
        return decode_column(encoded["utc"]).dt.tz_localize("UTC").dt.tz_convert(encoded["zone"])
    if "ticks" in encoded:
        return pd.Series(np.array(encoded["ticks"], dtype=np.int64).view(encoded["dtype"]))
    if "dense" in encoded:
        dense = decode_column(encoded["dense"])
        return dense.astype(pd.SparseDtype(dense.dtype, decode_value(encoded["fill"])))
    values = decode_value(encoded["objects"]) if "objects" in encoded else encoded["values"]
    return pd.Series(values, dtype=_arrow_dtype(encoded["arrow"]) if "arrow" in encoded else encoded["dtype"])


def encode_index(index: pd.Index) -> dict[str, Any]:
    levels = [encode_column(pd.Series(index.get_level_values(level))) for level in range(index.nlevels)]
    return {"levels": levels, "names": encode_value(list(index.names))}


def decode_index(encoded: dict[str, Any]) -> pd.Index:
    levels, names = list(map(decode_column, encoded["levels"])), decode_value(encoded["names"])
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return pd.Index(levels[0], dtype=levels[0].dtype, name=names[0])


def _arrow_dtype(schema: Any) -> Any:
    """Where Arrow is not installed, the values are Python's."""
    if find_spec("pyarrow") is None:
        return object
    pyarrow = import_module("pyarrow")
    return pd.ArrowDtype(pyarrow.ipc.read_schema(pyarrow.py_buffer(decode_value(schema))).types[0])


def _zone_name(zone: Any) -> str | None:
    """The name that pandas knows a time zone by, whichever library made it."""
    if zone is None:
        return None
    if (offset := zone.utcoffset(None)) is not None:
        return str(dt.timezone(offset))
    name = str(zone).rpartition("zoneinfo/")[2].removesuffix("')")  # dateutil shows its file's path.
    try:
        pd.DatetimeTZDtype(tz=name)
    except (KeyError, ValueError):
        raise TypeError(f"the time zone {zone} has no name") from None
    return name


def _in_zone(utc: np.datetime64, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(zone)


def _array_parts(array: np.ndarray) -> tuple[Any, ...]:
    return array.dtype.str, array.shape, array.ravel().tolist() if array.dtype.hasobject else array.tobytes()


def _array(dtype: str, shape: tuple[int, ...], content: bytes | list[Any]) -> np.ndarray:
    flat = (
        np.frombuffer(content, dtype).copy() if isinstance(content, bytes) else np.fromiter(content, object)
    )
    return flat.reshape(shape)


def _as_text(value: Any) -> list[str]:
    return [str(value)]


KINDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = {
    # Each tag's class, what takes a value apart, and what puts it together. A subclass precedes its base.
    "NA": (type(pd.NA), lambda _: [], lambda: pd.NA),
    "NaT": (type(pd.NaT), lambda _: [], lambda: pd.NaT),
    "Timestamp": (pd.Timestamp, lambda time: [time.to_datetime64(), _zone_name(time.tz)], _in_zone),
    "Timedelta": (pd.Timedelta, lambda span: [span.to_timedelta64()], pd.Timedelta),
    "Period": (
        pd.Period,
        lambda period: [period.ordinal, period.freqstr],
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "Interval": (pd.Interval, lambda span: [span.left, span.right, span.closed], pd.Interval),
    "datetime": (dt.datetime, lambda time: [pd.Timestamp(time)], pd.Timestamp.to_pydatetime),
    "date": (dt.date, _as_text, dt.date.fromisoformat),
    "time": (dt.time, _as_text, dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda span: [span.days, span.seconds, span.microseconds], dt.timedelta),
    "str_": (np.str_, _as_text, np.str_),
    "scalar": (np.generic, lambda value: [np.asarray(value)], lambda array: array[()]),
    "array": (np.ndarray, _array_parts, _array),
    "Decimal": (Decimal, _as_text, Decimal),
    "Fraction": (Fraction, Fraction.as_integer_ratio, Fraction),
    "complex": (complex, lambda number: [number.real, number.imag], complex),
    "UUID": (UUID, _as_text, UUID),
    "Path": (PurePath, _as_text, Path),
    "bytes": (bytes, lambda data: [b64encode(data).decode()], b64decode),
    "range": (range, lambda steps: [steps.start, steps.stop, steps.step], range),
    "tuple": (tuple, list, lambda *parts: parts),
    "set": (set, lambda parts: sorted(parts, key=repr), lambda *parts: set(parts)),
    "frozenset": (frozenset, lambda parts: sorted(parts, key=repr), lambda *parts: frozenset(parts)),
    "dict": (dict, lambda pairs: map(list, pairs.items()), lambda *pairs: dict(pairs)),
}
