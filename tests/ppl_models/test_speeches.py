from ppl_models.datasets.speeches import state_of_the_union


def test_size_and_metadata():
    corpus = state_of_the_union()
    assert (*corpus.counts.shape, corpus.n_tokens) == (17_271, 5_327, 684_957)
    metadata = corpus.metadata
    assert metadata.columns.tolist() == ["year", "president", "party"]
    assert metadata["year"].is_monotonic_increasing
    lincoln = metadata[metadata["president"] == "Abraham Lincoln"]
    assert lincoln["year"].unique().tolist() == [1861, 1862, 1863, 1864]


def test_words_fall_in_their_era():
    corpus = state_of_the_union()
    doc, word = corpus.tokens()
    years = corpus.metadata["year"].to_numpy()[doc]
    assert years[word == corpus.vocabulary.get_loc("soviet")].min() > 1917
    assert not {"applause", "laughter", "the"} & set(corpus.vocabulary)


def test_raw_text_is_tokenised_like_the_speeches():
    corpus = state_of_the_union()
    new = corpus.like("The Navy's ships").with_vocabulary(corpus.vocabulary)
    assert corpus.vocabulary[new.tokens()[1]].tolist() == ["navy", "ships"]
