"""The evaluations of a problem, as arrays."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from kernelsos.solver.arrays import Bools, Floats, Ints

ROW_FIELDS = ("x", "values", "pending", "imported", "std_errors", "constraints", "objectives", "residuals")


@dataclass(frozen=True)
class History:
    """One row for each evaluation, in the order asked. Row indices are stable."""

    x: Floats  # (n, parameters), in the user's units; a category is its index
    values: Floats  # (n,); NaN while pending, and for a failure
    pending: Bools  # (n,); asked for, and not yet told
    imported: Bools  # (n,); earlier results, which cost no budget
    std_errors: Floats  # (n,); NaN where none was given
    constraints: Floats  # (n, m); feasible at or below 0, and NaN where none was given
    objectives: Floats = None  # type: ignore[assignment]  # (n, k) as measured, if k > 1; NaN without a value
    residuals: Floats = None  # type: ignore[assignment]  # (n, r) compressed; 0 without a value
    residual_count: int = 0  # before compression

    def __post_init__(self) -> None:
        for name in ("objectives", "residuals"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, np.empty((len(self), 0)))

    @classmethod
    def from_values(cls, x: ArrayLike, values: ArrayLike, *, imported: bool = False) -> Self:
        """Create a history of finished evaluations. A value that is not finite is a failure."""
        y = np.array(values, dtype=float)
        n = len(y)
        y[~np.isfinite(y)] = np.nan
        points = np.array(x, dtype=float)
        return cls(points, y, np.zeros(n, bool), np.full(n, imported), np.full(n, np.nan), np.empty((n, 0)))

    @classmethod
    def create_empty(cls, parameter_count: int) -> Self:
        return cls.from_values(np.empty((0, parameter_count)), [])

    def __repr__(self) -> str:
        return f"<history of {len(self)} evaluations>"

    def __len__(self) -> int:
        return len(self.values)

    @property
    def succeeded(self) -> Bools:
        return np.isfinite(self.values)

    @property
    def failed(self) -> Bools:
        return ~self.succeeded & ~self.pending

    @property
    def feasible(self) -> Bools:
        """Mask of the successful rows that have every constraint value, each at or below 0."""
        return self.succeeded & (self.constraints <= 0).all(axis=1)

    @property
    def feasibility_unknown(self) -> Bools:
        """Mask of the successful rows that lack a constraint value, and violate none that they have."""
        return self.succeeded & ~self.feasible & ~(self.constraints > 0).any(axis=1)

    @property
    def spent(self) -> int:
        """The number of evaluations that cost budget, pending ones included."""
        return len(self) - int(np.count_nonzero(self.imported))

    def select_rows(self, rows: Ints | Bools | slice) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in ROW_FIELDS})

    def to_minimization(self, maximize: bool) -> Self:
        """Return the history with its values negated if `maximize`."""
        return replace(self, values=-self.values) if maximize else self

    def append_pending(self, x: Floats, *, imported: bool = False) -> Self:
        """Return the history with the rows of `x` appended as pending."""
        fills = {"x": x, "pending": True, "imported": imported, "residuals": 0}
        columns: dict[str, Any] = {}
        for name in ROW_FIELDS:
            column = getattr(self, name)
            rows = np.full((len(x), *column.shape[1:]), fills.get(name, np.nan), column.dtype)
            columns[name] = np.concatenate([column, rows])
        return replace(self, **columns)

    def tell(
        self,
        row: int,
        value: float,
        std_error: float | None = None,
        constraints: ArrayLike = (),
        objectives: ArrayLike = (),
        residuals: ArrayLike = (),
    ) -> Self:
        """Return the history with the result of `row` set. A value that is not finite is a failure."""
        values, pending, std_errors = self.values.copy(), self.pending.copy(), self.std_errors.copy()
        values[row] = value if np.isfinite(value) else np.nan
        pending[row] = False
        std_errors[row] = np.nan if std_error is None else std_error
        return replace(
            self,
            values=values,
            pending=pending,
            std_errors=std_errors,
            constraints=_replace_row(self.constraints, row, constraints, np.nan),
            objectives=_replace_row(self.objectives, row, objectives, np.nan),
            residuals=_replace_row(self.residuals, row, residuals, 0),
            residual_count=self.residual_count or np.size(residuals),
        )


def _replace_row(table: Floats, row: int, entries: ArrayLike, fill: float) -> Floats:
    """Return a copy of `table` with one row replaced, widened with `fill` if necessary."""
    vector = np.array(entries, dtype=float, ndmin=1)
    updated = np.full((len(table), max(len(vector), table.shape[1])), fill, dtype=float)
    updated[:, : table.shape[1]] = table
    updated[row] = fill
    updated[row, : len(vector)] = vector
    return updated
