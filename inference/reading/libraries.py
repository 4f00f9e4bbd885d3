"""How a program is run on NumPyro or on Pyro, and which of the two it calls."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, MultivariateNormal, biject_to
from numpyro.handlers import seed, substitute
from numpyro.primitives import Messenger

MAY_NEED_VALUES = TypeError, IndexError
"""What JAX raises when a traced array is given to `if`, `int()` or NumPy, or used as a size."""

_HANDLERS = threading.RLock()


@contextmanager
def using_numpyro() -> Iterator[None]:
    """Float64 for this thread, and sole use of NumPyro's handlers, which all threads share."""
    with _HANDLERS, jax.enable_x64(), _funsor_on_jax():
        before = MultivariateNormal.validate_args
        MultivariateNormal.validate_args = _validate_if_known
        try:
            yield
        finally:
            MultivariateNormal.validate_args = before


@contextmanager
def _funsor_on_jax() -> Iterator[None]:
    """Both libraries enumerate through Funsor, and the one that was imported last has set its back end."""
    funsor = sys.modules.get("funsor")
    with ExitStack() as restore:
        if funsor and funsor.get_backend() == "torch":
            funsor.set_backend("jax")
            restore.callback(funsor.set_backend, "torch")
        yield


def _validate_if_known(fn: MultivariateNormal, strict: bool = True) -> None:
    """NumPyro cannot judge a traced matrix, yet in trying it fills arrays of rows by columns by columns."""
    if strict or not isinstance(fn.scale_tril, jax.core.Tracer):
        Distribution.validate_args(fn, strict)


class _WholePlates(Messenger):
    def process_message(self, message: dict[str, Any]) -> None:
        if message["type"] == "plate" and message["value"] is None:
            size = message["args"][0]
            message.update(args=(size, size), value=jnp.arange(size))


@contextmanager
def whole_plates(library: Any) -> Iterator[None]:
    """Every plate gives all its elements. A random subsample is a way to infer, and no part of a model."""
    if library.__name__ == "numpyro":
        with _WholePlates():
            yield
        return
    # No handler can do it in Pyro, whose plate checks the subsample against the size that it asked for.
    plates = library.poutine.subsample_messenger.SubsampleMessenger
    choose = plates._subsample

    def choose_all(name: str, size: Any = None, n_chosen: Any = None, chosen: Any = None, *rest: Any) -> Any:
        return choose(name, size, None if chosen is None else n_chosen, chosen, *rest)

    plates._subsample = staticmethod(choose_all)
    try:
        yield
    finally:
        plates._subsample = staticmethod(choose)


def jax_arrays(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data with its arrays as JAX's, which a draw can index."""
    return {name: jnp.asarray(each) if isinstance(each, np.ndarray) else each for name, each in data.items()}


def some_value(site: dict[str, Any], zero: Any) -> Any:
    """A value in an unknown's support, for `substitute`. Nothing is computed from a traced `zero`."""
    if site["type"] != "sample" or site["is_observed"] or site.get("_control_flow_done"):
        return None
    shape = site["fn"].shape(site["kwargs"]["sample_shape"])
    if site["fn"].is_discrete:
        return jnp.full(shape, zero, int)
    transform = biject_to(site["fn"].support)
    return transform(jnp.full(transform.inverse_shape(shape), zero, float))


def closed_over(program: Callable[..., Any], data: Mapping[str, Any], eagerly: bool) -> Callable[[], None]:
    """A NumPyro model of no arguments. Run `eagerly`, it sees its data's values even under `jit`."""

    def model() -> None:
        program(**jax_arrays(data))

    return jax.ensure_compile_time_eval()(model) if eagerly else model


def needs_values(program: Callable[..., Any], data: Mapping[str, Any]) -> bool:
    """Whether a NumPyro program fails on the shapes of its data alone."""
    model = seed(closed_over(program, data, eagerly=False), 0)
    try:
        with using_numpyro():
            jax.eval_shape(lambda zero: substitute(model, None, partial(some_value, zero=zero))(), 0)
    except MAY_NEED_VALUES:
        return True
    return False


def tensors(data: Mapping[str, Any]) -> dict[str, Any]:
    """The data with its arrays as torch's."""
    import torch

    kinds = {"f": torch.float64, "b": torch.bool}
    return {
        name: torch.tensor(np.array(value), dtype=kinds.get(value.dtype.kind, torch.int64))
        if isinstance(value, np.ndarray)
        else value
        for name, value in data.items()
    }


class _Reached(BaseException):
    """A program has come to its first statement of one library. Its own `except` does not catch this."""


class _StopAtNumPyro(Messenger):
    def process_message(self, message: dict[str, Any]) -> None:
        raise _Reached("numpyro")


def calls_pyro(program: Callable[..., Any], data: Mapping[str, Any]) -> bool:
    """Found by running it up to its first statement, since a wrapper or a method hides what it calls."""
    was_loaded = "pyro" in sys.modules
    for as_given in (tensors, dict) if was_loaded else (dict,):
        with suppress(Exception), warnings.catch_warnings(action="ignore"), using_numpyro(), _StopAtNumPyro():
            try:
                with _stop_at_pyro() if was_loaded else nullcontext():
                    program(**as_given(data))
            except _Reached as reached:
                return reached.args[0] == "pyro"
    # It may have imported Pyro as it ran.
    return not was_loaded and "pyro" in sys.modules and calls_pyro(program, data)


def _stop_at_pyro() -> Any:
    from pyro.poutine.messenger import Messenger

    class StopAtPyro(Messenger):
        def _process_message(self, message: Any) -> None:
            raise _Reached("pyro")

    return StopAtPyro()
