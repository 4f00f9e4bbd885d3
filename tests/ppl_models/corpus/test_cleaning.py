"""Markup, stop words and stems by language, and functions as tokenizers."""

import html
import pickle
from dataclasses import dataclass

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ppl_models as zoo
from ppl_models.corpus import Corpus, Tokenizer
from ppl_models.corpus.languages import stop_word_languages
from ppl_models.corpus.saved_tokenizers import decode_tokenizer, encode_tokenizer, giving_back
from ppl_models.subclasses import MissingCode
from tests.ppl_models.corpus.helpers import quick, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("salt &amp; pepper &amp;amp; oil&nbsp;too", "salt pepper oil too"),
        ("caf&eacute; don&#39;t don&#x2019;t &amp;quot;so&amp;quot;", "café don't don't so"),
        ("cut&copy paste&notes; &unknown;", "cut copy paste notes unknown"),
        ("see https://example.org/some-page?id=3&amp;lang=en, or www.example.org/about now", "see or now"),
        ("awww.that is cute", "awww that is cute"),
        ("看https://example.org/a喜欢", "看 喜欢"),
        ("write to first.last+tag@mail.example.org. Thanks @someone", "write to thanks someone"),
        ("<P class=\"lead\">One<br/>two <a hidden href=/page title='x > y'>link</a></P>", "one two link"),
        ("<!DOCTYPE html><style>td {color: red}</style><!-- note --><script>var xy</script>body", "body"),
        ("one&lt;br&gt;two", "one two"),
        ("if low<mid and mid>top, List<String> <IBM>", "if low mid and mid top list string ibm"),
    ],
)
def test_markup_is_no_words(text, words):
    assert Tokenizer()(text) == words_of(Corpus.from_texts([text]))[0] == words.split()


@quick
@given(st.text("ab é'\"&>"))
def test_escaping_does_not_matter(text):
    assert Tokenizer()(html.escape(text)) == Tokenizer(strip_markup=False)(text)


@pytest.mark.parametrize("opening", ["<!-- ", "<script> ", "<a bb ", "aa.", "&amp", "<a b='"])
def test_long_texts_with_unclosed_markup_keep_their_words(opening):
    assert Tokenizer()(opening * 20_000 + " @ end")[-1] == "end"


@dataclass(frozen=True)
class Own(Tokenizer):
    """It has fields with the names that a user would choose."""

    stem: int = 3
    phrases: tuple = ("its own",)

    def words(self, piece):
        return [word[: self.stem] for word in super().words(piece)]


@pytest.mark.parametrize("give_back", [False, True])
@pytest.mark.parametrize("tokenizer", [Tokenizer(), Own()], ids=["plain", "subclass"])
def test_tokenizers_of_earlier_files_leave_markup_in(tokenizer, give_back):
    saved = encode_tokenizer(tokenizer)
    for name in ("strip_markup", "stemming", "known_phrases"):
        del saved.get("state", saved)[name]
    with giving_back(tokenizer if give_back else None):
        assert decode_tokenizer(saved)("one &amp; two") == ["one", "amp", "two"]
    assert tokenizer("one &amp; two") == ["one", "two"]


def test_a_corpus_of_counts_leaves_markup_in():
    assert words_of(Corpus.from_counts([[1]], ["amp"]).like("&amp;")) == [["amp"]]


def test_stop_words_go_before_stemming():
    assert Tokenizer(["running"], stemming="english")("running runs") == ["run"]
    tokenizer = Tokenizer("german", stemming="german")
    assert words_of(Corpus.from_texts(["Die Häuser und das Haus"], tokenizer=tokenizer)) == [["haus", "haus"]]


def test_only_english_names_a_language_in_a_list():
    assert Tokenizer(["german"])("die German") == ["die"]
    assert words_of(Corpus.from_texts(["die German"], stop_words="german")) == [["german"]]


def test_elided_function_words_are_stop_words():
    assert Tokenizer("french")("Qu\u2019il chante, c'est d'une beauté") == ["chante", "beauté"]


def test_every_language_has_words_that_it_drops():
    for language in stop_word_languages():
        text = " ".join(Tokenizer(language).stop_words)
        assert len(Tokenizer(language)(text)) < len(Tokenizer()(text))


@pytest.mark.parametrize("language", ["klingon", True])
def test_an_unknown_stemmer_is_refused_with_the_choices(language):
    with pytest.raises(ValueError, match=r"stemming must be None or a language.*english"):
        Tokenizer(stemming=language)


def test_a_function_gives_its_tokens_as_they_are():
    corpus = Corpus.from_texts(["The C++ a #Tag"], tokenizer=str.split, stop_words=["the"])
    assert words_of(corpus) == [["C++", "a", "#Tag"]]
    assert words_of(pickle.loads(pickle.dumps(corpus)).like("THE C#")) == [["C#"]]
    assert words_of(Corpus.from_counts([[1]], ["a b"], tokenizer=lambda text: [text]).like("a b")) == [
        ["a b"]
    ]


@pytest.mark.parametrize(
    ("tokenizer", "cause"),
    [
        (str.lower, "list of strings, not a str"),
        (lambda text: None, "not a NoneType"),
        (lambda text: [1], "gave a int"),
        (lambda text: [], "no word left by"),
        (Tokenizer, r"must be a Tokenizer\(...\) or a function"),
    ],
)
def test_a_function_that_gives_no_tokens_is_named(tokenizer, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Corpus.from_texts(["some text"], tokenizer=tokenizer)


def test_a_saved_fit_asks_for_its_function(tmp_path):
    path, corpus = tmp_path / "fit.nc", Corpus.from_texts(["a C++ b"], tokenizer=str.split, stop_words=["a"])
    zoo.Unigram().fit(corpus).save(path)
    zoo.load(path).save(path)
    with pytest.raises(MissingCode, match=r"str\.split.*tokenizer="):
        zoo.load(path).transform(["C++"])
    assert words_of(zoo.load(path, tokenizer=lambda text: text.split()).corpus.like("a C++")) == [["C++"]]
    for other in (str.splitlines, Tokenizer()):
        with pytest.raises(ValueError, match="tokenizer differs"):
            zoo.load(path, tokenizer=other)


def test_a_disk_corpus_asks_for_a_function_that_refuses_the_test_sentence(tmp_path):
    def second_field(text):
        return text.split("|")[1].split()

    path = zoo.DiskCorpus.from_texts(["x|a b"], tmp_path / "disk", tokenizer=second_field).path
    with pytest.raises(MissingCode, match="second_field"):
        zoo.DiskCorpus(path).tokenizer("x|a")
    assert zoo.DiskCorpus(path, tokenizer=second_field).tokenizer("x|a") == ["a"]
