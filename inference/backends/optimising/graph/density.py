"""The log density of the sites that are not conjugate, given the expected counts of the hidden draws. In JAX.

A conjugate site whose prior they set is integrated out, so its posterior follows theirs exactly.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from inference.backends.gradients.coordinates import Centring, Coordinates
from inference.backends.optimising.graph.linked import LinkedSites
from inference.structure.density import SiteLayout
from inference.structure.factors import FactorGraph, Values
from inference.structure.graph import Arrays

COST_OF_A_CELL = 8
"""That of a learned prior, whose log Gammas are slow, in entries of a table."""


class FreeDensity:
    """The *free* sites are the continuous ones that are not conjugate, with the `param` sites.

    Attributes:
        shapes: Each free site's unconstrained shape.
        computed: The places, among the factors, of those whose tables the free sites enter.
        work: About the numbers that one evaluation computes.
    """

    def __init__(self, graph: FactorGraph, linked: LinkedSites, sites: Mapping[str, SiteLayout]) -> None:
        self.graph, self._linked = graph, linked
        free = {name: site for name, site in graph.continuous.items() if name not in graph.conjugates}
        self.params = [name for name, site in free.items() if site.role == "param"]
        self._params, self._unknowns = (
            Coordinates(graph, self.params),
            Coordinates(graph, free.keys() - self.params),
        )
        self.shapes = self._params.shapes | self._unknowns.shapes
        self.terms = [
            term for term in graph.terms if term.site not in linked.sites and term.reads & free.keys()
        ]
        self.computed = [i for i, factor in enumerate(graph.factors) if factor.reads & free.keys()]
        self.work = (
            sum(map(math.prod, self.shapes.values()))
            + sum(math.prod(sites[term.site].shape) for term in self.terms)
            + sum(math.prod(graph.factors[i].shape) for i in self.computed)
            + sum(COST_OF_A_CELL * math.prod(site.shape) for site in linked.learned.values())
        )

    def values(self, positions: Values, is_standard: Any = None) -> tuple[dict[str, Any], Any]:
        """All the continuous sites at the free ones' coordinates, and the log of the unknowns' Jacobian."""
        values, centring = dict[str, Any](self._linked.placeholders), {}
        for name, site in self.graph.gaussians.items() if is_standard is not None else ():
            weight = jnp.full(self.shapes[name][-1:] if site.is_vector else (), 1.0 - is_standard)
            centring[name] = Centring(weight, self.graph.origins.get(name, 0), 0)
        for coordinates in (self._params, self._unknowns):
            position = jnp.concatenate([jnp.zeros(0), *(positions[name] for name in coordinates.sites)])
            values, log_jacobian = coordinates.constrain(position, values, centring)
        return values, log_jacobian

    def no_cells(self) -> dict[str, Any]:
        """An example of what `log_density` takes as cells."""
        return {name: np.zeros(site.shape) for name, site in self._linked.learned.items()}

    def given_positions(self) -> Arrays:
        """Those of the values that the program gives its `param` sites."""
        position = np.asarray(self._params.unconstrain(self.graph.fixed))
        return {name: position[span] for name, span in self._params.spans.items()}

    def log_density(self, values: Values, counts: Sequence[Any], cells: Values, with_priors: bool) -> Any:
        """`counts` are the computed factors', and `cells` are those of the sites with learned priors."""
        terms = (term for term in self.terms if with_priors or term.site not in self.shapes)
        total = sum((jnp.sum(term.formula(values, jnp)) for term in terms), jnp.zeros(()))
        return total + self._log_evidence(cells, self.priors(values)) + counted(counts, self.tables(values))

    def tables(self, values: Values) -> list[Any]:
        return [jnp.asarray(self.graph.factors[i].unlinked(values, jnp)) for i in self.computed]

    def priors(self, values: Values) -> dict[str, Any]:
        return {name: site.prior(values, jnp) for name, site in self._linked.learned.items()}

    def expected_naturals(self, priors: Values, cells: Values) -> dict[str, Any]:
        """They are the gradient of the evidence in the counts."""
        return jax.grad(self._log_evidence)(dict(cells), priors)

    def _log_evidence(self, cells: Values, priors: Values) -> Any:
        sites = self._linked.learned.items()
        each = (site.family.log_evidence_in_jax(priors[name], cells[name]).sum() for name, site in sites)
        return sum(each, jnp.zeros(()))


def counted(counts: Sequence[Any], tables: Sequence[Any]) -> Any:
    """A place that is impossible costs nothing while it has no count."""
    return sum(jnp.sum(n * jnp.where(n > 0, table, 0)) for n, table in zip(counts, tables, strict=True))
