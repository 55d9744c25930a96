"""The request schemas of results. Both delegate to `kernelsos.solver.outcome`."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import ConfigDict, Field, StrictBool, StrictFloat, model_validator

from kernelsos.app.jobs.domain.parameters import Point
from kernelsos.app.schemas import FieldValueError, Schema
from kernelsos.solver import outcome as parser

MAX_CONSTRAINTS = 100


def _normalize_fields(body: object) -> dict[str, Any]:
    """Return the fields of the parsed `body`. A text under `error` is kept whole, for redaction."""
    fields = body if isinstance(body, dict) else {}
    if isinstance(constraints := fields.get("constraints"), list) and len(constraints) > MAX_CONSTRAINTS:
        message = f"It has {len(constraints):,} entries, and the limit is {MAX_CONSTRAINTS}"
        raise FieldValueError(message, "constraints")
    try:
        outcome = parser.parse_outcome(body, allow_extra_keys=False)
    except parser.OutcomeError as error:
        raise FieldValueError(error.detail, error.field) from None
    cause = fields.get("error")
    if (cause and cause is not True) or (
        cause == "" and outcome.error is not None and fields.get("value") is None
    ):
        return outcome.to_json() | {"error": str(cause)}
    return outcome.to_json()


class _OutcomeFields(Schema):
    value: StrictFloat | None = None
    std_error: Annotated[StrictFloat, Field(ge=0)] | None = None
    outputs: dict[str, StrictFloat | list[StrictFloat | None] | None] | None = None
    """What the simulation measured, by name. Null stands for NaN or infinity."""
    error: str | None = None
    temporary: StrictBool = False
    """The error is independent of the point. The point is evaluated again, and no budget is spent."""


class Outcome(_OutcomeFields):
    """A value, named outputs, or an error. NaN and infinity count as errors."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"value": 3.2}, {"error": "mesh failed"}]})

    constraints: Annotated[list[StrictFloat], Field(max_length=MAX_CONSTRAINTS)] | None = None
    """Values at or below 0 are feasible."""

    @model_validator(mode="before")
    @classmethod
    def _parse_body(cls, body: Any) -> Any:
        return _normalize_fields(body)

    def to_solver_outcome(self) -> parser.Outcome:
        return parser.Outcome(**dict(self))


def _is_unknown(constraint: object) -> bool:
    return constraint is None or (isinstance(constraint, float) and math.isnan(constraint))


class EarlierResult(_OutcomeFields):
    model_config = ConfigDict(json_schema_extra={"examples": [{"x": {"a": 1.0, "b": 2.0}, "value": 1.5}]})

    x: Point
    constraints: Annotated[list[StrictFloat | None], Field(max_length=MAX_CONSTRAINTS)] | None = None
    """Values at or below 0 are feasible. Null or NaN is unknown, which does not count as feasible."""

    @model_validator(mode="before")
    @classmethod
    def _parse_body(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        result = dict(body)
        point = {"x": result.pop("x")} if "x" in result else {}
        constraints: Sequence[object] = ()
        if isinstance(result.get("constraints"), list) and any(map(_is_unknown, result["constraints"])):
            constraints = result["constraints"]
            result["constraints"] = [0 if _is_unknown(entry) else entry for entry in constraints]
        fields = _normalize_fields(result)
        if constraints and "constraints" in fields:
            pairs = zip(constraints, fields["constraints"], strict=True)
            fields["constraints"] = [None if _is_unknown(entry) else number for entry, number in pairs]
        return fields | point
