"""A model is a program, and a way to turn a user's data into its arguments."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from inference import reading
from ppl_models.display.models import model_page
from ppl_models.subclasses import field_names

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import xarray as xr
    from numpy.typing import ArrayLike

    from inference.running import Method
    from inference.structure import Structure
    from ppl_models.corpus import Corpus
    from ppl_models.fit import Fit, Result
    from ppl_models.protocol.design import Design
    from ppl_models.protocol.subject import Subject

type Program = Callable[..., Any]
"""A NumPyro or Pyro function, or a portable one whose first parameter is `ppl`."""
type Data = Corpus | pd.DataFrame | np.ndarray | Mapping[str, Any]
"""What some model's `fit` takes. The mapping is a program's arguments."""
type DataKind = Literal["documents", "features", "nodes", "sequences", "arguments"]
type ClassLabels = ArrayLike | str | int
"""One for each row, or the name of their column."""


class Estimator(ABC):
    """Whatever is fitted, shown and saved, even with no program. The commands find those exported."""

    data_kind: ClassVar[DataKind]
    """What `fit` takes: a corpus, rows with a class, a column for each node, sequences, or a dict."""
    data_options: ClassVar[tuple[str, ...]] = ()
    """The keywords that say how to read those data, such as `labels`."""
    default_method: ClassVar[Method | None] = None
    """None where the data decide."""

    @property
    def model_name(self) -> str:
        """What tables and messages call it."""
        return type(self).__name__

    @abstractmethod
    def fit(self, *data: Any, **options: Any) -> Result: ...

    @classmethod
    @abstractmethod
    def restore(cls, tree: xr.DataTree, model: Any = None) -> Result:
        """The fit in a tree that `save` wrote: of `model`, or else of the model that the tree describes."""

    def _repr_html_(self) -> str:
        return str(model_page(self, None))


class GenerativeModel(Estimator):
    """A family gives the program, its arguments, a design to simulate on, and a way to hold data out."""

    if TYPE_CHECKING:  # A subclass may give these as fields, class attributes or properties.

        @property
        def program(self) -> Program: ...

        @property
        def subject_type(self) -> type[Subject]:
            """What splits its data and scores its fits, for `compare`."""

    @abstractmethod
    def data(self, *data: Any, **options: Any) -> dict[str, Any]:
        """All the program's arguments, from what `fit` takes."""

    @abstractmethod
    def fit(self, *data: Any, **options: Any) -> Fit: ...

    @abstractmethod
    def design_for(self, data: Any, complete: bool, **options: Any) -> Design:
        """The design of some data. With None it is a small one, which has gaps unless `complete`."""

    def checked_design(self, data: Any, options: Mapping[str, Any], complete: bool = False) -> Design:
        if stray := options.keys() - self.data_options:
            raise TypeError(f"{min(stray)!r} is not an option here for {self.model_name}.")
        return self.design_for(data, complete, **options)

    def structure(self, *data: Any, **options: Any) -> Structure:
        """The tables and draws that the back ends work from, on what `fit` takes. It prints in words."""
        return self.problem_on(*data, **options).structure

    def problem_on(self, *data: Any, **options: Any) -> reading.Problem:
        """Its program on what `fit` takes."""
        return reading.Problem(self.program, self.data(*data, **options))

    def log_jacobian(self, *data: Any, **options: Any) -> float:
        """What turns its program's log density into one in the data's own units."""
        return 0.0

    def plate_problem(self, *data: Any) -> tuple[reading.Problem, bool]:
        """What a plate diagram draws, and whether its sizes are those of real data."""
        if data:
            return reading.Problem(self.program, self.data(*data)), True
        design = self.design_for(None, complete=True)
        return design.problem, not design.is_made_up

    def _repr_html_(self) -> str:
        return str(model_page(self, self.program))


def saved_model[M: Estimator](kind: type[M], model: M | None, settings: Mapping[str, Any]) -> M:
    """For `restore`: the model of the settings that its family stored. A given one gets any it lacks."""
    if model is None:
        return kind(**settings)
    if type(model) is kind and model != (saved := kind(**settings)):
        raise ValueError(f"model is {model!r}, and the file holds a fit of {saved!r}.")
    for name in field_names(type(model)) & settings.keys():
        vars(model).setdefault(name, settings[name])
    return model
