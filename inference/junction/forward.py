"""Forward sampling, and estimates from weighted forward draws (Henrion 1988; Shachter and Peot 1990)."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numba import uint64

from inference.base.compiled import fresh_seed, kernel
from inference.base.pacing import paced
from inference.junction.families import Axes, Families, Tables, fine_uniform_at, starts

LANES = 512
CELLS_AT_ONCE = 2**22
WAIT = "The sampled query", "Ask for fewer draws, or about fewer nodes."


class MonteCarloEstimate(NamedTuple):
    """The marginals of some nodes end to end, and how far to trust them."""

    marginals: np.ndarray
    standard_errors: np.ndarray
    effective_draws: float
    log_probability: float = np.nan


class NoDraws(RuntimeError):
    """Every draw contradicted the evidence."""


class Proposal(NamedTuple):
    """For each table entry, the chance of drawing it or an earlier one of its row, and the log weight."""

    cumulative: np.ndarray
    log_weights: np.ndarray
    log_scale: float


@kernel
def accumulate(values: np.ndarray, row_starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cumulative, log_totals = np.empty(len(values)), np.empty(len(values))
    for row in range(len(row_starts) - 1):
        total = 0.0
        for i in range(row_starts[row], row_starts[row + 1]):
            total += values[i]
            cumulative[i] = total
        log_total = np.log(total)
        for i in range(row_starts[row], row_starts[row + 1]):
            cumulative[i] = cumulative[i] / total if total else 1.0
            log_totals[i] = log_total
    return cumulative, log_totals


def propose(families: Families, tables: Tables, likelihood: Tables | None = None) -> Proposal:
    """Draw in proportion to each row, weighted by its total and by the entry of `likelihood`.

    With the evidence multiplied into `tables` this is likelihood weighting; with it in `likelihood`,
    draws are blind to it and those that contradict it are rejected.
    """
    families.check_tables(tables)
    cumulative, log_weights = accumulate(tables.values, families.row_starts)
    if likelihood is None:
        return Proposal(cumulative, log_weights, tables.log_scale)
    with np.errstate(divide="ignore"):
        log_weights += np.log(likelihood.values)
    return Proposal(cumulative, log_weights, tables.log_scale + likelihood.log_scale)


@kernel
def draw_nodes(
    axes: Axes, proposal: Proposal, order: np.ndarray, states: np.ndarray, seed: np.uint64
) -> np.ndarray:
    """Draw the nodes in `order` into `states`, nodes by draws, and return each draw's log weight."""
    n_draws, cumulative = states.shape[1], proposal.cumulative
    log_weights = np.full(n_draws, proposal.log_scale)
    row, uniform = np.empty(LANES, np.int64), np.empty(LANES)
    for begin in range(0, n_draws, LANES):
        lanes = min(LANES, n_draws - begin)
        weights = log_weights[begin:]
        for node in order:
            drawn = states[node, begin:]
            for lane in range(lanes):
                row[lane] = axes.table_start[node]
                uniform[lane] = fine_uniform_at(seed, node * n_draws + begin + lane)
                drawn[lane] = 0
            for axis in range(axes.first[node], axes.first[node + 1] - 1):
                parent, stride = states[axes.member[axis], begin:], axes.stride[axis]
                for lane in range(lanes):
                    row[lane] += parent[lane] * stride
            for state in range(axes.sizes[node] - 1):
                for lane in range(lanes):
                    drawn[lane] += cumulative[uint64(row[lane] + state)] <= uniform[lane]
            for lane in range(lanes):
                weights[lane] += proposal.log_weights[uint64(row[lane] + drawn[lane])]
    return log_weights


def in_order(families: Families, nodes: frozenset[int]) -> np.ndarray:
    return np.array([node for node in families.order if node in nodes], np.int64)


def ancestral_sample(
    families: Families, tables: Tables, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """States, nodes by draws."""
    states = np.empty((len(families), n_draws), np.int8 if max(families.sizes) < 127 else np.int32)
    draw_nodes(families.axes, propose(families, tables), np.array(families.order), states, fresh_seed(rng))
    return states


def weighted_draws(
    families: Families, proposal: Proposal, nodes: frozenset[int], n_draws: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """States of `nodes` and their ancestors, and log weights, in pieces of bounded memory."""
    order, at_once = in_order(families, families.ancestry(nodes)), CELLS_AT_ONCE // len(families) + 1
    for begin in paced(range(0, n_draws, at_once), n_draws * len(families), *WAIT):
        states = np.zeros((len(families), min(at_once, n_draws - begin)), np.int32)
        yield states, draw_nodes(families.axes, proposal, order, states, fresh_seed(rng))


def weighted_marginals(
    families: Families,
    proposal: Proposal,
    nodes: Sequence[int],
    informed: frozenset[int],
    n_draws: int,
    rng: np.random.Generator,
) -> MonteCarloEstimate:
    """Self-normalised estimates for `nodes`, where `informed` are those with evidence."""
    begins = starts([families.sizes[node] for node in nodes])
    sums, squares, total, total_square, shift = np.zeros(begins[-1]), np.zeros(begins[-1]), 0.0, 0.0, -np.inf
    for states, log_weights in weighted_draws(families, proposal, informed.union(nodes), n_draws, rng):
        if (most := max(shift, log_weights.max())) == -np.inf:
            continue
        fade, weights, shift = np.exp(shift - most), np.exp(log_weights - most), most
        squared = weights**2
        sums, total = sums * fade, total * fade + weights.sum()
        squares, total_square = squares * fade**2, total_square * fade**2 + squared.sum()
        for node, begin, end in zip(nodes, begins, begins[1:], strict=False):
            sums[begin:end] += np.bincount(states[node], weights, end - begin)
            squares[begin:end] += np.bincount(states[node], squared, end - begin)
    if not total:
        raise NoDraws(f"None of {n_draws:,} draws agreed with the evidence.")
    marginals, effective = sums / total, total**2 / total_square
    # The delta method: the sum over draws of (weight x (indicator - marginal)) squared.
    variance = (squares * (1 - marginals) ** 2 + (total_square - squares).clip(0) * marginals**2) / total**2
    return MonteCarloEstimate(
        marginals, floored(variance, effective), effective, shift + np.log(total / n_draws)
    )


def floored(variance: np.ndarray, effective_draws: float) -> np.ndarray:
    """Standard errors that allow a state that was never drawn a chance of about one in the draws."""
    return np.sqrt(variance + effective_draws**-2.0)
