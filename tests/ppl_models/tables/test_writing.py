import csv
import os

import pandas as pd
import pytest

from ppl_models.tables import read_table, write_table


def test_formulas_stay_text_everywhere_and_negative_numbers_stay_numbers(tmp_path):
    table = pd.DataFrame(
        {"=a": ["=1+1", " @x", "-2+3"], "b": [-1.5, -2e-9, 3], "c": pd.Categorical(["+x", "y\r=1", None])},
        index=pd.Index(["=i", -4, "\t=j"], name="@n"),
    )
    write_table(table, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["'@n", "'=a", "b", "c"],
            ["'=i", "'=1+1", "-1.5", "'+x"],
            ["-4", "' @x", "-2e-09", "y\r=1"],
            ["'\t=j", "'-2+3", "3.0", ""],
        ]


def test_levels_of_columns_and_rows_are_guarded_too(tmp_path):
    levels = pd.MultiIndex.from_tuples([("=a", "=b")])
    write_table(pd.DataFrame([[1]], levels, levels), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == ",,'=a =b\n'=a,'=b,1\n"


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_a_written_table_is_read_back(tmp_path, name):
    table = pd.DataFrame(
        {"=w": ["=1+1", "'=2", "é, 語"], "n": pd.array([-1, None, 2], "Int64"), "x": [0.1, 1 / 3, -1e-300]},
        index=["a", "-b", "c"],
    )
    write_table(table, tmp_path / name)
    pd.testing.assert_frame_equal(read_table(tmp_path / name), table, check_exact=True)


def test_a_full_disk_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(descriptor):
        raise OSError("full")

    (path := tmp_path / "out.csv").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="full"):
        write_table(pd.Series([1]), path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("earlier", [path])
