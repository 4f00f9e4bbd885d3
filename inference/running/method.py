"""What every method of inference is: checked options, and a way to derive a sampler from a problem."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from inference.base.checks import require_between, require_choice, require_count

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler

IF_CHANGED = {"if_changed": True}
"""Marks an option that results record only if it is not its default, so that runs saved without it match."""


@dataclass(frozen=True)
class Method(ABC):
    name: ClassVar[str]

    def __post_init__(self) -> None:
        for option in fields(self):
            CHECKS[option.name](option.name, getattr(self, option.name))

    @property
    def n_draws(self) -> int:
        """How many draws each chain offers. A point estimate is one."""
        return getattr(self, "draws", 1)

    @abstractmethod
    def sampler(self, problem: Problem) -> Sampler:
        """Derive this method's work from a program."""


def _require_names(name: str, value: Any) -> None:
    if not isinstance(value, Collection) or not all(isinstance(each, str) for each in value):
        raise TypeError(f"{name} must be the names of sites, such as ['topic_words'], not {value!r}.")


MOST_DRAWS = 10**7

CHECKS: dict[str, Callable[[str, Any], None]] = {
    "warmup": partial(require_count, least=0),
    "draws": partial(require_count, most=MOST_DRAWS),
    "thin": require_count,
    "batch_size": lambda name, value: None if value is None else require_count(name, value),
    "max_epochs": require_count,
    "tolerance": partial(require_between, low=0, high=1, inclusive=True),
    "decay": partial(require_between, low=0.5, high=1, inclusive=True),
    "target_accept": partial(require_between, low=0, high=1),
    "max_tree_depth": partial(require_count, most=20),
    "tempered": partial(require_choice, choices=(False, True)),
    "cross_modes": partial(require_choice, choices=(False, True)),
    "estimate": partial(require_choice, choices=("map", "ml")),
    "uncollapsed": _require_names,
    "engine": partial(require_choice, choices=(None, "numpyro", "pyro")),
}
