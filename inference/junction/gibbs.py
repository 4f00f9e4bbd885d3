"""Blocked Gibbs sampling (Jensen, Kjaerulff and Kong 1995).

Each step holds a few nodes fixed, enough to leave a small junction tree, and draws all the others at once.
Zeros in a table tie its nodes: changing one at a time may never leave a corner of the space. If every
group of tied nodes lies whole in some block, the chain can reach every possible state.
"""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from inference.base.compiled import fresh_seed
from inference.base.pacing import paced
from inference.junction.elimination import Graph, eliminate, joined
from inference.junction.families import GAP, Families, Tables, starts
from inference.junction.forward import (
    WAIT,
    MonteCarloEstimate,
    NoDraws,
    Proposal,
    draw_nodes,
    floored,
    in_order,
    propose,
    weighted_draws,
)
from inference.junction.tree import JunctionTree

CHAINS = 64
LARGEST_CLIQUE = 512
WARMUP_SWEEPS = 10
START_DRAWS = 2000
"""The weighted draws from which each chain picks its start."""
STEP_WORK, NODE_WORK = 20_000, 10
"""What a step costs, and each node of each chain in it, in table entries."""


class Blocks(NamedTuple):
    trees: list[JunctionTree]
    reach_everything: bool


def tied_groups(ties: list[set[int]], hidden: frozenset[int]) -> list[set[int]]:
    """The connected components of the hidden nodes, largest first."""
    group_of = {node: {node} for node in sorted(hidden)}
    for tie in ties:
        largest, *others = sorted((group_of[node] for node in tie), key=len, reverse=True)
        for other in others:
            if other is not largest:
                largest |= other
                group_of.update(dict.fromkeys(other, largest))
    return sorted({id(group): group for group in group_of.values()}.values(), key=len, reverse=True)


def choose_blocks(
    families: Families,
    tables: Tables,
    nodes: frozenset[int],
    hidden: frozenset[int],
    largest_clique: int = LARGEST_CLIQUE,
) -> Blocks:
    """Overlapping blocks that cover `hidden`, under the tables of `nodes`."""
    groups = [families.members[node] for node in nodes]
    with_zeros = [node for node in sorted(nodes) if not families.table(tables.values, node).all()]
    ties = [tie for node in with_zeros if (tie := set(families.members[node]) & hidden)]
    waiting, trees, whole, noise = tied_groups(ties, hidden), [], True, random.Random(0)
    while waiting:
        wanted, uncovered = waiting[0], set().union(*waiting)

        def hold(graph: Graph, clique: set[int], wanted: set = wanted, uncovered: set = uncovered) -> int:
            return min(
                clique, key=lambda n: (n in wanted, n in uncovered, -len(graph[n]) * (1 + noise.random()))
            )

        for candidates in (hidden, wanted):
            cliques = (
                eliminate(joined(groups, candidates), families.sizes, most=largest_clique, hold=hold) or {}
            )
            if wanted <= cliques.keys():
                touched = [node for node in nodes if not cliques.keys().isdisjoint(families.members[node])]
                trees.append(JunctionTree(families, touched, cliques=cliques))
                waiting = [group for group in waiting if not group <= cliques.keys()]
                break
        else:
            whole, parts = False, [tie for tie in ties if tie < wanted]
            waiting[:1] = [*parts, *({node} for node in sorted(wanted))]
    return Blocks(trees, whole)


def weighted_starts(
    families: Families, proposal: Proposal, nodes: frozenset[int], rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A possible row for each chain, resampled from its own weighted draws, and their effective number."""
    rows, effective = [], []
    for _ in range(CHAINS):
        best, row, sums = -np.inf, None, np.full(2, -np.inf)
        for states, log_weights in weighted_draws(families, proposal, nodes, START_DRAWS, rng):
            keys = log_weights + rng.gumbel(size=len(log_weights))
            if keys.max() > best:
                best, row = keys.max(), states[:, keys.argmax()].copy()
            sums = np.logaddexp(sums, np.logaddexp.reduce([log_weights, 2 * log_weights], axis=1))
        if row is None:
            raise NoDraws(f"None of {START_DRAWS:,} draws for a chain's start agreed with the evidence.")
        rows.append(row)
        effective.append(np.exp(2 * sums[0] - sums[1]))
    return np.array(rows), float(np.mean(effective))


def gibbs_marginals(
    families: Families,
    tables: Tables,
    blocks: Blocks,
    rows: np.ndarray,
    sampled: frozenset[int],
    nodes: Sequence[int],
    n_draws: int,
    rng: np.random.Generator,
) -> MonteCarloEstimate:
    """Run a chain from each row. Errors come from the spread between the chains.

    The chains move within `sampled`, the evidence and its ancestors. Nothing below tells on those, so the
    rest is drawn forward at every step.
    """
    below = in_order(families, families.ancestry(nodes) - sampled)
    rows = families.checked_rows(rows.clip(0))[0]
    proposal, begins = propose(families, tables), starts([families.sizes[node] for node in nodes])
    sweep = [(tree, sorted(tree.free)) for tree in blocks.trees]
    n_chains, chosen = len(rows), list(nodes)
    n_steps = max(-(-n_draws // n_chains), len(sweep))
    counts = np.zeros((begins[-1], n_chains))
    steps = range(-WARMUP_SWEEPS * len(sweep), n_steps)
    for step in paced(steps, len(steps) * (STEP_WORK + n_chains * NODE_WORK * len(families)), *WAIT):
        if sweep:
            tree, free = sweep[step % len(sweep)]
            rows[:, free] = GAP
            rows = tree.draw(tables, rows, rng)[1]
        if step >= 0:
            states = rows.T.copy()
            draw_nodes(families.axes, proposal, below, states, fresh_seed(rng))
            counts[begins[:-1, None] + states[chosen], np.arange(n_chains)] += 1
    marginals, variance = counts.mean(axis=1) / n_steps, (counts / n_steps).var(axis=1, ddof=1) / n_chains
    varies = variance > 0
    effective = np.min((marginals * (1 - marginals))[varies] / variance[varies], initial=n_steps * n_chains)
    return MonteCarloEstimate(marginals, floored(variance, effective), float(effective))
