"""What simulations hold fixed: a program, and the shapes, gaps and covariates of its data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.reading import Problem


@dataclass(frozen=True)
class Design:
    problem: Problem
    fixed: str
    """What every simulation shares, in words."""
    is_made_up: bool
    """Whether the model chose it, for want of data."""
    coords: Mapping[str, Any] = field(default_factory=dict)
    dims: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """For the sites whose dimensions the model's fits rename."""


def repeated[T](values: Iterable[T], size: int, with_gaps: bool = False) -> list[T | None]:
    """A made-up column: the values in turn."""
    return list(islice(cycle([*values, *[None] * with_gaps]), size))
