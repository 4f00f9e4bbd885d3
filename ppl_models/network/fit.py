"""A posterior over a network's tables, carried into its queries."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from inference.base import require_count
from inference.running import Method
from ppl_models.display.markup import Html
from ppl_models.fit import Fit, infer_into, interval_ends
from ppl_models.network import page, results
from ppl_models.network.answers import Labels, Marginals
from ppl_models.network.evidence import Codebook, Evidence
from ppl_models.network.frames import MISSING, encode, require_frame
from ppl_models.network.graph import Nodes, named
from ppl_models.network.learning import NetworkTraining
from ppl_models.network.posterior import TablePosterior
from ppl_models.network.program import belief_network, site_names
from ppl_models.network.queries import Network
from ppl_models.subclasses import our_base

BATCH_DRAWS = 200


class NetworkFit[N: Network](Fit):
    """In `idata`, a node's table is `<name>_table` and its states are the dimension `<name>_state`.

    `names` gives that name for each node. It is the node's own unless netCDF or another name forbids it.
    """

    def __init__(self, training: NetworkTraining, idata: xr.DataTree) -> None:
        super().__init__(training.graph, idata)
        self._training, self.names = training, site_names(training.graph.nodes)
        self._labels = Labels(training.graph.states)

    @cached_property
    def network(self) -> N:
        """The network with the tables' posterior means: the best chain's, if the chains disagree."""
        plain = cast(type[N], our_base(type(self.model)))
        return plain.from_arrays(self.model.states, self.model.parents, self._posterior.means)

    def table(self, node: str, *, level: float = 0.9) -> pd.DataFrame:
        """Each entry of a node's table: its posterior mean, and the ends of its central credible interval."""
        named([node], self.model.parents)
        mean, (lower, upper) = self._posterior.entries(node, interval_ends(level))
        index = self._labels.index([*self.model.parents[node], node])
        return pd.DataFrame({"mean": mean, "lower": lower, "upper": upper}, index)

    def query(
        self,
        nodes: Nodes | None = None,
        evidence: Evidence = None,
        *,
        do: Mapping[str, Any] | None = None,
        level: float = 0.9,
    ) -> Marginals:
        """For each node, a DataFrame of its states' probabilities: their `mean`, `lower` and `upper`.

        The evidence is one more row of data, so the intervals are over the tables' posterior given it too.
        """
        if isinstance(evidence, pd.DataFrame):
            raise TypeError("Intervals are for one mapping of evidence. For a DataFrame, use predict_proba.")
        names, numbers, findings = self._codebook.question(nodes, evidence, do)
        found = self._posterior.summary(findings, numbers, interval_ends(level))
        columns = np.column_stack([found.mean, *found.ends])
        by_node = self._labels.by_node(names, columns, pd.Index(["mean", "lower", "upper"]))
        answer = Marginals({node: frame.T for node, frame in by_node.items()})
        answer.log_evidence, answer.effective_draws = found.log_evidence, found.effective_draws
        return answer

    def predict_proba(self, table: pd.DataFrame, node: str, *, draws: int = BATCH_DRAWS) -> pd.DataFrame:
        """Rows by states: the posterior predictive of `node` given each row's other cells."""
        require_frame(table)
        require_count("draws", draws)
        others = table.drop(columns=[node], errors="ignore")
        names, numbers, findings = self._codebook.question([node], others, None)
        posteriors = self._posterior.predictive(findings, numbers, draws)[1]
        return self._labels.by_node(names, posteriors, table.index)[node]

    def predict(self, table: pd.DataFrame, node: str, *, draws: int = BATCH_DRAWS) -> pd.Series:
        """The most probable state of `node` in each row."""
        best = self.predict_proba(table, node, draws=draws).to_numpy().argmax(axis=1)
        return self._labels.table([node], best[None], table.index)[node]

    def impute(self, table: pd.DataFrame | None = None, *, draws: int = BATCH_DRAWS) -> pd.DataFrame:
        """A column for each node, with each gap's most probable state. By default for the rows of the fit."""
        require_count("draws", draws)
        if table is None:
            findings, posteriors = self._training.findings, self._posterior.of_own_rows(draws)
        else:
            require_frame(table)
            findings = self._codebook.findings(table, None)
            posteriors = self._posterior.predictive(findings, None, draws)[1]
        by_node = np.split(posteriors, self._posterior.net.families.state_starts[1:-1])
        best = np.array([own.argmax(axis=0) for own in by_node])
        return self._labels.table(self.model.nodes, best, findings.index)

    def posterior_in_rows(self, table: pd.DataFrame, node: str) -> pd.DataFrame:
        """As `predict_proba`, with the node's own cell as evidence too."""
        probabilities, codes = self.predict_proba(table, node), encode(table, self.model.states, [node]).codes
        certain = (codes == np.arange(probabilities.shape[1])).astype(float)
        return probabilities.where(np.broadcast_to(codes == MISSING, certain.shape), certain)

    def page_parts(self) -> list[Html | None]:
        return page.node_tables(self.network, self.table if self.draws.shape[1] > 1 else None)

    def data_lines(self) -> list[str]:
        return [f"Edges: {[f'{parent} -> {child}' for parent, child in self.model.edges]}"]

    @cached_property
    def _posterior(self) -> TablePosterior:
        return TablePosterior(self._training, self.draws)

    @property
    def _codebook(self) -> Codebook:
        return self._posterior.net.codebook

    def refit(self, method: Method, **options: Any) -> Any:
        return fit_network(self._training, method, **options)

    def arguments(self) -> dict[str, Any]:
        return self._training.arguments()

    def caption(self) -> str:
        return f"of {len(self.names):,} nodes, fitted to {len(self._training.codes):,} rows"

    def saved_groups(self) -> dict[str, xr.Dataset]:
        return results.saved_groups(self._training)


def fit_network(training: NetworkTraining, method: str | Method | None, **options: Any) -> NetworkFit:
    method = training.default_method if method is None else method

    def make_fit(tree: xr.DataTree) -> NetworkFit:
        return NetworkFit(training, results.label(tree, training))

    return infer_into(make_fit, belief_network, training.arguments(), method, **options)
