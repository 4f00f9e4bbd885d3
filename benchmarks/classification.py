"""Naive Bayes beside scikit-learn: speed and memory, and accuracy on real data."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import ppl_models as zoo
from benchmarks.harness import Bench, Outcome, median, peak_memory, print_header, print_row, timed

LABELS_PER_CLASS = 10
FOLDS = 10
FUNCTION_WORDS = """
    a all also an and any are as at be been but by can do down even every for from had has have her his if
    in into is it its may more must my no not now of on one only or our shall should so some such than
    that the their then there things this to up upon was were what when which who will with would your
    while whilst enough
""".split()  # noqa: SIM905


def newsgroups(bench: Bench, part: str) -> tuple[zoo.Corpus, np.ndarray]:
    folder = bench.folder / "data" / "corpora"
    words = (folder / "20ng.vocab.txt").read_text().split()
    labels = np.array((folder / f"20ng.{part}.labels.txt").read_text().split())
    return zoo.Corpus.from_counts(sparse.load_npz(folder / f"20ng.{part}.npz"), words), labels


def race(runners: dict[str, Any], truth: np.ndarray, repeats: int) -> None:
    """Each in turn, after one run that is not timed. The first is the peer."""
    outcomes: dict[str, list[Outcome]] = {name: [] for name in runners}
    for _ in range(repeats + 1):
        for name, runner in runners.items():
            seconds, predicted = timed(runner)
            outcomes[name].append(Outcome(seconds, np.mean(np.asarray(predicted) == truth)))
    medians = {name: median(each[1:]) for name, each in outcomes.items()}
    peer = next(iter(medians.values()))
    for name, (seconds, accuracy) in medians.items():
        print_row(name, f"{1e3 * seconds:,.0f} ms", f"{peer.seconds / seconds:.1f}x", f"{accuracy:.4f}")


def text_speed(bench: Bench) -> None:
    from sklearn.naive_bayes import BernoulliNB, MultinomialNB

    (train, labels), (test, truth) = newsgroups(bench, "train"), newsgroups(bench, "test")
    counts, new_counts = train.counts.copy(), test.counts.copy()

    def theirs(peer: Any) -> Any:
        return peer(alpha=0.1).fit(counts, labels).predict(new_counts)

    def ours(text: Any, rule: str) -> Any:
        return zoo.NaiveBayes(text=text).fit(train, labels).predict(test, rule)

    print_header("20NG, fit and predict", "Time", "Speed-up", "Accuracy")
    for text, peer in (("multinomial", MultinomialNB), ("bernoulli", BernoulliNB)):
        runners = {f"Ours, {text}, {rule} rule": partial(ours, text, rule) for rule in ("map", "bayes")}
        race({peer.__name__: partial(theirs, peer), **runners}, truth, 5 * bench.repeats)


def million_rows() -> tuple[pd.DataFrame, np.ndarray]:
    rng, values = np.random.default_rng(0), np.array(list("abcdefgh"), object)
    labels = rng.integers(3, size=10**6)
    columns = {
        f"x{i}": pd.Series(values[rng.binomial(7, rng.uniform(0.4, 0.6, 3)[labels])]) for i in range(20)
    }
    return pd.DataFrame(columns, copy=False), labels


def fit_and_predict(table: pd.DataFrame, labels: np.ndarray) -> pd.Series:
    return zoo.NaiveBayes().fit(table, labels).predict(table)


def whole_job() -> None:
    fit_and_predict(*million_rows())


def table_speed(bench: Bench) -> None:
    from sklearn.naive_bayes import CategoricalNB
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    table, labels = million_rows()
    peer = make_pipeline(OrdinalEncoder(), CategoricalNB())
    print_header("A million rows by 20 columns of text, fit and predict", "Time", "Speed-up", "Accuracy")
    runners = {
        "OrdinalEncoder and CategoricalNB": lambda: peer.fit(table, labels).predict(table),
        "Ours": partial(fit_and_predict, table, labels),
    }
    race(runners, labels, min(bench.repeats, 2))
    print(f"\nOur whole process, with the table, peaks at {peak_memory(whole_job)[1]:.2f} GB.")


def tables_with_gaps(bench: Bench) -> None:
    print_header(f"Accuracy over {FOLDS} folds", "Rows with a gap", "Gaps summed out", "Gaps as a category")
    for name, file in (("Votes", "house-votes-84.data"), ("Mushrooms", "agaricus-lepiota.data")):
        table = pd.read_csv(bench.folder / "data" / "tables" / file, header=None, na_values="?")
        fold = np.random.default_rng(0).permutation(len(table)) % FOLDS
        accuracies = []
        for rows in (table.astype("category"), table.fillna("?").astype("category")):
            fits = (zoo.NaiveBayes().fit(rows[fold != i], 0) for i in range(FOLDS))
            predicted = pd.concat(fit.predict(rows[fold == i]) for i, fit in enumerate(fits)).sort_index()
            accuracies.append(f"{(predicted == table[0]).mean():.3f}")
        print_row(name, f"{table.isna().any(axis=1).sum():,} of {len(table):,}", *accuracies)


def federalist(bench: Bench) -> None:
    papers = pd.read_json(bench.folder / "data" / "text" / "federalist.jsonl.gz", lines=True).set_index(
        "number"
    )
    corpus = zoo.Corpus.from_texts(
        papers["text"], tokenizer=zoo.Tokenizer(min_length=1), metadata=papers[["author"]]
    )
    author, cells, checks = papers["author"], [], []
    for words in (corpus.with_vocabulary(FUNCTION_WORDS), corpus.prune(min_df=5)):
        known, disputed = words[author.isin(["HAMILTON", "MADISON"])], words[author == "HAMILTON OR MADISON"]
        fit, places = zoo.NaiveBayes().fit(known, "author"), np.arange(len(known))
        ends = fit.intervals(disputed, draws=2000).xs("MADISON", axis=1, level="class")
        ends["mean"] = fit.predict_proba(disputed)["MADISON"]
        cells.append([f"{row.mean:.3f} ({row.low:.3f} to {row.high:.3f})" for row in ends.itertuples()])
        left_out = pd.concat(
            zoo.NaiveBayes().fit(known[places != i], "author").predict(known[i]) for i in places
        )
        checks.append(f"{(left_out == known.metadata['author']).sum()} of {len(known)}")
    print_header("P(Madison), with a 94% interval", "Function words", "All words in five papers or more")
    for number, *row in zip(disputed.ids, *cells, strict=True):
        print_row(f"No. {number}", *row)
    print_row("Known papers right, each left out", *checks)


def few_labels(bench: Bench) -> None:
    (train, labels), (test, truth) = newsgroups(bench, "train"), newsgroups(bench, "test")
    methods = {"EM": zoo.EM(), "SVI": zoo.SVI(), "Gibbs, 50 + 50 sweeps": zoo.Gibbs(50, 10, 5)}
    print_header(f"20NG accuracy, {LABELS_PER_CLASS} labels a class", "Labelled alone", *methods)
    for seed in range(min(bench.repeats, 2)):
        known = train.ids.isin(
            pd.Series(labels).groupby(labels).sample(LABELS_PER_CLASS, random_state=seed).index
        )
        fits = [zoo.NaiveBayes().fit(train[known], labels[known])]
        for method in methods.values():
            some = pd.Series(labels).where(known)
            fits.append(zoo.NaiveBayes().fit(train, some, method, chains=1, seed=seed, progress=False))
        print_row(
            f"Choice {seed + 1} of labels", *(f"{(fit.predict(test) == truth).mean():.3f}" for fit in fits)
        )
