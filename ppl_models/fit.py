"""What every fit has: its model, its `DataTree`, a diagnosis and a file."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from inference.backends import METHODS
from inference.base import Interrupted, require_between, require_choice, require_count, with_fit
from inference.prediction import FittedProgram, log_likelihood
from inference.reading import Problem, stored_name
from inference.results import Draws, labelled
from inference.running import Method
from ppl_models import left_out, storage
from ppl_models.display.markup import Html, card, element, folded, line, note
from ppl_models.display.models import options
from ppl_models.display.style import counted
from ppl_models.programs import diagnose, infer
from ppl_models.subclasses import without_caches

if TYPE_CHECKING:
    from inference.results import Diagnosis

MOST_DRAWS = 1000
"""Behind a hidden site's probabilities."""


class Result(ABC):
    """What any estimator's `fit` returns, and `load` gives back."""

    model: Any

    @abstractmethod
    def save(self, path: str | PathLike[str], *, draws: bool = True) -> None: ...

    def report_lines(self) -> list[str]:
        """What the command line prints of it."""
        return [repr(self)]


class Fit(Result):
    """The result of `model.fit`, whatever the method. `idata` is the `xarray.DataTree` that ArviZ takes."""

    def __init__(self, model: Any, idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        idata.attrs["model"] = type(model).__name__

    def __getstate__(self) -> dict[str, Any]:
        """What was computed from the rest is computed again."""
        return without_caches(self)

    def __repr__(self) -> str:
        sizes, attrs = self.idata["posterior"].sizes, self.idata.attrs
        run = f"{attrs['method']}: {sizes['chain']} x {sizes['draw']:,} draws in {attrs['seconds']:.1f} s"
        return f"<{attrs['model']} {self.caption()} by {run}>\n{self._storage_note}".rstrip()

    def _repr_html_(self) -> str:
        attrs, (n_chains, n_draws) = self.idata.attrs, self.draws.shape
        runs = counted(n_chains, "restart" if attrs["kind"] == "optimiser" else "chain")
        run = f": {runs} of {counted(n_draws, 'stored draw')} in {attrs['seconds']:.1f} s"
        settings = json.loads(attrs["options"]) | {"seed": int(attrs["seed"])}
        parts = (
            line(element("strong", attrs["method"]), run, ", then interrupted" * bool(attrs["interrupted"])),
            note(self._storage_note),
            *self._parts_at_hand(),
            folded("Options of the model and the method", options(self.model), options(settings)),
        )
        return str(card(attrs["model"], self.caption(), *parts))

    @property
    def _storage_note(self) -> str:
        return self.idata.attrs["thinning"] if self.has_draws else left_out.NOTE

    def _parts_at_hand(self) -> list[Html | None]:
        try:
            return self.page_parts()
        except left_out.MissingDraws as missing:
            return [note(str(missing))]

    @property
    def has_draws(self) -> bool:
        """False if it was loaded from a file that left them out. What needs them raises a ValueError."""
        return left_out.MARK not in self.idata.attrs

    @property
    def by_site(self) -> xr.DataTree:
        """`idata` without any variable that only repeats a part of a site."""
        return self.idata

    def diagnose(self) -> Diagnosis:
        """Whether the run can be trusted, in a few sentences and the figures behind them."""
        return left_out.saved_diagnosis(self.idata) or diagnose(self.by_site)

    @cached_property
    def problem(self) -> Problem:
        """The model's program on the training data."""
        return Problem(self.model.program, self.arguments())

    @cached_property
    def draws(self) -> Draws:
        """The draws and means by site, and the chains that summaries use."""
        draws, chains = Draws(self.by_site), left_out.saved_chains(self.by_site)
        return draws if chains is None else draws.only(chains)

    def hidden(self, name: str, *, seed: int | None = 0) -> xr.DataArray:
        """The posterior probabilities of an unobserved discrete site, with its values on the last axis."""
        fitted, name = self.fitted, stored_name(name)
        probabilities = fitted.hidden(name, MOST_DRAWS, np.random.default_rng(seed))
        dims = *fitted.dims_of_hidden(name), fitted.values_dim(name)
        dims = dims if len(set(dims)) == len(dims) else (*dims[:-1], f"{name}_value")
        return labelled({name: (dims, probabilities)}, self.coords)[name]

    def most_probable(self, name: str) -> xr.DataArray:
        """A hidden site's most probable joint value at the posterior means: for a chain, Viterbi's path."""
        fitted, name = self.fitted, stored_name(name)
        return labelled({name: (fitted.dims_of_hidden(name), fitted.most_probable(name))}, self.coords)[name]

    def draw_hidden(self, name: str, *, seed: int | None = 0, memory: float = 1e9) -> xr.DataArray:
        """A joint draw of a hidden site for each stored draw. One seed gives all sites' draws together."""
        fitted, name, rng = self.fitted, stored_name(name), np.random.default_rng(seed)
        dims, dtype = (
            fitted.dims_of_hidden(name),
            np.min_scalar_type(-max(fitted.hidden_site(name).n_values, 2**15)),
        )
        drawn = fitted.for_each_draw(lambda values: {name: values[name].astype(dtype)}, rng, memory, [name])
        return labelled({name: (("chain", "draw", *dims), drawn[name])}, self.coords)[name]

    def log_likelihood(self, memory: float = 1e9) -> xr.Dataset | xr.DataArray:
        """Each unit's log likelihood under each stored draw, added to `idata` for `arviz.loo`."""
        variables = log_likelihood(self.fitted, np.random.default_rng(self.idata.attrs["seed"]), memory)
        self.idata["log_likelihood"] = group = labelled(variables, self.coords)
        return group

    def chain(self, number: int) -> Self:
        """One chain or restart, as a fit of its own. Its labels keep their numbers."""
        require_count("number", number, least=0, most=self.draws.shape[0] - 1)
        own = slice(number, number + 1)  # A list would copy the draws.
        tree = self.idata.drop_nodes("last_state", errors="ignore").map_over_datasets(
            lambda group: (
                group.isel(chain=own).assign_coords(chain=[0]) if "chain" in group.dims else group.copy()
            )
        )
        tree.attrs = self.idata.attrs | {"best_chain": 0, "only_chain": number}
        if not self.has_draws:
            tree.attrs[left_out.MARK] = "{}"  # What was found of all the chains does not hold of one.
        return self.with_idata(tree)

    def with_idata(self, idata: xr.DataTree) -> Self:
        """The same model and data with other results."""
        other = copy(self)
        other.idata = idata
        return other

    def extend(self, draws: int, **options: Any) -> Self:
        """The fit that asking for `draws` more in each chain would have given. This one stays as it is.

        Gibbs and NUTS carry on from where they ended. Options such as `workers` are `infer`'s.
        """
        require_count("draws", draws)
        attrs, chains = self.idata.attrs, self.idata["posterior"].sizes["chain"]
        settings = json.loads(attrs["options"])
        if not self.has_draws:
            raise left_out.MissingDraws
        if "only_chain" in attrs:
            raise ValueError("This is one chain of a fit. Extend that fit, and take the chain again.")
        if attrs["method"] not in METHODS or "draws" not in settings:
            raise ValueError(f"A fit by {attrs['method']!r} cannot be given more draws.")
        method = METHODS[attrs["method"]](**settings | {"draws": settings["draws"] + draws})
        return self.refit(method, **{"memory": attrs["memory"]} | options, chains=chains, extends=self.idata)

    def save(self, path: str | PathLike[str], *, draws: bool = True) -> None:
        """Write the model, its data and `idata` to one netCDF file, which `load` and ArviZ read.

        With `draws=False` the file keeps the means and the diagnosis, and is much smaller. What needs the
        draws, such as an interval, then says so. A point estimate has none to leave out.
        """
        require_choice("draws", draws, (True, False))
        tree, groups = self.by_site, self.saved_groups()
        if not (self.has_draws and (draws or self.draws.is_point)):
            groups |= self.groups_for_draws()
            tree = left_out.without_draws(tree)
        storage.save(tree, groups, path, self.model)

    def groups_for_draws(self) -> dict[str, xr.Dataset]:
        """What a file without the draws holds in their place, beside or instead of `saved_groups`."""
        return {}

    def page_parts(self) -> list[Html | None]:
        """What its page in a notebook shows below the run."""
        return []

    def report_lines(self) -> list[str]:
        return [*super().report_lines(), *self.data_lines(), str(self.diagnose())]

    def data_lines(self) -> list[str]:
        """How the data were read, for the command line."""
        return []

    def plate_problem(self) -> tuple[Problem, bool]:
        """What a plate diagram draws, and whether its sizes are those of real data."""
        return self.problem, True

    @abstractmethod
    def refit(self, method: Method, **options: Any) -> Self:
        """The same model fitted to the same data."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """What `model.program` was given."""

    @abstractmethod
    def caption(self) -> str:
        """Its size and what it was fitted to, in a few words."""

    @abstractmethod
    def saved_groups(self) -> dict[str, xr.Dataset]:
        """What the model's `restore` needs beside `idata`."""

    @cached_property
    def fitted(self) -> FittedProgram:
        """The program with its draws, from which predictions are derived."""
        return FittedProgram(self.problem, self.draws)

    @property
    def coords(self) -> dict[str, Any]:
        """The labels of the dimensions."""
        groups = (self.idata[group].coords for group in ("observed_data", "posterior") if group in self.idata)
        return {str(dim): each[dim] for each in groups for dim in each if dim not in ("chain", "draw")}


def interval_ends(level: float) -> list[float]:
    """The quantiles of a central interval."""
    require_between("level", level, 0, 1)
    return [(1 - level) / 2, (1 + level) / 2]


def infer_into[F](make_fit: Callable[[xr.DataTree], F], *arguments: Any, **options: Any) -> F:
    """`infer`, with its tree made into a fit, even that of a run that ended early."""
    try:
        tree = infer(*arguments, **options)
    except (Interrupted, Exception) as ending:
        if isinstance(drawn := getattr(ending, "fit", None), xr.DataTree) and "method" in drawn.attrs:
            with suppress(Exception):  # Then the tree itself is kept.
                ending.fit = make_fit(drawn)  # type: ignore[union-attr]
        raise
    try:
        return make_fit(tree)
    except Exception as error:
        raise with_fit(error, tree)  # noqa: B904
