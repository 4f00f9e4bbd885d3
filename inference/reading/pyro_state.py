"""How a program is run on Pyro: in float64, and with its own share of Pyro's global state."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from pyro import poutine
from torch.overrides import TorchFunctionMode

from inference.reading.libraries import tensors
from inference.structure.graph import UnsupportedProgram

KEEP_WHOLE = torch.distributions.Categorical, pyro.distributions.Delta
ABOUT_A_TENSOR = {"__get__", "__set__", "__hash__", "__len__", "__deepcopy__", "size", "dim", "numel"}
ABOUT_A_TENSOR |= {"stride", "storage_offset", "untyped_storage", "element_size"}
IN_PLACE = {"__setitem__", "__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__"}
WRONG_KIND = TypeError, AttributeError, RuntimeError
"""What is raised when a tensor is used as an array, an array as a tensor, or float32 with float64."""
_GLOBALS = threading.RLock()


class Globals:
    """Random numbers, parameters and float64 for one chain. The user's own come back after each use."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._random = torch.Generator().manual_seed(int(rng.integers(2**63))).get_state()
        self._parameters: Any = None

    @contextmanager
    def use(self) -> Iterator[None]:
        with (
            _GLOBALS,
            torch.random.fork_rng(devices=[]),
            pyro.get_param_store().scope(self._parameters) as self._parameters,
        ):
            dtype = torch.get_default_dtype()
            torch.set_default_dtype(torch.float64)
            torch.set_rng_state(self._random)
            try:
                yield
            finally:
                self._random = torch.get_rng_state()
                torch.set_default_dtype(dtype)


class _RealObservations(poutine.messenger.Messenger):
    """Torch wants observations as tensors, and those of any distribution but a Categorical as floats."""

    def _pyro_sample(self, message: Any) -> None:
        fn, value = message["fn"], message["value"]
        if not message["is_observed"] or value is None:
            return
        while hasattr(fn, "base_dist"):
            fn = fn.base_dist
        value = value if torch.is_tensor(value) else torch.tensor(np.array(value))
        message["value"] = value if isinstance(fn, KEEP_WHOLE) else value.double()


def map_tensors(function: Callable[[torch.Tensor], Any], nested: Any) -> Any:
    if isinstance(nested, torch.Tensor):
        return function(nested)
    if type(nested) is dict:
        return {key: map_tensors(function, each) for key, each in nested.items()}
    if type(nested) in (list, tuple):
        return type(nested)([map_tensors(function, each) for each in nested])
    return nested


class _Widened(TorchFunctionMode):
    """A tensor of float32 joins the others in float64, since a product of matrices takes one type alone."""

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name in ABOUT_A_TENSOR:
            return func(*args, **kwargs or {})
        n_kept = int(name in IN_PLACE or (name.endswith("_") and not name.endswith("__")))
        options = {key: _wide(each) for key, each in (kwargs or {}).items()}
        func = torch.Tensor.double if func is torch.Tensor.float else func
        return func(*args[:n_kept], *map(_wide, args[n_kept:]), **options)


def _wide(argument: Any) -> Any:
    if argument is torch.float32:
        return torch.float64
    return map_tensors(lambda each: each.double() if each.dtype is torch.float32 else each, argument)


@dataclass(frozen=True, eq=False)
class PyroModel:
    """A Pyro program on its data, as a model of no arguments."""

    program: Callable[..., Any]
    data: Mapping[str, Any]
    has_tensors: bool = True
    """Whether the program is given its arrays as torch's, or as NumPy's."""
    is_widened: bool = False

    def __call__(self) -> None:
        self.run(self.arguments())

    def arguments(self) -> dict[str, Any]:
        """New for each run, as a program may write in them."""
        if self.has_tensors:
            return tensors(self.data)
        return {
            name: each.copy() if isinstance(each, np.ndarray) else each for name, each in self.data.items()
        }

    def run(self, arguments: Mapping[str, Any]) -> None:
        with _RealObservations(), _Widened() if self.is_widened else nullcontext():
            self.program(**arguments)


def first_that_runs[T](
    program: Callable[..., Any], data: Mapping[str, Any], use: Callable[[PyroModel], T], widened: bool = False
) -> T:
    """What `use` makes of the model. Only a run tells whether a program is written for NumPy's arrays."""
    if not widened:
        with suppress(*WRONG_KIND):
            return use(PyroModel(program, data))
    try:
        return use(PyroModel(program, data, is_widened=True))
    except WRONG_KIND:
        try:
            return use(PyroModel(program, data, has_tensors=False, is_widened=True))
        except UnsupportedProgram:
            raise
        except Exception:
            pass  # What went wrong with tensors says more.
        raise


def tried(model: Callable[[], None]) -> None:
    """Runs a model once, and leaves no trace of that."""
    with Globals(np.random.default_rng(0)).use(), torch.no_grad():
        poutine.trace(model).get_trace()
