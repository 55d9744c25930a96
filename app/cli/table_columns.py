"""Columns of numbers in a user's table: measurements, and the curves that a program writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from kernelsos.app.cli.validation import validate_dataclass
from kernelsos.app.errors import ServiceError
from kernelsos.app.worker import OutputFile, SetupError

if TYPE_CHECKING:
    from kernelsos.app.tables.table import Table

FORMAT_KEYS = ("encoding", "columns", "sheet", "decimal")
TABLE_KEYS = ("file", "column", *FORMAT_KEYS)


@dataclass(frozen=True, kw_only=True)
class TableColumn(OutputFile):
    column: str
    encoding: str | None = None
    columns: tuple[str, ...] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    @classmethod
    def from_fields(cls, fields: dict[str, Any], path: str) -> Self:
        """Validate `fields`. A `SetupError` names the invalid one under `path`."""
        if unknown_keys := [key for key in fields if key not in TABLE_KEYS]:
            raise SetupError(f"{path}.{unknown_keys[0]} is invalid. Valid keys: {', '.join(TABLE_KEYS)}.")
        return validate_dataclass(cls, fields, path)

    def get_format(self) -> dict[str, Any]:
        """Return the options of the table reader that are set."""
        return {key: value for key in FORMAT_KEYS if (value := getattr(self, key)) is not None}

    def read_numbers(self, directory: Path, *, positive: bool = False) -> list[float]:
        """Return the column of `file` in `directory`.

        Raises:
            ValueError: The table is unreadable, or a cell is not a finite (and `positive`) number.
        """
        from kernelsos.app.tables.table import Table

        try:
            table = Table(directory / self.file, [self.column], **self.get_format())
            return _read_column(table, self.column, positive)
        except ServiceError as error:
            field = f"{error.field}: " if error.field in FORMAT_KEYS else ""
            raise ValueError(f"{self.file}: {field}{error.detail}.") from None
        except OSError as error:
            raise ValueError(f"{self.file}: {error.strerror or error}.") from None
        except ValueError as error:
            raise ValueError(f"{self.file}: {error}.") from None


def _read_column(table: Table, name: str, positive: bool) -> list[float]:
    from kernelsos.app.tables.table import find_column

    if (column := find_column(name, table.columns)) is None:
        raise ValueError(f"there is no column {name!r}, only {table.columns!r:.500}")
    numbers, next_index = list[float](), None
    for frame, row_indices in table.iter_indexed_batches({column: "number"}):
        for number, index in zip(frame[column], row_indices, strict=True):
            # In a table of one column, an empty cell is an empty line, which the reader skips.
            if len(table.columns) == 1 and next_index not in (None, index):
                number, index = None, index - 1
            if number is None or abs(number) == float("inf") or (positive and number <= 0):
                problem = "has no number" if number is None else f"is {number:g}"
                expected = "a finite number above 0" if positive else "a finite number"
                location = f"column {column!r}, {_format_location(table, index)},"
                raise ValueError(f"{location} {problem}. Every row needs {expected}")
            numbers.append(number)
            next_index = index + 1
    return numbers


def _format_location(table: Table, row_index: int) -> str:
    """Return the line of a row, counted from the nearest row of the first batch."""
    batch = table.first_batch
    nearest = min(batch.row_indices.search_sorted(row_index), len(batch.row_indices) - 1)
    line = batch.line_numbers[nearest] + row_index - batch.row_indices[nearest]
    return f"{'line' if table.is_untyped else 'row'} {line}"
