"""The topics that recur across a fit's chains, as a fit of their own."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from inference.results import Recurring, across_modes, evenly, labelled, recurring_labels
from inference.running import Method
from inference.structure import UnsupportedProgram
from ppl_models.subclasses import MissingCode
from ppl_models.topics.fit import TopicFit
from ppl_models.topics.naming import NAMES

GROUP = "consensus"
USUAL_ALPHA, MOST_DRAWS = 0.1, 200
ROLES = "absent", "whole", "split", "merged"


def admixture(ppl: Any, doc: Any, word: Any, n_docs: int, n_words: int, alpha: Any) -> None:
    """What a consensus predicts by. Its topics are given, so their prior plays no part."""
    dist = ppl.distributions
    with ppl.plate("topic", len(alpha)):
        topic_words = ppl.sample("topic_words", dist.Dirichlet(np.ones(n_words)))
    with ppl.plate("doc", n_docs):
        doc_topics = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(doc_topics[doc]))
        ppl.sample("w", dist.Categorical(topic_words[z]), obs=word)


class ConsensusFit(TopicFit):
    """Each topic is the mean of its versions in the chains that have it. A last one pools all that is left.

    Its draws vary as much as those versions do, so its intervals allow for the modes.
    """

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """With each topic's `support`: the share of the chains that have it, whole or split."""
        summary = super().summary(n_words)
        summary.insert(0, "support", np.isin(self._group["role"], (1, 2)).mean(axis=1))
        return summary

    def sources(self) -> pd.DataFrame:
        """The recurring topics by the chains: each chain's own number for it, or how it differs there."""
        rows = [
            [
                {"whole": f"{first}", "split": f"split: {first} + {second}"}.get(ROLES[role], ROLES[role])
                for role, (first, second) in zip(roles, parts, strict=True)
            ]
            for roles, parts in zip(self._group["role"].values, self._group["parts"].values, strict=True)
            if roles.any()
        ]
        return pd.DataFrame(rows, self._labels[: len(rows)]).rename_axis(columns="chain")

    def consensus(self, seed: int | None = 0) -> "ConsensusFit":
        return self

    def refit(self, method: Method, **options: Any) -> Any:
        raise TypeError("A consensus has no chains of its own. Use the fit that it came from.")

    def caption(self) -> str:
        return f"consensus of {self._group.sizes['source']} chains, {super().caption()}"

    @property
    def _group(self) -> Any:
        return self.idata[GROUP]

    def _stability(self) -> np.ndarray:
        return self._group["likeness"].values


def consensus_of(fit: TopicFit, make_model: Callable[..., Any], rng: np.random.Generator) -> ConsensusFit:
    """`make_model` takes a program and its settings."""
    if fit.draws.shape[0] < 2:
        raise ValueError("A consensus needs several chains or restarts. Fit with chains=4 or more.")
    chains, corpus = [fit.chain(number) for number in range(fit.draws.shape[0])], fit.corpus
    shares = np.array([each.doc_topics.to_numpy().T for each in chains])
    sizes, topics = shares @ corpus.lengths + 1e-12, np.array([each.topics_of() for each in chains])
    found = recurring_labels(topics * sizes[..., None])
    if not found:
        raise ValueError("No topic recurs in most of the chains. Use fewer topics, or a longer warm-up.")
    found.sort(key=lambda each: -np.mean([sizes[c, list(own)].sum() for c, own in each.members.items()]))
    roles, parts = _roles(found, len(chains))
    left = {c: tuple(np.setdiff1d(range(sizes.shape[1]), parts[:, c])) for c in range(len(chains))}
    if any(left.values()):
        found.append(Recurring({c: own for c, own in left.items() if own}, (), np.nan))
        roles, parts = (
            np.pad(roles, [(0, 1), (0, 0)]),
            np.pad(parts, [(0, 1), (0, 0), (0, 0)], constant_values=-1),
        )

    columns, alpha = _pooled(found, chains, topics, shares, sizes, rng)
    diagnosis, n_recurring = fit.diagnose(), int(roles.any(axis=1).sum())
    held = corpus.lengths @ columns[1][0, :, :n_recurring].sum(axis=1) / corpus.n_tokens
    sentence = (
        f"{n_recurring} topics recur in most of the {len(chains)} chains, which have {sizes.shape[1]} each, "
        f"and hold {held:.0%} of the tokens. Of the chains themselves:"
    )
    sources = xr.Dataset(
        {
            "role": (("topic", "source"), roles),
            "parts": (("topic", "source", "part"), parts),
            "likeness": ("topic", [each.likeness for each in found]),
        },
        attrs={
            "problems": json.dumps(diagnosis.problems),
            "predictions": int(diagnosis.predictions_converged),
            "sentences": json.dumps([sentence, *diagnosis.sentences]),
        },
    )

    def group(lead: tuple[str, ...], words: np.ndarray, uses: np.ndarray) -> xr.Dataset:
        tables = {
            "topic_words": ((*lead, "topic", "word"), words),
            "doc_topics": ((*lead, "doc", "topic"), uses),
        }
        return labelled(tables, {"doc": corpus.ids, "word": corpus.vocabulary})

    groups = {
        "posterior_mean": group(("chain",), *columns[:2]),
        "posterior": group(("chain", "draw"), *columns[2:]),
    }
    tree = xr.DataTree.from_dict(
        groups | {"chains": xr.Dataset(coords={"chain": [0]}), "traces": None, GROUP: sources}
    )
    tree.attrs = fit.idata.attrs | {"best_chain": 0, "kind": GROUP, "problem": ""}
    tree.attrs[NAMES] = json.dumps(_names(fit, found[:n_recurring]))
    return ConsensusFit(make_model(admixture, alpha=alpha), corpus, tree)


def _names(fit: TopicFit, recurring: list[Recurring]) -> list[str | None]:
    """A user's names are for the best chain's topics, and a model's own hold in every chain.

    A topic keeps a name if its parts have just that one.
    """
    best, given, kept = int(fit.idata.attrs["best_chain"]), fit.topic_names, []
    of_model = set(getattr(fit.model, NAMES, None) or ())
    for each in recurring:
        found = {given[topic] for topic in each.members.get(best, ())}
        if not found:
            found = {given[topic] for own in each.members.values() for topic in own} & of_model
        found -= {None}
        kept.append(found.pop() if len(found) == 1 else None)
    return [name if kept.index(name) == place else None for place, name in enumerate(kept)]


def _pooled(
    found: list[Recurring],
    chains: list[TopicFit],
    topics: np.ndarray,
    shares: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[list[np.ndarray], list[float]]:
    """The means of the topics and of the shares, and then their draws; and each topic's concentration."""
    drawn = [_draws_of(each, min(each.draws.shape[1], MOST_DRAWS)) for each in chains]
    concentrations, alpha, columns = [_concentrations(each) for each in chains], [], []
    for each in found:
        members = {chain: list(own) for chain, own in each.members.items()}
        weights = {chain: sizes[chain, own] / sizes[chain, own].sum() for chain, own in members.items()}
        words = np.array([weights[chain] @ topics[chain, own] for chain, own in members.items()])
        uses = np.array([shares[chain, own].sum(axis=0) for chain, own in members.items()])
        alpha.append(float(np.mean([concentrations[chain][own].sum() for chain, own in members.items()])))
        first, own = next(iter(members.items()))
        within = weights[first] @ drawn[first][0][:, own], drawn[first][1][..., own].sum(axis=-1)
        means = words.mean(axis=0), uses.mean(axis=0)
        spread = map(across_modes, within, (words, uses), means, (rng, rng))
        columns.append((*means, *(spread if len(within[0]) > 1 else (mean[None] for mean in means))))
    # Topics go before the words, and after the documents.
    tables = (
        np.stack(x, axis, dtype=np.float32)
        for x, axis in zip(zip(*columns, strict=True), (-2, -1) * 2, strict=True)
    )
    return [(each / each.sum(axis=-1, keepdims=True))[None] for each in tables], alpha


def _roles(found: list[Recurring], n_chains: int) -> tuple[np.ndarray, np.ndarray]:
    """Topics by chains: a place in `ROLES`, and up to two of the chain's own topics, with -1 for none."""
    roles, parts = np.zeros((len(found), n_chains), np.int8), np.full((len(found), n_chains, 2), -1)
    for topic, (members, merged_in, _) in enumerate(found):
        roles[topic, list(merged_in)] = ROLES.index("merged")
        for chain, own in members.items():
            roles[topic, chain], parts[topic, chain, : len(own)] = len(own), sorted(own)
    return roles, parts


def _draws_of(chain: TopicFit, n_draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the topics, and of the shares. Shares that are not stored as a table stay at their mean."""
    topics, shares = chain.topic_draws(), chain.doc_topics.to_numpy()[None]
    stored = chain.idata["posterior"].dataset.get("doc_topics")
    if stored is not None and stored.shape[2:] == (len(chain.corpus), len(chain._merging)):
        shares = chain._added_up(stored.values[0])
    return tuple(x if len(x) == n_draws else x[evenly(len(x), n_draws)] for x in (topics, shares))  # type: ignore[return-value]


def _concentrations(chain: TopicFit) -> np.ndarray:
    """Each topic's, for a new document's shares."""
    with suppress(UnsupportedProgram, MissingCode):
        if (priors := chain.share_priors()) is not None:
            return np.maximum(priors.mean(axis=0), 1e-6)
    return np.full(len(chain.topics_of()), USUAL_ALPHA)
