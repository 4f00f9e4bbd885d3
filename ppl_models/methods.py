"""The names of `inference` that users need."""

from inference.backends import CVB0, EM, NUTS, SVI, Exact, Gibbs, Laplace, VariationalEM
from inference.base import Interrupted
from inference.running import Checkpoint

__all__ = [
    "CVB0",
    "EM",
    "NUTS",
    "SVI",
    "Checkpoint",
    "Exact",
    "Gibbs",
    "Interrupted",
    "Laplace",
    "VariationalEM",
]
