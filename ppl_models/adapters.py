"""Estimators for scikit-learn's pipelines and searches. Only this module imports scikit-learn."""

from collections.abc import Collection, Hashable, Mapping, Sequence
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
from ppl_models.corpus.tokenizers import Phrases, Splitter
from ppl_models.topics.lda import LDA
from ppl_models.topics.model import TopicModel
from ppl_models.topics.supervised import SupervisedLDA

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

_FOR_TEXTS = {"text": None, "tokenizer": None, "stop_words": None, "phrases": False}
_PRUNING = {"min_df": 1, "max_df": 1.0, "max_words": None}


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
    """Word counts or texts to topic shares, by `LDA` or another `model`. `fit_` is the fit itself.

    Training documents are folded in like new ones, so that the next step sees alike features for both.
    In a DataFrame with a column of texts, the other columns are the metadata that a model may read.

    Args:
        n_topics, alpha, eta: `LDA`'s. `None` leaves its default.
        model: A topic model to use in place of those, such as `HDP()`.
        method: A name or options, as for `fit`. By default SVI, or EM for pLSA.
        text, tokenizer, stop_words, phrases, min_df, max_df, max_words: For texts, as in `Corpus.from_texts`.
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
        text: Hashable = None,
        tokenizer: Splitter | None = None,
        stop_words: Collection[str] | None = None,
        phrases: Phrases = False,
        min_df: float = 1,
        max_df: float = 1.0,
        max_words: int | None = None,
    ) -> None:
        self.n_topics, self.alpha, self.eta, self.model = n_topics, alpha, eta, model
        self.method, self.chains, self.random_state = method, chains, random_state
        self.text, self.tokenizer, self.stop_words, self.phrases = text, tokenizer, stop_words, phrases
        self.min_df, self.max_df, self.max_words = min_df, max_df, max_words

    def fit(self, X: Matrix, y: ArrayLike | None = None) -> Self:
        """Infer the topics. `y` is the response of `SupervisedLDA`, and other models ignore it."""
        priors = {name: value for name in ("alpha", "eta") if (value := getattr(self, name)) is not None}
        if self.model is not None and priors:
            raise ValueError(
                f"{' and '.join(priors)} would be ignored beside `model`. Give the model its priors."
            )
        model = LDA(self.n_topics, **priors) if self.model is None else self.model
        corpus, seed = self._training(X), _seed(self.random_state)
        if isinstance(model, SupervisedLDA) and y is not None:
            corpus = corpus.with_metadata({model.response: _response(y, len(corpus))})
        method = self.method or (SVI(draws=1) if isinstance(model.default_method, Gibbs) else None)
        self.fit_ = model.fit(corpus, method, chains=self.chains, seed=seed, progress=False)
        self.components_ = self.fit_.topics.to_numpy()
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Matrix) -> np.ndarray:
        """Documents by topics. Rows sum to one."""
        check_is_fitted(self)
        return self.fit_.transform(self._new(X)).to_numpy(float, copy=True)

    def score(self, X: Matrix, y: ArrayLike | None = None) -> float:
        """The mean log probability of held-out tokens, which is minus the log of `fit_.perplexity`.

        Higher is better. Unknown words are not scored, so compare only settings that keep the same words.
        """
        check_is_fitted(self)
        return -float(np.log(self.fit_.perplexity(self._new(X))))

    def _training(self, X: Any) -> Corpus:
        usual = _FOR_TEXTS | _PRUNING
        options = {name: getattr(self, name) for name in usual}
        if (texts := _texts(self, X, reset=True)) is not None:
            return Corpus.from_texts(texts, **options)
        for name, value in options.items():
            if not (np.isscalar(value) or value is None) or value != usual[name]:
                raise ValueError(f"{name} is for texts, and X holds counts.")
        return _corpus(self, X, reset=True)

    def _new(self, X: Any) -> Corpus:
        training = self.fit_.corpus
        if training.tokenizer is None:
            return _corpus(self, X, reset=False)
        if (texts := _texts(self, X, reset=False)) is None:
            raise ValueError(f"{type(self).__name__} was fitted to texts, and X holds none.")
        return training.like(texts)

    def __sklearn_tags__(self) -> Any:
        return _takes_counts(super().__sklearn_tags__())


def _corpus(estimator: Any, X: Any, reset: bool) -> Corpus:
    counts = validate_data(estimator, X, reset=reset, accept_sparse="csr")
    check_non_negative(counts, type(estimator).__name__)
    return Corpus.from_counts(counts)


def _texts(estimator: Any, X: Any, reset: bool) -> pd.DataFrame | list[Any] | None:
    """X, if it is texts or a table with some. Its index is dropped, as resampling repeats labels."""
    if isinstance(X, pd.DataFrame):
        if not any(_has_strings(column) for _, column in X.select_dtypes(exclude="number").items()):
            return None
        return validate_data(estimator, X, reset=reset, skip_check_array=True).reset_index(drop=True)
    is_flat = isinstance(X, list | tuple) or (isinstance(X, np.ndarray | pd.Series) and X.ndim == 1)
    if not (is_flat and _has_strings(X)):
        return None
    if reset:
        for name in ("n_features_in_", "feature_names_in_"):
            vars(estimator).pop(name, None)
    return list(X)


def _has_strings(values: Any) -> bool:
    return any(isinstance(value, str) for value in values)


def _response(y: ArrayLike, n_docs: int) -> Any:
    """A Series keeps its dtype, and so the order of its categories."""
    values = y.array if isinstance(y, pd.Series) else column_or_1d(y, warn=True)
    if len(values) != n_docs:
        raise ValueError(f"y has {len(values):,} values for {n_docs:,} documents.")
    return values


def _takes_counts(tags: Any) -> Any:
    # `categorical` is how scikit-learn says that only whole numbers will do.
    tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.categorical = True
    return tags


def _seed(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))
