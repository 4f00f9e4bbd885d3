"""The tables that a network's fit shows in a notebook."""

from collections.abc import Callable
from itertools import islice, product
from typing import Any

import numpy as np
import pandas as pd

from ppl_models.display.markup import Html, folded, listed, note, table
from ppl_models.display.style import shortened
from ppl_models.network.declaration import Declaration

N_COLUMNS, N_NODES, N_TABLE_ROWS, MOST_INTERVAL_ENTRIES = 6, 12, 8, 512

type Intervals = Callable[[str], pd.DataFrame] | None
"""What gives a node's entries with their ends, unless the fit is a point."""


def node_tables(net: Declaration, intervals: Intervals) -> list[Html | None]:
    tables = [_node_table(net, node, intervals, place < 3) for place, node in enumerate(net.nodes[:N_NODES])]
    about = "Posterior means, with 90% credible intervals." if intervals else "Point estimates."
    more = f" The first {N_NODES} of {len(net.nodes):,} nodes." * (len(net.nodes) > N_NODES)
    return [note(about + more), *tables]


def _node_table(net: Declaration, node: str, intervals: Intervals, is_open: bool) -> Html:
    parents, states = net.parents[node], net.states[node]
    means = net.arrays[node].reshape(-1, len(states))
    cells = [[f"{mean:.3f}" for mean in row[:N_COLUMNS]] for row in means[:N_TABLE_ROWS]]
    if intervals and means.size <= MOST_INTERVAL_ENTRIES:
        ends = intervals(node)[["lower", "upper"]].to_numpy().reshape(*means.shape, 2)
        for i, j in np.ndindex(len(cells), len(cells[0])):
            cells[i][j] += " ({:.3f} to {:.3f})".format(*ends[i, j])
    given = list(islice(product(*(net.states[parent] for parent in parents)), N_TABLE_ROWS))
    columns: dict[Any, Any] = {listed(parents): [listed(row) for row in given]} if parents else {}
    for place, column in enumerate(zip(*cells, strict=True)):
        columns[f"{node} = {states[place]}"] = column
    more = f"The first {N_COLUMNS} of {len(states):,} states." * (len(states) > N_COLUMNS)
    title = f"P({shortened(node, 24)}{' | ' * bool(parents)}{listed(parents)})"
    return folded(title, table(columns, len(means)), note(more), is_open=is_open)
