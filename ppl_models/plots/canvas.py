"""What every picture starts from."""

from typing import Any

from matplotlib import pyplot
from matplotlib.figure import Figure


def literal(label: Any) -> str:
    """A user's word as Matplotlib must be given it, so that `$x_1$` is not typeset."""
    return str(label).replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    """A figure of this size in inches."""
    return pyplot.figure(figsize=(width, height), layout="constrained")
