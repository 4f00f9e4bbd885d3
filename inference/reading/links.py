"""Find where a draw's parameter is simply an entry of a conjugate site, and what the draw adds to it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpyro import distributions as dist

from inference.reading.elements import MULTIPLY, SELECT, ElementReader
from inference.reading.expressions import Expression
from inference.reading.formulas import Pending, Take, Tape, Value
from inference.reading.movements import Place, broadcast_to

PRIORS_OF: dict[type, tuple[type, ...]] = {
    dist.CategoricalProbs: (dist.Dirichlet,),
    dist.MultinomialProbs: (dist.Dirichlet,),
    dist.BernoulliProbs: (dist.Beta,),
    dist.BinomialProbs: (dist.Beta,),
    dist.Poisson: (dist.Gamma, dist.Exponential),
}
YES, ONE = np.array(True), np.array(1.0)


class Link(NamedTuple):
    """Where `holds`, a draw adds `amount` to the cell of `site` at `index`."""

    site: str
    holds: np.ndarray
    amount: np.ndarray
    cell: Place


@dataclass(frozen=True, eq=False)
class DrawnFrom:
    """A site's distribution, in the expressions that its conjugacy depends on."""

    distribution: type
    parameter: Expression
    value: Expression
    total: Expression
    weight: Expression
    """Its scale, and zero where it is masked."""


def links_of(
    draw: DrawnFrom, reader: ElementReader, place: Place, priors: Mapping[str, type]
) -> tuple[list[Link], frozenset[str]]:
    """The links, and the sites that the draw also reads in any other way."""
    has_cells = PRIORS_OF[draw.distribution] == (dist.Dirichlet,)
    cells: Place = (reader.new_axis(draw.parameter.shape[-1]),) if has_cells else ()
    is_counted = draw.distribution is dist.MultinomialProbs
    parameter = reader.at(draw.parameter, broadcast_to(place + cells, draw.parameter))
    value = reader.at(draw.value, broadcast_to(place + cells * is_counted, draw.value))
    total, weight = (reader.at(each, broadcast_to(place, each)) for each in (draw.total, draw.weight))
    if isinstance(value, Pending) or isinstance(total, Pending) or isinstance(weight, Pending):
        return [], Tape.of([parameter, value, total, weight], 1).reads
    links, others = [], list[Value]()
    for branch, holds, scale in _branches(parameter, YES, ONE):
        source = branch.operation.source if isinstance(branch.operation, Take) else None
        row = tuple(each for each in branch.inputs if isinstance(each, np.ndarray))
        is_plain = draw.distribution is dist.Poisson or np.all(scale == 1)
        if (
            not source
            or source.operation != "site"
            or priors.get(str(source.name)) not in PRIORS_OF[draw.distribution]
            or not is_plain
            or (has_cells and not _is_whole_row(row, holds, cells[0], source.shape[-1]))
        ):
            others.append(branch)
            continue
        if is_counted:
            added = [(row[-1], value)]
        elif has_cells:
            added = [(value.astype(int), ONE)]
        elif draw.distribution is dist.Poisson:
            added = [(np.array(0), value), (np.array(1), scale)]
        else:
            added = [(np.array(0), total - value), (np.array(1), value)]
        row = row[:-1] if has_cells else row
        links += [Link(str(source.name), holds, np.asarray(weight * n), (*row, cell)) for cell, n in added]
    return links, Tape.of(others, 1).reads


def _branches(
    value: Value, holds: np.ndarray, scale: np.ndarray
) -> Iterator[tuple[Pending, np.ndarray, np.ndarray]]:
    """What a value is chosen from by known conditions, each with where it holds and its known multiple."""
    if not isinstance(value, Pending):
        return
    name = getattr(getattr(value.operation, "primitive", None), "name", None)
    known = [each for each in value.inputs if isinstance(each, np.ndarray)]
    if value.operation == SELECT and isinstance(value.inputs[0], np.ndarray):
        for number, case in enumerate(value.inputs[1:]):
            yield from _branches(case, np.asarray(holds & (value.inputs[0] == number)), scale)
    elif name == MULTIPLY.primitive.name and known:
        for each in value.inputs:
            yield from _branches(each, holds, np.asarray(scale * known[0]))
    elif name == "copy" or (
        name == "convert_element_type" and dict(value.operation.params)["new_dtype"] == np.float64
    ):
        yield from _branches(value.inputs[0], holds, scale)
    else:
        yield value, holds, scale


def _is_whole_row(index: Place, holds: np.ndarray, cells: np.ndarray, n_cells: int) -> bool:
    def varies(array: np.ndarray) -> bool:
        return array.ndim >= cells.ndim and array.shape[-cells.ndim] > 1

    is_in_order = index[-1].size == n_cells == len(cells) and np.all(index[-1] == cells)
    return bool(is_in_order) and not any(map(varies, (*index[:-1], holds)))
