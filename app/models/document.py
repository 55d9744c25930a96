"""The model file: versioned, data-only JSON. Reading validates every invariant that prediction needs."""

import base64
import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, PrivateAttr, ValidationError, model_validator

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.models.schemas import MAX_CENTERS, Summary
from kernelsos.app.schemas import Schema, to_field_errors
from kernelsos.app.tables.numbers import ValueRange
from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import create_kernel
from kernelsos.solver.learning import encoding
from kernelsos.solver.learning.losses import Loss, Squared, SumOfSquares, create_classification_loss
from kernelsos.solver.learning.model import Model

MAX_CURVES = 20_000
MAX_MAGNITUDE = 1e120
Number = Annotated[float, Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


class Matrix(Schema):
    shape: tuple[Annotated[int, Field(ge=1)], Annotated[int, Field(ge=1)]]
    data: str
    """Little-endian doubles, row by row, in base64."""
    _array: Floats = PrivateAttr()

    @model_validator(mode="after")
    def _decode_data(self) -> Self:
        content = base64.b64decode(self.data, validate=True)
        if len(content) != 8 * math.prod(self.shape):
            raise ValueError("The length of `data` does not match `shape`")
        self._array = np.frombuffer(content, "<f8").reshape(self.shape)
        if not (np.abs(self._array) <= MAX_MAGNITUDE).all():
            raise ValueError("An entry is NaN or too large")
        return self

    @property
    def array(self) -> Floats:
        return self._array

    @classmethod
    def from_array(cls, array: Floats) -> Self:
        return cls(shape=array.shape, data=base64.b64encode(array.astype("<f8").tobytes()).decode())


class Curve(Schema):
    column: int = Field(ge=0)
    """An index into the used columns."""
    knots: list[Number] = Field(min_length=1)
    values: list[Number]
    if_empty: Number

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if len(self.knots) != len(self.values) or not (np.diff(self.knots) > 0).all():
            raise ValueError("`knots` must be increasing and as long as `values`")
        return self


class Document(Schema):
    format: Literal["kernelsos-model"]
    version: Literal[1]
    summary: Summary
    levels: dict[str, list[str]]
    """For each text column. A cell is encoded as the index of its level, or −1."""
    curves: list[Curve] = Field(min_length=1, max_length=MAX_CURVES)
    metric: Matrix | None
    centers: Matrix
    coef: Matrix
    percent_columns: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """Columns whose training cells were percentages, stored as fractions."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        summary, (count, inputs) = self.summary, self.centers.shape
        names = [column.name for column in summary.columns]
        used = [column for column in summary.columns if column.kind != "unused"]
        if summary.settings is None or (summary.classes is None) == (summary.task == "classification"):
            raise ValueError("`summary.settings` is missing, or `classes` does not match `task`")
        if len(set(names)) < len(names) or set(self.levels) != {c.name for c in used if c.kind == "text"}:
            raise ValueError("Column names must be unique, and `levels` must cover the text columns")
        if max(curve.column for curve in self.curves) >= len(used):
            raise ValueError("A curve's `column` is out of range")
        if (self.metric.shape if self.metric else (inputs, inputs)) != (len(self.curves), inputs):
            raise ValueError("The shapes of `curves`, `metric` and `centers` do not match")
        if count > MAX_CENTERS or self.coef.shape != (1 + count, create_loss(summary).outputs):
            raise ValueError("`centers` has too many rows, or `coef` does not match it")
        return self

    def compute_ranges(self) -> dict[str, ValueRange]:
        """Return the range of each non-constant numeric column in the training sample."""
        used = [column for column in self.summary.columns if column.kind != "unused"]
        ranges: dict[str, ValueRange] = {}
        for curve in self.curves:  # a column's feature curve precedes its additive effects
            column = used[curve.column]
            if column.kind == "number" and len(curve.knots) > 1 and column.name not in ranges:
                low, high = encoding.get_training_range(curve.knots, curve.values)
                ranges[column.name] = ValueRange(low, high, column.name in self.percent_columns)
        return ranges

    def build_model(self) -> Model:
        settings = self.summary.settings
        assert settings is not None
        curves = [
            encoding.Curve(c.column, np.array(c.knots), np.array(c.values), c.if_empty) for c in self.curves
        ]
        encoder = encoding.Encoder(curves, self.metric.array if self.metric else None)
        kernel = create_kernel({"name": settings.kernel, "length": settings.sigma})
        return Model(create_loss(self.summary), encoder, kernel, self.centers.array, self.coef.array)


def create_loss(summary: Summary) -> Loss:
    if summary.classes:
        return create_classification_loss(len(summary.classes))
    return SumOfSquares() if summary.task == "nonnegative" else Squared()


def write_document(
    summary: Summary, levels: dict[str, list[str]], percent_columns: list[str], model: Model
) -> bytes:
    assert model.encoder is not None
    curves = [
        Curve(column=c.column, knots=c.knots.tolist(), values=c.values.tolist(), if_empty=c.if_empty)
        for c in model.encoder.curves
    ]
    document = Document(
        format="kernelsos-model",
        version=1,
        summary=summary,
        levels=levels,
        percent_columns=percent_columns,
        curves=curves,
        metric=None if model.encoder.matrix is None else Matrix.from_array(model.encoder.matrix),
        centers=Matrix.from_array(model.centers),
        coef=Matrix.from_array(model.coef),
    )
    return document.model_dump_json().encode()


def read_document(content: bytes) -> Document:
    try:
        return Document.model_validate_json(content)
    except ValidationError as error:
        messages = {
            field_error.field: field_error.message
            for field_error in to_field_errors(error.errors(include_input=False))
        }
    if "version" in messages and "format" not in messages:
        raise InvalidRequestError("The model was written by a later release. Upgrade kernelsos.", "file")
    field, message = next(iter(messages.items()))
    location = "" if field == "body" else f" at {field[:200]}"
    raise InvalidRequestError(
        f"This is not a kernelsos model, or it is damaged{location}: {message}.", "file"
    )
