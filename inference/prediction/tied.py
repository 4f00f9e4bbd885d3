"""Hidden draws that cannot be summed out, as in a block model, drawn one by one given the tables."""

from dataclasses import replace

import numpy as np
from scipy import special

from inference.prediction.from_structure import log_likelihoods, tables_in
from inference.structure.graph import Arrays, Draw, Structure
from inference.summing.enumeration import restricted

N_STARTS, STARTING_SWEEPS, SWEEPS = 8, 10, 3


class TiedDraws:
    """A Gibbs sampler. It starts at the best of several short runs, and follows the tables' changes."""

    def __init__(self, structure: Structure, start: Arrays, rng: np.random.Generator) -> None:
        self._structure, tables = structure, tables_in(structure, start)
        self._neighbours = {
            (draw.name, element): _neighbours(structure, draw, element)
            for draw in structure.hidden
            for element in (
                range(draw.size) if draw.clamped is None else np.flatnonzero(draw.clamped < 0).tolist()
            )
        }
        self._sizes = {draw.name: draw.n_values for draw in structure.hidden}
        self._state = max(
            (self._swept(self._random(rng), tables, STARTING_SWEEPS, rng) for _ in range(N_STARTS)),
            key=lambda state: sum(
                log_likelihoods(draw, tables, state).sum() for draw in structure.incomplete
            ),
        )

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        self._swept(self._state, tables_in(self._structure, values), SWEEPS, rng)
        return {
            draw.name: draw.elements.placed(self._state[draw.name].copy()) for draw in self._structure.hidden
        }

    def _random(self, rng: np.random.Generator) -> Arrays:
        state = {draw.name: rng.integers(draw.n_values, size=draw.size) for draw in self._structure.hidden}
        for draw in self._structure.hidden:
            if draw.clamped is not None:
                state[draw.name] = np.where(draw.clamped < 0, state[draw.name], draw.clamped)
        return state

    def _swept(self, state: Arrays, tables: Arrays, n_sweeps: int, rng: np.random.Generator) -> Arrays:
        for (name, element), neighbours in [*self._neighbours.items()] * n_sweeps:
            log_weights = np.zeros(self._sizes[name])
            for state[name][element] in range(len(log_weights)):
                for draw, own in neighbours:
                    seen = draw if own is None else replace(draw, observed=state[draw.name][own])
                    log_weights[state[name][element]] += log_likelihoods(seen, tables, state).sum()
            state[name][element] = rng.choice(len(log_weights), p=special.softmax(log_weights))
        return state


def _neighbours(structure: Structure, hidden: Draw, element: int) -> list[tuple[Draw, np.ndarray | None]]:
    """The parts of draws whose probability an element enters. A hidden one comes with its elements."""
    found = []
    everything = {draw.name: np.arange(draw.size) for draw in structure.hidden}
    for draw in structure.incomplete:
        numbers = np.arange(draw.size)
        picks = [pick if pick.via else pick.through(numbers) for pick in draw.parents]
        touched = [pick.via.values == element for pick in picks if pick.via and pick.draw == hidden.name]
        elements = np.flatnonzero(np.any([*touched, (numbers == element) & (draw is hidden)], axis=0))
        if len(elements):
            linked = iter(picks)
            whole = replace(
                draw, picks=tuple(next(linked) if each in draw.parents else each for each in draw.picks)
            )
            found.append(
                (restricted(whole, elements, everything), elements if draw.observed is None else None)
            )
    return found
