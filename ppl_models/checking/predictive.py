"""Data drawn anew from a model's prior or posterior, in the groups that ArviZ's checks take."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from inference.base import progress_bar, require_between, require_count
from inference.prediction import conditioned, require_prior, simulator, unknown_sites
from inference.reading import Problem
from inference.results import evenly, group_variables
from inference.structure import Arrays
from ppl_models.fit import Fit
from ppl_models.own.model import as_model
from ppl_models.protocol.model import Data, GenerativeModel, Program

PRIOR_DRAWS = 500
LEAST_DRAWS = 100
"""For each chain by default, so that a point estimate gets a spread of replicates too."""


def prior_predictive(
    model: GenerativeModel | Program,
    data: Data | None = None,
    *,
    draws: int | None = None,
    var_names: str | Iterable[str] | None = None,
    seed: int | None = None,
    memory: float = 1e9,
    progress: bool = True,
    **settings: Any,
) -> xr.DataTree:
    """What a model expects before it sees data: the groups `prior`, `prior_predictive` and `observed_data`.

    Args:
        model: A model, or a program.
        data: What the model's `fit` takes, or the program's arguments. Replicates have its shape.
        draws: By default 500, or as many as `memory` holds.
        var_names: The observed sites and continuous unknowns to keep. All by default.
        memory: Bytes for the draws.
        settings: `labels` for a classifier, or a network's `prior`, as for `fit`.
    """
    design = as_model(model).checked_design(data, settings)
    if design.is_made_up:
        raise TypeError("Give the data to compare the model's prior with, as for its `fit`.")
    require_prior(design.problem)
    unknown: dict[str, xr.Variable] = {
        name: xr.Variable(design.dims.get(name, each.dims), np.broadcast_to(np.float32(0), each.shape))
        for name, each in unknown_sites(design.problem).items()
    }
    replicas = _Replicas(design.problem, unknown, var_names)
    n_draws, note = replicas.within(memory, 1, draws, PRIOR_DRAWS)
    drawn = replicas.draw((1, n_draws), lambda *_: {}, seed, progress)
    groups = {
        "prior": {name: values for name, values in drawn.items() if name in unknown},
        "prior_predictive": {name: values for name, values in drawn.items() if name not in unknown},
    }
    return replicas.tree(groups, design.coords, note)


def posterior_predictive(
    fit: Fit | xr.DataTree,
    program: Program | None = None,
    data: Mapping[str, Any] | None = None,
    *,
    draws: int | None = None,
    var_names: str | Iterable[str] | None = None,
    seed: int | None = None,
    memory: float = 1e9,
    progress: bool = True,
) -> xr.DataTree:
    """What a fit says its data could have been: the groups `posterior_predictive` and `observed_data`.

    Each replicate takes one stored draw of the continuous unknowns, and draws all the rest anew.

    Args:
        fit: A fit, or the result of `infer` along with its `program` and `data`. What the program observed
            may be None in those, as for NumPyro's `Predictive`.
        draws: Replicates for each chain. By default one for each stored draw and at least 100, or as many as
            `memory` holds.
        var_names: The observed sites to keep. All by default.
        memory: Bytes for the replicates.
    """
    if isinstance(fit, Fit) and program is None and data is None:
        problem, idata, stand_ins = fit.problem, fit.idata, set[str]()
    elif isinstance(fit, xr.DataTree) and "posterior" in fit.children and program is not None:
        idata = fit
        problem, stand_ins = _as_observed(Problem(program, {} if data is None else data), idata)
    else:
        raise TypeError(
            "Give a model's fit alone, or the result of infer with its program and data: "
            "posterior_predictive(idata, program, data)."
        )
    replicas, posterior = _Replicas(problem, {}, var_names, stand_ins), idata["posterior"]
    stored: Arrays = {}
    for name, each in unknown_sites(problem).items():
        if name not in posterior or posterior[name].shape[2:] != each.shape:
            raise ValueError(
                f"The program on these data needs draws of {name!r} of shape {each.shape}, which the "
                "posterior lacks. Give the program and the data that it was inferred from."
            )
        stored[name] = np.asarray(posterior[name])
    n_chains, n_stored = posterior.sizes["chain"], posterior.sizes["draw"]
    n_draws, note = replicas.within(memory, n_chains, draws, max(n_stored, LEAST_DRAWS))
    source = evenly(n_stored, n_draws)

    def given(chain: int, draw: int) -> Arrays:
        return {name: values[chain, source[draw]] for name, values in stored.items()}

    drawn = replicas.draw((n_chains, n_draws), given, seed, progress)
    coords = {dim: labels.values for dim, labels in idata["observed_data"].coords.items()}
    return replicas.tree({"posterior_predictive": drawn}, coords, note)


def _as_observed(problem: Problem, idata: xr.DataTree) -> tuple[Problem, set[str]]:
    """With the sites whose data are None observed again, and the names of those whose values are made up.

    The training data serve where they have the site's shape.
    """
    before = group_variables(idata, "observed_data")
    if before.keys() <= problem.observed.keys():
        return problem, set()
    sites = {name: site for name, site in problem.density.latents.items() if name in before}
    made_up = {name for name, site in sites.items() if site.shape != before[name].shape}
    some = problem.density.random_values(0)
    values = {name: some[name] if name in made_up else before[name].values for name in sites}
    return conditioned(problem, values), made_up


class _Replicas:
    """The chosen sites of a problem. Gaps are left out of the data and of their replicates alike."""

    def __init__(
        self,
        problem: Problem,
        unknown: dict[str, xr.Variable],
        var_names: str | Iterable[str] | None,
        made_up: Collection[str] = (),
    ) -> None:
        self._problem, data = problem, problem.observed
        self._seen: dict[str, Any] = dict.fromkeys(data, ...) | problem.seen
        observed = {}
        for name, (dims, values) in data.items():
            if (seen := self._seen[name]) is not ...:
                dims = (f"{name}_seen", *dims[seen.ndim :])
            if (values := values[seen]).size:
                observed[name] = xr.Variable(dims, values.astype(problem.data_types[name]))
        every = unknown | observed
        names = list(every if var_names is None else [var_names] if isinstance(var_names, str) else var_names)
        if not names or any(name not in every for name in names):
            raise ValueError(f"var_names must be some of {list(every)}, not {names}.")
        self._like = {name: every[name] for name in names}
        self._observed = {name: observed[name] for name in names if name in observed.keys() - made_up}

    def within(self, memory: float, chains: int, asked: int | None, default: int) -> tuple[int, str]:
        """How many draws each chain gets, and what to say if that is fewer than the default."""
        require_between("memory", memory, 0)
        if asked is not None:
            require_count("draws", asked)
        each = chains * sum(like.nbytes for like in self._like.values())
        n_draws = asked or max(1, min(default, int(memory // each)))
        if n_draws * each > memory:
            raise ValueError(
                f"{chains} x {n_draws:,} draws of {list(self._like)} take {n_draws * each:.3g} bytes, and "
                f"the budget is memory={memory:.3g}. Raise it, or choose fewer draws or var_names."
            )
        note = (
            f"Each chain has {n_draws:,} draws, not {default:,}, as the budget is memory={memory:.3g} bytes."
        )
        return n_draws, note if asked is None and n_draws < default else ""

    def draw(
        self, shape: tuple[int, int], given: Callable[[int, int], Arrays], seed: int | None, progress: bool
    ) -> dict[str, xr.Variable]:
        if seed is not None:
            require_count("seed", seed, least=0)
        simulate, rng = simulator(self._problem, list(self._like)), np.random.default_rng(seed)
        drawn = {name: np.empty(shape + like.shape, like.dtype) for name, like in self._like.items()}
        with progress_bar("replicates" if progress else None) as advance:
            for index in np.ndindex(shape):
                for name, value in simulate(rng, given(*index)).items():
                    drawn[name][index] = value[self._seen.get(name, ...)]
                advance(1 / math.prod(shape))
        return {name: xr.Variable(("chain", "draw", *self._like[name].dims), drawn[name]) for name in drawn}

    def tree(self, groups: Mapping[str, Any], coords: Mapping[Any, Any], note: str) -> xr.DataTree:
        places = {
            f"{name}_seen": np.flatnonzero(seen) for name, seen in self._seen.items() if seen is not ...
        }
        labels, datasets = places | dict(coords), {}
        for name, variables in {**groups, "observed_data": self._observed}.items():
            if variables:
                dataset = xr.Dataset(variables)
                own = {
                    dim: np.asarray(labels[dim]) if len(labels.get(dim, ())) == size else np.arange(size)
                    for dim, size in dataset.sizes.items()
                }
                datasets[name] = dataset.assign_coords(own)
        tree = xr.DataTree.from_dict(datasets)
        tree.attrs["thinning"] = note
        return tree
