"""The one source of a fit's answers: its chosen chains, their mean tables and their draws, as arrays.

A row uses one entry of each table. So where the tables are independent, the network of their means is the
posterior predictive. Gaps make them depend on each other, and draws are then weighted by their probability
of the evidence. That is importance sampling, which gives way to the network of means wherever it collapses.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.base import paced
from inference.junction import Tables, TooLarge, starts
from inference.results import Draws
from ppl_models.network import exact
from ppl_models.network.compiled import Compiled
from ppl_models.network.evidence import Findings
from ppl_models.network.learning import NetworkTraining
from ppl_models.network.program import site_names

ENOUGH_DRAWS = 100
"""Weights have collapsed if they leave fewer effective draws than this, and than half of those weighted."""
MOST_ERROR, MOST_LOG_ERROR = 0.02, 0.25
"""How far the draws' own mean tables may miss a probability, and the log probability of the evidence."""
WIDEST_SPREAD = 0.29
"""A flat probability's standard deviation. A run of few draws is allowed the error that follows from it."""

type Answers = tuple[np.ndarray, np.ndarray]
"""Each row's log probability, and some nodes' posteriors one below another with a column for each row."""


class Summary(NamedTuple):
    mean: np.ndarray
    ends: np.ndarray
    """The lower ends of the intervals, and the upper."""
    log_evidence: float
    effective_draws: float


class Average(NamedTuple):
    """Answers averaged over weighted draws, with the places at which each can be trusted."""

    log_evidence: np.ndarray
    posteriors: np.ndarray
    effective_draws: np.ndarray
    is_row_sound: np.ndarray
    is_sound: np.ndarray

    def or_else(self, others: Answers) -> Answers:
        return (
            np.where(self.is_row_sound, self.log_evidence, others[0]),
            np.where(self.is_sound, self.posteriors, others[1]),
        )


class TablePosterior:
    def __init__(self, training: NetworkTraining, draws: Draws) -> None:
        self._training, graph = training, training.graph
        self._sites = {node: f"{name}_table" for node, name in site_names(graph.nodes).items()}
        self._is_point, self._is_independent = draws.is_point, draws.is_optimum or training.has_closed_form
        self._chosen = draws
        if training.has_closed_form and not draws.is_optimum:
            # It has one mode, so no diagnosis is needed.
            self._chosen, weights = draws.only(draws.sampled_chains), training.concentrations()
        else:
            means = draws.means()
            weights = {node: means[site] for node, site in self._sites.items()}
        self.means = {node: own / own.sum(axis=-1, keepdims=True) for node, own in weights.items()}
        self.net = Compiled(graph.states, graph.parents, self.means)

    def entries(self, node: str, quantiles: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        """A table's means, flattened, and the ends of their intervals."""
        mean = self.means[node].ravel()
        return mean, _holding(mean, np.quantile(self._draws_of(node).astype(float), quantiles, axis=0))

    def predictive(self, findings: Findings, nodes: Sequence[int] | None, most_draws: int) -> Answers:
        """New rows' log predictive probabilities, and the nodes' posterior predictive in them."""
        of_means = exact.marginals(self.net, findings, nodes)
        if self._is_independent:
            return of_means
        draws = self._spaced(most_draws)
        average = self._average(findings, nodes, draws, self._by_draw(findings, nodes, draws), of_means)
        return average.or_else(of_means)

    def scores_by_chain(self, findings: Findings, most_draws: int) -> np.ndarray:
        """Chains by new rows: the log predictive probability, from each of the chosen chains alone."""
        scores = []
        for chain in self._chosen.chains:
            own = TablePosterior(self._training, self._chosen.only([chain]))
            scores.append(log_evidence := exact.log_probability(own.net, findings))
            if not self._is_independent and (log_evidence > -np.inf).all():
                scores[-1] = own.predictive(findings, own.net.families.order[:1], most_draws)[0]
        return np.array(scores)

    def of_own_rows(self, most_draws: int) -> np.ndarray:
        """Every node's posterior in the rows of the fit, which have weighted the draws already."""
        findings = self._training.findings
        if self._is_independent:
            return exact.marginals(self.net, findings, None)[1]
        draws = self._spaced(most_draws)
        return sum((found for _, found in self._by_draw(findings, None, draws)), np.zeros(1)) / len(draws)

    def summary(self, findings: Findings, nodes: Sequence[int] | None, quantiles: Sequence[float]) -> Summary:
        """The predictive in one new row, with intervals over the tables' posterior given that row too."""
        log_evidence, mean = of_means = exact.marginals(self.net, findings, nodes)
        if self._is_point:
            return Summary(mean[:, 0], np.tile(mean.T, (2, 1)), float(log_evidence[0]), 1.0)
        answers = list(self._by_draw(findings, nodes, self._draws))
        average = self._average(findings, nodes, self._draws, answers, of_means)
        if not self._is_independent:
            log_evidence, mean = average.or_else(of_means)
        is_sound, ends = average.is_sound[:, 0], np.empty((2, len(mean)))
        if is_sound.any():
            log_weights, found = map(np.hstack, zip(*answers, strict=True))
            weights = np.exp(log_weights - log_weights.max())
            ends[:] = np.quantile(found, quantiles, axis=1, weights=weights, method="inverted_cdf")
        if not is_sound.all():
            found = np.hstack([own for _, own in self._by_draw(findings, nodes, self._updated(findings))])
            ends[:, ~is_sound] = np.quantile(found[~is_sound], quantiles, axis=1, method="inverted_cdf")
        effective = average.effective_draws[0] if is_sound.any() else len(answers)
        return Summary(mean[:, 0], _holding(mean[:, 0], ends), float(log_evidence[0]), float(effective))

    def _average(
        self,
        findings: Findings,
        nodes: Sequence[int] | None,
        draws: np.ndarray,
        answers: Iterable[Answers],
        of_means: Answers,
    ) -> Average:
        """Even weights are not enough: under a small prior, no draw may reach the tail that holds an
        entry's mean. The draws' own mean tables then miss the answer of the known means, which shows it.
        """
        log_total, log_squares = np.full((2, len(findings.rows)), -np.inf)
        mean = np.zeros_like(of_means[1])
        for log_weights, found in answers:
            log_total = np.logaddexp(log_total, log_weights)
            log_squares = np.logaddexp(log_squares, 2 * log_weights)
            mean += np.exp(log_weights - np.nan_to_num(log_total)) * (found - mean)
        effective = np.exp(2 * log_total - np.nan_to_num(log_squares))
        [(log_check, check)] = self._by_draw(findings, nodes, draws.mean(axis=0, dtype=float)[None])
        is_row_sound = effective >= min(ENOUGH_DRAWS, len(draws) / 2)
        is_row_sound &= np.abs(log_check - of_means[0]) <= MOST_LOG_ERROR
        sizes = self.net.families.axes.sizes[slice(None) if nodes is None else list(nodes)]
        errors = np.maximum.reduceat(np.abs(check - of_means[1]), starts(sizes)[:-1])
        allowed = max(MOST_ERROR, WIDEST_SPREAD / np.sqrt(len(draws)))
        is_sound = np.repeat(is_row_sound & (errors <= allowed), sizes, axis=0)
        return Average(log_total - np.log(len(draws)), mean, effective, is_row_sound, is_sound)

    def _by_draw(
        self, findings: Findings, nodes: Sequence[int] | None, draws: np.ndarray
    ) -> Iterator[Answers]:
        net, rows = self.net, self.net.families.row_starts
        batch = net.batch(findings, nodes)
        work = len(draws) * batch.entries * len(batch.rows)
        for draw in paced(range(len(draws)), work, "The prediction", "Pass fewer rows, or fewer draws."):
            values = draws[draw].astype(float)
            values /= np.repeat(np.add.reduceat(values, rows[:-1]), np.diff(rows))
            log_weights, found = batch.tree.marginals(net.tables(findings, Tables(values)), batch, nodes)
            yield log_weights, np.where(log_weights > -np.inf, found, 0)

    def _updated(self, findings: Findings) -> np.ndarray:
        """Draws given one more row, with no weights. They are exact if the tables' rows are Dirichlets.

        The new row is completed by the network of means. One more count in a Dirichlet of total
        concentration A then moves a share Beta(1, A) of a draw to the entry that was counted.
        """
        net, draws, rng = self.net, self._draws.copy(), np.random.default_rng(0)
        rows, each = findings.rows.repeat(len(draws), axis=0), np.arange(len(draws))
        rows = net.batch(findings, ()).tree.draw(net.tables(findings), rows, rng)[1]
        for node in sorted(net.families.ancestry(findings.informed)):
            *parents, states = rows[:, net.families.members[node]].T
            begin, end = net.families.axes.table_start[node : node + 2]
            tables = draws[:, begin:end].reshape(-1, *net.families.shapes[node], copy=False)
            totals = net.families.table(self._concentrations, node).sum(axis=-1)
            share = rng.beta(1, totals[*parents], len(draws))
            tables[each, *parents] *= 1 - share[:, None]
            tables[each, *parents, states] += share
        return draws

    @cached_property
    def _concentrations(self) -> np.ndarray:
        """The priors plus the expected counts, or plus those of whole families if that is too costly."""
        training = self._training
        if not training.has_closed_form:
            with suppress(TooLarge):
                batch = self.net.batch(training.findings, None)
                counts = batch.tree.expected_counts(self.net.own_tables, batch)[1]
                return counts + np.concatenate([training.priors[node].ravel() for node in self._sites])
        return np.concatenate([own.ravel() for own in training.concentrations().values()])

    def _draws_of(self, node: str) -> np.ndarray:
        if self._is_point:
            return self.means[node].reshape(1, -1)
        return self._chosen.of_site(self._sites[node]).reshape(-1, self.means[node].size)

    @cached_property
    def _draws(self) -> np.ndarray:
        """Draws by the entries of all tables."""
        return np.hstack([self._draws_of(node) for node in self._sites])

    def _spaced(self, most: int) -> np.ndarray:
        return self._draws[np.linspace(0, len(self._draws) - 1, min(most, len(self._draws))).astype(int)]


def _holding(mean: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The mean of a very skewed posterior lies beyond its quantiles, so an interval is stretched to it."""
    return np.array([np.minimum(ends[0], mean), np.maximum(ends[1], mean)])
