"""Where a run's chains go: on this process's threads, or each to a worker of an executor."""

import inspect
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.base.jobs import run_jobs
from inference.base.progress import Announcer, Bound, plain_bar, progress_bar
from inference.reading.problem import Problem
from inference.results.record import Plan, Record
from inference.running.advice import advice_for, steps_of
from inference.running.chains import Chain, Sampler, run_chains
from inference.running.checkpoint import Claim
from inference.running.method import Method
from inference.structure.graph import Arrays


@dataclass(frozen=True)
class Chains:
    """All that fixes a run's draws, which is what a worker is sent."""

    problem: Problem
    method: Method
    number: int
    seed: int
    memory: float
    checkpoint: Claim | None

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
    records: Mapping[int, Record],
    starts: Mapping[int, Arrays | None],
    workers: int,
    label: str | None,
) -> BaseException | None:
    """Fill the records, by chain. Returns the Ctrl-C or the error that ended them early."""
    running = [chains.one(sampler, chain, record, starts[chain]) for chain, record in records.items()]
    bound: Bound = "up to" if sampler.kind == "optimiser" else "about"
    advice = f"{advice_for(chains.method)} Ctrl-C stops it and keeps its draws."
    try:
        with progress_bar(label, advice, bound, steps_of(chains.method)) as advance:
            run_chains(running, sampler.stop, workers, advance)
    except (KeyboardInterrupt, Exception) as ending:
        if any(inspect.getgeneratorstate(chain) == inspect.GEN_RUNNING for chain in running):
            raise  # A second Ctrl-C, before the chains had paused.
        for chain in running:
            with suppress(Exception):  # What ended one chain may also keep another from giving its state.
                chain.close()
        return ending
    return None


def run_elsewhere(
    chains: Chains,
    records: Mapping[int, Record],
    starts: Mapping[int, Arrays | None],
    executor: Any,
    label: str | None,
) -> BaseException | None:
    """As `run_here`. A chain that failed counts only if none finished, as all are cut to the shortest."""
    announcer = Announcer(label, advice_for(chains.method))
    jobs = run_jobs(_run_one, chains, list(starts.items()), executor, announcer)
    unfinished: dict[int, Arrays] = {}
    ending: BaseException | None = None
    try:
        with closing(jobs), plain_bar(label) as advance:
            for chain, (snapshot, failure) in jobs:
                if failure:
                    unfinished[chain], ending = snapshot, ending or failure
                else:
                    records[chain].restore(snapshot)
                advance(1 / chains.number)
    except (KeyboardInterrupt, Exception) as error:
        ending = error
    if not any(record.is_finished for record in records.values()):
        for chain, snapshot in unfinished.items():
            records[chain].restore(snapshot)
    return ending


def _run_one(chains: Chains, job: tuple[int, Arrays | None]) -> tuple[Arrays, BaseException | None]:
    (chain, start), sampler = job, chains.method.sampler(chains.problem)
    record = Record(Plan(sampler.structure, chains.number, chains.method.n_draws, chains.memory), chain)
    if ending := run_here(chains, sampler, {chain: record}, {chain: start}, 1, None):
        if not record.stored_steps:
            raise ending
        record.state = dict  # It may have ended inside a step.
    return record.snapshot(), ending
