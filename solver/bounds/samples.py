"""The input and output types of every bound."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.bounds.coverage import compute_coverage
from kernelsos.solver.problem import History, Space
from kernelsos.solver.problem.incumbent import compute_merit, find_best_row

RELATIVE_VALUE_ERROR = 1e-12  # the rounding error of a value, unless `assume.value_error` is declared


@dataclass(frozen=True)
class Samples:
    """The successful evaluations inside the box, with values that are to be minimized.

    Evaluations outside it are excluded, because the user's assumptions need not hold there.
    """

    space: Space
    rows: Ints  # in the history
    x: Floats
    values: Floats
    feasible: Bools  # known to be feasible
    feasibility_unknown: Bools
    constraint_values: Floats  # as returned with each value; NaN where missing
    best_index: int | None  # None if no sample is feasible
    failed: Floats  # points
    pending: Floats  # points

    @classmethod
    def from_history(cls, space: Space, history: History) -> Self:
        x = history.x.clip(space.low, space.high)  # 3 × 0.1 is on the last step of a range up to 0.3
        inside = space.contains(history.x) | (x == history.x).all(axis=1)
        rows = np.flatnonzero(inside & history.succeeded)
        selected = history.select_rows(rows)
        return cls(
            space=space,
            rows=rows,
            x=x[rows],
            values=selected.values,
            feasible=np.isfinite(compute_merit(space, selected)),
            feasibility_unknown=selected.feasibility_unknown,
            constraint_values=selected.constraints,
            best_index=find_best_row(space, selected),
            failed=x[inside & history.failed],
            pending=history.x[history.pending],
        )

    @cached_property
    def u(self) -> Floats:
        return self.space.to_unit(self.x)

    @cached_property
    def evaluated_u(self) -> Floats:
        """The rows of `u`, then the failed points."""
        return np.concatenate([self.u, self.space.to_unit(self.failed)])

    @cached_property
    def coverage(self) -> float:
        return compute_coverage(self.space, self.evaluated_u)

    @property
    def lowest(self) -> int:
        """The index of the best feasible sample, which must exist."""
        if self.best_index is None:
            raise ValueError(f"none of the {len(self.rows)} samples is feasible")
        return self.best_index

    @property
    def best(self) -> float:
        return float(self.values[self.lowest])

    @cached_property
    def scale(self) -> float:
        """A power of two near the range of the values, so that dividing by it is exact."""
        half_range = self.values.max() / 2 - self.values.min() / 2
        return math.ldexp(1, math.frexp(half_range or self.best)[1] - 1)

    @cached_property
    def y(self) -> Floats:
        """The values shifted to 0 at the best point and divided by `scale`, so at most 4 in magnitude."""
        return self.values / self.scale - self.best / self.scale

    def unscale_down(self, y: float) -> float:
        """Convert the normalized value `y` to the user's units, rounding down."""
        return math.nextafter((self.best / self.scale + y) * self.scale, -math.inf)

    def get_value_error(self, declared: float | None) -> float:
        """Return the error that a proof subtracts from its bound, and states in its assumption.

        The default grows with the largest value, so it is no tolerance for comparing two values.
        """
        return RELATIVE_VALUE_ERROR * float(np.abs(self.values).max()) if declared is None else declared


@dataclass(frozen=True)
class Noise:
    """What the search's surrogate says of the best point under noise, in the units of `Samples.values`."""

    row: int  # an index into the samples
    value: float  # the posterior mean
    half_width: float  # of its 95% interval
    std: float  # of one evaluation


@dataclass(frozen=True)
class BoundResult:
    """A lower bound, with the evidence that goes into its certificate."""

    value: float
    method: str  # the certificate's key for the evidence
    evidence: dict[str, Any]
    assume: dict[str, float] = field(default_factory=dict)
    noise: Noise | None = None  # if set, the bound is on the mean, and a noisy value may lie below it

    @property
    def proven(self) -> bool:
        return self.method not in ("margin", "residuals")


@dataclass(frozen=True)
class BoundUnavailable:
    """The reason why a bound is unavailable, with a remedy."""

    reason: str
    contradictions: list[int] = field(default_factory=list)  # indices into the samples
