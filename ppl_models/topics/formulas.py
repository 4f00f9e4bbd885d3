"""Formulas over the documents' metadata, which code new documents as they did the training ones."""

import ast
import re
import warnings
from collections.abc import Iterable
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
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.operator, ast.unaryop, ast.cmpop),
)
GROUP_TERM = re.compile(r"\(\s*1\s*\|\s*(?:`([^`]+)`|(\w+))\s*\)")


class Formula:
    """Such as `party * bs(year, df=5) + (1 | president)`.

    Attributes:
        columns: Those that its fixed terms read.
        groups: The columns in which each value has an effect of its own, shrunk towards zero.
    """

    def __init__(self, text: Any) -> None:
        import formulaic

        if not isinstance(text, str):
            raise TypeError(f'A formula is a text, such as "party + bs(year, df=5)", not {text!r}.')
        self.groups = list(dict.fromkeys(quoted or plain for quoted, plain in GROUP_TERM.findall(text)))
        fixed = GROUP_TERM.sub("1", text).strip().removeprefix("~")
        if re.search("[|~]", re.sub("`.*?`|'.*?'|\".*?\"", "", fixed)):
            raise ValueError(f"A formula has no left side, and a group's effect is (1 | column): {text!r}.")
        try:
            self.parsed: Any = formulaic.Formula(fixed)
        except (formulaic.errors.FormulaicError, SyntaxError) as error:
            raise ValueError(f"Cannot read the formula {text!r}: {str(error).splitlines()[0]}") from None
        if "1" not in map(str, self.parsed):
            raise ValueError(f"The formula {text!r} must keep its intercept.")
        factors = (factor for term in self.parsed for factor in term.factors)
        self.columns = list(dict.fromkeys(name for factor in factors for name in _read_by(factor)))


def _read_by(factor: Any) -> list[str]:
    if factor.eval_method.value != "python":
        return [factor.expr] * (factor.eval_method.value == "lookup")
    nodes = list(ast.walk(ast.parse(re.sub("`.*?`", "_", factor.expr), mode="eval")))
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    is_safe = all(isinstance(node, SAFE_NODES) for node in nodes)
    if not (is_safe and all(getattr(each, "id", None) in FUNCTIONS for each in called)):
        raise ValueError(
            f"A formula may use arithmetic and {', '.join(FUNCTIONS)}. Make {factor.expr!r} a column instead."
        )
    names = [node.id for node in nodes if isinstance(node, ast.Name) and node not in called]
    return [*(name for name in names if name != "_"), *re.findall("`(.*?)`", factor.expr)]


class Covariates:
    """A formula, with the levels, knots and scales that it has on some documents.

    Attributes:
        terms: The names of the matrix's columns. The first is the intercept.
        centres, scales: What standardises those columns.
        levels: For each of the formula's groups, its values.
    """

    def __init__(self, formula: str, training: pd.DataFrame) -> None:
        self.formula, self._spec = Formula(formula), None
        known = {name: complete_column(training, name) for name in self.formula.columns}
        self.categories = {name: levels_of(each) for name, each in known.items() if numbers(each) is None}
        for name, levels in self.categories.items():
            if len(levels) > MOST_TERMS:
                advice = f"If they are numbers, convert them. If they are groups, write (1 | {name})"
                raise ValueError(f"{name!r} has {len(levels):,} different values. {advice}.")
        self.levels = {name: levels_of(complete_column(training, name)) for name in self.formula.groups}
        require_room("Documents times terms", len(training), self._width(training), advice="Use fewer terms.")
        matrix = self.matrix(training)
        self.centres = np.r_[0, matrix[:, 1:].mean(axis=0)]
        self.scales = np.minimum(np.ptp(matrix, axis=0), 4 * matrix.std(axis=0))
        self.scales[self.scales == 0] = 1

    @property
    def terms(self) -> pd.Index:
        assert self._spec
        return pd.Index(self._spec.column_names, name="term")

    def matrix(self, metadata: pd.DataFrame) -> np.ndarray:
        """Documents by terms."""
        from formulaic.errors import DataMismatchWarning, FormulaicError

        columns = {name: self._coded(metadata, name) for name in self.formula.columns}
        table, spec = pd.DataFrame(columns, range(len(metadata))), self._spec or self.formula.parsed
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="error", category=DataMismatchWarning):
                found = spec.get_model_matrix(table, _context(), na_action="ignore", output="numpy")
        except (FormulaicError, DataMismatchWarning) as error:
            raise ValueError(f"Cannot apply the formula to these documents. {error}") from None
        self._spec, matrix = self._spec or found.model_spec, np.array(found, float)
        for term, column in zip(self.terms, matrix.T, strict=True):
            if not np.isfinite(column).all():
                raise ValueError(f"{term!r} is not a number for {listed(metadata.index[~np.isfinite(column)])}.")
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

    def _width(self, training: pd.DataFrame) -> int:
        """At most, from the factors alone, so that a huge interaction is refused before it is made."""
        sizes = {name: len(levels) for name, levels in self.categories.items()}
        sizes |= {f"C({name})": training[name].nunique() for name in self.formula.columns}
        terms = self.formula.parsed
        width = sum(int(np.prod([sizes.get(each.expr, 1) for each in term.factors])) for term in terms)
        if width > 2 * MOST_TERMS:
            raise ValueError(f"The formula has up to {width:,} terms, and the limit is {2 * MOST_TERMS:,}.")
        return width

    def _coded(self, metadata: pd.DataFrame, name: str) -> Any:
        column = complete_column(metadata, name)
        if name in self.categories:
            return pd.Categorical.from_codes(codes_in(self.categories[name], column), self.categories[name])
        if (values := numbers(column)) is None:
            raise ValueError(f"{name!r} held numbers or dates in training, and here has {column.iloc[0]!r}.")
        return values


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
    return column.infer_objects()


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
        raise ValueError(
            f"{column.name!r} is {column[codes < 0].tolist()[0]!r} for {listed(column.index[codes < 0][:1])}, "
            f"and training had only {levels[:20].tolist()}{' and more' * (len(levels) > 20)}."
        )
    return codes


def listed(ids: Iterable[Any]) -> str:
    names = pd.Index(ids).tolist()
    more = f" and {len(names) - MOST_LISTED:,} more" * (len(names) > MOST_LISTED)
    return f"document{'s' * (len(names) > 1)} {', '.join(map(repr, names[:MOST_LISTED]))}{more}"
