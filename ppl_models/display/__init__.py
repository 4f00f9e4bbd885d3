"""The parts from which corpora, models and fits build their pages in a notebook."""
