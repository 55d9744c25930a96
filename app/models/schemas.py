"""Request and response schemas of the model routes."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, FiniteFloat, StrictBool, StrictInt, StrictStr, WithJsonSchema

from kernelsos.app.schemas import Name, Schema, Status

MAX_COLUMNS = 2000
MAX_CLASSES = 256
MAX_CENTERS = 10_000

Task = Literal["classification", "regression", "nonnegative"]
KernelName = Literal["gaussian", "laplace", "polynomial"]
Label = StrictBool | StrictInt | FiniteFloat | StrictStr

# Cells are validated by the reader, which is faster and names the row and the column.
_CELL = {"type": ["number", "string", "boolean", "null"]}
_ROW = {"anyOf": [{"type": "array", "items": _CELL}, {"type": "object", "additionalProperties": _CELL}]}
Cell = Annotated[Any, WithJsonSchema(_CELL)]
Row = Annotated[Any, WithJsonSchema(_ROW)]
File = Annotated[Any, WithJsonSchema({"type": "string", "format": "binary"})]


class Options(Schema):
    """Settings that are omitted are selected from the data."""

    name: Name | None = None
    task: Task | None = None
    """`nonnegative` is a regression whose predictions are never below zero."""
    categorical: list[str] = Field(default=[], max_length=MAX_COLUMNS)
    """Columns whose numbers are codes of categories."""
    ignore: list[str] = Field(default=[], max_length=MAX_COLUMNS)
    """Columns to leave out."""
    kernel: KernelName | None = None
    sigma: float | None = Field(default=None, ge=1e-6, le=1e6)
    """The bandwidth, on standardized columns."""
    lam: float | None = Field(default=None, ge=1e-15, le=1e6)
    """The λ of mean loss + (λ/2)‖g‖²."""
    centers: int | None = Field(default=None, ge=1, le=MAX_CENTERS)
    seed: int = Field(default=0, ge=0, lt=2**32)


class TrainOnRows(Options):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"x": [[0], [1], [4], [5]], "y": [0, 0, 1, 1]}]}
    )

    x: list[Row] = Field(min_length=1)
    """Rows, as lists or as objects by column name."""
    y: list[Cell] = Field(min_length=1)
    columns: list[str] | None = Field(default=None, max_length=MAX_COLUMNS)
    """Names for rows that are lists. By default x0, x1 and so on."""
    weights: list[Cell] | None = None


class ReaderOptions(Schema):
    """How to read an uploaded table."""

    encoding: str | None = Field(default=None, max_length=64)
    """The encoding of a text file, such as `windows-1252` or `utf-16`. UTF-8 by default."""
    columns: list[str] | None = Field(default=None, max_length=MAX_COLUMNS + 2)
    """The column names of a file that has no header."""
    sheet: str | None = None
    """The sheet of a workbook. Required if several have the expected columns."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. By default it is inferred from the cells."""

    def get_reader_options(self) -> dict[str, Any]:
        """Return the keyword arguments of `Table`."""
        return self.model_dump(include=set(ReaderOptions.model_fields))


class TrainOnFile(Options, ReaderOptions):
    file: File = Field(exclude=True)
    """Delimited text, gzipped or not; a workbook; or Parquet."""
    target: str
    """The column to predict."""
    weight: str | None = None
    """A column of weights for the rows."""


class ImportFile(Schema):
    file: File
    """A model's file, as it was downloaded."""
    name: Name | None = None


class PredictRows(Schema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"x": [[4.5]]}]})

    x: list[Row | Cell] | dict[str, Cell] = Field(union_mode="left_to_right")
    """Rows, as lists or as objects by column name; or one such row."""


class PredictFile(ReaderOptions):
    file: File


class Probabilities(Schema):
    classes: list[Label]
    probabilities: list[list[float] | None]
    """For each row, in the order of `classes`. Null for a file's empty row or row of units."""
    labels: list[Label | None]
    notes: list[str]


class Values(Schema):
    values: list[float | None]
    """Null for a file's empty row or row of units."""
    notes: list[str]


class Column(Schema):
    name: str
    kind: Literal["number", "date", "text", "unused"]


class Chosen(Schema):
    kernel: KernelName
    sigma: float = Field(ge=1e-100, le=1e100)
    """The bandwidth, on the encoded columns."""
    lam: FiniteFloat
    centers: int


class CalibrationBin(Schema):
    predicted: FiniteFloat
    observed: FiniteFloat
    rows: int


class Report(Schema):
    converged: bool
    newton_steps: int
    newton_decrement: FiniteFloat
    effective_dimension: FiniteFloat
    held_out_rows: int
    held_out_loss: FiniteFloat | None
    """Log loss; for a regression, mean squared error."""
    held_out_error: FiniteFloat | None
    """The misclassification rate; for a regression, root mean squared error."""
    calibration: list[CalibrationBin] | None
    """For the second of two classes; with more classes, for each row's predicted class."""
    confusion: list[list[int]] | None
    """Held-out rows by [true class][predicted class]."""


class Summary(Schema):
    """Until training has ended, this describes only the first batch of the table."""

    task: Task
    target: str
    columns: list[Column] = Field(min_length=1, max_length=MAX_COLUMNS)
    rows: int | None = None
    classes: list[Label] | None = Field(default=None, min_length=2, max_length=MAX_CLASSES)
    notes: list[str] = Field(default=[])
    settings: Chosen | None = None
    report: Report | None = None


class TrainingProgress(Schema):
    stage: str
    share: float


class Model(Summary):
    id: str
    name: str | None
    status: Status
    message: str | None
    """Why it failed."""
    progress: TrainingProgress | None
    created_at: datetime
    ended_at: datetime | None


class ModelPage(Schema):
    items: list[Model]
    next: str | None
