"""Learning a network's edges from a table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from inference.base import LEAST_PRIOR, MOST_PRIOR, require_between, require_count
from inference.graph_search import SCORES, Constraints, FamilyScores, ordered_search, tabu_search
from ppl_models.network.declaration import Declaration
from ppl_models.network.frames import MISSING, Coded, encode
from ppl_models.network.tables import distinct, unknown_node

type Edges = Iterable[tuple[str, str]]

METHODS = ("tabu", "k2")
MAX_COLUMNS = 2_000
TABU_LENGTH, RESTARTS = 10, 100


def search_structure(
    table: pd.DataFrame,
    *,
    method: str = "tabu",
    score: str = "bdeu",
    order: Sequence[str] | None = None,
    required: Edges = (),
    forbidden: Edges = (),
    max_parents: int | None = None,
    states: Mapping[str, Sequence[Any]] | None = None,
    equivalent_sample_size: float | None = None,
    tabu_length: int | None = None,
    restarts: int | None = None,
    seed: int = 0,
) -> Declaration:
    """The best graph found over the table's columns, with their states and no tables.

    "tabu" adds, removes and reverses edges. "k2" gives each node parents from those before it in `order`,
    which is the order of the columns by default. Edges are (parent, child) pairs.

    >>> table = pd.DataFrame({"rain": [0, 0, 1, 1] * 9, "wet": [0, 0, 1, 1] * 9, "coin": [0, 1] * 18})
    >>> search_structure(table, forbidden=[("wet", "rain")]).edges
    (('rain', 'wet'),)
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {METHODS}, not {method!r}.")
    for name, value in (("tabu_length", tabu_length), ("restarts", restarts)):
        if value is not None:
            require_count(name, value, least=0, most=10**9)
            if method != "tabu":
                raise ValueError(f"{name} is an option of method='tabu', not of {method!r}.")
    require_count("seed", seed, least=0)
    coded = encode(table, states)
    nodes = list(coded.states)
    for node in states or ():
        _position_of(node, nodes)
    if len(nodes) > MAX_COLUMNS:
        raise ValueError(f"The table has {len(nodes):,} columns, and a search takes {MAX_COLUMNS:,}.")
    scores = _family_scores(coded, score, equivalent_sample_size)
    if order is None and method == "k2":
        order = nodes
    constraints = _constraints(coded, order, required, forbidden, max_parents)
    if method == "k2":
        edges = ordered_search(scores, constraints)
    else:
        edges = tabu_search(
            scores,
            constraints,
            TABU_LENGTH if tabu_length is None else tabu_length,
            RESTARTS if restarts is None else restarts,
            np.random.default_rng(seed),
        )
    return _bare_net(coded, edges)


def score_structure(
    net: Declaration, table: pd.DataFrame, *, score: str = "bdeu", equivalent_sample_size: float | None = None
) -> float:
    """The score of the network's graph, in nats. Higher is better, and its tables play no part."""
    if not isinstance(net, Declaration):
        raise TypeError(f"Expected a BayesNet, such as BayesNet(edges), not a {type(net).__name__}.")
    scores = _family_scores(encode(table, net.states, net.nodes), score, equivalent_sample_size)
    position = {node: index for index, node in enumerate(net.nodes)}
    families = (
        (position[node], tuple(position[p] for p in parents)) for node, parents in net.parents.items()
    )
    return float(sum(scores.of(*family) for family in families))


def _family_scores(coded: Coded, score: str, equivalent_sample_size: float | None) -> FamilyScores:
    if score not in SCORES:
        raise ValueError(f"score must be one of {SCORES}, not {score!r}.")
    if equivalent_sample_size is None:
        equivalent_sample_size = 1.0
    elif score != "bdeu":
        raise ValueError(f"equivalent_sample_size is an option of score='bdeu', not of {score!r}.")
    require_between("equivalent_sample_size", equivalent_sample_size, LEAST_PRIOR, MOST_PRIOR, inclusive=True)
    if not coded.codes.size:
        raise ValueError("The table needs at least one row and one column.")
    if coded.codes.min() == MISSING:
        gaps = (coded.codes == MISSING).sum(axis=0)
        raise ValueError(
            f"Scoring a graph needs complete rows, but {list(coded.states)[gaps.argmax()]!r} is missing in "
            f"{gaps.max():,} of {len(coded.codes):,}. Use table.dropna(), or make the gaps a state."
        )
    sizes = np.array([len(states) for states in coded.states.values()])
    return FamilyScores(coded.codes, sizes, score, equivalent_sample_size)


def _constraints(
    coded: Coded, order: Sequence[str] | None, required: Edges, forbidden: Edges, max_parents: int | None
) -> Constraints:
    nodes = list(coded.states)
    needed, banned = _edge_matrix("required", required, nodes), _edge_matrix("forbidden", forbidden, nodes)
    start = _bare_net(coded, needed)
    backward = np.eye(len(nodes), dtype=bool) if order is None else _against_order(order, nodes)
    for ruled_out, cause in ((banned, "is also forbidden"), (backward, "goes against the order")):
        for child, parent in np.argwhere(needed & ruled_out):
            raise ValueError(f"The required edge {nodes[parent]!r} -> {nodes[child]!r} {cause}.")
    if max_parents is None:
        max_parents = len(nodes)
    require_count("max_parents", max_parents, least=0)
    for node, parents in start.parents.items():
        if len(parents) > max_parents:
            raise ValueError(
                f"{node!r} has {len(parents)} required parents, and max_parents is {max_parents}."
            )
    # An edge at a constant column says nothing, yet can cost nothing.
    varies = (coded.codes != coded.codes[0]).any(axis=0)
    return Constraints(needed, ~(banned | backward) & varies & varies[:, None], max_parents)


def _position_of(node: Any, nodes: list[str]) -> int:
    if node not in nodes:
        raise unknown_node(node, map(str, nodes))
    return nodes.index(node)


def _edge_matrix(name: str, edges: Edges, nodes: list[str]) -> np.ndarray:
    matrix = np.zeros((len(nodes), len(nodes)), bool)
    for edge in edges if isinstance(edges, Iterable) else [edges]:
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise TypeError(f"{name} must be a list of (parent, child) pairs, and {edge!r} is not a pair.")
        matrix[_position_of(edge[1], nodes), _position_of(edge[0], nodes)] = True
    return matrix


def _against_order(order: Sequence[str], nodes: list[str]) -> np.ndarray:
    positions = [_position_of(node, nodes) for node in distinct(order, "The nodes in order")]
    if left_out := [node for index, node in enumerate(nodes) if index not in positions]:
        raise ValueError(f"order must list every column, and leaves out {left_out}.")
    rank = np.argsort(positions)
    return rank >= rank[:, None]


def _bare_net(coded: Coded, edges: np.ndarray) -> Declaration:
    nodes = list(coded.states)
    parents = {node: [nodes[i] for i in row.nonzero()[0]] for node, row in zip(nodes, edges, strict=True)}
    return Declaration.from_arrays(coded.states, parents, None)
