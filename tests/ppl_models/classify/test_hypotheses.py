import numpy as np
import pytest

import ppl_models as zoo

COINS = zoo.Hypotheses(
    {"fair": 0.9, "two heads": 0.1}, {"fair": {"heads": 0.5, "tails": 0.5}, "two heads": "heads"}
)


def test_the_three_rules_disagree():
    beliefs, says = zoo.Hypotheses({1: 0.4, 2: 0.3, 3: 0.3}), {3: "no", 2: "no", 1: "yes"}
    assert (beliefs.predict(says, "map"), beliefs.predict(says)) == ("yes", "no")
    assert beliefs.predict_proba(says)["no"] == pytest.approx(0.6)
    says_yes = np.mean([beliefs.predict(says, "gibbs", seed) == "yes" for seed in range(1000)])
    assert abs(says_yes - 0.4) < 4 * np.sqrt(0.24 / 1000)


def test_data_move_the_posterior():
    after = COINS.observe(["heads", "heads"])
    assert (after.map, after.ml) == ("fair", "two heads")
    assert after.log_evidence == pytest.approx(np.log(0.325))
    assert after.predict_proba()["tails"] == pytest.approx(0.5 * 0.225 / 0.325)
    assert after.predict_proba(rule="ml")["heads"] == 1
    np.testing.assert_allclose(COINS.update({"two heads": 1, "fair": 0.25}).posterior, after.posterior)
    assert COINS.observe(["heads"] * 5000).observe("tails").posterior["fair"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: zoo.Hypotheses({"a": 0.5, "b": 0.4}), "sum to one"),
        (lambda: COINS.observe("edge"), "Unknown outcome 'edge'"),
        (lambda: COINS.update({"fair": 1}), "each hypothesis"),
        (lambda: COINS.update({"fair": -1, "two heads": 1}), "at least zero"),
        (lambda: COINS.observe("tails").update({"fair": 0, "two heads": 1}), "probability zero"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
