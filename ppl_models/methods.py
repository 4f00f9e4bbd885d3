"""The names of `inference` that users need."""

from inference.interruption import Interrupted
from inference.methods import NUTS, SVI, Gibbs

__all__ = ["NUTS", "SVI", "Gibbs", "Interrupted"]
