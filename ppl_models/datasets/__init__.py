"""Data that comes with the package."""

from ppl_models.datasets.bars import bar_topics, bars
from ppl_models.datasets.speeches import state_of_the_union

__all__ = ["bar_topics", "bars", "state_of_the_union"]
