"""The probability blocks of BIF and DSC, laid out as tables."""

import math
import re
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ppl_models.network.files.draft import Draft, Fault, to_numbers, unsupported
from ppl_models.network.files.scanner import Row, Scanner, words_in

NOISY = re.compile(
    r"noisy[\s_-]*(?:max|or|sum|and|min|add)|\A(?:function|type)\W+(?:max|or|sum|plus)\b", re.I
)


@dataclass
class Block:
    """It may come before its variables, so it is laid out after the whole file."""

    line: int
    family: list[str]
    rows: list[Row] = field(default_factory=list)
    lists: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    """The values after `table` and `default`."""
    is_noisy: bool = False
    """Whether a property says that the rows it leaves out follow from a noisy gate."""

    @classmethod
    def open(cls, scanner: Scanner) -> "Block":
        scanner.expect("(")
        block = cls(scanner.line, scanner.phrases_until(")"))
        if not block.family:
            raise Fault(block.line, "this probability block names no node")
        scanner.expect("{")
        return block

    def add_list(self, keyword: str, line: int, words: list[str]) -> None:
        if keyword in self.lists:
            raise Fault(line, f"{self.family[0]!r} has a second {keyword!r}")
        self.lists[keyword] = line, words

    def noisy_gate(self, line: int) -> Fault:
        return Fault(
            line,
            f"{self.family[0]!r} is a noisy gate (noisy-MAX, noisy-OR or the like), which is not supported. "
            "Have the program that made the file write its full table, with a row for every case",
        )


def lay_out(blocks: list[Block], draft: Draft, by_number: bool = False) -> None:
    """A row is labelled with its parents' states, or with their numbers."""
    shapes = []
    # All the sizes are checked before any table is filled.
    for block in blocks:
        names = ([each] if each in draft.states else words_in([each]) for each in block.family)
        node, *parents = block.family = [str(name) for own in names for name in own]
        shapes.append(draft.open_table(block.line, node, parents))
    codes = draft.codes
    if by_number:
        codes = {node: {str(code): code for code in own.values()} for node, own in codes.items()}
    for block, shape in zip(blocks, shapes, strict=True):
        draft.arrays[block.family[0]] = _table(block, shape, draft, codes)


def _table(
    block: Block, shape: tuple[int, ...], draft: Draft, codes: dict[str, dict[str, int]]
) -> np.ndarray:
    node, *parents = block.family
    n_rows = math.prod(shape[:-1])
    if "table" in block.lists:
        line, words = block.lists["table"]
        if block.rows:
            raise Fault(line, f"{node!r} has both a 'table' and labelled rows")
        if block.is_noisy and len(words) != math.prod(shape):
            raise block.noisy_gate(block.line)
        # Unlike in every other format, the node's own state changes slowest.
        return draft.shaped(line, node, words, (shape[-1], n_rows)).T.reshape(shape)
    if block.is_noisy and len(block.rows) < n_rows:
        raise block.noisy_gate(block.line)
    rows, table = _labelled_rows(block, codes), np.empty((n_rows, shape[-1]))
    if "default" in block.lists:
        line, words = block.lists["default"]
        table[:] = draft.shaped(line, node, words, shape[-1:])
    elif len(rows) < n_rows:
        every_row = enumerate(product(*(codes[parent] for parent in parents)))
        absent = next(labels for index, labels in every_row if index not in rows)
        # A leak, and a row for each other state of each parent, is how a noisy gate is given.
        if len(rows) == 1 + sum(size - 1 for size in shape[:-1]):
            hint = ". If its rows are those of a noisy gate, such as noisy-MAX, write the full table instead"
        else:
            hint = ""
        raise Fault(
            block.line, f"the table of {node!r} has no row ({', '.join(absent)}) and no 'default'{hint}"
        )
    if rows:
        table[list(rows)] = list(rows.values())
    return table.reshape(shape)


def _labelled_rows(block: Block, codes_of: dict[str, dict[str, int]]) -> dict[int, list[float]]:
    """Each row's values, by its place in the table."""
    node, *parents = block.family
    width = len(codes_of[node])
    axes = [(axis, codes_of[parent], len(codes_of[parent])) for axis, parent in enumerate(parents)]
    rows: dict[int, list[float]] = {}
    for line, labels, words in block.rows:
        if len(labels) != len(parents) and len(labels := words_in(labels)) != len(parents):
            raise Fault(line, f"{node!r} has {len(parents)} parents, but this row names {len(labels)} states")
        index = 0
        for axis, codes, size in axes:
            if (label := labels[axis]) not in codes:
                raise Fault(line, f"{label!r} is not a state of {parents[axis]!r}, which has {list(codes)}")
            index = index * size + codes[label]
        if index in rows:
            raise Fault(line, f"the table of {node!r} has the row ({', '.join(labels)}) twice")
        if len(words) != width:
            raise Fault(line, f"{node!r} has {width} states, but this row has {len(words)} values")
        rows[index] = to_numbers(line, words)
    return rows


def read_states(scanner: Scanner, node: str, marks: tuple[str, ...]) -> list[str]:
    """The rest of `discrete [2] { yes, no }`, where `marks` lead from the count to the list."""
    if (kind := scanner.name(scanner.take())) != "discrete":
        raise unsupported(scanner.line, f"the type {kind!r} of {node!r}")
    scanner.expect("[")
    promised = " ".join(scanner.words_until("]"))[:40]
    for mark in marks:
        scanner.expect(mark)
    count = int(promised) if promised.isdecimal() else -1
    # Some writers part names with spaces, and others leave spaces in them. Their number tells which.
    states = scanner.phrases_until("}")
    if len(states) != count and len(states := words_in(states)) != count:
        raise Fault(
            scanner.line,
            f"{node!r} promises {promised} states and lists {len(states)}. Put commas between states, "
            "and double quotes around one that holds a comma",
        )
    return list(map(str, states))
