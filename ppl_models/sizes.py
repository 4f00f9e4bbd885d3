"""The limit on a dense array whose shape a user's arguments decide."""

import math

MOST_ENTRIES = 2**29


def require_room(what: str, *shape: int, advice: str, most: int = MOST_ENTRIES) -> None:
    """Call it before allocating. `what` names the factors of `shape`, as in "Documents times topics"."""
    if (entries := math.prod(map(int, shape))) > most:
        raise ValueError(f"{what} would be {entries:,} entries, and the limit is {most:,}. {advice}")
