import os
import signal
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ppl_models as zoo

TEXTS = ["Café <script> naïve café", "", "null nan 日本語 café"]


def fitted(method="svi", ids=("a/b", "", "=1+1"), chains=2):
    corpus = zoo.Corpus.from_texts(TEXTS, ids=ids, metadata={"party": pd.Categorical(["x", None, "y"])})
    return zoo.LDA(2, alpha=[0.1, 0.3]).fit(corpus, method, chains=chains, seed=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"method": zoo.Gibbs(5, 30, 1), "chains": 1, "ids": [7, 3, 5]},
        {"method": zoo.NUTS(20, 30), "ids": pd.date_range("1790", periods=3)},
    ],
)
def test_a_saved_fit_comes_back_whole(options, tmp_path):
    fit = fitted(**options)
    fit.log_likelihood()
    fit.save(tmp_path / "fit.nc")
    loaded = zoo.load(tmp_path / "fit.nc")
    assert loaded.model == fit.model
    assert loaded.idata.identical(fit.idata)
    assert loaded.diagnose() == fit.diagnose()
    for table in (
        lambda f: f.doc_topics,
        lambda f: f.corpus.metadata,
        lambda f: f.assignments(),
        lambda f: f.transform("CAFÉ"),
    ):
        pd.testing.assert_frame_equal(table(loaded), table(fit), check_freq=False)
    with az.from_netcdf(tmp_path / "fit.nc") as tree:
        assert tree["posterior"].equals(fit.idata["posterior"])
    loaded.save(tmp_path / "fit.nc")
    assert zoo.load(tmp_path / "fit.nc").idata.identical(fit.idata)


def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    fitted().save(tmp_path / "fit.nc")
    before = (tmp_path / "fit.nc").read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted(chains=1).save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_files_that_are_not_whole_fits_are_named_as_such(tmp_path):
    path = tmp_path / "fit.nc"
    with pytest.raises(FileNotFoundError):
        zoo.load(path)
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        fitted().save(tmp_path / "absent" / "fit.nc")
    fitted().save(path)
    with h5py.File(path, "r+") as file:
        file.attrs["ppl_models_format"] = 99
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        zoo.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match="damaged"):
        zoo.load(path)
    xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit"):
        zoo.load(path)


@pytest.mark.parametrize("ending", ["signal.SIG_IGN", "signal.SIG_DFL"], ids=["full disk", "killed"])
def test_a_save_that_is_cut_off_halfway_leaves_the_earlier_file(ending, tmp_path):
    """Past its limit on file size, a process gets an error like a full disk's, or else is killed."""
    fitted().save(path := tmp_path / "fit.nc")
    before = path.read_bytes()
    script = f"""
import resource, signal, ppl_models as zoo
fit = zoo.load({str(path)!r})
signal.signal(signal.SIGXFSZ, {ending})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({len(before) // 2},) * 2)
try:
    fit.save({str(path)!r})
except OSError as error:
    print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert path.read_bytes() == before
    if "IGN" in ending:
        assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (0, "", [path])
        assert "File too large" in done.stdout
    else:
        assert done.returncode == -signal.SIGXFSZ


def test_one_flipped_bit_anywhere_is_named(tmp_path):
    fitted().save(path := tmp_path / "fit.nc")
    whole, rng = path.read_bytes(), np.random.default_rng(0)
    for place in rng.integers(len(whole) - 20, size=50):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :])
        with pytest.raises(ValueError, match="damaged"):
            zoo.load(path)
