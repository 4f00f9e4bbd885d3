"""The one table of cases, for the tests and the benchmark."""

from dataclasses import dataclass
from importlib import import_module

import numpy as np

from tests.textbook import data, labels
from tests.textbook.labels import Labels


@dataclass(frozen=True)
class Case:
    """The programs, data and answer of one name.

    Attributes:
        model: The name of its functions in `data` and `answers`, if cases share them.
        separated: Whether the small data tell the labels apart. The large data always do.
    """

    name: str
    model: str = ""
    labels: Labels | None = None
    separated: bool = False

    def program(self, library="numpyro"):
        return getattr(import_module(f"tests.textbook.{library}_programs"), self.name)

    def data(self, library="numpyro", large=False):
        shorter = {"n_steps": 200} if self.name.endswith("_loop") else {}
        arguments = getattr(data, self.model or self.name)(np.random.default_rng(1), large, **shorter)
        if library == "numpyro":
            return arguments
        return import_module("tests.textbook.pyro_programs").tensors(arguments)

    @property
    def libraries(self):
        return ["numpyro"] if self.name.endswith("_scan") else ["numpyro", "pyro"]


CASES = {
    case.name: case
    for case in [
        Case("coin"),
        Case("coin_flips"),
        Case("rat_tumours"),
        Case("schools_centred", "schools"),
        Case("schools_noncentred", "schools"),
        Case("mixture", labels=labels.MIXTURE, separated=True),
        Case("mixture_full", labels=labels.MIXTURE_FULL, separated=True),
        Case("regressions", labels=labels.REGRESSIONS, separated=True),
        Case("change_point_where", "change_point"),
        Case("change_point_index", "change_point"),
        Case("zero_inflated"),
        Case("hmm_categorical_scan", "hmm_categorical", labels.HMM_CATEGORICAL, separated=True),
        Case("hmm_categorical_loop", "hmm_categorical", labels.HMM_CATEGORICAL, separated=True),
        Case("hmm_poisson_scan", "hmm_poisson", labels.HMM_POISSON, separated=True),
        Case("hmm_poisson_loop", "hmm_poisson", labels.HMM_POISSON, separated=True),
        Case("hmm_gaussian_scan", "hmm_gaussian", labels.HMM_GAUSSIAN, separated=True),
        Case("hmm_gaussian_loop", "hmm_gaussian", labels.HMM_GAUSSIAN, separated=True),
        Case("hmm_sequences", labels=labels.HMM_CATEGORICAL, separated=True),
        Case("dawid_skene", labels=labels.DAWID_SKENE),
        Case("latent_classes", labels=labels.LATENT_CLASSES),
        Case("block_model", labels=labels.BLOCK_MODEL),
        Case("lda_background", labels=labels.LDA_BACKGROUND),
        Case("lda_matrix", labels=labels.LDA_MATRIX),
    ]
}
