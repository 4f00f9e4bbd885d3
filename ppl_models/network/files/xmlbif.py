"""XMLBIF 0.3."""

import re
from collections.abc import Iterator
from html import escape

from ppl_models.network.declaration import Declaration
from ppl_models.network.files.draft import Draft, unsupported
from ppl_models.network.files.elements import parse_xml
from ppl_models.network.files.names import written_states

_WORD = r"[^\s\x00-\x1f\ud800-\udfff\ufffe\uffff]++"
_NAME = re.compile(f"{_WORD}(?: {_WORD})*")
_EARLY_TAG, _DEFINITION = re.compile("<probability>", re.I), re.compile(r"<definition\b", re.I)


def parse(text: str, draft: Draft) -> None:
    # Before parsing, since the early versions predate XML 1.0 and are seldom well formed.
    if (early := _EARLY_TAG.search(text)) and not _DEFINITION.search(text):
        raise unsupported(
            text.count("\n", 0, early.start()) + 1,
            f"XMLBIF 0.2, or any XMLBIF before version 0.3 (it has {early[0]}),",
            "Open the file in JavaBayes, and save it as XMLBIF 0.3 or as BIF",
        )
    network = parse_xml(text, "bif").one("network")
    for variable in network.all("variable"):
        node = variable.one("name").text
        kind = variable.attributes.get("type", "nature").lower()
        if kind not in ("nature", "chance", "discrete"):
            diagram = " (an influence diagram)" if kind in ("decision", "utility") else ""
            raise unsupported(variable.line, f"the {kind} node {node!r}{diagram}")
        draft.add_node(variable.line, node, [outcome.text for outcome in variable.all("outcome")])
    for definition in network.all("definition"):
        node, table = definition.one("for").text, definition.one("table")
        shape = draft.open_table(definition.line, node, [given.text for given in definition.all("given")])
        draft.arrays[node] = draft.shaped(table.line, node, table.text.split(), shape)


def lines(net: Declaration) -> Iterator[str]:
    states = written_states(
        net, _NAME, _NAME, "XMLBIF holds words with single spaces between them, and no control characters"
    )
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>'
    for node, names in states.items():
        yield '<VARIABLE TYPE="nature">'
        yield _leaf("NAME", node)
        yield from (_leaf("OUTCOME", name) for name in names)
        yield "</VARIABLE>"
    for node, names in states.items():
        yield "<DEFINITION>"
        yield _leaf("FOR", node)
        yield from (_leaf("GIVEN", parent) for parent in net.parents[node])
        yield "  <TABLE>"
        for row in net.arrays[node].reshape(-1, len(names)):
            yield "    " + " ".join(map(repr, row.tolist()))
        yield "  </TABLE>\n</DEFINITION>"
    yield "</NETWORK>\n</BIF>"


def _leaf(tag: str, text: str) -> str:
    return f"  <{tag}>{escape(text, quote=False)}</{tag}>"
