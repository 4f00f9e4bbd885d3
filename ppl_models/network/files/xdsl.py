"""GeNIe's XDSL."""

import math

import numpy as np

from ppl_models.network.files.draft import Draft, Fault, unsupported
from ppl_models.network.files.elements import Element, parse_xml


def parse(text: str, draft: Draft) -> None:
    root = parse_xml(text, "smile")
    for element in root.all("dynamic"):
        raise unsupported(element.line, "<dynamic> (a dynamic network)")
    layouts = (layout for extensions in root.all("extensions") for layout in extensions.all("genie"))
    is_from_agrum = any(layout.attributes.get("app", "").startswith("aGrUM") for layout in layouts)
    elements = root.one("nodes").children
    for element in elements:
        node = element.attribute("id")
        if element.tag not in ("cpt", "deterministic"):
            diagram = " (an influence diagram)" if element.tag in ("decision", "utility", "mau") else ""
            remedy = "In GeNIe, change it to a general chance node" * element.tag.startswith("noisy")
            raise unsupported(element.line, f"the {element.tag} node {node!r}{diagram}", remedy)
        draft.add_node(element.line, node, [state.attribute("id") for state in element.all("state")])
    shapes = []
    for element in elements:
        node = element.attribute("id")
        parents = draft.nodes_in(element.one("parents").text.split()) if element.all("parents") else []
        if is_from_agrum and len(parents) > 1:
            raise Fault(
                element.line,
                f"the rows of {node!r} are in doubt: aGrUM wrote this file, and its version 3.3 orders them "
                "with the first parent changing fastest, unlike GeNIe. Save it as XMLBIF instead",
            )
        shapes.append(draft.open_table(element.line, node, parents))
    for element, shape in zip(elements, shapes, strict=True):
        node = element.attribute("id")
        if element.tag == "cpt":
            table = element.one("probabilities")
            draft.arrays[node] = draft.shaped(table.line, node, table.text.split(), shape)
        else:
            draft.arrays[node] = _certain_table(element.one("resultingstates"), draft.codes[node], shape)


def _certain_table(results: Element, code_of: dict[str, int], shape: tuple[int, ...]) -> np.ndarray:
    """A deterministic node lists the one state that each row gives."""
    names, n_rows = results.text.split(), math.prod(shape[:-1])
    if len(names) != n_rows:
        raise Fault(results.line, f"expected {n_rows:,} resulting states, not {len(names):,}")
    table = np.zeros((n_rows, len(code_of)))
    for row, name in zip(table, names, strict=True):
        if name not in code_of:
            raise Fault(results.line, f"{name!r} is not one of the states {list(code_of)}")
        row[code_of[name]] = 1
    return table.reshape(shape)
