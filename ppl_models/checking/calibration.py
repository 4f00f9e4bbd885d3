"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw the unknowns from the prior, draw data given them, and infer. If the method is right, the truth is one
more draw from the posterior, so its rank among the draws is uniform.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from inference.backends import NUTS, Exact, Gibbs, as_method
from inference.base import (
    Announcer,
    AnyExecutor,
    plain_bar,
    require_between,
    require_count,
    require_executor,
    run_jobs,
)
from inference.prediction import (
    ProgramSimulator,
    fractional_rank,
    label_free,
    require_prior,
    simulator,
    unknown_sites,
    with_observed,
)
from inference.reading import Problem
from inference.results import Draws, evenly
from inference.running import MOST_CHAINS, Method, run
from inference.structure import Arrays
from ppl_models.checking.report import Calibration
from ppl_models.own.model import as_model
from ppl_models.protocol.model import Data, GenerativeModel, Program

SHORT_RUNS = {"gibbs": Gibbs(warmup=100, draws=100, thin=3), "nuts": NUTS(warmup=150, draws=150)}
"""What these names mean on the default design, which is small."""

LEAST_SIMULATIONS, LEAST_DRAWS, MOST_DRAWS = 10, 10, 200
MOST_PROGRAM_CELLS = 2**24
"""Up to this many draws times categories, the program itself simulates, so its reading is checked too."""

type Quantity = Callable[[Arrays, Mapping[str, Any]], float]


def calibrate(
    model: GenerativeModel | Program,
    data: Data | None = None,
    method: str | Method = "gibbs",
    *,
    simulations: int = 100,
    chains: int = 1,
    quantities: Mapping[str, Quantity] | None = None,
    alpha: float = 0.01,
    seed: int | None = None,
    executor: AnyExecutor | None = None,
    memory: float = 1e9,
    progress: bool = True,
    **settings: Any,
) -> Calibration:
    """Test whether a method recovers a model's posterior, on data simulated from the model's own prior.

    Args:
        model: A model, or a program.
        data: The design: its sizes, gaps and covariates are kept, and its observations are drawn anew. A
            model has a small one by default, on which "gibbs" and "nuts" name short runs.
        method: As for `infer`.
        simulations: How many truths to draw, each with its own data and fit.
        chains: For each fit. Of an optimiser's restarts, the best is ranked.
        quantities: More to rank, by name: functions of one value of the unknowns and the observed sites.
        alpha: The chance that a right method fails, over all the quantities.
        seed: Fixes the result, whatever the executor is.
        executor: A `concurrent.futures` executor or a Dask client, to run the fits on.
        memory: Bytes for the simulated data, and for each fit's draws.
        settings: `labels` for a classifier, or a network's `prior`, as for `fit`.
    """
    if isinstance(data, str | Method):
        raise TypeError(f"The second argument is the data. Write method={data!r}.")
    model = as_model(model)
    design = model.checked_design(data, settings, complete=isinstance(as_method(method), Exact))
    if isinstance(method, str) and design.is_made_up:
        method = SHORT_RUNS.get(method.lower(), method)
    method, seed = as_method(method), int(np.random.default_rng().integers(2**63)) if seed is None else seed
    require_count("simulations", simulations, least=LEAST_SIMULATIONS)
    require_count("chains", chains, most=MOST_CHAINS)
    require_count("seed", seed, least=0)
    require_between("alpha", alpha, 0, 1)
    require_between("memory", memory, 0)
    require_executor(executor)
    if method.n_draws < LEAST_DRAWS:
        raise ValueError(f"Ranks need at least {LEAST_DRAWS} draws, and {method!r} gives {method.n_draws}.")
    quantities = {} if quantities is None else quantities
    if not (isinstance(quantities, Mapping) and all(map(callable, quantities.values()))):
        raise TypeError(f"quantities must map names to functions of (values, observed), not {quantities!r}.")

    jobs = _simulate(design.problem, simulations, memory, np.random.default_rng(seed))
    # What the method refuses, and a mistake in a quantity, are found before the first fit.
    method.sampler(Problem(jobs[0].program, jobs[0].data))
    for quantity in quantities.values():
        float(quantity(jobs[0].truth, jobs[0].observed))

    outcomes = {}
    label = f"calibrating {method.name}"
    announcer = Announcer(
        label, "To shorten it, use fewer simulations, less data, a shorter run or an executor."
    )
    finished: Any = run_jobs(
        _attempt, _Fitting(method, chains, memory, quantities), jobs, executor, announcer
    )
    with plain_bar(label if progress else None) as advance, closing(finished):
        for place, outcome in finished:
            outcomes[place] = outcome
            advance(1 / simulations)
    failures = {place: each for place, each in sorted(outcomes.items()) if isinstance(each, str)}
    done = {place: each for place, each in sorted(outcomes.items()) if isinstance(each, _Ranked)}
    if not done:
        raise RuntimeError(f"All {simulations} simulations failed. The first: {failures[0]}")
    ranks, draws = (
        pd.DataFrame.from_dict({place: getattr(each, part) for place, each in done.items()}, orient="index")
        for part in ("ranks", "draws")
    )
    divergent = sum(each.diverged for each in done.values())
    return Calibration(model.model_name, design.fixed, method, ranks, draws, failures, divergent, alpha, seed)


class _Simulation(NamedTuple):
    program: Callable[..., Any]
    data: Mapping[str, Any]
    truth: Arrays
    observed: Arrays
    seed: int


@dataclass(frozen=True)
class _Fitting:
    method: Method
    chains: int
    memory: float
    quantities: Mapping[str, Quantity]


class _Ranked(NamedTuple):
    ranks: dict[str, float]
    draws: dict[str, float]
    diverged: bool


def _simulate(problem: Problem, count: int, memory: float, rng: np.random.Generator) -> list[_Simulation]:
    require_prior(problem)
    unknown, observed = unknown_sites(problem), problem.observed
    if not (unknown and observed):
        raise ValueError("Calibration needs a program with a continuous unknown and an observed site.")
    cells = sum(values.size for _, values in observed.values())
    if (needed := 8.0 * count * (cells + sum(np.prod(each.shape) for each in unknown.values()))) > memory:
        raise ValueError(
            f"{count:,} simulations of this design take {needed:.3g} bytes, and the budget is "
            f"memory={memory:.3g}. Give less data, or raise it."
        )
    names, draws = [*unknown, *observed], problem.structure.draws if problem.has_structure else ()
    is_small = sum(draw.size * draw.n_values for draw in draws) <= MOST_PROGRAM_CELLS
    simulate = (ProgramSimulator if is_small else simulator)(problem, names)

    def one() -> _Simulation:
        drawn = simulate(rng, {})
        new = with_observed(problem, drawn)
        truth, data = ({name: drawn[name] for name in sites} for sites in (unknown, observed))
        return _Simulation(new.program, new.data, truth, data, int(rng.integers(2**63)))

    return [one() for _ in range(count)]


def _attempt(fitting: _Fitting, simulation: _Simulation) -> _Ranked | str:
    """The ranks, or why there are none."""
    try:
        return _rank(fitting, simulation)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def _rank(fitting: _Fitting, simulation: _Simulation) -> _Ranked:
    problem, rng = Problem(simulation.program, simulation.data), np.random.default_rng([simulation.seed, 1])
    options: dict[str, Any] = {"chains": fitting.chains, "memory": fitting.memory, "seed": simulation.seed}
    tree = run(problem, fitting.method, workers=1, progress=False, coords={}, **options)
    posterior, kind = tree["posterior"].dataset, tree.attrs["kind"]
    posterior = posterior.isel(
        chain=Draws(tree).sampled_chains,
        draw=evenly(posterior.sizes["draw"], min(posterior.sizes["draw"], MOST_DRAWS)),
    )
    # The truth goes first, in the draws' precision, so that both take one path.
    values = {
        name: np.concatenate([[truth.astype(posterior[name].dtype)], *posterior[name].values], dtype=float)
        for name, truth in simulation.truth.items()
    }
    found, shape = label_free(problem, values), (posterior.sizes["chain"], posterior.sizes["draw"])
    for name, quantity in fitting.quantities.items():
        points = (dict(zip(values, point, strict=True)) for point in zip(*values.values(), strict=True))
        own = [float(quantity(point, simulation.observed)) for point in points]
        found[f"{name} (yours)" if name in found else name] = np.array(own)
    ranks, draws = {}, {}
    for name, each in found.items():
        if not np.isfinite(each).all():
            raise FloatingPointError(f"{name} is not finite.")
        ranks[name], draws[name] = fractional_rank(each[0], each[1:].reshape(shape), kind == "markov", rng)
    statistics = tree["sample_stats"]
    return _Ranked(ranks, draws, "diverging" in statistics and bool(statistics["diverging"].any()))
