"""How soon one of our runs reaches a peer's score."""

from collections.abc import Callable, Iterable

from benchmarks.harness import Outcome, median

HEADER = "Peer's seconds", "Peer's score", "Our budget", "Our seconds", "Our score", "Sooner"


def race(
    peer: Callable[[int], Outcome], ours: Callable[[int, int], Outcome], budgets: Iterable[int], repeats: int
) -> list[str]:
    """The cells of the first budget whose median score is as good as the peer's, or of the last."""
    target = median([peer(seed) for seed in range(repeats)])
    for i, budget in enumerate(budgets):
        if not i:
            ours(budget, 0)  # Compiles.
        outcome = median([ours(budget, seed) for seed in range(repeats)])
        if outcome.score <= target.score:
            break
    sooner = f"{target.seconds / outcome.seconds:.1f}x" if outcome.score <= target.score else "not reached"
    cells = (
        f"{target.seconds:.2f}",
        f"{target.score:.0f}",
        budget,
        f"{outcome.seconds:.2f}",
        f"{outcome.score:.0f}",
    )
    return [*map(str, cells), sooner]
