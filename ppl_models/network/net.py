"""The belief network: draw each node from the row of its table that its parents pick."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from ppl_models.network import learning, program
from ppl_models.network.evidence import Evidence
from ppl_models.network.queries import Network
from ppl_models.protocol.model import DataKind, GenerativeModel
from ppl_models.subclasses import without_caches

if TYPE_CHECKING:
    import xarray as xr

    from inference.reading import Problem
    from inference.running import Method
    from ppl_models.network.fit import NetworkFit
    from ppl_models.network.picture import Picture
    from ppl_models.protocol.design import Design
    from ppl_models.protocol.subject import Subject


class BayesNet(Network, GenerativeModel):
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

    data_kind: ClassVar[DataKind] = "nodes"
    data_options: ClassVar = "prior", "equivalent_sample_size"

    @property
    def program(self) -> Callable[..., None]:
        """The generative story, as a function whose first argument is NumPyro or Pyro."""
        return program.belief_network

    def data(self, table: pd.DataFrame, **prior: Any) -> dict[str, Any]:
        """The program's arguments: `net.program(numpyro, **net.data(table))` runs it."""
        return learning.prepare(self, table, **prior).arguments()

    def problem_on(self, table: pd.DataFrame, **prior: Any) -> Problem:
        """Its program on a table, with the nodes' names for its tables' dimensions."""
        from inference.reading import Problem

        problem = Problem(self.program, data := self.data(table, **prior))
        problem.structure = problem.structure.with_dims(program.table_dims(data["parents"]))
        return problem

    def fit(
        self,
        table: pd.DataFrame,
        method: str | Method | None = None,
        *,
        prior: learning.Prior = 1.0,
        equivalent_sample_size: float | None = None,
        **options: Any,
    ) -> NetworkFit[BayesNet]:
        """Infer the tables: by default exactly if the rows are complete, and otherwise with Gibbs.

        A node with no column is hidden. Of the network's own tables only the zeros count, and they stay.
        `prior` is every entry's Dirichlet concentration, concentrations by node, or "bdeu", which spreads
        `equivalent_sample_size` (1 by default) over each table. The options, such as `seed`, are `infer`'s.
        """
        from ppl_models.network.fit import fit_network

        return fit_network(learning.prepare(self, table, prior, equivalent_sample_size), method, **options)

    @property
    def subject_type(self) -> type[Subject]:
        from ppl_models.network.subject import NetworkSubject

        return NetworkSubject

    def design_for(self, data: pd.DataFrame | None, complete: bool, **options: Any) -> Design:
        from ppl_models.network.design import design_of, small_table

        table = small_table(self, complete) if data is None else data
        return design_of(self.program, learning.prepare(self, table, **options), is_made_up=data is None)

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> NetworkFit[BayesNet]:
        from ppl_models.network import fit, results

        training = results.restore_training(tree, cls)
        if model is not None and type(model) is not cls:
            # The graph is the file's, and only what a subclass adds is the model's.
            graph = object.__new__(type(model))
            vars(graph).update(without_caches(model) | vars(training.graph))
            training = training._replace(graph=graph)
        return fit.NetworkFit(training, tree.drop_nodes("network"))

    @classmethod
    def read(
        cls, path: str | PathLike[str], *, format: str | None = None, encoding: str = "utf-8"
    ) -> BayesNet:
        """Read BIF, XMLBIF, DSC, Hugin NET or GeNIe XDSL, gzipped or not."""
        from ppl_models.network.files import read_network

        return read_network(BayesNet, path, format, encoding)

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

        found = search_structure(table, **options)
        return BayesNet.from_arrays(found.states, found.parents, None)
