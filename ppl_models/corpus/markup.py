"""What a text holds that is not its words: HTML, URLs and e-mail addresses.

The patterns are stricter than a browser, because most texts are not HTML: "x<y and z>w" and "R&D" must stay.
"""

import re
from html import unescape
from html.entities import html5

_BLOCKS = """address article aside blockquote body center dd div dl dt figcaption figure footer form h[1-6]
    head header hr html li main nav ol p pre section table tbody td tfoot th thead title tr ul"""
_INLINE = """a abbr b big br button cite code del em font i img ins kbd label mark q s small span strike
    strong sub sup time tt u wbr"""
_BLOCK = re.compile(rf"</?(?:{'|'.join(_BLOCKS.split())})\b", re.I)
_NAME = r"[a-z][\w:.-]*+"
_ATTRIBUTE = rf"""\s++{_NAME}\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s<>]++)"""
_TAG = re.compile(
    rf"""<!--(?:(?!<!--).)*?-->
    | <(script|style)\b[^<>]*+>(?:(?!<\1\b).)*?</\1\s*+>
    | <(?:!doctype|\?xml)\b[^<>]*+>
    | </{_NAME}\s*+>
    | <(?:{"|".join([*_BLOCKS.split(), *_INLINE.split()])})\s*+/?>
    | <{_NAME}(?:\s++{_NAME}(?!\s*+=))*+{_ATTRIBUTE}(?:{_ATTRIBUTE}|\s++{_NAME})*+\s*+/?>""",
    re.I | re.S | re.X,
)
# Text that was escaped twice is common, as in "&amp;quot;".
_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[a-zA-Z][a-zA-Z0-9]{1,31};)")
# A URL also ends at typographic punctuation, and where a script without spaces begins.
_URL = re.compile(
    r"(?<![a-z0-9])(?:(?:https?|ftp)://|www\.(?=[\w-]+\.\w))"
    r'[^\s<>"\u0e00-\u0eff\u2010-\u206f\u3000-\ud7ff\uff00-\uffef]*',
    re.I,
)
_LATIN = r"a-zA-Z0-9\u00c0-\u024f"
_EMAIL = re.compile(rf"(?<![{_LATIN}_.%+-])(?:mailto:)?[{_LATIN}_.%+-]++@(?:[{_LATIN}-]++\.)+[a-zA-Z]{{2,}}")


def without_markup(text: str) -> str:
    """Entities become their characters. A full stop stands for an address, so that no phrase spans it.

    >>> without_markup("<b>Q&amp;A</b> at https://example.org/a?b=1 or ask@example.org").split()
    ['Q&A', 'at', '.', 'or', '.']
    """
    # A search for one character costs next to nothing, and spares most texts every pattern.
    if "<" in text:
        text = _TAG.sub(_gap, text)
    if "&" in text:
        text = _ENTITY.sub(_character, text)
        text = _TAG.sub(_gap, text) if "<" in text else text
    if ("/" in text and "://" in text) or "www." in text:
        text = _URL.sub(" . ", text)
    return _EMAIL.sub(" . ", text) if "@" in text else text


def with_blank_tags(text: str) -> str:
    """A text of the same length, with white space for each tag, and a blank line for a block's."""
    return _TAG.sub(lambda tag: _gap(tag).ljust(len(tag[0])), text) if "<" in text else text


def _gap(tag: re.Match[str]) -> str:
    if _BLOCK.match(tag[0]):
        return "\n\n"
    return "\n" if tag[0][:3].lower() == "<br" else " "


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    return unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"&{name}")
