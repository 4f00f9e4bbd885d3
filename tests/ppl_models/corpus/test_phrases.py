import math
import random
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_models as zoo
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.streaming import sources
from tests.ppl_models.corpus.helpers import quick, words_of


def among_filler(*runs, times=12):
    """Texts with each run between random words."""
    rng = random.Random(0)
    filler = [f"w{n}" for n in range(200)]
    return [" ".join([*rng.sample(filler, 5), run, *rng.sample(filler, 5)]) for run in runs * times]


def test_phrases_are_learned_with_their_inner_stop_words():
    texts = among_filler("the Supreme\nCourt", "a bill of rights", "New York City")
    corpus = Corpus.from_texts(texts, stop_words="english", phrases=True)
    joined = [word for word in corpus.vocabulary if "_" in word]
    assert joined == ["bill_of_rights", "new_york_city", "supreme_court"]
    assert words_of(corpus.like("The bill rights a supreme court")) == [["bill", "rights", "supreme_court"]]


@pytest.mark.parametrize(
    "between", [". ", ", ", "\n\n", "\r\n \r\n", " - ", "--", "。", "</p><p>", " www.example.org ", '" ']
)
def test_no_phrase_spans_a_break(between):
    run = f"supreme{between}court"
    assert not Tokenizer().learn_phrases(among_filler(run)).known_phrases
    assert Tokenizer(known_phrases=["supreme court"])(run) == ["supreme", "court"]


@pytest.mark.parametrize("dropped", ["the", "1999", "x"])
def test_no_phrase_hides_a_dropped_word(dropped):
    run = f"supreme {dropped} court"
    assert Tokenizer("english").learn_phrases(among_filler(run)).known_phrases == {run}
    assert Tokenizer("english", known_phrases=["supreme court"])(run) == ["supreme", "court"]


def test_no_phrase_spans_documents():
    assert not Tokenizer().learn_phrases(["supreme", "court"] * 20).known_phrases


@pytest.mark.parametrize("seed", range(3))
def test_pairs_are_chosen_by_their_npmi(seed):
    rng = random.Random(seed)
    texts = [" ".join(rng.choices(["aa", "bb", "cc dd", "ee", "dd aa", "ff cc"], k=9)) for _ in range(30)]
    words = Counter(word for text in texts for word in text.split())
    pairs, n = Counter(pair for text in texts for pair in pairwise(text.split())), words.total()
    expected = {
        f"{a} {b}"
        for (a, b), times in pairs.items()
        if times >= 8 and math.log(times * n / words[a] / words[b]) / math.log(n / times) >= 0.1
    }
    found = Tokenizer().learn_phrases(texts, min_count=8, threshold=0.1).known_phrases
    assert {phrase for phrase in found if phrase.count(" ") == 1} == expected != set()


def test_words_with_one_stem_make_one_phrase_with_its_commonest_spelling():
    texts = among_filler("standing armies", times=4) + among_filler("standing army", times=3)[::-1]
    tokenizer = Tokenizer(stemming="english").learn_phrases(texts)
    assert tokenizer("A standing army marches") == ["standing_armies", "march"]


def test_listed_phrases_match_leftmost_and_longest():
    phrases = ["New York", "new_york times", "times square"]
    corpus = Corpus.from_texts(["New-York Times square; new york, times square"], phrases=iter(phrases))
    assert words_of(corpus) == [["new_york_times", "square", "new_york", "times_square"]]
    assert words_of(Corpus.from_texts(["in new york"], phrases=phrases, stop_words=["new_york"])) == [["in"]]


@quick
@given(st.lists(st.sampled_from([*"aé1_'-. \n語", "aa", "bb", " aa bb", "the", "'s"])).map("".join))
def test_joining_loses_and_adds_no_word(text):
    joined = Tokenizer(["the"], known_phrases=["aa bb", "bb aa aa"])(text)
    assert [word for token in joined for word in token.split("_")] == Tokenizer(["the"])(text)


class Shouting(Tokenizer):
    def words(self, piece):
        return [word.upper() for word in super().words(piece)]


@pytest.mark.parametrize("give_back", [False, True])
@pytest.mark.parametrize(
    "tokenizer", [Tokenizer("english", stemming="english"), Shouting()], ids=["plain", "own"]
)
def test_a_saved_fit_has_the_learned_phrases(tokenizer, give_back, tmp_path):
    corpus = Corpus.from_texts(among_filler("supreme court"), tokenizer=tokenizer, phrases=True)
    zoo.Unigram().fit(corpus).save(tmp_path / "fit.nc")
    opened = zoo.load(tmp_path / "fit.nc", tokenizer=tokenizer if give_back else None).corpus
    assert opened.tokenizer == corpus.tokenizer
    assert words_of(opened.like("Supreme Court")) == [["supreme_court"]]


def test_a_disk_corpus_learns_from_its_first_texts(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "PHRASE_SAMPLE", 1000)
    texts = among_filler("supreme court", times=30) + among_filler("new york")
    disk = zoo.DiskCorpus.from_texts(iter(texts), tmp_path / "disk", phrases=True)
    assert zoo.DiskCorpus(disk.path).tokenizer.known_phrases == {"supreme court"}
    assert (len(disk), disk.word_totals[disk.vocabulary.get_loc("supreme_court")]) == (42, 30)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Tokenizer(known_phrases=True), "use learn_phrases"),
        (lambda: Corpus.from_texts(["aa"], phrases="new york"), "must be a list"),
        (lambda: Corpus.from_texts(["aa"], phrases=["york"]), "two or more words"),
        (lambda: Corpus.from_texts(["aa"], phrases=["St. Louis"]), "no punctuation"),
        (lambda: Corpus.from_texts(["aa"], phrases=True, tokenizer=str.split), "where sentences end"),
        (lambda: Corpus.from_texts([], phrases=True), "texts is empty"),
        (lambda: Tokenizer().learn_phrases("one text"), "not a str"),
        (lambda: Tokenizer().learn_phrases(["aa"], threshold=10), "from -1 to 1"),
        (lambda: Tokenizer().learn_phrases(["aa"], min_count=0), "min_count"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()
