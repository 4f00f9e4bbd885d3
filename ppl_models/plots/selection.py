"""Which topics a picture shows, and what it calls them."""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import numpy as np

from inference.base import require_count
from ppl_models.display.style import isolated
from ppl_models.display.style import topic_colour as topic_colour
from ppl_models.plots.canvas import brief
from ppl_models.topics.fit import TopicFit

MOST_PANELS, MOST_LETTERS = 200, 30

type Numbers = int | Iterable[int] | None
type Topics = int | str | Iterable[int | str] | None


def require_topic_fit(fit: Any) -> None:
    if not isinstance(fit, TopicFit):
        raise TypeError(
            f"Expected the fit of a topic model, such as LDA(10).fit(corpus), not a {type(fit).__name__}."
        )


def choose(wanted: Numbers, total: int, default: int, noun: str = "topic") -> tuple[list[int], str]:
    """The numbers to show, and a line for the caption if the default leaves some out."""
    if wanted is None:
        note = f"\nThe first {default} of {total:,} {noun}s. Choose others with {noun}s=[...]."
        return list(range(min(total, default))), note * (total > default)
    numbers = list(islice(wanted, MOST_PANELS + 1)) if isinstance(wanted, Iterable) else [wanted]
    if not 1 <= len(numbers) <= MOST_PANELS:
        given = "more" if numbers else 0
        raise ValueError(
            f"The number of {noun}s in one picture must be from 1 to {MOST_PANELS}, not {given}."
        )
    for number in numbers:
        require_count(f"Each of {noun}s", number, least=0, most=total - 1)
    return list(dict.fromkeys(map(int, numbers))), ""


def choose_topics(fit: TopicFit, wanted: Topics, default: int) -> tuple[list[int], str]:
    """`choose`, for topics that may be given by name."""
    if wanted is None:
        return choose(None, len(fit.topic_names), default)
    given = [wanted] if isinstance(wanted, str) or not isinstance(wanted, Iterable) else wanted
    numbers = (fit.topic_number(each) if isinstance(each, str) else each for each in given)
    return choose(numbers, len(fit.topic_names), default)


def topic_titles(fit: TopicFit, most: int = MOST_LETTERS) -> list[str]:
    """Every topic's name, or else its number, as in "Topic 3"."""
    names = enumerate(fit.topic_names)
    return [isolated(brief(name, most)) if name else f"Topic {topic}" for topic, name in names]


def leading_words(words: Any, probabilities: np.ndarray, n: int = 3) -> str:
    """A topic's likeliest words, as a label."""
    return " ".join(
        isolated(brief(words[word], 14)) for word in np.argsort(-probabilities, kind="stable")[:n]
    )


def topic_names(fit: TopicFit, numbers: list[int]) -> list[str]:
    """Each topic's name, or else its number and its likeliest words."""
    table, names, titles = fit.topics_of(), fit.topic_names, topic_titles(fit)
    return [
        titles[topic] if names[topic] else f"{topic}: {leading_words(fit.corpus.vocabulary, table[topic])}"
        for topic in numbers
    ]
