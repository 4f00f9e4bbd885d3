"""Estimators for scikit-learn's pipelines and searches. Only this module imports scikit-learn."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from inference.backends import SVI, Gibbs
from inference.base import require_choice
from inference.running import Method
from ppl_models.classify.naive_bayes import NaiveBayes
from ppl_models.classify.priors import GaussianPrior
from ppl_models.classify.rules import RULES
from ppl_models.corpus import Corpus
from ppl_models.topics.lda import LDA
from ppl_models.topics.model import TopicModel

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
    from sklearn.utils import assert_all_finite, check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, check_non_negative, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        'The adapters need scikit-learn. In the project\'s folder, run: pip install ".[sklearn]"'
    ) from error

type Matrix = ArrayLike | pd.DataFrame | sparse.sparray | sparse.spmatrix
type Seed = int | np.random.RandomState | None


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):
    """`NaiveBayes` as a scikit-learn classifier. `fit_` is the fit itself.

    Args:
        features: "table" takes the columns of a DataFrame or an array by their values, unless `kinds` says
            otherwise. "multinomial" and "bernoulli" take word counts, sparse or dense.
        kinds, class_prior, value_prior, word_prior, gaussian_prior, class_weights, skip_redundant: As for
            `NaiveBayes`.
        rule: "bayes", "map" or "gibbs".
    """

    def __init__(
        self,
        features: str = "table",
        *,
        kinds: Mapping[Hashable, str] | None = None,
        class_prior: float = NaiveBayes.class_prior,
        value_prior: float = NaiveBayes.value_prior,
        word_prior: float = NaiveBayes.word_prior,
        gaussian_prior: GaussianPrior | Mapping[Hashable, GaussianPrior] | None = None,
        class_weights: Mapping[Hashable, float] | Sequence[float] | None = None,
        skip_redundant: bool = NaiveBayes.skip_redundant,
        rule: str = "bayes",
        random_state: Seed = None,
    ) -> None:
        self.features, self.kinds, self.rule, self.random_state = features, kinds, rule, random_state
        self.class_prior, self.value_prior, self.word_prior = class_prior, value_prior, word_prior
        self.gaussian_prior, self.class_weights = gaussian_prior, class_weights
        self.skip_redundant = skip_redundant

    def fit(self, X: Matrix, y: ArrayLike) -> Self:
        """Learn the tables from rows that all have labels."""
        require_choice("features", self.features, ("table", "multinomial", "bernoulli"))
        require_choice("rule", self.rule, RULES)
        rows = self._rows(X, reset=True)
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        assert_all_finite(y := column_or_1d(y, warn=True), input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        text: Any = "multinomial" if self.features == "table" else self.features
        priors = self.class_prior, self.value_prior, self.word_prior, self.gaussian_prior, self.class_weights
        model = NaiveBayes(None, self.kinds or {}, text, *priors, self.skip_redundant)
        self.fit_ = model.fit(rows, pd.Categorical.from_codes(codes, pd.Index(self.classes_.tolist())))
        self._columns = getattr(rows, "columns", None)
        self.seed_ = _seed(self.random_state)
        return self

    def predict_proba(self, X: Matrix) -> np.ndarray:
        """Rows by `classes_`, under `rule`."""
        check_is_fitted(self)
        return self.fit_.predict_proba(self._rows(X, reset=False), self.rule, self.seed_).to_numpy(copy=True)

    def predict(self, X: Matrix) -> np.ndarray:
        """Each row's most probable class under `rule`."""
        check_is_fitted(self)
        best = self.fit_.predict(self._rows(X, reset=False), self.rule, self.seed_)
        return self.classes_[self.fit_.classes.get_indexer(pd.Index(best))]

    def _rows(self, X: Any, reset: bool) -> pd.DataFrame | Corpus:
        if self.features != "table":
            return _corpus(self, X, reset)
        if isinstance(X, pd.DataFrame):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        values = validate_data(self, X, reset=reset, ensure_all_finite="allow-nan")
        return pd.DataFrame(values, columns=None if reset else self._columns)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.features == "table":
            tags.input_tags.allow_nan = True
            return tags
        # scikit-learn's checks score it on blobs, which are no counts.
        tags.classifier_tags.poor_score = True
        return _takes_counts(tags)


class TopicTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Word counts to topic shares, by `LDA` or another `model`. `fit_` is the fit itself.

    Training documents are folded in like new ones, so that the next step sees alike features for both.

    Args:
        n_topics, alpha, eta: `LDA`'s. `None` leaves its default.
        model: A topic model to use in place of those, such as `HDP()`.
        method: A name or options, as for `fit`. By default SVI, or EM for pLSA.
    """

    def __init__(
        self,
        n_topics: int = 10,
        *,
        alpha: float | Sequence[float] | Literal["learn"] | None = None,
        eta: float | Sequence[float] | Literal["learn"] | None = None,
        model: TopicModel | None = None,
        method: str | Method | None = None,
        chains: int = 1,
        random_state: Seed = None,
    ) -> None:
        self.n_topics, self.alpha, self.eta, self.model = n_topics, alpha, eta, model
        self.method, self.chains, self.random_state = method, chains, random_state

    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Infer the topics from documents by words. `y` is ignored."""
        priors = {name: value for name in ("alpha", "eta") if (value := getattr(self, name)) is not None}
        if self.model is not None and priors:
            raise ValueError(
                f"{' and '.join(priors)} would be ignored beside `model`. Give the model its priors."
            )
        model = LDA(self.n_topics, **priors) if self.model is None else self.model
        corpus, seed = _corpus(self, X, reset=True), _seed(self.random_state)
        method = self.method or (SVI(draws=1) if isinstance(model.default_method, Gibbs) else None)
        self.fit_ = model.fit(corpus, method, chains=self.chains, seed=seed, progress=False)
        self.components_ = self.fit_.topics.to_numpy()
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Matrix) -> np.ndarray:
        """Documents by topics. Rows sum to one."""
        check_is_fitted(self)
        return self.fit_.transform(_corpus(self, X, reset=False)).to_numpy(float, copy=True)

    def __sklearn_tags__(self) -> Any:
        return _takes_counts(super().__sklearn_tags__())


def _corpus(estimator: Any, X: Any, reset: bool) -> Corpus:
    counts = validate_data(estimator, X, reset=reset, accept_sparse="csr")
    check_non_negative(counts, type(estimator).__name__)
    return Corpus.from_counts(counts)


def _takes_counts(tags: Any) -> Any:
    # `categorical` is how scikit-learn says that only whole numbers will do.
    tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.categorical = True
    return tags


def _seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
