"""Sort a program's sites into tables, draws and hyperparameters."""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from inference.reading.conjugacy import family_of_prior, is_among, is_discrete_draw
from inference.reading.draws import Reading, mask_of, read_draw
from inference.reading.expressions import Expression
from inference.reading.lookups import check_indices
from inference.reading.normals import normal_pairs
from inference.reading.priors import read_hyper, read_table, stays_conjugate
from inference.reading.tracing import Site
from inference.reading.vectors import read_pair, wishart_pairs
from inference.structure.families import Family
from inference.structure.graph import Draw, Hidden, Hyper, Structure, Table, UnsupportedProgram


def assemble(sites: list[Site]) -> Structure:
    """What is not understood is refused by its site's name, never guessed."""
    try:
        return _assemble(sites)
    except UnsupportedProgram:
        # The program will run as it stands, and JAX would clamp an index that is out of range.
        seen: set[Expression] = set()
        for site in sites:
            for part in () if site.masks else (*site.parameters.values(), site.value):
                check_indices(part, seen)
        raise


def _assemble(sites: list[Site]) -> Structure:
    pairs = normal_pairs(sites) + wishart_pairs(sites)
    paired = {site.name for pair in pairs for site in pair}
    if len(paired) < 2 * len(pairs):
        raise UnsupportedProgram(pairs[-1][0].name, "several means share one variance")

    families = {site.name: family for site in sites if (family := _family(site, sites))}
    sources = {name: family.draws for name, family in families.items()}
    sources |= {site.name: (pair[0].distribution.__name__,) for pair in pairs for site in pair}

    def is_draw(site: Site) -> bool:
        """A continuous site is a draw only if it is data, and comes from a table of its family."""
        listed = (is_among(site.distribution, sources[name]) for name in site.inputs & sources.keys())
        return is_discrete_draw(site.distribution) or (site.is_observed and any(listed))

    drawn = _merge_partly_observed([site for site in sites if is_draw(site)])
    others = [site for site in sites if not is_draw(site) and site.name not in paired]
    looked_up = frozenset().union(*(site.inputs for site, _ in drawn))
    used_above = frozenset().union(*(site.inputs for site in others))
    table_sites = [
        site
        for site in others
        if site.name in families and (site.name in looked_up or site.name not in used_above)
    ]
    above = [site for site in others if not any(site is each for each in table_sites)]
    hyper_names = {site.name for site in above if not site.is_observed}
    for site in above:
        if not site.is_observed and site.support.is_discrete:
            raise UnsupportedProgram(site.name, "only a Categorical or a Bernoulli may be hidden")
        if not drawn or site.name in looked_up:
            raise UnsupportedProgram(
                site.name, f"a {site.distribution.__name__} is neither a conjugate table nor a draw from one"
            )
    for site in others:
        if below := site.inputs - hyper_names:
            raise UnsupportedProgram(
                site.name, f"it depends on {min(below)!r}, yet is not a draw from a conjugate table"
            )

    hypers = [read_hyper(site) for site in above if not site.is_observed]
    tables = {
        site.name: (site, read_table(site, families[site.name], {each.name: each.start for each in hypers}))
        for site in table_sites
    } | {mean.name: (mean, read_pair(mean, variance, sites)) for mean, variance in pairs}
    readings: dict[str, Reading] = {}
    for site, gaps in drawn:
        readings[site.name] = read_draw(site, gaps, tables, readings)

    draws = [reading.draw for reading in readings.values() if reading.draw.size]
    read = [table for _, table in tables.values()]
    named = Structure(tuple(read), tuple(draws)).with_dims(_value_dims(read, draws, sites))
    return replace(
        named,
        hypers=tuple(_placed(hyper, list(named.tables), above) for hyper in hypers),
        side_terms={
            site.name: site.log_density.evaluate for site in above if site.is_observed and site.log_density
        },
        log_constant=sum(reading.log_constant for reading in readings.values()),
    )


def _family(site: Site, sites: list[Site]) -> Family | None:
    """That of the table that an unknown would be."""
    if site.is_observed:
        return None
    return family_of_prior(
        site.distribution, (each.distribution for each in sites if site.name in each.inputs)
    )


def obs_mask_pairs(sites: list[Site]) -> list[tuple[Site, Site | None]]:
    """Each site, with None. The two that `obs_mask` makes are one pair, whose first has the user's name."""
    masked = {site.name: site for site in sites if site.masks}
    pairs: list[tuple[Site, Site | None]] = []
    for site in sites:
        stem = site.name.rpartition("_")[0]
        seen, unseen = masked.get(f"{stem}_observed"), masked.get(f"{stem}_unobserved")
        if site is seen and unseen:
            pairs.append((replace(site, name=stem), unseen))
        elif not (site is unseen and seen):
            pairs.append((site, None))
    return pairs


def _merge_partly_observed(sites: list[Site]) -> list[tuple[Site, np.ndarray | None]]:
    """Each site with its gaps. Gaps that nothing depends on sum to one, and are left out."""
    used = frozenset().union(*(site.inputs for site in sites))
    pairs = obs_mask_pairs(sites)
    return [(site, mask_of(unseen) if unseen and site.name in used else None) for site, unseen in pairs]


def _value_dims(tables: list[Table], draws: list[Draw], sites: list[Site]) -> dict[str, tuple[str, ...]]:
    """Name each Dirichlet's last axis after the axis that its draws index, or else the data that they are."""
    source = {draw.name: draw.table.name for draw in draws}
    candidates = defaultdict(list)
    for draw in draws:
        for axis, pick in enumerate(draw.picks):
            if not isinstance(pick, Hidden) or pick.lookup is None:
                picker = pick.draw if isinstance(pick, Hidden) else pick.name
                candidates[source.get(picker)].append(draw.table.dims[axis])
    for site in sites:
        if site.is_observed and not site.event_shape and site.value.name:
            candidates[source.get(site.name)].append(site.value.name)
    sizes = {name: site.shape[axis] for site in sites for axis, name in site.plates.items()}
    taken = {site.name for site in sites}

    def named(table: Table) -> tuple[str, ...]:
        size, free = table.shape[-1], (name for name in candidates[table.name] if name not in taken)
        fitting = (name for name in free if name not in table.dims and sizes.get(name, size) == size)
        return (*table.dims[:-1], next(fitting, table.dims[-1]))

    return {table.name: named(table) for table in tables if table.family.learns_categories}


def _placed(hyper: Hyper, tables: list[Table], above: list[Site]) -> Hyper:
    """The hyperparameter with the dimensions of the table that it multiplies, and conjugate only if it is."""
    dims = hyper.dims
    for table in tables:
        axes = table.rule.factors.get(hyper.name) if table.rule and table.rule.factors else None
        if axes is not None and tuple(table.shape[axis] for axis in axes) == hyper.shape:
            dims = tuple(table.dims[axis] for axis in axes)
    return replace(
        hyper, dims=dims, conjugate=hyper.conjugate if stays_conjugate(hyper, tables, above) else None
    )
