"""The units of a program's data: the rows, documents or groups that are scored one by one."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from inference.structure.graph import Arrays, UnsupportedProgram

NO_OWNER = -1
MOST_NAMED = 8


class Part(NamedTuple):
    """The units along one plate, and the observed sites that they hold."""

    dim: str
    first: int
    size: int
    sites: list[str]

    @property
    def name(self) -> str:
        """The many sites of a loop go by what their names have before the number."""
        stems = (site.rstrip("0123456789").rstrip("_") or site for site in self.sites)
        return "_".join(dict.fromkeys(stems) if len(self.sites) > MOST_NAMED else self.sites)


@dataclass
class Units:
    """Numbers the units, part after part, as sites ask for them.

    A site's units lie along the plate that is `preferred`, or else its first plate in which no continuous
    unknown lies, or else its first axis. Sites share their units if they share that plate or, with no plate,
    its length.
    """

    plates_of_unknowns: Collection[str]
    preferred: str | None = None
    parts: list[Part] = field(default_factory=list)

    def __len__(self) -> int:
        return sum(part.size for part in self.parts)

    def axis(self, shape: tuple[int, ...], plates: Mapping[int, str]) -> int | None:
        """That along which a site's units lie, if it has any."""
        free = [axis for axis in sorted(plates) if plates[axis] not in self.plates_of_unknowns]
        chosen = [axis for axis in plates if plates[axis] == self.preferred]
        return next(iter([*chosen, *free, *(axis for axis, n in enumerate(shape) if n > 1)]), None)

    def of(self, site: str, shape: tuple[int, ...], plates: Mapping[int, str]) -> np.ndarray:
        """Each element's unit, as an array of the site's shape."""
        axis = self.axis(shape, plates)
        size, dim = (1, None) if axis is None else (shape[axis], plates.get(axis))
        alike = (part for part in self.parts if part.size == size and dim in (None, part.dim))
        if (part := next(alike, None)) is None:
            self.parts.append(part := Part(dim or f"{site}_dim_{axis or 0}", len(self), size, []))
        along = [size if each == axis else 1 for each in range(len(shape))]
        return np.broadcast_to(np.arange(part.first, part.first + size).reshape(along), shape)

    def note(self, site: str, units: np.ndarray) -> None:
        """Record that an observed site has elements in these units."""
        for part in self.parts:
            if site not in part.sites and np.any((part.first <= units) & (units < part.first + part.size)):
                part.sites.append(site)


def owners(site: str, size: int, terms_with: Callable[[np.ndarray], Arrays]) -> Arrays:
    """For each element of some terms, which one of `size` things it depends on, or `NO_OWNER`.

    `terms_with` gives the terms when the things that a mask marks are moved. Those whose number has a given
    bit are moved together, so the terms that change spell out their owner's number.
    """
    numbers = np.arange(size)
    still = terms_with(np.zeros(size, bool))

    def changed(mask: np.ndarray) -> Arrays:
        return {name: differs(term, still[name]) for name, term in terms_with(mask).items()}

    found = {name: np.where(each, 0, NO_OWNER) for name, each in changed(np.ones(size, bool)).items()}
    for bit in range((size - 1).bit_length()):
        has_bit = (numbers >> bit) & 1 == 1
        with_bit, without = changed(has_bit), changed(~has_bit)
        for name, owner in found.items():
            if np.any(with_bit[name] & without[name]):
                raise tied(site)
            owner += with_bit[name] * (owner >= 0) * 2**bit
    return found


def sum_by(owner: np.ndarray, terms: np.ndarray, size: int) -> np.ndarray:
    """Each owner's total. Terms that have none are left out."""
    return np.bincount(np.ravel(owner) - NO_OWNER, np.ravel(terms), size + 1)[1:]


def differs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return ~np.isclose(first, second, rtol=1e-12, atol=0, equal_nan=True)


def tied(site: str) -> UnsupportedProgram:
    reason = "its elements are tied to each other, as along a chain, so they cannot be taken one by one"
    return UnsupportedProgram(site, reason)
