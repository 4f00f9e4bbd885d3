"""Which distribution suits a column of numbers, judged by its values.

The candidates are ranked by the evidence of the values, which needs no labels. Where there are labels, the
first is overruled by any that predicts them clearly better, with each row left out in turn: a shape that
fits most values can still be far too sure about the rest. Both scores come from a tally of a bounded sample.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from inference.structure import DIRICHLET
from ppl_models.classify.bins import Binned, even_bins
from ppl_models.classify.features import MOST_COUNT, Count, Feature, Gaussian, LogNormal, Measured
from ppl_models.classify.priors import GaussianPrior, within_sd
from ppl_models.classify.units import Unit

MOST_LABELLED, MOST_UNLABELLED, MOST_CLASSES = 4000, 1000, 32
"""Of the rows and classes that a choice looks at."""
BINS = 2, 3, 4, 6, 8, 12, 16, 24, 32
MARGIN = 3.0
"""The log odds by which a choice must win over a plainer one: about 20 to 1."""
WORST_LOSS = 10.0
"""No one held-out row costs more than this in log probability, so that an outlier does not decide."""
COMMON = 0.1
"""The share of rows that makes one value too common for any smooth shape."""
EM_STEPS = 12


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of the table's rows, with their classes renumbered, and -1 where they have none."""

    rows: np.ndarray
    label: np.ndarray
    n_classes: int

    @classmethod
    def of(cls, label: np.ndarray, n_classes: int) -> Sample:
        """An equal room for each class, so that a rare one is heard. The same labels give the same rows."""
        sizes, n_kept = np.bincount(label + 1, minlength=n_classes + 1), min(n_classes, MOST_CLASSES)
        largest = np.sort(np.argsort(-sizes[1:], kind="stable")[:n_kept])
        rooms = {-1: MOST_UNLABELLED} | dict.fromkeys(largest.tolist(), MOST_LABELLED // n_kept)
        rng = np.random.default_rng(0)
        groups = [
            rng.choice(np.flatnonzero(label == k), min(room, sizes[k + 1]), replace=False)
            for k, room in rooms.items()
        ]
        renumbered = np.repeat(np.arange(-1, n_kept), list(map(len, groups)))
        return cls(np.concatenate(groups), renumbered, n_kept)

    def with_rows(self, rows: np.ndarray) -> Sample:
        """With some more rows, unlabelled."""
        return Sample(
            np.append(self.rows, rows), np.append(self.label, np.full(len(rows), -1)), self.n_classes
        )


class Tally:
    """How many rows have each distinct value: in each class, and with no label."""

    def __init__(self, numbers: np.ndarray, sample: Sample) -> None:
        seen = ~np.isnan(values := numbers[sample.rows])
        self.n_classes, self.values, self.label = sample.n_classes, values[seen], sample.label[seen]
        self.distinct, place, self.sizes = np.unique(self.values, return_inverse=True, return_counts=True)
        width = self.n_classes + 1
        table = np.bincount(place * width + self.label + 1, minlength=len(self.distinct) * width)
        self.unlabelled, self.labelled = np.hsplit(table.reshape(-1, width).astype(float), [1])
        place, self._classes = np.nonzero(self.labelled)
        self._pairs, self._repeats = self.distinct[place], self.labelled[place, self._classes]

    @cached_property
    def step(self) -> float:
        """How finely the values are recorded."""
        return float(np.quantile(np.diff(self.distinct), 0.5, method="lower"))

    def held_out(self, feature: Measured) -> float:
        data = feature.code(self._pairs)
        counts = feature.counts(data, self._classes, self.n_classes, self._repeats)
        return float(self._repeats @ held_out(feature, data, self._classes, counts, self._repeats))

    def evidence(self, feature: Measured) -> float:
        """log P(values and labels), with each value one `step` wide. Missing labels give a bound."""
        data, shares = feature.code(self.distinct), self._first_shares()
        for _ in range(EM_STEPS * bool(self.unlabelled.any())):
            sizes, counts = self._counts(feature, data, shares)
            scores = feature.log_likelihood(data, feature.family.mode(feature.prior + counts))
            shares = special.softmax(scores + np.log(sizes + 1), axis=1)
        sizes, counts = self._counts(feature, data, shares)
        return (
            feature.family.log_evidence(np.broadcast_to(feature.prior, counts.shape), counts)
            + DIRICHLET.log_evidence(np.ones(self.n_classes), sizes)
            + float(np.sum(self.unlabelled * special.entr(shares)))
            + self._log_precision(feature, data)
        )

    def _first_shares(self) -> np.ndarray:
        """The classes take equal runs of the values, in the order of their labelled rows' means."""
        sizes = self.labelled.sum(axis=0)
        order = np.argsort(self.distinct @ self.labelled / np.maximum(sizes, 1), kind="stable")
        middles = (self.sizes.cumsum() - self.sizes / 2) / len(self.values)
        return np.eye(self.n_classes)[order[(middles * self.n_classes).astype(int)]]

    def _counts(self, feature: Measured, data: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, ...]:
        rows = self.labelled + self.unlabelled * shares
        place, label = np.nonzero(rows)
        counts = feature.counts(data[place], label, self.n_classes, rows[place, label])
        if isinstance(feature, Gaussian):
            # Each value is spread over its step. Otherwise a Gaussian could shrink without end on to a tie.
            counts[:, 2] += (self.step * feature.slope(data)) ** 2 / 12 @ rows
        return rows.sum(axis=0), counts

    def _log_precision(self, feature: Measured, data: np.ndarray) -> float:
        """What it takes to go from the feature's data to the very values."""
        if not isinstance(feature, Binned):
            per_row = feature.log_constant(data) + np.log(self.step) * isinstance(feature, Gaussian)
            return float(self.sizes @ per_row)
        steps = (feature.highs - feature.lows) / self.step + 1
        # A bin of one value must say which, of all those in the range.
        n_alone = np.count_nonzero(steps == 1)
        others = max(np.ptp(self.distinct) / self.step + 1 - n_alone, 0)
        naming = -np.log(others + n_alone + 1) - special.betaln(n_alone + 1, others + 1)
        return float(-self.sizes @ np.log(steps[data]) - naming)


def left_out_scores(feature: Feature, data: Any, label: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Rows by classes: each cell's log predictive given all the other rows, from the `counts` of them all."""
    posterior = feature.prior + counts
    scores = feature.log_predictive(data, posterior)
    own = feature.log_left_out(data, label, posterior)
    scores[np.arange(len(label)), label] = np.where(np.isfinite(own), own, scores.min(axis=1))
    return scores


def log_chances(scores: np.ndarray, label: np.ndarray, worst: float = WORST_LOSS) -> np.ndarray:
    """The log probability that each row's scores give to its label."""
    odds = scores - scores[np.arange(len(label)), label, None]
    return -np.log(np.einsum("nk->n", np.exp(np.minimum(odds, worst, out=odds), out=odds)))


def held_out(feature: Feature, data: Any, label: np.ndarray, counts: np.ndarray, repeats: Any = None) -> Any:
    """Each row's log P(class given its cell and all the other rows). A row may stand for some `repeats`."""
    sizes = np.bincount(label, repeats, len(counts))
    return log_chances(left_out_scores(feature, data, label, counts) + np.log(sizes + 1), label)


def choose(
    name: Any,
    site: str,
    unit: Unit,
    numbers: np.ndarray,
    sample: Sample,
    form: str | None,
    concentration: float,
    prior: GaussianPrior,
) -> Measured | None:
    """The best feature for these numbers, of any `form` or of the one given. None if they do not vary."""
    seen = numbers[~np.isnan(numbers)]
    if not len(seen) or seen.min() == seen.max():
        return None
    # A column that is nearly empty or constant could show the sample nothing.
    if not np.fmin.reduce(numbers[sample.rows]) < np.fmax.reduce(numbers[sample.rows]):
        sample = sample.with_rows(np.array([np.nanargmin(numbers), np.nanargmax(numbers)]))
    tally = Tally(numbers, sample)

    def candidates() -> Iterator[Measured]:
        is_amount = form is None and unit.name != "time" and seen.min() >= 0
        if form in (None, "gaussian"):
            yield Gaussian(name, site, unit, **_standardised(seen, tally.values, tally, GaussianPrior()))
        if form == "lognormal" or is_amount:
            yield _lognormal(name, site, unit, seen, tally)
        is_whole = is_amount and seen.max() < MOST_COUNT and (seen == np.floor(seen)).all()
        if form == "count" or (is_whole and unit.name == "number"):
            yield Count(name, site, unit, float(seen.mean()), form is not None)
        if form in (None, "binned"):
            yield from (Binned(name, site, unit, *bins, concentration) for bins in _binnings(tally))

    best = _best(list(candidates()), tally)
    if isinstance(best, Binned) and best.form != "binned" and len(seen) > len(tally.values):
        distinct = np.unique(seen)
        # Codes that the sample missed get their own cells, unless they turn out to be no codes.
        if len(distinct) <= MOST_LABELLED:
            return Binned(name, site, unit, distinct, distinct, concentration)
    if type(best) is Gaussian and prior != GaussianPrior():
        return Gaussian(name, site, unit, **_standardised(seen, tally.values, tally, prior))
    return best


def _standardised(
    seen: np.ndarray, sampled: np.ndarray, tally: Tally, prior: GaussianPrior
) -> dict[str, Any]:
    """A Gaussian's settings. An outlier does not move its centre, from which sums of squares are taken."""
    size = max(seen.max(), -seen.min())
    centre, scale = float(np.median(sampled)), float(size * (seen / size).std()) or 1.0
    sd = within_sd((sampled - centre) / scale, tally.label, tally.n_classes)
    span = seen.max() / scale - seen.min() / scale or 1.0
    return {"centre": centre, "scale": scale, "parameters": prior.parameters(centre, scale, sd, span)}


def _lognormal(name: Any, site: str, unit: Unit, seen: np.ndarray, tally: Tally) -> LogNormal:
    if (least := float(seen.min())) < 0:
        raise ValueError(f"The column {name!r} is declared lognormal, but holds {least:g}.")
    shift = 0.0 if least else float(seen[seen > 0].min())
    settings = _standardised(np.log(seen + shift), np.log(tally.values + shift), tally, GaussianPrior())
    return LogNormal(name, site, unit, shift, least, **settings)


def _binnings(tally: Tally) -> Iterator[tuple[Any, Any]]:
    distinct, n_rows = tally.distinct, len(tally.values)
    for n_bins in BINS:
        if n_bins == 2 or (n_bins < len(distinct) and 4 * n_bins <= n_rows):
            yield even_bins(distinct, tally.sizes, n_bins)
    if 2 * len(distinct) <= n_rows:
        yield distinct, distinct


def _best(candidates: Sequence[Measured], tally: Tally) -> Measured:
    if len(candidates) == 1 or (len(tally.distinct) == 2 and len(tally.values) > 3):
        # Two cells can say all that there is to say of two values.
        return candidates[-1]
    shapes = [each for each in candidates if not isinstance(each, Binned)]
    bins = [each for each in candidates if isinstance(each, Binned) and _has_shape(each, tally)]
    # Codes are merged only at the word of the labels.
    shapes += [each for each in bins if each.form != "binned"] or bins
    with np.errstate(over="ignore", invalid="ignore"):
        evidences = [
            tally.evidence(each) - MARGIN * isinstance(each, LogNormal) for each in shapes or candidates
        ]
    first = (shapes or candidates)[int(np.nan_to_num(evidences, nan=-np.inf).argmax())]
    if not tally.labelled.any():
        return first
    # The more rivals there are, the likelier that one wins by luck.
    lead = MARGIN + np.log(len(candidates))
    return max(candidates, key=lambda each: tally.held_out(each) + lead * (each is first))


def _has_shape(bins: Binned, tally: Tally) -> bool:
    """Whether these bins may be chosen for their evidence alone.

    Bins fit any values, but forget their order, which is what carries a few labels to other rows. So they
    stand only if they are few, and are codes or set apart a common value, such as an amount of zero.
    """
    n_rows, alone = len(tally.values), bins.lows == bins.highs
    sizes = tally.sizes[tally.distinct.searchsorted(bins.lows[alone])]
    least = 2 if alone.all() else max(2, COMMON * n_rows)
    return len(alone) ** 2 <= 2 * n_rows and bool((sizes >= least).any())
