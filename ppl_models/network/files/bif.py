"""The Bayesian Interchange Format 0.15, as JavaBayes, bnlearn and aGrUM write it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from ppl_models.network.files.draft import Draft, Fault, to_numbers, unsupported
from ppl_models.network.files.names import written_states
from ppl_models.network.files.scanner import Row, Scanner, Syntax
from ppl_models.network.net import BayesNet

_SYNTAX = Syntax("{}()[]|;", comment=r"//[^\n]*|/\*.*?(?:\*/|\Z)", comment_start="/")
_PROPERTY_TEXT = re.compile(r'(?:"[^"\n]*"|[^;])*+;')
# We read any name, but write only those that aGrUM reads too.
_WORD = r"(?!(?:network|variable|probability|property|type|discrete|default|table)\Z)[A-Za-z_][\w.%-]*"
_NODE_NAME = re.compile(_WORD, re.ASCII)
_STATE_NAME = re.compile(rf"{_WORD}|-?\d{{1,9}}|\d+(?![eE])[A-Za-z_]\w*", re.ASCII)


@dataclass
class _Block:
    """A probability block. It may come before its variables, so it is laid out after the whole file."""

    line: int
    family: list[str]
    rows: list[Row] = field(default_factory=list)
    lists: dict[str, tuple[int, list[str]]] = field(default_factory=dict)
    """The values after `table` and `default`."""


def parse(text: str, draft: Draft) -> None:
    scanner, blocks = Scanner(text, _SYNTAX), []
    while keyword := scanner.take():
        if keyword == "network":
            scanner.words_until("{")
            for token in _statements(scanner):
                raise scanner.unexpected(token, "'property' or '}'")
        elif keyword == "variable":
            _read_variable(scanner, draft)
        elif keyword == "probability":
            blocks.append(_read_block(scanner))
        else:
            raise scanner.unexpected(keyword, "'network', 'variable' or 'probability'")
    # All the sizes are checked before any table is filled.
    shapes = [draft.open_table(block.line, block.family[0], block.family[1:]) for block in blocks]
    for block, shape in zip(blocks, shapes, strict=True):
        _lay_out(block, shape, draft)


def _statements(scanner: Scanner) -> Iterator[str]:
    """The first token of each statement up to the closing brace, less the properties."""
    while (token := scanner.take()) != "}":
        if token == "property":
            if not scanner.skip(_PROPERTY_TEXT):
                raise Fault(scanner.line, "this property has no closing ';'")
        elif token != ";":
            yield token


def _read_variable(scanner: Scanner, draft: Draft) -> None:
    line, node = scanner.line, scanner.name(scanner.take())
    scanner.expect("{")
    for token in _statements(scanner):
        if token != "type":
            raise scanner.unexpected(token, "'type', 'property' or '}'")
        if (kind := scanner.name(scanner.take())) != "discrete":
            raise unsupported(scanner.line, f"the type {kind!r} of {node!r}")
        scanner.expect("[")
        promised = " ".join(scanner.words_until("]"))
        scanner.expect("{")
        states = scanner.words_until("}")
        if promised.lstrip("0") != str(len(states)):
            raise Fault(
                scanner.line,
                f"{node!r} promises {promised[:40]} states and lists {len(states)}. "
                "A name with a space in it needs double quotes",
            )
        draft.add_node(line, node, states)
    if node not in draft.states:
        raise Fault(line, f"{node!r} has no type")


def _read_block(scanner: Scanner) -> _Block:
    scanner.expect("(")
    block = _Block(scanner.line, scanner.words_until(")", ignoring="|"))
    if not block.family:
        raise Fault(block.line, "this probability block names no node")
    scanner.expect("{")
    block.rows += scanner.plain_rows()
    for token in _statements(scanner):
        if token == "(":
            block.rows.append((scanner.line, scanner.words_until(")"), scanner.words_until(";")))
        elif token in block.lists:
            raise Fault(scanner.line, f"{block.family[0]!r} has a second {token!r}")
        elif token in ("table", "default"):
            block.lists[token] = scanner.line, scanner.words_until(";")
        else:
            raise scanner.unexpected(token, "a row, 'table', 'default' or '}'")
    return block


def _lay_out(block: _Block, shape: tuple[int, ...], draft: Draft) -> None:
    node, *parents = block.family
    if "table" in block.lists:
        line, words = block.lists["table"]
        if block.rows:
            raise Fault(line, f"{node!r} has both a 'table' and labelled rows")
        # Unlike in every other format, the node's own state changes slowest.
        by_state = draft.shaped(line, node, words, (shape[-1], math.prod(shape[:-1])))
        draft.arrays[node] = by_state.T.reshape(shape)
        return
    rows = _labelled_rows(block, draft)
    table = np.empty(shape)
    flat = table.reshape(-1, shape[-1])
    if "default" in block.lists:
        line, words = block.lists["default"]
        flat[:] = draft.shaped(line, node, words, shape[-1:])
    elif len(rows) < len(flat):
        every_row = enumerate(product(*(draft.states[parent] for parent in parents)))
        absent = next(labels for index, labels in every_row if index not in rows)
        raise Fault(block.line, f"the table of {node!r} has no row ({', '.join(absent)}) and no 'default'")
    if rows:
        flat[list(rows)] = list(rows.values())
    draft.arrays[node] = table


def _labelled_rows(block: _Block, draft: Draft) -> dict[int, list[float]]:
    """Each row's values, by its place in the table."""
    node, *parents = block.family
    width = len(draft.states[node])
    axes = [(axis, draft.codes[parent], len(draft.states[parent])) for axis, parent in enumerate(parents)]
    rows: dict[int, list[float]] = {}
    for line, labels, words in block.rows:
        if len(labels) != len(parents):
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


def lines(net: BayesNet) -> Iterator[str]:
    rule = (
        "A name in BIF is ASCII letters, digits and '_.%-', begins with a letter or '_', and is no keyword. "
        "A state can also be a whole number. Write XMLBIF instead"
    )
    states = written_states(net, _NODE_NAME, _STATE_NAME, rule)
    for node, names in states.items():
        if len(names) == 1:
            raise ValueError(f"Cannot write {node!r}: BIF needs two or more states. Write XMLBIF instead.")
    yield "network unknown {\n}"
    for node, names in states.items():
        yield f"variable {node} {{\n  type discrete [ {len(names)} ] {{ {', '.join(names)} }};\n}}"
    for node, names in states.items():
        parents = net.parents[node]
        yield f"probability ( {node} | {', '.join(parents)} ) {{" if parents else f"probability ( {node} ) {{"
        rows = net.arrays[node].reshape(-1, len(names))
        for labels, row in zip(product(*(states[parent] for parent in parents)), rows, strict=True):
            start = f"({', '.join(labels)})" if parents else "table"
            yield f"  {start} {', '.join(map(repr, row.tolist()))};"
        yield "}"
