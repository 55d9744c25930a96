"""Inference of a text column's kind, and detection of a row of units."""

import re

import polars as pl

from kernelsos.app.tables.cells import MISSING_MARKERS, Kind, nullify_missing
from kernelsos.app.tables.dates import is_date_column
from kernelsos.app.tables.numbers import parse_with_mark

MAX_MIXED_LEVELS = 12
UNIT_SAMPLE_ROWS = 50
DIMENSIONLESS = "-"
BRACKETED_UNIT = re.compile(r"\[.*\]|\(.*\)")
BARE_UNIT = re.compile(r"(?!#|[-+]?inf)(1/|[^\d\s.,+-])\S{0,15}( \S{1,8})?", re.IGNORECASE)


def infer_kind(cells: pl.Series) -> Kind:
    """Return the kind of `cells`. A few words among numbers are errors, unless they look like levels."""
    if cells.cast(pl.Float64, strict=False).null_count() == cells.null_count():
        return "number"
    cells = nullify_missing(cells).drop_nulls()
    words = cells.filter(parse_with_mark(cells, ".").is_null() & parse_with_mark(cells, ",").is_null())
    if words.is_empty():
        return "number"
    if is_date_column(cells):
        return "date"
    are_levels = cells.n_unique() <= MAX_MIXED_LEVELS and len(words) >= 2 * words.n_unique()
    are_codes = words.n_unique() > MAX_MIXED_LEVELS and 10 * len(words) > len(cells)
    return "text" if are_levels or are_codes or 2 * len(words) > len(cells) else "number"


def has_units_row(frame: pl.DataFrame) -> bool:
    """Return whether the first row of the text `frame` holds only units, above a numeric column."""
    units = {name: cell for name, cell in frame.row(0, named=True).items() if cell is not None}
    if frame.width > 1 and set(units.values()) == {DIMENSIONLESS}:
        columns = (frame[name].head(UNIT_SAMPLE_ROWS).drop_nulls().alias("") for name in units)
        return any(infer_kind(cells) != "text" for cells in columns)
    units = {name: cell for name, cell in units.items() if cell.lower() not in MISSING_MARKERS}
    if not all(BRACKETED_UNIT.fullmatch(cell) or BARE_UNIT.fullmatch(cell) for cell in units.values()):
        return False
    has_numeric_column = False
    for name, cell in units.items():
        below = frame[name].slice(1, UNIT_SAMPLE_ROWS).drop_nulls().alias("")
        is_numeric = len(below) > 0 and infer_kind(below) != "text"
        if is_numeric and parse_with_mark(pl.Series([cell]), ".").count():
            return False  # such as $5
        if not is_numeric and not BRACKETED_UNIT.fullmatch(cell):
            return False
        has_numeric_column |= is_numeric
    return has_numeric_column
