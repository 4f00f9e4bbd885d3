"""A model as tables and draws, or as a bare density: all that a back end knows about it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
