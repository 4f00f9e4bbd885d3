import pytest

from ppl_models.streaming import writing


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    """So that small corpora cross the bounds of many parts."""
    monkeypatch.setattr(writing, "PART_SIZE", 2000)
