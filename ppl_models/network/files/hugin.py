"""Hugin's NET language."""

from itertools import pairwise

import numpy as np

from ppl_models.network.files.draft import Draft, Fault, unsupported
from ppl_models.network.files.scanner import Scanner, Syntax

_SYNTAX = Syntax("{}()|;=", comment=r"%[^\n]*", comment_start="%")
_UNSUPPORTED = {
    "continuous": "a continuous node",
    "decision": "a decision node (an influence diagram)",
    "utility": "a utility node (an influence diagram)",
    "function": "a function node",
    "class": "a class (an object-oriented network)",
    "instance": "an instance (an object-oriented network)",
    "temporal": "a temporal clone (a dynamic network)",
}

type _Attributes = dict[str, tuple[int, list[str]]]


def parse(text: str, draft: Draft) -> None:
    try:
        _read_network(Scanner(text, _SYNTAX), draft)
    except Fault as fault:
        if 'software = "aGrUM' in text:
            fault.cause += (
                ". aGrUM writes states without quotes, so spaces and brackets in them are lost. "
                "Save the network as XMLBIF instead"
            )
        raise


def _read_network(scanner: Scanner, draft: Draft) -> None:
    while keyword := scanner.take():
        line = scanner.line
        if keyword == "net":
            scanner.expect("{")
            _read_attributes(scanner)
        elif keyword == "node":
            node = scanner.node_name()
            draft.add_node(line, node, _states(_read_attributes(scanner)))
        elif keyword == "potential":
            _read_potential(scanner, draft)
        elif keyword in _UNSUPPORTED:
            raise unsupported(line, _UNSUPPORTED[keyword])
        elif keyword != "discrete":
            raise scanner.unexpected(keyword, "'net', 'node' or 'potential'")


def _read_attributes(scanner: Scanner) -> _Attributes:
    """Each attribute's line and values. Their brackets only repeat the table's shape, and are dropped."""
    attributes: _Attributes = {}
    while (token := scanner.take()) != "}":
        name, line = scanner.name(token, "an attribute or '}'"), scanner.line
        if name in attributes and name in ("states", "data"):
            raise Fault(line, f"{name!r} was already given on line {attributes[name][0]}")
        scanner.expect("=")
        attributes[name] = line, scanner.words_until(";", ignoring="()")
        if name == "model_data" and attributes[name][1]:
            raise unsupported(line, "a table made from expressions (model_data)")
    return attributes


def _states(attributes: _Attributes) -> list[str]:
    """Numbered and interval nodes often leave their labels blank, and are then named by their values."""
    labels, values, subtype = (
        attributes.get(name, (0, []))[1] for name in ("states", "state_values", "subtype")
    )
    if any(labels):
        return labels
    named = [f"{low} - {high}" for low, high in pairwise(values)] if subtype == ["interval"] else values
    return named or [str(code) for code in range(len(labels))]


def _read_potential(scanner: Scanner, draft: Draft) -> None:
    line = scanner.line
    scanner.expect("(")
    words = [scanner.name(scanner.take())]
    while (after := scanner.take()) not in ("|", ")"):
        words.append(scanner.name(after, "'|' or ')'"))
    node, *others = [" ".join(words)] if " ".join(words) in draft.states else words
    if others:
        raise unsupported(line, f"a joint potential over {node!r} and {others[0]!r}")
    shape = draft.open_table(line, node, draft.nodes_in(scanner.words_until(")")) if after == "|" else [])
    scanner.expect("{")
    attributes = _read_attributes(scanner)
    if not attributes:  # A view takes no memory, which matters if a later table passes the limit.
        draft.arrays[node] = np.broadcast_to(1 / shape[-1], shape)
        return
    if "data" not in attributes:
        raise Fault(line, f"the potential of {node!r} has {', '.join(attributes)}, but no 'data'")
    line, words = attributes["data"]
    weights = draft.shaped(line, node, words, shape)
    # Hugin takes a row as weights, and normalises it.
    with np.errstate(over="ignore", invalid="ignore"):
        totals = weights.sum(axis=-1, keepdims=True)
    if not ((weights >= 0).all() and np.isfinite(totals).all() and totals.all()):
        raise Fault(line, f"each row of {node!r} needs finite weights that are not negative and not all zero")
    draft.arrays[node] = weights / totals
