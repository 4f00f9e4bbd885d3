"""Give each block of a factor graph its step."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inference.backends.composed.exact_steps import ConjugateStep, ForestStep
from inference.backends.composed.gaussian_step import GaussianStep
from inference.backends.composed.gradient import Density, GradientStep, Tuning
from inference.backends.composed.local import local_sites, local_steps
from inference.backends.composed.metropolis import MetropolisStep
from inference.backends.composed.one_by_one import NOT_TOKENS, OneByOne, can_collapse
from inference.backends.composed.pooling import pooled
from inference.backends.composed.restaurants import is_regressed
from inference.backends.composed.slicing import SliceStep
from inference.backends.composed.softmax_step import SoftmaxStep
from inference.backends.composed.steps import State, Step
from inference.backends.composed.summed import SummedOut
from inference.backends.composed.tally import CollapsedDensity
from inference.backends.composed.tokens import TokenSweep
from inference.backends.gradients.coordinates import Coordinates
from inference.structure.factors import Factor, FactorGraph
from inference.structure.graph import UnsupportedProgram
from inference.summing.forest import Forest

type Group = tuple[Factor, ...]

MOST_TIED = 4
"""Hidden elements that are tied in larger groups move too slowly one by one, and so are drawn together."""
DEPTH_ABOVE_LOCALS, DEPTH_ABOVE_AUXILIARIES = 4, 6
"""Longer paths would be wasted, since the local sites let the others move only so far in a sweep."""
MOST_DENSE_MASS, LEAST_DENSE_WARMUP = 32, 300
NUTS_EVERY, LEAST_HMC_WARMUP = 16, 150
MOST_SLICED = 64


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """A sweep takes the steps of the hidden sites, tallies them, and takes those of the continuous ones.

    Attributes:
        integrated: The conjugate sites that no step draws. They are drawn only when a draw is stored.
        is_summed: Whether the hidden sites are summed out, and so have no values.
        forest: Of all the factors, if they form one.
    """

    graph: FactorGraph
    of_hidden: tuple[Step, ...]
    of_continuous: tuple[Step, ...]
    integrated: tuple[str, ...]
    forest: Forest | None
    is_summed: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        return *self.of_hidden, *self.of_continuous

    @property
    def tokens(self) -> TokenSweep | None:
        kernels = (step.kernel for step in self.of_hidden if isinstance(step, OneByOne))
        return next((each for each in kernels if isinstance(each, TokenSweep)), None)

    @property
    def work(self) -> int:
        """About how many numbers a sweep takes."""
        return self.graph.work + sum(step.work for step in self.steps)


def plan_gibbs(graph: FactorGraph, uncollapsed: Collection[str], warmup: int) -> SweepPlan:
    if stray := [name for name in uncollapsed if name not in graph.conjugates]:
        tables = list(graph.conjugates)
        raise ValueError(f"uncollapsed names {stray[0]!r}, but the program's conjugate tables are {tables}.")
    graph = pooled(graph.by_vectors)
    forests = {factors: _forest(factors, graph) for factors in _groups(graph)}
    of_hidden, collapsed = _hidden_steps(graph, forests, uncollapsed)

    linked = {name for factors in forests for each in factors for name in each.links} - collapsed
    shown = frozenset().union(*(term.reads for term in graph.derived.values()))
    reasons = {
        "`uncollapsed` asks for it": set(uncollapsed),
        "the hidden draws are taken given its value": linked - {*uncollapsed},
        "a deterministic site needs its value": shown - linked - {*uncollapsed},
    }
    of_continuous = _continuous_steps(graph, warmup)
    for why, names in reasons.items():
        if drawn := [table for name, table in graph.conjugates.items() if name in names]:
            of_continuous.append(ConjugateStep(drawn, why))
    integrated = tuple(name for name in graph.conjugates if name not in {*uncollapsed, *linked, *shown})
    is_forest = forests and all(forests.values()) and not graph.unsummable
    forest = _forest(graph.factors, graph) if is_forest else None
    return SweepPlan(graph, tuple(of_hidden), tuple(of_continuous), integrated, forest)


def _hidden_steps(
    graph: FactorGraph, forests: dict[Group, Forest | None], uncollapsed: Collection[str]
) -> tuple[list[Step], set[str]]:
    """Also the tables that they collapse."""
    loose = [group for group, forest in forests.items() if not forest or _largest_tree(forest) <= MOST_TIED]
    collapsed = _collapsible(graph, [*chain(*loose)], uncollapsed)
    steps: list[Step] = []
    regressed = {*graph.log_linear, *graph.responses}
    singly = [
        group
        for group in loose
        if not forests[group] or any(each in regressed or collapsed & each.links.keys() for each in group)
    ]
    for factor, each in graph.responses.items():
        if factor not in chain(*singly):
            raise UnsupportedProgram(each.site, NOT_TOKENS)
    if singly:
        steps.append(
            OneByOne(graph, [*chain(*singly)], [name for name in graph.conjugates if name in collapsed])
        )
    if whole := {group: forest for group, forest in forests.items() if forest and group not in singly}:
        first, *others = whole.values()
        steps.append(ForestStep(graph, Forest([*chain(*whole)], graph.n_values) if others else first))
    if graph.tangled:
        steps.append(MetropolisStep(graph))
    return steps, collapsed


def _continuous_steps(graph: FactorGraph, warmup: int) -> list[Step]:
    """Of the sites that no conjugate table holds. They see those tables integrated out."""
    steps: list[Step] = [GaussianStep(*each) for each in graph.gaussian_tables.items()]
    steps += [SoftmaxStep(*each) for each in graph.log_linear.items()]
    closed = {*graph.conjugates, *(name for step in steps for name in step.account.sites)}
    others = [name for name in _unknowns(graph) if name not in closed]
    if sliced := [n for n in others if n in graph.stepwise and Coordinates(graph, [n]).size <= MOST_SLICED]:
        others = [name for name in others if name not in sliced]
        steps.append(SliceStep(graph, sliced, _collapsed_density(graph, sliced)))
    if local := local_sites(graph, others):
        others = [name for name in others if name not in local]
        steps += local_steps(graph, local, others)
    if others:
        steps.append(_gradient_step(graph, others, warmup, bool(local)))
    return steps


def plan_nuts(graph: FactorGraph, tuning: Tuning) -> SweepPlan:
    """One step for all the continuous sites, with the hidden ones summed out."""
    if not _unknowns(graph):
        raise ValueError('NUTS needs a continuous unknown, and the program has none. Use "gibbs".')
    summed, why = (
        SummedOut(graph, 'NUTS must sum it out, so use "gibbs" or "svi"'),
        "the hidden draws are summed out",
    )
    step = GradientStep(summed.graph, _unknowns(graph), lambda _: summed.log_density, tuning, why)
    return SweepPlan(summed.graph, (), (step,), (), summed.forest, is_summed=True)


def _unknowns(graph: FactorGraph) -> list[str]:
    return [name for name in graph.continuous if name not in graph.fixed]


def _collapsed_density(graph: FactorGraph, sites: list[str]) -> Density:
    def density(state: State) -> Any:
        held = {name: each for name, each in state.values.items() if name not in sites}
        augmented = None if state.seed is None else (state.seed, state.values)
        collapsed = CollapsedDensity(graph, state.tally, sites, held, augmented)
        tangled = graph.tangled_in(state.hidden)
        return lambda values: collapsed({**values, **tangled})

    return density


def _gradient_step(graph: FactorGraph, sites: list[str], warmup: int, has_locals: bool) -> Step:
    why = "no conjugate table holds " + ("it" if len(sites) == 1 else "them")
    if below := [name for name, table in graph.conjugates.items() if table.reads]:
        why += f". The step has {', '.join(below)} integrated out"
    is_dense = Coordinates(graph, sites).size <= MOST_DENSE_MASS and warmup >= LEAST_DENSE_WARMUP
    tuning = Tuning(is_dense=is_dense, nuts_every=NUTS_EVERY if warmup >= LEAST_HMC_WARMUP else 1)
    if has_locals:
        tuning = tuning._replace(max_tree_depth=DEPTH_ABOVE_LOCALS, is_dense=False, from_gradients=True)
    elif any(is_regressed(graph, table) for table in graph.conjugates.values()):
        tuning = tuning._replace(max_tree_depth=DEPTH_ABOVE_AUXILIARIES)
        why += ", and draws auxiliary counts for it"
    return GradientStep(graph, sites, _collapsed_density(graph, sites), tuning, why)


def _groups(graph: FactorGraph) -> list[Group]:
    """The factors that read hidden sites, in groups that share none."""
    factors = [each for each in graph.factors if each.sizes]
    numbers = {name: i for i, name in enumerate(graph.hidden_sites)}
    reads = sparse.lil_array((len(factors), len(numbers)))
    for i, factor in enumerate(factors):
        reads[i, [numbers[name] for name in graph.hidden_read_by(factor)]] = 1
    n_groups, group = connected_components(reads @ reads.T) if factors else (0, np.zeros(0))
    return [tuple(compress(factors, group == i)) for i in range(n_groups)]


def _forest(factors: Sequence[Factor], graph: FactorGraph) -> Forest | None:
    with suppress(UnsupportedProgram):
        return Forest(factors, graph.n_values)
    return None


def _largest_tree(forest: Forest) -> int:
    return int(np.bincount(forest.tree_of + 1)[1:].max())


def _collapsible(graph: FactorGraph, factors: list[Factor], uncollapsed: Collection[str]) -> set[str]:
    """The tables that only these factors draw from. A factor's tables are collapsed all or none."""
    found = {name for each in factors for name in each.links} - {*uncollapsed}
    found -= {name for each in graph.factors if each.sizes and each not in factors for name in each.links}
    found = {name for name in found if can_collapse(graph, name)}
    while mixed := [each for each in factors if found & each.links.keys() and each.links.keys() - found]:
        found -= mixed[0].links.keys()
    return found
