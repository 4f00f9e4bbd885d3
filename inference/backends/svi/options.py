"""The options of `SVI`. Importing them loads no back end."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from inference.backends.engines.availability import require_pyro
from inference.backends.optimising.budget import Budget
from inference.running.method import Method

if TYPE_CHECKING:
    from inference.reading.problem import Problem
    from inference.running.chains import Sampler


@dataclass(frozen=True)
class SVI(Method):
    """Mean-field variational inference by minibatch natural gradients (Hoffman et al. 2013).

    A program that is not tables and draws gets coordinate ascent, with a Gaussian for the rest.
    It takes no `batch_size` or `decay`.

    Attributes:
        batch_size: Documents, or rows, in a minibatch. `None` gives coordinate ascent (Blei et al. 2003),
            whose ELBO never falls; so does a size that covers all the data.
        max_epochs: The most passes over the data.
        tolerance: Stop once the ELBO changes by less than this fraction of itself in an epoch.
        decay: With b batches in an epoch, step t has size (b + t) ** -decay.
        draws: Draws to store from each restart's approximation.
        engine: "numpyro" or "pyro" runs that library's own SVI instead, with a diagonal Gaussian guide and
            no minibatches.
    """

    name: ClassVar[str] = "svi"
    batch_size: int | None = 1024
    max_epochs: int = 200
    tolerance: float = 1e-4
    decay: float = 0.6
    draws: int = 100
    engine: Literal["numpyro", "pyro"] | None = None

    def sampler(self, problem: Problem) -> Sampler:
        budget = Budget(self.max_epochs, self.tolerance, self.n_draws)
        if self.engine is None:
            return self._derived(problem, budget)
        if self.batch_size not in (None, SVI.batch_size):
            raise ValueError(
                "NumPyro's and Pyro's SVI take all the data at each step, so leave batch_size out."
            )
        from inference.summing.tokens import TokenPattern

        if problem.has_structure and (pattern := TokenPattern.find(problem.structure)):
            advice = "leave `engine` out, or use Gibbs"
            pattern.refuse_learned("a Gaussian guide", advice, pattern.shares, pattern.topics)
        if self.engine == "pyro":
            require_pyro()
            from inference.backends.engines.pyro_svi import PyroSVI

            return PyroSVI(problem, budget, self.decay)
        from inference.backends.engines.numpyro_svi import NumPyroSVI

        return NumPyroSVI(problem, budget, self.decay)

    def _derived(self, problem: Problem, budget: Budget) -> Sampler:
        has_tables = problem.has_structure and not problem.structure.has_chain
        is_whole = self.batch_size in (None, SVI.batch_size) and self.decay == SVI.decay
        if is_whole and (not problem.has_structure or problem.structure.has_regression):
            from inference.backends.svi.topics.sampler import TopicSVI

            if sampler := TopicSVI.find(problem, budget):
                return sampler
        if has_tables:
            from inference.backends.svi.sampler import SVISampler
            from inference.structure.graph import UnsupportedProgram

            with suppress(UnsupportedProgram):  # Its hidden draws do not nest.
                return SVISampler(problem.structure, budget, self.batch_size, self.decay)
        if not is_whole:
            raise ValueError(
                "Only a program of nested tables and draws has minibatches. On this one SVI takes whole "
                "steps on all the data, so leave batch_size and decay out."
            )
        from inference.backends.optimising.graph.sampler import GraphSampler

        return GraphSampler(problem, budget, "elbo")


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
        from inference.backends.svi.sampler import VariationalEMSampler

        budget = Budget(self.max_epochs, self.tolerance, self.n_draws)
        return VariationalEMSampler(problem.structure, budget, with_prior=self.estimate == "map")
