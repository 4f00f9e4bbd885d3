"""What a program observes, and which of its arguments that comes from."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpyro import distributions as dist

from inference.reading.draws import mask_of
from inference.reading.expressions import data_behind
from inference.reading.identity import NUMBERS
from inference.reading.tracing import Site

type Observed = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Each observed site's dimensions and values."""


def observed_in(sites: list[Site]) -> Observed:
    return {
        site.data_name: (
            site.dims,
            np.broadcast_to(_lasting(site.value.constant), site.shape + site.event_shape),
        )
        for site in sites
        if site.is_observed and not site.value.sites and site.distribution is not dist.Unit
    }


def _lasting(values: np.ndarray) -> np.ndarray:
    """A copy, unless their owner has already locked them."""
    return values if values.flags.owndata and not values.flags.writeable else values.copy()


def seen_in(sites: list[Site]) -> dict[str, np.ndarray]:
    masks = {site.data_name: mask_of(site) for site in sites if site.is_observed}
    return {name: mask for name, mask in masks.items() if mask is not None and not mask.all()}


def discrete_types(sites: list[Site]) -> dict[str, type]:
    """Counts have no bound, and a vague prior can draw very large ones."""
    return {
        site.data_name: np.int32 if getattr(site.distribution, "has_enumerate_support", False) else np.int64
        for site in sites
        if site.is_observed and site.support.is_discrete
    }


def observed_arguments(sites: list[Site]) -> list[str]:
    behind = [
        data_behind([site.value]) for site in sites if site.is_observed and site.distribution is not dist.Unit
    ]
    parameters = data_behind([each for site in sites for each in site.parameters.values()])
    return [name for names in behind for name in names if len(names) == 1 or name not in parameters]


def arguments_equal_to(observed: Observed, data: Mapping[str, Any]) -> list[str]:
    """All that can be told of a program that cannot be read. Its sites may each observe a part of one."""
    values = [each.ravel() for _, each in observed.values()]
    values.append(np.concatenate([np.zeros(0), *values]))

    def is_observed(given: Any) -> bool:
        sized = (each for each in values if each.size == np.size(given))
        return any(
            np.array_equal(each, np.ravel(own), equal_nan=True)
            for each in sized
            for own in (given, np.transpose(given))
        )

    equal = [name for name, given in data.items() if isinstance(given, NUMBERS) and is_observed(given)]
    return [name for name in equal if np.ndim(data[name])] or equal


def sole_arguments(sites: list[Site], data: Mapping[str, Any]) -> dict[str, str]:
    uses = Counter(name for site in sites for name in site.arguments_read)
    return {
        site.data_name: name
        for site in sites
        if site.is_observed and site.value.operation == "data" and uses[name := str(site.value.name)] == 1
        if data[name].shape == site.shape + site.event_shape
    }
