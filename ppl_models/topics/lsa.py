"""Latent semantic analysis (Deerwester et al. 1990): not generative, and the baseline for pLSA."""

from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import xarray as xr
from scipy.sparse.linalg import svds

from inference.base import require_count, require_room
from ppl_models import storage
from ppl_models.corpus import Corpus
from ppl_models.corpus.storage import from_dataset, to_dataset
from ppl_models.display.markup import MOST_ROWS, Html, bar, card, line, listed, table
from ppl_models.display.style import counted
from ppl_models.fit import Result
from ppl_models.protocol.model import Estimator, saved_model
from ppl_models.topics.held_out import best_documents, known_words, one_query
from ppl_models.topics.model import require_tokens


@dataclass(frozen=True, eq=False, repr=False)
class LSAFit(Result):
    """The counts are about U S V'. Documents lie at U S."""

    corpus: Corpus
    singular_values: pd.Series
    components: pd.DataFrame
    """V': components by words."""

    def __repr__(self) -> str:
        return f"<LSA with {len(self.components)} components, fitted to {len(self.corpus):,} documents>"

    def _repr_html_(self) -> str:
        return str(_page(self))

    @property
    def model(self) -> "LSA":
        return LSA(len(self.components))

    @property
    def doc_vectors(self) -> pd.DataFrame:
        """U S: the training documents by components."""
        return self.transform(self.corpus)

    @property
    def topics(self) -> pd.DataFrame:
        return self.components

    @property
    def doc_topics(self) -> pd.DataFrame:
        return self.doc_vectors

    def summary(self, n_words: int = 8) -> pd.DataFrame:
        """Each component's singular value, and the words that weigh most in it either way."""
        strongest = (row.abs().nlargest(n_words).index for _, row in self.components.iterrows())
        return self.singular_values.to_frame().assign(words=[" ".join(map(str, each)) for each in strongest])

    def transform(self, documents: Any) -> pd.DataFrame:
        """New documents' places. Unknown words are left out, and counted in `attrs["unknown_tokens"]`."""
        known, n_unknown = known_words(self.corpus, documents)
        places = pd.DataFrame(known.counts @ self.components.to_numpy().T, known.ids, self.components.index)
        places.attrs["unknown_tokens"] = n_unknown
        return places

    def rank(self, query: Any, n: int = 10) -> pd.DataFrame:
        """The `n` documents nearest by cosine to a query, a text or a list of words, with their metadata."""
        place, places = (
            self.transform(one_query(self.corpus, query)).to_numpy()[0],
            self.doc_vectors.to_numpy(),
        )
        # What lies outside the components has only rounding for a direction.
        lengths = np.maximum(np.linalg.norm(places, axis=1), 1e-6) * max(float(np.linalg.norm(place)), 1e-6)
        return best_documents(self.corpus, places @ place / lengths, "cosine", n)

    def report_lines(self) -> list[str]:
        return [repr(self), repr(self.corpus)]

    def save(self, path: str | PathLike[str], *, draws: bool = True) -> None:
        """Write the decomposition and its corpus to one netCDF file, which `load` reads. It has no draws."""
        variables = {
            "singular_values": ("component", self.singular_values),
            "components": (("component", "word"), self.components),
        }
        groups = {"svd": xr.Dataset(variables), "corpus": to_dataset(self.corpus)}
        storage.save(xr.DataTree(xr.Dataset(attrs={"model": "LSA"})), groups, path)


@dataclass(frozen=True)
class LSA(Estimator):
    """The truncated singular value decomposition of the counts."""

    n_components: int

    data_kind: ClassVar = "documents"

    def __post_init__(self) -> None:
        require_count("n_components", self.n_components)

    def fit(self, corpus: Corpus) -> LSAFit:
        """Decompose the raw counts, with no weighting or centring."""
        require_tokens(corpus)
        counts, wanted = corpus.counts.astype(float), self.n_components
        require_count("n_components", wanted, most=min(counts.shape))
        require_room("Components times documents and words", wanted, sum(counts.shape), advice="Use fewer.")
        # ARPACK cannot give every singular value.
        _, values, rows = (
            svds(counts, wanted, rng=0)
            if wanted < min(counts.shape)
            else np.linalg.svd(counts.toarray(), False)
        )
        order = np.argsort(-values)
        signs = np.sign(np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1))
        return _labelled(corpus, values[order], (signs * rows)[order])

    @classmethod
    def restore(cls, tree: xr.DataTree, model: Self | None = None) -> LSAFit:
        """The fit in a tree that `save` wrote."""
        saved_model(cls, model, {"n_components": tree["svd"].sizes["component"]})
        corpus = from_dataset(tree["corpus"].to_dataset())
        svd = tree["svd"].to_dataset()
        return _labelled(corpus, svd["singular_values"].values, svd["components"].values)


def _labelled(corpus: Corpus, values: np.ndarray, rows: np.ndarray) -> LSAFit:
    numbers = pd.RangeIndex(len(values), name="component")
    return LSAFit(
        corpus,
        pd.Series(values, numbers, name="singular_value"),
        pd.DataFrame(rows, numbers, corpus.vocabulary),
    )


def _page(fit: LSAFit) -> Html:
    values, words = fit.singular_values.to_numpy(), fit.components.columns
    rows = fit.components.to_numpy()[:MOST_ROWS]

    def strongest(loadings: np.ndarray) -> str:
        top = np.argsort(-loadings, kind="stable")[:5]
        return listed(words[top[loadings[top] > 1e-9]], 18)

    explained = np.sum(values**2) / np.sum(fit.corpus.counts.data.astype(float) ** 2)
    columns = {
        "component": range(len(values)),
        "singular value": [bar(value / values[0], f"{value:,.1f}") for value in values[:MOST_ROWS]],
        "positive words": [strongest(row) for row in rows],
        "negative words": [strongest(-row) for row in rows],
    }
    return card(
        "LSA",
        f"with {counted(len(values), 'component')}, fitted to {counted(len(fit.corpus), 'document')}",
        line(f"They hold {explained:.1%} of the counts' sum of squares."),
        table(columns, noun="components"),
    )
