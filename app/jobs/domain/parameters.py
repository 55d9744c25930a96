"""The schemas of parameters and linear constraints, and the encoding of points as rows of numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, model_validator

from kernelsos.app.schemas import FieldValueError, Number, Schema, Text, limit_length
from kernelsos.solver.problem import LinearConstraint, Parameter, Space
from kernelsos.solver.problem.space import ConditionError

MAX_PARAMETERS = 500
MAX_CHOICES = 1000
MAX_INTEGER = 2**53


def _validate_scalar(value: Any) -> Any:
    if isinstance(value, str) and len(value) <= 1000:
        return value
    if isinstance(value, int | float) and abs(value) < 1.7e308:
        return value
    raise ValueError("Give a finite number, true, false, or a text of at most 1,000 characters")


Scalar = Annotated[Any, PlainValidator(_validate_scalar, json_schema_input_type=bool | float | str)]
Choices = Annotated[list[Scalar], Field(min_length=1, max_length=MAX_CHOICES)]
Point = Annotated[dict[str, Scalar], limit_length(MAX_PARAMETERS)]


def _get_choice_key(choice: Any) -> tuple[bool, Any]:
    return isinstance(choice, bool), choice  # true is not 1


class ParameterSpec(Schema):
    """A range, a list of choices, or one fixed value."""

    name: Text = Field(min_length=1, max_length=200)
    type: Literal["float", "integer", "categorical", "fidelity"] = "float"
    low: Number | None = None
    high: Number | None = None
    scale: Literal["linear", "log"] = "linear"
    step: Annotated[Number, Field(gt=0)] | None = None
    """Only `low` plus a whole number of steps is tried."""
    choices: Choices | None = None
    value: Scalar | None = None
    """Fixes the parameter, in place of a range."""
    costs: (
        Annotated[list[Annotated[Number, Field(ge=1e-100, le=1e100)]], Field(max_length=MAX_CHOICES)] | None
    ) = None
    """Of each choice of a fidelity. The last choice is the target, and `budget` counts runs at it."""
    active_if: Annotated[dict[str, Choices], limit_length(MAX_PARAMETERS)] | None = None
    """The parameter has an effect only where each of these parents has one of the listed values."""

    @model_validator(mode="after")
    def _validate_kind(self) -> Self:
        if self.value is not None:
            self._forbid_fields("A fixed value", "low", "high", "choices")
            if self.type == "categorical" or isinstance(self.value, str | bool):
                self.choices = [self.value]
            else:
                self.low = self.high = float(self.value)
            self.value = None
        if self.choices is not None and "type" not in self.model_fields_set:
            self.type = "categorical"
        if self.type in ("categorical", "fidelity"):
            self._validate_choices()
        else:
            self._validate_range()
        if self.type == "fidelity":
            self._forbid_fields("A fidelity", "active_if")
            if len(self.costs or ()) != len(self._indices):
                message = (
                    f"Give one cost for each of {len(self._indices)} choices, not {len(self.costs or ())}"
                )
                raise FieldValueError(message, "costs")
        elif self.costs is not None:
            raise FieldValueError('Only a parameter with "type": "fidelity" has costs', "costs")
        return self

    def _forbid_fields(self, kind: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) not in (None, "linear"):
                raise FieldValueError(f"{kind} has no {name}. Remove it", name)

    def _validate_choices(self) -> None:
        if self.choices is None:
            raise FieldValueError(f"A {self.type} parameter needs a list of choices", "choices")
        self._forbid_fields(f"A {self.type} parameter", "low", "high", "step", "scale")
        if len(self._indices) < len(self.choices):
            raise FieldValueError("A choice is listed twice", "choices")

    def _validate_range(self) -> None:
        self._forbid_fields(f"A parameter of type {self.type}", "choices")
        if self.low is None or self.high is None:
            missing = "low" if self.low is None else "high"
            raise FieldValueError(f"{self.name!r} needs low and high, or choices, or a fixed value", missing)
        if self.low > self.high:
            raise FieldValueError(f"low ({self.low:g}) is above high ({self.high:g}). Swap them", "low")
        if self.scale == "log" and self.low <= 0:
            raise FieldValueError("A log scale needs low above 0", "low")
        for name in ("low", "high", "step") if self.type == "integer" else ():
            if (number := getattr(self, name) or 0) % 1 or abs(number) > MAX_INTEGER:
                raise FieldValueError("An integer parameter needs a whole number, within ±2^53", name)
        if self.step and (self.high - self.low) / self.step > MAX_INTEGER:
            raise FieldValueError(f"step ({self.step:g}) gives over 2^53 levels. Remove it", "step")

    @cached_property
    def _indices(self) -> dict[tuple[bool, Any], int]:
        return {_get_choice_key(choice): index for index, choice in enumerate(self.choices or ())}

    @cached_property
    def axis(self) -> Parameter:
        """The solver's parameter, without `active_if`, which needs the parents."""
        if self.costs:
            return Parameter.fidelity(self.name, self.costs)
        if self.choices:
            return Parameter.choice(self.name, len(self.choices))
        assert self.low is not None and self.high is not None
        step = self.step or (1 if self.type == "integer" else None)
        return Parameter(self.name, self.low, self.high, step, self.scale == "log")

    def encode_value(self, value: Any) -> float:
        """Return `value` as a number, which may lie outside the range. Raise ValueError if it has none."""
        if self.choices:
            if _get_choice_key(value) not in self._indices:
                raise ValueError(f"{value!r:.80} is not one of the choices {self.choices!r:.200}")
            return self._indices[_get_choice_key(value)]
        if isinstance(value, str | bool):
            raise ValueError(f"{value!r:.80} is not a number")
        if self.scale == "log" and value <= 0:
            raise ValueError("A parameter on a log scale must be above 0")
        return float(value)

    def decode_value(self, number: float) -> Any:
        if self.choices:
            return self.choices[int(number)]
        return int(number) if self.type == "integer" and number % 1 == 0 else number


def create_space(parameters: Sequence[ParameterSpec], constraints: Sequence[ConstraintSpec]) -> Space:
    """Return the solver's space. Raise `FieldValueError` for an invalid condition or a second fidelity."""
    by_name, axes = {parameter.name: parameter for parameter in parameters}, list[Parameter]()
    for index, parameter in enumerate(parameters):
        if parameter.costs and any(axis.costs for axis in axes):
            raise FieldValueError("At most one parameter can be a fidelity", "parameters", index, "type")
        conditions = {}
        for name, values in (parameter.active_if or {}).items():
            try:
                if name not in by_name:
                    raise ValueError(f"The job has no parameter {name!r:.200}")
                conditions[name] = [by_name[name].encode_value(value) for value in values]
            except ValueError as error:
                raise FieldValueError(str(error), "parameters", index, "active_if", name) from None
        axes.append(replace(parameter.axis, active_if=conditions) if conditions else parameter.axis)
    try:
        return Space(tuple(axes), tuple(each.to_linear_constraint(parameters) for each in constraints))
    except ConditionError as error:
        message = error.detail[0].upper() + error.detail[1:]
        raise FieldValueError(message, "parameters", error.index, "active_if") from None


def encode_point(
    parameters: Sequence[ParameterSpec], space: Space, x: Mapping[str, Any], *path: str | int
) -> list[float]:
    """Return `x` as the solver's row. Fixed and inactive parameters are optional.

    Raises:
        FieldValueError: It names a field under `path`.
    """
    row = []
    for parameter in parameters:
        try:
            if parameter.name in x:
                row.append(parameter.encode_value(x[parameter.name]))
            elif parameter.axis.levels == 1:
                row.append(parameter.axis.low)
            elif parameter.active_if:
                row.append(math.nan)
            else:
                raise ValueError("This parameter is missing")
        except ValueError as error:
            raise FieldValueError(str(error), *path, parameter.name) from None
    if unknown := x.keys() - {parameter.name for parameter in parameters}:
        raise FieldValueError("The job has no parameter of this name", *path, min(unknown))
    if not space.conditions:
        return row
    filled: list[float] = space.fill_inactive(np.array([row], dtype=float))[0].tolist()
    for parameter, number in zip(parameters, filled, strict=True):
        if math.isnan(number):
            raise FieldValueError("This parameter is active, and is missing", *path, parameter.name)
    return filled


def decode_point(parameters: Sequence[ParameterSpec], space: Space, row: Sequence[float]) -> dict[str, Any]:
    """Return the active parameters of `row` by name."""
    mask = space.get_active_mask(np.array([row]))[0].tolist() if space.conditions else [True] * len(row)
    entries = zip(parameters, row, mask, strict=True)
    return {each.name: each.decode_value(number) for each, number, is_active in entries if is_active}


class ConstraintSpec(Schema):
    """min ≤ the sum of each coefficient times its parameter ≤ max."""

    coefficients: Annotated[dict[str, Number], Field(min_length=1), limit_length(MAX_PARAMETERS)]
    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="after")
    def _validate_limits(self) -> Self:
        if self.min is None and self.max is None:
            raise FieldValueError("Give min, max or both", "max")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise FieldValueError(f"min ({self.min:g}) is above max ({self.max:g}). Swap them", "min")
        return self

    def to_linear_constraint(self, parameters: Sequence[ParameterSpec]) -> LinearConstraint:
        return LinearConstraint(
            tuple(self.coefficients.get(parameter.name, 0.0) for parameter in parameters),
            -math.inf if self.min is None else self.min,
            math.inf if self.max is None else self.max,
        )
