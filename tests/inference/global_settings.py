"""A script: importing all of the package, and fitting, leave the settings of other libraries as they were."""

import logging
import warnings

# What these libraries do when they are imported is their own affair.
import arviz  # noqa: F401
import jax
import matplotlib
import numba  # noqa: F401
import numpy as np
import numpyro  # noqa: F401
import pandas as pd
import scipy.special
import scipy.stats  # noqa: F401


def settings():
    root = logging.getLogger()
    return {
        "jax": dict(jax.config.values),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "warnings": (list(warnings.filters), warnings.showwarning, warnings.formatwarning),
        "logging": (root.level, list(root.handlers), logging.root.manager.disable),
        "numpy": (np.geterr(), np.get_printoptions()),
        "pandas": pd.describe_option(_print_desc=False),
    }


if __name__ == "__main__":
    before = settings()
    import ppl_models as zoo

    for name in zoo.__all__:
        getattr(zoo, name)
    fit = zoo.LDA(2).fit(zoo.datasets.bars(10, 10), zoo.Gibbs(5, 10, 1), seed=0)
    assert np.allclose(fit.topics.sum(axis=1), 1)
    changed = [name for name, values in settings().items() if values != before[name]]
    assert not changed, changed
