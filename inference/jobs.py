"""Independent jobs on any `concurrent.futures` executor or a Dask client, or one after another on none."""

import pickle
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from typing import Any

import cloudpickle


def run_jobs[S, J, R](
    work: Callable[[S, J], R], shared: S, jobs: Sequence[J], executor: Any = None
) -> Generator[tuple[int, R]]:
    """Each job's place and its `work(shared, job)`, as they finish. Closing it cancels those not begun.

    A Dask cluster is sent `shared` once. Functions of a script or a notebook travel by value.
    """
    if executor is None:
        yield from ((place, work(shared, job)) for place, job in enumerate(jobs))
        return
    submit = _submitter(work, shared, executor)
    places = {submit(job): place for place, job in enumerate(jobs)}
    try:
        for future in as_completed(places):
            yield places.pop(future), _opened(future.result(), executor)
    finally:
        for future in places:
            future.cancel()


def require_executor(executor: Any) -> None:
    if not (executor is None or isinstance(executor, Executor) or hasattr(executor, "get_executor")):
        raise TypeError(f"executor must be a concurrent.futures executor or a Dask client, not {executor!r}.")


def _submitter(work: Callable[..., Any], shared: Any, executor: Any) -> Callable[[Any], Any]:
    require_executor(executor)
    if isinstance(executor, ThreadPoolExecutor):
        return lambda job: executor.submit(work, shared, job)
    parcel: Any = cloudpickle.dumps((work, shared))
    client = getattr(executor, "_client", executor)
    if hasattr(client, "get_executor"):
        import dask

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
