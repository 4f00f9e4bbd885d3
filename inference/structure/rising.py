"""The log of a rising factorial, in JAX."""

from typing import Any

import jax.numpy as jnp


def log_rising(start: Any, steps: Any) -> Any:
    """log Gamma(start + steps) - log Gamma(start), to about 1e-11, by Stirling's series.

    As a difference it would be all rounding where the start is huge, and a chain would be trapped there.
    """

    def correction(x: Any) -> Any:
        t = (1 / x) ** 2
        return (1 / 12 - t * (1 / 360 - t * (1 / 1260 - t / 1680))) / x

    def eight_factors(x: Any) -> Any:
        """x (x + 1) ... (x + 7), from the ends inwards."""
        ends = x * (x + 7)
        return ends * (ends + 6) * (ends + 10) * (ends + 12)

    far = start + 8
    near = jnp.minimum(start, 1e30)
    skipped = eight_factors(near + steps) / eight_factors(near)
    leading = (far - 0.5) * jnp.log1p(steps / far) - steps + steps * jnp.log(far + steps)
    return leading + correction(far + steps) - correction(far) - jnp.log(skipped)
