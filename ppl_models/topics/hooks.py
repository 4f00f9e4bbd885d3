"""Whether the hooks that a user's topic model inherits are true to its own program.

A hook is written for one way of drawing the tokens. It holds for any program that draws them that way,
whatever its priors are and whatever else it observes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from inference.reading import Problem
from inference.structure import Arrays, Column, Draw, Structure, UnsupportedProgram
from ppl_models.corpus import Corpus
from ppl_models.subclasses import is_ours, our_base, owner

if TYPE_CHECKING:
    from ppl_models.topics.model import TopicModel

HOOKS = ("shares", "new_shares", "share_prior", "token_weights", "pointwise")
MIXING = "mixing"
"""In the place of a hook: that a document's words are its shares times `topic_words`."""


class Step(NamedTuple):
    """A draw, whatever its own name. `picks` are columns' roles, and the places of hidden draws."""

    table: str
    role: str
    picks: tuple[Any, ...]


LDA_STEPS = [Step("doc_topics", "hidden", ("doc",)), Step("topic_words", "word", ((0, None, False),))]


def require_topics(model: TopicModel, corpus: Any, values: Arrays) -> None:
    if np.shape(values.get("topic_words", ()))[1:] != (len(corpus.vocabulary),):
        reason = (
            f"{type(model).__name__} has no such table of topics by words. The fit's idata has every unknown"
        )
        raise UnsupportedProgram("topic_words", reason)


def require_true(model: TopicModel, corpus: Any, what: str, *hooks: str) -> None:
    """Refuse `what` unless these hooks are the user's own, or suit the program on its training corpus."""
    kind = type(model)
    # A DiskCorpus is fitted only by a program that has LDA's steps.
    if (is_ours(owner(kind, "program")) and is_ours(owner(kind, "data"))) or not isinstance(corpus, Corpus):
        return
    for hook in hooks:
        if hook != MIXING and not is_ours(owner(kind, hook)):
            continue
        if hook == "shares" and _is_general(kind, hook):  # It only reads a table of the program's.
            continue
        if reason := _why_untrue(model, corpus, hook):
            remedy = "" if hook == MIXING else f" Give the class a `{hook}` method of its own."
            raise UnsupportedProgram(
                reason[0],
                f"{kind.__name__} inherits {what} from a model with another program. {reason[1]}{remedy} "
                "The fit's idata has every unknown",
            )


def _is_general(kind: type, hook: str) -> bool:
    return owner(kind, hook).__name__ == "TopicModel"


def _why_untrue(model: TopicModel, corpus: Corpus, hook: str) -> tuple[str, str] | None:
    """The site that is at odds with a hook, and how."""
    kind, data = type(model), model.data(corpus)
    try:
        structure = Problem(model.program, data).structure
    except UnsupportedProgram as error:
        return error.args[0], f"Its own is not made of tables and draws: {error.args[1]}."
    draws, steps = _steps(structure, data)
    own = (draws or structure.draws)[-1].name, f"Its own draws are: {'; '.join(map(str, draws)) or 'none'}."
    words = [step for step in steps if step.role == "word"]
    mixes = [(step.table, len(step.picks)) for step in words] == [("topic_words", 1)]
    mixes = mixes and (words[0].picks[0] == "first" or words[0].picks[0][2:] == (False,))
    if hook == MIXING:
        return None if mixes else own
    if hook in ("token_weights", "pointwise") and _is_general(kind, hook):
        is_by_token = len({draw.plate for draw in draws}) == 1 and all(
            step.role in ("hidden", "word") for step in steps
        )
        if mixes and is_by_token and not is_ours(owner(kind, "shares")):
            return None
    base: Any = our_base(kind)
    if all(_is_general(base, each) for each in HOOKS):
        if steps != LDA_STEPS:
            return own
        return _own_unknown(structure, draws[0]) if hook in ("new_shares", "share_prior") else None
    program = vars(owner(base, "program"))["program"].__get__(model)
    usual_draws, usual = _steps(
        Problem(program, _tokens(data) | base.arguments(model, corpus, corpus)).structure, data
    )
    if steps != usual:
        return own
    for draw, like in zip(draws, usual_draws, strict=True):
        # These models fold new documents in under their own prior, and do not read it from the program.
        if (
            hook == "new_shares"
            and draw.observed is None
            and draw.picks
            and (draw.table.rule or not np.array_equal(draw.table.prior, like.table.prior))
        ):
            return draw.table.name, "Its own gives this table another prior."
    return None


def _tokens(data: dict[str, Any]) -> dict[str, Any]:
    return {"doc": data["doc"], "word": data["word"]}


def _own_unknown(structure: Structure, choice: Draw) -> tuple[str, str] | None:
    shares = choice.table
    for hyper in structure.hypers:
        if shares.rule and hyper.name in shares.rule.sites and shares.dims[0] in hyper.dims:
            return hyper.name, "Its own has this unknown for each document, which a new one lacks."
    return None


def _steps(structure: Structure, data: dict[str, Any]) -> tuple[list[Draw], list[Step]]:
    """The draws that bear on the tokens, and their steps."""

    def role(values: np.ndarray | None) -> str:
        if values is None:
            return "hidden"
        found = (name for name, own in _tokens(data).items() if np.array_equal(values, own))
        return next(found, "other" if values.any() else "first")

    def is_word(draw: Draw) -> bool:
        return draw.observed is not None and np.array_equal(draw.observed, data["word"])

    tables = {draw.table.name for draw in structure.draws if not draw.is_fully_observed or is_word(draw)}
    draws = [draw for draw in structure.draws if draw.table.name in tables]
    places = {draw.name: place for place, draw in enumerate(draws)}

    def step(draw: Draw) -> Step:
        picks = tuple(
            role(pick.values)
            if isinstance(pick, Column)
            else (places[pick.draw], pick.via and role(pick.via.values), pick.lookup is not None)
            for pick in draw.picks
        )
        seen = "word" if is_word(draw) else "in part" if draw.clamped is not None else role(draw.observed)
        return Step(draw.table.name, seen, picks)

    return draws, list(map(step, draws))
