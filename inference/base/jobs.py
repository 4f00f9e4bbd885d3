"""Independent jobs on any `concurrent.futures` executor or a Dask client, or one after another on none."""

import os
import pickle
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple, Protocol

import cloudpickle

from inference.base.messages import LOGGER
from inference.base.progress import MEASURED_SECONDS, Announcer, ForecastPart, Stopwatch, TimeLeft


class DaskClient(Protocol):
    def get_executor(self) -> Executor: ...


type AnyExecutor = Executor | DaskClient


def run_jobs[S, J, R](
    work: Callable[[S, J], R],
    shared: S,
    jobs: Sequence[J],
    executor: AnyExecutor | None = None,
    announcer: Announcer | None = None,
    kinds: Sequence[Hashable] | None = None,
) -> Generator[tuple[int, R]]:
    """Each job's place and its `work(shared, job)`, as they finish. Closing it cancels those not begun.

    A Dask cluster is sent `shared` once. Functions of a script or a notebook travel by value. On an
    executor, an error is raised once the other jobs have ended.

    Args:
        announcer: Hears how long all the jobs will take.
        kinds: For each job, what it shares with those that take as long. By default all do.
    """
    require_executor(executor)
    kinds = kinds or [None] * len(jobs)
    batch = _Batch(kinds, _n_workers(executor) or len(jobs), announcer or Announcer(None, ""))
    timed, tasks = partial(_timed, work), ((job, batch.part(place)) for place, job in enumerate(jobs))
    with closing(_finished(timed, shared, tasks, executor)) as finished:
        for place, (result, timing) in finished:
            batch.note(place, timing)
            yield place, result


def _finished(work: Any, shared: Any, jobs: Iterator[Any], executor: Any) -> Generator[tuple[int, Any]]:
    if executor is None:
        yield from ((place, work(shared, job)) for place, job in enumerate(jobs))
        return
    submit, errors = _submitter(work, shared, executor), []
    places = {submit(job): place for place, job in enumerate(jobs)}
    try:
        for future in as_completed(places):
            place = places.pop(future)
            if error := future.exception():
                errors.append(error)
            else:
                yield place, _opened(future.result(), executor)
    finally:
        for future in places:
            future.cancel()
    if errors:
        raise errors[0]


class _Timing(NamedTuple):
    elapsed: float
    worked: float


class _Batch:
    """Forecasts the jobs that are left from those of their kinds that are done."""

    def __init__(self, kinds: Sequence[Hashable], workers: int, announcer: Announcer) -> None:
        self._kinds, self._workers, self._announcer = kinds, workers, announcer
        self._left, self._watch = Counter(kinds), Stopwatch()
        self._seconds: dict[Hashable, list[float]] = defaultdict(list)
        self._begun: set[Hashable] = set()

    def part(self, place: int) -> ForecastPart:
        """Of like jobs that are handed out together, one speaks for all."""
        kind = self._kinds[place]
        announcer = None if kind in self._begun else self._announcer
        self._begun.add(kind)
        others = self._left - Counter({kind: self._left[kind]})
        later_rounds = (self._left[kind] - 1) // self._workers
        return ForecastPart(announcer, later_rounds, self._watch.elapsed, *self._cost(others))

    def note(self, place: int, timing: _Timing) -> None:
        kind = self._kinds[place]
        # What a worker compiles for its first job it does not compile again.
        self._seconds[kind].append(
            timing.worked if len(self._seconds[kind]) < self._workers else timing.elapsed
        )
        self._left -= Counter([kind])
        self._begun.discard(kind)
        if (n_left := self._left.total()) >= self._workers and self._watch.elapsed >= MEASURED_SECONDS:
            seconds, is_partial = self._cost(self._left)
            not_running = 1 - (self._workers - 1) / n_left
            self._announcer.hear(TimeLeft(self._watch.elapsed, seconds * not_running, "about", is_partial))

    def _cost(self, jobs: Counter[Hashable]) -> tuple[float, bool]:
        """Their seconds, and whether some are of a kind that has not been timed."""
        latest = {kind: self._seconds[kind][-9:] for kind in jobs}
        # One short job may have spent most of its time on imports.
        telling = {
            kind: each for kind, each in latest.items() if len(each) > 2 or sum(each) >= MEASURED_SECONDS
        }
        seconds = sum(jobs[kind] * statistics.median(each) for kind, each in telling.items())
        return seconds / self._workers, not all(latest.values())


def _timed(
    work: Callable[[Any, Any], Any], shared: Any, task: tuple[Any, ForecastPart]
) -> tuple[Any, _Timing]:
    (job, part), watch = task, Stopwatch()
    with part.listening(), watch.running():
        return work(shared, job), _Timing(watch.elapsed, watch.worked)


def require_executor(executor: object) -> None:
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "get_executor")):
        raise TypeError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}.")


def _dask_client(executor: Any) -> Any:
    client = getattr(executor, "_client", executor)
    return client if hasattr(client, "get_executor") else None


def _n_workers(executor: Any) -> int:
    """Zero if that is not known."""
    if client := _dask_client(executor):
        return sum(client.nthreads().values())
    return 1 if executor is None else getattr(executor, "_max_workers", 0)


def _submitter(work: Callable[..., Any], shared: Any, executor: Any) -> Callable[[Any], Any]:
    if isinstance(executor, ThreadPoolExecutor):
        return lambda job: executor.submit(work, shared, job)
    parcel: Any = cloudpickle.dumps((work, shared))
    if client := _dask_client(executor):
        import dask

        # A worker in this process logs here already, and would forward what it had forwarded.
        if os.getpid() not in client.run(os.getpid, on_error="ignore").values():
            client.forward_logging(LOGGER)
        # As a task's result, unlike scattered data, it outlives the worker that holds it.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            parcel = client.submit(bytes, parcel, pure=False)
        executor = client.get_executor(pure=False) if executor is client else executor
    return lambda job: executor.submit(_work_on, parcel, cloudpickle.dumps(job))


def _work_on(parcel: bytes, job: bytes) -> bytes:
    work, shared = pickle.loads(parcel)
    return cloudpickle.dumps(work(shared, pickle.loads(job)))


def _opened(result: Any, executor: Any) -> Any:
    return result if isinstance(executor, ThreadPoolExecutor) else pickle.loads(result)
