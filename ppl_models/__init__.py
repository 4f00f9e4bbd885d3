"""Generative models, each declared once as a program and inferred by collapsed Gibbs, SVI or NUTS.

Names load on first use, so that importing the package is immediate.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
