"""What Gibbs derives from a program, in words and in LaTeX."""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np

from inference.backends.gibbs.columns import has_few_cells
from inference.backends.gibbs.crossings import with_split_merge
from inference.backends.gibbs.options import Gibbs
from inference.backends.gibbs.sampler import choose_kernel, searched_tokens
from inference.backends.gibbs.small import kernel_in_use
from inference.reading.problem import Problem
from inference.structure.graph import Draw, Hidden, Structure

KERNELS = {
    "DenseKernel": "the vector kernel for the token pattern",
    "SparseKernel": "the sparse kernel for the token pattern",
    "GroupKernel": "the kernel for the group pattern",
    "RowKernel": "the kernel for the row pattern, which draws a row's hidden cells as one block",
    "SlotKernel": "the kernel for small problems, which takes many sweeps in each compiled call",
    "PlainKernel": "the plain kernel",
    "ColumnKernel": "the plain kernel, on each cell of the vectors",
}
LEGEND = "n counts the other draws in a cell, prior is that cell's concentration, and * sums over a row."


@dataclass(frozen=True)
class Derivation:
    """It prints as text, and shows as mathematics in a notebook."""

    text: str
    latex: str

    def __repr__(self) -> str:
        return self.text

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def explain(problem: Problem, method: Gibbs) -> Derivation:
    if (plan := method.plan(problem)) is None:
        return _of_structure(problem.structure, method)
    from inference.backends.composed.explanation import plan_lines

    lines = plan_lines(plan)
    return _derivation(lines, [f"&{_text(line)}" for line in lines if line])


def _derivation(text: list[str], latex: list[str]) -> Derivation:
    return Derivation("\n".join(text), "\\begin{aligned}" + " \\\\ ".join(latex) + "\\end{aligned}")


def _of_structure(structure: Structure, method: Gibbs) -> Derivation:
    if any(draw.is_vector for draw in structure.incomplete) and not has_few_cells(structure):
        tables = ", ".join(name for table in structure.tables for name in table.parts or [table.name])
        names = ", ".join(draw.name for draw in structure.hidden)
        lines = [
            *str(structure).splitlines(),
            "",
            "Nothing is integrated out, because the draws are vectors. Each sweep takes two steps.",
            f"{tables}: drawn given {names}, each from its conjugate prior plus its counts and sums.",
            f"{names}: drawn given the tables, for all elements at once, by weighing every value.",
        ]
        return _derivation(lines, [f"&{_text(line)}" for line in lines if line])
    notes = [f"Integrated out: {', '.join(table.name for table in structure.tables) or 'nothing'}."]
    for hyper in structure.hypers:
        how = "through auxiliary counts" if hyper.conjugate else "by slice sampling"
        notes.append(f"{hyper.name} is sampled {how}.")
    if not structure.hidden:
        notes.append("No draw is hidden, so each table's posterior is its prior plus its counts.")
    else:
        names = ", ".join(draw.name for draw in structure.hidden)
        notes.append(f"{names}: collapsed Gibbs, because every table is conjugate to its draws.")
        kernel = choose_kernel(structure).func.__name__
        notes.append(f"Gibbs runs {KERNELS[kernel_in_use(structure, kernel)]}.")
        if method.cross_modes and searched_tokens(structure, kernel, method.warmup):
            notes.append("The warm-up begins with a search that splits and merges topics.")
        if method.cross_modes and with_split_merge(structure):
            notes.append("The warm-up tries split-merge moves, which go on if they cross between modes.")
        notes.append(LEGEND)
    text, latex = (
        [str(structure), "", *notes],
        [f"&{_text(line)}" for line in (*str(structure).splitlines(), *notes)],
    )
    for draw in structure.hidden:
        factors = [_factor(draw, [])] + [
            _factor(child, own) for child in structure.draws for own in _roles(child, draw)
        ]
        text += [
            "",
            f"P({draw.name} = k | the rest) is proportional to",
            "    " + "\n  x ".join(plain for plain, _ in factors),
        ]
        latex.append(
            rf"&P({_text(draw.name)} = k \mid \text{{the rest}}) \propto "
            + r" \times ".join(tex for _, tex in factors)
        )
    return _derivation(text, latex)


def _roles(child: Draw, parent: Draw) -> list[list[Hidden]]:
    """The sets of a child's picks that one element of a parent makes: a node is either end of a link."""
    picks = [pick for pick in child.parents if pick.draw == parent.name]
    if len(picks) < 2:
        return [picks] if picks else []
    elements = np.array([pick.via.values if pick.via else np.arange(child.size) for pick in picks])
    together = np.unique((elements[:, None] == elements).transpose(0, 2, 1).reshape(-1, len(picks)), axis=0)
    return [list(compress(picks, each)) for each in together[::-1]]


def _factor(draw: Draw, own: list[Hidden]) -> tuple[str, str]:
    """A draw's part in a hidden draw's conditional, as text and LaTeX. With no `own` picks, its own."""
    row = [
        (f"lookup[{pick.key}, k]" if pick.key else "k") if pick in own else str(pick) for pick in draw.picks
    ]
    value, table = draw.name if own else "k", draw.table.name

    def entry(symbol: str, *cell: str) -> tuple[str, str]:
        index = ", ".join([*row, *cell])
        return f"{symbol}_{table}[{index}]", rf"\mathrm{{{symbol}}}^{{{_text(table)}}}_{{{_text(index)}}}"

    def posterior(cell: str) -> tuple[str, str]:
        (count, count_tex), (prior, prior_tex) = entry("n", cell), entry("prior", cell)
        return f"({count} + {prior})", f"{count_tex} + {prior_tex}"

    family = draw.table.family
    if family.is_known:
        plain = f"{table}[{', '.join([*row, value])}]"
        tex = _text(plain)
    elif family.is_categorical:
        (cell, cell_tex), (total, total_tex) = posterior(value), posterior("*")
        plain, tex = f"{cell} / {total}", rf"\frac{{{cell_tex}}}{{{total_tex}}}"
    else:
        cells, cells_tex = map(", ".join, zip(*map(posterior, family.cell_names), strict=True))
        plain = f"{family.predictive}({value}; {cells})"
        tex = rf"\mathrm{{{family.predictive}}}({_text(value)}; {cells_tex})"
    if any(pick.via for pick in own):
        each = f"each {draw.plate} that it picks for, counted in one by one"
        return f"over {each}: {plain}", rf"\prod_{{{_text(draw.plate)}}}^{{\text{{one by one}}}} {tex}"
    return plain, tex


def _text(words: str) -> str:
    """Names stay text: what LaTeX or HTML would act on is set outside it, as a symbol."""
    symbols = {"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "<": r"\lt", ">": r"\gt"}
    parts = re.split(r"([\\^~<>_$%&#{}])", words)
    return "".join(
        symbols.get(part, f"\\{part}") + " " if i % 2 else rf"\text{{{part}}}"
        for i, part in enumerate(parts)
        if part
    )
