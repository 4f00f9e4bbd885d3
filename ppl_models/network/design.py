"""What a network's simulations hold fixed."""

import numpy as np
import pandas as pd

from inference.reading import Problem
from ppl_models.network.learning import NetworkTraining
from ppl_models.network.program import site_names, table_dims
from ppl_models.network.queries import Network
from ppl_models.network.results import as_coordinate
from ppl_models.protocol.design import Design, repeated
from ppl_models.protocol.model import Program

N_ROWS, SHARE_OF_GAPS = 30, 0.3


def design_of(program: Program, training: NetworkTraining, is_made_up: bool) -> Design:
    graph, arguments = training.graph, training.arguments()
    names = site_names(graph.nodes).items()
    return Design(
        Problem(program, arguments),
        f"{len(training.codes):,} rows with {np.sum(training.codes < 0):,} gaps",
        is_made_up,
        {f"{name}_state": as_coordinate(graph.states[node]) for node, name in names},
        table_dims(arguments["parents"]),
    )


def small_table(net: Network, complete: bool) -> pd.DataFrame:
    """Rows that the network's zeros allow. A node whose states were not declared gets two."""
    rng = np.random.default_rng(0)
    table = (
        net.sample(N_ROWS, rng)
        if net.has_tables
        else pd.DataFrame({node: repeated(net.states.get(node, "ab"), N_ROWS) for node in net.nodes})
    )
    return table if complete else table.mask(rng.random(table.shape) < SHARE_OF_GAPS)
