"""Where a chain may start, and how good a place is."""

from typing import Any

import numpy as np

from inference.backends.composed.planner import SweepPlan
from inference.backends.gradients.coordinates import Coordinates
from inference.base.staging import Staged
from inference.running.devices import Placement
from inference.structure.graph import Arrays, UnsupportedProgram

STARTS_TRIED = 100


class Starts:
    """Make it in float64. `placed` gives that context to its calls."""

    def __init__(self, plan: SweepPlan, placed: Placement) -> None:
        self._plan, self._placed, graph = plan, placed, plan.graph
        self._tables = {} if plan.is_summed else graph.conjugates
        coordinates = Coordinates(graph, graph.continuous.keys() - self._tables.keys() - graph.fixed.keys())
        self._size, self._spread = coordinates.size, min([2.0, *(step.start_spread for step in plan.steps)])
        self._constrain = Staged(lambda at: coordinates.constrain(at, graph.fixed)[0], np.zeros(self._size))

    def random(self, rng: np.random.Generator) -> tuple[Arrays, np.ndarray]:
        """Values and hidden values at which the density is positive."""
        for attempt in range(STARTS_TRIED):
            spread = self._spread if attempt < 10 else np.exp(rng.uniform(-3, 3))
            with self._placed():
                drawn = self._constrain(rng.uniform(-spread, spread, self._size))
            values = {name: np.asarray(each, float) for name, each in drawn.items()}
            for name, table in self._tables.items():
                cells = table.prior(values, np) * rng.uniform(0.5, 1.5, table.shape)
                values[name] = np.asarray(table.as_site(table.family.mean(cells)))
            hidden = self.hidden_given(values, rng, attempt)
            if not (impossible := self._impossible(values, hidden)):
                return values, hidden
        advice = "Check that its data lie in its support, and that its parameters are valid"
        raise UnsupportedProgram(
            str(impossible), f"its density is zero or undefined wherever a chain starts. {advice}"
        )

    def hidden_given(self, values: Arrays, rng: np.random.Generator, attempt: int = 0) -> np.ndarray:
        """Counts with no bound start higher at each attempt, until they can explain the data."""
        graph, forest = self._plan.graph, self._plan.forest
        unlisted = (2 ** (attempt % 21)) // 2
        listed = (
            rng.integers(np.maximum(graph.n_values, 1))
            if attempt % 3 == 0
            else (attempt % 3 - 1) * (graph.n_values - 1)
        )
        hidden = np.where(graph.n_values > 0, listed, unlisted).astype(np.int32)
        if forest is None:
            return hidden
        tables = [factor.table(values) for factor in forest.factors]
        return forest.draw(tables, rng.integers(2**63, dtype=np.uint64), hidden)

    def seeds(self, rng: np.random.Generator, n_each: int) -> np.ndarray:
        """A few random elements for each label, and -1 for the rest, so that the labels start far apart."""
        n_values = self._plan.graph.n_values
        seeds = np.full(len(n_values), -1, np.int32)
        for size in np.unique(n_values[n_values > 0]):
            chosen = rng.permutation(np.flatnonzero(n_values == size))[: n_each * size]
            seeds[chosen] = rng.permutation(max(len(chosen), size))[: len(chosen)] % size
        return seeds

    def score(self, values: Arrays) -> Any:
        """The density with the hidden values summed out. With them in, it would favour fewer labels."""
        graph, forest = self._plan.graph, self._plan.forest
        assert forest
        terms = sum(
            term.formula(values, np).sum() for term in graph.terms if term.site not in graph.conjugates
        )
        return terms + forest.expected_counts([factor.table(values) for factor in forest.factors])[0]

    def _impossible(self, values: Arrays, hidden: np.ndarray) -> str | None:
        """The first site whose density is not positive."""
        graph = self._plan.graph
        given = values | graph.tangled_in(hidden, with_counted=True)
        for term in graph.terms:
            if term.site not in self._tables and not np.isfinite(term.formula(given, np)).all():
                return term.site
        for factor in sorted(
            graph.factors, key=lambda each: np.isfinite(each.table(values)).any(axis=1).all()
        ):
            if not (is_finite := np.isfinite(factor.table(values).ravel()[factor.places(hidden)])).all():
                return factor.sites[factor.origin[np.argmin(is_finite), 0]]
        return None
