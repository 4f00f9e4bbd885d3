"""Vocabularies in files: a word on each line, or gensim's text form of a dictionary."""

import re
from itertools import islice

from ppl_models.corpus.counts import MAX_WORDS
from ppl_models.corpus.lines import TextFile

_GENSIM_ENTRY = re.compile(r"([0-9]{1,9})\t([^\t]+)\t[0-9]+")


def read_vocabulary(file: TextFile) -> list[str]:
    """The words in the order of their ids."""
    file.require_at_most(MAX_WORDS, "words")
    start = [line for _, line in islice(file.lines(), 2)]
    if start[0].isdecimal() and _GENSIM_ENTRY.fullmatch(start[-1]):
        return _read_gensim_dictionary(file)
    line_of: dict[str, int] = {}
    for number, word in file.lines_without_gaps("A word's line gives its id, so none can be skipped"):
        if "\t" in word:
            raise file.error(number, f"expected one word, not {word[:40]!r}")
        if line_of.setdefault(word, number) != number:
            raise file.error(number, f"{word[:40]!r} repeats line {line_of[word]}")
    return list(line_of)


def _read_gensim_dictionary(file: TextFile) -> list[str]:
    """The number of documents, then an id, a word and its number of documents on each line."""
    words: dict[int, str] = {}
    for number, line in islice(file.lines(), 1, None):
        entry = _GENSIM_ENTRY.fullmatch(line)
        if not entry or int(entry[1]) in words:
            raise file.error(number, f"expected a new id, a word and a count between tabs, not {line[:40]!r}")
        words[int(entry[1])] = entry[2]
    if absent := set(range(len(words))) - words.keys():
        raise ValueError(f"{file.path} has no word with the id {min(absent)}. Is it truncated?")
    return [words[column] for column in range(len(words))]
