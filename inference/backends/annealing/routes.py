"""Choose how a program's evidence is found: exactly if that is possible, and otherwise along a path."""

import numpy as np

from inference.backends.annealing.priors import PriorPath
from inference.backends.annealing.rounds import Evidence, estimate
from inference.backends.exact.sampler import ExactSampler, is_summable
from inference.base.checks import require_between
from inference.base.compiled import CORES
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.running.runs import check_options

MOST_EXACT_WORK = 10**7


def log_evidence(
    problem: Problem, effort: float, seed: int | None, workers: int | None, progress: bool
) -> Evidence:
    require_between("effort", effort, 0, 1e6)
    check_options(seed=seed, workers=workers)
    rng = np.random.default_rng(seed)
    if problem.has_structure and not (structure := problem.structure).hypers:
        if is_summable(structure, MOST_EXACT_WORK):
            return Evidence(ExactSampler(structure, 1).log_evidence)
        # A Gaussian that is pinned to its prior is so narrow that the hidden draws would freeze.
        if not structure.has_chain and all(draw.table.family.is_discrete for draw in structure.incomplete):
            return estimate(PriorPath(structure, workers or CORES), effort, rng, progress)

    from inference.backends.annealing.marginal import marginal_of
    from inference.backends.annealing.population import PopulationPath

    marginal = marginal_of(problem)
    if marginal.graph.continuous.keys() <= marginal.held.keys():
        with using_numpyro():
            return Evidence(float(marginal.log_density(marginal.held)))
    return estimate(PopulationPath(problem, marginal), effort, rng, progress)
