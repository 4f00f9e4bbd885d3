"""Which family a site belongs to, by the distributions that each family lists."""

from collections.abc import Collection, Iterable

from numpyro import distributions as dist

from inference.structure.families import FAMILIES, Family


def is_among(distribution: type, names: Collection[str]) -> bool:
    """Only NumPyro's own classes count: a user's class of the same name may mean anything."""
    return distribution.__name__ in names and getattr(dist, distribution.__name__) is distribution


def family_of_prior(prior: type, draws: Iterable[type] = ()) -> Family | None:
    """A prior can be conjugate to several likelihoods, so those of the draws that use it choose."""
    candidates = [family for family in FAMILIES if is_among(prior, family.priors)]
    used = (family for draw in draws for family in candidates if is_among(draw, family.draws))
    return next(used, candidates[0]) if len(candidates) > 1 else next(iter(candidates), None)


def is_discrete_draw(distribution: type) -> bool:
    return any(family.is_discrete and is_among(distribution, family.draws) for family in FAMILIES)


def is_categorical_draw(distribution: type) -> bool:
    return any(family.is_categorical and is_among(distribution, family.draws) for family in FAMILIES)
