"""What a continuous site's prior says of it: its conjugate cells, its centre and its spread."""

from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import numpy as np
from numpyro import distributions as dist

from inference.reading.conjugacy import family_of_prior
from inference.reading.expressions import evaluated
from inference.reading.regressions import alike_rows
from inference.reading.terms import TracedSite
from inference.structure.density import JointDensity
from inference.structure.factors import Conjugate, Standardised, Values
from inference.structure.floors import ZERO
from inference.structure.graph import Arrays, Formula

CENTRED_ON_LOC = (
    *(dist.Normal, dist.MultivariateNormal, dist.StudentT, dist.MultivariateStudentT),
    *(dist.Cauchy, dist.Laplace, dist.Logistic, dist.Gumbel),
)
NEAR_ZERO = 2.0


def conjugate_of(site: TracedSite) -> Conjugate:
    family, layout = family_of_prior(site.distribution, [dist.BernoulliProbs, dist.Poisson]), site.layout
    assert family
    parts = [
        site.parameters[name] if name else site.one for name in family.priors[site.distribution.__name__]
    ]
    shape = layout.shape if len(parts) == 1 else (*layout.shape, len(parts))
    reads = frozenset().union(*(part.sites for part in parts))
    rows = alike_rows(parts[0], shape) if site.distribution is dist.Dirichlet else None

    def prior(values: Values, xp: ModuleType) -> Any:
        if rows and 1 < len(rows.sizes) < shape[0]:
            return xp.maximum(rows.formula(values, xp), ZERO)[rows.group]
        cells, own = evaluated(parts, values, xp), xp if reads else np
        whole = cells[0] if len(cells) == 1 else own.stack(own.broadcast_arrays(*cells), axis=-1)
        return xp.broadcast_to(own.maximum(whole.astype(float), ZERO), shape)

    return Conjugate(layout.name, family, shape, site.distribution is dist.Beta, prior, reads, rows)


def standardised(site: TracedSite, hidden: Collection[str]) -> Standardised | None:
    is_vector = site.distribution is dist.MultivariateNormal
    if site.weight or not (is_vector or site.distribution is dist.Normal):
        return None
    loc, scale = site.parameters["loc"], site.parameters["scale_tril" if is_vector else "scale"]
    reads = loc.sites | scale.sites
    if not reads or site.layout.name in reads or not reads.isdisjoint(hidden):
        return None
    rows = alike_rows(loc, site.layout.shape) if len(loc.shape) == 2 else None
    return Standardised(_in_floats(loc.evaluate), _in_floats(scale.evaluate), reads, is_vector, rows)


def origins(continuous: Mapping[str, TracedSite], density: JointDensity) -> Arrays:
    """The centres of the sites' priors, if some lie far from zero, as that of a year or a timestamp does."""
    centres = {
        name: site.parameters["loc"]
        for name, site in continuous.items()
        if site.distribution in CENTRED_ON_LOC and site.parameters["loc"].sites <= continuous.keys()
    }
    if not any(not loc.sites and np.any(np.abs(loc.constant) > NEAR_ZERO) for loc in centres.values()):
        return {}
    values = density.random_values(0, 0.0, continuous)
    for name, loc in centres.items():
        values[name] = np.zeros(continuous[name].layout.shape) + np.nan_to_num(
            loc.evaluate(values, np), posinf=0, neginf=0
        )
    return {name: values[name] for name in centres}


def _in_floats(formula: Formula) -> Formula:
    """People write `Normal(0, scale)`."""
    return lambda values, xp: xp.asarray(formula(values, xp), float)
