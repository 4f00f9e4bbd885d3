"""Queries and searches that will take long say so, and answer as they would have."""

from itertools import count

import pandas as pd
import pytest

import ppl_models as zoo
from inference.base import pacing, progress
from inference.junction import forward
from ppl_models.network import exact

NET = zoo.datasets.asia()
ROWS = NET.sample(400, seed=0)
FINDINGS = ROWS[["xray", "smoke"]]


@pytest.fixture
def slow_machine(monkeypatch):
    """No work is brief, and each look at the clock takes a minute."""
    monkeypatch.setattr(pacing, "BRIEF_WORK", 0)
    monkeypatch.setattr(exact, "BRIEF_WORK", 0)
    monkeypatch.setattr(forward, "CELLS_AT_ONCE", 2000)
    monkeypatch.setattr(progress, "monotonic", count(step=60).__next__)


@pytest.mark.usefixtures("slow_machine")
@pytest.mark.parametrize(
    ("subject", "call"),
    [
        ("sampled query", lambda: NET.query(method="forward", seed=0)),
        ("sampled query", lambda: NET.query(None, {"xray": "yes"}, method="likelihood_weighting", seed=0)),
        ("sampled query", lambda: NET.query(None, {"xray": "yes"}, method="gibbs", seed=0)),
        ("query", lambda: NET.query("lung", FINDINGS)),
        ("query", lambda: NET.most_probable(evidence=FINDINGS)),
        ("prediction", lambda: NET.fit(ROWS, zoo.Exact(20), seed=0).query("lung")),
        ("search", lambda: zoo.BayesNet.search(ROWS)),
        ("search", lambda: zoo.BayesNet.search(ROWS, method="k2")),
    ],
)
def test_a_long_wait_is_announced(subject, call, caplog):
    call()
    assert f"The {subject} will take about" in caplog.text


def test_a_batch_in_parts_has_the_answers_of_the_whole(request):
    def answers():
        best = NET.most_probable(["tub", "lung"], FINDINGS)
        return pd.concat([*NET.query(None, FINDINGS).values(), NET.probability(FINDINGS), *best], axis=1)

    whole = answers()
    request.getfixturevalue("slow_machine")
    pd.testing.assert_frame_equal(answers(), whole)
