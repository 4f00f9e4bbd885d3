"""Whether a fit answers alike once it is saved, pickled or copied."""

import copy
import pickle

import ppl_models as zoo
from tests.zoo import TINY

GIBBS = zoo.Gibbs(5, 8, 1)
RUN = {"chains": 2, "seed": 0}
NEW = TINY.with_metadata({"side": ["left", "right", "left"], "year": [1990, 1993, 2000]})

QUESTIONS = {
    "documents": lambda fit: [
        fit.topics,
        fit.doc_topics,
        fit.summary(),
        fit.transform(NEW),
        fit.rank(["a"]),
    ],
    "nodes": lambda fit: [fit.table("wet"), fit.query(["rain"], {"wet": "yes"})["rain"]],
    "features": lambda fit: [fit.predict_proba(fit.training.source), fit.class_weights],
    "sequences": lambda fit: [fit.summary(), fit.emissions, fit.states(), fit.viterbi(), fit.score()],
    "arguments": lambda fit: [fit.summary()],
}


def answers(fit):
    """Asking also warms the fit's caches."""
    found = QUESTIONS[fit.model.data_kind](fit)
    if hasattr(fit, "perplexity"):
        found.append(fit.perplexity(NEW))
    if hasattr(fit, "idata"):
        found += [fit.idata["posterior"].to_dataset().to_dict(), fit.diagnose()]
    return [each.to_json(double_precision=15) if hasattr(each, "to_json") else repr(each) for each in found]


def saved_and_loaded(fit, folder, **code):
    fit.save(folder / "fit.nc")
    return zoo.load(folder / "fit.nc", **code)


def assert_kept(fit, folder, **code):
    def copies():
        return [
            saved_and_loaded(fit, folder, **code),
            pickle.loads(pickle.dumps(fit)),
            copy.copy(fit),
            copy.deepcopy(fit),
        ]

    cold, expected = copies()[:2], answers(fit)
    for each in cold + copies()[1:]:
        assert type(each) is type(fit)
        assert answers(each) == expected
