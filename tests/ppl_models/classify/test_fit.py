"""What a user sees of a classifier: known answers, explanations, files and errors."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats

import ppl_models as zoo
from tests.ppl_models.classify.helpers import documents, first_labels, mixed_table

TABLE, Y = mixed_table(40)
FIT = zoo.NaiveBayes().fit(TABLE, Y)


def test_a_declared_category_has_its_prior_and_an_unknown_one_is_missing():
    fit = zoo.NaiveBayes().fit(pd.DataFrame({"x": pd.Categorical([0, 0, 1, 1], [0, 1, 2])}), list("AAAB"))
    with pytest.warns(UserWarning, match="never seen or declared"):
        found = fit.predict_proba(pd.DataFrame({"x": [2, 7, None]}))
    np.testing.assert_allclose(found["A"], [4 / 7, 4 / 6, 4 / 6])
    assert found.attrs["unknown"] == {"x": 1}


def test_columns_are_typed_by_their_values_unless_declared():
    assert list(FIT.kinds.values()) == ["categorical", "boolean", "count", "gaussian"]
    assert zoo.NaiveBayes(kinds={"seeds": "categorical"}).fit(TABLE, Y).kinds["seeds"] == "categorical"


@pytest.mark.parametrize("rule", ["bayes", "map"])
@pytest.mark.parametrize("name", TABLE.columns)
def test_a_missing_cell_is_summed_out(name, rule):
    without = zoo.NaiveBayes().fit(TABLE.drop(columns=name), Y).predict_proba(TABLE, rule)
    np.testing.assert_allclose(FIT.predict_proba(TABLE.assign(**{name: None}), rule), without)


@pytest.mark.parametrize("rule", ["bayes", "map", "gibbs"])
def test_one_class_is_certain_and_no_rows_give_no_answers(rule):
    assert (zoo.NaiveBayes().fit(TABLE, ["A"] * 40).predict_proba(TABLE, rule)["A"] == 1).all()
    assert FIT.predict_proba(TABLE[:0], rule).shape == (0, 2)


@pytest.mark.parametrize(
    "table",
    [
        *(TABLE.assign(size=TABLE["size"] * scale) for scale in (1e-7, 1e7, 1e200)),
        TABLE.assign(size=TABLE["size"] + 1e7),
        TABLE.assign(a=3.5, b=3, c="same", d=None, e=True),
        TABLE.set_axis(["class", "label", "a/b", "a b"], axis=1),
    ],
)
def test_units_names_and_constant_columns_change_nothing(table):
    found = zoo.NaiveBayes().fit(table, Y).predict_proba(table[table.columns[::-1]])
    np.testing.assert_allclose(found, FIT.predict_proba(TABLE), rtol=1e-6)


@pytest.mark.parametrize("n_labels", [40, 20])
def test_a_rows_answer_does_not_depend_on_how_many_come_with_it(n_labels):
    fit = zoo.NaiveBayes().fit(TABLE, first_labels(Y, n_labels), zoo.Gibbs(5, 5, 1), chains=1, seed=0)
    many = fit.predict_proba(pd.concat([TABLE] * 500))
    np.testing.assert_allclose(many, np.tile(fit.predict_proba(TABLE), (500, 1)))


def test_awkward_names_run_as_a_program():
    table = TABLE.set_axis(["class", "label", "x", "x_mean"], axis=1)
    assert len(zoo.NaiveBayes().structure(table, Y).tables) == 5


def test_the_gibbs_rule_and_intervals_follow_the_posterior():
    # With nothing known about a row, P(A given the tables) is the class's weight, a Beta(4, 2).
    fit = zoo.NaiveBayes().fit(pd.DataFrame({"x": list("uuvv")}), list("AAAB"))
    blank, beta = pd.DataFrame({"x": [None] * 200}), stats.beta(4, 2)
    says_a = np.mean([fit.predict(blank, "gibbs", seed) == "A" for seed in range(5)])
    assert abs(says_a - beta.sf(0.5)) < 4 * np.sqrt(beta.sf(0.5) * beta.cdf(0.5) / 1000)
    assert fit.predict(blank, "gibbs", 1).equals(fit.predict(blank, "gibbs", 1))
    ends = fit.intervals(blank[:1], prob=0.8, draws=2000).xs("A", axis=1, level="class").values[0]
    np.testing.assert_allclose(beta.cdf(ends), [0.1, 0.9], atol=4 * np.sqrt(0.09 / 2000))


@pytest.mark.parametrize("text", [None, "multinomial", "bernoulli"])
def test_contributions_add_up_to_the_prediction(text):
    features, y = documents(30, length=6) if text else (TABLE, Y)
    fit = zoo.NaiveBayes(text=text or "multinomial").fit(features, y)
    total = fit.contributions(features[:1]).sum()
    np.testing.assert_allclose(special.softmax(total), fit.predict_proba(features[:1], "map").iloc[0])


def test_texts_are_read_as_in_training_and_telling_words_are_found():
    corpus = zoo.Corpus.from_texts(
        ["the goal goal won", "the vote vote won"], metadata={"on": ["sport", "news"]}
    )
    fit = zoo.NaiveBayes().fit(corpus, "on")
    assert fit.most_telling(1)[1].to_dict() == {"news": "vote", "sport": "goal"}
    found = fit.predict_proba(["Goal!", "zebra"])
    np.testing.assert_allclose(found["sport"], [2.1 / 2.2, 0.5])
    assert found.attrs["unknown"] == {"word": 1}
    assert FIT.most_telling(1)[1].tolist() == ["colour=blue", "colour=red"]


@pytest.mark.parametrize("data", [(TABLE.astype({"colour": "category"}), Y), documents(40)])
def test_updating_is_fitting_to_all_the_rows(data):
    features, y = data
    updated = zoo.NaiveBayes().fit(features[:15], y[:15]).update(features[15:], y[15:])
    pd.testing.assert_frame_equal(
        updated.predict_proba(features), zoo.NaiveBayes().fit(features, y).predict_proba(features)
    )


def test_updating_with_unlabelled_rows_keeps_the_classes_and_kinds():
    first = zoo.NaiveBayes().fit(TABLE, pd.Categorical(Y, ["B", "A"]), chains=1, seed=0)
    updated = first.update(TABLE[:4].astype({"seeds": float}))
    assert (updated.classes.tolist(), updated.kinds, updated.method.name) == (["B", "A"], FIT.kinds, "gibbs")


@pytest.mark.parametrize(
    ("model", "features", "labels", "method"),
    [
        (zoo.NaiveBayes(kinds={2: "categorical"}), TABLE.set_axis(range(4), axis=1), Y == "A", None),
        (zoo.NaiveBayes(), TABLE.set_axis(range(40, 0, -1)), first_labels(Y, 9), zoo.Gibbs(5, 5, 1)),
        (zoo.NaiveBayes(text="bernoulli"), *documents(9), "em"),
        (zoo.GaussianMixture(2), TABLE[["size"]], None, "svi"),
    ],
)
def test_a_saved_fit_predicts_the_same(model, features, labels, method, tmp_path):
    fit = model.fit(features, labels, method, chains=1, seed=0)
    fit.save(tmp_path / "fit.nc")
    assert fit._has_draws == (method is not None)
    loaded = zoo.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict_proba(features), fit.predict_proba(features))
    assert loaded.model == model
    assert loaded.idata["posterior"].equals(fit.idata["posterior"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: zoo.NaiveBayes().fit(TABLE, Y[1:]), "39 labels for 40 rows"),
        (lambda: zoo.NaiveBayes().fit(TABLE, pd.Series(Y)[::-1]), "index of labels"),
        (lambda: zoo.NaiveBayes().fit(TABLE, np.linspace(0, 1, 40)), "fractions"),
        (lambda: zoo.NaiveBayes().fit(TABLE), "n_classes"),
        (lambda: zoo.NaiveBayes().fit(TABLE, "kind"), "No column is named 'kind'"),
        (lambda: zoo.NaiveBayes().fit(TABLE, Y, sead=0), "sead"),
        (lambda: zoo.NaiveBayes().fit(TABLE.assign(size=np.inf), Y), "'size' is infinite"),
        (lambda: zoo.NaiveBayes().fit(TABLE.assign(id=range(40)), Y), "'id'.*identifier"),
        (lambda: zoo.NaiveBayes().fit(TABLE.assign(id=list(map(str, range(40)))), Y), "'id'.*identifier"),
        (lambda: zoo.NaiveBayes(kinds={"size": "count"}).fit(TABLE, Y), "'size'.*whole numbers"),
        (lambda: zoo.NaiveBayes(kinds={"colour": "boolean"}).fit(TABLE, Y), "declared boolean"),
        (lambda: zoo.NaiveBayes(kinds={"weight": "count"}).fit(TABLE, Y), "weight"),
        (lambda: zoo.NaiveBayes(word_prior=0), "word_prior"),
        (lambda: zoo.GaussianMixture(2).fit(TABLE), "'colour' is modelled as numbers"),
        (lambda: FIT.predict(TABLE.drop(columns="size")), r"\['size'\] are missing"),
        (lambda: FIT.predict(TABLE.assign(size=-np.inf)), "'size' is infinite"),
        (lambda: FIT.predict(TABLE.assign(size=pd.Timestamp(0))), "'size' is modelled as numbers"),
        (lambda: FIT.predict(TABLE, rule="best"), "'bayes', 'map', 'gibbs'"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_accuracy_on_20_newsgroups(shared_data):
    def read(part):
        stem = shared_data / "corpora" / f"20ng.{part}"
        labels = stem.with_name(f"{stem.name}.labels.txt").read_text().split()
        return zoo.Corpus.from_counts(sparse.load_npz(f"{stem}.npz")), labels

    test, truth = read("test")
    assert (zoo.NaiveBayes().fit(*read("train")).predict(test) == truth).mean() >= 0.822


@pytest.mark.parametrize("method", ["em", "svi"])
def test_a_label_holds_however_much_its_long_document_looks_like_another_class(method):
    counts = [[900_000, 100_000]] * 9 + [[100_000, 900_000]] * 10 + [[5, 5]]
    labels = ["a"] * 9 + ["b"] * 9 + ["a", None]
    fit = zoo.NaiveBayes().fit(zoo.Corpus.from_counts(counts), labels, method, chains=1, seed=0)
    learnt = fit.idata["posterior_mean"]["word_probs"].values[0]
    np.testing.assert_allclose(learnt[:, 0], [0.82, 0.1], atol=1e-3)
