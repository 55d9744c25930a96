"""A table of any size, read as batches of typed columns."""

import gzip
import io
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.tables.batch import Batch
from kernelsos.app.tables.cells import InvalidCellError, Kind, reject_cells
from kernelsos.app.tables.dates import parse_dates
from kernelsos.app.tables.delimited import DelimitedReader
from kernelsos.app.tables.formulas import unescape_formula
from kernelsos.app.tables.header import normalize_name
from kernelsos.app.tables.inference import has_units_row, infer_kind
from kernelsos.app.tables.limits import Limits
from kernelsos.app.tables.numbers import (
    PERCENT_SIGN,
    DecimalMark,
    NumberFormat,
    ValueRange,
    infer_decimal_mark,
    parse_numbers,
)
from kernelsos.app.tables.workbook import SIGNATURES, read_workbook

BATCH_CELLS = 2**21
MAX_MAGNITUDE = 1e100
DEFAULT_LIMITS = Limits()
MARK_SAMPLE_ROWS, MARK_SAMPLE_COLUMNS = 1000, 200  # searched for the decimal mark


class Table:
    """A single-pass reader of a file or a data frame. Invalid content raises InvalidRequestError."""

    def __init__(
        self,
        source: Path | pl.DataFrame,
        expected: Collection[str] = (),
        limits: Limits = DEFAULT_LIMITS,
        *,
        encoding: str | None = None,
        columns: Sequence[str] | None = None,
        sheet: str | None = None,
        decimal: DecimalMark | None = None,
        ranges: Mapping[str, ValueRange] | None = None,
    ) -> None:
        """Open `source` and read its first batch.

        expected: column names that identify the header.
        encoding: of a text file; UTF-8 by default.
        columns: the column names of a text file or worksheet that has no header.
        sheet: the name of a workbook's sheet; by default, the only one with the most `expected` names.
        decimal: the decimal mark of a text file; by default it is inferred.
        ranges: expected values by column name, which resolve cells such as 50% and 20.000.
        """
        self.is_untyped = False  # true if the format stores every cell as text
        self.notes: list[str] = []
        self._limits, self._decimal, self._separator = limits, decimal, ","
        self._encoding, self._given_columns, self._sheet = encoding or "UTF-8", columns, sheet
        self._remaining_batches = self._read_source(source, expected)
        first_batch = next((batch for batch in self._remaining_batches if batch.cells.height), None)
        if first_batch is None:
            raise InvalidRequestError("the table has no rows below its header", field="file")
        if self.is_untyped and has_units_row(first_batch.cells):
            line = first_batch.line_numbers[0]
            self.notes.append(f"Line {line} is skipped: it holds units.")
            first_batch = first_batch.filter_rows(first_batch.line_numbers != line)
        self.first_batch, self.columns = first_batch, first_batch.cells.columns
        self._ranges = {find_column(name, self.columns): value for name, value in (ranges or {}).items()}

    def kind(self, name: str) -> Kind:
        """Infer the kind of column `name` from the first batch, which covers a file of up to 8 MB."""
        cells = self.first_batch.cells[name]
        if cells.dtype == pl.String:
            return infer_kind(cells.alias(""))
        if cells.dtype in (pl.Date, pl.Datetime):
            return "date"
        return "text" if cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum) else "number"

    def head(self, name: str, kind: Kind) -> pl.Series:
        """Return column `name` of the first batch, parsed as `kind`."""
        return self._read_column(self.first_batch, name, kind, finite=False)

    def has_percentages(self, name: str) -> bool:
        """Return whether column `name` has a percent sign in the first batch."""
        cells = self.first_batch.cells[name]
        return cells.dtype == pl.String and cells.str.contains(PERCENT_SIGN).any()

    def batches(self, kinds: Mapping[str, Kind], *, finite: bool = False) -> Iterator[pl.DataFrame]:
        """Yield the columns in `kinds` as Float64, Datetime or String, with null for missing values.

        With `finite`, a number that is infinite or above MAX_MAGNITUDE is an error.
        """
        return (frame for frame, _ in self.iter_indexed_batches(kinds, finite=finite))

    def iter_indexed_batches(
        self, kinds: Mapping[str, Kind], *, finite: bool = False
    ) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """Yield each of `batches` with its rows' indices below the header. Skipped rows leave gaps."""
        row_count = 0
        for batch in chain([self.first_batch], self._remaining_batches):
            row_count += batch.cells.height
            self._limits.check_size(rows=row_count)
            columns = {name: self._read_column(batch, name, kind, finite) for name, kind in kinds.items()}
            yield pl.DataFrame(columns), batch.row_indices

    @cached_property
    def _number_format(self) -> NumberFormat:
        sample = self.first_batch.cells.head(MARK_SAMPLE_ROWS)
        texts = (cells.alias("") for cells in sample if cells.dtype == pl.String)
        candidates = islice(
            (cells for cells in texts if cells.str.contains(r"\d[.,]\d").any()), MARK_SAMPLE_COLUMNS
        )
        return NumberFormat(self._decimal or infer_decimal_mark(candidates), self._separator)

    def _read_column(self, batch: Batch, name: str, kind: Kind, finite: bool) -> pl.Series:
        cells = batch.cells[name]
        try:
            values = self._convert_cells(cells.alias(""), name, kind)
            if finite and kind == "number":
                reason = "is infinite or too large; leave the cell empty if the value is unknown"
                reject_cells(values.abs() > MAX_MAGNITUDE, reason)
        except InvalidCellError as error:
            location = f"{'line' if self.is_untyped else 'row'} {batch.line_numbers[error.row_index]}"
            message = f"{str(cells[error.row_index])[:80]!r} in column {name!r}, {location}, {error.reason}"
            raise InvalidRequestError(message, field=name) from None
        return values

    def _convert_cells(self, cells: pl.Series, name: str, kind: Kind) -> pl.Series:
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object):
            raise InvalidRequestError(
                f"column {name!r} holds {cells.dtype}, not numbers, dates or text", name
            )
        if kind == "number" and not isinstance(cells.dtype, pl.String | pl.Categorical | pl.Enum):
            if cells.dtype in (pl.Date, pl.Datetime):
                raise InvalidRequestError(f"column {name!r} holds dates where numbers are expected", name)
            physical = cells.to_physical() if cells.dtype.is_temporal() else cells
            return physical.cast(pl.Float64).fill_nan(None)
        if kind == "date" and cells.dtype in (pl.Date, pl.Datetime):
            return cells.dt.epoch("us").cast(pl.Datetime("us"))
        if cells.dtype != pl.String:
            cells = (cells.to_physical() if cells.dtype == pl.Duration else cells).cast(pl.String)
        if kind == "text":
            return (
                _unescape_cells(cells.str.normalize("NFC")) if self.is_untyped else cells.str.normalize("NFC")
            )
        if kind == "date":
            return parse_dates(cells)
        return parse_numbers(cells, self._number_format, self._ranges.get(name))

    def _read_source(self, source: Path | pl.DataFrame, expected: Collection[str]) -> Iterator[Batch]:
        if isinstance(source, pl.DataFrame):
            yield Batch.from_frame(source)
            return
        with source.open("rb") as file:
            magic = file.read(4)
        if magic in SIGNATURES:
            self.is_untyped, self._decimal = True, "."
            yield read_workbook(source, self._sheet, expected, self._given_columns, self._limits)
            return
        try:
            if magic == b"PAR1":
                yield from _read_parquet(source, self._limits)
                return
            open_file = gzip.open if magic[:2] == b"\x1f\x8b" else open
            with open_file(source, "rb") as binary, _decode_stream(binary, self._encoding) as stream:
                reader = DelimitedReader(stream, expected, self._given_columns, self._limits)
                self.is_untyped, self._separator = True, reader.separator
                yield from reader.iter_batches()
        except UnicodeError as error:
            raise InvalidRequestError(
                f"the file is not {self._encoding} text ({error}). Set `encoding`, for example to "
                "'windows-1252' or 'utf-16', or save the file as UTF-8",
                field="file",
            ) from None
        except (
            gzip.BadGzipFile,
            EOFError,
            zlib.error,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise InvalidRequestError(
                f"the file is damaged or truncated: {str(error)[:200]}", "file"
            ) from None


def find_column(name: str, columns: Collection[str]) -> str | None:
    """Return the column called `name`, or else the only one that equals it after normalization."""
    if name in columns:
        return name
    key = normalize_name(name)
    matches = [column for column in columns if normalize_name(column) == key]
    return matches[0] if len(matches) == 1 else None


def _decode_stream(binary: Any, encoding: str) -> TextIO:
    try:
        return io.TextIOWrapper(binary, encoding)
    except LookupError, ValueError:
        raise InvalidRequestError(f"{encoding!r} is not a text encoding", field="encoding") from None


def _unescape_cells(cells: pl.Series) -> pl.Series:
    escaped = cells.filter(cells.str.starts_with("'")).unique()
    return cells.replace({text: unescape_formula(text) for text in escaped}) if len(escaped) else cells


def _read_parquet(path: Path, limits: Limits) -> Iterator[Batch]:
    scan = pl.scan_parquet(path, glob=False).drop(r"^__index_level_\d+__$")
    row_count, width = scan.select(pl.len()).collect().item(), max(1, len(scan.collect_schema()))
    limits.check_size(rows=row_count, columns=width, unpacked_bytes=row_count * width)
    batch_rows, unpacked_bytes = max(1, BATCH_CELLS // width), 0
    for start in range(0, row_count, batch_rows):
        cells = scan.slice(start, batch_rows).collect()
        unpacked_bytes += int(cells.estimated_size())
        limits.check_size(unpacked_bytes=unpacked_bytes)
        yield Batch.from_frame(cells, start)
