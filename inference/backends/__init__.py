"""The methods of inference. Each has a folder, with its `options.py` beside its `sampler.py`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
