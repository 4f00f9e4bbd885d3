"""A translation's density beside Pyro's own, without the check that the product makes."""

import numpy as np
import pyro
import torch

from inference.reading import Problem, stored_name
from inference.reading.libraries import tensors
from inference.reading.pyro_state import Globals


def assert_same_density(program, data=None, seed=5):
    """At other values than the product's own check takes, and by Pyro's own trace."""
    problem = Problem(program, data or {})
    assert problem.numpyro_program is not program
    values = problem.density.random_values(seed)
    terms = problem.density.at(values, list(problem.density.named("unknown", "hidden", "observed", "factor")))
    given = {name: torch.tensor(each) for name, each in values.items()}
    with Globals(np.random.default_rng(0)).use(), pyro.validation_enabled(False):
        trace = pyro.poutine.trace(_Given(given)(program)).get_trace(**tensors(problem.data))
        trace.compute_log_prob()
    theirs = {stored_name(name): site for name, site in trace.nodes.items()}
    for name, term in terms.items():
        np.testing.assert_allclose(term.sum(), theirs[name]["log_prob_sum"].item(), 1e-7, 1e-7)
    return problem


class _Given(pyro.poutine.messenger.Messenger):
    def __init__(self, values):
        super().__init__()
        self.values = values

    def _process_message(self, message):
        if (name := stored_name(message["name"] or "")) in self.values:
            value, fn = self.values[name], message["fn"]
            while hasattr(fn, "base_dist"):
                fn = fn.base_dist
            message["value"] = value if isinstance(fn, torch.distributions.Categorical) else value.double()
