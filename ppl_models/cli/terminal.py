"""What is printed. Users' text never reaches the terminal as control characters."""

import re
import shlex
import shutil
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

# C0 and C1 controls, line separators, and the marks that reorder what follows them.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_KEYWORDS = (
    "encoding|delimiter|decimal|missing|keep|skip|text|format|vocabulary|ids|min_df|max_df|max_words|"
    "stop_words|memory|labels|names|held_out|sheet"
)
_QUOTED = r"""'([^']*)'|"([^"]*)\""""
_PHRASES = {
    "Corpus.read takes no": "There is no",
    "header=True": "--header",
    "header=False": "--no-header",
    "quotes=True": "--quotes",
    "quotes=False": "--no-quotes",
    "NaiveBayes(n_classes=3)": "-k 3",
    "Drop it or make it the index": "Name it with --drop or --ids",
    "Use table.dropna(), or make the gaps a state": "Give the edges with --edge, or remove those rows",
}


def escaped(text: Any) -> str:
    r"""
    >>> escaped("\x1b[2J é")
    '\\x1b[2J é'
    """
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], str(text))


def say(message: str) -> None:
    """One line on standard error."""
    print(f"ppl-models: {escaped(' '.join(message.split(chr(10))))}", file=sys.stderr)


def show(text: Any) -> None:
    """Lines on standard output, with an escape for any character that its encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    for line in str(text).split("\n"):
        print(escaped(line).encode(encoding, "backslashreplace").decode(encoding))


def as_flags(message: str) -> str:
    """A message of the library, with its keywords as this command spells them.

    >>> as_flags("Say which with keep='NA' or header=False, or pass delimiter=.")
    'Say which with --keep NA or --no-header, or pass --delimiter.'
    """

    def flag(found: re.Match[str]) -> str:
        name, value = "--" + found[1].replace("_", "-"), found[2] or found[3]
        if value is None:
            return name + " " * found.string[found.end() : found.end() + 1].isalnum()
        return name + ("=" if value.startswith("-") else " ") + shlex.quote(value)

    for phrase, own in _PHRASES.items():
        message = message.replace(phrase, own)
    message = re.sub(
        r"kinds=\{'(.*?)': '(\w+)'\}", lambda m: "--kind " + shlex.quote(f"{m[1]}={m[2]}"), message
    )
    message = re.sub(r"text=('[^']*')(?= if they are all labels)", r"--verbatim \1", message)
    return re.sub(rf"(?<=[ (])({_KEYWORDS})=(?:{_QUOTED})?", flag, message)


def show_columns(columns: Sequence[tuple[Any, Sequence[Any]]], n_labels: int) -> None:
    """Text to the left and numbers to the right. A terminal too narrow gets blocks that repeat the labels."""
    padded = [_padded(name, cells) for name, cells in columns]
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for number, block in enumerate(_blocks(padded[:n_labels], padded[n_labels:], room)):
        show("\n" * bool(number) + "\n".join("  ".join(row).rstrip() for row in zip(*block, strict=True)))


def _blocks(labels: list[list[str]], columns: list[list[str]], room: int) -> Iterator[list[list[str]]]:
    block, start = [*labels], sum(_width(column[0]) + 2 for column in labels)
    used = start
    for column in columns:
        width = _width(column[0])
        # One wider than the terminal wraps wherever it is put.
        if used + width > room >= start + width and len(block) > len(labels):
            yield block
            block, used = [*labels], start
        block.append(column)
        used += width + 2
    yield block


def _padded(name: Any, cells: Sequence[Any]) -> list[str]:
    is_numeric = all(isinstance(cell, int | float | None) for cell in cells)
    texts = [escaped(name), *map(_formatted, cells)]
    widths = list(map(_width, texts))
    widest = max(widths)
    spaces = (" " * (widest - width) for width in widths)
    return [pad + text if is_numeric else text + pad for text, pad in zip(texts, spaces, strict=True)]


def _formatted(cell: Any) -> str:
    if not isinstance(cell, float):
        return "" if cell is None else escaped(cell)
    if 0 < abs(cell) < 1e-4:
        return f"{cell:.1e}"
    return f"{cell:.4f}" if abs(cell) < 100 else f"{cell:.1f}"


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(letter) in "WF")
        for letter in text
        if unicodedata.category(letter) not in ("Mn", "Me", "Cf")
    )
