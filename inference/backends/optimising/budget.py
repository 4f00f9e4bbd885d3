"""How much an optimiser is asked to do. Importing it loads no back end."""

from typing import NamedTuple


class Budget(NamedTuple):
    max_epochs: int
    tolerance: float
    """The relative change of the objective in an epoch, below which it has converged."""
    n_draws: int
