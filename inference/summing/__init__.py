"""Summing the hidden draws out, given the tables: the core of SVI, NUTS, folding-in and scoring."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
