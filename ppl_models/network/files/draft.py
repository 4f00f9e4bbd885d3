"""What every reader fills in: nodes and tables, each with the line that an error would name."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ppl_models.network.declaration import Declaration
from ppl_models.network.tables import checked_array, repeated, table_shape

MAX_ENTRIES = 50_000_000
"""The most table entries in a file. A few lines can declare any number, so this is checked first."""
MAX_PARENTS = 31


@dataclass
class Fault(Exception):
    line: int
    cause: str


def unsupported(line: int, construct: str, remedy: str = "") -> Fault:
    remedy = remedy or "Only discrete chance nodes with tables are read"
    return Fault(line, f"{construct} is not supported. {remedy}")


def to_numbers(line: int, words: Sequence[str]) -> list[float]:
    try:
        # Python alone reads 1_0 as ten.
        if "_" not in "".join(words):
            return list(map(float, words))
    except ValueError:
        pass
    raise Fault(line, f"expected a number, not {next(w for w in words if not _is_number(w))[:40]!r}")


def _is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return "_" not in word


class Draft:
    def __init__(self) -> None:
        self.states: dict[str, tuple[str, ...]] = {}
        self.codes: dict[str, dict[str, int]] = {}
        self.parents: dict[str, tuple[str, ...]] = {}
        self.arrays: dict[str, np.ndarray] = {}
        self._node_line: dict[str, int] = {}
        self._table_line: dict[str, int] = {}
        self._n_entries = 0

    def add_node(self, line: int, node: str, states: Sequence[str]) -> None:
        if node in self.states:
            raise Fault(line, f"{node!r} was already declared on line {self._node_line[node]}")
        if not states:
            raise Fault(line, f"{node!r} has no states")
        if not (node and all(states)):
            raise Fault(line, f"the node {node!r} or one of its states has an empty name")
        for state in repeated(states):
            raise Fault(line, f"{node!r} has the state {state!r} twice")
        self.states[node], self._node_line[node] = tuple(states), line
        self.codes[node] = {state: code for code, state in enumerate(states)}

    def nodes_in(self, words: list[str]) -> list[str]:
        """Words as the nodes that they spell, for writers that leave a name's spaces unquoted."""
        nodes, first = [], 0
        if all(word in self.states for word in words):
            return words
        longest = max((node.count(" ") + 1 for node in self.states), default=1)
        while first < len(words):
            ends = range(min(first + longest, len(words)), first, -1)
            end = next((end for end in ends if " ".join(words[first:end]) in self.states), first + 1)
            nodes.append(" ".join(words[first:end]))
            first = end
        return nodes

    def open_table(self, line: int, node: str, parents: Sequence[str]) -> tuple[int, ...]:
        """Declare a node's parents, and give its table's shape: the parents in order, then the node."""
        family = (*parents, node)
        for name in family:
            if name not in self.states:
                raise Fault(line, f"{name!r} is not a declared node")
        if node in self.parents:
            raise Fault(line, f"{node!r} already has a table, on line {self._table_line[node]}")
        for twice in repeated(family):
            raise Fault(line, f"the table of {node!r} names {twice!r} twice")
        if len(parents) > MAX_PARENTS:
            raise Fault(line, f"{node!r} has {len(parents):,} parents, and the limit is {MAX_PARENTS}")
        shape = table_shape(node, parents, self.states)
        self._n_entries += math.prod(shape)
        if self._n_entries > MAX_ENTRIES:
            raise Fault(line, f"the table of {node!r} takes the file past {MAX_ENTRIES:,} entries, the limit")
        self.parents[node], self._table_line[node] = tuple(parents), line
        return shape

    def shaped(self, line: int, node: str, words: Sequence[str], shape: tuple[int, ...]) -> np.ndarray:
        values, size = to_numbers(line, words), math.prod(shape)
        if len(values) != size:
            amount = "few" if len(values) < size else "many"
            raise Fault(line, f"the table of {node!r} has too {amount} values: {len(values):,}, not {size:,}")
        return np.array(values).reshape(shape)

    @np.errstate(over="ignore")
    def finish[N: Declaration](self, kind: type[N]) -> N:
        if not self.states:
            raise Fault(1, "the file declares no nodes")
        for node, line in self._node_line.items():
            if node not in self.arrays:
                raise Fault(line, f"{node!r} has no table. Is the file truncated?")
        try:
            return kind.from_arrays(self.states, self.parents, self.arrays)
        except ValueError as error:
            raise self._locate(error) from None

    def _locate(self, error: ValueError) -> Fault:
        """The network knows no lines, so find the cycle or the table that it refused."""
        try:
            TopologicalSorter(self.parents).prepare()
        except CycleError as cycle:
            return Fault(max(self._table_line[node] for node in cycle.args[1]), str(error))
        for node, parents in self.parents.items():
            try:
                checked_array(node, parents, self.states, self.arrays[node])
            except ValueError as refusal:
                return Fault(self._table_line[node], str(refusal))
        return Fault(1, str(error))
