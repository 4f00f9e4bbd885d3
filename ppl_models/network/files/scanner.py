"""Words, quoted strings and punctuation, for the formats that are not XML."""

import re
from collections.abc import Iterator

from ppl_models.network.files.draft import Fault
from ppl_models.text_files import MAX_NESTING, composed

type Row = tuple[int, list[str], list[str]]
"""Its line, the phrases of its label, and its values."""

C_COMMENT = r"//[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_BRACKETED = r'[(\[][^()\[\]{};"\n]*+[)\]]'
"""A part of a name, such as "(mild)", or the "(0, 10]" of `pandas.cut`."""


class Quoted(str):
    """A phrase that is one name, whatever spaces it holds."""


def words_in(phrases: list[str]) -> list[str]:
    return [word for each in phrases for word in ([each] if isinstance(each, Quoted) else each.split())]


def _between_commas(text: str) -> list[str]:
    return [phrase for each in text.split(",") if (phrase := each.strip())]


class Syntax:
    """Commas count as space, but that they end a phrase: a run of bare words, or a quoted string."""

    def __init__(self, marks: str, comment: str, comment_start: str) -> None:
        self.marks = frozenset(marks)
        special = re.escape(marks + comment_start) + '"'
        word = rf"(?:[^\s,{special}]++|(?!{comment}){comment_start})++"
        self.token = re.compile(rf"(?:[\s,]++|{comment})*+({_QUOTED}|{word}|.|\Z)", re.DOTALL)
        phrase = rf"(?:[^\S\r\n]*+(?:{word}|{_BRACKETED}))++"
        self.phrase = re.compile(rf"(?:[\s,|]++|{comment})*+({_QUOTED}|{phrase}|.|\Z)", re.DOTALL)
        self.plain_words = re.compile(f"[^{special}]*+")
        self.plain_row = re.compile(rf"\s*+\(([^{special}]*+)\)([^{special}]*+);")


class Scanner:
    def __init__(self, text: str, syntax: Syntax) -> None:
        self._text, self._syntax = composed(text), syntax
        self._position = 0
        self._counted_to, self._line = 0, 1

    @property
    def line(self) -> int:
        """The line on which the last token ended."""
        self._line += self._text.count("\n", self._counted_to, self._position)
        self._counted_to = self._position
        return self._line

    def take(self, pattern: re.Pattern[str] | None = None) -> str:
        """The next token, with its quotes if it has any, or "" at the end."""
        match = (pattern or self._syntax.token).match(self._text, self._position)
        assert match is not None
        if token := match[1]:
            self._position = match.end()
        return token

    def skip(self, pattern: re.Pattern[str]) -> str:
        """Pass over the pattern and give its text, if it comes next."""
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return match[0] if match else ""

    def plain_rows(self) -> Iterator[Row]:
        """Take each `(words) words;` that comes next and holds no quote or comment, in one step."""
        while match := self._syntax.plain_row.match(self._text, self._position):
            self._position = match.start(1)
            line, self._position = self.line, match.end()
            yield (
                line,
                _between_commas(match[1]),
                match[2].replace(",", " ").split(),
            )

    def expect(self, wanted: str) -> None:
        if (token := self.take()) != wanted:
            raise self.unexpected(token, repr(wanted))

    def name(self, token: str, wanted: str = "a name") -> str:
        if not token or token == '"' or token in self._syntax.marks:
            raise self.unexpected(token, wanted)
        return re.sub(r'\\(["\\])', r"\1", token[1:-1]) if token[0] == '"' else token

    def node_name(self) -> str:
        """The name before a node's opening brace, which is taken too."""
        name = self.name(self.take(self._syntax.phrase))
        self.expect("{")
        return name

    def phrases_until(self, end: str) -> list[str]:
        """The phrases before the mark `end`, which is taken too."""
        run = self._syntax.plain_words.match(self._text, self._position)
        if run and self._text.startswith(end, run.end()):
            self._position = run.end() + 1
            return _between_commas(run[0])
        phrases = []
        while (token := self.take(self._syntax.phrase)) != end:
            name = self.name(token, repr(end))
            phrases.append(Quoted(name) if token[0] == '"' else name)
        return phrases

    def words_until(self, end: str, ignoring: str = "") -> list[str]:
        """The names or numbers before the mark `end`, which is taken too."""
        words: list[str] = []
        depth = 0
        while True:
            # Most of a file is runs of bare words, which one split reads far faster than the token pattern.
            run = self._syntax.plain_words.match(self._text, self._position)
            assert run is not None
            if self._text.startswith(end, run.end()):
                self._position = run.end() + 1
                return words + run[0].replace(",", " ").split()
            while self._position <= run.end():
                token = self.take()
                if token == end:
                    return words
                if not (len(token) == 1 and token in ignoring):
                    words.append(self.name(token, repr(end)))
                elif (depth := depth + (token == "(") - (token == ")")) > MAX_NESTING:
                    raise Fault(self.line, f"brackets are nested past the limit of {MAX_NESTING} levels")

    def unexpected(self, token: str, wanted: str) -> Fault:
        found = {"": "the end of the file", '"': "a quote that is never closed"}.get(token, repr(token[:40]))
        hint = ". This looks like XML: pass format='xmlbif' or 'xdsl'" * token.startswith(
            ("<?", "<!", "<BIF")
        )
        return Fault(self.line, f"expected {wanted}, not {found}{hint}")
