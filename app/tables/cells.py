"""Missing-value markers, text normalization and cell-level errors, shared by the column parsers."""

import unicodedata
from typing import Literal

import polars as pl

type Kind = Literal["number", "date", "text"]

# In a column of numbers or dates, these denote a missing value.
MISSING_MARKERS = [
    *("na", "n/a", "n.a.", "nan", "-nan", "null", "none", "missing", "<na>", "nat"),
    *("?", "-", "--", "."),
]
SPREADSHEET_ERROR = r"^#(n/?[abdv]|н/д|[¡¿]?[\p{L}/0]+[!?])$"  # #N/A and #DIV/0!, and their translations


class InvalidCellError(Exception):
    """The cell at `row_index` cannot be parsed. `reason` completes a sentence about that cell."""

    def __init__(self, row_index: int, reason: str) -> None:
        self.row_index, self.reason = row_index, reason


def reject_cells(is_invalid: pl.Series, reason: str) -> None:
    """Raise InvalidCellError for the first true entry of `is_invalid`, if there is one."""
    if is_invalid.any():
        raise InvalidCellError(is_invalid.arg_true()[0], reason)


def normalize_text(text: str) -> str:
    """Normalize the case, character width, surrounding whitespace and trailing period of `text`."""
    return unicodedata.normalize("NFKC", text).strip().removesuffix(".").casefold()


def normalize_category(text: str) -> str:
    """Return a key shared by all spellings of a category. Short codes, such as Aa or CO, keep their case."""
    word = normalize_text(text)
    return word if len(word) > 2 or word in ("no", "ok") else text


def nullify_missing(cells: pl.Series) -> pl.Series:
    """Replace missing-value markers and spreadsheet errors in `cells` with null."""
    lowercase = cells.str.to_lowercase()
    is_missing = lowercase.is_in(MISSING_MARKERS) | lowercase.str.contains(SPREADSHEET_ERROR)
    return cells.set(is_missing.fill_null(False), None)
