"""The rows of any program's data, and each row's log likelihood with its hidden draws summed out."""

import math
from collections.abc import Callable, Mapping
from itertools import product
from numbers import Integral
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers

from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem
from inference.structure.graph import Arrays

MOST_JOINT_VALUES = 4096


class NoRows(ValueError):
    """The data do not fall into rows that are independent given the continuous unknowns."""


class Rows:
    """The arrays as long as the longest observed site are columns, and a number of that size is their length.

    That is then checked: without one row, the continuous unknowns must keep their shapes, and every hidden
    draw and some observed site must lose exactly that row.
    """

    def __init__(self, problem: Problem) -> None:
        if problem.is_pyro:
            raise NoRows("a Pyro function cannot be read")
        self._program, self._data = problem.on(numpyro), problem.data
        whole = self._sites(self._data)
        lengths = [site["shape"][0] for site in whole.values() if site["observed"] and site["shape"]]
        self.size = max(lengths, default=0)
        self.columns = [
            name
            for name, value in self._data.items()
            if isinstance(value, np.ndarray) and len(value) == self.size
        ]
        if self.size < 3 or not self.columns:
            raise NoRows("no argument is a column of at least 3 observations")
        fewer = self._sites(self.take(np.arange(self.size - 1)))
        if fewer.keys() != whole.keys():
            raise NoRows("its sites change with the number of rows")
        axes = {name: _row_axis(name, site, fewer[name], self.size) for name, site in whole.items()}
        self._axes = {name: axis for name, axis in axes.items() if axis is not None}
        self._scored = [name for name in self._axes if whole[name]["observed"]]
        self._hidden = {name: site["support"] for name, site in whole.items() if site["support"] is not None}
        if not self._scored:
            raise NoRows("no observed site has one element for each row")
        if (n_values := math.prod(map(len, self._hidden.values()))) > MOST_JOINT_VALUES:
            raise NoRows(f"a row's hidden draws have {n_values:,} joint values, over {MOST_JOINT_VALUES:,}")
        self.unit = whole[self._scored[0]]["plates"].get(self._axes[self._scored[0]], "row")

    def take(self, rows: np.ndarray) -> dict[str, Any]:
        """The program's arguments for some of the rows."""
        return self.replaced({name: self._data[name][rows] for name in self.columns})

    def replaced(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        """The program's arguments with other rows."""
        lengths = {len(columns[name]) if name in columns else None for name in self.columns}
        if len(lengths) > 1 or not all(lengths) or columns.keys() - self._data.keys():
            raise ValueError(
                f"Held-out data need the columns {self.columns}, of one length, and only the program's "
                f"arguments. They have {list(columns)}."
            )
        counts = [name for name, n in self._data.items() if isinstance(n, Integral) and n == self.size]
        return {**self._data, **dict.fromkeys(counts, lengths.pop()), **columns}

    def log_likelihood(self, data: Mapping[str, Any]) -> Callable[[Arrays], np.ndarray]:
        """A function from the continuous unknowns to the log likelihood of each row of `data`."""
        joint_values = np.array(list(product(*self._hidden.values())), int)

        def given(values: Arrays, hidden: Any) -> tuple[Any, Any]:
            chosen = dict(zip(self._hidden, hidden, strict=True))
            sites = self._trace(data, values, chosen)

            def by_row(names: Any) -> Any:
                logs = (
                    jnp.moveaxis(sites[name]["fn"].log_prob(sites[name]["value"]), self._axes[name], 0)
                    for name in names
                )
                return sum((log.reshape(len(log), -1).sum(axis=1) for log in logs), jnp.zeros(1))

            return by_row(self._hidden), by_row(self._scored)

        @jax.jit
        def summed(values: Arrays) -> Any:
            prior, likelihood = jax.lax.map(lambda hidden: given(values, hidden), joint_values)
            # Where `obs_mask` has observed a draw, every value of its stand-in has weight one.
            return jax.nn.logsumexp(prior + likelihood, axis=0) - jax.nn.logsumexp(prior, axis=0)

        def call(values: Arrays) -> np.ndarray:
            with using_numpyro():
                return np.asarray(summed(values))

        return call

    def _trace(self, data: Mapping[str, Any], values: Arrays, hidden: Mapping[str, Any]) -> dict[str, Any]:
        def stand_in(site: dict[str, Any]) -> Any:
            name = site["name"]
            if site["type"] == "param":
                return values.get(name)
            if site["type"] != "sample" or site["is_observed"]:
                return None
            if name in hidden:
                return jnp.full(site["fn"].shape(), hidden[name])
            return values[name].reshape(site["fn"].shape()) if name in values else None

        arrays = {name: jnp.asarray(each) for name, each in data.items() if isinstance(each, np.ndarray)}
        program = handlers.substitute(handlers.seed(self._program, 0), substitute_fn=stand_in)
        return handlers.trace(program).get_trace(**{**data, **arrays})

    def _sites(self, data: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        found = {}

        def describe() -> None:
            for name, site in self._trace(data, {}, {}).items():
                if site["type"] != "sample":
                    continue
                fn, is_hidden = site["fn"], not site["is_observed"] and site["fn"].is_discrete
                shape = np.shape(fn.log_prob(site["value"]))
                found[name] = {
                    "observed": site["is_observed"],
                    "shape": shape,
                    "event": fn.event_shape,
                    "support": range(len(fn.enumerate_support(expand=False))) if is_hidden else None,
                    "plates": {len(shape) + each.dim: each.name for each in site["cond_indep_stack"]},
                }

        try:
            with using_numpyro():
                jax.eval_shape(describe)
        except Exception as error:
            raise NoRows(f"it cannot be run on part of its data ({type(error).__name__})") from error
        return found


def _row_axis(name: str, whole: dict[str, Any], fewer: dict[str, Any], size: int) -> int | None:
    moved = [axis for axis, (a, b) in enumerate(zip(whole["shape"], fewer["shape"], strict=True)) if a != b]
    is_hidden = whole["support"] is not None
    if not moved and whole["event"] == fewer["event"] and not is_hidden:
        return None
    if not (whole["observed"] or is_hidden):
        raise NoRows(f"{name!r} is an unknown of each row, which a new row would lack")
    one_each = len(moved) == 1 and (whole["shape"][moved[0]], fewer["shape"][moved[0]]) == (size, size - 1)
    if not one_each or (is_hidden and math.prod(whole["shape"]) != size):
        raise NoRows(f"{name!r} does not have one element for each row")
    return moved[0]
