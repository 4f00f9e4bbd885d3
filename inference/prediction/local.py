"""Which unknowns belong to the units of new data, and which keep their posterior."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from inference.prediction.conditional import Conditional
from inference.prediction.shares import choice_from_shares
from inference.prediction.units import NO_OWNER, owners, tied
from inference.reading.problem import Problem
from inference.structure.density import JointDensity, SiteLayout
from inference.structure.graph import Arrays, UnsupportedProgram


class Local(NamedTuple):
    """The plate of the new units, and for each of their unknowns the axis that it lies along."""

    plate: str
    size: int
    axes: dict[str, int]

    @classmethod
    def find(cls, training: Problem, new: Problem, plates: Collection[str] | None) -> "Local | None":
        """By default the plates are those whose size has changed, and that of documents' shares."""
        before = training.density.sites
        unknown = new.density.named("unknown", "param").items()
        sites = {name: site for name, site in unknown if name not in training.density.named("observed")}
        for name, site in sites.items():
            if name not in before or len(before[name].shape) != len(site.shape):
                raise UnsupportedProgram(name, "the fit has no draws of it, or none with these axes")
        sizes = [
            (dim, size, earlier)
            for name, site in sites.items()
            for dim, size, earlier in zip(site.dims, site.shape, before[name].shape, strict=True)
        ]
        changed = {dim for dim, size, earlier in sizes if size != earlier}
        if plates is None:
            choice = choice_from_shares(training.structure) if training.has_structure else None
            plates = {sites[choice.table.name].dims[0]} if choice else set()
            _require_unambiguous(new, changed - plates)
            plates |= changed
        elif stray := {*plates} - {dim for dim, _, _ in sizes}:
            raise ValueError(
                f"No unknown lies in a plate {min(stray)!r}. They have {sorted({s[0] for s in sizes})}."
            )
        elif grown := {dim for dim, size, earlier in sizes if size > earlier} - {*plates}:
            raise ValueError(f"The plate {min(grown)!r} is larger than in training, so `new` must name it.")
        return cls._along(plates, sites.values(), before)

    @classmethod
    def _along(cls, plates: Collection[str], sites: Collection[SiteLayout], before: dict) -> "Local | None":
        along = [(site, axis) for site in sites for axis, dim in enumerate(site.dims) if dim in plates]
        for site, axis in along:
            is_alike = site.shape[axis] == along[0][0].shape[along[0][1]]
            if not is_alike or axis >= len(site.element_shape) or site.role == "param":
                reason = (
                    f"its shape is {site.shape} on the new data, and was {before[site.name].shape}. New "
                    "units have unknowns of their own in one plate only, so keep other sizes as they were"
                )
                raise UnsupportedProgram(site.name, reason)
        if not along:
            return None
        site, axis = along[0]
        return cls(site.dims[axis], site.shape[axis], {each.name: axis for each, axis in along})

    def owners(self, density: JointDensity, conditional: Conditional) -> np.ndarray:
        """The new unit that each of the conditional's units belongs to, as a token does to its document."""
        site, some, moved = next(iter(self.axes)), density.random_values(0), density.random_values(1)

        def terms_with(is_moved: np.ndarray) -> Arrays:
            masks = {
                n: is_moved.reshape(-1, *[1] * (some[n].ndim - axis - 1)) for n, axis in self.axes.items()
            }
            values = some | {name: np.where(mask, moved[name], some[name]) for name, mask in masks.items()}
            return density.at(values, list(self.axes)) | {"": conditional.log_likelihood(values)}

        found = owners(site, self.size, terms_with)
        for name, axis in self.axes.items():
            by_unit = np.moveaxis(found[name], axis, -1)
            if np.any((by_unit != NO_OWNER) & (by_unit != np.arange(self.size))):
                raise tied(name)
        owner = found[""]
        for part in conditional.units.parts:
            if part.dim == self.plate:
                owner[part.first : part.first + part.size] = np.arange(self.size)
        if np.any((owner == NO_OWNER) & (conditional.log_likelihood(some) != 0)):
            reason = f"some of the new data belong to no one {self.plate!r}, so they cannot be scored by it"
            raise UnsupportedProgram(site, reason)
        return owner


def _require_unambiguous(new: Problem, plates: set[str]) -> None:
    """A size such as `group.max() + 1` also shrinks when the new rows merely lack the last groups."""
    observed = {dim for site in new.density.named("observed").values() for dim in site.dims}
    if new.reads_values and (unclear := plates - observed):
        raise ValueError(
            f"The program takes the size of {min(unclear)!r} from its data, and that size has changed. "
            f"If these are new units, pass new={min(unclear)!r}. If they are fitted ones, pass new=()."
        )
