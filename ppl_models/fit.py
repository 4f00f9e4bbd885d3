"""What every fit has: its model, its `DataTree`, a diagnosis and a file."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from inference.checks import require_count
from inference.interruption import Interrupted, with_fit
from inference.methods import METHODS, Method
from inference.results.tree import group_variables
from inference.structure import Arrays
from ppl_models import storage
from ppl_models.display import Displayed
from ppl_models.programs import diagnose, infer

if TYPE_CHECKING:
    from inference.results.diagnosis import Diagnosis


class Fit(Displayed, ABC):
    """The result of `model.fit`, whatever the method. `idata` is the `xarray.DataTree` that ArviZ takes."""

    def __init__(self, model: Any, idata: xr.DataTree) -> None:
        self.model, self.idata = model, idata
        idata.attrs["model"] = type(model).__name__

    def __repr__(self) -> str:
        sizes, attrs = self.idata["posterior"].sizes, self.idata.attrs
        run = f"{attrs['method']}: {sizes['chain']} x {sizes['draw']:,} draws in {attrs['seconds']:.1f} s"
        return f"<{attrs['model']} {self._subject()} by {run}>\n{attrs['thinning']}".rstrip()

    def diagnose(self) -> Diagnosis:
        """Whether the run can be trusted, in a few sentences and the figures behind them."""
        return diagnose(self.idata)

    def extend(self, draws: int, **options: Any) -> Self:
        """The fit that asking for `draws` more in each chain would have given. This one stays as it is.

        Gibbs and NUTS carry on from where they ended. Options such as `workers` are `infer`'s.
        """
        require_count("draws", draws)
        attrs, chains = self.idata.attrs, self.idata["posterior"].sizes["chain"]
        settings = json.loads(attrs["options"])
        if attrs["method"] not in METHODS or "draws" not in settings:
            raise ValueError(f"A fit by {attrs['method']!r} cannot be given more draws.")
        method = METHODS[attrs["method"]](**settings | {"draws": settings["draws"] + draws})
        return self._refit(method, **{"memory": attrs["memory"]} | options, chains=chains, extends=self.idata)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, its data and `idata` to one netCDF file, which `load` and ArviZ read."""
        storage.save(self.idata, self._saved_groups(), path, self.model)

    @abstractmethod
    def _refit(self, method: Method, **options: Any) -> Self:
        """The same model fitted to the same data."""

    @abstractmethod
    def _arguments(self) -> dict[str, Any]:
        """What `model.program` was given."""

    @abstractmethod
    def _subject(self) -> str:
        """Its size and what it was fitted to, in a few words."""

    @abstractmethod
    def _saved_groups(self) -> dict[str, xr.Dataset]:
        """What the model's `restore` needs beside `idata`."""

    def _values(self, group: str, *index: int) -> Arrays:
        """Every variable of a group, at a chain and perhaps a draw."""
        return {
            str(name): np.asarray(table.values[index], float)
            for name, table in group_variables(self.idata, group).items()
        }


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
