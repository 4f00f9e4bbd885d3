"""Sequences that have been read, and their form in a file."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ppl_models.display.style import counted
from ppl_models.sequences.emissions import EMISSIONS, Emission, Symbols
from ppl_models.sequences.reading import Expected, laid_out
from ppl_models.sequences.timeline import Timeline
from ppl_models.values import decode_index, decode_value, encode_index, encode_value


@dataclass(frozen=True, eq=False)
class Sequences:
    """Their `values` are steps by columns, as `emission` holds them."""

    emission: Emission
    timeline: Timeline
    values: np.ndarray
    by: Any = None
    n_unknown: int = 0
    """Symbols that the emission lacks, which have become gaps."""

    def like(self, data: Any, by: Any = None) -> Sequences:
        """New data, read as these were."""
        if isinstance(data, Sequences):
            return data
        if by is None and isinstance(data, pd.DataFrame | pd.Series):
            by = self.by if self.by in (*pd.DataFrame(data).columns, *data.index.names) else None
        emission = self.emission
        expected = Expected(width=len(emission.columns))
        if isinstance(emission, Symbols):
            expected = Expected(True, all(isinstance(s, str) and len(s) == 1 for s in emission.symbols), 1)
        table, timeline = laid_out(data, expected, by, None)
        values, n_unknown = emission.values_of(table)
        if n_unknown and np.isnan(values).all():
            raise ValueError(
                f"None of these symbols, such as {table.iat[0, -1]!r}, is among the fit's, such as "
                f"{emission.coords['symbol'][:3].tolist()}."
            )
        return Sequences(emission, timeline, values, by, n_unknown)

    def cut(self, which: np.ndarray, lengths: np.ndarray | None = None) -> Sequences:
        """Some of the sequences, or the first steps of those."""
        whole = self.timeline
        part = Timeline(whole.lengths[which] if lengths is None else lengths, whole.sequence_index[which])
        steps = whole.starts[which][part.sequence] + part.position
        if whole.names is None and len(which) == 1:
            part = replace(part, names=None)
        if whole.labels is not None:
            part = replace(part, labels=whole.labels[steps if whole.rows is None else whole.rows[steps]])
        return replace(self, timeline=part, values=self.values[steps])

    def blank(self, timeline: Timeline) -> Sequences:
        """A design for the program to fill."""
        return Sequences(self.emission, timeline, np.zeros((len(timeline), self.values.shape[1])))

    def total(self, by_step: np.ndarray) -> np.ndarray:
        """For each sequence."""
        return np.bincount(self.timeline.sequence, by_step, len(self.timeline.lengths))

    @property
    def n_seen(self) -> np.ndarray:
        """The steps of each sequence that are not gaps."""
        return self.total(~np.isnan(self.values).all(axis=1)).astype(int)

    def describe(self) -> str:
        return f"{counted(len(self.timeline), 'step')} in {counted(len(self.timeline.lengths), 'sequence')}"

    def to_dataset(self, settings: dict[str, Any]) -> xr.Dataset:
        timeline = self.timeline
        record = {
            "settings": encode_value(settings),
            "by": encode_value(self.by),
            "kind": self.emission.name,
            "emission": {
                each.name: _encoded(getattr(self.emission, each.name)) for each in fields(self.emission)
            },
            "timeline": {"names": _encoded(timeline.names), "labels": _encoded(timeline.labels)},
        }
        variables: dict[str, Any] = {
            "record": json.dumps(record),
            "values": (("given_step", "given_column"), self.values),
            "lengths": ("given_sequence", timeline.lengths),
        }
        return xr.Dataset(
            variables | ({} if timeline.rows is None else {"rows": ("given_step", timeline.rows)})
        )

    @classmethod
    def from_dataset(cls, group: xr.Dataset) -> tuple[Sequences, dict[str, Any]]:
        """With the model's settings."""
        record = json.loads(group["record"].item())
        emission, labels = (
            {k: _decoded(v) for k, v in record[each].items()} for each in ("emission", "timeline")
        )
        timeline = Timeline(
            group["lengths"].values, **labels, rows=group["rows"].values if "rows" in group else None
        )
        read = cls(
            EMISSIONS[record["kind"]](**emission),
            timeline,
            group["values"].values,
            decode_value(record["by"]),
        )
        return read, decode_value(record["settings"])


def _encoded(value: Any) -> dict[str, Any]:
    try:
        return (
            {"index": encode_index(value)} if isinstance(value, pd.Index) else {"value": encode_value(value)}
        )
    except TypeError as error:
        raise TypeError(
            f"The fit cannot be saved, as {error}. Use text or numbers for symbols and labels."
        ) from None


def _decoded(encoded: dict[str, Any]) -> Any:
    return decode_index(encoded["index"]) if "index" in encoded else decode_value(encoded["value"])
