"""Run chains side by side on a pool of threads.

A chain is a generator that yields, every fraction of a second, how much of its work it has just done.
It owns its random numbers, so its draws do not depend on which thread runs it or when.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import numpy as np

from inference.results.record import Record
from inference.structure.graph import Structure

type Chain = Generator[float]

TURN_SECONDS = 0.05
"""Short, so that no core stands idle for long while the last chain ends."""


class Sampler(ABC):
    """What a back end derives from a structure, and all its chains share."""

    objective = "lp"
    """The trace whose highest value marks the best chain."""

    kind = "markov"
    """Or "optimiser", whose chains are restarts, or "exact"."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.stop = structure, threading.Event()

    @abstractmethod
    def chain(self, rng: np.random.Generator, record: Record) -> Chain:
        """One chain, whose yields sum to one. If it is closed early it records where it has got to.

        It first yields once it is set up. Later yields are in proportion to time, as forecasts rest on them.
        """


def run_chains(
    chains: Sequence[Chain], stop: threading.Event, workers: int, advance: Callable[[float, bool], None]
) -> None:
    """Give the chains turns, so that all have something to show if Ctrl-C comes early.

    `advance` is a progress bar's. A chain's first turn only sets it up, or finds where it had got to.
    """

    def take_turn(chain: Chain, is_first: bool) -> tuple[float, bool]:
        done, deadline = 0.0, time.monotonic() + TURN_SECONDS
        while not stop.is_set() and time.monotonic() < deadline:
            step = next(chain, None)
            if step is None:
                return done, True
            done += step
            if is_first:
                break
        return done, False

    with ThreadPoolExecutor(workers) as pool:
        try:
            turns = {pool.submit(take_turn, chain, True): chain for chain in chains}
            unready = set(chains)
            while turns:
                done, is_timed = 0.0, not unready
                for turn in wait(turns, TURN_SECONDS, FIRST_COMPLETED).done:
                    chain, (share, finished) = turns.pop(turn), turn.result()
                    if not finished:
                        turns[pool.submit(take_turn, chain, False)] = chain
                    unready.discard(chain)
                    done += share / len(chains)
                advance(done, is_timed)
        finally:
            stop.set()
