"""The schema of a job's named outputs."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from kernelsos.app.jobs.domain.vectors import VectorReference, pack_vectors
from kernelsos.app.schemas import FieldValueError, Number, Schema, Text, limit_length
from kernelsos.solver.problem.outputs import Output, OutputError, check_outputs

MAX_OUTPUTS = 500
MAX_OUTPUT_NUMBERS = 1_000_000  # in one result, and in all of a job's `measured`
MAX_NAME_LENGTH = 200


def _validate_numbers(content: Any, validate: ValidatorFunctionWrapHandler) -> Any:
    """Report one error, instead of one for each member of the union."""
    try:
        return validate(content)
    except ValidationError as error:
        indices = [each["loc"][-1] for each in error.errors() if isinstance(each["loc"][-1], int)]
        raise FieldValueError("Give a finite number, or a list of finite numbers", *indices[:1]) from None


Numbers = Annotated[
    Number | Annotated[list[Number], Field(fail_fast=True)] | VectorReference,
    WrapValidator(_validate_numbers),
    limit_length(MAX_OUTPUT_NUMBERS),
]


class OutputSpec(Schema):
    """An objective (`direction`), a constraint (`min`, `max`), a curve to fit (`measured`), or a record."""

    name: Text = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    direction: Literal["minimize", "maximize"] | None = None
    min: Number | None = None
    max: Number | None = None
    tolerance: Number | None = None
    """For an equality, where `min` equals `max`."""
    measured: Numbers | None = None
    """A long list is shown as a reference, which a PATCH may send back to keep the list."""
    std_error: Numbers | None = None
    """Of `measured`. By default 1."""

    @model_validator(mode="after")
    def _validate_roles(self) -> Self:
        try:
            if not self.list_reference_fields():
                _ = self.definition
        except OutputError as error:
            raise FieldValueError(str(error), *error.path) from None
        return self

    def get_fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in OutputSpec.model_fields}

    def list_reference_fields(self) -> list[str]:
        return [name for name, content in self.get_fields().items() if isinstance(content, dict)]

    @cached_property
    def definition(self) -> Output:
        return Output(**self.get_fields())

    @cached_property
    def packed(self) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The fields with references for long lists, and the contents of those by digest."""
        return pack_vectors(self.get_fields())


def _validate_outputs(outputs: list[OutputSpec]) -> list[OutputSpec]:
    for index, output in enumerate(outputs):
        if names := output.list_reference_fields():
            message = "Give the numbers. A reference is valid only in a PATCH of the job that shows it"
            raise FieldValueError(message, index, names[0])
    definitions = [output.definition for output in outputs]
    if (count := sum(definition.length or 0 for definition in definitions)) > MAX_OUTPUT_NUMBERS:
        raise ValueError(f"There are {count:,} measured values, and the limit is {MAX_OUTPUT_NUMBERS:,}")
    try:
        check_outputs(definitions)
    except OutputError as error:
        raise FieldValueError(str(error), *error.path) from None
    return outputs


OutputList = Annotated[list[OutputSpec], Field(max_length=MAX_OUTPUTS), limit_length(MAX_OUTPUTS)]
Outputs = Annotated[OutputList, AfterValidator(_validate_outputs)]
