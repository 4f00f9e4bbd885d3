"""Each of Pyro's distributions as NumPyro's class, so that conjugacy is seen, or else by its `log_prob`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyro
import torch
from numpyro import distributions as dist

from inference.reading.pyro_state import map_tensors
from inference.reading.translation.blanks import kind_of
from inference.reading.translation.log_probs import ByLogProb, PyroLogProb, rebuilt
from inference.reading.translation.recorder import Recorder
from inference.reading.translation.rows import as_given, normalised
from inference.reading.translation.symbols import Symbol, call, cast, outright, unexpanded

_TWINS = {
    "AsymmetricLaplace": "loc scale asymmetry",
    "Bernoulli": "probs|logits",
    "Beta": "concentration1 concentration0",
    "BetaBinomial": "concentration1 concentration0 total_count",
    "Binomial": "total_count probs|logits",
    "Categorical": "probs|logits",
    "Chi2": "df",
    "Dirichlet": "concentration",
    "DirichletMultinomial": "concentration total_count",
    "Exponential": "rate",
    "Geometric": "probs|logits",
    "HalfCauchy": "scale",
    "HalfNormal": "scale",
    "Kumaraswamy": "concentration1 concentration0",
    "LKJ": "concentration",
    "LKJCholesky": "concentration",
    "Multinomial": "probs|logits",
    "MultivariateNormal": "loc covariance_matrix|precision_matrix|scale_tril",
    "MultivariateStudentT": "df loc scale_tril",
    "NegativeBinomial": "total_count probs|logits",
    "OneHotCategorical": "probs|logits",
    "OrderedLogistic": "probs|logits",
    "Pareto": "scale alpha",
    "Poisson": "rate",
    "StudentT": "df loc scale",
    "Uniform": "low high",
    "Unit": "log_factor",
    "Weibull": "scale concentration",
    "Wishart": "df covariance_matrix|precision_matrix|scale_tril",
    "ZeroInflatedPoisson": "rate gate",
    **dict.fromkeys(("Gamma", "GammaPoisson", "InverseGamma"), "concentration rate"),
    **dict.fromkeys(("Cauchy", "Gumbel", "Laplace", "Logistic", "LogNormal", "Normal"), "loc scale"),
}
"""The parameters of each. Of alternatives, the one that the program gave is taken."""
_OTHER_NAMES = {"OneHotCategorical": "Multinomial", "OrderedLogistic": "Categorical"}
_WISHARTS = {"df": "concentration", "covariance_matrix": "scale_matrix", "precision_matrix": "rate_matrix"}
_SUPPORT_VARIES = {"Binomial", "BetaBinomial", "Categorical", "OrderedLogistic", "Pareto", "Uniform"}
_SUPPORT_VARIES |= {"Multinomial", "DirichletMultinomial", "OneHotCategorical"}
_WRAPPERS = {"Independent", "MaskedDistribution", "ExpandedDistribution"}

_SUPPORTS = {
    "_Real": dist.constraints.real,
    "_Boolean": dist.constraints.boolean,
    "_OneHot": dist.constraints.multinomial(1),
    "_Simplex": dist.constraints.simplex,
    "_Sphere": dist.constraints.sphere,
    "_OrderedVector": dist.constraints.ordered_vector,
    "_PositiveOrderedVector": dist.constraints.positive_ordered_vector,
    "_SoftplusPositive": dist.constraints.softplus_positive,
    "_LowerCholesky": dist.constraints.lower_cholesky,
    "_CorrCholesky": dist.constraints.corr_cholesky,
    "_CorrMatrix": dist.constraints.corr_matrix,
    "_PositiveDefinite": dist.constraints.positive_definite,
}
_BOUNDED = {
    "_GreaterThan": dist.constraints.greater_than,
    "_GreaterThanEq": dist.constraints.greater_than_eq,
    "_LessThan": dist.constraints.less_than,
    "_Interval": dist.constraints.interval,
    "_HalfOpenInterval": dist.constraints.interval,
    "_IntegerInterval": dist.constraints.integer_interval,
    "_IntegerGreaterThan": dist.constraints.integer_greater_than,
    "_Multinomial": dist.constraints.multinomial,
}

KNOWN = Symbol(None)
"""Stands for the values of all the symbols that have been evaluated."""


def class_name(fn: Any) -> str | None:
    """That of one of the libraries' own classes. A user's subclass may mean anything."""
    name = type(fn).__name__
    homes = pyro.distributions, torch.distributions
    return name if any(getattr(home, name, None) is type(fn) for home in homes) else None


def layers_in_pyro(fn: Any) -> list[Any]:
    return [fn, *layers_in_pyro(fn.base_dist)] if class_name(fn) in _WRAPPERS else [fn]


@dataclass(frozen=True)
class Twins:
    """Makes the symbols of one site's distribution."""

    recorder: Recorder
    site: str
    shape: tuple[int, ...]
    """That of the site's value."""
    observed: torch.Tensor | None = None

    def of(self, fn: Any) -> Symbol:
        return self._twin(fn, self._own)  # type: ignore[return-value]

    def support(self, support: Any) -> Symbol:
        name = type(support).__name__
        if name in _SUPPORTS:
            return call(lambda: _SUPPORTS[name])
        if name in _BOUNDED:
            ends = [getattr(support, end) for end in ("lower_bound", "upper_bound") if hasattr(support, end)]
            return call(
                _BOUNDED[name],
                *map_tensors(lambda end: outright(unexpanded(self.recorder.symbol(end))), ends),
            )
        if name == "_IndependentConstraint":
            inner = self.support(support.base_constraint)
            return call(dist.constraints.independent, inner, support.reinterpreted_batch_ndims)
        if name == "MixtureSameFamilyConstraint":
            return self.support(support.base_constraint)
        return Symbol(None, obstacle=f"the constraint `{support}`")

    def _twin(self, fn: Any, otherwise: Callable[[Any], Symbol | None]) -> Symbol | None:
        name, batch_shape = class_name(fn), tuple(fn.batch_shape)
        if name not in _WRAPPERS:
            twin = self._plain(fn, name) or otherwise(fn)
        elif (twin := self._twin(fn.base_dist, otherwise)) and name == "Independent":
            twin = call(dist.Distribution.to_event, twin, fn.reinterpreted_batch_ndims)
        elif twin and name == "MaskedDistribution":
            twin = self.masked(twin, fn._mask)
        return twin and call(lambda made: made.expand(batch_shape), twin)

    def masked(self, twin: Symbol, mask: Any) -> Symbol:
        if isinstance(mask, torch.Tensor):
            mask = outright(cast(unexpanded(self.recorder.symbol(mask)), bool))
        return twin if mask is None else call(dist.Distribution.mask, twin, mask)

    def _plain(self, fn: Any, name: str | None) -> Symbol | None:
        if name == "ImproperUniform":
            return call(dist.ImproperUniform, self.support(fn.support), (), tuple(fn.event_shape))
        if name == "MixtureSameFamily":
            return self._mixture(fn)
        if name not in _TWINS:
            return None
        holder = getattr(fn, "_categorical", fn)
        given = (
            next((each for each in choices.split("|") if each in vars(holder)), choices)
            for choices in _TWINS[name].split()
        )
        parameters: dict[str, Any] = {each: outright(self._parameter(holder, name, each)) for each in given}
        if name == "Wishart":
            parameters = {_WISHARTS.get(key, key): value for key, value in parameters.items()}
        elif name in ("LKJ", "LKJCholesky"):
            parameters["dimension"] = fn.event_shape[-1]
        elif name in ("Multinomial", "OneHotCategorical"):
            parameters["total_count"] = self._total_count(fn)
        return call(getattr(dist, _OTHER_NAMES.get(name, name)), **parameters)

    def _parameter(self, fn: Any, name: str, parameter: str) -> Symbol:
        x = self.recorder.symbol(torch.as_tensor(getattr(fn, parameter)))
        if isinstance(fn, torch.distributions.Categorical):
            return normalised(as_given(x)) if parameter == "probs" else as_given(x)
        if parameter == "total_count" and name != "NegativeBinomial":
            return cast(unexpanded(x), int)
        n_event_axes = len(x.shape) - len(fn.batch_shape) if name not in ("LKJ", "LKJCholesky") else 0
        return cast(unexpanded(x, max(n_event_axes, 0)), float)

    def _total_count(self, fn: Any) -> Any:
        """Torch takes it from the counts that are observed, which may then differ between rows."""
        if self.observed is None or not hasattr(fn, "total_count") or self.recorder.is_unknown(self.observed):
            return getattr(fn, "total_count", 1)
        return np.nan_to_num(self.recorder.values(self.observed)).sum(-1).astype(int)

    def _mixture(self, fn: Any) -> Symbol | None:
        """NumPyro mixes only distributions whose support is fixed."""
        weights, components = fn.mixture_distribution, fn.component_distribution
        twins = self._plain(weights, class_name(weights)), self._twin(components, lambda _: None)
        is_fixed = class_name(layers_in_pyro(components)[-1]) not in _SUPPORT_VARIES
        return call(dist.MixtureSameFamily, *twins) if is_fixed and all(twins) else None

    def _own(self, fn: Any) -> Symbol:
        is_index = isinstance(fn, torch.distributions.Categorical)
        value = Symbol(None, shape=self.shape, dtype=int if is_index else float, sites=frozenset([self.site]))
        log_prob = self.recorder.symbol(
            fn.log_prob(self.recorder.blank(value, torch.int64 if is_index else torch.float64))
        )
        tensors: list[torch.Tensor] = []
        rebuilt(fn, tensors.append, {})
        symbols = [cast(self.recorder.symbol(each), kind_of(each)) for each in tensors]
        made = call(ByLogProb, PyroLogProb(fn, value, log_prob, symbols), self.support(fn.support), KNOWN)
        obstacle = log_prob.obstacle and f"{log_prob.obstacle}, in {type(fn).__name__}'s density"
        return Symbol(None, obstacle=obstacle) if obstacle else made
