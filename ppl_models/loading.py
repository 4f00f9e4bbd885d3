"""From a file to a fit: find the model that it names, and let that restore the rest."""

import json
from os import PathLike
from typing import Any

from ppl_models import storage, subclasses
from ppl_models.catalogue import exported_model, exported_models
from ppl_models.corpus.saved_tokenizers import giving_back
from ppl_models.corpus.tokenizers import Splitter
from ppl_models.protocol.model import Estimator

type Given = Estimator | type[Estimator] | None


def load(path: str | PathLike[str], *, model: Given = None, tokenizer: Splitter | None = None) -> Any:
    """Read a fit that `fit.save` wrote. No code from the file is run, and nothing that it names is imported.

    A subclass of your own is found if it is already defined. Without it the fit still opens, and what needs
    its code says so.

    Args:
        model: The model that was fitted, or its class.
        tokenizer: The tokenizer or function that made its corpus.
    """
    tree = storage.read(path)
    description = json.loads(tree.attrs.pop(storage.CLASS_KEY, "null"))
    base = _our_model(description["base"] if description else tree.attrs["model"])
    kind, instance = (model, None) if isinstance(model, type) or model is None else (type(model), model)
    if kind and not issubclass(kind, base or Estimator):
        raise TypeError(f"{path} holds a fit of {tree.attrs['model']}, and model is a {kind.__name__}.")
    with giving_back(tokenizer):
        if description and base:
            return base.restore(tree, _of_subclass(description, base, model))
        if not (kind := kind or base):
            raise ValueError(
                f"{path} holds a fit of {tree.attrs['model']!r}, which is not a model of this ppl-models. "
                "If it is a class of yours, pass it as model=."
            )
        return kind.restore(tree, instance)


def _our_model(name: str) -> type[Estimator] | None:
    """A model that ppl_models exports, or the base class of a family."""
    bases = (each for model in exported_models() for each in model.__mro__ if issubclass(each, Estimator))
    return exported_model(name) or next((each for each in bases if each.__name__ == name), None)


def _of_subclass(description: subclasses.Description, base: type, given: Given) -> Any:
    if given is None or isinstance(given, type):
        found = next(subclasses.rebuilt(description, base, given), None)
        return found or subclasses.stand_in(description, base, "pass the model to load, as model=")
    if subclasses.is_ours(type(given)) or not subclasses.is_described(given, description):
        raise ValueError(f"model is {given!r}, which differs from the {description['name']} that was fitted.")
    return given
