"""Checks of single arguments, with messages that say what was given and what is needed."""

import math
from numbers import Integral, Real

LEAST_PRIOR, MOST_PRIOR = 1e-8, 1e8
"""Concentrations within these make no kernel's float32 weights overflow or vanish."""

MOST_ENTRIES = 2**29
"""In dense arrays whose shapes a user's arguments decide."""


def require_count(name: str, value: object, least: int = 1, most: float = math.inf) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {limits}, not {value}.")


def require_between(
    name: str, value: object, low: float, high: float = math.inf, inclusive: bool = False
) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (low <= float(value) <= high if inclusive else low < float(value) < high):
        limits = f"finite and above {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be {limits}, not {value}.")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def require_room(what: str, *shape: int, advice: str, most: int = MOST_ENTRIES) -> None:
    """Call it before allocating. `what` names the factors of `shape`, as in "Documents times topics"."""
    if (entries := math.prod(map(int, shape))) > most:
        raise ValueError(f"{what} would be {entries:,} entries, and the limit is {most:,}. {advice}")
