"""The fit of a user's own program."""

from __future__ import annotations

import inspect
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_between, require_count
from inference.prediction import NewData, derived_groups
from inference.reading import Problem, stored_name
from inference.results import group_variables
from inference.running import Method
from ppl_models.display.markup import MOST_ROWS, Html, listed, note, table
from ppl_models.fit import Fit
from ppl_models.values import decode_value, encode_value

GROUP = "arguments"
MOST_SHOWN_ENTRIES = 512
DERIVED_SHARE = 0.1
"""Of a fit's memory budget: what it spends unasked on each group that it derives from its draws."""

type Plates = str | Collection[str] | None


class ProgramFit(Fit):
    """The fit of `Model`.

    Beside the draws, `idata` has the `deterministic` sites, and the groups `log_likelihood` and `log_prior`.

    New data are a dict of the program's arguments. Those left out are the training data's, except that what
    was observed is then None. An unknown keeps its posterior unless it belongs to *new units*: those of a
    plate whose size has changed, or that holds documents' shares, or that `new` names.
    """

    def __init__(
        self, model: Any, data: dict[str, Any], idata: xr.DataTree, unsaved: Collection[str] = ()
    ) -> None:
        super().__init__(model, idata)
        self._data, self._unsaved = data, unsaved

    @classmethod
    def of_run(cls, model: Any, problem: Problem, tree: xr.DataTree, coords: Mapping[str, Any]) -> Self:
        fit = cls(model, problem.data, tree)
        vars(fit)["problem"] = _as_fitted(problem, tree)
        tree.attrs["program"] = getattr(model.program, "__name__", type(model.program).__name__)
        derived_groups(fit.fitted, tree, coords, DERIVED_SHARE * tree.attrs["memory"])
        return fit

    @classmethod
    def restored(cls, tree: xr.DataTree, model: Any, has_program: bool) -> Self:
        group = tree[GROUP].to_dataset()
        data = {name: decode_value(each) for name, each in json.loads(group.attrs["others"]).items()}
        for name, (variable, dtype) in json.loads(group.attrs["arrays"]).items():
            data[name] = group[variable].values.astype(dtype)
        fit = cls(model, data, tree.drop_nodes(GROUP), json.loads(group.attrs["unsaved"]))
        if has_program:
            vars(fit)["problem"] = _as_fitted(fit.problem, tree)
        if has_program and not fit.problem.has_density(tree.attrs["problem"]):
            raise ValueError(
                f"This program is not the {tree.attrs['program']} that was fitted: its density differs."
            )
        return fit

    def summary(self, var_names: str | Collection[str] | None = None, level: float = 0.9) -> pd.DataFrame:
        """Each entry's posterior mean, standard deviation and central interval.

        All chains count, or the best alone if they are restarts or may be in different modes.
        """
        require_between("level", level, 0, 1)
        stored, chains = group_variables(self.idata, "posterior"), self.draws.chains
        asked = stored if var_names is None else [var_names] if isinstance(var_names, str) else var_names
        names = list(map(stored_name, asked))
        if stray := [name for name in names if name not in stored]:
            raise KeyError(f"The posterior has no {stray[0]!r}. It has {list(stored)}.")
        if not stored:
            raise ValueError("The program has no continuous unknown. `hidden` gives its discrete sites.")
        means, frames = self.draws.means(), []
        for name in names:
            draws = stored[name].values[chains].reshape(-1, means[name].size).astype(float)
            lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)
            columns = {"mean": means[name].ravel(), "sd": draws.std(axis=0), "lower": lower, "upper": upper}
            frames.append(pd.DataFrame(columns, self._entry_names(name, stored[name].dims[2:])))
        return pd.concat(frames)

    def hidden(
        self, name: str, data: Mapping[str, Any] | None = None, *, new: Plates = None, seed: int | None = 0
    ) -> xr.DataArray:
        """The posterior probabilities of a discrete site that is not observed, its values on the last axis.

        In new `data`, that may be a site that training observed, such as a class.
        """
        if data is None:
            return super().hidden(name, seed=seed)
        return self._new(data, new).hidden(stored_name(name), np.random.default_rng(seed))

    def most_probable(
        self, name: str, data: Mapping[str, Any] | None = None, *, new: Plates = None, seed: int | None = 0
    ) -> xr.DataArray:
        """A hidden site's most probable joint value at the posterior means, in the training or new `data`."""
        if data is None:
            return super().most_probable(name)
        return self._new(data, new).most_probable(stored_name(name), np.random.default_rng(seed))

    def transform(self, data: Mapping[str, Any], *, new: Plates = None, seed: int | None = 0) -> xr.Dataset:
        """The posterior means of the new units' own unknowns, such as new documents' shares."""
        return self._new(data, new).local_means(np.random.default_rng(seed))

    def score(self, data: Mapping[str, Any], *, new: Plates = None, seed: int | None = 0) -> xr.DataArray:
        """The log predictive density of each unit of new data, with all that is its own integrated out."""
        return self._new(data, new).scores(np.random.default_rng(seed))

    def predict(
        self,
        data: Mapping[str, Any] | None = None,
        *,
        new: Plates = None,
        draws: int | None = None,
        seed: int | None = None,
        memory: float = 1e9,
    ) -> xr.Dataset:
        """Predictive draws of the sites that `data` leaves unobserved, given those that it observes.

        With no such site, all the observed sites are drawn anew.

        Args:
            draws: For each chain that `summary` uses. By default one for each stored draw, and at least 100.
            memory: Bytes for the result.
        """
        if draws is not None:
            require_count("draws", draws)
        data, new = (self.problem.data, ()) if data is None else (data, new)
        return self._new(data, new).predictions(np.random.default_rng(seed), draws, memory)

    def page_parts(self) -> list[Html | None]:
        sizes = {name: each[0].size for name, each in group_variables(self.idata, "posterior_mean").items()}
        small = [str(name) for name, size in sizes.items() if size <= MOST_SHOWN_ENTRIES]
        large = [name for name in sizes if name not in small]
        left_out = f"Too large to show: {listed(large)}." * bool(large)
        if not small:
            return [note(left_out)]
        first = (summary := self.summary(small)).head(MOST_ROWS)
        columns: dict[Any, Any] = {"unknown": first.index.tolist()}
        columns |= {each: [f"{x:.3g}" for x in first[each]] for each in first}
        return [table(columns, len(summary), "entries"), note(f"The intervals hold 90%. {left_out}".strip())]

    def _new(self, data: Mapping[str, Any], new: Plates) -> NewData:
        if isinstance(data, pd.DataFrame):
            data = dict(data.items())
        if not isinstance(data, Mapping):
            raise TypeError(f"New data are a dict of the program's arguments, not a {type(data).__name__}.")
        return NewData(self.fitted, data, new)

    def _entry_names(self, name: str, dims: tuple[Any, ...]) -> list[str]:
        labels = (
            pd.MultiIndex.from_product([self.idata["posterior"].indexes[dim] for dim in dims])
            if dims
            else [()]
        )
        return [f"{name}[{', '.join(map(str, each))}]" if each else name for each in labels]

    def refit(self, method: Method, **options: Any) -> Any:
        coords = {dim: labels.values for dim, labels in self.coords.items()}
        return self.model.fit(self.arguments(), method, coords=coords, **options)

    def arguments(self) -> dict[str, Any]:
        signature = inspect.signature(self.model.program)
        if lost := [
            name for name in self._unsaved if name in signature.parameters and not self._is_bound(name)
        ]:
            raise TypeError(
                f"A file cannot hold the argument {lost[0]!r}. Bind it to the program, and pass "
                f"model=Model(functools.partial(program, {lost[0]}=...)) to load."
            )
        return self._data

    def _is_bound(self, name: str) -> bool:
        return name in getattr(self.model.program, "keywords", ())

    def caption(self) -> str:
        return f"of {self.idata.attrs['program']}"

    def saved_groups(self) -> dict[str, xr.Dataset]:
        arrays = {name: each for name, each in self._data.items() if _is_numeric_array(each)}
        others = {}
        for name in self._data.keys() - arrays.keys():
            with suppress(TypeError):
                others[name] = encode_value(self._data[name])
        variables = {
            f"array_{i}": ([f"array_{i}_dim_{axis}" for axis in range(each.ndim)], each)
            for i, each in enumerate(arrays.values())
        }
        attrs = {
            "arrays": {
                name: (variable, each.dtype.str)
                for variable, (name, each) in zip(variables, arrays.items(), strict=True)
            },
            "others": others,
            "unsaved": sorted({*self._unsaved, *self._data} - arrays.keys() - others.keys()),
        }
        return {GROUP: xr.Dataset(variables, attrs={key: json.dumps(each) for key, each in attrs.items()})}


def _as_fitted(problem: Problem, tree: xr.DataTree) -> Problem:
    return problem.as_saved(tree.attrs["problem"], json.loads(tree.attrs["options"]).get("engine"))


def _is_numeric_array(value: Any) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "biuf"
        and value.dtype != np.float16
        and value.size > 0
    )
