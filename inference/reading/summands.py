"""Take apart a `factor` that a program has already summed, so that each part reads few hidden elements."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from inference.reading.elements import MULTIPLY, ElementReader, applied
from inference.reading.expressions import Expression
from inference.reading.formulas import Elementwise, Value
from inference.reading.movements import ORIGIN, Place

UNCHANGED = "reduce_sum", "reshape", "squeeze", "broadcast_in_dim", "copy"


@dataclass(frozen=True, eq=False)
class Summand:
    """Terms, each times `sign`. Each of `scalings` is a product or a quotient, and the number it is by."""

    terms: Expression
    sign: float = 1.0
    scalings: tuple[tuple[Expression, Expression], ...] = ()

    def at(self, reader: ElementReader, place: Place) -> Value:
        value = reader.at(self.terms, place)
        for node, by in self.scalings:
            operation = Elementwise(node.equation.primitive, tuple(node.params.items()))
            value = applied(operation, value, reader.at(by, (ORIGIN,) * len(by.shape)))
        return value if self.sign == 1 else applied(MULTIPLY, value, np.array(self.sign))


def summands(total: Expression, hidden: Collection[str]) -> Iterator[Summand]:
    pending = [Summand(total)]
    while pending:
        part = pending.pop()
        node, sign, scalings = part.terms, part.sign, part.scalings
        is_hidden = [any(name in hidden for name in each.sites) for each in node.inputs]
        if np.prod(node.shape) != 1 or not any(is_hidden):
            yield part
        elif node.operation in UNCHANGED and node.equation.invars[0].aval.dtype == float:
            pending.append(Summand(node.inputs[0], sign, scalings))
        elif node.operation in ("add", "sub", "neg"):
            signs = {"add": (sign, sign), "sub": (sign, -sign), "neg": (-sign,)}[node.operation]
            pending += [Summand(*each, scalings) for each in zip(node.inputs, signs, strict=True)]
        elif (node.operation == "mul" and not all(is_hidden)) or (
            node.operation == "div" and not is_hidden[1]
        ):
            inner, by = node.inputs if is_hidden[0] else node.inputs[::-1]
            pending.append(Summand(inner, sign, (*scalings, (node, by))))
        else:
            yield part
