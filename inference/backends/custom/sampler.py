"""A user's own back end: what it is given, and how its draws become a result like any other."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpy.typing import ArrayLike
from numpyro import handlers
from numpyro.infer.util import unconstrain_fn

from inference.backends.engines.numpyro_model import enumerated
from inference.backends.nuts.program import ProgramTarget
from inference.backends.nuts.tables import TableTarget
from inference.base.interruption import Stopped
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.results.record import Record
from inference.running.chains import Chain, Sampler
from inference.running.devices import placement_for
from inference.structure.estimates import with_values
from inference.structure.floors import SMALLEST
from inference.structure.graph import Arrays
from inference.structure.site_values import as_sites, as_tables, site_variables
from inference.summing.summation import summation
from inference.summing.terms import at_values


class Posterior:
    """What a back end is given. A *position* is a flat, unconstrained vector of all continuous unknowns.

    Attributes:
        program, data: The program and its arguments.
        shapes: The shape of each unknown, by site name.
    """

    def __init__(self, problem: Problem, stop: threading.Event) -> None:
        self.program, self.data, self._problem, self._stop = problem.program, problem.data, problem, stop
        self._compiled: dict[str, Any] = {}
        self._on_device = placement_for(problem)
        self.structure = problem.structure if problem.has_structure else self._target.structure
        self.shapes = {name: site.shape for name, site in site_variables(self.structure).items()}

    def start(self, rng: np.random.Generator) -> np.ndarray:
        """A random position to start from."""
        with using_numpyro():
            return self._target.start(rng)

    def log_density(self, position: np.ndarray) -> float:
        """The log posterior density up to a constant, with the hidden draws summed out."""
        return -float(self._call("potential", lambda target: target.potential, position))

    def gradient(self, position: np.ndarray) -> np.ndarray:
        """The gradient of `log_density`."""
        return -np.asarray(self._call("gradient", lambda target: jax.grad(target.potential), position))

    def values(self, positions: Iterable[ArrayLike]) -> Arrays:
        """Draws by site name, from a sequence of positions."""
        drawn = [self._call("values", lambda target: target.values, position) for position in positions]
        unknowns = self.structure.unknowns
        return as_sites(unknowns, {u.name: np.array([values[u.name] for values in drawn]) for u in unknowns})

    @cached_property
    def _target(self) -> TableTarget | ProgramTarget:
        problem = self._problem
        return TableTarget(problem.structure, self._stop) if problem.has_structure else ProgramTarget(problem)

    def _call(self, name: str, function_of: Callable[[Any], Callable], position: Any) -> Any:
        if self._stop.is_set():
            raise Stopped
        position = np.asarray(position, float)
        if name not in self._compiled:
            with using_numpyro(), self._on_device():
                if name not in self._compiled:
                    example = self._target.start(np.random.default_rng(0))
                    self._compiled[name] = jax.jit(function_of(self._target)).lower(example).compile()
        with self._on_device():
            return self._compiled[name](position)


class UsersSampler(Protocol):
    @property
    def is_markov(self) -> bool: ...

    def sample(self, problem: Posterior, rng: np.random.Generator) -> Mapping[str, ArrayLike]: ...


class CustomSampler(Sampler):
    def __init__(self, problem: Problem, backend: UsersSampler) -> None:
        stop = threading.Event()
        self._posterior = Posterior(problem, stop)
        super().__init__(self._posterior.structure)
        self.stop, self._backend = stop, backend
        self.kind = "markov" if backend.is_markov else "optimiser"
        self._log_joint = self._of_tables() if problem.has_structure else self._of_program(problem)

    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        yield 0.0
        try:
            sites = self._checked(self._backend.sample(self._posterior, rng))
        except Stopped:
            return
        tables = as_tables(self.structure.unknowns, sites)
        n_draws, room = len(next(iter(tables.values()))), len(next(iter(record.draws.values())))
        for step in range(n_draws):
            values = {name: np.asarray(table[step]) for name, table in tables.items()}
            for table in self.structure.tables:
                if table.family.is_positive:
                    values[table.name] = values[table.name].clip(SMALLEST)
            means = with_values({}, self.structure.unknowns, values)
            record.trace({"lp": self._log_joint(values)}, means)
            record.average(means)
            if len(record.stored_steps) * n_draws <= step * room:
                record.store(values)
            yield 1 / n_draws

    def _checked(self, drawn: Any) -> Arrays:
        who, shapes = f"{type(self._backend).__name__}.sample", self._posterior.shapes
        if not isinstance(drawn, Mapping):
            raise TypeError(f"{who} must return a dict of draws by site name, not a {type(drawn).__name__}.")
        if missing := [name for name in shapes if name not in drawn]:
            raise ValueError(f"{who} returned no draws of {missing}. The unknowns' shapes are {shapes}.")
        sites = {name: np.asarray(drawn[name], float) for name in shapes}
        lead = next(iter(sites.values())).shape[:1]
        for name, values in sites.items():
            if lead in ((), (0,)) or values.shape != (*lead, *shapes[name]):
                raise ValueError(
                    f"{who} returned {name!r} with shape {values.shape}. It needs an axis of draws, as long "
                    f"for every site, followed by {shapes[name]}."
                )
            if not np.isfinite(values).all():
                raise ValueError(f"{who} returned draws of {name!r} that are not finite.")
        tables = as_tables(self.structure.unknowns, sites)
        for table in self.structure.tables:
            if not table.family.can_take(tables[table.name]):
                raise ValueError(
                    f"{who} returned draws of {table.name!r} that a {table.family.name} cannot take. "
                    "problem.values turns positions into draws."
                )
        return sites

    def _of_tables(self) -> Callable[[Arrays], float]:
        structure = self.structure
        observed = replace(structure, draws=tuple(draw for draw in structure.draws if draw.is_fully_observed))
        sums = summation(structure)
        return lambda values: (
            observed.log_density(values) + float(sums.total_log_likelihood(at_values(values)))
        )

    def _of_program(self, problem: Problem) -> Callable[[Arrays], float]:
        model, target = handlers.seed(enumerated(problem), 0), self._posterior._target
        with using_numpyro():
            trace = handlers.trace(model).get_trace()
            free = [name for name in self._posterior.shapes if trace[name]["type"] == "sample"]

            def potential(values: Arrays) -> Any:
                return target.potential(ravel_pytree(unconstrain_fn(model, (), {}, values))[0])

            example = {name: np.zeros(self._posterior.shapes[name]) for name in free}
            compiled = jax.jit(potential).lower(example).compile()

        def log_density(values: Arrays) -> float:
            with jax.enable_x64():
                return -float(compiled({name: values[name] for name in free}))

        return log_density
