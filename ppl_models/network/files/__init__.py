"""Networks in files: BIF, XMLBIF, Hugin NET and GeNIe XDSL."""

from __future__ import annotations

import gzip
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ppl_models.atomic import replacing
from ppl_models.network.files import bif, hugin, xdsl, xmlbif
from ppl_models.network.files.draft import Draft, Fault
from ppl_models.text_files import is_gzipped, open_text

if TYPE_CHECKING:
    from ppl_models.network.net import BayesNet

MAX_BYTES = 64 * 2**20
"""The most text in a file, after decompression."""

_READERS = {"bif": bif.parse, "xmlbif": xmlbif.parse, "net": hugin.parse, "xdsl": xdsl.parse}
_WRITERS = {"bif": bif.lines, "xmlbif": xmlbif.lines}
_FORMAT_OF_SUFFIX = {f".{name}": name for name in _READERS} | {".bifxml": "xmlbif", ".xml": "xmlbif"}


def read_network(path: str | PathLike[str], format: str | None = None, encoding: str = "utf-8") -> BayesNet:
    """The network in a file. The suffix gives the format by default, and `.gz` means gzipped."""
    path = Path(path).expanduser()
    parse = _READERS[_choose_format(path, format, _READERS, "read")]
    text = _read_text(path, encoding)
    draft = Draft()
    try:
        parse(text, draft)
        return draft.finish()
    except Fault as fault:
        raise ValueError(f"{path}, line {fault.line}: {fault.cause}") from None


def write_network(net: BayesNet, path: str | PathLike[str], format: str | None = None) -> None:
    """Write UTF-8 with every digit of the tables. A failure leaves an earlier file whole."""
    path = Path(path)
    lines = _WRITERS[_choose_format(path, format, _WRITERS, "write")]
    if not net.has_tables:
        raise ValueError("This network has no tables to write. Give it tables, or fit it to data.")
    content = bytearray()
    for line in lines(net):
        content += f"{line}\n".encode()
        if len(content) > MAX_BYTES:
            raise ValueError(f"This network needs over {MAX_BYTES:,} bytes, and could not be read back.")
    with replacing(path) as file:
        file.write(gzip.compress(content, compresslevel=6, mtime=0) if is_gzipped(path) else content)


def _choose_format(path: Path, format: str | None, choices: Collection[str], verb: str) -> str:
    suffix = (Path(path.stem) if is_gzipped(path) else path).suffix.lower()
    chosen = _FORMAT_OF_SUFFIX.get(suffix) if format is None else format
    if chosen is None or chosen not in choices:
        asked = f"the suffix {suffix!r}" if format is None else f"format={format!r}"
        raise ValueError(
            f"Cannot {verb} {path} with {asked}. Pass format= one of {', '.join(map(repr, choices))}."
        )
    return chosen


def _read_text(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ValueError(f"{path} holds more than the limit of {MAX_BYTES:,} characters")
    return text.removeprefix("\N{BYTE ORDER MARK}")
