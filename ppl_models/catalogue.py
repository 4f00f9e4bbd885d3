"""The models of the export list, by name. Only those that are looked at are imported."""

from collections.abc import Iterator
from typing import Any

import ppl_models
from ppl_models.protocol.model import Estimator


def exported_model(name: str) -> type[Estimator] | None:
    found: Any = getattr(ppl_models, name) if name in dir(ppl_models) else None
    return found if isinstance(found, type) and issubclass(found, Estimator) else None


def exported_models() -> Iterator[type[Estimator]]:
    return filter(None, map(exported_model, dir(ppl_models)))
