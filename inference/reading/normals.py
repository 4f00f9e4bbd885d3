"""Read a variance, and a mean whose spread scales with it, as one normal-inverse-gamma table."""

import numpy as np
from numpyro import distributions as dist

from inference.reading.expressions import Expression
from inference.reading.lookups import Known, NotALookup, Pick, Place, broadcast_place, locate
from inference.reading.priors import row_axes
from inference.reading.tracing import Site
from inference.structure.families import NORMAL
from inference.structure.graph import Table, UnsupportedProgram


def normal_pairs(sites: list[Site]) -> list[tuple[Site, Site]]:
    """Each mean and variance that some observed Normal depends on."""
    unknown = [site for site in sites if not site.is_observed]
    variances = [site for site in unknown if site.distribution is dist.InverseGamma and not site.inputs]
    used = [site.inputs for site in sites if site.distribution is dist.Normal and site.is_observed]
    return [
        (mean, variance)
        for mean in unknown
        for variance in variances
        if mean.distribution is dist.Normal
        and mean.inputs == {variance.name}
        and any({mean.name, variance.name} <= inputs for inputs in used)
    ]


def read_normal_table(mean: Site, variance: Site) -> Table:
    centre, scale = mean.parameters["loc"], mean.parameters["scale"]
    own = tuple(map(Known, np.indices(mean.shape, sparse=True)))
    try:
        source, place, power = _as_power(scale, broadcast_place(own, scale.shape, mean.shape), scaled=True)
        if mean.masks or variance.masks or centre.sites or power != 0.5 or source.shape != mean.shape:
            raise NotALookup
        require_same(place, own, mean.shape)
    except NotALookup:
        reason = f"its prior is not Normal(a constant, sqrt({variance.name} / a constant)), row for row"
        raise UnsupportedProgram(mean.name, reason) from None
    at_one = np.asarray(scale.evaluate({variance.name: np.ones(mean.shape)}), float)
    shape, rate = (variance.parameters[name].constant for name in ("concentration", "rate"))
    positive = all(np.all((each > 0) & (each < np.inf)) for each in (at_one, shape, rate))
    if not (positive and np.isfinite(centre.constant).all()):
        raise ValueError(
            f"The priors of {mean.name!r} and {variance.name!r} must be finite, with positive scales."
        )
    cells = NORMAL.from_parameters(centre.constant, at_one**-2, shape, rate)
    axes = row_axes(mean)
    prior = np.broadcast_to(cells, (*mean.shape, 4))[
        tuple(slice(None) if axis in axes else 0 for axis in range(len(mean.shape)))
    ]
    dims = (*(mean.dims[axis] for axis in axes), f"{mean.name}_part")
    return Table(mean.name, dims, (*prior.shape[:-1], 2), NORMAL, prior, parts=(mean.name, variance.name))


def locate_normal(site: Site, place: Place) -> tuple[tuple[str, str], Place]:
    """The sites that a Normal's mean and variance come from, and the place that it has in both."""
    loc, scale = site.parameters["loc"], site.parameters["scale"]
    mean, row = locate(loc, broadcast_place(place, loc.shape, site.shape))
    variance, other_row, power = _as_power(scale, broadcast_place(place, scale.shape, site.shape), False)
    if mean.operation != "site" or power != 0.5 or mean.shape != variance.shape:
        raise NotALookup
    require_same(row, other_row, mean.shape)
    return (str(mean.name), str(variance.name)), row


def _as_power(node: Expression, place: Place, scaled: bool) -> tuple[Expression, Place, float]:
    """The site that a value is a power of, its place, and the power. `scaled` allows constant factors."""
    node, place = locate(node, place)
    if node.operation == "site":
        return node, place, 1.0
    varying = [item for item in node.inputs if item.sites]
    if len(varying) != 1:
        raise NotALookup
    inner, is_first = varying[0], varying[0] is node.inputs[0]
    if node.operation == "sqrt":
        power = 0.5
    elif node.operation == "pow" and is_first and not np.ptp(node.inputs[1].constant):
        power = float(node.inputs[1].constant.flat[0])
    elif scaled and node.operation in ("mul", "div"):
        power = 1.0 if is_first or node.operation == "mul" else -1.0
    else:
        raise NotALookup
    source, place, below = _as_power(inner, broadcast_place(place, inner.shape, node.shape), scaled)
    return source, place, power * below


def require_same(place: Place, other: Place, shape: tuple[int, ...]) -> None:
    if not all(size == 1 or _same(*pair) for *pair, size in zip(place, other, shape, strict=True)):
        raise NotALookup


def _same(one: object, other: object) -> bool:
    if isinstance(one, Known) and isinstance(other, Known):
        return bool(np.all(one.values == other.values))
    if isinstance(one, Pick) and isinstance(other, Pick):
        alike = one.site == other.site and np.array_equal(one.lookup, other.lookup)  # type: ignore[arg-type]
        return alike and _same(one.element, other.element) and _same(one.key, other.key)
    return one is other
