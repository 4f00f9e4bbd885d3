"""Files as R, Weka, Excel, NumPy and pandas write them."""

import csv
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ppl_models as zoo

DAYS = pd.DataFrame({"sky": ["sun", "rain", "sun"], "showers": [0, 15, 1], "degrees": [24.5, -1.25, 1021.5]})
SPACED = "sky showers degrees\nsun 0 24.5\nrain 15 -1.25\nsun 1 1021.5\n"
ALIGNED = "sky   showers  degrees\nsun         0    24.5 \nrain       15    -1.25\nsun         1  1021.5\n"
WEKA = """% The weather, as Weka has it
@RELATION 'weather data'

@attribute 'the sky'\t{ sun, 'heavy rain', NA }
@ATTRIBUTE code {0,1}
@attribute degrees REAL
@attribute day date "yyyy-MM-dd"
@attribute note string

@data
sun,1,24.5,2024-01-05,'It\\'s fine, 5% cloud'
% A comment among the rows
'heavy rain', 0, ?, "2024-01-06", wet
{0 NA, 2 -3, 3 ?, 4 ?}
"""


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.txt", **options):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return zoo.read_table(tmp_path / name, **options)

    return read


def lists(table):
    return {name: [None if pd.isna(cell) else cell for cell in own] for name, own in table.items()}


@pytest.mark.parametrize(
    "content",
    [
        SPACED,
        ALIGNED,
        SPACED.replace(".", ","),
        "# " + SPACED,
        "# Station 4 of 7\n" + SPACED,
        "The weather in early March\n\n" + ALIGNED,
        "Weather in March 2024\n" + SPACED,
        ALIGNED.replace("\n", "\n----  -------  -------\n", 1),
        ALIGNED.replace("\n", "\n\n"),
        DAYS.to_string(index=False),
        DAYS.to_string(),
        DAYS.to_csv(sep=" ", index=False),
        DAYS.to_csv(sep=" "),
        *(
            '"sky" "showers" "degrees"\n"0" "sun" 0 24.5\n"1" "rain" 15 -1.25\n"2" "sun" 1 1021.5\n'.replace(
                " ", delimiter
            )
            for delimiter in " \t,"
        ),
    ],
)
def test_a_table_set_out_with_spaces_or_printed_with_row_names(read, content):
    pd.testing.assert_frame_equal(read(content), DAYS)


def test_aligned_cells_may_hold_spaces_or_nothing(read):
    table = read(
        "city      first name  age\nNew York  Ann          31\n"
        "Rome                    4\nOslo      Mary Jo      57\n"
    )
    assert lists(table) == {
        "city": ["New York", "Rome", "Oslo"],
        "first name": ["Ann", None, "Mary Jo"],
        "age": [31, 4, 57],
    }
    assert lists(read("rain wet\nyes yes\nno yes\nno no\n")) == {
        "rain": ["yes", "no", "no"],
        "wet": ["yes", "yes", "no"],
    }


def test_what_numpy_saves(tmp_path):
    values = np.random.default_rng(0).normal(size=(5, 3))
    for header in ("", "a b c"):
        np.savetxt(tmp_path / "values.txt", values, header=header)
        table = zoo.read_table(tmp_path / "values.txt")
        assert table.columns.tolist() == (header or "0 1 2").split()
        np.testing.assert_array_equal(table, values)


@pytest.mark.parametrize(
    "lines",
    [
        ["name", "Ann Lee", "Bo Kim", "Ann Kim"],
        ["full name", "Ann Lee", "Bo Kim"],
        ["ward", "Ward 3", "Ward 4", "Ward 3"],
        ["when", "2024-01-05 10:00", "2024-01-05 11:00"],
        ["note", "It rained.  We left", "It snowed.  We stayed at home", "Sun.  Good"],
        ["the note", "the cat sat", "the dog ran off", "the cow ate"],
    ],
)
def test_one_column_with_spaces_in_it_stays_one(read, lines):
    assert lists(read("\n".join(lines))) == {lines[0]: lines[1:]}
    assert lists(read("\n".join(f'"{line}"' for line in lines))) == {lines[0]: lines[1:]}


def test_a_short_row_among_spaces_is_named(read):
    with pytest.raises(ValueError, match="Line 5 has a width of 2"):
        read(SPACED + "rain 3\n")


@pytest.mark.parametrize("name", ["weather.arff", "weather.txt"])
def test_arff(read, name):
    table = read(WEKA, name)
    assert lists(table) == {
        "the sky": ["sun", "heavy rain", "NA"],
        "code": ["1", "0", "0"],
        "degrees": [24.5, None, -3],
        "day": ["2024-01-05", "2024-01-06", None],
        "note": ["It's fine, 5% cloud", "wet", None],
    }
    assert table["code"].cat.categories.tolist() == ["0", "1"]
    with pytest.raises(ValueError, match="Line 15 has a width of 2"):
        read(WEKA + "sun,1\n", name)
    with pytest.raises(ValueError, match=r"Line 11 has 'warm'"):
        read(WEKA.replace("24.5", "warm") + "sun,1,2.5,?,?\nsun,1,3.5,?,?\n", name)


@pytest.mark.parametrize(("delimiter", "mark"), [",.", ";,", " .", "\t."])
def test_r_quotes_every_word_but_a_gap(read, delimiter, mark):
    rows = [
        '""|"area"|"n"|"ok"',
        '"1"|"NA"|1.5|TRUE',
        '"2"|NA|NA|NA',
        '"3"|"None, NA, x"|2|FALSE',
        '"4"|"-"|3|NA',
    ]
    table = read("\n".join(rows).replace("|", delimiter).replace(".", mark))
    assert table.index.tolist() == [1, 2, 3, 4]
    assert lists(table) == {
        "area": ["NA", None, "None, NA, x", "-"],
        "n": [1.5, None, 2, 3],
        "ok": [True, None, False, None],
    }


def test_a_row_of_only_gaps_is_a_row(read):
    assert lists(read('"a","b"\n"x",1.5\nNA,NA\n')) == {"a": ["x", None], "b": [1.5, None]}
    assert lists(read('"a"\n"x"\nNA\n"y"\n')) == {"a": ["x", None, "y"]}


@pytest.mark.parametrize(
    "messages",
    [
        ["See you at home.", "See you at home", "ok"] * 4,
        ["Ok.", "ok", "call me", "thanks"],
        [f"{case}{n}" for n in range(15) for case in "aA"],
    ],
)
def test_messages_and_codes_may_differ_by_case_or_a_full_stop(read, messages):
    assert read("text,n\n" + "".join(f"{each},1\n" for each in messages))["text"].tolist() == messages


STRAY = 'id\titem\n1\t"Best buy\n2\ta cable\n3\ta screen of 15"\n4\ta mouse\n'
ITEMS = ['"Best buy', "a cable", 'a screen of 15"', "a mouse"]


def test_two_stray_quotes_do_not_join_rows(read):
    assert read(STRAY)["item"].tolist() == ITEMS
    assert read("".join(line.split("\t")[1] + "\n" for line in STRAY.splitlines()))["item"].tolist() == ITEMS
    for delimiter in ",;|":
        content = STRAY.replace("\t", delimiter)
        with pytest.raises(ValueError, match=r"Line 2 opens a quote.*quotes=True.*quotes=False"):
            read(content)
        assert read(content, quotes=False)["item"].tolist() == ITEMS
        assert len(read(content, quotes=True)) == 2


@pytest.mark.parametrize("delimiter", ",\t")
def test_a_cell_of_several_lines_is_one(read, delimiter):
    table = pd.DataFrame({"n": [1, 2], "letter": ["Dear Sir, hello\nWell, it rains", "no"]})
    assert read(table.to_csv(sep=delimiter, index=False)).equals(table)


@pytest.mark.parametrize("cells", [["'-1'", "'1'"], ["'-1", "'1"], ["'+'", "'-'", "'x'"]])
def test_apostrophes_are_treated_alike(read, cells):
    assert read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))["x"].tolist() == cells


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.text("'-=1a", min_size=1, max_size=5))
def test_guarded_text_is_read_back(tmp_path_factory, text):
    table = pd.DataFrame({"x": ["word", text], "n": [1, 2]})
    zoo.write_table(table, path := tmp_path_factory.getbasetemp() / "guarded.csv", index=False)
    assert zoo.read_table(path, strict=False).equals(table)


@pytest.mark.parametrize("last", ["Total,9", "TOTAL:,$7", "All,7", "Mean,3.5", "Gesamt,7"])
def test_a_row_of_totals_is_refused(read, last):
    with pytest.raises(ValueError, match="Line 4 looks like a row of totals"):
        read(f"x,n\na,2\nb,5\n{last}\n")


def test_a_last_state_may_be_average(read):
    assert len(read("x,n\ngood,2\npoor,5\naverage,9\n")) == 3


def test_a_first_row_with_gaps_is_not_dropped_as_a_title(read):
    content = "a,,,\nb,1.5,2,3\nc,2.5,3,4\n"
    with pytest.raises(ValueError, match="title or data"):
        read(content)
    assert len(read(content, skip=0, header=False)) == 3


@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
def test_the_numbers_that_pandas_gives_columns_are_a_header(read, index, quoting):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 3)))
    assert read(table.to_csv(index=index, quoting=quoting)).equals(table.rename(columns=str))


def test_a_workbook_is_read_as_its_text_would_be(tmp_path):
    table = DAYS.assign(
        code=["007", "7", None], day=pd.date_range("2024-01-05", periods=3), ok=[True, False, True]
    )
    with pd.ExcelWriter(path := tmp_path / "days.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        table.to_excel(book, sheet_name="March", index=False, startrow=2, startcol=1)
        book.sheets["March"]["B1"] = "The weather"
    table.to_csv(tmp_path / "days.csv", index=False)
    pd.testing.assert_frame_equal(zoo.read_table(path), zoo.read_table(tmp_path / "days.csv"))
    with pd.ExcelWriter(path, mode="a") as book:
        pd.concat([DAYS, DAYS.sum().to_frame().T.assign(sky="Total")]).to_excel(
            book, sheet_name="Sums", index=False
        )
    with pytest.raises(ValueError, match=r"'March', 'Sums'.*sheet="):
        zoo.read_table(path)
    assert zoo.read_table(path, sheet=1).equals(zoo.read_table(path, sheet="March", skip=2))
    with pytest.raises(ValueError, match="Line 5 looks like a row of totals"):
        zoo.read_table(path, sheet="Sums")


def test_parquet_keeps_its_types(tmp_path):
    table = DAYS.assign(area=pd.Categorical(["NA", None, "EU"]), day=pd.date_range("2024-01-05", periods=3))
    table.set_axis(["a", "b", "c"]).to_parquet(path := tmp_path / "days.parquet")
    pd.testing.assert_frame_equal(zoo.read_table(path), table.set_axis(["a", "b", "c"]))
    chosen = zoo.read_table(
        path, columns=["sky", "showers"], text="area", missing="15", states={"sky": ["rain", "sun"]}
    )
    assert lists(chosen) == {"sky": ["sun", "rain", "sun"], "showers": [0, None, 1], "area": ["NA", "", "EU"]}
    assert chosen["sky"].cat.categories.tolist() == ["rain", "sun"]
    with pytest.raises(ValueError, match="Parquet takes no skip="):
        zoo.read_table(path, skip=1)


@pytest.mark.parametrize(
    ("name", "module", "extra"), [("a.xlsx", "python_calamine", "excel"), ("a.parquet", "pyarrow", "parquet")]
)
def test_a_damaged_file_and_a_missing_extra_are_named(read, tmp_path, monkeypatch, name, module, extra):
    with pytest.raises(ValueError, match=f"{name}: It cannot be read as"):
        read(SPACED, name)
    with pytest.raises(ValueError, match="would be written as CSV"):
        zoo.write_table(DAYS, tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    for reader in (zoo.read_table, zoo.Corpus.read):
        with pytest.raises(ImportError, match=rf"ppl-models\[{extra}\]"):
            reader(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "first_row"),
    [
        ("first name  age\nAnn Lee     31\nBob Kim     45\n", ["Ann Lee", 31]),
        ("name   age  city\nAnn Lee  31  Rome\nBo   4  New York\n", ["Ann Lee", 31, "Rome"]),
        ("sky wind play\nsun weak yes\nrain strong no\n", ["sun", "weak", "yes"]),
        ('18.5   8   307\t"a ford"\n15.5   4   350\t"a buick"\n', [18.5, 8, 307, "a ford"]),
    ],
)
def test_spaces_as_people_type_them(read, content, first_row):
    assert read(content).iloc[0].tolist() == first_row


def test_text_in_a_workbook_does_not_turn_its_fractions_into_thousands(tmp_path):
    pd.DataFrame({"x": [1.234, 2.345], "typed": ["0,5", "2,5"]}).to_excel(tmp_path / "a.xlsx", index=False)
    assert zoo.read_table(tmp_path / "a.xlsx").to_dict("list") == {"x": [1.234, 2.345], "typed": [0.5, 2.5]}


def test_an_index_of_fractions(read):
    table = pd.DataFrame({"a": [1.5, 2.5]}, index=[0.25, 0.75])
    assert read(table.to_csv()).equals(table)
