"""Gamma variates in log space, where a small concentration cannot underflow: draws, and NUTS's coordinates.

The coordinate of a variate g is close to its square root where g is large, which has the same spread for any
count. Towards zero log g falls quadratically, so that a sparse prior's long tail is as short as a Gaussian's.
"""

import math
from typing import Any

import numpy as np

from inference.base.compiled import kernel

TAIL = 0.1
"""With no counts, a variate's log density falls by this times the square of its coordinate."""


def log_variates(y: Any, concentration: Any, is_learned: bool) -> tuple[Any, Any]:
    """log g at its coordinates, and their log density less the term in g itself. In JAX."""
    import jax.numpy as jnp
    from jax.scipy.special import gammaln

    radius = jnp.sqrt(y * y + 1)
    # (radius + y) / 2, written so that neither sign of y cancels.
    root = jnp.where(y > 0, (radius + y) / 2, 0.5 / (radius + jnp.where(y > 0, y, -y)))
    tail = TAIL / concentration / (4 * root) ** 2
    log_g, log_slope = 2 * jnp.log(root) - tail, jnp.log((2 + 2 * tail) / radius)
    return log_g, concentration * log_g + log_slope - (gammaln(concentration) if is_learned else 0)


@kernel
def draw_log_gammas(rng: np.random.Generator, shapes: np.ndarray, logs: np.ndarray) -> None:
    """Logs of Gamma draws. Shapes below one, which most are, use algorithm GS (Ahrens and Dieter 1974).

    It rejects a small x with probability 1 - exp(-x). One exponential clock, run down by each x, decides.
    """
    clock, last, log_bound = rng.standard_exponential(), 0.0, 0.0
    for i in range(len(shapes)):
        shape = float(np.float64(shapes[i]))
        if shape >= 1:
            logs[i] = math.log(rng.standard_gamma(shape))
            continue
        if shape != last:
            last, log_bound = shape, math.log1p(shape / math.e)
        while True:
            log_x = (log_bound - rng.standard_exponential()) / shape
            if log_x <= 0:
                clock -= np.exp(np.float32(max(log_x, -60.0)))
                if clock > 0:
                    break
                clock = rng.standard_exponential()
            else:
                log_x = math.log(1 + rng.standard_exponential())
                if rng.standard_exponential() >= (1 - shape) * log_x:
                    break
        logs[i] = log_x
