"""A posterior over a network's tables, carried into its queries."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.checks import require_between, require_count
from inference.junction.families import GAP, Tables
from inference.methods import Method
from ppl_models.fit import Fit, infer_into
from ppl_models.network import results
from ppl_models.network.answers import Labels, Marginals
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Evidence, Findings
from ppl_models.network.frames import require_frame
from ppl_models.network.graph import Nodes
from ppl_models.network.learning import Training
from ppl_models.network.net import BayesNet
from ppl_models.network.program import belief_network, site_names

BATCH_DRAWS = 200


class NetworkFit(Fit):
    """In `idata`, a node's table is `<name>_table` and its states are the dimension `<name>_state`.

    `names` gives that name for each node. It is the node's own unless netCDF or another name forbids it.
    """

    def __init__(self, training: Training, idata: xr.DataTree) -> None:
        super().__init__(training.graph, idata)
        self._training, self.names = training, site_names(training.graph.nodes)
        self._labels = Labels(training.graph.states)

    @cached_property
    def network(self) -> BayesNet:
        """The network with the tables' posterior means: the best chain's, if chains can differ in mode."""
        attrs, means = self.idata.attrs, self.idata["posterior_mean"].variables
        has_hidden_node = (self._training.codes == GAP).all(axis=0).any()
        best = attrs["kind"] == "optimiser" or (attrs["kind"] == "markov" and has_hidden_node)
        chains = [attrs["best_chain"]] if best else slice(None)
        arrays = {
            node: means[f"{name}_table"].values[chains].mean(axis=0, dtype=float)
            for node, name in self.names.items()
        }
        return BayesNet.from_arrays(self.model.states, self.model.parents, arrays)

    def table(self, node: str, *, level: float = 0.9) -> pd.DataFrame:
        """Each entry of a node's table: its posterior mean, and the ends of its central credible interval."""
        mean, quantiles = self.network.table(node).values.ravel(), _tails(level)
        draws = self.idata["posterior"].variables[f"{self.names[node]}_table"].values.reshape(-1, len(mean))
        lower, upper = np.quantile(draws.astype(float), quantiles, axis=0)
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

        The evidence is one more row of data, so each draw of the tables is weighted by its probability of it.
        """
        if isinstance(evidence, pd.DataFrame):
            raise TypeError("Intervals are for one mapping of evidence. For a DataFrame, use predict_proba.")
        quantiles = _tails(level)
        names, numbers, findings = self._compiled.codebook.question(nodes, evidence, do)
        log_weights, posteriors = map(np.hstack, zip(*self._by_draw(findings, numbers, None), strict=True))
        require_possible(peak := log_weights.max(keepdims=True), findings)
        weights = np.exp(log_weights - peak)
        ends = np.quantile(posteriors, quantiles, axis=1, weights=weights, method="inverted_cdf")
        summary = np.column_stack([posteriors @ weights / weights.sum(), *ends])
        by_node = self._labels.by_node(names, summary, pd.Index(["mean", "lower", "upper"]))
        answer = Marginals({node: frame.T for node, frame in by_node.items()})
        answer.log_evidence = float(peak[0] + np.log(weights.mean()))
        answer.effective_draws = float(weights.sum() ** 2 / (weights @ weights))
        return answer

    def predict_proba(self, table: pd.DataFrame, node: str, *, draws: int = BATCH_DRAWS) -> pd.DataFrame:
        """Rows by states: the posterior predictive of `node` given each row's other cells."""
        require_frame(table)
        others = table.drop(columns=[node], errors="ignore")
        names, numbers, findings = self._compiled.codebook.question([node], others, None)
        posteriors = self._predictive(findings, numbers, draws)
        return self._labels.by_node(names, posteriors, table.index)[node]

    def predict(self, table: pd.DataFrame, node: str, *, draws: int = BATCH_DRAWS) -> pd.Series:
        """The most probable state of `node` in each row."""
        best = self.predict_proba(table, node, draws=draws).to_numpy().argmax(axis=1)
        return self._labels.table([node], best[None], table.index)[node]

    def impute(self, table: pd.DataFrame | None = None, *, draws: int = BATCH_DRAWS) -> pd.DataFrame:
        """A column for each node, with each gap's most probable state. By default for the rows of the fit."""
        if table is None:
            findings = Findings(self._training.codes, {}, {}, self._training.row_labels)
        else:
            require_frame(table)
            findings = self._compiled.codebook.findings(table, None)
        posteriors = self._predictive(findings, None, draws, is_new=table is not None)
        by_node = np.split(posteriors, self._compiled.families.state_starts[1:-1])
        best = np.array([own.argmax(axis=0) for own in by_node])
        return self._labels.table(self.model.nodes, best, findings.index)

    @cached_property
    def _compiled(self) -> Compiled:
        return Compiled(self.model.states, self.model.parents, self.network.arrays)

    def _predictive(
        self, findings: Findings, nodes: Sequence[int] | None, draws: int, is_new: bool = True
    ) -> np.ndarray:
        """The mean of the draws' posteriors. The rows of the fit have weighted the draws already."""
        require_count("draws", draws)
        log_total, mean = np.full(len(findings.rows), -np.inf), np.zeros((1, 1))
        for log_weights, posteriors in self._by_draw(findings, nodes, draws):
            possible = log_weights > -np.inf
            log_weights = log_weights if is_new else np.where(possible, 0.0, -np.inf)
            log_total = np.logaddexp(log_total, log_weights)
            mean = mean + np.exp(log_weights - np.where(possible, log_total, 0)) * (posteriors - mean)
        require_possible(log_total, findings)
        return mean

    def _by_draw(
        self, findings: Findings, nodes: Sequence[int] | None, most: int | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For evenly spaced draws of the tables: the rows' log probabilities, and the nodes' posteriors."""
        net, draws = self._compiled, self._draws
        batch = net.batch(findings, nodes)
        for draw in np.linspace(0, len(draws) - 1, min(most or len(draws), len(draws))).astype(int):
            values, rows = draws[draw].astype(float), net.families.row_starts
            values /= np.repeat(np.add.reduceat(values, rows[:-1]), np.diff(rows))
            log_weights, posteriors = batch.tree.marginals(net.tables(findings, Tables(values)), batch, nodes)
            yield log_weights, np.where(log_weights > -np.inf, posteriors, 0)

    @cached_property
    def _draws(self) -> np.ndarray:
        """Draws by the entries of all tables. Of an optimiser's restarts, only the best counts."""
        attrs, posterior = self.idata.attrs, self.idata["posterior"].variables
        chains = [attrs["best_chain"]] if attrs["kind"] == "optimiser" else slice(None)
        tables = [posterior[f"{name}_table"].values[chains] for name in self.names.values()]
        return np.hstack([table.reshape(table.shape[0] * table.shape[1], -1) for table in tables])

    def _refit(self, method: Method, **options: Any) -> Any:
        return fit_network(self._training, method, **options)

    def _arguments(self) -> dict[str, Any]:
        return self._training.arguments()

    def _subject(self) -> str:
        return f"of {len(self.names):,} nodes, fitted to {len(self._training.codes):,} rows"

    def _saved_groups(self) -> dict[str, xr.Dataset]:
        return results.saved_groups(self._training)


def fit_network(training: Training, method: str | Method | None, **options: Any) -> NetworkFit:
    if method is None:
        method = "exact" if training.is_complete else "gibbs"

    def make_fit(tree: xr.DataTree) -> NetworkFit:
        return NetworkFit(training, results.label(tree, training))

    return infer_into(make_fit, belief_network, training.arguments(), method, **options)


def _tails(level: float) -> list[float]:
    require_between("level", level, 0, 1)
    return [(1 - level) / 2, (1 + level) / 2]
