"""A sample of a column by distinct value and class, and what it says of each candidate distribution."""

from functools import cached_property

import numpy as np
from scipy import special

from inference.structure import DIRICHLET
from ppl_models.classify.bins import Binned, Binnings
from ppl_models.classify.features import Gaussian, Number
from ppl_models.classify.held_out import WORST_LOSS, left_out_odds, log_chances, prior_odds

EM_STEPS = 12


class ClassTally:
    """How many rows have each distinct value: `labelled` is classes by values, and `unlabelled` the rest."""

    def __init__(self, values: np.ndarray, label: np.ndarray, n_classes: int) -> None:
        self.n_rows, self.n_classes = len(values), n_classes
        self.distinct, place, self.sizes = np.unique(values, return_inverse=True, return_counts=True)
        width = len(self.distinct)
        table = np.bincount((label + 1) * width + place, minlength=(n_classes + 1) * width)
        self.unlabelled, self.labelled = table[:width], table[width:].reshape(-1, width).astype(float)
        self._class_sizes = self.labelled.sum(axis=1)

    def held_out(self, feature: Number) -> float:
        """The sum over labelled rows of log P(class given its cell and all the other rows)."""
        (label, place, repeats, prior), data = self._pairs, feature.code(self.distinct)
        odds = left_out_odds(feature, data[place], label, self.labelled @ feature.cells(data))
        return float(log_chances(odds + prior) @ repeats)

    def held_out_in_bins(self, binnings: Binnings, concentration: float) -> np.ndarray:
        """The same for every binning at once. The rows of one class in one bin all score alike."""
        counts, sizes = binnings.totals(self.labelled), self._class_sizes[:, None]
        cells, rooms = counts + concentration, sizes + concentration * binnings.n_bins[binnings.which]
        joint = cells / rooms * (sizes + 1)
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = (joint.sum(axis=0) - joint) * (rooms - 1) / ((cells - 1) * (sizes + 1))
            losses = np.where(counts > 0, counts * np.fmin(np.log1p(odds), WORST_LOSS), 0)
        return -np.bincount(binnings.which, losses.sum(axis=0))

    def evidence(self, feature: Number | Binned) -> float:
        """log P(values and labels), with each value one step wide. Missing labels give a bound."""
        data, family = feature.code(self.distinct), feature.family
        cells, rows, entropy = feature.cells(data), self.labelled, 0.0
        if isinstance(feature, Gaussian):
            # Each value is spread over its step. Otherwise a Gaussian could shrink without end on to a tie.
            cells[:, 2] += (self._step * feature.slope(data)) ** 2 / 12
        if self.unlabelled.any():
            rows = self.labelled + self.unlabelled * self._first_shares()
            for _ in range(EM_STEPS):
                scores = family.natural(family.mode(feature.prior + rows @ cells)) @ cells.T
                shares = special.softmax(scores + np.log(rows.sum(axis=1, keepdims=True) + 1), axis=0)
                rows = self.labelled + self.unlabelled * shares
            entropy = np.sum(special.entr(shares) @ self.unlabelled)
        tables = family.log_normaliser(feature.prior + rows @ cells) - family.log_normaliser(feature.prior)
        labels = DIRICHLET.log_normaliser(rows.sum(axis=1) + 1) + entropy
        return float(tables.sum() + labels + self._log_precision(feature, data))

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, ...]:
        """Each class and value that occur together, how often, and the classes' odds before any value."""
        found = np.flatnonzero(self.labelled > 0)
        label = found // len(self.distinct)
        place = found - label * len(self.distinct)
        return label, place, self.labelled.take(found), prior_odds(self._class_sizes, label)

    @cached_property
    def _step(self) -> float:
        """How finely the values are recorded."""
        gaps = np.sort(np.diff(self.distinct))
        return float(gaps[(len(gaps) - 1) // 2])

    def _first_shares(self) -> np.ndarray:
        """The classes take equal runs of the values, in the order of their labelled rows' means."""
        order = np.argsort(self.labelled @ self.distinct / np.maximum(self._class_sizes, 1), kind="stable")
        middles = (self.sizes.cumsum() - self.sizes / 2) / self.n_rows
        return np.eye(self.n_classes)[:, order[(middles * self.n_classes).astype(int)]]

    def _log_precision(self, feature: Number | Binned, data: np.ndarray) -> float:
        """What it takes to go from the feature's data to the very values."""
        if isinstance(feature, Number):
            per_row = feature.log_constant(data) + np.log(self._step) * isinstance(feature, Gaussian)
            return float(self.sizes @ per_row)
        steps = (feature.highs - feature.lows) / self._step + 1
        # A bin of one value must say which, of all those in the range.
        n_alone = np.count_nonzero(steps == 1)
        others = max(np.ptp(self.distinct) / self._step + 1 - n_alone, 0)
        naming = -np.log(others + n_alone + 1) - special.betaln(n_alone + 1, others + 1)
        return float(-self.sizes @ np.log(steps[data]) - naming)
