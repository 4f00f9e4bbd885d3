"""Words in the scripts that are written with no spaces between them."""

import re
from itertools import accumulate

from icu4py.breakers import WordBreaker

from ppl_models.text_files import composed

_HAN = "\\u3005-\\u3007\\u3400-\\u9fff\\uf900-\\ufaff\\U00020000-\\U0003ffff"
# Thai and Lao, Burmese, Khmer, kana and Han.
_RUN = f"[\\u0e00-\\u0eff\\u1000-\\u109f\\u1780-\\u17ff\\u3040-\\u30ff{_HAN}]"
UNSPACED = re.compile(f"{_RUN}+")
SYLLABLE = re.compile(f"[{_HAN}\\uac00-\\ud7a3]")
"""A Chinese character or a Korean syllable, which may be a word on its own."""
_SPACE = re.compile(rf"(?<={_RUN}) +(?={_RUN})")
_AM = {"\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
"""NFKC parts this vowel of Thai and Lao in two, and ICU's dictionaries have it whole."""


def segmented(text: str) -> str:
    """The text with spaces between its words, unless it has them already. ICU's dictionaries find them.

    >>> segmented("我喜欢猫").split(), segmented("自然语言 处理").split()
    (['我', '喜欢', '猫'], ['自然语言', '处理'])
    """
    words = {run: _words(run) for run in UNSPACED.findall(text)}
    n_found = sum(len(words[run]) - 1 for run in UNSPACED.findall(text))
    if 0 < len(_SPACE.findall(text)) >= n_found:
        return text
    return UNSPACED.sub(lambda run: f" {' '.join(words[run[0]])} ", text)


def word_starts(run: str) -> list[int]:
    """Where each word but the first begins, in a run of such a script."""
    return list(accumulate(map(len, WordBreaker(run, "und"))))[:-1]


def _words(run: str) -> list[str]:
    for parts, whole in _AM.items():
        run = run.replace(parts, whole)
    return [composed(word, "NFKC") for word in WordBreaker(run, "und")]
