"""Every result can be saved, pickled and copied, owns its data, and then answers alike."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ppl_models as zoo
from inference.running import chains
from ppl_models.subclasses import MissingCode
from ppl_models.topics.lda import LDAFit, lda
from ppl_models.topics.model import TopicModel
from tests.zoo import METHODS, MODELS, TINY, needs_pyro

GIBBS = zoo.Gibbs(5, 8, 1)
QUICK = METHODS | {"Gibbs": GIBBS, "NUTS": zoo.NUTS(10, 8), "Exact": zoo.Exact(8)}
RUN = {"chains": 2, "seed": 0}
ROWS = pd.DataFrame({"x": np.random.default_rng(0).normal(size=12), "b": list("abc") * 4})
LABELS = ["p", "q"] * 6
SPRINKLER = zoo.datasets.sprinkler()
GAPPY = SPRINKLER.sample(12, seed=0).mask(np.eye(12, 4, dtype=bool))
TEXTS = ["Dogs chased cats", "The cat chases dogs", "Birds singing"]

pytestmark = pytest.mark.filterwarnings("ignore:.*topics")


def answers(fit):
    """Asking also warms the fit's caches."""
    if hasattr(fit, "components"):
        found = [fit.components, fit.doc_vectors, fit.rank(["a"])]
    elif hasattr(fit, "topics"):
        found = [fit.topics, fit.doc_topics, fit.summary(), fit.transform(TINY), fit.perplexity(TINY)]
    elif hasattr(fit, "network"):
        found = [fit.table("wet"), fit.query(["rain"], {"wet": "yes"})["rain"]]
    else:
        found = [fit.predict_proba(fit.training.source), fit.class_weights]
    if hasattr(fit, "idata"):
        found += [fit.idata["posterior"].to_dataset().to_dict(), fit.diagnose()]
    return [each.to_json(double_precision=15) if hasattr(each, "to_json") else repr(each) for each in found]


def saved_and_loaded(fit, folder, **code):
    fit.save(folder / "fit.nc")
    return zoo.load(folder / "fit.nc", **code)


def assert_kept(fit, folder):
    def copies():
        return [
            saved_and_loaded(fit, folder),
            pickle.loads(pickle.dumps(fit)),
            copy.copy(fit),
            copy.deepcopy(fit),
        ]

    cold, expected = copies()[:2], answers(fit)
    for each in cold + copies()[1:]:
        assert type(each) is type(fit)
        assert answers(each) == expected


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_of_every_topic_model(name, tmp_path):
    assert_kept(MODELS[name][0].fit(TINY, GIBBS, **RUN), tmp_path)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[needs_pyro] * name.startswith("Pyro")) for name in QUICK]
)
def test_a_fit_by_every_method(name, tmp_path):
    model = zoo.Unigram(0.5) if "'s" in name or name == "NUTS" else zoo.LDA(2, 0.5, 0.5)
    assert_kept(model.fit(TINY, QUICK[name], **RUN), tmp_path)


OTHERS = {
    "LSA": lambda _: zoo.LSA(2).fit(TINY),
    "streamed": lambda folder: zoo.LDA(2).fit(
        zoo.DiskCorpus.from_parts(TINY, folder / "c"), QUICK["SVI"], **RUN
    ),
    "naive Bayes": lambda _: zoo.NaiveBayes().fit(ROWS, LABELS, seed=0),
    "naive Bayes on text": lambda _: zoo.NaiveBayes().fit(TINY, list("pqp"), seed=0),
    "interval classes": lambda _: zoo.NaiveBayes().fit(ROWS[["b"]], pd.cut(ROWS["x"], 2), GIBBS, **RUN),
    "mixture": lambda _: zoo.GaussianMixture(2).fit(ROWS[["x"]], method=GIBBS, **RUN),
    "network": lambda _: SPRINKLER.fit(GAPPY, GIBBS, **RUN),
}


@pytest.mark.parametrize("name", OTHERS)
def test_a_fit_of_every_other_kind(name, tmp_path):
    assert_kept(OTHERS[name](tmp_path), tmp_path)


def test_an_interrupted_fit(tmp_path, monkeypatch):
    wait, turns = chains.wait, iter(range(3))

    def wait_then_interrupt(*arguments):
        if (result := wait(*arguments)).done and next(turns, None) is None:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(chains, "wait", wait_then_interrupt)
    with pytest.raises(zoo.Interrupted) as stopped:
        zoo.LDA(2).fit(TINY, zoo.Gibbs(10**7), **RUN)
    assert_kept(pickle.loads(pickle.dumps(stopped.value)).fit, tmp_path)


@pytest.mark.parametrize(
    "make",
    [
        lambda: zoo.compare(zoo.LDA(2), zoo.datasets.bars(12, 15), [GIBBS], repeats=1, **RUN),
        lambda: zoo.compare(zoo.NaiveBayes(), ROWS, [GIBBS], labels=LABELS, repeats=1, **RUN),
        lambda: zoo.compare(SPRINKLER, GAPPY, [GIBBS], repeats=1, **RUN),
        lambda: zoo.calibrate(zoo.Unigram(), method=zoo.Exact(20), simulations=20, seed=0),
    ],
    ids=["topics", "classes", "network", "calibration"],
)
def test_comparisons_and_calibrations_are_pickled_and_copied(make):
    result = make()
    shown = repr(result)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(copy.deepcopy(result)) == shown


def test_editing_what_was_given_changes_no_fit(tmp_path):
    counts, weights, alpha = sparse.csr_array(TINY.counts.toarray()), np.arange(3.0), np.array([0.1, 0.3])
    authors, words, ids = [["x"], ["y"], ["x"]], np.array(list("abc"), object), np.arange(3)
    about = pd.DataFrame({"weight": weights, "authors": authors}, copy=False)
    corpus = zoo.Corpus.from_counts(counts, words, ids=ids, metadata=about)
    fit = zoo.AuthorTopic(2, alpha=alpha).fit(corpus, GIBBS, **RUN)
    before = answers(fit), repr(fit.corpus.metadata)
    counts.data[:], weights[:], alpha[:], words[0], ids[0], authors[0][0] = 7, 7, 7, "z", 7, "y"
    for each in (fit, saved_and_loaded(fit, tmp_path)):
        assert (answers(each), repr(each.corpus.metadata)) == before


def test_editing_a_programs_data_changes_no_result():
    def coin(ppl, flips):
        chance = ppl.sample("chance", ppl.distributions.Dirichlet(np.ones(2)))
        with ppl.plate("flip", len(flips)):
            ppl.sample("flips", ppl.distributions.Categorical(chance), obs=flips)

    flips, names = np.array([0, 1, 1], np.int32), np.array([4, 5, 6])
    idata = zoo.infer(coin, {"flips": flips}, zoo.Exact(4), coords={"flip": names})
    before = copy.deepcopy(idata)
    flips[:], names[:] = 0, 0
    assert idata.identical(before)


class Stemmer(zoo.Tokenizer):
    def words(self, piece):
        return [word.rstrip("deings") for word in super().words(piece)]


class WholeTextStemmer(zoo.Tokenizer):
    def __init__(self, endings="deings"):
        super().__init__(min_length=3)
        self.endings, self._stem = endings, lambda word: word.rstrip(endings)

    def __call__(self, text):
        return list(map(self._stem, super().__call__(text)))


@dataclass(frozen=True)
class StemmerOf(zoo.Tokenizer):
    stem: Callable[[str], str] = str.upper

    def words(self, piece):
        return list(map(self.stem, super().words(piece)))


def text_fit(tokenizer, model=zoo.LDA(2)):  # noqa: B008
    return model.fit(zoo.Corpus.from_texts(TEXTS, tokenizer=tokenizer, stop_words=["the"]), GIBBS, **RUN)


@pytest.mark.parametrize(
    "tokenizer", [Stemmer(), WholeTextStemmer("ds")], ids=lambda each: type(each).__name__
)
def test_a_tokenizer_that_stems_is_found_again(tokenizer, tmp_path):
    fit = text_fit(tokenizer)
    assert "cat" in fit.corpus.vocabulary
    assert "cats" not in fit.corpus.vocabulary
    assert saved_and_loaded(fit, tmp_path).transform("Cats").equals(fit.transform("cat"))
    zoo.DiskCorpus.from_texts(TEXTS, tmp_path / "disk", tokenizer=tokenizer)
    streamed = zoo.LDA(2).fit(zoo.DiskCorpus(tmp_path / "disk"), QUICK["SVI"], **RUN)
    assert saved_and_loaded(streamed, tmp_path).transform("Cats").attrs["unknown_tokens"] == 0


def test_a_tokenizer_that_holds_a_function_is_asked_for(tmp_path):
    fit = text_fit(StemmerOf(stem=lambda word: word[:3]))
    tokenizer, opened = fit.corpus.tokenizer, saved_and_loaded(fit, tmp_path)
    assert opened.transform(fit.corpus).equals(fit.transform(fit.corpus))
    with pytest.raises(MissingCode, match=r"StemmerOf\.words.*tokenizer="):
        opened.transform("Cats")
    again = saved_and_loaded(pickle.loads(pickle.dumps(opened)), tmp_path, tokenizer=tokenizer)
    assert again.transform("Cats").equals(fit.transform("cat"))
    with pytest.raises(ValueError, match="tokenizer differs"):
        zoo.load(tmp_path / "fit.nc", tokenizer=StemmerOf(stop_words=["the"]))

    disk = zoo.DiskCorpus.from_texts(TEXTS, tmp_path / "disk", tokenizer=tokenizer)
    assert (
        copy.deepcopy(disk).tokenizer == zoo.DiskCorpus(disk.path, tokenizer=tokenizer).tokenizer == tokenizer
    )
    joined = zoo.DiskCorpus.from_parts(zoo.DiskCorpus(disk.path).parts(), tmp_path / "joined")
    with pytest.raises(MissingCode):
        joined.tokenizer("Cats")


class Renamed(zoo.LDA):
    pass


class TiltedFit(LDAFit):
    def rank(self, query, n=1):
        return super().rank(query, n)


@dataclass(frozen=True)
class Tilted(zoo.LDA):
    tilt: np.ndarray = field(default_factory=lambda: np.array([1.0, 5.0]))
    fit_type = TiltedFit

    def arguments(self, corpus, training):
        arguments = super().arguments(corpus, training)
        return arguments | {"alpha": arguments["alpha"] * self.tilt}


@dataclass(frozen=True)
class FromScratch(TopicModel):
    alpha_of: Callable[[], np.ndarray]
    program = staticmethod(lda)

    def arguments(self, corpus, training):
        return {"length": corpus.lengths, "alpha": self.alpha_of(), "eta": np.ones(len(corpus.vocabulary))}


@dataclass(frozen=True)
class Classifier(zoo.NaiveBayes):
    costs: np.ndarray = field(default_factory=lambda: np.eye(2))


class Net(zoo.BayesNet):
    pass


PRIOR = zoo.GaussianPrior(mean=5.0)
SUBCLASSES = {
    Renamed: lambda: Renamed(2).fit(TINY, GIBBS, **RUN),
    Tilted: lambda: Tilted(2, tilt=np.array([9.0, 2.0])).fit(TINY, GIBBS, **RUN),
    Classifier: lambda: Classifier(gaussian_prior=PRIOR).fit(ROWS, LABELS, seed=0),
    Net: lambda: Net.from_arrays(SPRINKLER.states, SPRINKLER.parents, None).fit(GAPPY, GIBBS, **RUN),
}


@pytest.mark.parametrize("kind", SUBCLASSES, ids=lambda kind: kind.__name__)
def test_a_subclass_of_a_model_is_found_again(kind, tmp_path):
    fit = SUBCLASSES[kind]()
    assert_kept(fit, tmp_path)
    for code in ({}, {"model": kind}, {"model": fit.model}):
        model = saved_and_loaded(fit, tmp_path, **code).model
        assert (type(model), repr(model)) == (kind, repr(fit.model))


def test_a_model_that_holds_a_function_is_asked_for(tmp_path):
    fit = FromScratch(lambda: np.ones(2)).fit(TINY, GIBBS, **RUN)
    opened = saved_and_loaded(fit, tmp_path)
    assert opened.summary().equals(fit.summary())
    with pytest.raises(MissingCode, match=r"FromScratch.*model="):
        opened.transform(TINY)
    assert answers(saved_and_loaded(opened, tmp_path, model=fit.model)) == answers(fit)


def test_another_model_is_refused(tmp_path):
    for fitted, given in [
        (Renamed(2), Renamed(3)),
        (Renamed(2), zoo.LDA(2)),
        (zoo.LDA(2), zoo.LDA(2, eta=1)),
    ]:
        with pytest.raises(ValueError, match="model is"):
            saved_and_loaded(fitted.fit(TINY, GIBBS, **RUN), tmp_path, model=given)
    with pytest.raises(TypeError, match="a fit of LDA"):
        zoo.load(tmp_path / "fit.nc", model=zoo.PLSA(2))


def test_a_process_without_the_classes_opens_the_tables_and_imports_nothing(tmp_path):
    fit = text_fit(Stemmer(), Tilted(2))
    fit.save(tmp_path / "fit.nc")
    text_fit(None, Renamed(2)).save(tmp_path / "renamed.nc")
    script = f"""
import pickle, sys, ppl_models as zoo
fit = pickle.loads(pickle.dumps(zoo.load("fit.nc")))
assert {__name__!r} not in sys.modules and "Tilted" in repr(fit) + fit._repr_html_()
zoo.load("renamed.nc").extend(2).transform("cats")
print(fit.summary().to_json())
for ask in (lambda: fit.transform("cats"), lambda: fit.transform(fit.corpus), lambda: fit.rank(["cat"])):
    try:
        ask()
    except TypeError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr == ""
    summary, *refusals = done.stdout.splitlines()
    assert summary == fit.summary().to_json()
    assert [each.split()[2] for each in refusals] == [
        "Stemmer.words,",
        "Tilted.arguments,",
        "TiltedFit.rank,",
    ]
