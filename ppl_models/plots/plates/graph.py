"""A program's sites as nodes, edges and nested plates."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from inference.reading import Expression, Problem, Site, mask_of, obs_mask_pairs
from inference.structure import UnsupportedProgram

MOST_SITES, MOST_WITH_CONSTANTS = 60, 12

type Kind = Literal["hidden", "observed", "partly observed", "constant"]


@dataclass(frozen=True)
class Node:
    name: str
    kind: Kind
    distribution: str
    plates: tuple[str, ...]
    """The outermost first."""
    parents: tuple[str, ...] = ()


def read_graph(problem: Problem) -> tuple[list[Node], dict[str, str]]:
    """The nodes, parents first, and the plates' sizes in words."""
    if not _is_traced(problem):
        return _graph_of_density(problem)
    pairs = obs_mask_pairs(problem.sites)
    sites, kinds = [site for site, _ in pairs], {site.name: _kind(site, unseen) for site, unseen in pairs}
    _require_few(len(sites))
    sizes = {plate: site.shape[axis] for site in sites for axis, plate in site.plates.items()}
    reader = _Reader(sizes)
    parents = {site.name: reader.read(site) for site in sites}
    reader.read_named_columns(problem.data)
    constants = reader.constants if len(sites) <= MOST_WITH_CONSTANTS else {}
    constants = {name: plates for name, plates in constants.items() if name not in parents}
    paths = reader.paths(constants | {site.name: list(site.plates.values()) for site in sites})
    nodes = [Node(name, "constant", "", paths[name]) for name in constants]
    for site in sites:
        family = site.distribution.__name__.removesuffix("Probs").removesuffix("Logits")
        above = tuple(name for name in parents[site.name] if name in {node.name for node in nodes})
        nodes.append(
            Node(site.name, kinds[site.name], family.replace("Unit", "factor"), paths[site.name], above)
        )
    # A plate that a column divides, as documents do tokens, has no one size inside its outer plate.
    return nodes, {
        plate: f"{size:,}" + " in all" * (len(reader.around(plate)) > 1) for plate, size in sizes.items()
    }


def _is_traced(problem: Problem) -> bool:
    try:
        return not problem.needs_pyro and bool(problem.sites)
    except UnsupportedProgram:
        return False


def _graph_of_density(problem: Problem) -> tuple[list[Node], dict[str, str]]:
    """A program with a `scan`, or with no translation, shows its sites and plates but not their making."""
    sites = problem.density.named("unknown", "hidden", "observed", "factor")
    _require_few(len(sites))
    scans = list(dict.fromkeys(site.shape[0] for site in sites.values() if site.is_scanned))
    steps = {length: f"step {place + 1}" if place else "step" for place, length in enumerate(scans)}
    plates = {
        name: {0: steps[site.shape[0]], **site.plates} if site.is_scanned else site.plates
        for name, site in sites.items()
    }
    sizes = {plate: sites[name].shape[axis] for name, own in plates.items() for axis, plate in own.items()}
    paths = _Reader(sizes).paths({name: list(own.values()) for name, own in plates.items()})
    chained = _chained(problem) if scans else set()
    nodes = []
    for name, site in sites.items():
        kind: Kind = "hidden" if site.role in ("unknown", "hidden") else "observed"
        parents = tuple(each for each in sites if each in problem.inputs[name] and each != name)
        nodes.append(Node(name, kind, "given the step before" * (name in chained), paths[name], parents))
    return nodes, {plate: f"{size:,}" for plate, size in sizes.items()}


def _chained(problem: Problem) -> set[str]:
    """The hidden sites whose elements depend on each other."""
    found = set()
    for factor in problem.factors.factors if problem.has_factors else ():
        for name in problem.factors.spans.keys() & factor.sites:
            span = problem.factors.spans[name]
            if np.any(np.sum((factor.scope >= span.start) & (factor.scope < span.stop), axis=1) > 1):
                found.add(name)
    return found


def _require_few(n_sites: int) -> None:
    if n_sites > MOST_SITES:
        raise ValueError(
            f"The program has {n_sites:,} sites, and a plate diagram holds {MOST_SITES}. For a belief "
            "network, use net.draw()."
        )


def _kind(site: Site, unseen: Site | None) -> Kind:
    if unseen is None:
        return "observed" if site.is_observed else "hidden"
    gaps = np.asarray(mask_of(unseen))
    return "hidden" if gaps.all() else "partly observed" if gaps.any() else "observed"


class _Reader:
    """Follows each site's parameters back to the sites and the data that they are made from."""

    def __init__(self, sizes: dict[str, int]) -> None:
        self.sizes = sizes
        self.sites: dict[str, Site] = {}
        self.observed: dict[Expression, str] = {}
        self.constants: dict[str, list[str]] = {}
        self.links: dict[str, dict[tuple[str, str | None], bool]] = defaultdict(dict)
        """For each plate, the plates that columns send it to, and whether they do so one to one."""

    def read(self, site: Site) -> list[str]:
        """The names of a site's parents, constants included."""
        parts = [*site.parameters.values(), *(mask for mask, _ in site.masks)]
        names = self._sources(parts) + sorted(site.inputs)
        for part in self._walk(parts):
            if part.operation == "gather":
                self._read_gather(part, site)
            elif self._is_data(part) and part.data.dtype.kind == "f":
                each = part.shape[: len(site.shape)] == site.shape and len(part.shape) >= len(site.dims)
                plates = self.constants.get(str(part.name), site.plates.values()) if each else ()
                self.constants[str(part.name)] = [plate for plate in plates if plate in site.plates.values()]
                names.append(str(part.name))
        self.sites[site.name] = site
        if site.is_observed:
            self.observed.setdefault(site.value, site.name)
        return [name for name in dict.fromkeys(names) if name != site.name]

    def read_named_columns(self, data: dict) -> None:
        """A column that is named for a plate, as `doc` is, says what lies in it even if it is unused."""
        drawn = {value.name for value in self.observed}
        seen = {plate for site in self.sites.values() if site.is_observed for plate in site.plates.values()}
        for outer in (self.sizes.keys() & data.keys()) - drawn:
            column = np.asarray(data[outer])
            inner = [plate for plate in seen - {outer} if (self.sizes[plate],) == column.shape]
            if column.dtype.kind in "iu" and len(inner) == 1 and not self.links[inner[0]]:
                self.links[inner[0]][outer, outer] = False

    def paths(self, plates: dict[str, list[str]]) -> dict[str, tuple[str, ...]]:
        """Each node's plates and those around them, the one with the most nodes outermost."""
        whole = {
            name: {each: None for plate in own for each in self.around(plate)} for name, own in plates.items()
        }
        members = Counter(plate for own in whole.values() for plate in own)
        order = sorted(members, key=lambda plate: (-members[plate], len(self.around(plate))))
        return {name: tuple(plate for plate in order if plate in own) for name, own in whole.items()}

    def around(self, plate: str, within: tuple[str, ...] = ()) -> list[str]:
        """A plate after those that hold it. Crossed plates, such as users and films, hold nothing."""
        links = {link: single for link, single in self.links[plate].items() if link[0] not in within}
        outers = [outer for outer, _ in links]
        for (outer, _), is_one_to_one in links.items():
            chain = self.around(outer, (*within, plate))
            if outers.count(outer) == 1 and set(outers) <= {*chain, outer}:
                return chain if is_one_to_one else [*chain, plate]
        return [plate]

    def _read_gather(self, gather: Expression, site: Site) -> None:
        """`shares[doc]` in the plate of tokens puts that plate inside the plate of `shares`."""
        table, index = gather.inputs
        while index.operation == "convert_element_type":
            index = index.inputs[0]
        picks = index.inputs if index.operation == "concatenate" else [index]
        owners = [self.sites[name] for name in self._sources([table])]
        for axis, pick in zip(gather.params["dimension_numbers"].start_index_map, picks, strict=False):
            columns = [
                part for part in self._walk([pick]) if part.operation == "data" and len(part.shape) == 1
            ]
            if self._sources([pick]) or not columns:
                continue
            outers = {
                owner.plates.get(axis) for owner in owners if owner.shape[axis:][:1] == (table.shape[axis],)
            }
            inners = [plate for plate in site.plates.values() if self.sizes[plate] == np.prod(pick.shape)]
            for outer in outers - {None, *site.plates.values()} if inners else ():
                size = self.sizes[inners[0]]
                is_one_to_one = 1 < size <= table.shape[axis] and len(np.unique(pick.constant)) == size
                self.links[inners[0]][str(outer), columns[0].name] = is_one_to_one

    def _is_data(self, part: Expression) -> bool:
        return part.operation == "data" and part.name is not None and part not in self.observed

    def _sources(self, parts: Iterable[Expression]) -> list[str]:
        """The earlier sites, hidden or observed, that these expressions use."""
        names = (self.observed.get(p, p.name if p.operation == "site" else None) for p in self._walk(parts))
        return [name for name in names if name in self.sites]

    def _walk(self, parts: Iterable[Expression]) -> Iterator[Expression]:
        waiting, met = list(parts), set()
        while waiting:
            if (part := waiting.pop()) not in met:
                met.add(part)
                yield part
                waiting += () if part in self.observed else part.inputs
