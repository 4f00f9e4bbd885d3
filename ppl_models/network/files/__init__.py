"""Networks in files: BIF, XMLBIF, DSC, Hugin NET and GeNIe XDSL."""

from __future__ import annotations

import gzip
from collections.abc import Collection
from os import PathLike
from pathlib import Path

from inference.base import replacing
from ppl_models.network.declaration import Declaration
from ppl_models.network.files import bif, dsc, hugin, xdsl, xmlbif
from ppl_models.network.files.draft import Draft, Fault
from ppl_models.text_files import is_gzipped, open_text, suffix_of

MAX_BYTES = 64 * 2**20
"""The most text in a file, after decompression."""

_READERS = {
    "bif": bif.parse,
    "xmlbif": xmlbif.parse,
    "net": hugin.parse,
    "xdsl": xdsl.parse,
    "dsc": dsc.parse,
}
_WRITERS = {"bif": bif.lines, "xmlbif": xmlbif.lines}
FORMAT_OF_SUFFIX = {f".{name}": name for name in _READERS} | {".bifxml": "xmlbif", ".xml": "xmlbif"}
_VIA_GENIE = "Open it in GeNIe, and save it as XDSL"
_NOT_READ = {
    "uai": "UAI is not supported: it holds no names, and pgmpy and aGrUM each order its tables in a way of "
    "their own. Save the network as BIF or XMLBIF from the program that wrote it",
    "dne": f"Netica's DNE is not supported. {_VIA_GENIE}",
    "neta": f"Netica's NETA is not supported. Save it as DNE in Netica. {_VIA_GENIE}",
    "dsl": f"GeNIe's early DSL is not supported. {_VIA_GENIE}",
    "xbn": "Microsoft's XBN is not supported. Read it with pgmpy, and save it as XMLBIF",
    "hkb": "Hugin's HKB is not supported. Save it as NET in Hugin",
}


def read_network[N: Declaration](
    kind: type[N], path: str | PathLike[str], format: str | None, encoding: str
) -> N:
    """The network in a file. The suffix gives the format by default, and `.gz` means gzipped."""
    path = Path(path).expanduser()
    if cause := _NOT_READ.get(str(format or suffix_of(path)[1:])):
        raise ValueError(f"Cannot read {path}. {cause}.")
    parse = _READERS[_choose_format(path, format, _READERS, "read")]
    with open_text(path, encoding, MAX_BYTES) as file:
        text = file.read().removeprefix("\N{BYTE ORDER MARK}")
    draft = Draft()
    try:
        parse(text, draft)
        return draft.finish(kind)
    except Fault as fault:
        # A cause quotes names, which a damaged file can make as long as itself.
        cause = fault.cause if len(fault.cause) < 600 else f"{fault.cause[:300]} ... {fault.cause[-200:]}"
        raise ValueError(f"{path}, line {fault.line}: {cause}") from None


def write_network(net: Declaration, path: str | PathLike[str], format: str | None = None) -> None:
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
    suffix = suffix_of(path)
    chosen = FORMAT_OF_SUFFIX.get(suffix) if format is None else format
    if chosen is None or chosen not in choices:
        asked = f"the suffix {suffix!r}" if format is None else f"format={format!r}"
        raise ValueError(
            f"Cannot {verb} {path} with {asked}. Pass format= one of {', '.join(map(repr, choices))}."
        )
    return chosen
