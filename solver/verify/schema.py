"""The fields of a certificate, as docs/certificates.md specifies them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]
type FailFastList[Item] = Annotated[list[Item], Field(fail_fast=True)]  # reports only the first error
type AssumptionName = Literal[
    "lipschitz", "curvature", "polynomial_degree", "value_error", "min_value", "max_value"
]
Rows = Annotated[FailFastList[NonNegativeInt], Field(min_length=1)]
FORMAT = "kernelsos-certificate/2"  # the one that the solver writes
FORMAT_VERSIONS = {"kernelsos-certificate/1": 1, FORMAT: 2}
STEP_TOLERANCE = Fraction(1, 10**9)  # in steps: how far the last level of a fractional step may exceed `high`
MAX_KERNEL_POINTS = 2000  # points of a kernel matrix
MAX_MATRIX_ENTRIES = 20_000_000  # of any matrix
MAX_PRODUCTS = 4e9  # in any one step
MAX_WORK = 2e7  # of exact arithmetic, in units of about a microsecond
TOO_LARGE_MESSAGE = "It is too large to check: docs/certificates.md lists the limits."


class InvalidError(Exception):
    """A check failed. The message is shown to the user."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidError(message)


def to_matrix(rows: Sequence[Sequence[float | None]], shape: tuple[int, int], name: str) -> Array:
    lengths = {len(row) for row in rows}
    require(
        len(rows) == shape[0] and lengths <= {shape[1]},
        f"{name} must be {shape[0]} rows of {shape[1]} numbers.",
    )
    return np.array(rows, dtype=float).reshape(shape)


def to_decimal(value: float) -> Fraction:
    """Return `value` as the user wrote it: the shortest decimal that rounds to it."""
    return Fraction(repr(value))


class StrictModel(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Bound(StrictModel):
    value: float
    kind: Literal["statistical", "proven"]
    confidence: float
    assumption: str


class Parameter(StrictModel):
    name: str
    low: float
    high: float
    step: PositiveFloat | None
    log: bool
    categorical: bool
    _step_tolerance: Fraction = STEP_TOLERANCE

    @cached_property
    def levels(self) -> float:
        """The number of distinct values, which is infinite for a continuous range."""
        return self.count_levels(self._step_tolerance)

    def count_levels(self, step_tolerance: Fraction) -> float:
        if self.step is None:
            return 1 if self.low == self.high else math.inf
        step_count = (to_decimal(self.high) - to_decimal(self.low)) / to_decimal(self.step)
        return math.floor(step_count + (step_tolerance if self.step % 1 else 0)) + 1

    def get_level_value(self, index: int) -> Fraction:
        return min(to_decimal(self.low) + index * to_decimal(self.step or 0), to_decimal(self.high))

    def get_level_indices(self, x: Array) -> Array:
        """Return the level index of each of `x`, or NaN where it is off the steps by more than rounding."""
        step = self.step or 1
        indices, tolerance = (x - self.low) / step, 1e-6 + 1e-15 * (abs(self.low) + abs(self.high)) / step
        return np.where(np.abs(indices - indices.round()) <= tolerance, indices.round(), np.nan)


class Constraint(StrictModel):
    coefficients: FailFastList[float]
    min: float | None
    max: float | None


class Condition(StrictModel):
    parameter: NonNegativeInt
    parent: NonNegativeInt
    values: Annotated[FailFastList[float], Field(min_length=1)]
    inactive_value: float


class Kernel(StrictModel):
    name: Literal["sobolev", "gaussian"]
    length: PositiveFloat | FailFastList[PositiveFloat]
    smoothness: float | None = None


class Sdp(StrictModel):
    rows: Rows
    kernel: Kernel
    nugget: NonNegativeFloat
    centres: Rows | None = None
    diagonal: FailFastList[PositiveFloat] | None = None
    gap: float
    misfit: FailFastList[float]


class Envelope(StrictModel):
    rows: Rows
    knee: PositiveFloat | None
    kernel: Kernel
    nugget: PositiveFloat
    sigmas: Literal[4, 5, 8]
    probes: Annotated[FailFastList[FailFastList[float]], Field(min_length=1, max_length=MAX_KERNEL_POINTS)]
    depth: float
    error: float
    detail: float
    misfit: float
    trend: float


class Margin(StrictModel):
    rows: Rows
    knee: PositiveFloat | None
    kernel: Kernel
    nugget: PositiveFloat
    probe: FailFastList[float]
    coverage: float
    statistics: dict[str, NonNegativeFloat]
    gain: NonNegativeFloat


class Noise(StrictModel):
    value: float
    half_width: NonNegativeFloat
    std: PositiveFloat


class Limit(StrictModel):
    """It has no fields, as `assume` holds the limit."""


class Cells(StrictModel):
    tree: Annotated[FailFastList[NonNegativeInt | Rows | None], Field(max_length=100_000)]
    rounding: NonNegativeFloat


class Polynomial(StrictModel):
    nodes: Rows
    coefficients: FailFastList[float]
    node_error: NonNegativeFloat
    amplification: NonNegativeFloat
    order: PositiveInt
    c: float
    squares: FailFastList[FailFastList[FailFastList[float]]]
    residual: NonNegativeFloat


class Enumeration(StrictModel):
    size: NonNegativeInt | None  # None above 2⁵³


class Certificate(StrictModel):
    format: str
    direction: Literal["minimize", "maximize"]
    lower_bound: Bound | None = None
    upper_bound: Bound | None = None
    parameters: Annotated[FailFastList[Parameter], Field(min_length=1)]
    constraints: FailFastList[Constraint]
    conditions: FailFastList[Condition] = []  # from format 2
    points: FailFastList[FailFastList[float]]
    values: Annotated[FailFastList[float], Field(min_length=1)]
    constraint_values: FailFastList[FailFastList[float | None]] | None = None  # from format 2
    infeasible: FailFastList[NonNegativeInt]
    failed: FailFastList[FailFastList[float]]
    scale: PositiveFloat
    lam: PositiveFloat
    c: float
    alpha: FailFastList[float]
    factor: Annotated[FailFastList[FailFastList[float]], Field(min_length=1)]
    sdp: Sdp
    assume: dict[AssumptionName, float] = {}
    noise: Noise | None = None
    envelope: Envelope | None = None  # in format 1 only
    margin: Margin | None = None
    limit: Limit | None = None
    residuals: dict[str, Any] | None = None  # `residuals.ResidualEvidence` parses it
    cells: Cells | None = None
    enumeration: Enumeration | None = None
    polynomial: Polynomial | None = None

    @model_validator(mode="after")
    def apply_version(self) -> Self:
        has_constraint_values = self.constraint_values is not None
        require(
            has_constraint_values == (self.version > 1),
            "constraint_values is required in format 2, and unknown in format 1.",
        )
        require(
            all(value >= 0 or name in ("min_value", "max_value") for name, value in self.assume.items()),
            "assume has a negative constant.",
        )
        if self.version == 1:
            require(not self.conditions, "conditions is unknown in format 1.")
            for parameter in self.parameters:
                parameter._step_tolerance = Fraction(0)
        return self

    @property
    def version(self) -> int:
        return FORMAT_VERSIONS[self.format]

    @property
    def sign(self) -> int:
        return -1 if self.direction == "maximize" else 1

    @cached_property
    def x(self) -> Array:
        return to_matrix(self.points, (len(self.values), len(self.parameters)), "points")

    @cached_property
    def evaluated_points(self) -> Array:
        """The rows of `points`, then those of `failed`."""
        return np.concatenate(
            [self.x, to_matrix(self.failed, (len(self.failed), len(self.parameters)), "failed")]
        )

    @cached_property
    def f(self) -> Array:
        """The values, negated when maximizing."""
        return np.array([self.sign * value for value in self.values])

    @cached_property
    def best(self) -> float:
        return float(np.delete(self.f, self.infeasible).min())

    @cached_property
    def feasible(self) -> Mask:
        """Mask of the rows that are not in `infeasible`."""
        return ~np.isin(np.arange(len(self.values)), self.infeasible)

    @cached_property
    def returned_constraints(self) -> Array:
        """`constraint_values` as a matrix, with NaN for null. It has no columns if none were returned."""
        if not self.constraint_values:
            return np.empty((len(self.values), 0))
        shape = len(self.values), len(self.constraint_values[0])
        return to_matrix(self.constraint_values, shape, "constraint_values")

    def get_active_mask(self, x: Array) -> Mask:
        """Return the mask of the entries of `x` whose parameter is active. Conditions list parents first."""
        is_active = np.ones(x.shape, bool)
        for c in self.conditions:
            is_active[:, c.parameter] &= is_active[:, c.parent] & np.isin(x[:, c.parent], c.values)
        return is_active

    def may_be_outside(self, x: Array) -> Mask:
        """Return the mask of the rows of `x` that are, or within rounding may be, off a step or a limit."""
        outside = np.zeros(len(x), bool)
        for p, column in zip(self.parameters, x.T, strict=True):
            if p.step is not None:
                magnitude = abs(p.low) + abs(p.high)
                is_exact = p.low % 1 == p.step % 1 == 0 and magnitude < 2**53
                indices: Array = np.rint((column - p.low) / p.step).clip(0, float(min(p.levels - 1, 1e308)))
                nearest: Array = np.minimum(p.low + indices * p.step, p.high)
                outside |= (
                    np.abs(column - nearest) + (0 if is_exact else 1e-15 * magnitude) > 0.99e-9 * p.step
                )
        for c in self.constraints:
            terms: Array = x * np.array(c.coefficients)
            total, magnitudes = terms.sum(axis=1), np.abs(terms).sum(axis=1)
            exact_rows = (terms % 1 == 0).all(axis=1) & (magnitudes < 2**53)
            slack = np.where(exact_rows & all(a % 1 == 0 for a in c.coefficients), 0, 1e-14 * magnitudes)
            outside |= ~(total - slack >= (-math.inf if c.min is None else c.min))
            outside |= ~(total + slack <= (math.inf if c.max is None else c.max))
        return outside

    def normalize_values(self, f: Any) -> Any:
        """Return `f` as a height above the best value, in units of `scale`."""
        return f / self.scale - self.best / self.scale

    def validate_rows(self, rows: list[int], name: str) -> list[int]:
        require(max(rows, default=0) < len(self.values), f"{name} has a row that is not listed in points.")
        return rows
