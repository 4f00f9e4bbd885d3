"""A program with its data: what a method is given."""

import inspect
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
import numpyro

from inference.families import compact
from inference.reading.sites import assemble
from inference.reading.tracing import Site, trace_sites
from inference.structure import Column, Structure, UnsupportedProgram

type Observed = dict[str, tuple[tuple[str, ...], np.ndarray]]
"""Each observed site's dimensions and values."""

NUMBERS = np.ndarray, int, float


class Problem:
    """`program` is a NumPyro or a Pyro function, or a portable one whose first parameter is `ppl`."""

    def __init__(self, program: Callable[..., Any], data: Mapping[str, Any]) -> None:
        if not callable(program) or not isinstance(data, Mapping):
            raise TypeError("Give a program, which is a function, and its data as a dict of its arguments.")
        self.program, self.data = program, {name: _as_argument(value) for name, value in data.items()}
        signature = inspect.signature(program)
        self.is_portable = next(iter(signature.parameters), None) == "ppl"
        try:
            signature.bind(*[numpyro] * self.is_portable, **data)
        except TypeError as error:
            raise TypeError(f"The data do not fit the program's parameters {signature}: {error}.") from None

    def __getstate__(self) -> dict[str, Any]:
        """What was read from the program is read again where the problem is sent."""
        kind = type(self)
        return {
            k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)
        }

    def on(self, library: Any) -> Callable[..., Any]:
        """The program as a function of its data alone."""
        return partial(self.program, library) if self.is_portable else self.program

    @cached_property
    def is_pyro(self) -> bool:
        """Whether the function refers to Pyro, and so cannot run on NumPyro."""
        if self.is_portable or not inspect.isfunction(self.program):
            return False
        used = inspect.getclosurevars(self.program)
        homes = (inspect.getmodule(value) for value in (*used.globals.values(), *used.nonlocals.values()))
        return any(home and home.__name__.partition(".")[0] == "pyro" for home in homes)

    @property
    def pyro_only(self) -> TypeError:
        return TypeError(
            'A Pyro function runs under SVI(engine="pyro") and NUTS(engine="pyro"). For the other methods, '
            "give it a first parameter `ppl`, and call `ppl.sample`, `ppl.plate` and `ppl.distributions`."
        )

    @cached_property
    def sites(self) -> list[Site]:
        if self.is_pyro:
            raise self.pyro_only
        try:
            sites = trace_sites(self.program, self.data, numpyro if self.is_portable else None)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            reason = "it cannot be read, as it gives its arrays to `if`, `int()` or a NumPy function"
            raise UnsupportedProgram(getattr(self.program, "__name__", "program"), reason) from error
        if not sites:
            raise ValueError("The program has no sample site.")
        return sites

    @cached_property
    def structure(self) -> Structure:
        """Raises `UnsupportedProgram` if the program is not made of tables and draws."""
        return assemble(self.sites)

    @cached_property
    def has_structure(self) -> bool:
        try:
            return not self.is_pyro and self.structure is not None
        except UnsupportedProgram:
            return False

    @cached_property
    def digest(self) -> str:
        """A checksum of the data and the priors, to tell whether a saved state belongs to this problem."""
        checksum = 0
        for part in self._defining_parts():
            checksum = zlib.crc32(_as_bytes(part), checksum)
        return f"{checksum:08x}"

    def _defining_parts(self) -> Iterator[Any]:
        if not self.has_structure:
            leaves = [self.data[name] for name in sorted(self.data)]
            leaves += [] if self.is_pyro else [values for _, values in self.observed.values()]
            yield from (each for each in leaves if isinstance(each, NUMBERS))
            yield from _code_and_numbers(self.program)
            return
        structure = self.structure
        for table in (*structure.tables, *structure.known):
            yield from (table.prior.shape, compact(table.prior).astype(np.float32))
        starts = {hyper.name: hyper.start for hyper in structure.hypers}
        for term in (*(hyper.log_density for hyper in structure.hypers), *structure.side_terms.values()):
            yield np.float32(term(starts, np))
        for draw in structure.draws:
            columns = (pick if isinstance(pick, Column) else pick.via for pick in draw.picks)
            arrays = [draw.observed, draw.clamped, *(each.values for each in columns if each)]
            arrays += [pick.lookup for pick in draw.parents]
            yield from (each for each in arrays if each is not None)

    @property
    def observed(self) -> Observed:
        try:
            sites = self.sites
        except UnsupportedProgram:
            return {}
        return {
            site.data_name: (
                site.dims,
                np.broadcast_to(site.value.constant, site.shape + site.event_shape),
            )
            for site in sites
            if site.is_observed
            and not site.value.sites
            and site.distribution is not numpyro.distributions.Unit
        }


def _as_bytes(values: Any) -> Any:
    array = np.ascontiguousarray(values)
    return array if array.dtype.kind in "biuf" else repr(array.tolist()).encode()


def _code_and_numbers(program: Any) -> Iterator[Any]:
    """What marks a program that has no structure: its instructions, and the numbers that it names."""
    if inspect.isfunction(program):
        code, used = program.__code__, inspect.getclosurevars(program)
        yield np.frombuffer(code.co_code + " ".join(code.co_names).encode(), np.uint8)
        named = (value for _, value in sorted({**used.globals, **used.nonlocals}.items()))
        yield from (each for each in (*code.co_consts, *named) if isinstance(each, NUMBERS))


def _as_argument(value: Any) -> Any:
    """Lists of numbers, and the arrays of pandas, JAX and torch, become NumPy arrays."""
    if isinstance(value, list) or (hasattr(value, "__array__") and np.ndim(value)):
        try:
            array = np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)
        except ValueError:
            return value
        return array if array.dtype.kind in "biuf" else value
    return value
