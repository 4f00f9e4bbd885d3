"""Users' programs, and a sampler that can be made wrong."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import numpyro
from numpyro import distributions as dist

import ppl_models as zoo
from inference.reading.problem import Problem


def coin(ppl, flips, weight=1.0):
    chance = ppl.sample("chance", ppl.distributions.Beta(weight, weight))
    with ppl.plate("flip", len(flips)):
        ppl.sample("heads", ppl.distributions.Bernoulli(chance), obs=flips)


def regression(x, y):
    slope = numpyro.sample("slope", dist.Normal(0.0, 1.0))
    numpyro.sample("y", dist.Normal(slope * x, 0.5), obs=y)


def bags(ppl, counts, total):
    shares = ppl.sample("shares", ppl.distributions.Dirichlet(np.ones(counts.shape[1])))
    with ppl.plate("bag", len(counts)):
        ppl.sample("counts", ppl.distributions.Multinomial(total, shares), obs=counts)


@dataclass(frozen=True)
class Misled(zoo.Exact):
    """The exact posterior of a coin, given other flips than those that were seen."""

    name: ClassVar[str] = "misled"

    def sampler(self, problem):
        return super().sampler(Problem(coin, {"flips": self.misread(problem.data["flips"])}))


def misled(misread):
    return type("Misled", (Misled,), {"misread": staticmethod(misread)})(draws=50)
