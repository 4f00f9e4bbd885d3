"""The protocol by which a user adds a back end."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from inference.base import require_count
from inference.running import Method

if TYPE_CHECKING:
    from inference.backends import Posterior
    from inference.reading import Problem
    from inference.running import Sampler


@dataclass(frozen=True)
class Backend(Method):
    """Subclass it and write `sample`. An instance then goes wherever a method does.

    Options are the fields of a frozen dataclass, and results record them.

    Attributes:
        name: What tables call it. By default the class's name in lower case.
        is_markov: False for an approximation, whose chains are restarts and get no R-hat or ESS.
        draws: The most draws to store for each chain. More are thinned evenly.
    """

    is_markov: ClassVar[bool] = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" not in vars(cls):
            cls.name = cls.__name__.lower()

    def __post_init__(self) -> None:
        """A subclass may check its own options here."""

    @abstractmethod
    def sample(self, problem: Posterior, rng: np.random.Generator) -> Mapping[str, Any]:
        """One chain after its warm-up: for each site of `problem.shapes`, an array with the draws first.

        Chains run on threads, so keep no state on `self`, and take all random numbers from `rng`.
        """

    @property
    def n_draws(self) -> int:
        return getattr(self, "draws", 1000)

    def sampler(self, problem: Problem) -> Sampler:
        from inference.backends import CustomSampler

        require_count("draws", self.n_draws)
        return CustomSampler(problem, self)
