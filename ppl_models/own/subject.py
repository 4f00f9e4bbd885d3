"""A user's program in a comparison."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from inference.backends import NUTS, SVI, Gibbs
from inference.prediction import NewData, NoRows, ProgramRows, tied_units
from inference.reading import Problem
from inference.running import Method
from inference.structure import Arrays
from ppl_models.fit import Fit
from ppl_models.own.fit import ProgramFit
from ppl_models.programs import infer
from ppl_models.protocol.subject import HELD_OUT_DRAWS, ByDraw, Request, Subject


def usual_method(problem: Problem) -> Method:
    return NUTS(engine="pyro") if problem.needs_pyro else Gibbs()


def _checksum(observed: list[np.ndarray]) -> int | None:
    """Sorted, since two programs may lay the same observations out in different sites."""
    return zlib.crc32(np.sort(np.concatenate(observed, axis=None, dtype=np.float32))) if observed else None


class ProgramSubject(Subject):
    """Its units are rows, sequences, or the new groups of held-out data that have unknowns of their own."""

    measure, own_options = "likelihood", ("coords",)

    def __init__(self, model: Any, request: Request) -> None:
        super().__init__(model, request)
        problem = Problem(model.program, model.data(request.data))
        self.train, self._needs_pyro = problem.data, problem.needs_pyro
        if request.held_out is None and not request.is_loo:
            return
        try:
            rows = ProgramRows(problem)
            if rows.own and (request.is_optional or request.is_loo):
                raise NoRows(f"{min(rows.own)!r} is an unknown of each row, so it needs a given `held_out`")
        except NoRows as reason:
            if self._take_tied_units(problem):
                return
            if not request.is_optional:
                raise ValueError(f"The program's data cannot be scored by rows: {reason}.") from reason
            self.note = f"Nothing is held out or scored, as the program has no independent rows: {reason}."
            return
        self._new_plates = set(rows.own.values())
        self.unit = rows.unit
        self.note = f"The arguments with an entry for each {rows.unit} are {', '.join(rows.columns)}."
        self._n_units = self._split(rows)
        self.sizes, self.per = np.ones(self._n_units, int), self.unit
        self.signature = _checksum([each for _, each in problem.observed.values() if rows.size in each.shape])

    def _take_tied_units(self, problem: Problem) -> bool:
        """Rows that a change point or a chain ties cannot be split off. LOO and given data need no split."""
        request, is_given = self.request, isinstance(self.request.held_out, dict)
        if not (is_given or (request.is_loo and request.held_out is None)) or not tied_units(problem):
            return False
        if is_given:
            problem = Problem(self.model.program, self.train | request.held_out)
        if not (part := tied_units(problem)) or (request.is_loo and part.size < 3):
            return False
        self.test, self._new_plates, self._n_units = request.held_out, set[str](), part.size
        self.sizes, self.unit, self.per = np.ones(part.size, int), part.dim, part.dim
        self.signature = _checksum([values for _, values in problem.observed.values()])
        return True

    def _split(self, rows: ProgramRows) -> int:
        """Returns the number of units that are scored."""
        request = self.request
        if request.is_share:
            self.train, self.test = map(rows.take, request.split(rows.size))
        elif request.held_out is not None:
            if not isinstance(request.held_out, dict):
                raise TypeError(f"held_out must be a share, or a dict of the columns {rows.columns}.")
            test = Problem(self.model.program, rows.replaced(request.held_out))
            self.test = test.data
            if groups := rows.new_groups(test):
                self.unit, self._new_plates = groups.plate, {groups.plate}
                return groups.size
        return len((self.test or self.train)[rows.columns[0]])

    @property
    def scored_events(self) -> str:
        return f"One observes the values of {', '.join(self.problem().observed) or 'a factor'}."

    @property
    def default_method(self) -> Method:
        return usual_method(self.problem())

    @property
    def usual_methods(self) -> Sequence[str | Method]:
        return (SVI(engine="pyro"), NUTS(engine="pyro")) if self._needs_pyro else super().usual_methods

    def problem(self) -> Problem:
        return Problem(self.model.program, self.train)

    def predictions(self, fit: Fit) -> np.ndarray:
        new, rng = NewData(fit.fitted, self.test, self._new_plates), np.random.default_rng(self.request.seed)
        alone = (fit.draws.only([chain], HELD_OUT_DRAWS) for chain in range(fit.draws.shape[0]))
        return np.array([self._of_rows(new.under(draws).scores(rng)) for draws in alone])

    def _of_rows(self, scores: xr.DataArray) -> np.ndarray:
        """A site that does not lie along the rows is training data still."""
        parts = [each for _, each in scores.groupby("site")] if "site" in scores.coords else [scores]
        return np.array([part.values for part in parts if part.size == self._n_units]).sum(axis=0)

    def log_likelihood(self, fit: Fit, held_out: bool) -> ByDraw:
        conditional = fit.fitted.conditional
        completed = fit.fitted.completion(fit.fitted.shared, np.random.default_rng(self.request.seed))
        parts = [part for part in conditional.units.parts if part.size == self._n_units]

        def of_draw(values: Arrays) -> np.ndarray:
            whole = conditional.log_likelihood(completed(values))
            return np.sum([whole[part.first : part.first + part.size] for part in parts], axis=0)

        return of_draw


class FunctionSubject(ProgramSubject):
    """A bare function's results are those of `infer`."""

    def fit(self, method: Method, **options: Any) -> Fit:
        tree = infer(self.model.program, self.train, method, **options, **self.request.fit_options)
        return ProgramFit(self.model, self.train, tree)

    def returned(self, fit: Fit) -> xr.DataTree:
        fit.idata.attrs.pop("model", None)
        return fit.idata
