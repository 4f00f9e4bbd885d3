import csv
import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_models as zoo
from ppl_models.tables import delimited

CLEAN = "sky,windy,showers,degrees\nsun,True,0,24.5\n,False,5,-1.25\nZürich,True,,1021.5\n"
EXPECTED = pd.DataFrame(
    {
        "sky": ["sun", None, "Zürich"],
        "windy": [True, False, True],
        "showers": pd.array([0, 5, None], "Int64"),
        "degrees": [24.5, -1.25, 1021.5],
    }
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAME = {
    "clean": CLEAN,
    "mark and Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last line end": CLEAN.rstrip(),
    "decimal commas": EUROPEAN,
    "decimal commas and a title": "Weather, by day\n" + EUROPEAN,
    "thousands": EUROPEAN.replace("1021", "1.021"),
    "Excel's hint": "sep=;\n" + EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " , "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n \n"),
    "title": "Weather, by day\n\n" + CLEAN,
    "padded title": "Weather,,,\nExported,today,,\n,,,\n" + CLEAN,
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "floats": CLEAN.replace(",0,", ",0.0,").replace(",5,", ",5.0,"),
    "capitals": CLEAN.replace("True", "TRUE"),
    "decomposed": CLEAN.replace("ü", "u\u0308"),
    "header again": CLEAN.replace("Zürich", CLEAN.split()[0] + "\nZürich"),
    "percentages": CLEAN.replace("5\n", "5%\n"),
    "units in cells": CLEAN.replace("5\n", "5 °C\n"),
    "NA among numbers": CLEAN.replace(",,", ",NA,"),
    **{
        gap: CLEAN.replace(",,", f",{gap},").replace("\n,", f"\n{gap},")
        for gap in ("?", "N/A", "NULL", "nan")
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "table.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return zoo.read_table(path, **options)

    return read


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_clean_table(read, form):
    pd.testing.assert_frame_equal(read(SAME[form]), EXPECTED)


def test_gzip_and_other_encodings(read, tmp_path):
    (tmp_path / "table.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    assert zoo.read_table(tmp_path / "table.csv.gz").equals(EXPECTED)
    for encoding in ("cp1252", "utf-16"):
        assert read(CLEAN.encode(encoding), encoding=encoding).equals(EXPECTED)
        with pytest.raises(ValueError, match="encoding="):
            read(CLEAN.encode(encoding))


@pytest.mark.parametrize(
    ("content", "cause", "options", "expected"),
    [
        ("x,y\nEU,1\nNA,2", "Line 3 has 'NA' in the column 'x'", {"keep": "NA"}, ["EU", "NA"]),
        ("x,y\nEU,1\nNA,2", "keep='NA' or missing='NA'", {"missing": "NA"}, ["EU", None]),
        ("x,y\nNone,1\nmild,2", "keep='None'", {"states": {"x": ["mild", "None"]}}, ["None", "mild"]),
        ("x,y\nNone,a\n1,b", "keep='None'", {"keep": "None"}, ["None", "1"]),
        ("x;y\n1.234;a\n2.500;b", "decimal=", {"decimal": ","}, [1234, 2500]),
        ('x,y\n"1,234",a\n"2,500",b', "decimal=", {"decimal": ","}, [1.234, 2.5]),
        ("x,y\n1.5,a\n#DIV/0!,b\n2,c", "Line 3.*among numbers", {"missing": "#DIV/0!"}, [1.5, None, 2]),
        ("x,y\nkg,a\n1,b\n2,c", "'kg'.*among numbers", {"strict": False}, ["kg", "1", "2"]),
        ("x,y\nAa,1\naa,2", "'aa'.*'Aa'", {"text": "x"}, ["Aa", "aa"]),
        ("x,y\na,1\nb,2\nTotal,3", "Line 4 .* totals", {"keep": "Total"}, ["a", "b", "Total"]),
        ("x,y\nx,z\nw,y", "header=True", {"header": True}, ["x", "w"]),
        ("1,2\n3,4", "header=False", {"names": ["x", "y"]}, [1, 3]),
        ("x;y,z\na;b,c", "delimiter=", {"delimiter": ";"}, ["a"]),
        ("x,y,z\n-,,-\n1.5,a,2", "Line 2 looks like a row of units", {"missing": "-"}, [None, 1.5]),
        ("x,y,z\nkg,,-\n1.5,a,2", "row of units, with '-'", {"text": "x"}, ["kg", "1.5"]),
        ("by,me\nx,y,z\n1,2,3", "skip=", {"skip": 1}, [1]),
    ],
)
def test_a_doubt_is_named_and_an_option_settles_it(read, content, cause, options, expected):
    with pytest.raises(ValueError, match=f"table.csv: .*{cause}"):
        read(content)
    assert cells(read(content, **options)["x"]) == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,y\nNone,1\nmild,\n", ["None", "mild"]),
        ("x,y\n+,1\n-,2\n", ["+", "-"]),
        ("x,y\n1.5,a\nNone,b\n-,c\n", [1.5, None, None]),
        ("x;y\n1.234;0,5\n", [1234]),
        ("x,y\n1.234,a\n", [1.234]),
        ("x,y\n007,a\n7,b\n", ["007", "7"]),
        ("x,y\n9007199254740993,a\n", ["9007199254740993"]),
        ("x,y\n1,a\n2,b\n3+,c\n", ["1", "2", "3+"]),
        ("x,y\n1.5kg,a\n2kg,b\n", [1.5, 2]),
        ("x,y\n1.5 g,a\n2 kg,b\n", ["1.5 g", "2 kg"]),
        ("x,y\n5 mg,a\n10 mg,b\n", ["5 mg", "10 mg"]),
        (",x\na,1\nb,2\n", [1, 2]),
    ],
)
def test_what_the_file_itself_settles(read, content, expected):
    assert cells(read(content)["x"]) == expected


def test_known_states_are_never_gaps_and_other_spellings_are(read):
    states = {"a": ["?", "NA"], "b": ["FALSE", "TRUE"], 3: ["1", "2"]}
    table = read("a,b,3\n?,true,1.0\nNA,NA,None\nx,False,7\n", states=states, missing=["NA", "x"])
    assert {name: cells(column) for name, column in table.items()} == {
        "a": ["?", "NA", None],
        "b": ["TRUE", None, "FALSE"],
        3: ["1", None, "7"],
    }


def test_numbered_columns_do_not_make_a_row_of_data_the_header(read):
    table = read("7,7\n0,1\n1,0\n", states={"0": [0, 1, 7], "1": [0, 1, 7]})
    assert table.to_numpy().tolist() == [[7, 7], [0, 1], [1, 0]]


def test_documents_stay_as_written(read):
    documents = ["NA", "", 'one,\n\n"two"', "1.0", " padded ", "long " * 100_000]
    content = pd.DataFrame({"text": documents, "n": 1}).to_csv(index=False, quoting=csv.QUOTE_NONNUMERIC)
    assert read(content, text="text")["text"].tolist() == documents
    assert read('text\nyes, sir\n""\nno, sir\n', text="text")["text"].tolist() == ["yes, sir", "", "no, sir"]
    unquoted = read('n\ttext\n1\t"Hi\n2\tsaid "he" \n', text="text")
    assert unquoted["text"].tolist() == ['"Hi', 'said "he" ']


def test_plain_and_padded_measurements_agree_to_the_last_bit(read):
    rng = np.random.default_rng(0)
    values = np.append(rng.normal(size=200) * 10.0 ** rng.integers(-9, 9, 200), [np.nan, np.nan])
    texts = [*map(str, values[:-2]), "NA", "-999"]
    table = read("x,y\n" + "".join(f"{text},{text} \n" for text in texts), missing="-999")
    np.testing.assert_array_equal(table, np.column_stack([values, values]))


@pytest.mark.parametrize("options", [{}, {"strict": False}, {"text": "y"}, {"states": {"x": [1, 2]}}])
@pytest.mark.parametrize("units", ["-,", "[kg],", "%,-"])
def test_a_row_of_units_is_never_a_row_of_data(read, units, options):
    with pytest.raises(ValueError, match="Line 2 looks like a row of units"):
        read(f"x,y\n{units}\n1,a\n2,b\n", **options)


def test_a_row_like_a_header_of_numbers_is_kept_among_whole_numbers(read):
    assert read("0,1\n1,1\n0,1\n", header=True).to_numpy().tolist() == [[1, 1], [0, 1]]
    assert read("0,1\n1.5,2.5\n0,1\n3,4\n", header=True).to_numpy().tolist() == [[1.5, 2.5], [3, 4]]


def test_a_number_for_a_gap_may_be_written_as_a_fraction(read):
    for missing in ("-999", [-999.0]):
        assert cells(read("x\n1.5\n-999.0\n-999\n", missing=missing)["x"]) == [1.5, None, None]


@pytest.mark.parametrize("form", SAME)
def test_the_rows_below_those_that_are_judged_are_read_alike(read, form, monkeypatch):
    monkeypatch.setattr("ppl_models.tables.margins.TOP_ROWS", 4 if "title" in form or "hint" in form else 2)
    pd.testing.assert_frame_equal(read(SAME[form]), EXPECTED)


@pytest.mark.parametrize("mark", ".,")
@pytest.mark.parametrize(
    "late", ["", "NA", " 7 ", "1 000", "1.234", "1,234", "1e3", "-inf", "oops", "9" * 30]
)
def test_fractions_that_pandas_converts_are_read_as_any_others(read, mark, late, monkeypatch):
    def outcome(**options):
        try:
            return repr(read(f"x;y\n0{mark}5;None\n\n2;b\n{late};c\n", **options).to_dict("list"))
        except ValueError as error:
            return str(error)

    monkeypatch.setattr("ppl_models.tables.margins.TOP_ROWS", 2)
    assert outcome() == outcome(missing="-999")  # A number for a gap keeps pandas from converting.


def test_columns_that_are_not_asked_for_raise_no_doubt(read):
    assert read("x,y\n1,NA\n2,EU\n", columns="x").to_dict("list") == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "no table"),
        ('a,b\n"x\ny",1\nz\n', {}, "Line 4 has a width of 1"),
        ("a,b\nx,1\nz,2,3\n", {}, "Line 3 has a width of 3"),
        ('a,b\nx,1\n"z,2\nw,3\n', {}, "Line 3 opens a quote"),
        ("a,a\n1,2\n", {}, "'a' 2 times"),
        ("a,,c\n1,2,3\n", {}, "no name to column 2"),
        ("a,b\n1,2\n", {"text": "c"}, "No column is named 'c'"),
        ("a,b\n1,2\n", {"names": ["c"]}, "needs 2 different names"),
        ("a,b\n1,2\n", {"delimiter": "::"}, "one ASCII character"),
        ("a,b\n1,2\n", {"skip": 9}, "no table"),
        ("," * delimited.MOST_COLUMNS, {}, "limit is 100,000"),
        ("," * 50_000 + "\n" * 5000 + "a", {}, "limit is 100,000,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused(read, content, options, cause):
    with pytest.raises(ValueError, match=cause):
        read(content, **options)


def test_the_headerless_votes_and_mushrooms(shared_data):
    for name in ("house-votes-84.data", "agaricus-lepiota.data"):
        path = shared_data / "tables" / name
        expected = pd.read_csv(path, header=None, na_values="?").rename(columns=str)
        pd.testing.assert_frame_equal(zoo.read_table(path), expected)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.lists(st.text('ab1 ,;\t"\n|', max_size=4), min_size=2, max_size=2), max_size=5),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    content, rows = io.StringIO(), [[f"w{first}", second] for first, second in rows]
    csv.writer(content, delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows([["x", "y"], *rows])
    (path := tmp_path_factory.getbasetemp() / "written.csv").write_bytes(content.getvalue().encode())
    assert zoo.read_table(path, text=["x", "y"]).to_numpy().tolist() == rows


def test_random_text_is_a_table_or_our_own_error(read):
    rng, pieces = np.random.default_rng(0), [*',,;\t""\n\n\n 1a.-%', "NA", "1,5", "true", "Total", "inf"]
    n_read = 0
    for _ in range(400):
        try:
            n_read += isinstance(read("".join(rng.choice(pieces, rng.integers(20)))), pd.DataFrame)
        except ValueError as error:
            if not str(error).partition(": ")[2].startswith(("Line ", "It ", "Both ")):
                raise
    assert n_read > 50


def test_only_the_same_cells_repeat_the_header(read):
    table = read('a,b\nab,\n"a","b",\na b,\n', header=True)
    assert table["a"].tolist() == ["ab", "a b"]


def test_a_bare_gap_among_spaces_keeps_its_column(read):
    table = read('"x" "y"\nNA 1\n"w" 2\n')
    assert cells(table["x"]) == [None, "w"]
    assert cells(table["y"]) == [1, 2]
