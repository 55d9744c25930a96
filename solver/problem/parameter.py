"""One parameter of the search space: a range, a grid or a set of categories."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem.coercion import coerce_fields

# In steps: how far the last level of a fractional step may exceed `high`, as 6 · (100/6) exceeds 100.
STEP_TOLERANCE = Fraction(1, 10**9)
FLOAT32_PRECISION = float(np.finfo(np.float32).eps)
PRINTF_PRECISION = 5e-6  # relative error of the six digits that %g prints


@dataclass(frozen=True)
class Parameter:
    """A number from `low` to `high`. With a `step`, it is `low` plus an integer multiple of `step`.

    `active_if` maps the names of parents to lists of their values. The parameter has an effect only where
    every parent is active and has one of those values. It is stored as a tuple of pairs.
    """

    name: str
    low: float
    high: float
    step: float | None = None
    log: bool = False
    categorical: bool = False
    active_if: Any = ()
    costs: tuple[float, ...] | None = None  # of each fidelity; the last is the target

    def __post_init__(self) -> None:
        if not (math.isfinite(self.low) and math.isfinite(self.high)):
            raise ValueError(f"{self.name}: low and high must be finite")
        if self.low > self.high:
            raise ValueError(f"{self.name}: low ({self.low}) is above high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"{self.name}: a log scale needs low above 0")
        if self.step is not None and not 0 < self.step < math.inf:
            raise ValueError(f"{self.name}: step must be positive")
        coerce_fields(self, str, "name")
        coerce_fields(self, float, "low", "high", "step")
        coerce_fields(self, bool, "log", "categorical")
        pairs = self.active_if.items() if isinstance(self.active_if, Mapping) else self.active_if or ()
        object.__setattr__(
            self, "active_if", tuple((name, tuple(map(float, values))) for name, values in pairs)
        )
        if self.costs is not None:
            object.__setattr__(self, "costs", costs := tuple(map(float, self.costs)))
            if not self.categorical or len(costs) != self.levels or not all(0 < c < math.inf for c in costs):
                raise ValueError(f"{self.name}: costs needs one positive number for each choice, not {costs}")
            if self.active_if:
                raise ValueError(f"{self.name}: a fidelity cannot have active_if")

    @classmethod
    def choice(cls, name: str, count: int, active_if: Any = ()) -> Self:
        """Create a parameter with `count` unordered categories, each represented by its index."""
        return cls(name, 0, count - 1, step=1, categorical=True, active_if=active_if)

    @classmethod
    def fidelity(cls, name: str, costs: Iterable[float]) -> Self:
        """Create a choice among fidelities, each represented by its index. The last is the target."""
        costs = tuple(costs)
        return cls(name, 0, len(costs) - 1, step=1, categorical=True, costs=costs)

    @cached_property
    def relative_costs(self) -> Floats:
        """The budget that one evaluation spends at each fidelity, which is 1 at the target."""
        assert self.costs
        costs: Floats = np.array(self.costs) / self.costs[-1]
        return costs

    @cached_property
    def levels(self) -> float:
        """The number of distinct values, which is infinite for a continuous range."""
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        low, high, step = (Fraction(repr(v)) for v in (self.low, self.high, self.step))
        return min(math.floor((high - low) / step + (STEP_TOLERANCE if step % 1 else 0)) + 1, 10**308)

    @cached_property
    def width(self) -> int:
        """The number of coordinates that it occupies in the unit cube."""
        return 0 if self.levels == 1 else int(self.levels) if self.categorical and self.levels > 2 else 1

    def get_level_values(self, indices: Floats) -> Floats:
        """Return `low + indices · step`, rounded to the decimals of both: 0.3, not 0.30000000000000004."""
        assert self.step is not None
        indices = np.clip(indices, 0, float(self.levels - 1))
        digits = -min(
            0, *(int(Decimal(repr(v)).normalize().as_tuple().exponent) for v in (self.low, self.step))
        )
        values = self.low + indices * self.step
        return np.clip(np.round(values, digits) if digits <= 15 else values, self.low, self.high)

    def round_values(self, values: Floats) -> Floats:
        """Return the admissible value nearest to each of `values`."""
        if self.step is None:
            return np.clip(values, self.low, self.high)
        return self.get_level_values(np.rint((values - self.low) / self.step))

    def get_rounding_tolerance(self, values: Floats) -> Floats:
        """Return how far rounding can have moved each of the admissible `values`.

        That covers single precision, six printed digits on a grid, and cancellation near 0. It is always a
        small fraction of the step or the range.
        """
        magnitudes, half_span = np.abs(values), self.high / 2 - self.low / 2
        tolerances = magnitudes * (FLOAT32_PRECISION if self.step is None else PRINTF_PRECISION)
        tolerances += 0 if self.log else 1e-15 * half_span
        limited: Floats = np.minimum(tolerances, 1e-3 * (self.step or half_span or math.inf))
        return limited
