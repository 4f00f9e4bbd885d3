"""What a network with tables can be asked."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from inference.base import require_count, require_room
from inference.junction import ancestral_sample
from ppl_models.network import exact, monte_carlo
from ppl_models.network.answers import Explanation, Labels, Marginals
from ppl_models.network.compiled import Compiled
from ppl_models.network.declaration import Declaration
from ppl_models.network.evidence import Evidence, Question
from ppl_models.network.graph import Nodes, named

METHODS = ("exact", *monte_carlo.ADVICE)
DRAWS, MOST_DRAWS = 10_000, 10**9
MOST_SAMPLED_CELLS = 2**31


class Network(Declaration):
    """The part of `BayesNet` that needs no data."""

    def table(self, node: str) -> pd.DataFrame:
        """A row for each combination of the parents' states, and a column for each state of the node."""
        self._require_tables()
        named([node], self.parents)
        parents, columns = self.parents[node], self._labels.index([node])
        rows = self.arrays[node].reshape(-1, len(columns))
        return pd.DataFrame(rows, self._labels.index(parents) if parents else None, columns, copy=True)

    def query(
        self,
        nodes: Nodes | None = None,
        evidence: Evidence = None,
        *,
        do: Mapping[str, Any] | None = None,
        method: str = "exact",
        draws: int | None = None,
        seed: int | np.random.Generator | None = None,
    ) -> Marginals:
        """The posterior of each of `nodes`, or of every node, as a Series by state.

        `evidence` gives a node its state, or a likelihood for each state. A DataFrame of such states, with
        gaps, is answered as one batch, and each posterior is then a DataFrame. `do` sets nodes by
        intervention. The methods "forward", "likelihood_weighting" and "gibbs" take `draws` and `seed`.
        """
        if method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(map(repr, METHODS))}, not {method!r}.")
        names, numbers, findings = self._question(nodes, evidence, do, batch=method == "exact")
        if method == "exact":
            if draws is not None or seed is not None:
                raise ValueError("draws and seed are for the sampling methods, and method is 'exact'.")
            log_evidence, posteriors = exact.marginals(self._compiled, findings, numbers)
            return self._labels.exact(names, posteriors, log_evidence, findings.index)
        require_count("draws", draws := DRAWS if draws is None else draws, most=MOST_DRAWS)
        everything, rng = range(len(names)), np.random.default_rng(seed)
        found = monte_carlo.estimate(self._compiled, findings, numbers or everything, method, draws, rng)
        return self._labels.estimated(names, found)

    def joint(
        self, nodes: Nodes, evidence: Evidence = None, *, do: Mapping[str, Any] | None = None
    ) -> pd.Series:
        """The joint posterior of `nodes`, with a level of the index for each."""
        names, numbers, findings = self._question(named(nodes, self.parents), evidence, do, batch=False)
        posterior = exact.joint(self._compiled, findings, numbers or ())
        return pd.Series(posterior.ravel(), self._labels.index(names), name="probability")

    def log_probability(self, evidence: Evidence, *, do: Mapping[str, Any] | None = None) -> Any:
        """The log probability of the evidence, -inf if it is impossible. A Series for a DataFrame."""
        findings = self._compiled.codebook.findings(evidence, do)
        return self._labels.by_row(exact.log_probability(self._compiled, findings), findings.index)

    def probability(self, evidence: Evidence, *, do: Mapping[str, Any] | None = None) -> Any:
        """The probability of the evidence. Below 1e-308 only `log_probability` can tell it from zero."""
        return np.exp(self.log_probability(evidence, do=do))

    def most_probable(
        self, nodes: Nodes | None = None, evidence: Evidence = None, *, do: Mapping[str, Any] | None = None
    ) -> Explanation:
        """The best joint state of `nodes` with the rest summed out (marginal MAP), or of all nodes (MPE)."""
        names, numbers, findings = self._question(nodes, evidence, do)
        log_posterior, rows = exact.most_probable(self._compiled, findings, numbers)
        return self._labels.explanation(names, rows[:, numbers or slice(None)], log_posterior, findings.index)

    def sample(
        self, n: int, seed: int | np.random.Generator | None = None, *, do: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """`n` independent rows, with a categorical column for each node."""
        require_count("n", n, least=0)
        require_room(
            "Rows times nodes", n, len(self.nodes), advice="Sample in parts.", most=MOST_SAMPLED_CELLS
        )
        net = self._compiled
        tables = net.tables(net.codebook.findings(None, do))
        states = ancestral_sample(net.families, tables, n, np.random.default_rng(seed))
        return self._labels.table(self.nodes, states)

    @cached_property
    def _compiled(self) -> Compiled:
        self._require_tables()
        return Compiled(self.states, self.parents, self.arrays)

    @cached_property
    def _labels(self) -> Labels:
        return Labels(self.states)

    def _question(
        self, nodes: Nodes | None, evidence: Evidence, do: Mapping[str, Any] | None, batch: bool = True
    ) -> Question:
        if not batch and isinstance(evidence, pd.DataFrame):
            raise TypeError("Joint and sampled queries take one mapping of evidence, not a DataFrame.")
        return self._compiled.codebook.question(nodes, evidence, do)

    def _require_tables(self) -> None:
        if not self.has_tables:
            raise ValueError("This network is a bare graph: give it tables, or fit it to a DataFrame.")
