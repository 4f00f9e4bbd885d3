"""The evidence for a model, and Bayes factors between several."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from inference import backends
from ppl_models.own.model import as_model
from ppl_models.protocol.model import Data, GenerativeModel, Program


def evidence(
    model: GenerativeModel | Program,
    data: Data | None = None,
    *,
    effort: float = 1.0,
    seed: int | None = 0,
    workers: int | None = None,
    progress: bool = True,
    **options: Any,
) -> backends.Evidence:
    """The log marginal likelihood of all that a model observes, with its error. It is exact where it can be.

    Args:
        model: A model or a program.
        data: What its `fit` takes.
        effort: The most work to do. One is about a minute of a core, and an easy problem stops sooner.
        options: Those that say how to read the data, such as a classifier's `labels`.

    >>> def coin(ppl, heads):
    ...     bias = ppl.sample("bias", ppl.distributions.Beta(1.0, 1.0))
    ...     ppl.sample("heads", ppl.distributions.Binomial(9, bias), obs=heads)
    >>> evidence(coin, {"heads": 2})
    The log evidence is -2.3026, by an exact sum.
    """
    model = as_model(model)
    found = backends.log_evidence(model.problem_on(data, **options), effort, seed, workers, progress)
    return replace(found, log=found.log + model.log_jacobian(data, **options))


def bayes_factors(
    models: Mapping[str, GenerativeModel], data: Any, reading: Mapping[str, Any], **options: Any
) -> pd.DataFrame:
    """`reading` has the options that say how to read the data, and the others are `evidence`'s."""
    observed = {name: model.problem_on(data, **reading).observed for name, model in models.items()}
    for first, second in combinations(observed, 2):
        one, other = (
            np.sort(np.concatenate([[], *(x for _, x in observed[name].values())], None))
            for name in (first, second)
        )
        if one.shape != other.shape or not np.allclose(one, other, equal_nan=True):
            raise ValueError(
                f"{first} and {second} observe different things, or code them differently, so the ratio of "
                "their evidences would mean nothing. Use the held-out scores."
            )
    found = [evidence(model, data, **reading, **options) for model in models.values()]
    logs, errors = np.array([(each.log, each.error) for each in found]).T
    best = logs.argmax()
    columns = {
        "log_evidence": logs,
        "log_bayes_factor": logs - logs[best],
        "error": np.hypot(errors, errors[best]) * (np.arange(len(logs)) != best),
        "probability": softmax(logs),
        "trusted": [each.trusted and found[best].trusted for each in found],
    }
    return pd.DataFrame(columns, pd.Index(list(models), name="model"))
