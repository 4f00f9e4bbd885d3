"""XML as elements that know their lines. Entities are refused, so nothing is fetched or expanded."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import count
from typing import Any
from xml.parsers import expat

from ppl_models.network.files.draft import Fault
from ppl_models.text_files import MAX_NESTING, composed

MAX_TAGS = 2_000_000
"""An element takes a hundred times the memory of its shortest tag."""
MAX_DECLARED_ATTRIBUTES = 100
"""Expat goes through an element's declared attributes each time that it meets the element."""
_OTHER_ROOTS = {
    "bif": "This is XMLBIF: pass format='xmlbif'",
    "smile": "This is GeNIe's XDSL: pass format='xdsl'",
    "analysisnotebook": "Microsoft's XBN is not supported. Read it with pgmpy, and save it as XMLBIF",
}


@dataclass(slots=True)
class Element:
    """Tags and attribute names are in lower case, since writers differ."""

    line: int
    tag: str
    attributes: dict[str, str]
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        if self.children:
            raise Fault(self.line, f"<{self.tag}> should hold text, not <{self.children[0].tag}>")
        return composed("".join(self.pieces).strip())

    def all(self, *tags: str) -> list[Element]:
        return [child for child in self.children if child.tag in tags]

    def one(self, tag: str) -> Element:
        found = self.all(tag)
        if len(found) != 1:
            raise Fault(self.line, f"<{self.tag}> needs one <{tag}>, and has {len(found)}")
        return found[0]

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise Fault(self.line, f"<{self.tag}> has no {name}")
        return composed(self.attributes[name])


def parse_xml(text: str, root: str) -> Element:
    if text.count("<") > MAX_TAGS:
        raise Fault(1, f"the file has more than the limit of {MAX_TAGS:,} tags")
    parser = expat.ParserCreate()
    parser.buffer_text = True
    # A default from the DTD would be copied into every element, however long it is.
    parser.specified_attributes = True
    # Expat wants the declaration at the very start, and editors and templates put blank lines before it.
    body = text.lstrip()
    lines_before = text.count("\n", 0, len(text) - len(body))
    open_elements = [Element(1, "document", {})]
    n_declared = count(1)

    def line() -> int:
        return lines_before + parser.CurrentLineNumber

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > MAX_NESTING:
            raise Fault(line(), f"elements are nested past the limit of {MAX_NESTING} levels")
        lowered = {name.lower(): value for name, value in attributes.items()}
        element = Element(line(), tag.lower(), lowered)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: Any) -> None:
        raise Fault(line(), f"XML entities such as {name!r} are not supported")

    def declare_attribute(*_: Any) -> None:
        if next(n_declared) > MAX_DECLARED_ATTRIBUTES:
            raise Fault(line(), f"the DTD declares over {MAX_DECLARED_ATTRIBUTES} attributes, the limit")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda piece: open_elements[-1].pieces.append(piece)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.AttlistDeclHandler = declare_attribute
    try:
        parser.Parse(body, True)
    except expat.ExpatError as error:
        raise Fault(lines_before + error.lineno, f"bad XML: {expat.ErrorString(error.code)}") from None
    (top,) = open_elements[0].children
    if top.tag != root:
        hint = _OTHER_ROOTS.get(top.tag, "Is this another format? Pass format=")
        raise Fault(top.line, f"expected <{root}>, not <{top.tag}>. {hint}")
    return top
