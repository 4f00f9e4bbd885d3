"""Draws of the hidden values that a back end summed out."""

from collections.abc import Callable

import numpy as np

from inference.structure.graph import Arrays, Structure
from inference.summing.enumeration import Enumeration
from inference.summing.terms import at_values

CELLS_PER_PART = 2**22


def hidden_sampler(structure: Structure) -> Callable[[Arrays, np.random.Generator], Arrays]:
    """A function that draws the hidden values given the tables, a bounded part of the data at a time."""
    whole = Enumeration(structure)
    # Parts can be joined end to end only if every hidden draw is a unit's own.
    n_parts = -(-whole.levels[0].n_values * whole.n_units // CELLS_PER_PART) if len(whole.levels) == 1 else 1
    parts = [
        Enumeration(whole.subset(units))
        for units in np.array_split(np.arange(whole.n_units), min(n_parts, whole.n_units))
    ]

    def draw(tables: Arrays, rng: np.random.Generator) -> Arrays:
        drawn = [part.draw_hidden(at_values(tables), rng) for part in parts]
        return {name: np.concatenate([each[name] for each in drawn]) for name in drawn[0]}

    return draw
