"""The belief network: draw each node from the row of its table that its parents pick."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from inference.base import require_count, require_room
from inference.junction import ancestral_sample
from ppl_models.network import exact, learning, monte_carlo, program
from ppl_models.network.answers import Explanation, Labels, Marginals
from ppl_models.network.compiled import Compiled
from ppl_models.network.declaration import Declaration
from ppl_models.network.evidence import Evidence, Question
from ppl_models.network.graph import Nodes, named

if TYPE_CHECKING:
    import xarray as xr

    from inference.running import Method
    from inference.structure import Structure
    from ppl_models.network.fit import NetworkFit
    from ppl_models.network.picture import Picture

METHODS = ("exact", *monte_carlo.ADVICE)
DRAWS, MOST_DRAWS = 10_000, 10**9
MOST_SAMPLED_CELLS = 2**31


class BayesNet(Declaration):
    """A directed acyclic graph of discrete nodes, each with a table of P(node given its parents).

    `edges` holds (parent, child) pairs, and the bare name of any node that has no edge. `states` is one
    list for all nodes, or a list by node. `tables` gives a root its row, and any other node its rows by
    its parents' states, the parents being in the order of the edges. With no tables this is a bare graph.

    >>> net = BayesNet(
    ...     [("rain", "wet")],
    ...     {"rain": [0.2, 0.8], "wet": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}},
    ...     states=["yes", "no"],
    ... )
    >>> print(net.query("rain", {"wet": "yes"})["rain"]["yes"].round(3))
    0.692
    """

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

    @property
    def program(self) -> Callable[..., None]:
        """The generative story, as a function whose first argument is NumPyro or Pyro."""
        return program.belief_network

    def data(self, table: pd.DataFrame, **prior: Any) -> dict[str, Any]:
        """The program's arguments: `net.program(numpyro, **net.data(table))` runs it."""
        return learning.prepare(self, table, **prior).arguments()

    def structure(self, table: pd.DataFrame, **prior: Any) -> Structure:
        """The tables and draws that the back ends work from. It prints in words."""
        from inference.reading import Problem

        data = self.data(table, **prior)
        return Problem(self.program, data).structure.with_dims(program.table_dims(data["parents"]))

    def fit(
        self,
        table: pd.DataFrame,
        method: str | Method | None = None,
        *,
        prior: learning.Prior = 1.0,
        equivalent_sample_size: float | None = None,
        **options: Any,
    ) -> NetworkFit:
        """Infer the tables: by default exactly if the rows are complete, and otherwise with Gibbs.

        A node with no column is hidden. Of the network's own tables only the zeros count, and they stay.
        `prior` is every entry's Dirichlet concentration, concentrations by node, or "bdeu", which spreads
        `equivalent_sample_size` (1 by default) over each table. The options, such as `seed`, are `infer`'s.
        """
        from ppl_models.network.fit import fit_network

        return fit_network(learning.prepare(self, table, prior, equivalent_sample_size), method, **options)

    @classmethod
    def restore(cls, tree: xr.DataTree) -> NetworkFit:
        """The fit in a tree that `save` wrote."""
        from ppl_models.network import fit, results

        return fit.NetworkFit(results.restore_training(tree), tree.drop_nodes("network"))

    @classmethod
    def read(
        cls, path: str | PathLike[str], *, format: str | None = None, encoding: str = "utf-8"
    ) -> BayesNet:
        """Read BIF, XMLBIF, DSC, Hugin NET or GeNIe XDSL, gzipped or not."""
        from ppl_models.network.files import read_network

        return read_network(path, format, encoding)

    def write(self, path: str | PathLike[str], *, format: str | None = None) -> None:
        """Write BIF or XMLBIF."""
        from ppl_models.network.files import write_network

        write_network(self, path, format)

    def draw(self, evidence: Evidence = None, *, do: Mapping[str, Any] | None = None) -> Picture:
        """A picture with each node's posterior as bars, which shows itself in Jupyter.

        `evidence` and `do` are as for `query`, without batches. The edges that `do` cuts are dashed.
        """
        from ppl_models.network.picture import draw_network

        return draw_network(self, evidence, do)

    def _repr_svg_(self) -> str:
        return self.draw()._repr_svg_()

    def _repr_html_(self) -> str:
        return self.draw()._repr_html_()

    @classmethod
    def search(cls, table: pd.DataFrame, **options: Any) -> BayesNet:
        """The bare graph that scores best on a table with a column for each node.

        Args:
            method: "tabu", the default, adds, removes and reverses edges. "k2" gives each node parents from
                those before it in `order`, by default the order of the columns.
            score, equivalent_sample_size: As for `score_structure`.
            required, forbidden: Edges, as (parent, child) pairs.
            max_parents: The most that a node may have.
            states: The states of any columns, where the table may not show them all.
            tabu_length, restarts, seed: For "tabu".
        """
        from ppl_models.network.search import search_structure

        return search_structure(table, **options)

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
