"""The one table of cases, for the tests and the benchmark."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module

import numpy as np

from tests.textbook import data, numpyro_programs


@dataclass(frozen=True)
class Case:
    name: str
    simulate: Callable

    def program(self, library="numpyro"):
        if library == "numpyro":
            return getattr(numpyro_programs, self.name)
        return getattr(import_module("tests.textbook.pyro_programs"), self.name)

    def data(self, library="numpyro", large=False):
        arguments = self.simulate(np.random.default_rng(1), large)
        if library == "numpyro":
            return arguments
        return import_module("tests.textbook.pyro_programs").tensors(arguments)

    @property
    def libraries(self):
        return ["numpyro"] if self.name.endswith("_scan") else ["numpyro", "pyro"]


CASES = {
    case.name: case
    for case in [
        Case("coin", data.coin),
        Case("coin_flips", data.coin_flips),
        Case("rat_tumours", data.rat_tumours),
        Case("schools_centred", data.schools),
        Case("schools_noncentred", data.schools),
        Case("mixture", data.mixture),
        Case("mixture_full", data.mixture_full),
        Case("regressions", data.regressions),
        Case("change_point_where", data.change_point),
        Case("change_point_index", data.change_point),
        Case("zero_inflated", data.zero_inflated),
        Case("hmm_categorical_scan", data.hmm_categorical),
        Case("hmm_categorical_loop", partial(data.hmm_categorical, n_steps=200)),
        Case("hmm_poisson_scan", data.hmm_poisson),
        Case("hmm_poisson_loop", partial(data.hmm_poisson, n_steps=200)),
        Case("hmm_gaussian_scan", data.hmm_gaussian),
        Case("hmm_gaussian_loop", partial(data.hmm_gaussian, n_steps=200)),
        Case("hmm_sequences", data.hmm_sequences),
        Case("dawid_skene", data.dawid_skene),
        Case("latent_classes", data.latent_classes),
        Case("block_model", data.block_model),
        Case("lda_background", data.lda_background),
        Case("lda_matrix", data.lda_matrix),
    ]
}
