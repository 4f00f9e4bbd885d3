import subprocess
import sys

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import ppl_models as zoo
from ppl_models.adapters import NaiveBayesClassifier, TopicTransformer
from tests.ppl_models.classify.helpers import documents, mixed_table

QUICK = zoo.Gibbs(20, 2, 1)


@pytest.mark.parametrize(
    "estimator",
    [NaiveBayesClassifier(), NaiveBayesClassifier("multinomial"), TopicTransformer(2, method=QUICK)],
)
def test_scikit_learns_checks_pass(estimator):
    results = check_estimator(estimator, on_skip=None, on_fail=None)
    assert len(results) > 40
    assert not {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}


def test_topic_shares_feed_a_search():
    corpus, y = documents(60, length=60)
    pipeline = make_pipeline(TopicTransformer(method=QUICK, random_state=0), SVC())
    search = GridSearchCV(pipeline, {"topictransformer__n_topics": [1, 3]}, cv=2).fit(corpus.counts, y)
    assert search.best_params_ == {"topictransformer__n_topics": 3}
    assert search.best_score_ > 0.9


def test_the_classifier_takes_a_mixed_table():
    table, y = mixed_table(60)
    search = GridSearchCV(NaiveBayesClassifier(), {"value_prior": [2.0]}, cv=2).fit(table, y)
    expected = zoo.NaiveBayes(value_prior=2.0).fit(table, y).predict_proba(table)
    np.testing.assert_allclose(search.predict_proba(table), expected)


def test_only_the_adapters_need_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; import ppl_models as z; print(z.NaiveBayes())"
    code += "; import ppl_models.adapters"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "NaiveBayes(" in done.stdout
    assert 'pip install ".[sklearn]"' in done.stderr
