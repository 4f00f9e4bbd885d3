"""Corpora that stay on disk, and the fits that stream them."""

from ppl_models.streaming.corpus import DiskCorpus

__all__ = ["DiskCorpus"]
