"""Back ends and programs whose answers are known."""

from dataclasses import dataclass

import numpy as np

import ppl_models as zoo

FLIPS = {"flips": np.array([1, 1, 0, 1, 1, 0, 1, 1, 0, 1] * 4)}
QUICK = zoo.Gibbs(warmup=30, draws=50, thin=1)


def coin(ppl, flips):
    bias = ppl.sample("bias", ppl.distributions.Beta(1.0, 1.0))
    with ppl.plate("flip", len(flips)):
        ppl.sample("seen", ppl.distributions.Bernoulli(bias), obs=flips)


def line(ppl, x, y, n):
    slope = ppl.sample("slope", ppl.distributions.Normal(0.0, 1.0))
    with ppl.plate("point", n):
        ppl.sample("y", ppl.distributions.Normal(slope * x, 1.0), obs=y)


@dataclass(frozen=True)
class Distorted(zoo.Backend):
    """The coin's posterior, moved by `shift` standard deviations and stretched."""

    shift: float = 0.0
    stretch: float = 1.0
    draws: int = 200

    def sample(self, problem, rng):
        heads, n = problem.data["flips"].sum(), len(problem.data["flips"])
        mean = (heads + 1) / (n + 2)
        sd, drawn = np.sqrt(mean * (1 - mean) / (n + 3)), rng.beta(heads + 1, n - heads + 1, self.draws)
        return {"bias": mean + self.shift * sd + self.stretch * (drawn - mean)}


@dataclass(frozen=True)
class Langevin(zoo.Backend):
    step: float = 0.5
    warmup: int = 50
    draws: int = 300

    def sample(self, problem, rng):
        def state(position):
            centre = position + self.step**2 / 2 * problem.gradient(position)
            return position, centre, problem.log_density(position)

        now, kept = state(problem.start(rng)), []
        for _ in range(self.warmup + self.draws):
            new = state(rng.normal(now[1], self.step))
            back, forth = np.sum((now[0] - new[1]) ** 2), np.sum((new[0] - now[1]) ** 2)
            if np.log(rng.random()) < new[2] - now[2] + (forth - back) / (2 * self.step**2):
                now = new
            kept.append(now[0])
        return problem.values(kept[self.warmup :])


class Returning(zoo.Backend):
    def __init__(self, answer):
        self.answer = answer

    def sample(self, problem, rng):
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer
