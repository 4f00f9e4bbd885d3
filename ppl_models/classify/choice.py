"""Which distribution suits a column of numbers, judged by its values.

The candidates are ranked by the evidence of the values, which needs no labels. Where there are labels, the
first is overruled by any that predicts them clearly better, with each row left out in turn: a shape that
fits most values can still be far too sure about the rest.
"""

from functools import partial
from typing import Any

import numpy as np

from ppl_models.classify.bins import Binned, Binnings
from ppl_models.classify.features import MOST_COUNT, Count, Gaussian, LogNormal, Measured, Number
from ppl_models.classify.held_out import MOST_LABELLED, Sample
from ppl_models.classify.priors import GaussianPrior, within_sd
from ppl_models.classify.tally import ClassTally
from ppl_models.classify.units import Unit

MARGIN = 3.0
"""The log odds by which a choice must win over a plainer one: about 20 to 1."""
INFERRED = GaussianPrior()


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
    seen = numbers[~gaps] if (gaps := np.isnan(numbers)).any() else numbers
    if not len(seen) or (least := float(seen.min())) == (most := float(seen.max())):
        return None
    # A column that is nearly empty or constant could show the sample nothing.
    if not np.fmin.reduce(numbers[sample.rows]) < np.fmax.reduce(numbers[sample.rows]):
        sample = sample.with_rows(np.array([np.nanargmin(numbers), np.nanargmax(numbers)]))
    kept = ~gaps[sample.rows]
    values, label = numbers[sample.rows[kept]], sample.label[kept]

    def gaussian(prior: GaussianPrior) -> Gaussian:
        return Gaussian(name, site, unit, **_standardised(seen, values, label, sample.n_classes, prior))

    def lognormal() -> LogNormal:
        if least < 0:
            raise ValueError(f"The column {name!r} is declared lognormal, but holds {least:g}.")
        shift = 0.0 if least else float(seen[seen > 0].min())
        settings = _standardised(np.log(seen + shift), np.log(values + shift), label, sample.n_classes)
        return LogNormal(name, site, unit, shift, least, **settings)

    if form == "count":
        return Count(name, site, unit, float(seen.mean()), is_declared=True)
    if form in ("gaussian", "lognormal"):
        return gaussian(prior) if form == "gaussian" else lognormal()
    tally, shapes = ClassTally(values, label, sample.n_classes), list[Number]()
    # Two cells can say all that there is to say of two values.
    if form is None and (len(tally.distinct) > 2 or len(values) <= 3):
        shapes.append(gaussian(INFERRED))
        if least >= 0 and unit.name != "time":
            shapes.append(lognormal())
        if least >= 0 and unit.name == "number" and most < MOST_COUNT and (seen == np.floor(seen)).all():
            shapes.append(Count(name, site, unit, float(seen.mean()), is_declared=False))
    binned = partial(Binned, name, site, unit, concentration=concentration)
    binnings = Binnings(tally.distinct, tally.sizes, binned)
    best = _best(shapes, binnings, tally, concentration)
    if isinstance(best, Binned) and best.form != "binned" and len(seen) > len(values):
        distinct = np.unique(seen)
        # Codes that the sample missed get their own cells, unless they turn out to be no codes.
        if len(distinct) <= MOST_LABELLED:
            return binned(distinct, distinct)
    return gaussian(prior) if type(best) is Gaussian and prior != INFERRED else best


def _standardised(
    seen: np.ndarray, sampled: np.ndarray, label: np.ndarray, n_classes: int, prior: GaussianPrior = INFERRED
) -> dict[str, Any]:
    least, most = seen.min(), seen.max()
    size = max(most, -least)
    scale = size * (seen / size).std()
    return gaussian_settings(least, most, scale, sampled, np.sort(sampled), label, n_classes, prior)


def gaussian_settings(
    least: float,
    most: float,
    scale: float,
    sampled: np.ndarray,
    ordered: np.ndarray,
    label: np.ndarray,
    n_classes: int,
    prior: GaussianPrior,
) -> dict[str, Any]:
    """From a column's range and standard deviation, and a sample of it, which is given `ordered` too.

    An outlier does not move the centre, from which sums of squares are taken.
    """
    middle = len(ordered) // 2
    centre, scale = float(ordered[middle] + ordered[~middle]) / 2, float(scale) or 1.0
    sd = within_sd((sampled - centre) / scale, label, (ordered - centre) / scale, n_classes)
    span = most / scale - least / scale or 1.0
    return {"centre": centre, "scale": scale, "parameters": prior.parameters(centre, scale, sd, span)}


def _best(shapes: list[Number], binnings: Binnings, tally: ClassTally, concentration: float) -> Measured:
    """The candidates are numbered with the shapes first."""

    def candidate(i: int) -> Number | Binned:
        return shapes[i] if i < len(shapes) else binnings[i - len(shapes)]

    def evidence(i: int) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            found = tally.evidence(feature := candidate(i)) - MARGIN * isinstance(feature, LogNormal)
        return -np.inf if np.isnan(found) else found

    rivals = [*range(len(shapes)), *(len(shapes) + binnings.with_shape())] or list(range(len(binnings)))
    first = max(rivals, key=evidence) if len(rivals) > 1 else rivals[0]
    if len(shapes) + len(binnings) == 1 or not tally.labelled.any():
        return candidate(first)
    scores = np.append(
        [tally.held_out(each) for each in shapes], tally.held_out_in_bins(binnings, concentration)
    )
    # The more rivals there are, the likelier that one wins by luck.
    scores[first] += MARGIN + np.log(len(scores))
    return candidate(int(np.nanargmax(scores)))
