"""The commands and their options. Nothing here imports the library, so that --help is immediate."""

from argparse import SUPPRESS, Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import Any, NoReturn

from ppl_models.cli.terminal import say

NETWORKS = "asia", "burglar-alarm", "sprinkler"
CORPORA = "state-of-the-union", "bars"
METHODS = "gibbs, svi, nuts, em, variational_em, cvb0, laplace or exact"

_MODEL = (
    "any model of the zoo, such as lda, hdp, correlated-topics, naive-bayes, hmm or network; or a network's "
    f"file, or {', '.join(NETWORKS)}"
)
_DATA = f"a table; a folder or file of texts or counts; or {' or '.join(CORPORA)}"


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        say(f"error: {message}. See {self.prog} --help.")
        self.exit(2)


class Version(Action):
    def __call__(self, parser: ArgumentParser, *given: Any) -> None:
        from importlib.metadata import version

        print(version("ppl-models"))
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(prog="ppl-models", description="A zoo of generative models.")
    parser.add_argument("--version", action=Version, nargs=0, default=SUPPRESS, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, add_options, purpose in (
        ("fit", _fit, "fit a model to texts or a table, and save it"),
        ("topics", _topics, "show a saved fit's topics, or its documents' shares"),
        ("predict", _predict, "apply a saved fit to new rows or documents"),
        ("query", _query, "ask a belief network, given evidence or interventions"),
        ("compare", _compare, "fit several methods or models to the same data, and score them"),
        ("demo", None, "find topics in the State of the Union, and compare Gibbs, SVI and NUTS"),
    ):
        description = f"{purpose[0].upper()}{purpose[1:]}."
        command = commands.add_parser(name, help=purpose, description=description, allow_abbrev=False)
        if add_options:
            add_options(command)
        command.add_argument("--debug", action="store_true", help="show an error's traceback")
    return parser


def _fit(command: ArgumentParser) -> None:
    command.usage = "%(prog)s MODEL DATA --out FIT.nc [options]"
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--out", required=True, metavar="FIT.nc", help="where to save the fit")
    add("--checkpoint", metavar="FOLDER", help="save progress here; the same command resumes from it")
    add("--method", help=f"{METHODS}; by default the model's own")
    add("-k", type=int, metavar="N", help="how many topics, components, clusters or states")
    _learning(command)


def _compare(command: ArgumentParser) -> None:
    command.usage = "%(prog)s MODEL[,MODEL...] DATA [options]"
    add = command.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("--methods", type=_words, metavar="A,B", help=f"any of {METHODS}")
    add("-k", type=_counts, metavar="N,N", help="numbers of topics, components, clusters or states")
    add("--score", choices=("held_out", "loo"), help="held_out by default")
    add("--held-out", type=float, metavar="SHARE", help="of the documents or rows (0.2)")
    add("--repeats", type=int, metavar="N", help="runs of each, for the spread over seeds (1)")
    add("--plot", metavar="FILE", help="save the picture, as .png, .svg or .pdf")
    _table_out(command)
    _learning(command)


def _topics(command: ArgumentParser) -> None:
    command.add_argument("fit", metavar="FIT.nc")
    add = command.add_mutually_exclusive_group().add_argument
    add("-n", "--words", type=int, default=8, metavar="N", help="words for each topic (8)")
    add("--documents", action="store_true", help="each training document's shares")
    add("--weights", action="store_true", help="every word's weight in each topic")
    add("--coefficients", action="store_true", help="the regression of --prevalence or --response")
    _table_out(command)


def _predict(command: ArgumentParser) -> None:
    command.usage = "%(prog)s FIT.nc DATA [options]"
    add = command.add_argument
    add("fit", metavar="FIT.nc")
    add("data", metavar="DATA", help=_DATA)
    add("--rule", choices=("bayes", "map", "gibbs"), help="a classifier's decision rule (bayes)")
    add("--seed", type=int, metavar="N", help="for the Gibbs rule")
    add("--node", help="the node of a network to predict; without it, every gap is filled")
    _table_out(command)
    _files(command)
    _documents(command)


def _query(command: ArgumentParser) -> None:
    command.usage = "%(prog)s NETWORK [NODE ...] [options]"
    add = command.add_argument
    add("network", metavar="NETWORK", help=f"a network's file, a saved fit, or {', '.join(NETWORKS)}")
    add("nodes", metavar="NODE", nargs="*", default=[], help="by default, all that are not given or set")
    add("-e", "--evidence", **_repeated("NODE=STATE", "what was seen"))
    add("--do", **_repeated("NODE=STATE", "what is set by intervention"))
    add("--table", metavar="FILE", help="rows of evidence, with a column for each node that was seen")
    add("--method", choices=("exact", "forward", "likelihood_weighting", "gibbs"), help="exact by default")
    add("--draws", type=int, metavar="N", help="for a sampling method")
    add("--seed", type=int, metavar="N", help="for a sampling method")
    _table_out(command)
    _files(command)


def _learning(command: ArgumentParser) -> None:
    add = command.add_argument_group("the model").add_argument
    add("--labels", metavar="COLUMN", help="the classes; 'folder' for a folder of folders")
    add("--prevalence", metavar="FORMULA", help="what the topics' shares depend on, as in 'party + year'")
    add("--content", metavar="COLUMN", help="the groups that word the topics differently")
    add("--time", metavar="COLUMN", help="each document's number or date, for dynamic-topics")
    add("--response", metavar="COLUMN", help="what supervised-lda predicts")
    add("--keywords", **_repeated("NAME=A,B", "a topic of keyword-topics, and its words"))
    add("--kind", **_repeated("COLUMN=KIND", "such as categorical, count, gaussian, time or text"))
    add("--edge", nargs=2, **_repeated(("PARENT", "CHILD"), "of 'network', which otherwise searches"))
    add("--by", metavar="COLUMN", help="the sequence that each row is in, for hmm")
    add("--columns", type=_words, metavar="A,B", help="those that hmm observes (all the others)")
    add("--set", **_repeated("NAME=VALUE", "any other option, as in alpha=0.5 or alpha=learn"))
    add = command.add_argument_group("the run").add_argument
    add("--seed", type=int, metavar="N", help="fixes the result")
    add("--chains", type=int, metavar="N", help="chains, or restarts (4)")
    add("--workers", type=int, metavar="N", help="threads (all cores)")
    add("--memory", type=float, metavar="BYTES", help="for the stored draws (1e9)")
    add("--warmup", type=int, metavar="N", help="steps before the first draw")
    add("--draws", type=int, metavar="N", help="draws to store for each chain")
    add("--tune", **_repeated("NAME=VALUE", "any other option of the method, as in thin=5"))
    _files(command)
    add = _documents(command)
    add("--stop-words", **_repeated("WORDS", "a language, or a file of words to leave out"))
    add("--stemming", metavar="LANGUAGE", help="cut words to their stems")
    add("--phrases", action="store_true", default=None, help="learn phrases, such as supreme_court")
    add("--known-phrases", metavar="FILE", help="phrases to join, one on each line")
    add("--keep-markup", action="store_true", default=None, help="leave HTML, URLs and e-mail addresses in")
    add("--min-df", type=_count_or_share, metavar="N", help="drop words in fewer documents, or a share")
    add("--max-df", type=_count_or_share, metavar="N", help="drop words in more documents, or a share")
    add("--max-words", type=int, metavar="N", help="keep only the most frequent words")


def _files(command: ArgumentParser) -> None:
    add = command.add_argument_group("files").add_argument
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (utf-8)")
    add("--format", help="of texts, counts or a network, where the file's name does not tell")
    add("--ids", metavar="COLUMN", help="the rows' or documents' labels")
    add = command.add_argument_group("tables").add_argument
    add("--delimiter", type=_delimiter, help="one character, 'tab' or 'space'")
    add("--quotes", action=BooleanOptionalAction, help="whether double quotes enclose cells")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    add("--header", action=BooleanOptionalAction, help="whether the first row names the columns")
    add("--names", type=_words, metavar="A,B", help="the columns' names; without a header, 0, 1, ...")
    add("--skip", type=int, metavar="N", help="lines above the table")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--missing", **_repeated("TEXT", "a further spelling of a missing cell"))
    add("--keep", **_repeated("TEXT", "a spelling, such as NA or None, that is a state"))
    add("--verbatim", **_repeated("COLUMN", "a column of labels, to take as written"))
    add("--drop", **_repeated("COLUMN", "a column to leave out"))


def _documents(command: ArgumentParser) -> Any:
    add = command.add_argument_group("documents").add_argument
    add("--text", metavar="COLUMN", help="the column or field that holds the texts")
    add("--vocabulary", metavar="FILE", help="the words of a file of counts, one on each line")
    add(
        "--passages", type=_passages, metavar="SIZE", help="cut texts into paragraphs, lines or so many words"
    )
    return add


def _table_out(command: ArgumentParser) -> None:
    command.add_argument("-o", "--out", metavar="FILE", help="write CSV, or TSV; - for standard output")


def _repeated(metavar: Any, purpose: str) -> dict[str, Any]:
    return {"action": "append", "default": [], "metavar": metavar, "help": f"{purpose}; repeatable"}


def _words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",")]


def _counts(text: str) -> list[int]:
    if not all(word.isdecimal() for word in _words(text)):
        raise ArgumentTypeError(f"expected whole numbers, as in 5,10,20, not {text!r}")
    return list(dict.fromkeys(map(int, _words(text))))


def _count_or_share(text: str) -> float:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        raise ArgumentTypeError(f"expected a count such as 5 or a share such as 0.5, not {text!r}") from None


def _passages(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _delimiter(text: str) -> str:
    return {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
