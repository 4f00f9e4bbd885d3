"""A comparison as text and as HTML, with the sentences that say what its figures are."""

import math
from collections.abc import Iterable
from textwrap import fill
from typing import Any

import pandas as pd

from ppl_models.comparison.study import Study
from ppl_models.display.markup import Html, element, verbatim
from ppl_models.protocol.subject import Subject

WIDTH = 110

SECTIONS = {
    "Prediction": {
        "score": "score",
        "perplexity": "perplexity",
        "difference": "from best",
        "accuracy": "accuracy",
        "pareto_k": "max Pareto k",
        "high_k": "share of high k",
    },
    "Topics": {"coherence": "coherence", "exclusivity": "exclusivity", "stability": "stability"},
    "Posterior": {"mean_error": "error of means", "mean_noise": "noise", "width_ratio": "width ratio"},
    "Run": {
        "seconds": "seconds",
        "compile_seconds": "compiling",
        "scoring_seconds": "scoring",
        "ess_per_second": "ESS/s",
        "rhat": "R-hat",
        "verdict": "verdict",
    },
}
PLAIN_DECIMALS = {"score": 3, "coherence": 3, "rhat": 2, "perplexity": 1, "ess_per_second": 1}


def score_name(subject: Subject) -> str:
    return f"{'LOO' if subject.request.is_loo else 'held-out'} log {subject.measure} per {subject.per}"


def notes(study: Study, table: pd.DataFrame, failures: dict[Any, str]) -> list[str]:
    subject = next(iter(study.subjects.values()))
    said = [_score_note(subject)]
    if subject.request.is_loo and any(run.kind == "optimiser" for run in study.done.values()):
        said.append("LOO needs draws from the posterior itself, so an optimiser has no score.")
    if table["verdict"].str.contains("Pareto").any():
        said.append("Where Pareto k is high, LOO is unreliable and tends to flatter. Use the held-out score.")
    if subject.figures_note and table.columns.isin(list(SECTIONS["Topics"])).any():
        said.append(subject.figures_note)
    if table["mean_error"].notna().any():
        said.append(_reference_note(study))
    errors = (
        f"Figures are means over {study.repeats} seeds, and ± is the standard error of that mean."
        if study.repeats > 1
        else "± is a Monte Carlo error, from the chains of one seed; repeats=3 gives every figure one."
    )
    if subject.sizes is not None:
        errors += f" For predictions it includes the sampling of {subject.unit}s, paired in the differences."
    said.append(f"{errors} Seconds leave out compiling and scoring.")
    return said + [f"{label(key)} failed. {error}" for key, error in failures.items()]


def _score_note(subject: Subject) -> str:
    if subject.sizes is None:
        return subject.note or "Nothing is held out, so there is no score."
    units = f"{len(subject.sizes):,} {subject.unit}s"
    over = f"leaving out one {subject.unit} at a time, of" if subject.request.is_loo else "over"
    return f"The score is the {score_name(subject)}, {over} {units}; higher is better. {subject.note}".strip()


def _reference_note(study: Study) -> str:
    names = {
        model: name
        for model in study.grid
        if (name := study.reference(model)) and [name] != [*study.grid[model]]
    }
    shown = ", ".join(dict.fromkeys(name.removesuffix(" (reference)") for name in names.values()))
    note = (
        f"The reference is {shown}. The error of the means is in its standard deviations, and noise is what "
        "Monte Carlo error alone would give. The width ratio is of 90% intervals."
    )
    problems = {
        problem
        for model, name in names.items()
        for run in study.runs(model, name).values()
        for problem in run.problems
        if "Pareto" not in problem
    }
    doubt = f" The reference has not converged ({', '.join(sorted(problems))}), so these may be its errors."
    return note + doubt * bool(problems)


def label(key: Any) -> str:
    return ", ".join(key) if isinstance(key, tuple) else key


def as_text(table: pd.DataFrame, sentences: list[str]) -> str:
    """Sections share a block of lines while they fit across the page."""
    blocks: list[pd.DataFrame] = []
    for section in _sections(table).values():
        joined = pd.concat([*blocks[-1:], section], axis=1)
        if blocks and len(_lines(joined)[0]) <= WIDTH:
            blocks[-1] = joined
        else:
            blocks.append(section)
    tables = ("\n".join(_lines(block)) for block in blocks)
    return "\n\n".join([*tables, "\n".join(fill(sentence, WIDTH) for sentence in sentences)])


def _lines(block: pd.DataFrame) -> list[str]:
    names = ["", *map(label, block.index)]
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    for heading, cells in block.items():
        texts = [str(heading), *cells]
        columns.append([text.rjust(max(map(len, texts))) for text in texts])
    return ["  ".join(line) for line in zip(*columns, strict=True)]


def as_html(table: pd.DataFrame, sentences: list[str]) -> str:
    """It sets no colour, so that it takes the theme's."""
    sections, edge = _sections(table), "border-left:1px solid rgba(128,128,128,0.5);"

    def cell(tag: str, text: str, style: str, span: int = 1) -> Html:
        style += ";padding:0.3em 0.5em;white-space:nowrap"
        return element(tag, text, style=style, attributes=f'colspan="{span}"')

    def row(name: str, tag: str, by_section: Iterable[Any]) -> Html:
        cells = (
            cell(tag, text, edge * (place == 0) + "text-align:right")
            for texts in by_section
            for place, text in enumerate(texts)
        )
        return element("tr", cell("th", name, "text-align:left"), *cells)

    titles = (cell("th", name, f"{edge}text-align:center", each.shape[1]) for name, each in sections.items())
    headings = row("", "th", (each.columns for each in sections.values()))
    body = (row(label(key), "td", (each.loc[key] for each in sections.values())) for key in table.index)
    whole = element(
        "table",
        element("thead", element("tr", element("th"), *titles), headings),
        element("tbody", *body),
        style="table-layout:auto;margin-left:0",
    )
    below = (element("p", each, style="margin:0.3em 0;font-size:0.9em") for each in sentences)
    return str(verbatim(element("div", whole, style="overflow-x:auto"), *below))


def _sections(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    rows = [row for _, row in table.iterrows()]
    sections = {
        title: {
            heading: [_cell(row, name) for row in rows]
            for name, heading in headings.items()
            if name in table and table[name].notna().any()
        }
        for title, headings in SECTIONS.items()
    }
    return {title: pd.DataFrame(columns, table.index) for title, columns in sections.items() if columns}


def _cell(row: pd.Series, name: str) -> str:
    """A figure, to the place of its error's second digit."""
    if isinstance(value := row[name], str):
        return value
    if math.isnan(value):
        return "-"
    error = math.hypot(*(part for end in ("_se", "_mcse") if (part := row.get(name + end, 0.0)) > 0))
    if name == "difference" and not value and not error:
        return "best"
    if not error:
        return f"{value:,.{PLAIN_DECIMALS.get(name, 2)}f}"
    decimals = min(max(0, 1 - math.floor(math.log10(error))), 4 if name in ("score", "difference") else 3)
    return f"{value:,.{decimals}f} ± {error:,.{decimals}f}"
