"""Raw text, and the models that read metadata, through the command line and scikit-learn."""

import io
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV

import ppl_models as zoo
from ppl_models.adapters import TopicTransformer
from ppl_models.cli import main

QUICK = zoo.Gibbs(20, 2, 1)


def speeches(n=24):
    rng, is_red = np.random.default_rng(0), np.arange(n) % 2
    words = ["tax", "debt", "rates"], ["war", "army", "navy"]
    return pd.DataFrame(
        {
            "body": [" ".join(rng.choice(words[red], 20)) for red in is_red],
            "party": np.array(["blue", "red"])[is_red],
            "year": 1990 + np.arange(n) // 8,
            "support": 40 + 20 * is_red + rng.normal(size=n),
        }
    )


TABLE = speeches()
MODELS = {
    "lda --prevalence 'party + year'": lambda: zoo.LDA(2, prevalence="party + year"),
    "correlated-topics --prevalence year --content party": lambda: zoo.CorrelatedTopics(2, "year", "party"),
    "dynamic-topics --time year --set periods=3": lambda: zoo.DynamicTopics(2, time="year", periods=3),
    "supervised-lda --response support": lambda: zoo.SupervisedLDA(2, response="support"),
    "keyword-topics --keywords money=tax,debt": lambda: zoo.KeywordTopics(2, {"money": ["tax", "debt"]}),
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("speeches.csv", index=False)

    def run(command, status=0):
        ended, printed = main(shlex.split(command)), capsys.readouterr()
        assert ended == status, printed.err
        return printed.err if status else printed.out

    return run


def exported(run, command):
    return pd.read_csv(io.StringIO(run(f"{command} --out -")), index_col=0)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.split()[0])
def test_the_command_fits_shows_and_predicts(model, run):
    run(f"fit {model} speeches.csv -k 2 --method svi --tune max_epochs=30 --chains 1 --seed 0 -o fit.nc")
    fit, new = zoo.load("fit.nc"), TABLE[:3].drop(columns="support")
    assert fit.model == MODELS[model]()
    assert exported(run, "topics fit.nc")["words"].tolist() == fit.summary(8)["words"].tolist()
    new.to_csv("new.csv", index=False)
    predicted = exported(run, "predict fit.nc new.csv")
    np.testing.assert_allclose(predicted.iloc[:, -2:], fit.transform(new))
    if "--response" in model:
        np.testing.assert_allclose(predicted["support"], fit.predict(new))
    if "--response" in model or "--prevalence" in model:
        assert len(exported(run, "topics fit.nc --coefficients")) == len(fit.coefficients())
    else:
        assert "--coefficients needs" in run("topics fit.nc --coefficients", 1)


def test_the_command_prepares_raw_text(run):
    Path("texts.txt").write_text("Die Häuser &amp; der Rote Platz\n", encoding="utf-8")
    Path("phrases.txt").write_text("roter Platz\r\n\r\n")
    options = "--stop-words german --stemming german --known-phrases phrases.txt"
    run(f"fit unigram texts.txt {options} -o fit.nc")
    assert zoo.load("fit.nc").corpus.vocabulary.tolist() == ["haus", "roter_platz"]
    assert exported(run, "predict fit.nc texts.txt --passages 3").index.tolist() == ["0:1", "0:2"]
    Path("german").write_text("häuser", encoding="utf-8")
    run("fit unigram texts.txt --stop-words german --keep-markup --passages 3 -o fit.nc")
    assert zoo.load("fit.nc").corpus.vocabulary.tolist() == ["amp", "der", "die", "platz", "rote"]
    Path("texts.txt").write_text("Supreme Court, ruled\n" * 5)
    run("fit unigram texts.txt --phrases -o fit.nc")
    assert zoo.load("fit.nc").corpus.vocabulary.tolist() == ["ruled", "supreme_court"]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("lda speeches.csv --time year", "--time does not apply to lda"),
        ("network speeches.csv --prevalence year", "--prevalence does not apply to network"),
        ("lda speeches.csv --prevalence year --set prevalence=party", "both give prevalence"),
        ("keyword-topics speeches.csv --keywords tax,debt", "NAME=WORD,WORD"),
        ("supervised-lda speeches.csv --response votes", "no column 'votes'"),
        ("lda speeches.csv --stop-words klingon", "neither a file nor one of arabic"),
        ("lda speeches.csv --passages pages", "'paragraphs', 'lines' or a number"),
        ("lda counts.ldac --stemming english", "--stemming does not apply to counts"),
        ("lda speeches.csv --known-phrases empty.txt", "holds no phrase"),
        ("lda bars --phrases", "--phrases does not apply to an embedded corpus"),
    ],
)
def test_the_command_names_what_does_not_apply(command, cause, run):
    Path("counts.ldac").write_text("1 0:1\n")
    Path("empty.txt").write_text("\n")
    assert cause in run(f"fit {command} -k 2 -o fit.nc", 1)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.split()[0])
def test_the_transformer_passes_the_other_columns_on(model):
    table = TABLE.drop(columns="support").set_axis([0] * len(TABLE))
    topics = TopicTransformer(model=MODELS[model](), random_state=0).fit(table, TABLE["support"])
    expected = TABLE.columns[1:] if "--response" in model else TABLE.columns[1:-1]
    pd.testing.assert_frame_equal(topics.fit_.corpus.metadata, TABLE[expected], check_names=False)
    np.testing.assert_allclose(topics.transform(table[:4]), topics.fit_.transform(TABLE[:4]))
    assert topics.score(table) > np.log(1 / 6), "Six words guessed evenly score this"


@pytest.mark.parametrize("kind", ["table", "texts", "counts"])
def test_the_score_chooses_the_number_of_topics(kind):
    X = {"table": TABLE, "texts": TABLE["body"], "counts": zoo.Corpus.from_texts(TABLE).counts}[kind]
    search = GridSearchCV(TopicTransformer(method=QUICK, random_state=0), {"n_topics": [1, 2]}, cv=2).fit(X)
    assert search.best_params_ == {"n_topics": 2}
    assert search.best_score_ == pytest.approx(np.log(1 / 3), abs=0.1)


def test_the_transformer_prepares_texts_and_refuses_those_options_for_counts():
    topics = TopicTransformer(2, method=QUICK, stop_words=["tax"], tokenizer=str.split, max_words=4)
    words = topics.fit(TABLE["body"].tolist()).fit_.corpus.vocabulary
    assert (len(words), "tax" in words) == (4, False)
    with pytest.raises(ValueError, match="fitted to texts"):
        topics.transform([[1, 2, 3, 4]])
    with pytest.raises(ValueError, match="tokenizer is for texts"):
        topics.fit([[1, 2]])
    with pytest.raises(ValueError, match="y has 2 values for 24 documents"):
        TopicTransformer(model=zoo.SupervisedLDA(2)).fit(TABLE, [0, 1])
