"""Kernels that are wrong on purpose, to show that the statistical tests notice."""

import importlib.util
import sys


def mutant(module, right, wrong, folder):
    """A copy of a kernel's module with one piece of its source changed."""
    source = module.__loader__.get_source(module.__name__)
    assert source.count(right) == 1
    path = folder / f"{folder.name}.py"
    path.write_text(source.replace(right, wrong))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    copy = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return copy
