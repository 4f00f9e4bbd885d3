"""Write one small saved fit of each kind to tests/saved/format-N, for the present format N.

Run it once for a new format. Files of a released format are never written again.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import ppl_models as zoo
from ppl_models.storage import FORMAT_VERSION
from ppl_models.topics.lda import lda

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.saved.readings import readings
from tests.zoo import clusters

FOLDER = Path(__file__).parents[1] / "tests" / "saved" / f"format-{FORMAT_VERSION}"
TEXTS = [
    "Café prices rose, and tea prices fell",
    "",
    "The goal won the match",
    "Tea at the café after the match",
]
ABOUT = {
    "authors": [["a", "b"], ["a"], ["b"], ["b"]],
    "kind": pd.Categorical(["trade", None, "sport", "sport"]),
}
ROWS = {"sky": ["sun", "rain", None, "sun"], "showers": [0, 5, 4, 1], "heat": [24.5, 11.5, np.nan, 27.0]}
GIBBS, OPTIONS = zoo.Gibbs(20, 8, 1), {"chains": 2, "seed": 0, "progress": False}


def fits(scratch: Path) -> dict:
    corpus = zoo.Corpus.from_texts(TEXTS, stop_words="english", ids=list("wxyz"), metadata=ABOUT)
    table, sprinkler = pd.DataFrame(ROWS), zoo.datasets.sprinkler()
    gappy = sprinkler.sample(12, seed=0).mask(np.eye(12, 4, dtype=bool))
    days = table[["showers", "heat"]].set_axis(pd.date_range("2024-02-27", periods=4, name="day"))
    dated = corpus.with_metadata({"side": ["left", "right"] * 2, "year": [1990, 1991, 1995, 1995]})
    on_disk = zoo.DiskCorpus.from_parts([corpus], scratch / "corpus")
    return {
        "unigram": zoo.Unigram().fit(corpus, zoo.Exact(8), **OPTIONS),
        "mixture": zoo.MixtureOfUnigrams(2).fit(corpus, zoo.NUTS(30, 8), **OPTIONS),
        "plsa": zoo.PLSA(2).fit(corpus, **OPTIONS),
        "lda": zoo.LDA(2, alpha="learn").fit(corpus, GIBBS, **OPTIONS),
        "streamed-lda": zoo.LDA(2).fit(on_disk, zoo.SVI(draws=8), **OPTIONS),
        "hdp": zoo.HDP(4).fit(corpus, GIBBS, **OPTIONS),
        "author-topic": zoo.AuthorTopic(2).fit(corpus, zoo.SVI(draws=8), **OPTIONS),
        "regressed-lda": zoo.LDA(2, prevalence="side + year").fit(dated, GIBBS, **OPTIONS),
        "correlated": zoo.CorrelatedTopics(2, "year", "side").fit(dated, GIBBS, **OPTIONS),
        "dynamic": zoo.DynamicTopics(2, "year").fit(dated, zoo.SVI(draws=8), **OPTIONS),
        "supervised": zoo.SupervisedLDA(2, "side").fit(dated, GIBBS, **OPTIONS),
        "keywords": zoo.KeywordTopics(2, {"drinks": ["tea"]}).fit(dated, GIBBS, **OPTIONS),
        "lsa": zoo.LSA(2).fit(corpus),
        "naive-bayes-text": zoo.NaiveBayes().fit(corpus, ["trade", "trade", "sport", "sport"]),
        "naive-bayes-table": zoo.NaiveBayes().fit(table, ["yes", "no", None, "yes"], GIBBS, **OPTIONS),
        "gaussian-mixture": zoo.GaussianMixture(2).fit(table[["showers", "heat"]], method="em", **OPTIONS),
        "network": sprinkler.fit(gappy, GIBBS, **OPTIONS),
        "topic-program": zoo.TopicModel(lda, alpha=np.ones(2), eta=np.ones(len(corpus.vocabulary))).fit(
            corpus, GIBBS, **OPTIONS
        ),
        "hmm": zoo.HMM(2).fit({"x": ROWS["sky"] * 3, "y": ["rain"]}, GIBBS, **OPTIONS),
        "gaussian-hmm": zoo.HMM(2, "gaussian").fit(days, GIBBS, **OPTIONS),
        "program": zoo.Model(clusters).fit({"counts": ROWS["showers"]}, GIBBS, **OPTIONS),
    }


def main() -> None:
    FOLDER.mkdir()
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        made = fits(Path(scratch))
        made["streamed-lda"].corpus.summary["path"] = "corpus"
        for name, fit in made.items():
            fit.save(FOLDER / f"{name}.nc")
        expected = {name: readings(fit) for name, fit in made.items()}
    (FOLDER / "readings.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
