"""The fit of a hidden Markov model: its tables, and its answers about sequences."""

from __future__ import annotations

from dataclasses import asdict
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_count, require_room
from inference.prediction import simulator
from inference.reading import Problem
from inference.results import group_variables
from inference.running import Method
from inference.structure import Arrays
from ppl_models.display.markup import Html
from ppl_models.display.style import counted
from ppl_models.fit import Fit, interval_ends
from ppl_models.sequences import page
from ppl_models.sequences.decoding import Decoder
from ppl_models.sequences.forecast import Forecast, SimulatedSequences, forecast
from ppl_models.sequences.sequences import Sequences
from ppl_models.sequences.timeline import Timeline

GROUP = "sequences"
DRAWS = 200
DIMS = {
    "initial": ("state",),
    "transitions": ("state", "next_state"),
    "emissions": ("state", "symbol"),
    "covariances": ("state", "column", "other_column"),
} | dict.fromkeys(("rates", "means", "variances", "sds"), ("state", "column"))


class HMMFit(Fit):
    """States are numbered with the most used first. Tables are posterior means, and `table` adds intervals.

    Where a method takes `sequences`, they are new ones in any form that `fit` takes, and by default those of
    the fit. A symbol that training did not see counts as a gap, and `attrs["unknown"]` says how many did.
    `draws` is the most draws of the tables that an answer averages over.

    In `idata` the hidden states are the site `z`, and a Gaussian's sites are those of standardised columns.
    """

    def __init__(self, model: Any, training: Sequences, idata: xr.DataTree) -> None:
        super().__init__(model, idata)
        self.training = training

    @classmethod
    def of_run(cls, model: Any, training: Sequences, problem: Problem, tree: xr.DataTree) -> Self:
        fit = cls(model, training, tree)
        vars(fit)["problem"] = problem
        for group in ("posterior", "posterior_mean"):
            tree[group] = fit._with_named_dims(group)
        return fit

    @property
    def initial(self) -> pd.Series:
        """Each state's probability at the start of a sequence."""
        return pd.Series(self._mean("initial"), self._axes["state"], name="initial")

    @property
    def transitions(self) -> pd.DataFrame:
        """The probability of each next state, in the columns, given the state in the row."""
        return self._frame("transitions")

    @property
    def emissions(self) -> pd.DataFrame:
        """What each state emits on average: its symbols' probabilities, its `rates` or its `means`."""
        return self._frame(self.training.emission.tables[0])

    @property
    def rates(self) -> pd.DataFrame:
        """Of Poisson emissions, states by columns."""
        return self._frame("rates")

    @property
    def means(self) -> pd.DataFrame:
        """Of Gaussian emissions, states by columns."""
        return self._frame("means")

    @property
    def sds(self) -> pd.DataFrame:
        """Their standard deviations."""
        return self._frame("sds")

    @property
    def covariances(self) -> pd.DataFrame:
        """Their covariances. `covariances.loc[state]` is one state's matrix."""
        return self._frame("covariances")

    def table(self, name: str, *, level: float = 0.9) -> pd.DataFrame:
        """Each entry of a table, such as "transitions": its mean, and the ends of its credible interval."""
        tails, emission = interval_ends(level), self.training.emission
        name = emission.tables[0] if name == "emissions" else name
        mean, drawn = self._mean(name), emission.in_units(name, self.draws.of_site)
        lower, upper = np.quantile(drawn.reshape(-1, mean.size), tails, axis=0).astype(float)
        return pd.DataFrame({"mean": mean.ravel(), "lower": lower, "upper": upper}, self._index(DIMS[name]))

    def summary(self) -> pd.DataFrame:
        """For each state: its `share` of the steps, its usual `stay` in steps, and what it emits."""
        stays = 1 / np.maximum(1 - np.diag(self._mean("transitions")), np.finfo(float).tiny)
        shares = self._own.smoothed([self._means]).mean(axis=0)
        use = pd.DataFrame({"share": shares, "stay": stays}, self._axes["state"])
        return pd.concat([use, page.emitted(self)], axis=1)

    def states(self, sequences: Any = None, *, by: Any = None, draws: int = DRAWS) -> pd.DataFrame:
        """Smoothing: each state's probability at each step, given the whole of its sequence."""
        decoder = self._decoder(sequences, by)
        smoothed, timeline = decoder.smoothed(self._spaced(draws)), decoder.sequences.timeline
        found = pd.DataFrame(timeline.as_given(smoothed), timeline.index, self._axes["state"], copy=False)
        return _with_unknown(found, decoder)

    def viterbi(self, sequences: Any = None, *, by: Any = None) -> pd.Series:
        """The most probable path of states through each sequence, under the tables' posterior means."""
        decoder = self._decoder(sequences, by)
        path, timeline = decoder.most_probable(self._means).astype(int), decoder.sequences.timeline
        return _with_unknown(pd.Series(timeline.as_given(path), timeline.index, name="state"), decoder)

    def score(self, sequences: Any = None, *, by: Any = None, draws: int = DRAWS) -> pd.Series:
        """Each sequence's log predictive probability, or density, with its states summed out."""
        decoder = self._decoder(sequences, by)
        scores, index = decoder.log_predictive(self._spaced(draws)), decoder.sequences.timeline.sequence_index
        return _with_unknown(pd.Series(scores, index, name="log_predictive"), decoder)

    def forecast(
        self,
        steps: int,
        sequences: Any = None,
        *,
        by: Any = None,
        level: float = 0.9,
        draws: int = DRAWS,
        paths: int = 2000,
        seed: int | None = 0,
    ) -> Forecast:
        """The states and observations of the `steps` after each sequence. Intervals come from the `paths`."""
        require_count("steps", steps)
        require_count("paths", paths)
        require_count("draws", draws)
        tails, rng, spaced = (
            interval_ends(level),
            np.random.default_rng(seed),
            self._spaced(min(draws, paths)),
        )
        return forecast(self._decoder(sequences, by), self.model.problem, spaced, steps, paths, tails, rng)

    def simulate(self, lengths: Any, *, seed: int | None = None) -> SimulatedSequences:
        """One new sequence of this length, or one for each of these lengths, under one draw of the tables."""
        is_one = isinstance(lengths, Integral) or not np.ndim(lengths)
        each = [lengths] if is_one else list(lengths)
        for length in each or [0]:
            require_count("A length", length)
        require_room("Steps times states", sum(each), self.model.n_states, advice="Simulate fewer.")
        timeline = Timeline(np.array(each), None if is_one else pd.RangeIndex(len(each), name="sequence"))
        rng, problem = np.random.default_rng(seed), self.model.problem(self.training.blank(timeline))
        values = self.draws.at(int(rng.choice(self.draws.chains)), int(rng.integers(self.draws.shape[1])))
        drawn = simulator(problem, ["z", "y"])(rng, values)
        observations = self.training.emission.table_of(drawn["y"]).set_axis(timeline.index)
        return SimulatedSequences(observations, pd.Series(drawn["z"], timeline.index, int, "state"))

    def page_parts(self) -> list[Html | None]:
        return page.state_tables(self)

    def data_lines(self) -> list[str]:
        return self.summary().round(3).to_string().splitlines()

    def refit(self, method: Method, **options: Any) -> Any:
        return self.model.fit(self.training, method, **options)

    def arguments(self) -> dict[str, Any]:
        return self.model.data(self.training)

    def caption(self) -> str:
        states, training = counted(self.model.n_states, "state"), self.training
        return f"of {states} over {training.emission.describe()}, fitted to {training.describe()}"

    def saved_groups(self) -> dict[str, xr.Dataset]:
        return {GROUP: self.training.to_dataset(asdict(self.model))}

    def _decoder(self, sequences: Any, by: Any) -> Decoder:
        if sequences is None and by is not None:
            raise TypeError("by was given without the sequences that it is about.")
        return (
            self._own
            if sequences is None
            else Decoder(self.training.like(sequences, by), self.model.n_states)
        )

    @cached_property
    def _own(self) -> Decoder:
        return Decoder(self.training, self.model.n_states)

    @cached_property
    def _means(self) -> Arrays:
        return self.draws.means()

    @cached_property
    def _axes(self) -> dict[str, pd.Index]:
        states = dict.fromkeys(("state", "next_state"), pd.RangeIndex(self.model.n_states))
        return {
            dim: each.to_flat_index().rename(dim)
            for dim, each in (states | self.training.emission.coords).items()
        }

    def _spaced(self, draws: int) -> list[Arrays]:
        require_count("draws", draws)
        return [{name: np.asarray(x, float) for name, x in each.items()} for each in self.draws.spaced(draws)]

    def _mean(self, name: str) -> np.ndarray:
        emission = self.training.emission
        if name not in (own := ("initial", "transitions", *emission.tables)):
            raise ValueError(
                f"This fit has {emission.name} emissions, and its tables are {list(own)}, not {name!r}. "
                "Another kind is chosen by HMM's emission=."
            )
        return emission.in_units(name, self._means.__getitem__).copy()

    def _index(self, dims: tuple[str, ...]) -> pd.Index:
        axes = [self._axes[dim] for dim in dims]
        codes = np.indices(list(map(len, axes))).reshape(len(axes), -1)
        return axes[0] if len(axes) == 1 else pd.MultiIndex(axes, list(codes), names=dims)  # type: ignore[arg-type]

    def _frame(self, name: str) -> pd.DataFrame:
        mean, dims = self._mean(name), DIMS[name]
        return pd.DataFrame(mean.reshape(-1, mean.shape[-1]), self._index(dims[:-1]), self._axes[dims[-1]])

    def _with_named_dims(self, group: str) -> xr.Dataset:
        """A plate names only the axis that it is on."""
        lead = ("chain", "draw") if group == "posterior" else ("chain",)
        sites = {
            name: ((*lead, *DIMS[name]), each.values)
            for name, each in group_variables(self.idata, group).items()
        }
        used = {dim for name in sites for dim in DIMS[name]}
        coords = {dim: self.idata[group][dim].values for dim in lead}
        return xr.Dataset(
            sites, coords | {dim: each.to_numpy() for dim, each in self._axes.items() if dim in used}
        )


def _with_unknown[T: (pd.Series, pd.DataFrame)](result: T, decoder: Decoder) -> T:
    result.attrs["unknown"] = decoder.sequences.n_unknown
    return result
