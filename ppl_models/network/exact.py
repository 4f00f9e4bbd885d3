"""Exact answers to queries on a compiled network, as arrays."""

from collections.abc import Sequence

import numpy as np

from inference.junction.families import GAP
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Findings


def log_probability(net: Compiled, findings: Findings) -> np.ndarray:
    batch = net.batch(findings, ())
    return batch.tree.log_probability(net.tables(findings), batch)


def marginals(
    net: Compiled, findings: Findings, nodes: Sequence[int] | None
) -> tuple[np.ndarray, np.ndarray]:
    batch = net.batch(findings, nodes)
    log_probabilities, posteriors = batch.tree.marginals(net.tables(findings), batch, nodes)
    require_possible(log_probabilities, findings)
    return log_probabilities, posteriors


def joint(net: Compiled, findings: Findings, nodes: Sequence[int]) -> np.ndarray:
    """The posterior with an axis for each of `nodes`."""
    # An observed node among them stays in the tree, where it has an axis of length 1.
    given = findings.given.difference(nodes)
    tree = net.special_tree(net.relevant(findings, nodes), given, frozenset(nodes), together=True)
    log_evidence, found = tree.joint(net.tables(findings), findings.rows)
    require_possible(np.array([log_evidence]), findings)
    posterior = np.zeros([net.families.sizes[node] for node in nodes])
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
