"""Where a run's chains go: on this process's threads, or each to a worker of an executor."""

import inspect
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.chains import Chain, Sampler, run_chains
from inference.checkpoint import Checkpoint
from inference.jobs import run_jobs
from inference.methods import Method
from inference.problem import Problem
from inference.progress import progress_bar
from inference.results.record import Plan, Record
from inference.structure import Arrays


@dataclass(frozen=True)
class Chains:
    """All that fixes a run's draws, which is what a worker is sent."""

    problem: Problem
    method: Method
    number: int
    seed: int
    memory: float
    checkpoint: Checkpoint | None

    def one(self, sampler: Sampler, chain: int, record: Record, start: Arrays | None) -> Chain:
        """A chain from its checkpoint, or else from `start`, or else from its beginning."""
        if self.checkpoint:
            start = self.checkpoint.read(chain) or start
            self.checkpoint.watch(chain, record)
        if start:
            record.restore(start)
        if record.is_finished:
            yield 1.0
            return
        rng = np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=(chain,)))
        yield from sampler.chain(rng, record)
        if not sampler.stop.is_set():
            record.finish()


def run_here(
    chains: Chains,
    sampler: Sampler,
    records: Sequence[Record],
    starts: Sequence[Arrays | None],
    workers: int,
    label: str | None,
) -> bool:
    """Fill the records. False if Ctrl-C came after the first had something to show."""
    running = [chains.one(sampler, chain, record, starts[chain]) for chain, record in enumerate(records)]
    try:
        run_chains(running, sampler.stop, workers, label)
    except KeyboardInterrupt:
        if any(inspect.getgeneratorstate(chain) == inspect.GEN_RUNNING for chain in running):
            raise  # A second Ctrl-C, before the chains had paused.
        for chain in running:
            chain.close()
        if not records[0].stored_steps:
            raise
        return False
    return True


def run_elsewhere(
    chains: Chains,
    records: Sequence[Record],
    starts: Sequence[Arrays | None],
    executor: Any,
    label: str | None,
) -> bool:
    """Fill the records. After Ctrl-C, the first ones hold the chains that had finished, and it is False."""
    finished: dict[int, Arrays] = {}
    jobs = run_jobs(_run_one, chains, list(enumerate(starts)), executor)
    try:
        with closing(jobs), progress_bar(label) as advance:
            for chain, snapshot in jobs:
                finished[chain] = snapshot
                advance(1 / chains.number)
    except KeyboardInterrupt:
        if not finished:
            raise
    is_whole = len(finished) == chains.number
    for record, chain in zip(records, sorted(finished), strict=False):
        record.restore(finished.pop(chain))
    return is_whole


def _run_one(chains: Chains, job: tuple[int, Arrays | None]) -> Arrays:
    (chain, start), sampler = job, chains.method.sampler(chains.problem)
    record = Record(Plan(sampler.structure, chains.number, chains.method.n_draws, chains.memory), chain)
    for _ in chains.one(sampler, chain, record, start):
        pass
    return record.snapshot()
