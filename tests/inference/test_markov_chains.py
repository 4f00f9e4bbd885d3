"""Chains that lie end to end, against every path through them."""

import numpy as np
import pytest
from scipy import special

from inference.prediction import MarkovChains
from tests.ppl_models.sequences.textbook import every_path


@pytest.mark.parametrize("spread", [1, 2000], ids=["scaled", "underflowing"])
@pytest.mark.parametrize(("n_states", "lengths"), [(3, [7, 1, 4]), (1, [2, 1]), (4, [1, 1]), (22, [3, 2])])
def test_sums_and_best_paths(n_states, lengths, spread):
    rng = np.random.default_rng(n_states)
    initial, *moves = rng.dirichlet(np.ones(n_states), 1 + n_states)
    transitions = np.array(moves) * (np.tri(n_states) if spread > 1 else 1)
    weights, key = spread * rng.normal(size=(5, n_states)), rng.integers(5, size=sum(lengths), dtype=np.int32)
    is_first = np.concatenate([np.arange(each) == 0 for each in lengths])
    chains, tables = MarkovChains(is_first, key, 5, n_states), (initial, transitions, weights)
    totals, smoothed, best = (
        f(*tables) for f in (chains.log_likelihoods, chains.smoothed, chains.most_probable)
    )
    for total, steps in zip(totals, np.split(np.arange(len(key)), np.cumsum(lengths)[:-1]), strict=True):
        with np.errstate(divide="ignore"):
            paths, logs = every_path({"initial": initial, "transitions": transitions}, weights[key[steps]])
        assert total == pytest.approx(special.logsumexp(logs))
        expected = np.tensordot(special.softmax(logs), np.eye(n_states)[paths], 1)
        np.testing.assert_allclose(smoothed[steps], expected, atol=1e-10)
        assert logs[np.all(paths == best[steps], axis=1)].item() == pytest.approx(logs.max())
