"""A conjugate pair: a prior over a table's rows, and the distribution of the draws from a row.

Each row has a few cells, on the last axis. A draw x adds its sufficient statistics t(x) to them, and

    log p(x | row) = t(x) . natural(row) + log_constant(x)
    posterior      = prior + the sum of t(x)
    p(all x)       = Z(posterior) / Z(prior) * exp(the sum of log_constant(x)),    log Z = log_normaliser

Everything that the methods need to know about a family is here, so that they ask it and never name it.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import ModuleType
from typing import Any, ClassVar

import numpy as np

from inference.structure.broadcast import compact
from inference.structure.floors import NO_PRIOR, SMALLEST

type Cells = list[tuple[int | np.ndarray, float | np.ndarray]]
type Tensor = Any
"""An array of NumPy, JAX or torch, the last two of which are not imported here."""


class Family(ABC):
    # How it is written in a program, by the names of NumPyro's classes.

    priors: ClassVar[Mapping[str, tuple[str | None, ...]]] = {}
    """For each prior, the parameters that are its cells. `None` stands for a one."""
    draws: ClassVar[tuple[str, ...]] = ()
    """The distributions of a draw, whose parameter is a row."""

    # Its words in `explain`.

    name: str
    likelihood: str
    predictive: str
    """The distribution of one more draw, with the row integrated out."""
    cell_names: tuple[str, ...]

    # What a method may rely on.

    is_discrete = True
    """Whether draws are whole numbers."""
    is_categorical = False
    """Whether a row has a cell for each value. Only such draws may be hidden, or ruled out."""
    is_known = False
    """Whether the rows are given, so that counts do not move them."""
    is_positive = True
    """Whether a table's entries are all above zero."""
    has_gamma_entries = False
    """Whether a table's entries are Gamma variates, over their row's sum if it is categorical."""
    starts_from_seeds = True
    """Whether a mixture's components each start from one datum, since those that start alike stay alike."""
    part_places: tuple[int | slice, ...] = 0, 1
    """If a table is made of two sites, where each lies on its last axis."""

    @property
    def learns_categories(self) -> bool:
        """Whether a row's predictive is (count + prior) / (their total), as the tuned kernels need."""
        return self.is_categorical and not self.is_known

    # The conjugate pair.

    @abstractmethod
    def cells(self, value: np.ndarray) -> Cells:
        """The cells that a drawn value adds to, each with the amount."""

    @abstractmethod
    def natural(self, table: np.ndarray) -> np.ndarray:
        """The log likelihood of one count in each cell."""

    @abstractmethod
    def expected_natural(self, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def log_normaliser(self, posterior: np.ndarray) -> np.ndarray:
        """The log of each row's normalising integral."""

    @abstractmethod
    def log_density(self, prior: np.ndarray, table: np.ndarray) -> float: ...

    @abstractmethod
    def mean(self, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw_table(self, rng: np.random.Generator, posterior: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draw_values(self, rng: np.random.Generator, table: np.ndarray, row: np.ndarray) -> np.ndarray:
        """One value from each of the given rows, numbered as in the flattened table."""

    def mode(self, posterior: np.ndarray) -> np.ndarray:
        """The table that maximises the posterior's cells times its natural parameters."""
        return self.mean(posterior)

    def natural_at(self, table: np.ndarray, index: tuple[Any, ...]) -> np.ndarray:
        return self.natural(table)[index]

    def log_constant(self, value: np.ndarray) -> np.ndarray | float:
        """The part of a value's log likelihood that does not depend on the table."""
        return 0.0

    def log_evidence_by_row(self, prior: np.ndarray, counts: np.ndarray) -> np.ndarray:
        return self.log_normaliser(prior + counts) - self.log_normaliser(prior)

    def log_evidence(self, prior: np.ndarray, counts: np.ndarray) -> float:
        """The log probability of draws with these counts, the table integrated out."""
        return float(np.sum(self.log_evidence_by_row(prior, counts)))

    def log_predictive(
        self, posterior: np.ndarray, unit: np.ndarray, row: np.ndarray, value: np.ndarray, n_units: int
    ) -> np.ndarray:
        """The log evidence of each unit's draws alone, less their constants. Rows are numbered flat."""
        rows = posterior.reshape(-1, posterior.shape[-1])
        pairs, pair = np.unique(unit.astype(int) * len(rows) + row, return_inverse=True)
        before = rows[pairs % len(rows)]
        after = before.astype(float)
        for cell, amount in self.cells(value):
            np.add.at(after, (pair, np.asarray(cell)), amount)
        return np.bincount(
            pairs // len(rows), self.log_normaliser(after) - self.log_normaliser(before), n_units
        )

    def without_prior(self, prior: np.ndarray) -> np.ndarray:
        """What takes the prior's place under maximum likelihood."""
        return np.broadcast_to(np.minimum(compact(prior), NO_PRIOR), prior.shape)

    def parameters(self, posterior: np.ndarray) -> tuple[np.ndarray, ...]:
        """The textbook's parameters, if they are not the cells themselves."""
        return ()

    # Checks.

    def refusal(self, values: np.ndarray) -> str | None:
        """Why these observed values cannot be counted, if they cannot."""
        return None

    def can_take(self, table: np.ndarray) -> bool:
        return bool(table.min() >= 0)

    # Collapsed Gibbs.

    @staticmethod
    def log_predictive_of_one(value: float, prior: np.ndarray, counts: np.ndarray) -> float:
        """log Z(prior + counts + t(value)) - log Z(prior + counts), less any term in the value alone.

        Numba compiles it, and gives it one row's cells to index. A categorical family needs none.
        """
        raise NotImplementedError

    # Gradients. `xp` is NumPy, `jax.numpy` or torch.

    def log_evidence_in_jax(self, prior: Tensor, counts: Tensor) -> Tensor:
        """Of each row's draws, less their constants. Only a factor graph's conjugate sites need it."""
        raise NotImplementedError

    def unconstrained(self, table: Tensor, xp: ModuleType) -> Tensor:
        """The table over all real numbers, in which nothing underflows. By default, its log."""
        return xp.log(table)

    def constrained(self, free: Tensor, xp: ModuleType) -> Tensor:
        """The inverse of `unconstrained`."""
        return xp.maximum(xp.exp(free), SMALLEST)

    @abstractmethod
    def natural_of_unconstrained(self, free: Tensor, xp: ModuleType) -> Tensor: ...

    @abstractmethod
    def at_coordinates(
        self, y: Tensor, prior: np.ndarray, counts: np.ndarray, learned: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The unconstrained table at NUTS's coordinates `y`, and their log prior density, in JAX.

        `prior` plus the rough `counts` may set scales, so that `y` has a spread of about one. `learned` is
        the prior at the present hyperparameters, if it has any. Without them, constants may be left out.
        """

    @abstractmethod
    def coordinates_near(self, posterior: np.ndarray, rough: np.ndarray) -> np.ndarray:
        """Where NUTS starts for this posterior. `rough` is the one that sets the scales."""

    # Matching labels.

    def affinity(self, reference: np.ndarray, own: np.ndarray, n_summed: int) -> np.ndarray:
        """How like each of the reference's labels each of one's own is. Both are labels by entries.

        `own` is a sum of `n_summed` tables, or one if that is zero.
        """
        return self.overlap(reference.astype(float)[:, None], own.astype(float) / max(n_summed, 1))

    def overlap(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Summed over the last axis. At best, the Bhattacharyya coefficient of the rows' distributions."""
        return -np.sum((first - second) ** 2, axis=-1)


FAMILIES: list[Family] = []
"""Those that programs are read for. A prior that no draw uses belongs to the first that lists it."""


def register[F: Family](family: F) -> F:
    FAMILIES.append(family)
    return family
