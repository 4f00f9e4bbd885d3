"""Conjugate families, one to a file. To add one, add a file that subclasses `Family` and registers it."""

from importlib import import_module
from pkgutil import iter_modules

from inference.structure.families.dirichlet import DIRICHLET
from inference.structure.families.family import FAMILIES, Family, register
from inference.structure.families.gamma import GAMMA
from inference.structure.families.known import KNOWN
from inference.structure.families.normal import NORMAL

__all__ = ["DIRICHLET", "FAMILIES", "GAMMA", "KNOWN", "NORMAL", "Family", "register"]

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
