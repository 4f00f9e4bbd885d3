"""The names of `inference` that users need."""

from inference.checkpoint import Checkpoint
from inference.interruption import Interrupted
from inference.methods import CVB0, EM, NUTS, SVI, Exact, Gibbs, Laplace, VariationalEM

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
