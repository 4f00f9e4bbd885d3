"""What follows some sequences, and new ones, under a fit's draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_room
from inference.prediction import simulator
from inference.reading import Problem
from inference.structure import Arrays
from ppl_models.sequences.decoding import Decoder
from ppl_models.sequences.emissions import Emission, Symbols
from ppl_models.sequences.sequences import Sequences
from ppl_models.sequences.timeline import Timeline


class SimulatedSequences(NamedTuple):
    """Observations that `fit` takes, and the states behind them."""

    observations: pd.DataFrame
    states: pd.Series


@dataclass(frozen=True, eq=False)
class Forecast:
    """The steps after each sequence. It allows for the uncertainty of the tables and of the last state.

    Attributes:
        states: Steps by states: their probabilities.
        observations: Steps by symbols: their probabilities. For numbers, each column's `mean` and the
            `lower` and `upper` ends of its predictive interval.
        paths: Whole futures, for any other question: `state` and `observation`, by path and step.
    """

    states: pd.DataFrame
    observations: pd.DataFrame
    paths: xr.Dataset

    def __repr__(self) -> str:
        return f"States:\n{self.states.round(3)}\n\nObservations:\n{self.observations.round(3)}"


def forecast(
    decoder: Decoder,
    problem_of: Callable[[Sequences], Problem],
    draws: Sequence[Arrays],
    steps: int,
    n_paths: int,
    tails: list[float],
    rng: np.random.Generator,
) -> Forecast:
    sequences, emission = decoder.sequences, decoder.sequences.emission
    n_sequences, n_states = len(sequences.timeline.lengths), len(draws[0]["initial"])
    repeats, name = -(-n_paths // len(draws)), emission.tables[0]
    widest = max(n_paths * sequences.values.shape[1], *draws[0][name].shape)
    require_room("Sequences times steps and paths", n_sequences, steps, widest, advice="Ask for fewer.")
    ahead = sequences.timeline.ahead(steps)
    emit = simulator(problem_of(sequences.blank(Timeline(np.full(repeats * n_sequences, steps)))), ["y"])
    shares, means, z, y = np.zeros(1), np.zeros(1), [], []
    for values in draws:
        first = decoder.next_states(values)
        own = _marginals(first, values["transitions"], steps)
        shares, means = shares + own, means + own @ emission.in_units(name, values.__getitem__)
        z.append(_paths(np.tile(first, (repeats, 1)), values["transitions"], steps, rng))
        y.append(emit(rng, values | {"z": z[-1]})["y"])
    states = np.concatenate(z).reshape(-1, len(ahead))[:n_paths]
    drawn = emission.table_of(np.concatenate(y)[: states.size]).to_numpy().reshape(*states.shape, -1)
    paths = xr.Dataset(
        {"state": (("path", "step"), states), "observation": (("path", "step", "column"), drawn)},
        {"column": emission.columns.to_flat_index().rename("column")},
    )
    return Forecast(
        pd.DataFrame(shares / len(draws), ahead.index, pd.RangeIndex(n_states, name="state")),
        _observations(emission, means / len(draws), drawn, tails).set_axis(ahead.index),
        paths.squeeze("column", drop=True) if len(emission.columns) == 1 else paths,
    )


def _marginals(first: np.ndarray, transitions: np.ndarray, steps: int) -> np.ndarray:
    found = [first]
    while len(found) < steps:
        found.append(found[-1] @ transitions)
    # Stored draws are rounded, and their powers would drift from one.
    every = np.stack(found, axis=1).reshape(-1, len(transitions))
    return every / every.sum(axis=1, keepdims=True)


def _paths(first: np.ndarray, transitions: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
    states, weights = np.empty((len(first), steps), int), first
    for step in range(steps):
        states[:, step] = np.argmax(weights / rng.exponential(size=weights.shape), axis=1)
        weights = transitions[states[:, step]]
    return states.ravel()


def _observations(
    emission: Emission, means: np.ndarray, drawn: np.ndarray, tails: list[float]
) -> pd.DataFrame:
    if isinstance(emission, Symbols):
        return pd.DataFrame(means, columns=emission.symbols)
    figures = np.stack([means, *np.quantile(drawn, tails, axis=0, method="inverted_cdf")], axis=-1)
    names = pd.Index(["mean", "lower", "upper"])
    columns = pd.MultiIndex.from_product([emission.columns.to_flat_index(), names])
    return pd.DataFrame(figures.reshape(len(means), -1), columns=columns if len(columns) > 3 else names)
