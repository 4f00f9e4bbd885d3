"""Read any program as a factor graph. What is conjugate is marked, and the rest is kept as it is."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import distributions as dist
from scipy import sparse

from inference.reading.continuous import conjugate_of, origins, standardised
from inference.reading.elements import MOST_ENTRIES, ElementReader, HiddenSites, Split, Tangled
from inference.reading.expressions import Expression, evaluated, smooth_in
from inference.reading.formulas import Elementwise, Tape, joined
from inference.reading.gaussian_tables import gaussian_tables
from inference.reading.links import PRIORS_OF, links_of
from inference.reading.lookups import check_indices
from inference.reading.numpyro_density import CONTINUOUS, NumPyroDensity
from inference.reading.regressions import log_linear, response
from inference.reading.summands import Summand, summands
from inference.reading.terms import TracedSite, trace_terms
from inference.structure.factors import Conjugate, Factor, FactorGraph, Term, Values
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.structure.regressions import Response

CONJUGATE_PRIORS = {prior for priors in PRIORS_OF.values() for prior in priors}
CATEGORICAL = dist.CategoricalProbs, dist.CategoricalLogits


@dataclass(frozen=True, eq=False)
class _Piece:
    """Elements of one site that read alike. The tape's outputs are the table, and then each link's arrays."""

    site: str
    elements: np.ndarray
    scope: np.ndarray
    lengths: tuple[int, ...]
    """The table's shape before its last axis."""
    sizes: tuple[int, ...]
    tape: Tape
    links: tuple[tuple[str, int], ...]
    """Each link's site, and how many arrays it has."""
    also_reads: frozenset[str]


def read_factors(density: NumPyroDensity, with_responses: bool = True) -> FactorGraph:
    traced, derived = trace_terms(density)
    sites, hidden_names = _without_loose_counts(traced), density.named("hidden").keys()
    hidden = HiddenSites({name: site.layout for name, site in sites.items() if site.layout.role == "hidden"})
    continuous = {name: site for name, site in sites.items() if site.layout.role in CONTINUOUS}
    priors = {
        name: site.distribution
        for name, site in continuous.items()
        if site.distribution in CONJUGATE_PRIORS and not site.weight
        if hidden.sites.keys().isdisjoint(site.log_density.sites)
    }
    some = cache(partial(density.random_values, 0, names=continuous))
    responses = [each for site in sites.values() if with_responses and (each := response(site, hidden, some))]
    others = {name: site for name, site in sites.items() if all(name != each.site for each in responses)}
    pieces, tangled = _pieces_by_site(others, hidden, priors)
    checked: set[Expression] = set()
    for site in (site for name, site in sites.items() if name not in pieces and not site.weight):
        for argument in site.arguments:
            check_indices(argument, checked)
    for name, site in sites.items():
        read = site.log_density.sites - {name}
        if name in pieces and site.drawn_from:
            read = frozenset().union(*(piece.also_reads for piece in pieces[name]))
        priors = {each: kind for each, kind in priors.items() if each not in read} if read else priors
    conjugates = {name: conjugate_of(sites[name]) for name in priors}
    for name in list(pieces):
        is_linked = any(site in conjugates for piece in pieces[name] for site, _ in piece.links)
        is_read = sites[name].log_density.sites & hidden_names or sites[name].distribution in CATEGORICAL
        if pieces[name] and not (is_linked or is_read):
            del pieces[name]

    alike = defaultdict(list)
    for piece in (piece for each in pieces.values() for piece in each):
        alike[piece.tape.form, piece.lengths, piece.sizes, piece.links].append(piece)
    params = [name for name, site in continuous.items() if site.layout.role == "param"]
    factors = tuple(_factor(each, conjugates, some()) for each in alike.values())
    if (counted := _by_factor(responses, factors)) is None:
        return read_factors(density, with_responses=False)
    graph = FactorGraph(
        continuous={name: site.layout for name, site in continuous.items()},
        supports={name: partial(_support, *site.support) for name, site in continuous.items()},
        fixed=density.simulate({}, params, (), 0) if params else {},
        hidden_sites=hidden.sites,
        factors=factors,
        terms=tuple(
            Term(name, site.log_density.evaluate, site.log_density.sites, math.prod(site.layout.shape))
            for name, site in sites.items()
            if name not in pieces and name not in params
        ),
        conjugates=conjugates,
        gaussians={
            name: found
            for name, site in continuous.items()
            if name not in pieces and (found := standardised(site, hidden.sites))
        },
        origins=origins(continuous, density),
        tangled=tangled,
        log_linear={factor: table for factor in factors if (table := log_linear(factor, sites))},
        responses=counted,
        stepwise=_stepwise(sites).intersection(continuous),
        derived={
            name: Term(name, value.evaluate, value.sites, math.prod(value.shape))
            for name, value in derived.items()
            if hidden_names.isdisjoint(value.sites)
        },
        inputs={
            name: (derived[name] if name in derived else traced[name].log_density).sites - {name}
            for name in density.sites
        },
    )
    pairs = list(gaussian_tables(graph, sites))
    return replace(
        graph,
        gaussian_tables={table: factor for table, factor, _ in pairs},
        vector_factors={factor: other for _, factor, other in pairs},
    )


def _by_factor(responses: list[Response], factors: tuple[Factor, ...]) -> dict[Factor, Response] | None:
    """None unless there is one at most, whose groups are the rows that its hidden draws come from."""
    if not responses:
        return {}
    own = [factor for factor in factors if responses[0].hidden in factor.sites]
    if len(responses) > 1 or len(own) != 1 or len(own[0].sites) != 1 or len(own[0].sizes) != 1:
        return None
    factor, key = own[0], responses[0].key[own[0].origin[:, 1]]
    group_of_key = np.zeros(factor.n_keys, np.int32)
    group_of_key[factor.key] = key
    is_same = np.array_equal(group_of_key[factor.key], key) and len(np.unique(group_of_key)) == factor.n_keys
    return {factor: replace(responses[0], key=key)} if is_same and len(key) == len(responses[0].key) else None


def _stepwise(sites: dict[str, TracedSite]) -> frozenset[str]:
    arguments = [each for site in sites.values() for each in (*site.arguments, site.weight or site.one)]
    arguments += [site.value for site in sites.values() if site.layout.role == "observed"]
    return frozenset().union(*(each.sites for each in arguments)) - smooth_in(arguments)


def _without_loose_counts(sites: dict[str, TracedSite]) -> dict[str, TracedSite]:
    """A hidden count that nothing reads, as one that is left to be predicted, sums to one."""
    read = frozenset().union(*(site.log_density.sites - {name} for name, site in sites.items()))
    return {
        name: site
        for name, site in sites.items()
        if site.layout.role != "hidden" or site.layout.n_values or name in read
    }


def _pieces_by_site(
    sites: dict[str, TracedSite], hidden: HiddenSites, priors: Mapping[str, type]
) -> tuple[dict[str, list[_Piece]], dict[str, str]]:
    """Also the hidden sites that are tangled. What reads one of those is left whole, and tangles the rest."""
    tangled = {
        name: "its values cannot be listed" for name, each in hidden.sites.items() if not each.n_values
    }
    pieces, reads = {}, {}
    for name, site in sites.items():
        reads[name] = [each for each in (*site.log_density.sites, name) if each in hidden.sites]
        may_link = site.drawn_from and any(each in priors for each in site.log_density.sites)
        if (reads[name] or may_link or site.distribution in CATEGORICAL) and tangled.keys().isdisjoint(
            reads[name]
        ):
            try:
                pieces[name] = list(_pieces(site, hidden, priors))
            except (Tangled, RecursionError) as error:
                reason = error if isinstance(error, Tangled) else "it follows from too long a chain of steps"
                tangled |= dict.fromkeys(reads[name], f"in the density of {name!r}, {reason}")
    left = [name for name in sites if reads[name]]
    while caught := {name for name in left if not tangled.keys().isdisjoint(reads[name])}:
        for name in (name for name in left if name in caught):
            pieces.pop(name, None)
            cause = min(each for each in reads[name] if each in tangled)
            tangled = dict.fromkeys(reads[name], f"{name!r} reads it together with {cause!r}") | tangled
        left = [name for name in left if name not in caught]
    return pieces, {name: tangled[name] for name in hidden.sites if name in tangled}


def _pieces(site: TracedSite, hidden: HiddenSites, priors: Mapping[str, type]) -> Iterator[_Piece]:
    kept = site.weight.constant != 0 if site.weight and not site.weight.sites else True
    is_sum = site.layout.role == "factor" and not site.layout.element_shape and not site.weight
    for summand in summands(site.log_density, hidden.sites) if is_sum else [Summand(site.log_density)]:
        pending = [np.flatnonzero(np.broadcast_to(kept, summand.terms.shape))]
        while pending:
            if len(elements := pending.pop()):
                try:
                    piece = _piece(site, summand, elements, hidden, priors)
                    yield replace(piece, elements=elements * 0) if is_sum else piece
                except Split as split:
                    order = np.argsort(groups := split.args[0], kind="stable")
                    pending += np.split(elements[order], np.flatnonzero(np.diff(groups[order])) + 1)[::-1]


def _piece(
    site: TracedSite, summand: Summand, elements: np.ndarray, hidden: HiddenSites, priors: Mapping[str, type]
) -> _Piece:
    is_guarded = site.weight and site.weight.sites
    layout, reader = (
        site.layout,
        ElementReader(hidden, len(elements), () if is_guarded else {*site.arguments}),
    )
    place = np.unravel_index(elements, summand.terms.shape) if summand.terms.shape else ()
    own = reader.at(site.value, place) if layout.role == "hidden" else np.array(0)
    table, draw = summand.at(reader, place), site.drawn_from
    links, also_reads = links_of(draw, reader, place, priors) if draw else ([], frozenset())
    lengths = np.broadcast_shapes(table.shape, own.shape, (1,))[:-1]
    slots = [
        (numbers, len(values))
        for numbers, values in reader.slots[::-1]
        if values is own or (values.ndim <= len(lengths) + 1 and lengths[1 - values.ndim] > 1)
    ]
    arrays = [each for link in links for each in (link.holds, link.amount, *link.cell)]
    return _Piece(
        layout.name,
        elements,
        np.array([numbers for numbers, _ in slots], np.int32).reshape(len(slots), len(elements)).T,
        lengths,
        tuple(size for _, size in slots),
        Tape.of([table, *arrays], len(elements)),
        tuple((link.site, 2 + len(link.cell)) for link in links),
        also_reads,
    )


def _factor(pieces: list[_Piece], conjugates: Mapping[str, Conjugate], some: Arrays) -> Factor:
    first, names = pieces[0], {name: i for i, name in enumerate(dict.fromkeys(each.site for each in pieces))}
    tape, key = joined([piece.tape for piece in pieces]).distinct()
    shape = (*first.lengths, tape.size)
    if max(tape.largest(), math.prod(shape)) > MOST_ENTRIES:
        advice = "Compute what its elements share before a draw or the data index it"
        raise UnsupportedProgram(first.site, f"its table takes over {MOST_ENTRIES:,} numbers. {advice}")
    found = tape.run(some, np)
    is_singular = any(
        not np.isfinite(value).all()
        for value, (step, _) in zip(found, tape.steps, strict=False)
        if not (isinstance(step, Elementwise) and step.primitive.name == "select_n")
    )
    factor = Factor(
        sites=tuple(names),
        origin=np.concatenate(
            [np.stack(np.broadcast_arrays(names[x.site], x.elements), 1, dtype=np.int32) for x in pieces]
        ),
        scope=np.ascontiguousarray(np.concatenate([piece.scope for piece in pieces])),
        sizes=first.sizes,
        key=key,
        n_keys=tape.size,
        formula=partial(_table, tape, shape, is_singular),
        reads=tape.reads,
    )
    table = np.broadcast_to(found[tape.outputs[0]], shape).reshape(-1, tape.size).T
    return _linked(factor, tape, first, conjugates, table, some)


def _table(tape: Tape, shape: tuple[int, ...], is_singular: bool, values: Values, xp: ModuleType) -> Any:
    def apart(taken: Any) -> Any:
        """Each place gets its own copy, so that a place whose gradient is undefined spoils no other."""
        is_real = jnp.issubdtype(taken.dtype, jnp.floating)
        return _defined(taken + jnp.zeros(shape)) if is_real else taken

    found = tape.run(values, xp, apart) if is_singular and xp is not np else tape.run(values, xp)
    return xp.broadcast_to(found[tape.outputs[0]], shape).reshape(-1, shape[-1]).astype(float)


@jax.custom_vjp
def _defined(x: Any) -> Any:
    return x


_defined.defvjp(lambda x: (x, None), lambda _, gradient: (jnp.where(jnp.isfinite(gradient), gradient, 0),))


def _linked(
    factor: Factor,
    tape: Tape,
    piece: _Piece,
    conjugates: Mapping[str, Conjugate],
    table: np.ndarray,
    some: Arrays,
) -> Factor:
    """With its links. `table` is the factor's at `some` values."""
    places = np.arange(table.size).reshape(factor.shape).T.reshape(*piece.lengths, tape.size)
    links: dict[str, Any] = {}
    is_linked, outputs = np.zeros(table.size, bool), iter(range(1, len(tape.outputs)))
    for name, n_arrays in piece.links:
        holds, amount, *cell = (tape.known(next(outputs)) for _ in range(n_arrays))
        if name not in conjugates:
            continue
        place, holds, amount, *cell = np.broadcast_arrays(places, holds, amount, *cell)
        is_linked[place[holds]], used = True, holds & (amount != 0)
        cells = conjugates[name].shape
        index = place[used], np.ravel_multi_index([each[used] for each in cell], cells, mode="clip")
        added = sparse.csr_array((amount[used].astype(float), index), (table.size, math.prod(cells)))
        links[name] = links[name] + added if name in links else added
    if not links:
        return factor
    rest = table.ravel() - sum(
        link @ conjugates[name].family.natural(conjugates[name].as_table(some[name])).ravel()
        for name, link in links.items()
    )
    constants = np.where(is_linked, np.where(np.abs(rest) < 1e-9, 0, rest), np.nan)
    return replace(factor, links=links, constants=constants.reshape(factor.shape))


def _support(tree: Any, leaves: list[Any], values: Values) -> Any:
    return jax.tree.unflatten(tree, evaluated(leaves, values, jnp))
