"""What a method's options say of the length of its run, and how to shorten it."""

from inference.methods import Method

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


def steps_of(method: Method) -> int:
    """A chain's sweeps or iterations, or the fewest epochs in which an optimiser is likely to settle."""
    if hasattr(method, "warmup"):
        return method.warmup + method.n_draws * getattr(method, "thin", 1)
    return min(getattr(method, "max_epochs", 1), 20)
