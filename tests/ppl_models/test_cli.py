import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ppl_models as zoo
from ppl_models.cli import main
from ppl_models.cli.terminal import show_columns

MANUAL = Path(__file__).parents[2] / "docs" / "command-line.md"
FILES = {
    "days.csv": "sky,showers,play\nNone,0,=1+1\nrain,5,no\nNone,,=1+1\nrain,4,no\n",
    "lawn.csv": "rain,wet\nyes,yes\nno,no\nno,yes\nyes,yes\n",
    "notes.csv": "id,body,kind\na,The goal won the match,sport\nb,A goal in a match,sport\nc,The vote,news\n",
}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command among the files. Gives its output, or its errors if it is meant to fail."""
    monkeypatch.chdir(tmp_path)
    for name, content in FILES.items():
        Path(name).write_text(content)

    def run(command, status=0):
        try:
            ended = main(shlex.split(command))
        except SystemExit as stopped:
            ended = stopped.code
        printed = capsys.readouterr()
        assert ended == status, printed.err
        return printed.err if status else printed.out

    return run


def exported(run, command, **options):
    return pd.read_csv(io.StringIO(run(f"{command} --out -")), index_col=0, **options)


def test_demo_prints_readable_topics_and_a_row_for_each_method(capsys):
    assert main(["demo"]) == 0
    printed = capsys.readouterr().out
    assert re.search(r"army.*navy|navy.*army", printed)
    scores = dict(re.findall(r"^(gibbs|svi|nuts) +-[\d.]+ ± [\d.]+ +([\d.]+)", printed, re.MULTILINE))
    assert list(scores) == ["gibbs", "svi", "nuts"]
    assert all(100 < float(score) < 190 for score in scores.values()), "200 words guessed evenly score 200"


def test_importing_the_package_loads_no_heavy_library():
    script = (
        "import sys, ppl_models; ppl_models.Gibbs(); assert not {'jax', 'numba', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fit_does_not_wait_for_arviz():
    script = (
        "import sys, ppl_models as zoo; "
        "zoo.LDA(2).fit(zoo.datasets.bars(20), zoo.Gibbs(2, 2, 1), chains=1, seed=0); "
        "assert not {'arviz', 'arviz_stats'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_help_loads_no_library():
    script = (
        "import sys, ppl_models.cli as cli; assert 'predict' in cli.build_parser().format_help(); "
        "assert not {'numpy', 'inference'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manuals_examples_run_in_order(run):
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL.read_text(), re.DOTALL))
    # The commands run in this process, which has the library loaded, and the rest in a shell.
    parts = re.split(r"^ppl-models (.*)\n", script, flags=re.MULTILINE)
    for shell, command in zip(parts[::2], parts[1::2], strict=False):
        subprocess.run(["sh", "-ec", shell], check=True)
        assert run(command) or "--out" in command
    assert {command.split()[0] for command in parts[1::2]} == {"fit", "topics", "predict", "query", "compare"}
    assert zoo.read_table("shares.csv").shape == (4, 3)
    assert zoo.read_table("scores.csv")["score"].notna().sum() == 3


def test_a_topic_fit_is_the_librarys_and_new_text_is_tokenised_alike(run):
    run(
        "fit lda notes.csv --text body --ids id --stop-words english -k 2 --set alpha=0.5 --method em "
        "--tune max-epochs=7 --chains 2 --seed 3 -o fit.nc"
    )
    corpus = zoo.Corpus.read("notes.csv", text="body", ids="id", stop_words="english")
    fit = zoo.LDA(2, alpha=0.5).fit(corpus, zoo.EM(max_epochs=7), chains=2, seed=3)
    assert zoo.load("fit.nc").topics.equals(fit.topics)
    assert exported(run, "topics fit.nc -n 2")["words"].tolist() == fit.summary(2)["words"].tolist()
    np.testing.assert_allclose(exported(run, "topics fit.nc --weights").T, fit.topics)
    Path("new.txt").write_text("The GOAL!\nvote\n")
    np.testing.assert_allclose(exported(run, "predict fit.nc new.txt"), fit.transform(["goal", "vote"]))
    Path("new.txt").write_text("nothing known\n")
    assert "No word" in run("predict fit.nc new.txt", 1)


def test_stop_words_may_be_typed_with_commas(run):
    Path("stop.txt").write_text('the, in;\n"won"\n')
    run("fit lsa notes.csv --text body -k 1 --stop-words stop.txt -o fit.nc")
    assert zoo.load("fit.nc").corpus.vocabulary.tolist() == ["goal", "match", "vote"]


def test_lsa_and_a_classifier_of_texts(run):
    run("fit lsa notes.csv --text body -k 2 -o lsa.nc")
    assert exported(run, "topics lsa.nc").columns.tolist() == ["singular_value", "words"]
    np.testing.assert_allclose(exported(run, "predict lsa.nc notes.csv"), zoo.load("lsa.nc").doc_vectors)
    run("fit naive-bayes notes.csv --text body --labels kind -o fit.nc")
    assert exported(run, "predict fit.nc notes.csv")["class"].tolist() == ["sport", "sport", "news"]


def test_a_classifier_knows_its_states_and_exports_formulas_as_text(run):
    assert "count: ['showers']" in run("fit naive-bayes days.csv --labels play -o fit.nc")
    Path("new.csv").write_text("note;showers;sky\nNA;?;None\nx;NA;NA\n")
    run("predict fit.nc new.csv -o out.csv")
    table = pd.read_csv("out.csv")
    assert table["class"][0] == "'=1+1"
    assert table["P(no)"].tolist() == pytest.approx([0.25, 0.5])
    Path("new.csv").write_text("showers,sky\n-,\n3,rain\n")
    assert "row of units" in run("predict fit.nc new.csv", 1)


def test_queries_are_the_librarys(run):
    net = zoo.datasets.sprinkler()
    net.write("net.bif")
    expected = net.query("rain", {"wet": "yes"}, do={"sprinkler": "no"})["rain"]
    for source in ("sprinkler", "net.bif"):
        answer = exported(run, f"query {source} rain -e wet=yes --do sprinkler=no")
        assert answer["probability"].tolist() == pytest.approx(expected.tolist())
    batch = net.query("cloudy", pd.read_csv("lawn.csv").assign(sprinkler="yes"))["cloudy"]
    np.testing.assert_allclose(exported(run, "query net.bif --table lawn.csv -e sprinkler=yes"), batch)
    assert "standard_error" in run("query sprinkler rain --method forward --draws 50 --seed 0")


def test_a_networks_fit_is_queried_and_predicts(run):
    run("fit network lawn.csv --edge rain wet --seed 0 --draws 50 --method exact -o fit.nc")
    fit = zoo.load("fit.nc")
    answer = exported(run, "query fit.nc rain -e wet=no").drop(columns="state")
    np.testing.assert_allclose(answer, fit.query("rain", {"wet": "no"})["rain"])
    Path("new.csv").write_text("rain,wet\nno,yes\nyes,NA\n")
    wet = fit.predict_proba(pd.DataFrame({"rain": ["no", "yes"]}), "wet")["yes"].tolist()
    assert exported(run, "query fit.nc --table new.csv")["wet=yes"].tolist() == pytest.approx([1, wet[1]])
    assert exported(run, "predict fit.nc new.csv --node wet")["P(yes)"].tolist() == pytest.approx(wet)
    assert exported(run, "predict fit.nc new.csv")["wet"].tolist() == ["yes", "yes"]


def test_odd_states_are_found_and_reach_the_terminal_as_text(run):
    Path("odd.csv").write_text("a=b,c\n>=1,\x1b[2J\n<1,\x9bx\u202e\n", encoding="utf-8")
    printed = run("fit network odd.csv --edge a=b c -o fit.nc") + run("query fit.nc -e 'a=b=>=1'")
    assert r"\x1b[2J" in printed
    assert not set(printed + run("query fit.nc -e c=wrong", 1)) & set("\x1b\x9b\u202e")


def test_a_narrow_terminal_gets_aligned_blocks(capsys, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "16")
    show_columns([("id", ["語語", "e\u0301"]), ("a", [0.5, None]), ("b", [-2e-7, 1.0])], n_labels=1)
    assert capsys.readouterr().out.splitlines() == [
        *("id         a", "語語  0.5000", "e\u0301", ""),
        *("id           b", "語語  -2.0e-07", "e\u0301       1.0000"),
    ]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit lda absent.txt -k 2 -o fit.nc", "absent.txt: No such file"),
        ("fit lda absent.txt -k 2 -o absent/fit.nc", "its folder does not exist"),
        ("fit lda absent.txt -k 2 -o .", "is a folder"),
        ("fit lda notes.csv -k 2 -o ./notes.csv", "would overwrite the input"),
        ("fit lda notes.csv -k 2 -o link.csv", "would overwrite the input"),
        ("fit lda . -k 2 -o notes.csv", "lies in the input"),
        ("fit lda notes.csv -k 2 -o fit.nc --checkpoint fit.nc", "would overwrite the file of --out"),
        ("query asia --table lawn.csv -o lawn.csv", "would overwrite the input"),
        ("query asia -o fit.nc", "would be written as CSV"),
        ("fit ldaa notes.csv -o fit.nc", "lda, lsa, mixture"),
        ("fit lda notes.csv -o fit.nc", "as in -k 10"),
        ("fit lda notes.csv -k 2 --set beta=1 -o fit.nc", "'beta' is not an option of lda"),
        ("fit lda notes.csv -k 2 --method em --warmup 5 -o fit.nc", "'warmup' is not an option of em"),
        ("fit network lawn.csv -k 2 -o fit.nc", "-k does not apply"),
        ("fit network lawn.csv --edge rain wte -o fit.nc", "--edge names 'wte'"),
        ("fit naive-bayes doubt.csv --labels y -o fit.nc", "--keep NA or --missing NA"),
        ("fit asia doubt.csv -o fit.nc", "no node 'x'"),
        ("topics days.csv", "days.csv is"),
        ("query asia -e smoke", "NODE=STATE"),
        ("query asia -e smoke=often", "no state 'often'"),
        ("query asia -e smoke=yes -e smoke=no", "two states"),
        ("compare lda,network lawn.csv", "different kinds of data"),
        ("compare lda notes.csv -k 2 --plot a.doc", "must end in"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(run, command, cause):
    Path("link.csv").hardlink_to("notes.csv")
    Path("doubt.csv").write_text("x,y\nNA,a\nEU,b\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (line,) = run(command, 1).splitlines()
    assert cause in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_folder_named_like_a_network_may_hold_the_output(run):
    Path("asia").mkdir()
    run("query asia smoke -o asia/smoke.csv")
    assert zoo.read_table("asia/smoke.csv")["probability"].tolist() == pytest.approx([0.5, 0.5])


def test_a_mistake_of_syntax_is_one_line(run):
    (line,) = run("fit lda notes.csv", 2).splitlines()
    assert "--out" in line


def test_the_options_of_the_run_reach_fit(run, monkeypatch):
    def refuse(model, data, **options):
        raise ValueError(repr(sorted(options.items())))

    monkeypatch.setattr(zoo.NaiveBayes, "fit", refuse)
    said = run("fit naive-bayes lawn.csv -k 2 --checkpoint progress --workers 1 --memory 1e6 -o fit.nc", 1)
    assert "[('checkpoint', 'progress'), ('memory', 1000000.0), ('workers', 1)]" in said


def test_ctrl_c_keeps_the_draws_and_every_earlier_file(run, monkeypatch):
    fit = zoo.NaiveBayes().fit(zoo.read_table("lawn.csv"), "wet")

    def interrupt(*arguments, **options):
        raise zoo.Interrupted(fit)

    monkeypatch.setattr(zoo.NaiveBayes, "fit", interrupt)
    for name in ("fit.nc", "fit.interrupted.nc"):
        Path(name).write_text("earlier")
    assert "fit.interrupted-2.nc" in run("fit naive-bayes lawn.csv --labels wet -o fit.nc", 130)
    assert Path("fit.nc").read_text() == Path("fit.interrupted.nc").read_text() == "earlier"
    assert zoo.load("fit.interrupted-2.nc").class_weights.equals(fit.class_weights)


def test_a_failing_method_does_not_lose_the_others(run):
    command = "compare network lawn.csv --edge rain wet --methods exact,cvb0 --held-out .5 -o out.csv"
    assert "cvb0 failed" in run(f"{command} --plot out.png", 1)
    assert Path("out.png").read_bytes().startswith(b"\x89PNG")
    assert zoo.read_table("out.csv").set_index("method")["score"]["exact"] < 0


def test_a_closed_pipe_is_quiet(run, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", pipe)
        assert run("query asia", 141) == ""


def test_the_same_command_carries_on_from_its_checkpoint(run):
    for out in ("first.nc", "second.nc"):
        run(f"fit lda bars -k 2 --warmup 5 --draws 5 --chains 2 --checkpoint progress/ -o {out}")
        Path("progress/chain-1.npz").unlink()
    assert zoo.load("first.nc").topics.equals(zoo.load("second.nc").topics)
    assert "another run" in run("fit lda bars -k 3 --checkpoint progress -o third.nc", 1)


MESSAGES = "sport\tThe goal won the match\nsport\tA goal in a match\nnews\tThe vote\n"


@pytest.mark.parametrize(
    ("name", "content", "reading", "learning"),
    [
        ("messages", MESSAGES, "--names kind,body", "--text body"),
        ("messages.txt", MESSAGES, "--names kind,body", "--text body --stop-words english"),
        ("messages.txt", "kind\tbody\n" + MESSAGES, "", "--text body"),
        ("messages.dat", "Sent today\nkind\tbody\n" + MESSAGES, "--skip 1", "--text body"),
        ("scores.data", "sport 1,5\nsport 1,25\nnews 9,5\n", "--names kind,x --delimiter space", ""),
    ],
)
def test_predict_reads_a_file_as_fit_did(run, name, content, reading, learning):
    Path(name).write_text(content)
    run(f"fit naive-bayes {name} {reading} {learning} --labels kind -o fit.nc")
    assert exported(run, f"predict fit.nc {name} {reading}")["class"].tolist() == ["sport", "sport", "news"]


def test_workbooks_and_parquet(run):
    notes = pd.read_csv("notes.csv")
    notes.to_parquet("notes.parquet")
    with pd.ExcelWriter("notes.xlsx") as book:
        for sheet in ("old", "new"):
            notes.to_excel(book, sheet_name=sheet, index=False)
    assert "--sheet" in run("fit naive-bayes notes.xlsx --text body --labels kind -o fit.nc", 1)
    run("fit naive-bayes notes.xlsx --sheet new --text body --labels kind -o fit.nc")
    assert exported(run, "predict fit.nc notes.parquet")["class"].tolist() == notes["kind"].tolist()


def test_stop_words_add_up(run):
    Path("stop.txt").write_text("won")
    run("fit lsa notes.csv --text body -k 1 --stop-words english --stop-words stop.txt -o fit.nc")
    assert zoo.load("fit.nc").corpus.vocabulary.tolist() == ["goal", "match", "vote"]
