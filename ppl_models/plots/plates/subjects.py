"""The program and arguments behind a model, a fit or a function."""

from dataclasses import replace
from typing import Any

from inference.reading import Problem
from ppl_models.checking.design import design_of
from ppl_models.classify.naive_bayes import NaiveBayes
from ppl_models.fit import Fit
from ppl_models.streaming.fit import StreamedFit


def problem_of(subject: Any, data: tuple[Any, ...]) -> tuple[Problem, bool]:
    """The problem, and whether its sizes are real and not those of stand-in data."""
    if isinstance(subject, Fit):
        if data:
            raise TypeError("A fit has its own data, so give no other.")
        if isinstance(subject, StreamedFit):
            return problem_of(subject.model, ())
        return Problem(subject.model.program, subject._arguments()), True
    if data and hasattr(subject, "program") and not callable(subject):
        return Problem(subject.program, subject.data(*data)), True
    if len(data) > 1:
        raise TypeError("Give a program's data as one dict of its arguments.")
    if isinstance(subject, NaiveBayes) and not subject.kinds and subject.text != "bernoulli":
        # The textbook's diagram has one feature, where the small design has one of each kind.
        subject = replace(subject, kinds={"feature": "categorical"})
    return design_of(subject, data[0] if data else None, {}, complete=True).problem, callable(subject)
