"""Any other hyperparameters, through their log density in unconstrained space."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, sparse

from inference.backends.hypers.auxiliary import Auxiliary
from inference.structure.broadcast import compact
from inference.structure.graph import Arrays, Formula, Hyper, Table, UnsupportedProgram

MOST_COORDINATES = 500
MOST_STEPS_OUT = 20
WARMUP_SWEEPS = 5


def n_coordinates(hyper: Hyper) -> int:
    return math.prod(hyper.transform.inverse_shape(hyper.shape))


def constrain(hypers: list[Hyper], position: Any) -> tuple[dict[str, Any], Any]:
    """The values at a flat unconstrained position, and the log of the Jacobian."""
    values, log_jacobian, first = {}, 0.0, 0
    for hyper in hypers:
        free = position[first : (first := first + n_coordinates(hyper))].reshape(
            hyper.transform.inverse_shape(hyper.shape)
        )
        values[hyper.name] = hyper.transform(free)
        log_jacobian += hyper.transform.log_abs_det_jacobian(free, values[hyper.name]).sum()
    return values, log_jacobian


class GeneralUpdates:
    def __init__(self, hypers: list[Hyper], tables: list[Table], side_terms: Mapping[str, Formula]) -> None:
        if sum(map(n_coordinates, hypers)) > MOST_COORDINATES:
            reason = f"over {MOST_COORDINATES} hyperparameters are too many to slice sample; use NUTS"
            raise UnsupportedProgram(max(hypers, key=n_coordinates).name, reason)
        self._tables, terms = tables, [*(hyper.log_density for hyper in hypers), *side_terms.values()]

        def decode(position: Any) -> tuple[dict[str, Any], Any]:
            values, log_jacobian = constrain(hypers, position)
            return values, log_jacobian + sum(term(values, jnp) for term in terms)

        def encode(values: Arrays) -> Any:
            return jnp.concatenate(
                [jnp.zeros(0), *(each.transform.inv(values[each.name]).ravel() for each in hypers)]
            )

        self._decode, self._encode = _compiled(decode), _compiled(encode)

    def sample(self, values: Arrays, counts: dict[str, Any], rng: np.random.Generator) -> Arrays:
        position = _slice_sweep(self._target(values, counts), self._encode(values), rng)
        return values | self._decode(position)[0]

    def improve(self, values: Arrays, counts: Arrays) -> Arrays:
        target, start = self._target(values, counts), self._encode(values)
        if not len(start):
            return values
        bounds = np.column_stack([start - 3, start + 3])
        # Expected counts are float32, so differences need a wide step.
        found = optimize.minimize(
            lambda x: -target(x), start, bounds=bounds, options={"maxiter": 5, "eps": 1e-5}
        )
        return values | self._decode(found.x)[0] if -found.fun > target(start) else values

    def spread(self, values: Arrays, counts: Arrays, rng: np.random.Generator, n_draws: int) -> list[Arrays]:
        target, position, draws = self._target(values, counts), self._encode(values), []
        for _ in range(WARMUP_SWEEPS + n_draws):
            position = _slice_sweep(target, position, rng)
            draws.append(self._decode(position)[0])
        return draws[WARMUP_SWEEPS:]

    def log_density(self, values: Arrays) -> float:
        return float(self._decode(self._encode(values))[1])

    def _target(self, values: Arrays, counts: dict[str, Any]) -> Callable[[np.ndarray], float]:
        dense = {table.name: counts[table.name] for table in self._tables}
        dense = {name: each.toarray() if sparse.issparse(each) else each for name, each in dense.items()}

        def log_density(position: np.ndarray) -> float:
            own, total = self._decode(position)
            with np.errstate(all="ignore"):
                for table in self._tables:
                    total = total + _log_evidence(table.at(values | own), dense[table.name])
            return float(total) if np.isfinite(total) else -math.inf

        return log_density


def _log_evidence(table: Table, counts: Any) -> float:
    if isinstance(counts, Auxiliary):
        return np.sum(counts.filled * np.log(prior := compact(table.prior)) - counts.rate * prior)
    return table.family.log_evidence(table.prior, counts)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    jitted = jax.jit(function)

    def call(argument: Any) -> Any:
        with jax.enable_x64():
            return jax.tree.map(np.asarray, jitted(argument))

    return call


def _slice_sweep(
    log_density: Callable[[np.ndarray], float], position: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Slice sampling of each coordinate in turn, stepping out by ones (Neal 2003)."""
    position, height = position.copy(), log_density(position)
    for axis in range(len(position)):

        def at(value: float, axis: int = axis) -> float:
            position[axis] = value
            return log_density(position)

        origin, level = position[axis], height - rng.standard_exponential()
        low = origin - rng.random()
        high, steps_down = low + 1, int(rng.integers(MOST_STEPS_OUT))
        for _ in range(steps_down):
            if at(low) < level:
                break
            low -= 1
        for _ in range(MOST_STEPS_OUT - 1 - steps_down):
            if at(high) < level:
                break
            high += 1
        while (height := at(rng.uniform(low, high))) < level:
            low, high = (position[axis], high) if position[axis] < origin else (low, position[axis])
    return position
