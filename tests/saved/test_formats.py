"""Fits that earlier releases saved open whole, and read as they did."""

import json
from pathlib import Path

import numpy as np
import pytest

import ppl_models as zoo
from ppl_models.catalogue import exported_models
from ppl_models.storage import FORMAT_VERSION
from tests.saved.readings import readings

FILES = sorted(Path(__file__).parent.glob("format-*/*.nc"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_fit_reads_as_it_did(path, tmp_path):
    expected, fit = json.loads(path.with_name("readings.json").read_text())[path.stem], zoo.load(path)
    fit.save(tmp_path / "again.nc")
    for found in (readings(fit), readings(zoo.load(tmp_path / "again.nc"))):
        assert found.keys() == expected.keys()
        for name, table in expected.items():
            assert found[name]["labels"] == table["labels"]
            values = (np.array(each["values"].split(), float) for each in (found[name], table))
            np.testing.assert_allclose(*values, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", ["lda", "mixture", "naive-bayes-table", "network"])
def test_a_saved_chain_carries_on(name):
    fit = zoo.load(FILES[0].with_name(f"{name}.nc"))
    lp = fit.extend(2).idata["traces/lp"]
    np.testing.assert_array_equal(lp[:, :-2], fit.idata["traces/lp"])


def test_every_format_and_every_model_has_a_file():
    assert {path.parent.name for path in FILES} == {f"format-{n + 1}" for n in range(FORMAT_VERSION)}
    saved = {type(fit.model) for fit in map(zoo.load, FILES)}
    assert saved == set(exported_models())
