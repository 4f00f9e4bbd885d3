"""What is recorded of many sweeps, from the counts after each: the density, the means and the draws."""

import math

import numpy as np

from inference.backends.gibbs.log_gamma import empty_memo, log_rising_by
from inference.backends.gibbs.slot_kernel import SlotSweeps
from inference.base.compiled import in_place, inlined, kernel
from inference.results.record import Steps
from inference.structure.families import DIRICHLET, GAMMA
from inference.structure.floors import SMALLEST
from inference.structure.gamma_variates import draw_log_gammas
from inference.structure.graph import Arrays, Structure, Table

LEAST_PLAIN_SHAPE = 0.1
"""A row whose concentrations are all below this is drawn in log space, as all of it could underflow."""


class Reports:
    """Each table is drawn from its own stream, so that no draw depends on how the sweeps are divided."""

    def __init__(self, structure: Structure, streams: list[np.random.Generator]) -> None:
        self._structure, self.streams, self._memo = structure, streams, empty_memo()
        self._observed = structure.plus_observed({})

    def of(self, sweeps: SlotSweeps, n_sweeps: int) -> Steps:
        """What no sweep changes has one entry in the place of one for each."""
        structure, states, means = self._structure, {}, {}
        log_density = np.full(n_sweeps, float(structure.log_constant))
        for table in (*structure.tables, *structure.known):
            prior = sweeps.priors.get(table.name, table.prior[None])
            counts = sweeps.counts.get(table.name, self._observed[table.name][None])
            states[table.name] = prior, counts
            log_evidence, mean = self._evidence_and_mean(table, prior, counts)
            log_density += log_evidence
            if not table.family.is_known:
                means[table.name] = np.broadcast_to(mean, (n_sweeps, *table.shape))
        for own in filter(None, (hyper.conjugate for hyper in structure.hypers)):
            # In unconstrained space, a Gamma's or a Dirichlet's density has just its natural parameters.
            log_density += _by_sweep(own.prior * own.family.natural(sweeps.values[own.name]))
            log_density -= own.family.log_normaliser(own.prior).sum()

        def draw(places: np.ndarray) -> Arrays:
            drawn = {name: values[places] for name, values in sweeps.values.items()}
            for table, rng in zip(structure.tables, self.streams, strict=True):
                prior, counts = (
                    each.take(places, 0) if len(each) > 1 else each for each in states[table.name]
                )
                drawn[table.name] = _draw_each(table, rng, prior + counts, len(places))
            return drawn

        return Steps({"lp": log_density}, means | sweeps.values, draw)

    def _evidence_and_mean(
        self, table: Table, prior: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        if table.family is not DIRICHLET:
            return _by_sweep(table.family.log_evidence_by_row(prior, counts)), table.family.mean(
                prior + counts
            )
        log_evidence, mean = np.empty(len(counts)), np.empty(counts.shape)
        _summarise_dirichlets(*map(_by_row, (prior, counts, mean)), log_evidence, self._memo)
        return log_evidence, mean


def _by_sweep(terms: np.ndarray) -> np.ndarray:
    return terms.reshape(len(terms), -1).sum(axis=1)


def _by_row(tables: np.ndarray) -> np.ndarray:
    return np.require(tables, float, ["C", "W"]).reshape(len(tables), -1, tables.shape[-1])


def _draw_each(table: Table, rng: np.random.Generator, posteriors: np.ndarray, n_draws: int) -> np.ndarray:
    """What drawing one at a time gives. There is a posterior for each, or one for all."""
    if table.family is DIRICHLET:
        rows = _by_row(posteriors)
        drawn = np.empty((n_draws, *rows.shape[1:]), np.float32)
        _draw_dirichlets(rng, rows, drawn)
        return drawn.reshape(n_draws, *table.shape)
    posteriors = np.broadcast_to(posteriors, (n_draws, *table.prior.shape))
    if table.family is GAMMA:
        return GAMMA.draw_table(rng, posteriors)
    return np.stack([table.family.draw_table(rng, each) for each in posteriors])


@in_place
def _summarise_dirichlets(
    priors: np.ndarray, counts: np.ndarray, means: np.ndarray, log_evidence: np.ndarray, memo: np.ndarray
) -> None:
    for sweep in range(len(counts)):
        own, log_sum = min(sweep, len(priors) - 1), 0.0
        for row in range(counts.shape[1]):
            mass = size = 0.0
            for cell in range(counts.shape[2]):
                prior, count = priors[own, row, cell], counts[sweep, row, cell]
                log_sum += log_rising_by(prior, 0.0, count, memo)
                mass, size = mass + prior, size + count
            log_sum -= log_rising_by(mass, 0.0, size, memo)
            share = 1 / (mass + size)
            for cell in range(counts.shape[2]):
                means[sweep, row, cell] = (priors[own, row, cell] + counts[sweep, row, cell]) * share
        log_evidence[sweep] = log_sum


@inlined
def _gamma(rng: np.random.Generator, shape: float) -> float:
    """By Marsaglia and Tsang's method (2000). Pasted in, it is quicker than the generator's own."""
    centre, cube = shape + (shape < 1) - 1 / 3, 0.0
    spread = 1 / math.sqrt(9 * centre)
    while cube <= 0:
        x = rng.standard_normal()
        cube, uniform = (1 + spread * x) ** 3, rng.random()
        is_near = uniform < 1 - 0.0331 * x**4
        if cube > 0 and not (is_near or math.log(uniform) < x * x / 2 + centre * (1 - cube + math.log(cube))):
            cube = 0.0
    return centre * cube * (math.exp(-rng.standard_exponential() / shape) if shape < 1 else 1.0)


@kernel
def _draw_dirichlets(rng: np.random.Generator, posteriors: np.ndarray, drawn: np.ndarray) -> None:
    variates = np.empty(posteriors.shape[2])
    for draw in range(len(drawn)):
        own = min(draw, len(posteriors) - 1)
        for row in range(posteriors.shape[1]):
            largest = total = 0.0
            for cell in range(len(variates)):
                largest = max(largest, posteriors[own, row, cell])
            if largest >= LEAST_PLAIN_SHAPE:
                for cell in range(len(variates)):
                    variates[cell] = _gamma(rng, posteriors[own, row, cell])
            else:
                draw_log_gammas(rng, posteriors[own, row], variates)
                peak = variates.max()
                for cell in range(len(variates)):
                    variates[cell] = math.exp(variates[cell] - peak)
            for cell in range(len(variates)):
                total += variates[cell]
            for cell in range(len(variates)):
                drawn[draw, row, cell] = max(variates[cell] / total, SMALLEST)
