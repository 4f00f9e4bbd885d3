"""Rows of probabilities that the program is given. The table's `prior` holds them."""

import numpy as np

from inference.structure.families.dirichlet import Dirichlet


class KnownProbabilities(Dirichlet):
    name, is_known = "known", True

    def log_evidence_by_row(self, prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return np.sum(counts * np.log(prior), axis=-1)

    def log_evidence(self, prior: np.ndarray, counts: np.ndarray) -> float:
        return float(np.sum(counts * np.log(prior))) if counts.any() else 0.0

    def log_predictive(
        self, posterior: np.ndarray, unit: np.ndarray, row: np.ndarray, value: np.ndarray, n_units: int
    ) -> np.ndarray:
        return np.bincount(unit, np.log(posterior.reshape(-1, posterior.shape[-1])[row, value]), n_units)


KNOWN = KnownProbabilities()
