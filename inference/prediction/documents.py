"""What a token program says of documents: those that it was fitted to, and new ones given the globals."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpyro import distributions as dist
from scipy import special

from inference.base.checks import require_room
from inference.prediction.conditional import Conditional
from inference.prediction.folding import fold_in
from inference.prediction.importance import N_PARTICLES, ImportanceSampler
from inference.prediction.left_to_right import document_log_likelihood
from inference.prediction.local import Local
from inference.prediction.logistic_shares import sample_shares
from inference.prediction.mixing import Cluster, Counts, Mixing
from inference.prediction.token_program import STAND_INS, TokenProgram
from inference.prediction.token_rows import Choice
from inference.prediction.units import Units
from inference.structure.families import DIRICHLET
from inference.structure.graph import Arrays, UnsupportedProgram
from inference.summing.logistic_normal import LogisticNormal

FILTER_PARTICLES = 100
MOST_WEIGHED_TOPICS = 3


@dataclass(frozen=True, eq=False)
class Documents:
    """A program read on some documents, and their counts. `values` are one value of each fitted unknown.

    Attributes:
        local: The continuous unknowns that are the documents' own, each with its axis of documents.
        with_background: If not, the topics leave out any background words, as they are shown.
        draws: If there are any, the topics are their mean over these. That of a softmax is not at the mean.
    """

    program: TokenProgram
    counts: Counts
    local: dict[str, int]
    with_background: bool = True
    draws: Sequence[Arrays] = ()

    def given(self, values: Arrays, scored: bool = False) -> Mixing:
        """With values of all the continuous unknowns, the documents' own included."""

        def within(choice: Choice, cluster: Cluster, is_weighed: bool) -> tuple[np.ndarray, Any]:
            shares = self._mixed(values, choice, lambda whole: self._shares(values, whole))
            return self._seen(replace(cluster, shares=shares), is_weighed)

        return self._over_clusters(values, within, scored)

    def inferred(
        self,
        values: Arrays,
        rng: np.random.Generator,
        particles: int = 0,
        prior_weight: float = 1.0,
        power: float = 1.0,
    ) -> Mixing:
        """As new documents, whose own unknowns are inferred from their words with the globals fixed.

        With `particles`, those are also integrated out for the log likelihood. Dirichlet shares are folded in
        under `prior_weight` times their prior, and tempered by `power`.
        """
        if self.needs_sampling:
            return (None if particles else self._by_gibbs(values, rng)) or self._by_importance(values, rng)

        def within(choice: Choice, cluster: Cluster, is_weighed: bool) -> tuple[np.ndarray, Any]:
            if not self.has_dirichlet_shares:
                shares = self._mixed(
                    values, choice, lambda whole: self._with_new_rows(values, whole, cluster)
                )
                return self._seen(replace(cluster, shares=shares), is_weighed)
            prior = self.prior(values, choice)
            shares = self._folded(
                cluster, slice(None), prior if prior_weight == 1 else prior_weight * prior, power
            )
            if self.program.is_mixture or not is_weighed:
                return self._seen(replace(cluster, shares=shares), is_weighed)
            count = particles or FILTER_PARTICLES
            return shares, cluster.by_group(
                partial(document_log_likelihood, particles=count, rng=rng), self.counts, prior
            )

        return self._over_clusters(values, within, bool(particles))

    @property
    def has_dirichlet_shares(self) -> bool:
        """Whether all that a document has of its own is a row of the Dirichlet that its topics come from."""
        program, table = self.program, self.program.dirichlet
        if table is None or program.choices:
            return False
        return not self.local if program.document else [*self.local] == [table.name] and len(table.shape) == 1

    @property
    def needs_sampling(self) -> bool:
        return bool(self.local or self.program.document) and not self.has_dirichlet_shares

    def has_private_row(self) -> bool:
        """Whether some row of a shared table of shares serves one document alone, as a lone author's does."""
        program, n_docs = self.program, self.program.n_docs
        if not (program.topic and program.dirichlet) or program.cluster or program.is_mixture:
            return False
        pairs = []
        for choice in self._choices({}):
            is_used = np.ones(n_docs, bool)
            for each in (each for each in program.choices if not each.site.inputs):
                is_used &= each.at({}, choice)[:, choice[each.name]] > 0
            pairs.append(np.stack([program.topic.rows(choice), np.arange(n_docs)])[:, is_used])
        return 1 in np.bincount(np.unique(np.hstack(pairs), axis=1)[0])

    def prior(self, values: Arrays, choice: Choice) -> np.ndarray:
        """Documents by topics: the concentrations of such shares."""
        program = self.program
        assert program.topic
        assert program.dirichlet
        prior = program.concentration(program.dirichlet.name, values, choice)
        if not program.document:
            return prior if program.topic.is_by_document else prior[program.topic.rows(choice)]
        # If each topic's weight has the total concentration of its documents, both split one Dirichlet.
        table = program.document.table
        by_topic = (
            table
            and table.distribution is dist.Dirichlet
            and program.concentration(table.name, values, choice)
        )
        if (
            not isinstance(by_topic, np.ndarray)
            or len(prior) > 1
            or not np.allclose(by_topic.sum(axis=1), prior)
        ):
            raise UnsupportedProgram(
                program.document.name, "its priors imply none for a new document's shares"
            )
        return by_topic.T

    def _shares(self, values: Arrays, choice: Choice) -> np.ndarray:
        program = self.program
        if not program.topic:
            return np.ones((program.n_docs, 1))
        shares = program.topic.at(values, choice)
        if not program.document:
            return shares
        joint = (
            shares * program.document.by_value(values, choice, program.topic.name, program.n_topics)[0][0].T
        )
        return joint / joint.sum(axis=1, keepdims=True)

    def _folded(self, cluster: Cluster, docs: Any, prior: np.ndarray, power: float = 1.0) -> np.ndarray:
        if self.program.is_mixture:  # One draw from the shares is a draw from their mean.
            return prior / prior.sum(axis=1, keepdims=True)
        counts = self.counts if isinstance(docs, slice) else self.counts[docs]
        return replace(cluster, group=cluster.group[docs]).by_group(
            partial(fold_in, power=power), counts, prior
        )

    def _with_new_rows(self, values: Arrays, choice: Choice, cluster: Cluster) -> np.ndarray:
        """Shared rows, as authors' are. One that the fit lacks is folded in from the document at hand."""
        topic, table = self.program.topic, self.program.dirichlet
        if (
            not topic
            or not table
            or len(table.shape) != 1
            or table.shape[0] * topic.n_values <= values[table.name].size
        ):
            return self._shares(values, choice)
        fitted, rows = values[table.name].reshape(-1, topic.n_values), topic.rows(choice)
        shares, new = fitted[rows.clip(max=len(fitted) - 1)], np.flatnonzero(rows >= len(fitted))
        if len(new):
            shares[new] = self._folded(cluster, new, self.prior(values, choice)[new])
        return shares

    def _choices(self, choice: Choice) -> Iterator[Choice]:
        names = [each.name for each in self.program.choices]
        for joint in product(*(range(each.n_values) for each in self.program.choices)):
            yield {**choice, **dict(zip(names, joint, strict=True))}

    def _mixed(self, values: Arrays, choice: Choice, shares_at: Callable[[Choice], np.ndarray]) -> np.ndarray:
        """The shares, with the choices that lead to the topic summed out."""
        choices, total = self.program.choices, np.zeros(1)
        if not choices:
            return shares_at(choice)
        for whole in self._choices(choice):
            weight = math.prod(each.at(values, whole)[:, whole[each.name], None] for each in choices)
            total = total + weight * shares_at(whole)
        return total

    def _seen(self, cluster: Cluster, is_weighed: bool) -> tuple[np.ndarray, Any]:
        """The shares once the words are seen, which moves only a mixture's, and the words' log likelihood."""
        counts = self.counts
        with np.errstate(divide="ignore"):
            if self.program.is_mixture:
                joint = cluster.by_group(_mixture_log_joint, counts, cluster.shares)
                return special.softmax(joint, axis=1), special.logsumexp(
                    joint, axis=1
                ) if is_weighed else None
            if not is_weighed:
                return cluster.shares, None
            logs = counts.data * np.log(cluster.probabilities(counts))
        return cluster.shares, np.bincount(counts.tocoo().coords[0], logs, counts.shape[0])

    def _cluster(self, values: Arrays, choice: Choice) -> Cluster:
        """With no shares yet."""
        first, *others = self.draws or [values]
        topics, group = self.program.topics(first, choice, self.with_background)
        if others:
            rest = (self.program.topics(each, choice, self.with_background)[0] for each in others)
            topics = sum(rest, topics) / len(self.draws)
        return Cluster(np.empty(0), topics, group, np.ones(self.program.n_docs))

    def _over_clusters(
        self, values: Arrays, within: Callable[..., tuple[np.ndarray, Any]], scored: bool
    ) -> Mixing:
        program, top = self.program, self.program.cluster
        clusters, logs = [], []
        for choice in [{top.name: value} for value in range(top.n_values)] if top else [{}]:
            cluster = self._cluster(values, choice)
            shares, log_likelihood = within(choice, cluster, scored or bool(top))
            clusters.append(replace(cluster, shares=shares))
            logs.append(log_likelihood)
        if not top:
            return Mixing(clusters, program.is_mixture, logs[0])
        with np.errstate(divide="ignore"):
            joint = np.log(top.at(values, {}).T) + logs
        weighed = [
            replace(each, weight=p) for each, p in zip(clusters, special.softmax(joint, axis=0), strict=True)
        ]
        return Mixing(weighed, False, special.logsumexp(joint, axis=0))

    def _by_gibbs(self, values: Arrays, rng: np.random.Generator) -> Mixing | None:
        """For logistic-normal shares of so many topics that importance weights would be too uneven."""
        program = self.program
        if not program.topic or program.is_mixture or program.cluster or program.choices or program.document:
            return None
        if len(self.local) > 1 or program.n_topics <= MOST_WEIGHED_TOPICS:
            return None
        graph = program.problem.factors
        shape = LogisticNormal.find(graph, *self.local)
        if not shape or shape.factor.sites != (program.topic.name,):
            return None
        doc = shape.factor.origin[:, 1] // STAND_INS
        if np.any(shape.unit[shape.factor.key] != doc):
            return None
        loc, precision = shape.prior(program.shaped(values, {}, graph.gaussians[shape.site].reads), np)
        cluster = self._cluster(values, {})
        sample = partial(sample_shares, precision=precision, shape=shape, rng=rng)
        shares = cluster.by_group(sample, self.counts, np.broadcast_to(loc, (program.n_docs, loc.shape[1])))
        return Mixing([replace(cluster, shares=shares)])

    def _by_importance(self, values: Arrays, rng: np.random.Generator) -> Mixing:
        """The general route, for shares that are any function of the documents' own unknowns."""
        program, hidden = self.program, {each.name for each in self.program.draws}
        if program.document:
            raise UnsupportedProgram(program.document.name, "it implies no prior for a new document's shares")
        for name in self.local:
            if name in program.word.site.inputs or program.sites[name].inputs & hidden:
                raise UnsupportedProgram(name, "it is a document's own, and bears on more than its shares")
        density = program.problem.density
        size = sum(math.prod(density.sites[name].shape) for name in self.local)
        require_room(
            "Particles times the documents' unknowns", N_PARTICLES, size, advice="Take a part at a time."
        )
        # What the words do not depend on may have any value.
        some = density.random_values(0)
        values = some | {site.name: values[site.name] for site in program.above if site.name not in hidden}
        local = Local("doc", program.n_docs, self.local)
        found = ImportanceSampler(local, density, _ByDocument(self), [values], rng).answers()
        mixing, joint = self.given(values | found.local), found.hidden["joint"]
        parts = zip(mixing.clusters, np.split(joint, len(mixing.clusters), axis=1), strict=True)
        return Mixing(
            [each.with_joint(part) for each, part in parts], mixing.is_mixture, found.log_predictive
        )


class _ByDocument(Conditional):
    """Its one hidden site is the cluster of a document, joint with the topic of a further token."""

    def __init__(self, documents: Documents) -> None:
        self._documents, self.units = documents, Units(())
        self.unit_of = {"joint": self.units.of("joint", (documents.program.n_docs,), {0: "doc"})}

    def log_likelihood(self, values: Arrays) -> np.ndarray:
        return np.asarray(self._documents.given(values, scored=True).log_likelihood)

    def probabilities(self, values: Arrays) -> tuple[np.ndarray, Arrays]:
        mixing = self._documents.given(values, scored=True)
        joint = np.hstack([each.weight[:, None] * each.shares for each in mixing.clusters])
        return np.asarray(mixing.log_likelihood), {"joint": joint}

    def draw(self, values: Arrays, rng: np.random.Generator) -> Arrays:
        joint = self.probabilities(values)[1]["joint"]
        return {"joint": DIRICHLET.draw_values(rng, joint, np.arange(len(joint)))}


def _mixture_log_joint(counts: Counts, topics: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.log(weights) + counts @ np.log(topics.T)
