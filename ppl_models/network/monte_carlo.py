"""Answers to queries on a compiled network by sampling."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from inference.junction import (
    CHAINS,
    MEMORY_LIMIT,
    JunctionTree,
    MonteCarloEstimate,
    NoDraws,
    Proposal,
    Tables,
    TooLarge,
    choose_blocks,
    gibbs_marginals,
    propose,
    starts,
    weighted_marginals,
    weighted_starts,
)
from ppl_models.network import exact
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Findings

FEW_DRAWS = 30
"""With fewer effective draws the standard errors are themselves too noisy to trust."""
CHEAP_ENTRIES = 10**6
"""A junction tree of this size costs about as much as a query's draws."""
MOST_ERRORS, MOST_MISSED = 5, 0.01
"""Draws have missed a part of the posterior if they fall short of the evidence's log probability by this
many standard errors, and by this much more."""
ADVICE = {
    "forward": "Try more draws, or method='likelihood_weighting' or 'gibbs'.",
    "likelihood_weighting": "Try more draws, or method='gibbs'.",
    "gibbs": "Try less evidence, or method='likelihood_weighting' with many draws.",
}


def all_likelihoods(net: Compiled, findings: Findings) -> dict[int, np.ndarray]:
    return {
        node: net.certainty(node, findings.rows[0, node]) for node in findings.given
    } | findings.likelihoods


def weighting(net: Compiled, findings: Findings) -> Proposal:
    return propose(net.families, net.weighted(net.intervened(findings), all_likelihoods(net, findings)))


def rejecting(net: Compiled, findings: Findings) -> Proposal:
    likelihood = net.weighted(Tables(np.ones(net.families.n_entries)), all_likelihoods(net, findings))
    return propose(net.families, net.intervened(findings), likelihood)


def evidence_tree(net: Compiled, findings: Findings, most_entries: float) -> JunctionTree | None:
    """A tree over the evidence and its ancestors, if there is one that small."""
    with suppress(TooLarge):
        batch = net.special_tree(net.relevant(findings, ()), findings.given).prepare(findings.rows)
        if batch.entries <= most_entries and batch.n_bytes <= MEMORY_LIMIT:
            return batch.tree
    return None


def starting_rows(
    net: Compiled, findings: Findings, may_be_trapped: bool, rng: np.random.Generator
) -> np.ndarray:
    """Chains that start as exact draws are right even if each is trapped. Weighted draws are second best."""
    if tree := evidence_tree(net, findings, np.inf if may_be_trapped else CHEAP_ENTRIES):
        return exact_starts(net, findings, tree, rng)
    try:
        rows, effective = weighted_starts(
            net.families, weighting(net, findings), net.relevant(findings, ()), rng
        )
    except NoDraws:
        if tree := evidence_tree(net, findings, np.inf):
            return exact_starts(net, findings, tree, rng)
        raise
    if may_be_trapped and effective < FEW_DRAWS:
        raise ValueError(
            "Zeros in the tables tie together more nodes than Gibbs can draw at once, and the evidence is "
            f"too rare to start its chains fairly, so they could miss some states. {ADVICE['gibbs']}"
        )
    return rows


def exact_starts(
    net: Compiled, findings: Findings, tree: JunctionTree, rng: np.random.Generator
) -> np.ndarray:
    log_evidence, rows = tree.draw(net.tables(findings), findings.rows.repeat(CHAINS, axis=0), rng)
    require_possible(log_evidence, findings)
    return rows


def require_sound_weights(net: Compiled, findings: Findings, found: MonteCarloEstimate, draws: int) -> None:
    """Even weights can hide a rare cause that no draw reached, and that the evidence makes probable."""
    remedy = "Try method='gibbs' or 'exact', or many more draws."
    if found.effective_draws < min(FEW_DRAWS, draws / 2):
        raise ValueError(
            f"The weights have collapsed: {draws:,} draws count as about {found.effective_draws:.0f} "
            f"effective draws, too few for an answer. {remedy}"
        )
    if tree := evidence_tree(net, findings, 30 * CHEAP_ENTRIES):
        missed = tree.log_probability(net.tables(findings), findings.rows)[0] - found.log_probability
        error = np.sqrt(max(1 / found.effective_draws - 1 / draws, 0))
        if missed > MOST_ERRORS * error + max(MOST_MISSED, 1 / draws):
            raise ValueError(
                "The weights have collapsed: the draws missed rare states that hold "
                f"{-np.expm1(-missed):.0%} of the posterior. {remedy}"
            )


def by_gibbs(
    net: Compiled, findings: Findings, nodes: Sequence[int], draws: int, rng: np.random.Generator
) -> MonteCarloEstimate:
    tables, sampled = net.tables(findings), net.relevant(findings, ())
    blocks = choose_blocks(net.families, tables, sampled, sampled - findings.given)
    rows = starting_rows(net, findings, not blocks.reach_everything, rng)
    return gibbs_marginals(net.families, tables, blocks, rows, sampled, nodes, draws, rng)


def estimate(
    net: Compiled, findings: Findings, nodes: Sequence[int], method: str, draws: int, rng: np.random.Generator
) -> MonteCarloEstimate:
    try:
        if method == "gibbs":
            found = by_gibbs(net, findings, nodes, draws, rng)
        else:
            proposal = (rejecting if method == "forward" else weighting)(net, findings)
            found = weighted_marginals(net.families, proposal, nodes, findings.informed, draws, rng)
    except NoDraws as error:
        try:
            require_possible(exact.log_probability(net, findings), findings)
        except TooLarge:
            raise ValueError(f"{error} Its probability is zero or small. {ADVICE[method]}") from None
        raise ValueError(f"{error} It is possible, but rare. {ADVICE[method]}") from None
    # The rows that rejection keeps are exact draws, however few, unless a likelihood weighs them.
    if (findings.likelihoods and method == "forward") or (
        findings.informed and method == "likelihood_weighting"
    ):
        require_sound_weights(net, findings, found, draws)
    if found.effective_draws < FEW_DRAWS:
        warnings.warn(
            f"The answer rests on about {found.effective_draws:.0f} effective draws, too few to trust it or "
            f"its standard errors. {ADVICE[method]}",
            stacklevel=3,
        )
    begins, given = starts([net.families.sizes[node] for node in nodes]), findings.given
    for node, begin, end in zip(nodes, begins, begins[1:], strict=False):
        if node in given:
            found.standard_errors[begin:end] = 0
    return found
