"""A fit beside a case's answer, in quantities that do not depend on how labels are numbered."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from tests.textbook import answers
from tests.textbook.answers import Answer

N_BATCHES = 40
HEAVY_TAILED = {"strength"}
ANSWERS = {}


def answer_to(case):
    """With each draw's labels in order."""
    if (model := case.model or case.name) not in ANSWERS:
        draws, log_weights = getattr(answers, model)(np.random.default_rng(0), **case.data())
        padding = draws.get("z", 0) < 0
        if case.labels:
            draws = case.labels.sort(draws)
            draws["z"] = np.where(padding, -1, draws["z"])
        ANSWERS[model] = Answer(draws, log_weights)
    return ANSWERS[model]


def hidden_sites(case, library):
    """For each hidden site that is checked, the name and the part of the answer's draws that it is."""
    draws = answer_to(case).draws
    if case.name.endswith("_loop") or (case.name, library) == ("hmm_sequences", "pyro"):
        return {f"z_{t}": ("z", t) for t in (0, 9)}
    if case.name == "hmm_categorical_scan":
        return {"z_0": ("z", 0), "z": ("z", slice(1, None))}
    return {name: (name, ...) for name, each in draws.items() if each.dtype.kind == "i"}


def joined(parts):
    """Each hidden variable as draws by elements, from pairs of its name and a part of it."""
    return {
        name: np.concatenate([part.reshape(len(part), -1) for own, part in parts if own == name], axis=1)
        for name, _ in parts
    }


class Comparison:
    """The fit's draws and the answer's, each a dict of arrays with one leading axis."""

    def __init__(self, case, library, fit):
        self.case, self.fit, self.sites = case, fit, hidden_sites(case, library)
        (exact, log_weights), posterior = answer_to(case), fit.idata["posterior"]
        self.weights = softmax(log_weights)
        self.chains = fit.draws.chains if fit.idata.attrs["kind"] == "optimiser" else slice(None)
        self.shape = posterior[next(iter(posterior.data_vars))].values[self.chains].shape[:2]
        self.continuous = [name for name in exact if name in posterior and exact[name].dtype.kind == "f"]
        self.drawn = {site: fit.draw_hidden(site).values.astype(int) for site in self.sites}

        hidden = joined([(name, exact[name][:, part]) for name, part in self.sites.values()])
        self.real = {name: each[0] >= 0 for name, each in hidden.items()}
        self.exact = {name: exact[name] for name in self.continuous}
        self.exact |= {name: each[:, self.real[name]] for name, each in hidden.items()}
        hidden = joined([(self.sites[site][0], self._pooled(each)) for site, each in self.drawn.items()])
        self.draws = {name: self._pooled(posterior[name].values).astype(float) for name in self.continuous}
        self.draws |= {name: each[:, self.real[name]] for name, each in hidden.items()}
        self.draws = case.labels.sort(self.draws) if case.labels else self.draws

    def _pooled(self, values):
        return values[self.chains].reshape(-1, *values.shape[2:])

    def quantities(self, draws):
        """Each as draws by entries."""
        for name, values in draws.items():
            values, exact = (each.reshape(len(each), -1) for each in (values, self.exact[name]))
            if name in self.continuous:
                values, exact = map(np.log, (values, exact)) if name in HEAVY_TAILED else (values, exact)
                yield name, values
                yield f"spread of {name}", np.abs(values - self.weights @ exact)
            else:
                yield name, (values[..., None] == np.arange(exact.max() + 1)).reshape(len(values), -1)
                if values.shape[1] > 1:
                    yield f"{name} beside its neighbour", values[:, 1:] == values[:, :-1]
                    yield f"{name} beside the first", values[:, 1:] == values[:, :1]

    def moments(self):
        """Each quantity's draws as chains, and the answer's mean, variance and squared standard error."""
        for (name, ours), (_, exact) in zip(*map(self.quantities, (self.draws, self.exact)), strict=True):
            mean = self.weights @ exact
            batches = (self.weights[:, None] * (exact - mean)).reshape(N_BATCHES, -1, len(mean)).sum(axis=1)
            variance = self.weights @ (exact - mean) ** 2
            yield name, ours.reshape(*self.shape, -1), mean, variance, np.sum(batches**2, axis=0)

    def errors(self):
        """The worst gap of each quantity, in Monte Carlo standard errors."""
        return {name: standard_errors(*rest) for name, *rest in self.moments()}

    def gaps(self):
        """The worst gap of each mean, in posterior standard deviations. An indicator's are at least 0.2."""
        return {
            name: float(np.max(np.abs(ours.mean(axis=(0, 1)) - mean) / np.sqrt(variance + least**2)))
            for name, ours, mean, variance, _ in self.moments()
            for least in [1e-6 if name in self.continuous else 0.2]
            if not name.startswith("spread")
        }

    def probability_errors(self):
        """`hidden` against the frequencies in `draw_hidden`, which number their labels alike."""
        errors = {}
        for site, drawn in self.drawn.items():
            probs = self.fit.hidden(site).values
            assert probs.shape[:-1] == drawn.shape[2:]
            name, part = self.sites[site]
            real = np.reshape(answer_to(self.case).draws[name][0, part] >= 0, probs.shape[:-1])
            probs, drawn = probs[real], drawn[self.fit.draws.chains][:, :, real]
            np.testing.assert_allclose(probs.sum(axis=-1), 1, atol=1e-4)
            chosen = drawn[..., None] == np.arange(probs.shape[-1])
            variance = np.ravel(probs * (1 - probs)).clip(0)
            errors[site] = standard_errors(chosen.reshape(*chosen.shape[:2], -1), probs.ravel(), variance, 0)
        return errors


def standard_errors(draws, mean, variance, own_variance):
    """The worst gap between chains by draws by entries and their expected means.

    A rare event's own draws understate its error. So that is at least what independent draws would have, and
    what one draw is worth.
    """
    series, n = draws.transpose(2, 0, 1).astype(float), draws[..., 0].size
    squared, varies = variance / n + 1 / n**2 * (draws.dtype == bool) + 1e-12, np.ptp(series, axis=(1, 2)) > 0
    if varies.any():
        squared[varies] = np.maximum(squared[varies], array_stats.mcse(series[varies]) ** 2)
    return float(np.max(np.abs(series.mean(axis=(1, 2)) - mean) / np.sqrt(squared + own_variance)))
