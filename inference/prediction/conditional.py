"""A program given all its continuous unknowns: what is left is discrete, and is summed or drawn exactly."""

from abc import ABC, abstractmethod

import numpy as np

from inference.prediction.units import Units
from inference.structure.graph import Arrays


class Conditional(ABC):
    """Values go by site, as a posterior holds them.

    Attributes:
        units: The parts of the data that are independent given those values.
        unit_of: For each hidden site, its elements' units, in its shape.
    """

    units: Units
    unit_of: Arrays

    @abstractmethod
    def log_likelihood(self, values: Arrays) -> np.ndarray:
        """Each unit's, with its hidden draws summed out."""

    @abstractmethod
    def probabilities(self, values: Arrays) -> tuple[np.ndarray, Arrays]:
        """The log likelihoods, and each hidden site's posterior, with its values on a last axis."""

    @abstractmethod
    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        """A joint draw of the hidden sites from their posterior."""
