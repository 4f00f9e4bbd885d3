"""Exact answers to queries on a compiled network, as arrays."""

import math
from collections.abc import Sequence

import numpy as np

from inference.junction.families import GAP
from inference.junction.tree import TooLarge
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Findings

MOST_JOINT_STATES = 2**24
WORTH_SPLITTING = 3 * 10**7
"""A tree of more entries is first tried in pieces."""
MOST_EFFORT = 10**9
"""The entries that the pieces may have in all, so that a refusal still comes quickly."""


def log_probability(net: Compiled, findings: Findings) -> np.ndarray:
    batch = net.batch(findings, ())
    return batch.tree.log_probability(net.tables(findings), batch)


def marginals(
    net: Compiled, findings: Findings, nodes: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    tables, wanted = net.tables(findings), nodes or range(len(net.families))
    try:
        batch = net.batch(findings, nodes)
    except TooLarge:
        if not (pieces := net.pieces(findings, wanted, MOST_EFFORT * len(findings.rows))):
            raise
    else:
        budget = min(batch.entries, MOST_EFFORT) * len(findings.rows)
        pieces = net.pieces(findings, wanted, budget) if batch.entries > WORTH_SPLITTING else None
    if pieces:
        by_node: dict[int, np.ndarray] = {}
        for some, piece in pieces:
            log_probabilities, found = piece.tree.marginals(tables, piece, some)
            ends = np.cumsum([net.families.sizes[node] for node in some])
            by_node.update(zip(some, np.split(found, ends[:-1]), strict=True))
        posteriors = np.concatenate([by_node[node] for node in wanted])
    else:
        log_probabilities, posteriors = batch.tree.marginals(tables, batch, nodes)
    require_possible(log_probabilities, findings)
    return log_probabilities, posteriors


def joint(net: Compiled, findings: Findings, nodes: Sequence[int]) -> np.ndarray:
    """The posterior with an axis for each of `nodes`."""
    shape = [net.families.sizes[node] for node in nodes]
    if math.prod(shape) > MOST_JOINT_STATES:
        raise MemoryError(f"A joint table may have {MOST_JOINT_STATES:,} entries. Ask about fewer nodes.")
    # An observed node among them stays in the tree, where it has an axis of length 1.
    given = findings.given.difference(nodes)
    tree = net.special_tree(net.relevant(findings, nodes), given, frozenset(nodes), together=True)
    log_evidence, found = tree.joint(net.tables(findings), findings.rows)
    require_possible(np.array([log_evidence]), findings)
    posterior = np.zeros(shape)
    seen = tuple(
        slice(None) if state == GAP else slice(state, state + 1) for state in findings.rows[0, nodes]
    )
    posterior[seen] = found.transpose([tree.last.index(node) for node in nodes])
    return posterior


def most_probable(
    net: Compiled, findings: Findings, nodes: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    """The log posterior probability of each row's best joint state of `nodes`, and the rows with it."""
    log_evidence = log_probability(net, findings)
    require_possible(log_evidence, findings)
    if nodes is None:
        tree = net.batch(findings, None).tree
    else:
        given = findings.given.difference(nodes)
        tree = net.special_tree(net.relevant(findings, nodes), given, frozenset(nodes))
    log_joint, rows = tree.most_probable(net.tables(findings), findings.rows)
    return np.minimum(log_joint - log_evidence, 0), rows
