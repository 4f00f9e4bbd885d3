"""The Bayesian Interchange Format 0.15, as JavaBayes, bnlearn, pgmpy and aGrUM write it."""

import re
from collections.abc import Iterator
from itertools import product

from ppl_models.network.declaration import Declaration
from ppl_models.network.files.blocks import NOISY, Block, lay_out, read_states
from ppl_models.network.files.draft import Draft, Fault
from ppl_models.network.files.names import written_states
from ppl_models.network.files.scanner import C_COMMENT, Scanner, Syntax

_SYNTAX = Syntax("{}()[]|;", comment=C_COMMENT, comment_start="/")
_STATEMENT_TEXT = re.compile(r'(?:"[^"\n]*"|[^;])*+;')
# We read any name, but write only those that aGrUM reads too.
_WORD = r"(?!(?:network|variable|probability|property|type|discrete|default|table)\Z)[A-Za-z_][\w.%-]*"
_NODE_NAME = re.compile(_WORD, re.ASCII)
_STATE_NAME = re.compile(rf"{_WORD}|-?\d{{1,9}}|\d+(?![eE])[A-Za-z_]\w*", re.ASCII)


def parse(text: str, draft: Draft) -> None:
    scanner, blocks = Scanner(text, _SYNTAX), []
    while keyword := scanner.take():
        if keyword == "network":
            scanner.phrases_until("{")
            for token in _statements(scanner, []):
                raise scanner.unexpected(token, "'property' or '}'")
        elif keyword == "variable":
            _read_variable(scanner, draft)
        elif keyword == "probability":
            blocks.append(_read_block(scanner))
        else:
            raise scanner.unexpected(keyword, "'network', 'variable' or 'probability'")
    lay_out(blocks, draft)


def _statements(scanner: Scanner, properties: list[str]) -> Iterator[str]:
    """The first token of each statement up to the closing brace. Properties go to the list instead."""
    while (token := scanner.take()) != "}":
        if token == "property":
            if not (text := scanner.skip(_STATEMENT_TEXT)):
                raise Fault(scanner.line, "this property has no closing ';'")
            properties.append(text)
        elif token != ";":
            yield token


def _read_variable(scanner: Scanner, draft: Draft) -> None:
    line, node = scanner.line, scanner.node_name()
    for token in _statements(scanner, []):
        if token != "type":
            raise scanner.unexpected(token, "'type', 'property' or '}'")
        draft.add_node(line, node, read_states(scanner, node, ("{",)))
    if node not in draft.states:
        raise Fault(line, f"{node!r} has no type")


def _read_block(scanner: Scanner) -> Block:
    block, properties = Block.open(scanner), list[str]()
    block.rows += scanner.plain_rows()
    for token in _statements(scanner, properties):
        line = scanner.line
        if token == "(":
            block.rows.append((line, scanner.phrases_until(")"), scanner.words_until(";")))
        elif token in ("table", "default"):
            block.add_list(token, line, scanner.words_until(";"))
        else:
            fault = scanner.unexpected(token, "a row, 'table', 'default' or '}'")
            raise block.noisy_gate(line) if NOISY.search(token + scanner.skip(_STATEMENT_TEXT)) else fault
    block.is_noisy = any(NOISY.search(text.strip(' "')) for text in properties)
    return block


def lines(net: Declaration) -> Iterator[str]:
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
