"""Hidden Markov models worked out by the book, to check fits against."""

import numpy as np
from scipy import special, stats


def chain(rng, transitions, length):
    states, sums = [rng.integers(len(transitions))], np.cumsum(transitions, axis=1)
    for chance in rng.random(length - 1):
        states.append(sums[states[-1]].searchsorted(chance))
    return np.array(states)


def log_emissions(fit, sequence, sites):
    """Steps by states, for a table in the data's units with NaN or None for the gaps."""
    emission, states = fit.training.emission, range(fit.model.n_states)
    if emission.name == "categorical":
        places = emission.symbols.get_indexer(sequence.iloc[:, 0])
        return np.where(places[:, None] < 0, 0, np.log(sites["emissions"]).T[places])
    rows = sequence.to_numpy(float)
    if emission.name == "poisson":
        return np.nansum(stats.poisson.logpmf(rows[:, None], sites["rates"]), axis=-1)
    means, covariances = (emission.in_units(name, sites.__getitem__) for name in ("means", "covariances"))

    def of(row, seen, k):
        return stats.multivariate_normal.logpdf(row[seen], means[k, seen], covariances[k][np.ix_(seen, seen)])

    return np.array([[of(row, seen, k) if (seen := row == row).any() else 0 for k in states] for row in rows])


def forward_backward(sites, logs):
    """The log likelihood, and the smoothed probabilities."""
    moves, forward, backward = (
        np.log(sites["transitions"]),
        [np.log(sites["initial"]) + logs[0]],
        [0 * logs[0]],
    )
    for ahead, behind in zip(logs[1:], logs[:0:-1], strict=True):
        forward.append(special.logsumexp(forward[-1][:, None] + moves, axis=0) + ahead)
        backward.append(special.logsumexp(moves + behind + backward[-1], axis=1))
    return special.logsumexp(forward[-1]), special.softmax(np.add(forward, backward[::-1]), axis=1)


def every_path(sites, logs):
    """All paths through a short sequence, and the log joint probability of each."""
    paths = np.indices((logs.shape[1],) * len(logs)).reshape(len(logs), -1).T
    moves = np.log(sites["transitions"])[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    return paths, np.log(sites["initial"])[paths[:, 0]] + moves + logs[np.arange(len(logs)), paths].sum(
        axis=1
    )
