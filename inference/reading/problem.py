"""A program with its data: what a method is given."""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np
import numpyro

from inference.base.snapshots import is_same_problem
from inference.reading.factors import read_factors
from inference.reading.identity import (
    BY_GRAPH,
    NUMBERS,
    checksum,
    code_and_numbers,
    data_and_priors,
    density_at_random,
    graph_at_random,
    links_and_rules,
)
from inference.reading.libraries import MAY_NEED_VALUES, calls_pyro, closed_over, needs_values, whole_plates
from inference.reading.names import stored_names
from inference.reading.numpyro_density import NumPyroDensity
from inference.reading.observations import Observed as Observed
from inference.reading.observations import (
    arguments_equal_to,
    discrete_types,
    observed_arguments,
    observed_in,
    seen_in,
    sole_arguments,
)
from inference.reading.sites import assemble
from inference.reading.tracing import Site, trace_sites
from inference.reading.vectors import wishart_pairs
from inference.structure.density import JointDensity, Role
from inference.structure.factors import FactorGraph
from inference.structure.graph import Structure, UnsupportedProgram, Variable
from inference.structure.graph_symmetry import Outline

PYRO_ENGINES = 'SVI(engine="pyro") and NUTS(engine="pyro") run a Pyro function as it stands'


@dataclass(frozen=True)
class _Untranslated:
    """A Pyro function that only Pyro is to run."""

    __wrapped__: Callable[..., Any]

    def __call__(self, **data: Any) -> Any:
        return self.__wrapped__(**data)


class Problem:
    """`program` is a NumPyro or a Pyro function, or a portable one whose first parameter is `ppl`.

    `axes` gives better names to dimensions that no plate names, such as "logits_dim_1".
    """

    _as_it_stands = False
    """Whether it is kept from being read as tables and draws."""

    def __init__(
        self, program: Callable[..., Any], data: Mapping[str, Any], axes: Mapping[str, str] | None = None
    ) -> None:
        if not callable(program) or not isinstance(data, Mapping):
            raise TypeError("Give a program, which is a function, and its data as a dict of its arguments.")
        self.program, self.data = program, {name: _as_argument(value) for name, value in data.items()}
        self.axes, signature = axes or {}, inspect.signature(program)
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

    def with_own_data(self) -> "Problem":
        """With copies of the arrays, which a later edit of the user's then leaves alone."""
        arrays = {name: each.copy() for name, each in self.data.items() if isinstance(each, np.ndarray)}
        return Problem(self.program, self.data | arrays, self.axes)

    def on(self, library: Any) -> Callable[..., Any]:
        """The program as a function of its data alone."""
        program = self.numpyro_program if library is numpyro else self.program

        def run(**data: Any) -> Any:
            with whole_plates(library), stored_names(library):
                return program(*[library] * self.is_portable, **data)

        return run

    @cached_property
    def is_pyro(self) -> bool:
        """Whether the function calls Pyro, and so runs on NumPyro only in translation."""
        return not self.is_portable and calls_pyro(self.program, self.data)

    @cached_property
    def _translation(self) -> Any:
        """That of a Pyro function, or the refusal."""
        from inference.reading.translation.program import translate

        name = getattr(self.program, "__name__", "program")
        if isinstance(self.program, _Untranslated):
            return UnsupportedProgram(name, "this fit is of the program as Pyro runs it, so fit it again")
        try:
            return translate(self.on(sys.modules["pyro"]), self.data, name)
        except UnsupportedProgram as refusal:
            site, reason = refusal.args
            return UnsupportedProgram(site, f"{reason}. {PYRO_ENGINES}")

    @property
    def needs_pyro(self) -> bool:
        """Whether it is a Pyro function that has no translation, so that only Pyro can run it."""
        return self.is_pyro and isinstance(self._translation, UnsupportedProgram)

    @property
    def numpyro_program(self) -> Callable[..., Any]:
        """The program itself, or the translation of a Pyro function, which holds for these data alone."""
        if self.needs_pyro:
            raise self._translation
        return self._translation if self.is_pyro else self.program

    @cached_property
    def sites(self) -> list[Site]:
        try:
            sites = trace_sites(self.numpyro_program, self.data, self.is_portable, with_values=False)
        except MAY_NEED_VALUES:
            sites = None
        try:
            sites = sites or trace_sites(self.numpyro_program, self.data, self.is_portable, with_values=True)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            reason = "it gives an unknown, or what follows from one, to `if`, `int()` or NumPy"
            raise UnsupportedProgram(getattr(self.program, "__name__", "program"), reason) from error
        if not sites:
            raise ValueError("The program has no sample site.")
        return sites

    @cached_property
    def structure(self) -> Structure:
        """Raises `UnsupportedProgram` if the program is not made of tables and draws."""
        if self._as_it_stands:
            raise UnsupportedProgram(
                self.sites[0].name, "this fit is of the program as it stands, so fit it again"
            )
        return assemble(self.sites)

    @cached_property
    def has_structure(self) -> bool:
        try:
            return self.structure is not None
        except UnsupportedProgram:
            return False

    @cached_property
    def numpyro_model(self) -> Callable[[], None]:
        """The program as it stands, on its data."""
        return closed_over(self.on(numpyro), self.data, self.reads_values)

    @cached_property
    def reads_values(self) -> bool:
        """Whether the program gives its data to `if`, `int()` or NumPy, or takes a size from their values."""
        if self.is_pyro:
            return not self.needs_pyro and self._translation.reads_values
        return needs_values(self.on(numpyro), self.data)

    @cached_property
    def density(self) -> JointDensity:
        if not self.needs_pyro:
            return NumPyroDensity(self.numpyro_model)
        from inference.reading.pyro_density import PyroDensity
        from inference.reading.pyro_state import first_that_runs

        return first_that_runs(self.on(sys.modules["pyro"]), self.data, PyroDensity)

    @cached_property
    def factors(self) -> FactorGraph:
        """Any program's factor graph."""
        if not isinstance(self.density, NumPyroDensity):
            raise self._translation
        return read_factors(self.density)

    @cached_property
    def has_factors(self) -> bool:
        try:
            return self.factors is not None
        except UnsupportedProgram:
            return False

    def outline(self, roles: Collection[Role], names: Collection[str] | None = None) -> Structure:
        """The sites of these roles, as the unknowns of a program that is not made of tables and draws."""
        sites = (site for site in self.density.named(*roles).values() if names is None or site.name in names)
        others = tuple(
            Variable(x.name, tuple(self.axes.get(dim, dim) for dim in x.dims), x.shape) for x in sites
        )
        return Outline((), (), others=others, density=self.density, graph=self._factors_if_any)

    def _factors_if_any(self) -> FactorGraph | None:
        return self.factors if self.has_factors else None

    @cached_property
    def inputs(self) -> dict[str, frozenset[str]]:
        """The unknowns that each site depends on directly."""
        if not self.has_structure:
            return dict(self.factors.inputs) if self.has_factors else self.density.inputs
        # What `obs_mask` merges stands for its hidden part.
        hidden = {site.name.removesuffix("_unobserved"): site.name for site in self.sites if site.masks}
        hidden = {stem: name for stem, name in hidden.items() if name.endswith("_unobserved")}
        read = {site.name: frozenset(hidden.get(each, each) for each in site.inputs) for site in self.sites}
        return dict.fromkeys(self.density.sites, frozenset[str]()) | read

    @cached_property
    def observed_arguments(self) -> list[str]:
        """Those that the observed values are made from, and that no distribution reads."""
        return observed_arguments(self._read) or arguments_equal_to(self.observed, self.data)

    @cached_property
    def sole_arguments(self) -> dict[str, str]:
        """For each site that observes an argument whose values are read nowhere else, that argument."""
        return sole_arguments(self._read, self.data)

    @cached_property
    def _read(self) -> list[Site]:
        """The sites, or none if the program cannot be read."""
        try:
            return self.sites
        except UnsupportedProgram:
            return []

    @cached_property
    def digest(self) -> str:
        """What tells whether a saved state belongs to this problem."""
        if self.has_structure:
            return f"{checksum(self._defining_parts())}-{checksum(links_and_rules(self.structure))}"
        if not self.has_factors:
            return self._digest_by_density
        rest = checksum(graph_at_random(self.factors, self.density))
        return f"{checksum(self._defining_parts())}-{BY_GRAPH}{rest}"

    def digest_like(self, saved: str | None) -> str:
        """The digest of the same kind as a saved one."""
        return (
            self.digest
            if saved is None or self.has_structure or BY_GRAPH in saved
            else self._digest_by_density
        )

    @cached_property
    def _digest_by_density(self) -> str:
        return f"{checksum(self._defining_parts())}-{checksum(density_at_random(self.density))}"

    def has_density(self, digest: str) -> bool:
        """Whether a digest is of this density. Unlike the whole digest, that outlasts Python's versions."""
        own = self.digest_like(digest)
        return digest == own if self.has_structure else digest.endswith(own.partition("-")[2])

    def as_saved(self, digest: str | None, engine: str | None) -> "Problem":
        """The problem in the layout of a saved run.

        Runs were saved by Pyro's engines without translating, and without reading a Wishart as a table.
        """
        if digest and wishart_pairs(self._read) and self.has_structure and digest != self.digest:
            plain = Problem(self.program, self.data)
            plain._as_it_stands = True
            if plain.has_density(digest):
                return plain
        if engine != "pyro" or not self.is_pyro or digest in (None, self.digest_like(digest)):
            return self
        plain = Problem(_Untranslated(self.program), self.data)
        return (
            plain
            if plain.has_density(str(digest)) or is_same_problem(digest, plain.digest_like(digest))
            else self
        )

    def _defining_parts(self) -> Iterator[Any]:
        if self.has_structure:
            yield from data_and_priors(self.structure)
            return
        leaves = [self.data[name] for name in sorted(self.data)]
        leaves += [values for _, values in observed_in(self._read).values()]
        yield from (each for each in leaves if isinstance(each, NUMBERS))
        yield from code_and_numbers(
            self.program.__wrapped__ if isinstance(self.program, _Untranslated) else self.program
        )

    @property
    def observed(self) -> Observed:
        if (read := observed_in(self._read)) or self.has_structure:
            return read
        sites = self.density.named("observed").values()
        return {site.name: (site.dims, np.array(site.data)) for site in sites if site.data is not None}

    @property
    def seen(self) -> dict[str, np.ndarray]:
        """For each observed site that has gaps, the elements that are not gaps."""
        return seen_in(self._read)

    @cached_property
    def data_types(self) -> dict[str, type]:
        """What holds any value of each observed site."""
        return dict.fromkeys(self.observed, np.float64) | discrete_types(self._read)


def _as_argument(value: Any) -> Any:
    """Lists of numbers, and the arrays of pandas, JAX and torch, become NumPy arrays."""
    if isinstance(value, list) or (
        hasattr(value, "__array__") and (np.ndim(value) or hasattr(value, "detach"))
    ):
        try:
            array = np.asarray(value.detach().numpy() if hasattr(value, "detach") else value)
        except ValueError:
            return value
        return array if array.dtype.kind in "biuf" else value
    return value
