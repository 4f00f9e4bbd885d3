"""`compare`: check what was asked, and run every model under every method."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np

from inference.backends import EM, METHODS, Exact, as_method
from inference.base import (
    AnyExecutor,
    Interrupted,
    require_between,
    require_choice,
    require_count,
    require_executor,
)
from inference.running import MOST_CHAINS, Method
from ppl_models.comparison.names import Some, named
from ppl_models.comparison.result import Comparison
from ppl_models.comparison.study import Reference, Study
from ppl_models.own.model import as_model
from ppl_models.protocol.model import ClassLabels, Data, GenerativeModel, Program
from ppl_models.protocol.subject import Request, Subject

DEFAULT_SHARE = 0.2
MOST_REPEATS = 1000


def compare(
    models: Some[GenerativeModel | Program],
    data: Data | None = None,
    methods: Some[str | Method] | None = None,
    *,
    labels: ClassLabels | None = None,
    score: str = "held_out",
    held_out: float | Data | tuple[Data, ClassLabels] | Literal["auto"] | None = "auto",
    leave_out: str | None = None,
    reference: str | Method | None = "auto",
    seed: int | None = 0,
    repeats: int = 1,
    chains: int = 4,
    budgets: Sequence[float] = (1 / 64, 1 / 16, 1 / 4),
    executor: AnyExecutor | None = None,
    progress: bool = True,
    **options: Any,
) -> Comparison:
    """Fit each model by each method on one split. Ctrl-C raises `Interrupted`, whose `fit` has what is done.

    Args:
        models: A model or a program, a list of them, or a dict of them by name.
        data: What they are fitted to: a Corpus, a DataFrame, or a program's arguments as a dict.
        methods: Names or options, likewise. By default Gibbs, SVI and NUTS for one model, and for several
            each one's usual method.
        labels: For a classifier, as its `fit` takes them.
        score: "held_out", or "loo" for ArviZ's PSIS-LOO on all the data.
        held_out: A share of the documents or rows, a fifth by default; or the held-out data; or None.
        leave_out: Under LOO, a topic model's "document", as by default, or "token".
        reference: What means and intervals are judged by: a name in the table, another method, or None. By
            default the exact posterior if there is one, and otherwise the best-mixed Markov method.
        seed: Fixes the split. Repeat r runs with seed + r.
        repeats: Runs of each. With several, figures are means and their errors come from the spread.
        chains: Chains, or restarts, in each run.
        budgets: The lengths of the shorter runs that make the curves of `plot`, as shares of a full run.
        executor: A `concurrent.futures` executor or a Dask client.
        options: For every fit, such as `workers`, `memory` or a network's `prior`.
    """
    seed = int(np.random.default_rng().integers(2**62)) if seed is None else seed
    require_count("seed", seed, least=0, most=2**62)
    require_count("repeats", repeats, most=MOST_REPEATS)
    require_count("chains", chains, most=MOST_CHAINS)
    require_choice("score", score, ("held_out", "loo"))
    require_choice("leave_out", leave_out, (None, "document", "token"))
    require_executor(executor)
    if np.ndim(budgets) != 1:
        raise TypeError(f"budgets must be a list of shares of a full run, not {budgets!r}.")
    for budget in budgets:
        require_between("A budget", budget, 0, 1)
    common = {name: options.pop(name) for name in ("workers", "memory") if name in options}
    if common.get("workers") is not None:
        require_count("workers", common["workers"])
    require_between("memory", common.get("memory", 1), 0)

    is_loo, is_default = score == "loo", isinstance(held_out, str) and held_out == "auto"
    if is_loo and not (is_default or held_out is None):
        raise ValueError('score="loo" uses all the data, so leave held_out out.')
    if is_default:
        held_out = None if is_loo else DEFAULT_SHARE
    request = Request(data, labels, held_out, is_default and not is_loo, leave_out, is_loo, seed, options)
    if request.is_share:
        require_between("held_out", request.held_out, 0, 1)
    subjects = _subjects(named(models, "models", as_model), request)
    grid = {
        name: named(_methods(methods, subject, len(subjects)), "methods", as_method)
        for name, subject in subjects.items()
    }
    references = {name: _reference(reference, row) for name, row in grid.items()}
    study = Study(subjects, grid, references, repeats, common | {"chains": chains}, sorted(budgets), progress)
    try:
        study.run(executor)
    except KeyboardInterrupt:
        raise Interrupted(Comparison(study)) from None
    return Comparison(study)


def _subjects(models: dict[str, GenerativeModel], request: Request) -> dict[str, Subject]:
    kinds = {model.subject_type for model in models.values()}
    if len(kinds) > 1:
        raise TypeError(
            "Topic models, classifiers, networks and programs are each compared among themselves."
        )
    kind, model = kinds.pop(), next(iter(models.values()))
    offered = {*kind.own_options, *model.data_options}
    if stray := request.fit_options.keys() - offered:
        raise TypeError(f"compare has no option {min(stray)!r} for these models.")
    if request.labels is not None and "labels" not in offered:
        raise TypeError("labels is for classifiers, such as NaiveBayes and GaussianMixture.")
    if request.leave_out and not (request.is_loo and "leave_out" in offered):
        raise TypeError('leave_out is for topic models under score="loo".')
    subjects = {name: kind(model, request) for name, model in models.items()}
    for (first, one), (second, other) in combinations(subjects.items(), 2):
        if not one.scores_like(other):
            raise ValueError(
                f"{first} and {second} read the data differently, so their scores would not be about the "
                f"same events. {one.scored_events} {other.scored_events}".strip()
            )
    return subjects


def _methods(methods: Any, subject: Subject, n_models: int) -> Any:
    if methods is not None:
        return methods if isinstance(methods, dict | str | Method) else list(methods)
    if n_models == 1:
        return subject.usual_methods
    is_point = isinstance(subject.default_method, EM)
    return "gibbs" if is_point and subject.request.is_loo else subject.default_method


def _reference(asked: Any, methods: dict[str, Method]) -> Reference | None:
    if asked is None:
        return None
    is_automatic = asked == "auto"
    if not is_automatic and isinstance(asked, str) and asked in methods:
        name, method = asked, methods[asked]
    elif isinstance(asked, Method) or is_automatic or (isinstance(asked, str) and asked.lower() in METHODS):
        method = as_method("exact" if is_automatic else asked)
        own = (
            name for name, each in methods.items() if each == method or (is_automatic and type(each) is Exact)
        )
        name = next(own, f"{method.name} (reference)")
    else:
        raise ValueError(f"reference must be one of {list(methods)}, a method, or None, not {asked!r}.")
    if method.n_draws == 1:
        raise ValueError(f"A reference needs draws, and {name} gives one point.")
    return Reference(name, methods.get(name, method), is_automatic)
