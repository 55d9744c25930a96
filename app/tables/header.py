"""Detection of the header among the first records of a text file or a worksheet."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.tables.cells import normalize_text
from kernelsos.app.tables.formulas import unescape_formula

SAMPLE_RECORDS = 200
MAX_TITLE_ROWS = 50
NUMBER = re.compile(r"[-+]?[\d.,]*\d\.?([ed][-+]?\d+)?", re.IGNORECASE)
COMMENT_MARK = re.compile(r"^[#%]+\s*+(?!of |$)")  # "#" and "# of runs" are column names
COMMENT_LINE = re.compile(r"[#%]+(\s|$)")


@dataclass(frozen=True)
class Record:
    """A non-empty row of stripped cells."""

    line: int  # the last line that it occupies, from 1
    cells: list[str]

    @property
    def has_number(self) -> bool:
        return any(map(NUMBER.fullmatch, self.cells))


@dataclass(frozen=True)
class Header:
    names: list[str]  # an empty string for an unnamed column
    line: int  # the data start after this line

    def apply_names(self, cells: pl.DataFrame, line_numbers: pl.Series) -> pl.DataFrame:
        """Name the columns of `cells`. Drop an unnamed first one, which is a pandas or R index."""
        columns = list(zip(self.names, cells, strict=True))
        for number, (name, column) in enumerate(columns[1:], start=2):
            if not name and column.count():
                line = line_numbers.filter(column.is_not_null())[0]
                raise InvalidRequestError(
                    f"column {number} has a value on line {line} "
                    f"but no name in the header, line {self.line}. Name every column",
                    field="file",
                )
        return pl.DataFrame([column.alias(name) for name, column in columns if name])


def normalize_name(name: str) -> str:
    """Return the key under which spellings of a column name match."""
    return normalize_text(COMMENT_MARK.sub("", unescape_formula(name.strip())))


def split_comments(records: list[Record]) -> tuple[list[Record], list[Record]]:
    """Return the leading records that start with # or %, and the others. The second list is never empty."""
    comments = list(takewhile(lambda record: record.cells[0].startswith(("#", "%")), records))
    return (comments, records[len(comments) :]) if len(comments) < len(records) else ([], records)


def find_modal_width(records: list[Record]) -> tuple[int, int]:
    """Return how many `records` have the most frequent width above 1, and that width; or (0, 1)."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
    is_significant = count > 1 or (4 * count >= len(records) > 0 and len(records[-1].cells) > 1)
    return (count, width) if is_significant else (0, 1)


def find_header(records: list[Record], expected: Collection[str], columns: Sequence[str] | None) -> Header:
    """Return the record with the most `expected` names, or else the first that fills the table's width.

    Given `columns`, those are the names, and the records need no header.
    """
    if not records:
        raise InvalidRequestError("the file holds no table; it needs a header and rows below it", "file")
    comments, body = split_comments(records)
    width = find_modal_width(body)[1]
    if columns:
        return _build_given_header(records, columns, width)
    keys = set(map(normalize_name, expected))
    uncommented = [Record(c.line, _remove_comment_mark(c.cells, expected)) for c in comments]
    header = _select_header_record(uncommented, body, width, keys)
    _validate_names(header, [record for record in records if record.line > header.line], keys)
    return Header(header.cells + [""] * (width - len(header.cells)), header.line)


def _select_header_record(comments: list[Record], body: list[Record], width: int, keys: set[str]) -> Record:
    filled_width = max(sum(map(bool, record.cells[:width])) for record in body)

    def score_record(record: Record) -> tuple[int, bool]:
        cells = record.cells
        name_count = sum(map(bool, cells)) + (not cells[0])
        is_textual = 2 * name_count > filled_width and not record.has_number
        match_count = sum(normalize_name(cell) in keys for cell in cells) if is_textual else 0
        return match_count, name_count >= filled_width and not any(cells[width:])

    # On a tie the earlier candidate wins. The last comment is the header if numbers follow it directly.
    candidates = body[:MAX_TITLE_ROWS]
    if width == 1 and (titles := list(takewhile(lambda record: not record.has_number, candidates))) != body:
        candidates = titles[-1:] + candidates if len(titles) < len(candidates) else candidates
    candidates = comments[::-1] + candidates if body[0].has_number else candidates + comments[::-1]
    header = max(candidates, key=score_record)
    previous = next((record for record in body if record.line == header.line - 1), None)
    if previous and len(previous.cells) == filled_width - 1 > 1 and header.has_number:
        return previous  # a header with a missing name, not a title
    return header


def _remove_comment_mark(cells: list[str], expected: Collection[str]) -> list[str]:
    return cells if cells[0] in expected else [COMMENT_MARK.sub("", cells[0]), *cells[1:]]


def _validate_names(header: Record, rows: list[Record], keys: set[str]) -> None:
    """Raise if `header` is a data row, or repeats a name."""
    matches = [(index, name) for index, name in enumerate(header.cells) if normalize_name(name) in keys]
    are_values = (
        not NUMBER.fullmatch(name) and any(row.cells[index : index + 1] == [name] for row in rows)
        for index, name in matches
    )
    if header.has_number and all(are_values):
        raise InvalidRequestError(
            f"line {header.line} holds numbers where column names are expected: "
            f"{format_excerpt(header.cells)}. Add a header, or give the names in `columns`",
            field="file",
        )
    if duplicates := [name for name, count in Counter(filter(None, header.cells)).items() if count > 1]:
        raise InvalidRequestError(
            f"the header, line {header.line}, has the column {duplicates[0]!r} twice. Use unique names",
            "file",
        )


def _build_given_header(records: list[Record], columns: Sequence[str], width: int) -> Header:
    """Return a header of `columns`, placed after leading comments and after a line of the same names."""
    if not all(columns) or len(set(columns)) < len(columns):
        raise InvalidRequestError("column names must be non-empty and unique", field="columns")
    keys = list(map(normalize_name, columns))

    def is_preamble(record: Record) -> bool:
        is_marked = record.cells[0].startswith(("#", "%"))
        is_comment = is_marked and (len(record.cells) != width or bool(COMMENT_LINE.match(record.cells[0])))
        return is_comment or list(map(normalize_name, record.cells)) == keys

    preamble = list(takewhile(is_preamble, records))
    if width < len(columns) or any(any(row.cells[len(columns) :]) for row in records[len(preamble) :]):
        row_width = width if width < len(columns) else max(len(row.cells) for row in records[len(preamble) :])
        raise InvalidRequestError(
            f"it has {len(columns)} names, but the rows have {row_width} cells", "columns"
        )
    return Header([*columns, *[""] * (width - len(columns))], preamble[-1].line if preamble else 0)


def format_excerpt(cells: list[str]) -> str:
    return repr(", ".join(cells)[:80])
