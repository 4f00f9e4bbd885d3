"""A problem as a Pyro model of no arguments, and a chain's own share of Pyro's global state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from pyro.poutine.util import site_is_factor, site_is_subsample

from inference.chains import Sampler
from inference.engines.shared import Finished, as_stored, continuous_sites
from inference.libraries import tensors
from inference.likelihood import naturals_of
from inference.problem import Observed, Problem
from inference.reading.tracing import dim_names, plates_by_axis
from inference.structure import Structure, Variable
from inference.summing.summation import summation
from inference.summing.terms import at_naturals

KEEP_WHOLE = torch.distributions.Categorical, pyro.distributions.Delta
_GLOBALS = threading.RLock()


class Globals:
    """Random numbers, parameters and float64 for one chain. The user's own come back after each use."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._random = torch.Generator().manual_seed(int(rng.integers(2**63))).get_state()
        self._parameters: Any = None

    @contextmanager
    def use(self) -> Iterator[None]:
        with (
            _GLOBALS,
            torch.random.fork_rng(devices=[]),
            pyro.get_param_store().scope(self._parameters) as self._parameters,
        ):
            dtype = torch.get_default_dtype()
            torch.set_default_dtype(torch.float64)
            torch.set_rng_state(self._random)
            try:
                yield
            finally:
                self._random = torch.get_rng_state()
                torch.set_default_dtype(dtype)


class _RealObservations(poutine.messenger.Messenger):
    """Torch wants the observations of any distribution but a Categorical as floats."""

    def _pyro_sample(self, message: Any) -> None:
        fn, value = message["fn"], message["value"]
        while hasattr(fn, "base_dist"):
            fn = fn.base_dist
        is_whole = torch.is_tensor(value) and not value.is_floating_point()
        if message["is_observed"] and is_whole and not isinstance(fn, KEEP_WHOLE):
            message["value"] = value.double()


def pyro_model(problem: Problem) -> Callable[[], Any]:
    """The program as it stands, on its data."""
    arguments = tensors(problem.data)

    def model() -> Any:
        with _RealObservations():
            return problem.on(pyro)(**arguments)

    return model


class _UpToLastContinuous(poutine.messenger.Messenger):
    def __init__(self, wanted: set[str]) -> None:
        super().__init__()
        self.wanted = wanted
        self.values: dict[str, Any] = {}

    def _pyro_sample(self, message: Any) -> None:
        if message["name"] not in self.wanted and not site_is_subsample(message):
            message["stop"] = True
            if message["value"] is None:
                message["value"] = torch.zeros(message["fn"].shape(), dtype=torch.int64)

    def _pyro_post_sample(self, message: Any) -> None:
        if message["name"] in self.wanted:
            self.values[message["name"]] = message["value"]
            if len(self.values) == len(self.wanted):
                raise Finished


def _summed_out(problem: Problem, run_program: Callable[[], Any]) -> Callable[[], None]:
    structure = problem.structure
    wanted, sums = continuous_sites(structure), summation(structure)

    def model() -> None:
        with suppress(Finished), _UpToLastContinuous(wanted) as run:
            run_program()
        values = as_stored(structure, run.values, torch)
        naturals = naturals_of(
            structure.tables, {t.name: values[t.name].log() for t in structure.tables}, torch
        )
        fixed = {name: natural.detach().numpy() for name, natural in naturals.items()}
        counts, log_likelihood = sums.expected_counts(at_naturals(fixed))
        log_likelihood += structure.settled_log_likelihood(fixed)
        # The gradient in the natural parameters is the expected counts, and this has it with a value of zero.
        counts = structure.with_settled(counts)
        slope = sum(
            (torch.tensor(np.array(counts[name])) * (each - each.detach())).sum()
            for name, each in naturals.items()
        )
        pyro.factor("draws summed out", log_likelihood + slope)

    return model


class PyroSampler(Sampler):
    def __init__(self, problem: Problem) -> None:
        if not (problem.is_portable or problem.is_pyro):
            raise TypeError(
                'engine="pyro" takes a Pyro function, or a portable one whose first parameter is `ppl`.'
            )
        run_program = pyro_model(problem)
        self.model = (
            _summed_out(problem, run_program)
            if problem.has_structure
            else pyro.infer.config_enumerate(run_program)
        )
        with Globals(np.random.default_rng(0)).use():
            nodes = poutine.trace(self.model).get_trace().nodes
        sites = [
            site
            for site in nodes.values()
            if site["type"] == "sample" and not (site_is_subsample(site) or site_is_factor(site))
        ]
        self.hidden = [
            site["name"] for site in sites if not site["is_observed"] and site["infer"].get("enumerate")
        ]
        self._observed = [
            site for site in sites if site["is_observed"] and not site["infer"].get("_deterministic")
        ]
        unknown = [site for site in sites if not site["is_observed"] and site["name"] not in self.hidden]
        others = tuple(Variable(site["name"], _dims(site), tuple(site["value"].shape)) for site in unknown)
        super().__init__(
            problem.structure
            if problem.has_structure
            else Structure((), (), others=others, density=problem.density)
        )

    def observed(self, problem: Problem) -> Observed:
        if problem.has_structure:
            return problem.observed
        return {site["name"]: (_dims(site), site["value"].detach().numpy()) for site in self._observed}


def _dims(site: Any) -> tuple[str, ...]:
    n_axes = site["value"].dim()
    return dim_names(
        site["name"], plates_by_axis(site["cond_indep_stack"], n_axes - site["fn"].event_dim), n_axes
    )
