"""Splitting of delimited text into batches of text cells."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

import polars as pl

from kernelsos.app.errors import InvalidRequestError, TooLargeError
from kernelsos.app.tables.batch import Batch, strip_cells
from kernelsos.app.tables.header import COMMENT_LINE, find_header, find_modal_width, format_excerpt
from kernelsos.app.tables.limits import Limits
from kernelsos.app.tables.separators import (
    WHITESPACE,
    find_separator,
    normalize_whitespace,
    reject_unsupported_format,
)

BATCH_CHARACTERS = 2**23
COLUMN_CHARACTERS = 2**19  # per column in each batch after the first, since short lines use the most memory
MAX_LINE_LENGTH = 2**22


class DelimitedReader:
    def __init__(
        self, stream: TextIO, expected: Collection[str], columns: Sequence[str] | None, limits: Limits
    ) -> None:
        self._stream, self._limits, self._characters_read = stream, limits, 0
        text = self._read_lines(BATCH_CHARACTERS).removeprefix("\ufeff")
        reject_unsupported_format(text, has_header=not columns)
        self.separator, records = find_separator(text, columns or expected)
        limits.check_size(columns=find_modal_width(records)[1])
        self._header = find_header(records, expected, columns)
        limits.check_size(columns=len(self._header.names))
        lines = io.StringIO(text)
        self._line = len(list(islice(lines, self._header.line)))
        self._text = lines.read()

    def iter_batches(self) -> Iterator[Batch]:
        row_count = 0
        while self._text:
            if self.separator == WHITESPACE:
                self._text = "".join(map(normalize_whitespace, io.StringIO(self._text)))
            cells, lines = self._split_plain(self._text) or self._split_quoted(self._text)
            indices = pl.int_range(row_count, row_count + cells.height, eager=True)
            row_count += cells.height
            yield Batch(self._header.apply_names(strip_cells(cells), lines), lines, indices).drop_empty_rows()
            self._text = self._read_lines(min(BATCH_CHARACTERS, COLUMN_CHARACTERS * len(self._header.names)))

    def _read_lines(self, characters: int) -> str:
        text = self._stream.read(characters)
        rest = self._stream.readline(MAX_LINE_LENGTH)
        self._characters_read += len(text) + len(rest)
        if len(rest) == MAX_LINE_LENGTH:
            raise TooLargeError(
                f"a line of the file is longer than {MAX_LINE_LENGTH:,} characters", field="file"
            )
        self._limits.check_size(unpacked_bytes=self._characters_read)
        return text + rest

    def _split_plain(self, text: str) -> tuple[pl.DataFrame, pl.Series] | None:
        """Split `text` with polars. Return None if it has quotes or incomplete lines."""
        separator, width = self.separator, len(self._header.names)
        count = text.count("\n") + (not text.endswith("\n"))
        if '"' not in text and text.count(separator) == count * (width - 1):
            with suppress(pl.exceptions.PolarsError):
                # The added header keeps polars from taking a first cell such as x^2 for a zlib signature.
                content = f"{separator.join(map(str, range(width)))}\n{text}".encode()
                cells = pl.read_csv(content, separator=separator, infer_schema=False)
                if cells.shape == (count, width):
                    self._line += count
                    return cells, pl.int_range(self._line - count + 1, self._line + 1, eager=True)
        return None

    def _split_quoted(self, text: str) -> tuple[pl.DataFrame, pl.Series]:
        """Split `text` record by record. A quoted cell may continue past the end of `text`."""
        width, count = len(self._header.names), text.count("\n") + (not text.endswith("\n"))
        source = chain(io.StringIO(text), iter(lambda: self._read_lines(0), ""))
        reader = csv.reader(source, delimiter=self.separator, skipinitialspace=True, strict=True)
        used = max(index for index, name in enumerate(self._header.names) if name) + 1
        rows, lines = [], []
        while reader.line_num < count:
            line = self._line + reader.line_num + 1
            try:
                row = next(reader)
            except csv.Error as error:
                raise InvalidRequestError(
                    f"line {line} has a stray or unclosed quote ({error})", field="file"
                ) from None
            if len(row) != width:
                if row and COMMENT_LINE.match(row[0]):
                    row = []
                if "".join(row if len(row) < used else row[width:]).strip():
                    raise InvalidRequestError(
                        f"line {line} has {len(row)} cells but the header has {used}: "
                        f"{format_excerpt(row)}. Give every row all its cells, "
                        f"and quote any that hold {self.separator!r}",
                        field="file",
                    )
                row = (row + [""] * width)[:width]
            rows.append(row)
            lines.append(line)
        self._line += reader.line_num
        schema = {str(index): pl.String for index in range(width)}
        return pl.DataFrame(rows, schema=schema, orient="row"), pl.Series(lines, dtype=pl.Int64)
