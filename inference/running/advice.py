"""What a method's options say of the length of its run, and how to shorten it."""

from contextlib import AbstractContextManager

from inference.base.compiled import CORES
from inference.base.progress import ForecastPart, listener
from inference.running.method import Method

SHORTENING = ("warmup", "draws", "thin", "max_epochs")
FASTER = {
    "gibbs": 'method="svi" approximates the posterior, usually much sooner.',
    "nuts": 'Where method="gibbs" applies, it samples the same posterior far sooner; "svi" approximates it.',
    "exact": 'method="gibbs" samples the same posterior.',
} | dict.fromkeys(
    ("em", "cvb0", "laplace", "variational_em"), 'method="svi" needs fewer passes over large data.'
)


def advice_for(method: Method) -> str:
    options = [f"{name} (now {getattr(method, name):,})" for name in SHORTENING if hasattr(method, name)]
    lower = f"To shorten it, lower {', '.join([*options, 'chains'])}, or use less data or more cores."
    return f"{lower} {FASTER.get(method.name, '')}".strip()


def as_trial_for(
    method: Method, trial: Method, chains: int = 4, workers: int | None = None, **_: object
) -> AbstractContextManager[None]:
    """In this block, one chain of `trial` also forecasts the run by the same method that is to follow it."""
    rounds = max(1, chains / min(workers or CORES, CORES)) * steps_of(method) / steps_of(trial)
    whole = listener(f"{method.name} x{chains}", advice_for(method))
    return ForecastPart(whole, rounds if type(method) is type(trial) else 0).listening()


def steps_of(method: Method) -> int:
    """A chain's sweeps or iterations, or the fewest epochs in which an optimiser is likely to converge."""
    if hasattr(method, "warmup"):
        return method.warmup + method.n_draws * getattr(method, "thin", 1)
    return min(getattr(method, "max_epochs", 1), 20)
