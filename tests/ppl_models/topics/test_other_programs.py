"""A subclass with a program of its own gets what is true to that program, and a refusal of the rest."""

from dataclasses import dataclass

import numpy as np
import pytest

import ppl_models as zoo
from inference.structure.graph import UnsupportedProgram
from ppl_models.topics.author_topic import author_topic
from ppl_models.topics.lda import lda
from ppl_models.topics.model import TopicModel
from ppl_models.topics.plsa import plsa
from ppl_models.topics.unigram import mixture_of_unigrams
from tests.zoo import TINY

BARS, GIBBS = zoo.datasets.bars(12, 15), zoo.Gibbs(5, 4, 1)
ANSWERS = {
    "topics": lambda fit: fit.topics,
    "doc_topics": lambda fit: fit.doc_topics,
    "transform": lambda fit: fit.transform(fit.corpus[:1]),
    "perplexity": lambda fit: fit.perplexity(fit.corpus),
    "log_likelihood": lambda fit: fit.log_likelihood(),
    "assignments": lambda fit: fit.assignments()["probability"],
    "rank": lambda fit: fit.rank(fit.corpus[:1])["log_likelihood"],
}


def model_of(story, base=TopicModel, **hooks):
    def arguments(self, corpus, training):
        eta = np.full(len(corpus.vocabulary), 0.05)
        return {"length": corpus.lengths, "alpha": np.full(3, 0.1), "eta": eta}

    kind = type("Mine", (base,), {"program": staticmethod(story), "arguments": arguments} | hooks)
    return kind() if base is TopicModel else kind(3)


def fitted(model, corpus=BARS, method=GIBBS):
    return model.fit(corpus, method, chains=2, seed=0)


def answered(fit):
    answers = {}
    for name, ask in ANSWERS.items():
        try:
            answers[name] = np.asarray(ask(fit))
        except UnsupportedProgram:
            continue
    return answers


def tokens_by(
    word_table=lambda topics, z, doc: topics[z], prior=lambda ppl, alpha, n: alpha, row=lambda doc: doc
):
    def program(ppl, doc, word, length, alpha, eta):
        dist = ppl.distributions
        concentration = prior(ppl, alpha, len(length))
        with ppl.plate("topic", len(alpha)):
            topics = ppl.sample("topic_words", dist.Dirichlet(eta))
        with ppl.plate("doc", len(length)):
            shares = ppl.sample("doc_topics", dist.Dirichlet(concentration))
        with ppl.plate("token", len(doc)):
            z = ppl.sample("pick", dist.Categorical(shares[row(doc)]))
            ppl.sample("seen", dist.Categorical(word_table(topics, z, doc)), obs=word)

    return program


def scaled_by_document(ppl, alpha, n):
    with ppl.plate("doc", n):
        return ppl.sample("scale", ppl.distributions.Gamma(2.0, 2.0))[:, None] * alpha


def one_topic_each(ppl, doc, word, length, alpha, eta):
    """It has LDA's tables, but a document's tokens share one draw."""
    dist = ppl.distributions
    with ppl.plate("topic", len(alpha)):
        topics = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        z = ppl.sample("z", dist.Categorical(ppl.sample("doc_topics", dist.Dirichlet(alpha))))
    with ppl.plate("token", len(doc)):
        ppl.sample("w", dist.Categorical(topics[z[doc]]), obs=word)


def by_dialect(ppl, doc, word, length, alpha, eta):
    dist = ppl.distributions
    with ppl.plate("dialect", 2, dim=-2), ppl.plate("topic", len(alpha)):
        topics = ppl.sample("topic_words", dist.Dirichlet(eta))
    with ppl.plate("doc", len(length)):
        shares = ppl.sample("doc_topics", dist.Dirichlet(alpha))
    with ppl.plate("token", len(doc)):
        z = ppl.sample("z", dist.Categorical(shares[doc]))
        ppl.sample("w", dist.Categorical(topics[doc % 2, z]), obs=word)


@pytest.mark.parametrize(
    ("model", "works"),
    [
        (model_of(tokens_by()), set(ANSWERS)),
        (model_of(tokens_by(prior=scaled_by_document)), set(ANSWERS) - {"transform", "perplexity"}),
        (model_of(one_topic_each), {"topics", "doc_topics", "rank"}),
        (model_of(one_topic_each, zoo.LDA), {"topics", "doc_topics", "rank"}),
        (model_of(mixture_of_unigrams), {"topics"}),
        (model_of(lda, zoo.MixtureOfUnigrams), {"topics"}),
        (model_of(by_dialect), set()),
    ],
    ids=[
        "like LDA",
        "a scale each",
        "one topic each",
        "under LDA",
        "a mixture",
        "under a mixture",
        "dialects",
    ],
)
def test_only_what_is_true_to_the_program_is_answered(model, works):
    fit = fitted(model)
    assert answered(fit).keys() == works
    assert "12 documents" in repr(fit)


def rewritten(program):
    return staticmethod(lambda ppl, **data: program(ppl, **data))


@pytest.mark.parametrize(
    ("base", "program"),
    [
        (zoo.LDA, lda),
        (zoo.MixtureOfUnigrams, mixture_of_unigrams),
        (zoo.PLSA, plsa),
        (zoo.AuthorTopic, author_topic),
    ],
)
def test_the_same_story_in_another_function_keeps_every_answer(base, program):
    arguments = list(program.__code__.co_varnames[: program.__code__.co_argcount])

    def only_its_own(self, corpus, training):
        return {
            name: value for name, value in base.arguments(self, corpus, training).items() if name in arguments
        }

    mine = type("Mine", (base,), {"program": rewritten(program), "arguments": only_its_own})
    found, usual = (answered(fitted(kind(2), TINY)) for kind in (mine, base))
    assert found.keys() == ANSWERS.keys()
    np.testing.assert_equal(found, usual)


def test_hooks_of_its_own_are_used():
    @dataclass(frozen=True)
    class Mixture(TopicModel):
        program = staticmethod(mixture_of_unigrams)
        arguments, shares = zoo.MixtureOfUnigrams.arguments, zoo.MixtureOfUnigrams.shares
        new_shares, n_topics, alpha, eta = zoo.MixtureOfUnigrams.new_shares, 3, 1.0, 0.1

    found, usual = answered(fitted(Mixture())), answered(fitted(zoo.MixtureOfUnigrams(3)))
    assert found.keys() == ANSWERS.keys() - {"log_likelihood", "assignments"}
    np.testing.assert_equal(found, {name: usual[name] for name in found})


def test_the_refusal_names_the_remedy_and_reaches_compare():
    model = model_of(one_topic_each)
    with pytest.raises(UnsupportedProgram, match=r"Mine inherits transform.*z\[doc\].*`new_shares`"):
        fitted(model).transform(BARS)
    for score in ({}, {"score": "loo"}):
        comparison = zoo.compare(model, BARS, [zoo.Gibbs(5, 60, 1)], repeats=1, chains=2, **score)
        assert "Mine inherits" in repr(comparison)
