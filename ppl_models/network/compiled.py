"""A network in numbers, with the junction trees that it has needed so far."""

from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache, partial

import numpy as np
import pandas as pd

from inference.junction import MEMORY_LIMIT, Batch, Families, JunctionTree, Tables, TooLarge
from ppl_models.network.evidence import Codebook, Findings
from ppl_models.network.graph import Parents
from ppl_models.network.tables import States

ENTRIES_PER_NODE = 30_000
"""A tree of its own pays for a query that would cost more than this for each node that it involves."""
KEPT_TREES = 256


def impossible_rows(log_probability: np.ndarray, labels: pd.Index) -> str:
    """Such as "row 3 and 2 more", or "" if every row is possible."""
    if not len(impossible := labels[log_probability == -np.inf]):
        return ""
    others = f" and {len(impossible) - 1:,} more" if len(impossible) > 1 else ""
    return f"row {impossible.tolist()[0]!r}{others}"


def require_possible(log_probability: np.ndarray, findings: Findings) -> None:
    if findings.index is None:
        if log_probability[0] == -np.inf:
            raise ValueError("This evidence has probability zero.")
    elif rows := impossible_rows(log_probability, findings.index):
        raise ValueError(
            f"This evidence has probability zero: {rows}. log_probability gives -inf for each such row."
        )


class Compiled:
    def __init__(self, states: States, parents: Parents, arrays: Mapping[str, np.ndarray]) -> None:
        self.codebook = Codebook(states)
        numbers = self.codebook.numbers
        self.families = Families(
            [len(states[node]) for node in numbers], [[numbers[p] for p in parents[node]] for node in numbers]
        )
        self.own_tables = Tables(np.concatenate([arrays[node].ravel() for node in numbers]))
        self.special_tree = lru_cache(KEPT_TREES)(partial(JunctionTree, self.families))

    @cached_property
    def general_tree(self) -> JunctionTree | None:
        try:
            return JunctionTree(self.families)
        except TooLarge:
            return None

    def batch(self, findings: Findings, wanted: Iterable[int] | None) -> Batch:
        """The rows on the general tree, or on one without the given and irrelevant nodes if that pays."""
        general = self.general_tree.prepare(findings.rows) if self.general_tree else None
        cost = general.entries * len(findings.rows) if general else np.inf
        if general and cost <= ENTRIES_PER_NODE:
            return general
        nodes = self.relevant(findings, wanted)
        nothing_to_drop = len(nodes) == len(self.families) and not findings.given
        if general and (nothing_to_drop or cost <= ENTRIES_PER_NODE * len(nodes)):
            return general
        special = self.special_tree(nodes, findings.given).prepare(findings.rows)
        return general if general and general.entries < special.entries else special

    def pieces(
        self, findings: Findings, wanted: Iterable[int], budget: float
    ) -> list[tuple[list[int], Batch]] | None:
        """A tree for the ancestry of each lowest wanted node, if together they cost less than `budget`.

        Unobserved children do not link their parents, so these can be far smaller than one tree for all.
        """
        waiting, given, pieces = set(wanted), findings.given, []
        for node in reversed(self.families.order):
            if node in waiting:
                nodes = self.relevant(findings, [node])
                batch = self.special_tree(nodes, given).prepare(findings.rows)
                budget -= batch.entries * len(findings.rows) + ENTRIES_PER_NODE * len(nodes)
                if budget < 0 or batch.n_bytes > MEMORY_LIMIT:
                    return None
                pieces.append((sorted(waiting & nodes), batch))
                waiting -= nodes
        return pieces

    def relevant(self, findings: Findings, wanted: Iterable[int] | None) -> frozenset[int]:
        if wanted is None:
            return frozenset(range(len(self.families)))
        # A tree needs one node even when nothing is asked of it.
        return self.families.ancestry(findings.informed.union(wanted) or self.families.order[:1])

    def tables(self, findings: Findings, tables: Tables | None = None) -> Tables:
        """These tables or its own, with the interventions made and the likelihoods multiplied in."""
        return self.weighted(self.intervened(findings, tables), findings.likelihoods)

    def intervened(self, findings: Findings, tables: Tables | None = None) -> Tables:
        tables = tables or self.own_tables
        if not findings.interventions:
            return tables
        values = tables.values.copy()
        for node, state in findings.interventions.items():
            self.families.table(values, node)[:] = self.certainty(node, state)
        return Tables(values)

    def weighted(self, tables: Tables, likelihoods: Mapping[int, np.ndarray]) -> Tables:
        if not likelihoods:
            return tables
        values, log_scale = tables.values.copy(), tables.log_scale
        for node, likelihood in likelihoods.items():
            scale = likelihood.max() or 1.0
            self.families.table(values, node)[:] *= likelihood / scale
            log_scale += np.log(scale)
        return Tables(values, log_scale)

    def certainty(self, node: int, state: int) -> np.ndarray:
        return (np.arange(self.families.sizes[node]) == state).astype(np.float64)
