"""The tables, corpora and networks that a command names."""

import re
from argparse import Namespace
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

import ppl_models as zoo
from ppl_models.cli.arguments import CORPORA, NETWORKS
from ppl_models.cli.options import given, refuse
from ppl_models.corpus.languages import stop_word_languages
from ppl_models.tables.states import tidy
from ppl_models.text_files import open_text, suffix_of

READER = "delimiter", "quotes", "decimal", "header", "names", "skip", "sheet", "missing", "keep"
TABLE = *READER, "verbatim", "drop"
PRUNING = "min_df", "max_df", "max_words"
TOKENIZER = "stemming", "known_phrases", "keep_markup"
RAW_TEXT = "text", "vocabulary", "stop_words", "phrases", "passages", *TOKENIZER
DOCUMENTS = *RAW_TEXT, *PRUNING


def embedded(name: str, choices: tuple[str, ...], shadows: Callable[[Path], bool]) -> Any:
    """The data of this name, unless a file has it."""
    function = name.replace("-", "_")
    if function.replace("_", "-") not in choices or shadows(Path(name)):
        return None
    return getattr(zoo.datasets, function)()


def network(name: str, options: Namespace) -> Any:
    if (net := embedded(name, NETWORKS, Path.is_file)) is not None:
        return net
    if not Path(name).expanduser().exists():
        raise ValueError(f"{name!r} is neither a file nor one of the networks {', '.join(NETWORKS)}.")
    return zoo.BayesNet.read(name, **given(options, "format", "encoding"))


def table(path: str, options: Namespace, **known: Any) -> pd.DataFrame:
    refuse(options, DOCUMENTS, "a table of features")
    ids, dropped = [tidy(options.ids)] if options.ids else [], list(map(tidy, options.drop))
    verbatim = [*ids, *dropped, *options.verbatim]
    rows = zoo.read_table(path, text=verbatim, **given(options, "encoding", *READER), **known)
    return (rows.set_index(ids) if ids else rows).drop(columns=set(dropped) - set(ids))


def steps(options: Namespace, **known: Any) -> pd.DataFrame:
    """A table of sequences."""
    refuse(options, ["format"], "a table of sequences")
    return table(options.data, options, **known)


def table_of_nodes(path: str, options: Namespace, states: Mapping[str, Any]) -> pd.DataFrame:
    # Only a column that is no node can be in doubt, and its name is then the cause.
    rows = table(path, options, states=states, strict="rows")
    if stray := [name for name in rows.columns if name not in states]:
        cause = zoo.BayesNet(list(states)).unknown_node(stray[0])
        raise ValueError(f"{path}: {cause} Rename that column, or --drop it.")
    return rows


def holds_documents(options: Namespace) -> bool:
    """Whether data that could be either is texts, and not a table of features."""
    path = Path(options.data).expanduser()
    is_embedded = options.data.replace("_", "-") in CORPORA and not path.exists()
    is_json = suffix_of(path) in (".jsonl", ".ndjson", ".json")
    return bool(given(options, "format", *DOCUMENTS)) or path.is_dir() or is_embedded or is_json


def corpus(options: Namespace, training: Any = None) -> Any:
    """The documents. Texts are tokenised as `training`'s were."""
    if (documents := embedded(options.data, CORPORA, Path.exists)) is not None:
        refuse(options, (*TABLE, "format", "ids", *RAW_TEXT), "an embedded corpus")
        return documents.prune(**pruning) if (pruning := given(options, *PRUNING)) else documents
    refuse(options, ("verbatim", "drop"), "documents")
    keywords = given(options, "format", "vocabulary", "encoding", "ids", "text", *PRUNING, *READER)
    if stop_words := getattr(options, "stop_words", None):
        keywords["stop_words"] = [word for each in stop_words for word in _words_in(each, options)]
    if given(options, *TOKENIZER):
        keywords["tokenizer"] = _tokenizer(options)
    documents = zoo.Corpus.read(
        options.data, like=training, **keywords | given(options, "phrases", "passages")
    )
    if documents.texts is None:
        refuse(options, TOKENIZER, "counts")
    return documents


def _tokenizer(options: Namespace) -> zoo.Tokenizer:
    phrases = []
    if options.known_phrases is not None:
        with open_text(Path(options.known_phrases).expanduser(), options.encoding) as file:
            phrases = [phrase for line in file if (phrase := line.strip().strip(',;"'))]
        if not phrases:
            raise ValueError(f"--known-phrases {options.known_phrases} holds no phrase.")
    return zoo.Tokenizer(
        strip_markup=not options.keep_markup, stemming=options.stemming, known_phrases=phrases
    )


def _words_in(path: str, options: Namespace) -> list[str]:
    """A list may be typed with commas, or saved from a spreadsheet."""
    if path == "english":
        return [path]
    if not Path(path).expanduser().is_file():
        if path in (languages := stop_word_languages()):
            return list(zoo.Tokenizer(path).stop_words)
        if path.isalpha() and not Path(path).exists():
            raise ValueError(f"--stop-words {path} is neither a file nor one of {', '.join(languages)}.")
    with open_text(Path(path).expanduser(), options.encoding) as file:
        return re.findall(r'[^\s,;"]+', file.read())
