"""The methods of inference, each with its own options. Importing them loads no back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

from inference.checks import require_between, require_count

if TYPE_CHECKING:
    from inference.chains import Sampler
    from inference.structure import Structure


class Method(ABC):
    name: ClassVar[str]
    draws: int

    @abstractmethod
    def sampler(self, structure: Structure) -> Sampler:
        """Derive this method's work from a structure."""


@dataclass(frozen=True)
class Gibbs(Method):
    """Collapsed Gibbs sampling (Griffiths and Steyvers 2004).

    The tables are integrated out and the hidden draws are sampled. A stored table is a draw from its
    conditional given them.

    Attributes:
        warmup: Sweeps before the first that counts.
        draws: Draws to store for each chain.
        thin: Sweeps for each stored draw. Traces and running means use every sweep.
    """

    name: ClassVar[str] = "gibbs"
    warmup: int = 500
    draws: int = 100
    thin: int = 10

    def __post_init__(self) -> None:
        require_count("warmup", self.warmup, least=0)
        require_count("draws", self.draws)
        require_count("thin", self.thin)

    def sampler(self, structure: Structure) -> Sampler:
        from inference.gibbs import GibbsSampler

        return GibbsSampler(structure, self)


@dataclass(frozen=True)
class SVI(Method):
    """Mean-field variational inference by minibatch natural gradients (Hoffman et al. 2013).

    Attributes:
        batch_size: Documents in a minibatch. `None` gives coordinate ascent (Blei et al. 2003), whose
            ELBO never falls; so does a size that covers all the data.
        max_epochs: The most passes over the data.
        tolerance: Stop once the ELBO gains less than this fraction of itself in an epoch.
        decay: With b batches in an epoch, step t has size (b + t) ** -decay.
        draws: Draws to store from each restart's approximation.
    """

    name: ClassVar[str] = "svi"
    batch_size: int | None = 1024
    max_epochs: int = 200
    tolerance: float = 1e-4
    decay: float = 0.6
    draws: int = 100

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            require_count("batch_size", self.batch_size)
        require_count("max_epochs", self.max_epochs)
        require_between("tolerance", self.tolerance, 0, 1, inclusive=True)
        require_between("decay", self.decay, 0.5, 1, inclusive=True)
        require_count("draws", self.draws)

    def sampler(self, structure: Structure) -> Sampler:
        from inference.svi import SVISampler

        return SVISampler(structure, self)


@dataclass(frozen=True)
class NUTS(Method):
    """NumPyro's No-U-Turn sampler on the tables, with the hidden draws summed out.

    Attributes:
        warmup: Iterations that adapt the step size and the mass matrix.
        draws: Draws to store for each chain.
        target_accept: The acceptance rate that the step size is adapted to.
        max_tree_depth: An iteration takes fewer than 2 ** max_tree_depth gradients.
    """

    name: ClassVar[str] = "nuts"
    warmup: int = 500
    draws: int = 500
    target_accept: float = 0.8
    max_tree_depth: int = 10

    def __post_init__(self) -> None:
        require_count("warmup", self.warmup, least=0)
        require_count("draws", self.draws)
        require_between("target_accept", self.target_accept, 0, 1)
        require_count("max_tree_depth", self.max_tree_depth, most=20)

    def sampler(self, structure: Structure) -> Sampler:
        from inference.nuts import NUTSSampler

        return NUTSSampler(structure, self)


METHODS: dict[str, type[Method]] = {method.name: method for method in (Gibbs, SVI, NUTS)}


def as_method(method: str | Method) -> Method:
    """A method, or the one of this name with its defaults."""
    if isinstance(method, Method):
        return method
    if isinstance(method, str) and method.lower() in METHODS:
        return METHODS[method.lower()]()
    raise ValueError(
        f"Unknown method {method!r}. Use one of {', '.join(map(repr, METHODS))}, "
        "or options such as Gibbs(warmup=1000)."
    )
