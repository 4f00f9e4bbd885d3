"""Any NumPyro program as it stands, in NumPyro's own coordinates. It sums enumerable sites out itself."""

from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro.infer.util import initialize_model

from inference.backends.engines.numpyro_model import enumerated, free_of_hidden
from inference.reading.libraries import using_numpyro
from inference.reading.problem import Problem

STARTS_TRIED = 100


class ProgramTarget:
    def __init__(self, problem: Problem) -> None:
        with using_numpyro():
            self._model = initialize_model(jax.random.key(0), enumerated(problem))
            self._valid, self._unflatten = ravel_pytree(self._model.param_info.z)
            self.structure = problem.outline(["unknown", "deterministic"], free_of_hidden(problem))
            self._potential = jax.jit(self.potential).lower(self._valid).compile()

    def start(self, rng: np.random.Generator) -> np.ndarray:
        for _ in range(STARTS_TRIED):
            if np.isfinite(self._potential(position := rng.uniform(-2, 2, len(self._valid)))):
                return position
        return np.asarray(self._valid)

    def potential(self, position: Any) -> Any:
        return self._model.potential_fn(self._unflatten(position))

    def values(self, position: Any) -> dict[str, Any]:
        values = self._model.postprocess_fn(self._unflatten(position))
        return {each.name: values[each.name].reshape(each.shape) for each in self.structure.others}
