"""Three textbook belief networks. Every node's states are "yes" and "no"."""

from typing import Any

import numpy as np

from ppl_models.network.net import BayesNet


def yes_or_no(**nodes: tuple[list[str], Any]) -> BayesNet:
    """From each node's parents and its chances of yes, nested by parent with yes before no."""
    return BayesNet.from_arrays(
        dict.fromkeys(nodes, ("yes", "no")),
        {node: parents for node, (parents, _) in nodes.items()},
        {
            node: np.stack([yes, np.round(np.subtract(1, yes), 12)], axis=-1)
            for node, (_, yes) in nodes.items()
        },
    )


def sprinkler() -> BayesNet:
    """Why is the grass wet? From Russell and Norvig, Artificial Intelligence: A Modern Approach."""
    return yes_or_no(
        cloudy=([], 0.5),
        sprinkler=(["cloudy"], [0.1, 0.5]),
        rain=(["cloudy"], [0.8, 0.2]),
        wet=(["sprinkler", "rain"], [[0.99, 0.9], [0.9, 0.0]]),
    )


def burglar_alarm() -> BayesNet:
    """Pearl's burglar alarm, with the numbers of Russell and Norvig."""
    return yes_or_no(
        burglary=([], 0.001),
        earthquake=([], 0.002),
        alarm=(["burglary", "earthquake"], [[0.95, 0.94], [0.29, 0.001]]),
        john_calls=(["alarm"], [0.9, 0.05]),
        mary_calls=(["alarm"], [0.7, 0.01]),
    )


def asia() -> BayesNet:
    """The chest clinic of Lauritzen and Spiegelhalter (1988). `either` is tuberculosis or lung cancer."""
    return yes_or_no(
        asia=([], 0.01),
        tub=(["asia"], [0.05, 0.01]),
        smoke=([], 0.5),
        lung=(["smoke"], [0.1, 0.01]),
        bronc=(["smoke"], [0.6, 0.3]),
        either=(["lung", "tub"], [[1.0, 1.0], [1.0, 0.0]]),
        xray=(["either"], [0.98, 0.05]),
        dysp=(["bronc", "either"], [[0.9, 0.8], [0.7, 0.1]]),
    )
