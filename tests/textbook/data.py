"""Each model's arguments, in a small size that has an exact answer and a large one to race."""

import numpy as np


def choose(rng, probs):
    """One value for each row of probabilities, which need not sum to one."""
    sums = np.cumsum(probs, axis=-1)
    return (sums < rng.random((*sums.shape[:-1], 1)) * sums[..., -1:]).sum(-1)


def coin_flips(rng, large):
    return {"flips": rng.binomial(1, 0.7, 100 if large else 10)}


def coin(rng, large):
    flips = coin_flips(rng, large)["flips"]
    return {"tosses": len(flips), "heads": int(flips.sum())}


def rat_tumours(rng, large):
    rats = rng.integers(10, 53, 71 if large else 12)
    return {"rats": rats, "tumours": rng.binomial(rats, rng.beta(2.4, 14.3, len(rats)))}


def schools(rng, large):
    """The effects of coaching in eight schools, and their standard errors (Rubin 1981)."""
    return {
        "sigma": np.array([15.0, 10, 16, 11, 9, 11, 10, 18]),
        "y": np.array([28.0, 8, -3, 7, -1, 1, 18, 12]),
    }


def mixture(rng, large):
    z = rng.choice(3, 1000 if large else 120, p=[0.3, 0.45, 0.25])
    loc = np.array([-3.0, 0.5, 4.0] if large else [-5.0, 0.5, 5.0])
    return {"y": rng.normal(loc[z], np.array([0.8, 1.0, 0.7])[z]), "n_components": 3}


def mixture_full(rng, large):
    z = rng.choice(2, 500 if large else 70, p=[0.4, 0.6])
    loc = np.array([[-2.0, 0], [2, 1.5]] if large else [[-3.0, 0], [3, 1.5]])
    root = np.array([[[1.0, 0], [0.6, 0.7]], [[0.8, 0], [-0.5, 1]]])
    return {"y": loc[z] + np.einsum("nij,nj->ni", root[z], rng.normal(size=(len(z), 2))), "n_components": 2}


def regressions(rng, large):
    x = rng.uniform(-2, 2, 500 if large else 60)
    first = rng.random(len(x)) < 0.4
    return {"x": x, "y": rng.normal(np.where(first, 1 - x, 2 * x), 0.5)}


def change_point(rng, large):
    n_years, tau = (111, 40) if large else (30, 12)
    return {"counts": rng.poisson(np.where(np.arange(n_years) < tau, 3.1, 0.9))}


def zero_inflated(rng, large):
    return {"counts": rng.poisson(2.0 * (rng.random(500 if large else 40) < 0.65))}


def _states(rng, n_states, n_steps):
    """A chain that stays where it is for about eight steps."""
    moves = (rng.random(n_steps) < 0.12) * rng.integers(1, n_states, n_steps)
    return (rng.integers(n_states) + np.cumsum(moves)) % n_states


def _symbols(rng, n_states, n_steps):
    """Each state has a favourite, and two symbols are nobody's."""
    return choose(rng, (0.04 + np.eye(n_states, n_states + 2))[_states(rng, n_states, n_steps)])


def hmm_categorical(rng, large, n_steps=1000):
    n_states = 3 if large else 2
    return {"symbols": _symbols(rng, n_states, n_steps if large else 40), "n_states": n_states}


def hmm_poisson(rng, large, n_steps=1000):
    rate = np.array([2.0, 7.0, 15.0] if large else [2.0, 9.0])
    states = _states(rng, len(rate), n_steps if large else 30)
    return {"counts": rng.poisson(rate[states]), "n_states": len(rate)}


def hmm_gaussian(rng, large, n_steps=1000):
    loc = np.array([-3.0, 0.0, 3.0] if large else [-2.0, 2.0])
    return {"y": rng.normal(loc[_states(rng, len(loc), n_steps if large else 40)]), "n_states": len(loc)}


def hmm_sequences(rng, large):
    n_states, lengths = (3, rng.integers(10, 41, 40)) if large else (2, np.array([12, 5, 9, 1, 12, 7, 10, 8]))
    symbols = np.zeros((len(lengths), lengths.max()), int)
    for row, length in zip(symbols, lengths, strict=True):
        row[:length] = _symbols(rng, n_states, length)
    return {"symbols": symbols, "lengths": lengths, "n_states": n_states}


def dawid_skene(rng, large):
    n_items, n_classes, raters = (500, 4, np.arange(5)) if large else (12, 2, np.array([0, 0, 1, 2]))
    skill = np.linspace(0.8, 0.55, raters.max() + 1)[:, None, None]
    confusion = skill * np.eye(n_classes) + (1 - skill) / n_classes
    z = rng.integers(n_classes, size=(n_items, 1))
    return {"raters": raters, "ratings": choose(rng, confusion[raters, z])}


def latent_classes(rng, large):
    n_people, n_classes, n_questions = (500, 3, 8) if large else (12, 2, 4)
    agree = np.where(np.arange(n_questions) < np.linspace(0, n_questions, n_classes)[:, None], 0.85, 0.15)
    return {"answers": rng.binomial(1, agree[rng.integers(n_classes, size=n_people)]), "n_classes": n_classes}


def block_model(rng, large):
    n_nodes, within = (60, np.array([0.3, 0.55, 0.8])) if large else (8, np.array([0.55, 0.85]))
    z = rng.permutation(np.arange(n_nodes) % len(within))
    links = rng.binomial(1, (0.08 + np.diag(within))[z[:, None], z])
    return {"links": links * (1 - np.eye(n_nodes, dtype=int)), "n_blocks": len(within)}


def _tokens(rng, n_docs, n_positions, n_topics):
    """Positions by documents. Each topic has five words that it favours."""
    topics = 0.02 + np.repeat(np.eye(n_topics), 5, axis=1)
    shares = rng.dirichlet(np.full(n_topics, 0.3), n_docs)
    return choose(rng, np.broadcast_to(shares @ topics, (n_positions, n_docs, 5 * n_topics)))


def lda_background(rng, large):
    if not large:
        return {
            "doc": np.array([0, 0, 0, 0, 1, 1, 1]),
            "word": np.array([0, 0, 2, 0, 1, 2, 1]),
            "n_topics": 2,
        }
    word = _tokens(rng, 20, 25, 3).T.ravel()
    word = np.where(rng.random(len(word)) < 0.3, rng.integers(15, 20, len(word)), word)
    return {"doc": np.repeat(np.arange(20), 25), "word": word, "n_topics": 3}


def lda_matrix(rng, large):
    if not large:
        return {"words": np.array([[0, 1, 0], [0, 1, 2], [0, 2, 1], [2, 1, 0]]), "n_topics": 2}
    return {"words": _tokens(rng, 50, 40, 3), "n_topics": 3}
