"""The methods of inference, each with its own options. Importing them loads no back end."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from inference.checks import require_between, require_choice, require_count

if TYPE_CHECKING:
    from inference.chains import Sampler
    from inference.problem import Problem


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
    "estimate": partial(require_choice, choices=("map", "ml")),
    "engine": partial(require_choice, choices=(None, "numpyro", "pyro")),
}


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

    def sampler(self, problem: Problem) -> Sampler:
        from inference.gibbs import GibbsSampler

        return GibbsSampler(problem.structure, self)


@dataclass(frozen=True)
class SVI(Method):
    """Mean-field variational inference by minibatch natural gradients (Hoffman et al. 2013).

    Attributes:
        batch_size: Documents, or rows, in a minibatch. `None` gives coordinate ascent (Blei et al. 2003),
            whose ELBO never falls; so does a size that covers all the data.
        max_epochs: The most passes over the data.
        tolerance: Stop once the ELBO changes by less than this fraction of itself in an epoch.
        decay: With b batches in an epoch, step t has size (b + t) ** -decay.
        draws: Draws to store from each restart's approximation.
        engine: "numpyro" or "pyro" runs that library's own SVI instead, with a diagonal Gaussian guide and
            no minibatches. NumPyro's is also what a program gets that is not tables and draws.
    """

    name: ClassVar[str] = "svi"
    batch_size: int | None = 1024
    max_epochs: int = 200
    tolerance: float = 1e-4
    decay: float = 0.6
    draws: int = 100
    engine: Literal["numpyro", "pyro"] | None = None

    def sampler(self, problem: Problem) -> Sampler:
        if self.engine is None and (problem.is_pyro or problem.has_structure):
            from inference.optimisers.mean_field import SVISampler

            return SVISampler(problem.structure, self)
        if self.batch_size not in (None, SVI.batch_size):
            raise ValueError(
                "NumPyro's and Pyro's SVI take all the data at each step, so leave batch_size out."
            )
        if problem.has_structure:
            from inference.optimisers.mean_field import refuse_learned_priors

            refuse_learned_priors(problem.structure)
        if self.engine == "pyro":
            return _pyro_engine("svi").PyroSVI(problem, self)
        from inference.engines.numpyro_svi import NumPyroSVI

        return NumPyroSVI(problem, self)


@dataclass(frozen=True)
class NUTS(Method):
    """The No-U-Turn sampler on the tables, with the hidden draws summed out.

    Attributes:
        warmup: Iterations that adapt the step size and the mass matrix.
        draws: Draws to store for each chain.
        target_accept: The acceptance rate that the step size is adapted to.
        max_tree_depth: An iteration takes fewer than 2 ** max_tree_depth gradients.
        engine: Whose sampler: "numpyro", as by default, or "pyro".
    """

    name: ClassVar[str] = "nuts"
    warmup: int = 500
    draws: int = 500
    target_accept: float = 0.8
    max_tree_depth: int = 10
    engine: Literal["numpyro", "pyro"] | None = None

    def sampler(self, problem: Problem) -> Sampler:
        if self.engine == "pyro":
            return _pyro_engine("nuts").PyroNUTS(problem, self)
        from inference.nuts import NUTSSampler

        return NUTSSampler(problem, self)


@dataclass(frozen=True)
class EM(Method):
    """Expectation-maximisation. Its result is one point for each restart.

    Attributes:
        estimate: "map" is the mode in the softmax basis, and "ml" ignores the tables' priors.
        tempered: Hold a tenth of the tokens out, stop early on them, and lower the power of the E-step's
            weights while that helps them (Hofmann 2001).
        max_epochs, tolerance: As for `SVI`. Tempering has its own rule, and needs no tolerance.
    """

    name: ClassVar[str] = "em"
    estimate: Literal["map", "ml"] = "map"
    tempered: bool = False
    max_epochs: int = 1000
    tolerance: float = 1e-6

    def sampler(self, problem: Problem) -> Sampler:
        from inference.optimisers.em import EMSampler

        return EMSampler(problem.structure, self)


@dataclass(frozen=True)
class VariationalEM(Method):
    """Mean field for each document's shares, and point estimates of the rest (Blei et al. 2003).

    The attributes are as for `EM` and `SVI`.
    """

    name: ClassVar[str] = "variational_em"
    estimate: Literal["map", "ml"] = "ml"
    max_epochs: int = 200
    tolerance: float = 1e-4
    draws: int = 100

    def sampler(self, problem: Problem) -> Sampler:
        from inference.optimisers.mean_field import VariationalEMSampler

        return VariationalEMSampler(problem.structure, self)


@dataclass(frozen=True)
class CVB0(Method):
    """Collapsed variational Bayes to order zero (Asuncion et al. 2009). The attributes are as for `SVI`."""

    name: ClassVar[str] = "cvb0"
    max_epochs: int = 500
    tolerance: float = 2e-5
    draws: int = 100

    def sampler(self, problem: Problem) -> Sampler:
        from inference.optimisers.cvb0 import CVB0Sampler

        return CVB0Sampler(problem.structure, self)


@dataclass(frozen=True)
class Laplace(Method):
    """A Gaussian at the mode in the softmax basis, for up to 3,000 parameters."""

    name: ClassVar[str] = "laplace"
    draws: int = 500

    def sampler(self, problem: Problem) -> Sampler:
        from inference.optimisers.laplace import LaplaceSampler

        return LaplaceSampler(problem.structure, self)


@dataclass(frozen=True)
class Exact(Method):
    """Independent draws from the closed form where all is observed, or by enumeration where little is not."""

    name: ClassVar[str] = "exact"
    draws: int = 500

    def sampler(self, problem: Problem) -> Sampler:
        from inference.exact import ExactSampler

        return ExactSampler(problem.structure, self)


METHODS: dict[str, type[Method]] = {
    method.name: method for method in (Gibbs, SVI, NUTS, EM, VariationalEM, CVB0, Laplace, Exact)
}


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


def _pyro_engine(name: str) -> Any:
    if find_spec("pyro") is None:
        raise ImportError(
            'engine="pyro" needs Pyro and torch. In the project\'s folder, run: pip install ".[pyro]"'
        )
    return import_module(f"inference.engines.pyro_{name}")
