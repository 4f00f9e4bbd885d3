"""How much of a run's time went on compiling, or on loading compiled code."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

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
        """The time so far during which some thread was compiling."""
        total, covered, now = 0.0, 0.0, time.time()
        unfinished = [(start, now) for starts in list(self._began.values()) for start in starts[:1]]
        for start, end in sorted(self._spans + unfinished):
            total, covered = total + max(end - max(start, covered), 0), max(covered, end)
        return total

    @contextmanager
    def running(self) -> Iterator[None]:
        with event.install_listener("numba:compiler_lock", self), ExitStack() as listeners:
            if jax := sys.modules.get("jax"):  # Work that has no use for JAX should not wait for its import.
                jax.monitoring.register_scalar_listener(self._on_jax_start)
                listeners.callback(jax.monitoring.unregister_scalar_listener, self._on_jax_start)
                jax.monitoring.register_event_time_span_listener(self._on_jax_end)
                listeners.callback(jax.monitoring.unregister_event_time_span_listener, self._on_jax_end)
            yield

    def on_start(self, _: Any) -> None:
        self._began.setdefault(threading.get_ident(), []).append(time.time())

    def on_end(self, _: Any) -> None:
        if began := self._began.get(threading.get_ident()):
            start = began.pop()
            if not began:
                self._spans.append((start, time.time()))

    def _on_jax_start(self, event: str, *_: Any, **__: Any) -> None:
        if event in COMPILING:
            self.on_start(event)

    def _on_jax_end(self, event: str, *_: Any, **__: Any) -> None:
        if event in COMPILING:
            self.on_end(event)


@contextmanager
def counted_as_compiling() -> Iterator[None]:
    """For tracing that is done once. Reading a program is traced too, but is part of every run."""
    from jax import monitoring

    monitoring.record_scalar(TRACING, began := time.time())
    try:
        yield
    finally:
        monitoring.record_event_time_span(TRACING, began, time.time())
