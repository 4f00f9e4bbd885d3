"""What the steps of a sweep share. All of it is traced by JAX, in float64 and on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np


class State(NamedTuple):
    """The continuous sites, and the hidden elements' values in int32.

    A table that is collapsed keeps its starting value here, which no step uses.
    """

    values: dict[str, Any]
    hidden: Any
    tally: Any = None
    """The `Tally` of the hidden values, once their steps are done."""


class Turn(NamedTuple):
    """One step's turn in one sweep.

    Attributes:
        seed: A uint64 that is this turn's alone.
        sweep: Its number, from 0.
        warmup: How many sweeps the warm-up has. From then on every step must be exact, and adapt nothing.
    """

    seed: Any
    sweep: Any
    warmup: int

    @property
    def key(self) -> Any:
        return jax.random.wrap_key_data(jax.lax.bitcast_convert_type(self.seed, jnp.uint32))


class Account(NamedTuple):
    """What `explain` says of a step."""

    sites: tuple[str, ...]
    step: str
    why: str


class Step(ABC):
    """An update of some sites that leaves their posterior given the others as it is."""

    account: Account
    work = 0
    """About how many numbers a turn takes, beyond one pass over the density."""

    def init(self, state: State, turn: Turn) -> Any:
        """What it carries from sweep to sweep, as a tree of arrays. A snapshot holds it."""
        return ()

    @abstractmethod
    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]: ...

    def statistics(self, own: Any) -> dict[str, Any]:
        """What is traced of its last turn."""
        return {}


def spawned(seed: Any, number: Any) -> Any:
    """A seed from a seed and a number, by SplitMix64's mixer. Either library's arrays will do."""
    number = np.array(number, np.uint64) if isinstance(number, int) else number.astype(np.uint64)
    bits = seed + number * np.array(0x9E3779B97F4A7C15, np.uint64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
