"""Named outputs, and their projection to an objective value, constraint values and residuals.

A simulation reports what it measured, and the problem's `Output`s say what that is for. Outcomes are stored
as measured, so a changed limit or objective is applied by projecting them again.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.outcome import Outcome
from kernelsos.solver.problem.coercion import coerce_fields

MAX_OBJECTIVES = 4


class OutputError(ValueError):
    """An output's definition is invalid. `path` locates the field at fault."""

    def __init__(self, detail: str, *path: str | int) -> None:
        super().__init__(detail)
        self.path = path


@dataclass(frozen=True)
class Output:
    """An objective (`direction`), a constraint (`min`, `max`), a curve to fit (`measured`), or only a name.

    A limit on a list applies to each element. `min` equal to `max` is an equality, and needs a `tolerance`.
    """

    name: str
    direction: Literal["minimize", "maximize"] | None = None
    min: float | None = None
    max: float | None = None
    tolerance: float | None = None
    measured: float | tuple[float, ...] | None = field(default=None, repr=False)
    std_error: float | tuple[float, ...] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        coerce_fields(self, float, "min", "max", "tolerance")
        for name in ("min", "max", "tolerance", "measured", "std_error"):
            if (content := getattr(self, name)) is not None:
                numbers = np.asarray(content, dtype=float)
                if not (numbers.size and np.isfinite(numbers).all()):
                    raise OutputError(f"{name} of {self.name!r} must hold only finite numbers", name)
                object.__setattr__(
                    self, name, tuple(numbers.ravel().tolist()) if numbers.ndim else float(numbers)
                )
        self._check_roles()

    def _check_roles(self) -> None:
        if self.direction not in (None, "minimize", "maximize"):
            raise OutputError(
                f"direction must be 'minimize' or 'maximize', not {self.direction!r}", "direction"
            )
        if self.min is not None and self.max is not None and self.min > self.max:
            raise OutputError(f"min ({self.min:g}) of {self.name!r} is above max ({self.max:g})", "min")
        is_equality = self.min is not None and self.min == self.max
        if is_equality and not (self.tolerance or 0) > 0:
            raise OutputError(f"The equality on {self.name!r} needs a tolerance above 0", "tolerance")
        if self.tolerance is not None and not is_equality:
            raise OutputError(f"tolerance of {self.name!r} applies only where min equals max", "tolerance")
        if self.std_error is not None and (self.measured is None or self.std_error_array.min() <= 0):
            raise OutputError(f"std_error of {self.name!r} must be above 0, and needs measured", "std_error")
        if isinstance(self.std_error, tuple) and len(self.std_error) != self.length:
            message = (
                f"{self.name!r} has {self.length} measured values, but {len(self.std_error)} standard errors"
            )
            raise OutputError(message, "std_error")

    @cached_property
    def measured_array(self) -> Floats:
        return np.array(self.measured, dtype=float)

    @cached_property
    def std_error_array(self) -> Floats:
        return np.array(1 if self.std_error is None else self.std_error, dtype=float)

    @property
    def length(self) -> int | None:
        """The number of elements that `measured` or `std_error` prescribes, if either is a list."""
        return next((len(each) for each in (self.measured, self.std_error) if isinstance(each, tuple)), None)

    @property
    def limits(self) -> list[tuple[int, float]]:
        """A pair (sign, limit) for each constraint sign·(output − limit) ≤ 0."""
        pairs = ((-1, self.min), (1, self.max))
        return [(sign, limit + sign * (self.tolerance or 0)) for sign, limit in pairs if limit is not None]


def check_outputs(outputs: Sequence[Output]) -> None:
    """Raise `OutputError` if `outputs` cannot be combined. Its path starts with the output's index."""
    names, objective_count = set[str](), 0
    is_calibration = any(output.measured is not None for output in outputs)
    for index, output in enumerate(outputs):
        if output.name in names:
            raise OutputError(f"Duplicate output name {output.name!r}", index, "name")
        names.add(output.name)
        if output.direction and is_calibration:
            message = "An output cannot have a direction where one has measured: the misfit is the objective"
            raise OutputError(message, index, "direction")
        if (objective_count := objective_count + bool(output.direction)) > MAX_OBJECTIVES:
            raise OutputError(f"At most {MAX_OBJECTIVES} outputs can have a direction", index, "direction")


def list_constraint_names(outputs: Sequence[Output]) -> list[str]:
    """Return the output behind each of the history's first constraint columns."""
    return [output.name for output in outputs for _ in output.limits]


@dataclass(frozen=True)
class Observation:
    """An outcome as the solver uses it. `value` is NaN, and `error` is set, for a failure."""

    value: float = math.nan  # the first objective, the sum of squared residuals, or the outcome's own value
    std_error: float | None = None
    constraints: Sequence[float] = ()  # the outputs' limits and then the outcome's own; NaN where unknown
    objectives: Sequence[float] = ()  # as measured; empty unless there are several
    residuals: Floats = field(default_factory=lambda: np.empty(0))
    lengths: dict[str, int] = field(default_factory=dict)  # of the outputs that have `measured`
    error: str | None = None


def project_outcome(
    outputs: Sequence[Output], outcome: Outcome, lengths: Mapping[str, int] = {}, *, is_earlier: bool = False
) -> Observation:
    """Apply the definitions `outputs` to `outcome`.

    Args:
        lengths: `Observation.lengths` of the first success. It fixes the length where `measured` is a number.
        is_earlier: The outcome was imported, or predates `outputs`. A constraint that it lacks then leaves
            its feasibility unknown, and does not fail it.
    """
    if outcome.error:
        return Observation(error=outcome.error)
    objectives, constraints, residuals = list[float](), list[float](), dict[str, Floats]()
    try:
        for output in outputs:
            is_optional = is_earlier and not output.direction and output.measured is None
            if is_optional and (outcome.outputs or {}).get(output.name) is None:
                constraints += [math.nan] * len(output.limits)
            elif output.direction or output.limits or output.measured is not None:
                values = _read_output(output, outcome, lengths)
                objectives += [values.item()] if output.direction else []
                with np.errstate(over="ignore"):
                    constraints += [float((sign * (values - limit)).max()) for sign, limit in output.limits]
                    if output.measured is not None:
                        residuals[output.name] = (values - output.measured_array) / output.std_error_array
    except ValueError as error:
        return Observation(error=str(error))
    vector: Floats = np.concatenate([np.empty(0), *residuals.values()])
    with np.errstate(over="ignore"):
        value = float(vector @ vector) if residuals else objectives[0] if objectives else outcome.value
    if value is None:
        return Observation(error='The result has no "value", and no output has a direction or measured.')
    if not math.isfinite(value):
        return Observation(error=f"The squared residuals of {', '.join(map(repr, residuals))} overflow.")
    return Observation(
        value=value,
        std_error=outcome.std_error,
        constraints=[*constraints, *(outcome.constraints or ())],
        objectives=objectives if len(objectives) > 1 else (),
        residuals=vector,
        lengths={name: len(each) for name, each in residuals.items()},
    )


def _read_output(output: Output, outcome: Outcome, lengths: Mapping[str, int]) -> Floats:
    """Return the output as a vector. Raises ValueError if it is missing or unusable."""
    if output.name not in (measured := outcome.outputs or {}):
        present = f" The result has {', '.join(map(repr, measured)):.300}." if measured else ""
        raise ValueError(f"The output {output.name!r} is missing.{present}")
    values: Floats = np.array(measured[output.name], dtype=float, ndmin=1)
    expected = 1 if output.direction else output.length or lengths.get(output.name)
    if not len(values) or expected not in (None, len(values)):
        raise ValueError(
            f"The output {output.name!r} has {len(values)} numbers, not {expected or 'at least 1'}."
        )
    if not (is_finite := np.isfinite(values)).all():
        position = f" at index {is_finite.argmin()}" if len(values) > 1 else ""
        raise ValueError(f"The output {output.name!r} is not a finite number{position}.")
    return values
