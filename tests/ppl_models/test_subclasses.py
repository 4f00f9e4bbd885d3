"""Users' subclasses of models and tokenizers are found again when a fit is opened, or are asked for."""

import copy
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pytest

import ppl_models as zoo
from ppl_models.subclasses import MissingCode
from ppl_models.topics.lda import LDAFit, lda
from ppl_models.topics.model import TopicModel
from tests.ppl_models.keeping import GIBBS, RUN, answers, assert_kept, saved_and_loaded
from tests.zoo import GAPPY, LABELS, METHODS, ROWS, SPRINKLER, TINY

TEXTS = ["Dogs chased cats", "The cat chases dogs", "Birds singing"]

pytestmark = pytest.mark.filterwarnings("ignore:.*topics")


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
    streamed = zoo.LDA(2).fit(zoo.DiskCorpus(tmp_path / "disk"), METHODS["SVI"], **RUN)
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
