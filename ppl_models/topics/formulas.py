"""Formulas over the documents' metadata, which code new documents as they did the training ones."""

import ast
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from inference.base import require_room

MOST_TERMS, MOST_LISTED = 500, 5
FUNCTIONS = "C", "I", "bs", "center", "cr", "exp", "log", "log10", "log2", "poly", "scale", "sqrt"
"""A saved fit holds its formula, so a formula may call nothing else."""
SAFE_NODES = (
    *(ast.Expression, ast.Call, ast.Name, ast.Load, ast.Constant, ast.keyword, ast.List, ast.Tuple),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.unaryop, ast.cmpop, ast.BitAnd),
    *(ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
)
GROUP_TERM = re.compile(r"(?:^|(?<=\+))\s*\(\s*1\s*\|\s*(?:`([^`]+)`|(\w+))\s*\)\s*(?=\+|$)")
QUOTED = re.compile(r"""`[^`'"\\]*`|'[^`'"\\]*'|"[^`'"\\]*["]""")
"""Formulaic pastes expressions into code, so a name or text that holds a quote could break out of it."""

ISO_DATE = r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d\S*)?"
TYPED_DATE = r"\d{1,4}[-/. ](?:\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}\b"


class Formula:
    """Such as `party * bs(year, df=5) + (1 | president)`.

    Attributes:
        columns: Those that its fixed terms read.
        as_levels: Those that it puts in `C()`.
        groups: The columns in which each value has an effect of its own, shrunk towards zero.
    """

    def __init__(self, text: Any) -> None:
        import formulaic

        if not isinstance(text, str):
            raise TypeError(f'A formula is a text, such as "party + bs(year, df=5)", not {text!r}.')
        right = text.strip().removeprefix("~")
        self.groups = list(dict.fromkeys(quoted or plain for quoted, plain in GROUP_TERM.findall(right)))
        fixed = GROUP_TERM.sub("1", right)
        if re.search("[|~]", re.sub("`.*?`|'.*?'|\".*?\"", "", fixed)):
            raise ValueError(f"A formula has no left side, and a group's effect is + (1 | column): {text!r}.")
        try:
            self.parsed: Any = formulaic.Formula(fixed)
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise ValueError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None
        if "1" not in map(str, self.parsed):
            raise ValueError(f"The formula {text!r} must keep its intercept.")
        factors = [factor for term in self.parsed for factor in term.factors]
        self.columns = list(dict.fromkeys(name for factor in factors for name in _read_by(factor)))
        self.as_levels = {name for each in factors if each.expr.startswith("C(") for name in _read_by(each)}


def _read_by(factor: Any) -> list[str]:
    if factor.eval_method.value != "python":
        return [factor.expr] * (factor.eval_method.value == "lookup")
    code = QUOTED.sub(lambda found: " _ " if found[0][0] == "`" else "''", factor.expr)
    is_plain = not re.search(r"""[`'"\\#]""", QUOTED.sub("", factor.expr))
    nodes = list(ast.walk(ast.parse(code.strip(), mode="eval"))) if is_plain else []
    if not (is_plain and all(map(_is_safe, nodes))):
        raise ValueError(
            f"A formula may use arithmetic and {', '.join(FUNCTIONS)}. Make {factor.expr!r} a column instead."
        )
    for node in nodes:
        if isinstance(node, ast.Call) and not all(map(_is_small, _sizes_in(node))):
            raise ValueError(f"{factor.expr!r} needs a df or degree that is a number up to {MOST_TERMS}.")
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    quoted = [each[1:-1] for each in QUOTED.findall(factor.expr) if each[0] == "`"]
    return [*(name for name in names if name != "_"), *quoted]


def _is_safe(node: ast.AST) -> bool:
    """Powers of constants, and products of lists or texts, could take all the time or memory there is."""
    match node:
        case ast.Call(function):
            return getattr(function, "id", None) in FUNCTIONS and _has_column(node)
        case ast.keyword(name):
            return bool(name and not name.startswith("_"))
        case ast.Constant(value):
            return value is None or isinstance(value, int | float | str)
        case ast.BinOp(_, ast.Pow()) if not _has_column(node):
            return False
        case ast.BinOp():
            sides = (getattr(each, "value", each) for each in (node.left, node.right))
            return not any(isinstance(each, str | ast.List | ast.Tuple) for each in sides)
    return isinstance(node, SAFE_NODES)


def _has_column(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Name) and each.id not in FUNCTIONS for each in ast.walk(node))


def _sizes_in(call: ast.Call) -> list[ast.expr]:
    placed = call.args[1:2] if getattr(call.func, "id", None) in ("bs", "cr", "poly") else []
    return placed + [each.value for each in call.keywords if each.arg in ("df", "degree")]


def _is_small(size: ast.expr) -> bool:
    return isinstance(size, ast.Constant) and isinstance(size.value, int) and size.value <= MOST_TERMS


class Covariates:
    """A formula, with the levels, knots and scales that it has on some documents.

    `reference` gives, for some columns, the level that the others are compared with in place of the first.

    Attributes:
        terms: The names of the matrix's columns. The first is the intercept.
        centres, scales: What standardises those columns.
        levels: For each of the formula's groups, its values.
    """

    def __init__(
        self, formula: str, training: pd.DataFrame, reference: Mapping[str, Any] | None = None
    ) -> None:
        self.formula = Formula(formula)
        self._spec: Any = None
        known = {name: complete_column(training, name) for name in self.formula.columns}
        self.categories = {
            name: levels_of(each)
            for name, each in known.items()
            if numbers(each) is None or (each.dtype.kind == "M" and name in self.formula.as_levels)
        }
        for name, levels in self.categories.items():
            if name not in self.formula.as_levels:
                _require_category(known[name])
            if len(levels) > MOST_TERMS:
                advice = f"If they are numbers, convert them. If they are groups, write (1 | {name})"
                raise ValueError(f"{name!r} has {len(levels):,} different values. {advice}.")
        for name, level in (reference or {}).items():
            self.categories[name] = self._led_by(level, name, known)
        self.levels = {name: levels_of(complete_column(training, name)) for name in self.formula.groups}
        require_room("Documents times terms", len(training), self._width(training), advice="Use fewer terms.")
        matrix = self.matrix(training)
        self.centres = np.r_[0, matrix[:, 1:].mean(axis=0)]
        self.scales = np.minimum(np.ptp(matrix, axis=0), 4 * matrix.std(axis=0))
        self.scales[self.scales == 0] = 1

    @property
    def terms(self) -> pd.Index:
        return pd.Index(self._spec.column_names, name="term")

    def matrix(self, metadata: pd.DataFrame) -> np.ndarray:
        """Documents by terms."""
        from formulaic.errors import DataMismatchWarning, FormulaicError

        columns = {name: self._coded(metadata, name) for name in self.formula.columns}
        table, spec = pd.DataFrame(columns, range(len(metadata))), self._spec or self.formula.parsed
        try:
            with (
                np.errstate(all="ignore"),
                warnings.catch_warnings(action="error", category=DataMismatchWarning),
            ):
                found = spec.get_model_matrix(table, _context(), na_action="ignore", output="numpy")
        except (FormulaicError, DataMismatchWarning) as error:
            raise ValueError(f"Cannot apply the formula to these documents. {error}") from None
        self._spec, matrix = self._spec or found.model_spec, np.array(found, float)
        for term, column in zip(self.terms, matrix.T, strict=True):
            if not np.isfinite(column).all():
                raise ValueError(
                    f"{term!r} is not a number for {listed(metadata.index[~np.isfinite(column)])}."
                )
        return matrix

    def arguments(self, metadata: pd.DataFrame) -> dict[str, Any]:
        """For `regression`. A value of a group that training lacked has no effect."""
        sizes = list(map(len, self.levels.values()))
        level = np.empty((len(metadata), len(sizes)), np.int32)
        for place, (name, levels) in enumerate(self.levels.items()):
            own = levels.get_indexer(pd.Index(complete_column(metadata, name)))
            level[:, place] = np.where(own < 0, sum(sizes), sum(sizes[:place]) + own)
        x = (self.matrix(metadata) - self.centres) / self.scales
        return {"x": x, "level": level, "group_sizes": tuple(sizes)}

    def coords(self) -> dict[str, Any]:
        levels = [f"{name}[{level}]" for name, own in self.levels.items() for level in own]
        return {"term": self.terms} | ({"grouping": list(self.levels), "level": levels} if levels else {})

    def _led_by(self, level: Any, name: str, known: Mapping[str, pd.Series]) -> pd.Index:
        if name not in (factors := sorted(self.formula.as_levels.union(self.categories))):
            raise ValueError(f"{name!r} has no reference level. The formula's categories are {factors}.")
        if level not in (levels := levels_of(known[name])).tolist():
            raise ValueError(f"No document's {name!r} is {level!r}. There are {levels[:20].tolist()}.")
        return levels[np.argsort(levels != level, kind="stable")]

    def _width(self, training: pd.DataFrame) -> int:
        """At most, from the factors alone, so that a huge interaction is refused before it is made."""
        sizes = {name: len(levels) for name, levels in self.categories.items()}
        for name in self.formula.columns:
            sizes |= dict.fromkeys([f"C({name})", f"C(`{name}`)"], training[name].nunique())
        terms = self.formula.parsed
        width = sum(math.prod(sizes.get(each.expr, 1) for each in term.factors) for term in terms)
        if width > 2 * MOST_TERMS:
            raise ValueError(f"The formula has up to {width:,} terms, and the limit is {2 * MOST_TERMS:,}.")
        return width

    def _coded(self, metadata: pd.DataFrame, name: str) -> Any:
        column = complete_column(metadata, name)
        if name in self.categories:
            return pd.Categorical.from_codes(codes_in(self.categories[name], column), self.categories[name])
        if (values := numbers(column)) is None:
            raise ValueError(f"{name!r} held numbers or dates in training, and here has {column.iloc[0]!r}.")
        # Powers of integers overflow without a word.
        return values if name in self.formula.as_levels else values.astype(float)


_CODED = WeakKeyDictionary[Any, dict[str, Covariates]]()


def covariates_of(formula: str, training: Any) -> Covariates:
    """Made once for each corpus."""
    known = _CODED.setdefault(training, {})
    if formula not in known:
        known[formula] = Covariates(formula, training.metadata)
    return known[formula]


@cache
def _context() -> dict[str, Any]:
    from formulaic.transforms import TRANSFORMS, stateful_transform

    @stateful_transform
    def bs(x: Any, df: int | None = None, _state: Any = None, **options: Any) -> Any:
        """Beyond the training range, a spline stays at its last value."""
        return TRANSFORMS["bs"](x, df, _state=_state, **{"extrapolation": "clip"} | options)

    return {"bs": bs, "sqrt": np.sqrt}


def complete_column(metadata: pd.DataFrame, name: Any) -> pd.Series:
    if name not in metadata:
        raise ValueError(f"The documents have no column {name!r}. They have {metadata.columns.tolist()}.")
    column = metadata[name]
    if column.dtype == object and any(map(pd.api.types.is_list_like, column)):
        raise ValueError(f"{name!r} has lists, and needs one value for each document.")
    is_missing = column.isna() | column.isin([np.inf, -np.inf, ""])
    if is_missing.any():
        advice = "Fill it in, or leave those documents out"
        raise ValueError(f"{name!r} is missing for {listed(metadata.index[is_missing])}. {advice}.")
    if _is_text(column) and column.str.fullmatch(ISO_DATE).all():
        return pd.to_datetime(column, format="ISO8601", utc=True).dt.tz_localize(None)
    return column.infer_objects()


def _is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _require_category(column: pd.Series) -> None:
    """One mistyped cell leaves a file's numbers as text, and each would then get an effect of its own."""
    if not _is_text(column):
        return
    name, is_odd = column.name, pd.to_numeric(column, errors="coerce").isna()
    advice = f"If its values are categories, write C({name})."
    if 0 < is_odd.mean() < 0.5:
        odd = f"{listed(column.index[is_odd])}, as in {column[is_odd].iloc[0]!r}"
        raise ValueError(f"{name!r} holds numbers, but text for {odd}. Mend that. {advice}")
    if column.str.match(TYPED_DATE).mean() > 0.5:
        raise ValueError(
            f"{name!r} holds dates as text, such as {column.iloc[0]!r}. Write them all as in 2024-01-31, or "
            f"convert them with pandas.to_datetime. {advice}"
        )


def numbers(column: pd.Series) -> np.ndarray | None:
    """Dates are counted in years. Categories have none."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("period", "datetime64", "datetime", "date"):
        times = pd.to_datetime(column.dt.to_timestamp() if kind == "period" else column, utc=True)
        return 1970 + times.dt.as_unit("s").astype("int64").to_numpy() / (365.2425 * 86400)
    if kind == "integer":
        return column.to_numpy(np.int64)
    return column.to_numpy(float) if kind in ("floating", "mixed-integer-float", "decimal") else None


def levels_of(column: pd.Series) -> pd.Index:
    """The values that occur: in a Categorical's own order, or else sorted."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories.rename(column.name)
    return pd.Index(sorted(column.unique(), key=lambda each: (isinstance(each, str), each)), name=column.name)


def codes_in(levels: pd.Index, column: pd.Series) -> np.ndarray:
    codes = levels.get_indexer(pd.Index(column))
    if np.any(codes < 0):
        first = column[codes < 0].iloc[:1]
        raise ValueError(
            f"{column.name!r} is {first.tolist()[0]!r} for {listed(first.index)}, "
            f"and training had only {levels[:20].tolist()}{' and more' * (len(levels) > 20)}."
        )
    return codes


def listed(ids: Iterable[Any]) -> str:
    names = pd.Index(ids).tolist()
    more = f" and {len(names) - MOST_LISTED:,} more" * (len(names) > MOST_LISTED)
    return f"document{'s' * (len(names) > 1)} {', '.join(map(repr, names[:MOST_LISTED]))}{more}"
