"""What the steps of a sweep share. All of it is traced by JAX, in float64 and on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp


class State(NamedTuple):
    """The continuous sites, and the hidden elements' values in int32.

    A table that is collapsed keeps its starting value here, which no step uses.
    """

    values: dict[str, Any]
    hidden: Any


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

    def init(self, state: State, turn: Turn) -> Any:
        """What it carries from sweep to sweep, as a tree of arrays. A snapshot holds it."""
        return ()

    @abstractmethod
    def step(self, state: State, own: Any, turn: Turn) -> tuple[State, Any]: ...

    def statistics(self, own: Any) -> dict[str, Any]:
        """What is traced of its last turn."""
        return {}
