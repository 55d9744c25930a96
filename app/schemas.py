"""Base types for requests and responses, JSON parsing, and formatting of validation errors.

Nothing here needs FastAPI, so the pool's workers use it too.
"""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import from_json

from kernelsos.app.errors import InvalidRequestError

MAX_WAIT = 3600
MAX_REPORTED_ERRORS = 20
MAX_FIELDS = 100

Status = Literal["queued", "running", "paused", "succeeded", "failed", "cancelled"]
TERMINAL_STATUSES = ("succeeded", "failed", "cancelled")
Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]  # PostgreSQL stores no NUL
Name = Annotated[Text, Field(max_length=200)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, data: Any) -> Any:
        if isinstance(data, dict) and len(data) > MAX_FIELDS:  # one error per field would exhaust memory
            raise ValueError(f"The object has {len(data):,} fields, and the limit is {MAX_FIELDS}")
        return data


def limit_length(limit: int) -> BeforeValidator:
    """Reject a list or object longer than `limit` before validating its entries, unlike `max_length`."""

    def check_length(data: Any) -> Any:
        if isinstance(data, list | dict) and len(data) > limit:
            raise ValueError(f"The value has {len(data):,} entries, and the limit is {limit:,}")
        return data

    return BeforeValidator(check_length)


class FieldError(Schema):
    field: str
    message: str


class FieldValueError(ValueError):
    """Raised by a validator of a whole object, to attribute the error to the field at `path`."""

    def __init__(self, message: str, *path: str | int) -> None:
        super().__init__(message)
        self.path = path


def to_field_errors(validation_errors: Sequence[Any], prefix_length: int = 0) -> list[FieldError]:
    """Convert Pydantic's errors to paths such as parameters[0].low and messages that omit the input.

    The first `prefix_length` components of each path are dropped.
    """
    errors = []
    for error in validation_errors[:MAX_REPORTED_ERRORS]:
        path, message = list(error["loc"][prefix_length:]), error["msg"].removeprefix("Value error, ")
        if isinstance(cause := error.get("ctx", {}).get("error"), FieldValueError):
            path += cause.path
        if error["type"] == "extra_forbidden":
            message = "Unknown field. Check its spelling, or remove it"
        errors.append(FieldError(field=format_field_path(path), message=message))
    return errors


def format_field_path(path: Sequence[str | int]) -> str:
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part:.200}" for part in path)
    return name.removeprefix(".") or "body"


def format_field_errors(errors: Sequence[FieldError]) -> str:
    return "; ".join(f"{error.field}: {error.message}" for error in errors)


def parse_json(body: bytes) -> Any:
    """Parse `body` with Pydantic, which rejects invalid Unicode and nesting deeper than 200 levels."""
    try:
        return from_json(body)
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", "nesting deeper than 200 levels")
        raise InvalidRequestError(f"This is not valid JSON: {cause}.", "body") from None


def validate_schema[S: Schema](schema: type[S], data: Any) -> S:
    """Validate `data`, JSON bytes or a mapping, against `schema`. Raise `InvalidRequestError` on failure."""
    try:
        return schema.model_validate(parse_json(data) if isinstance(data, bytes) else data)
    except ValidationError as error:
        first = to_field_errors(error.errors(include_input=False))[0]
        raise InvalidRequestError(first.message, first.field) from None
