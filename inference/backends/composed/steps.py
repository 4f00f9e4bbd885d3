"""What the steps of a sweep share. All of it is traced by JAX, in float64 and on the CPU."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from inference.base.keys import key_of


class State(NamedTuple):
    """The continuous sites, and the hidden elements' values in int32.

    A table that is collapsed keeps its starting value here, which no step uses.
    """

    values: dict[str, Any]
    hidden: Any
    tally: Any = None
    """The `Tally` of the hidden values, once their steps are done."""
    counted: tuple[Any, ...] = ()
    """Its `counts` and `cells`, if a step already has some."""
    seed: Any = None
    """For the auxiliary variables that the present step's density may draw."""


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
        return key_of(self.seed)


class Account(NamedTuple):
    """What `explain` says of a step."""

    sites: tuple[str, ...]
    step: str
    why: str


class Step(ABC):
    """An update of some sites that leaves their posterior given the others as it is."""

    account: Account
    notes: tuple[str, ...] = ()
    """Further sentences for `explain`."""
    start_spread = float("inf")
    """How far from zero, at most, it wants the unconstrained values of a chain to start."""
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
