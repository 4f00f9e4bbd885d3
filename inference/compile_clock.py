"""How much of a run's time went on compiling, or on loading compiled code."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
from numba.core import event

TRACING = "/ppl_models/compile/tracing"
COMPILING = {
    TRACING,
    *(f"/jax/core/compile/{step}_duration" for step in ("jaxpr_to_mlir_module", "backend_compile")),
}


class CompileClock(event.Listener):
    """Listens to Numba and JAX on all threads."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float]] = []
        self._began: dict[int, list[float]] = {}

    @property
    def seconds(self) -> float:
        """The time during which some thread was compiling."""
        total = covered = 0.0
        for start, end in sorted(self._spans):
            total, covered = total + max(end - max(start, covered), 0), max(covered, end)
        return total

    @contextmanager
    def running(self) -> Iterator[None]:
        jax.monitoring.register_event_time_span_listener(self._on_span)
        try:
            with event.install_listener("numba:compiler_lock", self):
                yield
        finally:
            jax.monitoring.unregister_event_time_span_listener(self._on_span)

    def on_start(self, _: Any) -> None:
        self._began.setdefault(threading.get_ident(), []).append(time.time())

    def on_end(self, _: Any) -> None:
        if began := self._began.get(threading.get_ident()):
            self._spans.append((began.pop(), time.time()))

    def _on_span(self, event: str, start_time: float, end_time: float, **_: Any) -> None:
        if event in COMPILING:
            self._spans.append((start_time, end_time))


@contextmanager
def counted_as_compiling() -> Iterator[None]:
    """For tracing that is done once. Reading a program is traced too, but is part of every run."""
    began = time.time()
    yield
    jax.monitoring.record_event_time_span(TRACING, began, time.time())
