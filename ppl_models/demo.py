"""What `ppl-models demo` shows."""

import numpy as np

import ppl_models as zoo


def run_demo() -> None:
    speeches = zoo.datasets.state_of_the_union()
    _show_topics(speeches)
    _compare_methods(small_corpus(speeches))


def small_corpus(speeches: zoo.Corpus) -> zoo.Corpus:
    """The 100 longest paragraphs of the first decades and of the last, in 200 words: few enough for NUTS."""
    years, longest = speeches.metadata["year"].to_numpy(), np.argsort(-speeches.lengths, kind="stable")
    eras = longest[years[longest] <= 1815][:100], longest[years[longest] >= 2009][:100]
    return speeches[np.sort(np.concatenate(eras))].prune(max_words=200)


def _show_topics(speeches: zoo.Corpus) -> None:
    years = speeches.metadata["year"]
    print(f"LDA on the State of the Union, {years.min()} to {years.max()}: {_size(speeches)}\n", flush=True)
    fit = zoo.LDA(n_topics=16).fit(speeches, zoo.Gibbs(warmup=300, draws=20, thin=5), seed=0)
    by_decade = fit.doc_topics.groupby(years // 10 * 10).mean()
    print("topic  share  peak   top words")
    for topic, row in fit.summary(n_words=8).iterrows():
        print(f"{topic:>5}  {row['share']:>5.0%}  {by_decade[topic].idxmax()}s  {row['words']}")
    print(f"\n4 chains of 400 collapsed Gibbs sweeps took {fit.idata.attrs['seconds']:.1f} s.\n")


def _compare_methods(corpus: zoo.Corpus) -> None:
    print(f"One program, three back ends, 2 topics: {_size(corpus)}\n", flush=True)
    print(zoo.compare(zoo.LDA(n_topics=2), corpus, ["gibbs", "svi", "nuts"]))


def _size(corpus: zoo.Corpus) -> str:
    return f"{len(corpus):,} paragraphs, {len(corpus.vocabulary):,} words, {corpus.n_tokens:,} tokens"
