import random
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ppl_models.corpus import Corpus, Tokenizer, tokens
from tests.ppl_models.corpus.helpers import quick, words_of


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Caf\u00e9 cafe\u0301", ["café", "café"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("don't don\u2019t 'quoted'", ["don't", "don't", "quoted"]),
        ("\ufb01nal co\u00adoperate", ["final", "cooperate"]),
        ("a 1999 2nd mp3 well-known snake_case", ["mp3", "well", "known", "snake", "case"]),
        ("", []),
    ],
)
def test_words(text, words):
    assert Tokenizer()(text) == words


def test_options():
    tokenizer = Tokenizer(["The"], min_length=1, lowercase=False, keep_numbers=True, strip_possessives=True)
    assert tokenizer("The the Nation's 3 'S O'Shea") == ["the", "Nation", "3", "S", "O'Shea"]


@quick
@given(st.text())
def test_composition_does_not_matter(text):
    assert Tokenizer()(unicodedata.normalize("NFD", text)) == Tokenizer()(unicodedata.normalize("NFC", text))


@quick
@given(st.text("aB1_' -.\n"))
def test_the_ascii_pattern_agrees_with_the_general_one(text):
    assert Tokenizer()(text + " éé") == [*Tokenizer()(text), "éé"]


ODD = "aS1_'-. \n\x1f\0\xa0\xad\u2019\u2014\u0301\u200d\u03a3\u0130\u093f\ufb01\u2100\u00a8\u8a9e\ud800"


@pytest.mark.parametrize("seed", range(8))
def test_a_corpus_has_the_words_that_the_tokenizer_gives_text_by_text(seed, monkeypatch):
    monkeypatch.setattr(tokens, "MOST_PIECES", 50)
    rng = random.Random(seed)
    flags = (bool(seed & bit) for bit in (1, 2, 4))
    tokenizer = Tokenizer(["aa"], rng.randint(1, 2), *flags, joiners=rng.choice(["", "'", "-_.\u2014"]))
    texts = ["".join(rng.choices([*ODD, "'s", "aa", "b"], k=rng.randrange(40))) for _ in range(150)]
    expected = Corpus.from_tokens(map(tokenizer, texts))
    assert words_of(Corpus.from_texts(texts, tokenizer=tokenizer)) == words_of(expected)
    assert expected.n_tokens > 150


def test_stop_words_are_normalised_and_add_to_the_tokenizers():
    stop_words = iter(["CAFE\u0301"])
    corpus = Corpus.from_texts(["The café opens"], stop_words=stop_words, tokenizer=Tokenizer("english"))
    assert words_of(corpus) == [["opens"]]


def test_a_series_keeps_its_ids_order_and_empty_documents():
    corpus = Corpus.from_texts(pd.Series(["bb aa cc bb", "dd", "aa bb"], index=[7, 3, 5]), min_df=2)
    assert words_of(corpus) == [["bb", "aa", "bb"], [], ["aa", "bb"]]
    assert corpus.ids.tolist() == [7, 3, 5]


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        ("one text", {}, "not a str"),
        (pd.DataFrame({"a": ["aa"], "b": ["bb"]}), {}, "Pass text= .*'a', 'b'"),
        (pd.DataFrame({"a": ["aa"]}), {"text": "b"}, "text='b' must name one of the columns 'a'"),
        (["aa"], {"text": "b"}, "not a DataFrame"),
        ([], {}, "texts is empty"),
        (["aa", None], {}, "position 1 is missing"),
        (pd.Series(["aa", np.nan]), {}, "position 1 is missing"),
        ([b"aa"], {}, "decode"),
        ([["aa"]], {}, "is a list"),
        (["the"], {"stop_words": "english"}, "after dropping stop_words"),
        (["aa"], {"stop_words": "the"}, "a list of words or a language, not 'the'.* french"),
        (["a b"], {}, "min_length=2"),
        (["aa", "bb"], {"min_df": 2}, "min_df=2 leaves no word"),
        (["aa", "aa"], {"max_df": 0.5}, "max_df=0.5 leaves no word"),
        (["aa"], {"min_df": 1.5}, "min_df must be"),
        (["aa"], {"max_words": 0}, "max_words must be"),
    ],
)
def test_errors_name_the_cause(texts, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Corpus.from_texts(texts, **options)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("我喜欢猫。他喜欢狗", "我 喜欢 猫 他 喜欢 狗"),
        ("我用Python学习", "我 用 python 学习"),
        ("我 学 自然语言 处理", "我 学 自然语言 处理"),
        ("私は東京でコンピューターを使う", "私 東京 コンピューター 使う"),
        ("รัฐบาลทำงาน ฉันชอบกินข้าว", "รัฐบาล ทํางาน ฉัน ชอบ กิน ข้าว"),
        ("물 좀 주세요", "물 좀 주세요"),
        ("Acme™ Acme® Acme℠ Acme©2020 Acme™\ufe0fWidget", "acme acme acme acme acme widget"),
        ("a study¹ of CO₂ in km²", "study of co2 in km2"),
    ],
)
def test_other_scripts_and_signs(text, words):
    assert Tokenizer()(text) == words_of(Corpus.from_texts([text]))[0] == words.split()


def test_a_saved_tokenizer_treats_text_as_it_did():
    tokenizer = Tokenizer.restored({"stop_words": ["english", "upon"]})
    assert tokenizer("upon the English 自然语言") == ["the", "自然语言"]


def test_english_in_a_list_stands_for_its_function_words():
    text = "Once upon the time of English kings"
    assert Tokenizer(["english", "time"])(text) == ["english", "kings"]
    assert words_of(Corpus.from_texts([text], stop_words={"english", "time"})) == [["english", "kings"]]
    corpus = Corpus.from_texts([text], stop_words=["upon"], tokenizer=Tokenizer(["English"]))
    assert words_of(corpus) == [["once", "the", "time", "of", "kings"]]
