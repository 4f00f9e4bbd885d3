"""Answers to queries on a compiled network by sampling."""

import warnings
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from inference.junction import forward, gibbs
from inference.junction.families import Tables, starts
from inference.junction.forward import Estimate, NoDraws
from inference.junction.tree import TooLarge
from ppl_models.network import exact
from ppl_models.network.compiled import Compiled, require_possible
from ppl_models.network.evidence import Findings

FEW_DRAWS = 30
"""With fewer effective draws the standard errors are themselves too noisy to trust."""
ADVICE = {
    "forward": "Try more draws, or method='likelihood_weighting' or 'gibbs'.",
    "likelihood_weighting": "Try more draws, or method='gibbs'.",
    "gibbs": "Try less evidence, or method='likelihood_weighting' with many draws.",
}


def all_likelihoods(net: Compiled, findings: Findings) -> dict[int, np.ndarray]:
    return {
        node: net.certainty(node, findings.rows[0, node]) for node in findings.given
    } | findings.likelihoods


def weighting(net: Compiled, findings: Findings) -> forward.Proposal:
    return forward.propose(
        net.families, net.weighted(net.intervened(findings), all_likelihoods(net, findings))
    )


def rejecting(net: Compiled, findings: Findings) -> forward.Proposal:
    likelihood = net.weighted(Tables(np.ones(net.families.n_entries)), all_likelihoods(net, findings))
    return forward.propose(net.families, net.intervened(findings), likelihood)


def starting_rows(
    net: Compiled, findings: Findings, may_be_trapped: bool, rng: np.random.Generator
) -> np.ndarray:
    """Weighted draws if they will do. Chains that start as exact draws are right even if each is trapped."""
    sampled = net.relevant(findings, ())
    if not may_be_trapped:
        with suppress(NoDraws):
            return gibbs.weighted_starts(net.families, weighting(net, findings), sampled, rng)
    with suppress(TooLarge):
        tree, rows = net.special_tree(sampled, findings.given), findings.rows.repeat(gibbs.CHAINS, axis=0)
        log_evidence, rows = tree.draw(net.tables(findings), rows, rng)
        require_possible(log_evidence, findings)
        return rows
    rows = gibbs.weighted_starts(net.families, weighting(net, findings), sampled, rng)
    if may_be_trapped:
        warnings.warn(
            "Zeros in the tables tie together more nodes than Gibbs can draw at once, so its chains may "
            "miss some states. Compare with method='likelihood_weighting'.",
            stacklevel=5,
        )
    return rows


def by_gibbs(
    net: Compiled, findings: Findings, nodes: Sequence[int], draws: int, rng: np.random.Generator
) -> Estimate:
    tables, sampled = net.tables(findings), net.relevant(findings, ())
    blocks = gibbs.choose_blocks(net.families, tables, sampled, sampled - findings.given)
    rows = starting_rows(net, findings, not blocks.reach_everything, rng)
    return gibbs.gibbs_marginals(net.families, tables, blocks, rows, sampled, nodes, draws, rng)


def estimate(
    net: Compiled, findings: Findings, nodes: Sequence[int], method: str, draws: int, rng: np.random.Generator
) -> Estimate:
    try:
        if method == "gibbs":
            found = by_gibbs(net, findings, nodes, draws, rng)
        else:
            proposal = (rejecting if method == "forward" else weighting)(net, findings)
            found = forward.weighted_marginals(net.families, proposal, nodes, findings.informed, draws, rng)
    except NoDraws as error:
        try:
            require_possible(exact.log_probability(net, findings), findings)
        except TooLarge:
            raise ValueError(f"{error} Its probability is zero or small. {ADVICE[method]}") from None
        raise ValueError(f"{error} It is possible, but rare. {ADVICE[method]}") from None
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
