"""What all the rest stands on: checks, files, compiled kernels, progress and jobs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
