"""Exact answers to queries on a compiled network, as arrays."""

import math
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from inference.base import BRIEF_WORK, paced
from inference.junction import GAP, LEAST_LANES, Batch, TooLarge
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Findings

MOST_JOINT_STATES = 2**24
WORTH_SPLITTING = 3 * 10**7
"""A tree of more entries is first tried in pieces."""
MOST_EFFORT = 10**9
"""The entries that the pieces may have in all, so that a refusal still comes quickly."""
WAIT = "The query", "Ask about fewer rows or nodes."


def in_parts[T: tuple[np.ndarray, ...]](answer: Callable[..., T], *batches: Batch) -> T:
    """`answer` of some batches of the same rows, whose arrays have the rows on their last axis.

    A long query is cut into parts, so that it tells its pace and can be interrupted.
    """
    n_rows, entries = len(batches[0].rows), sum([batch.entries for batch in batches])
    if n_rows <= (step := max(BRIEF_WORK // entries, LEAST_LANES)):
        return answer(*batches)
    parts = [
        answer(*(batch._replace(rows=batch.rows[first : first + step]) for batch in batches))
        for first in paced(range(0, n_rows, step), n_rows * entries, *WAIT)
    ]
    return cast(T, tuple(np.concatenate(arrays, axis=-1) for arrays in zip(*parts, strict=True)))


def log_probability(net: Compiled, findings: Findings) -> np.ndarray:
    tables = net.tables(findings)
    return in_parts(lambda part: (part.tree.log_probability(tables, part),), net.batch(findings, ()))[0]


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

    def of_pieces(*parts: Batch) -> tuple[np.ndarray, np.ndarray]:
        by_node: dict[int, np.ndarray] = {}
        for (some, _), part in zip(pieces or (), parts, strict=True):
            log_probabilities, found = part.tree.marginals(tables, part, some)
            ends = np.cumsum([net.families.sizes[node] for node in some])
            by_node.update(zip(some, np.split(found, ends[:-1]), strict=True))
        return log_probabilities, np.concatenate([by_node[node] for node in wanted])

    if pieces:
        log_probabilities, posteriors = in_parts(of_pieces, *(piece for _, piece in pieces))
    else:
        log_probabilities, posteriors = in_parts(lambda part: part.tree.marginals(tables, part, nodes), batch)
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
    tables = net.tables(findings)

    def best(part: Batch) -> tuple[np.ndarray, np.ndarray]:
        log_joint, rows = tree.most_probable(tables, part)
        return log_joint, rows.T

    log_joint, states = in_parts(best, tree.prepare(findings.rows))
    return np.minimum(log_joint - log_evidence, 0), states.T
