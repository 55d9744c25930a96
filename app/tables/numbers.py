"""Parsing of numeric columns: decimal and thousands marks, Fortran exponents and percentages."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from kernelsos.app.tables.cells import nullify_missing, reject_cells

type DecimalMark = Literal[".", ","]

# A code such as 1D2 is not a number: the exponent needs a sign, or the mantissa a decimal mark.
FORTRAN_EXPONENTS = [
    r"^([-+]?\d*[.,]\d*)[dDqQ]([-+]?\d+)$",
    r"^([-+]?\d+)[dD]([-+]\d+)$",
    r"^([-+]?\d?\.\d{3,})([-+][1-3]\d\d)$",  # a three-digit exponent replaces the letter
]
PERCENT_SIGN = "[%％]"
MAX_FRACTION = 10  # a column with larger values does not hold fractions of 1


@dataclass(frozen=True)
class ValueRange:
    """The expected values of a column, which resolve ambiguous cells."""

    low: float
    high: float
    is_fraction: bool = False  # 50% is known to mean 0.5

    def contains(self, values: pl.Series, margin: float = 0.0) -> bool:
        """Return whether all `values` are within the range, extended by `margin` times its width."""
        padding = margin * (self.high - self.low)
        return values.is_between(self.low - padding, self.high + padding).all()


@dataclass(frozen=True)
class NumberFormat:
    """What a table shows about its decimal mark."""

    mark: DecimalMark | None = None  # None if neither an option nor any cell determines it
    separator: str = ","  # of the cells


def parse_numbers(cells: pl.Series, number_format: NumberFormat, expected: ValueRange | None) -> pl.Series:
    """Parse `cells` as Float64. Raise InvalidCellError for an invalid or ambiguous number."""
    mark, plain = number_format.mark, cells.cast(pl.Float64, strict=False)
    is_plain = plain.null_count() == cells.null_count()
    if is_plain and (mark == "." or (mark is None and not cells.str.contains(r"\.\d{3}$").any())):
        return plain.fill_nan(None)
    cells = nullify_missing(cells)
    point, comma = parse_with_mark(cells, "."), parse_with_mark(cells, ",")
    if point.count() != comma.count():
        numbers = max(point, comma, key=pl.Series.count)
    elif mark is None and point.count() == cells.count() and (point != comma).any():
        numbers = _resolve_thousands_mark(cells, point, comma, number_format.separator, expected)
    else:
        numbers = comma if mark == "," else point
    reject_cells(numbers.is_null() & cells.is_not_null(), "is not a number like the others")
    return _scale_percentages(cells, numbers, expected).fill_nan(None)


def parse_with_mark(cells: pl.Series, mark: DecimalMark) -> pl.Series:
    """Parse `cells` with the decimal `mark`, ignoring currency and percent signs. Invalid cells are null."""
    if mark == ".":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    other_mark, grouping = (",", r"[, '’]") if mark == "." else (r"\.", r"[. '’]")
    text = pl.first().str.normalize("NFKC").str.replace_all("−", "-").str.replace_all(r" ?[$€£%] ?", "")
    for pattern in FORTRAN_EXPONENTS:
        text = text.str.replace(pattern, "${1}e${2}")
    frame, text = cells.to_frame().select(text), pl.first()
    is_grouped = text.str.contains(rf"^[-+]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?$")
    digits = pl.when(is_grouped).then(text.str.replace_all(grouping, ""))
    ungrouped = digits.when(~text.str.contains(other_mark)).then(text)
    return frame.select(ungrouped.str.replace(",", ".").cast(pl.Float64, strict=False)).to_series()


def infer_decimal_mark(columns: Iterable[pl.Series]) -> DecimalMark | None:
    """Return the decimal mark on which all unambiguous `columns` agree, or None."""
    marks: set[DecimalMark] = set()
    for cells in map(nullify_missing, columns):
        fits_point, fits_comma = (
            parse_with_mark(cells, mark).count() == cells.count() for mark in (".", ",")
        )
        if fits_point != fits_comma:
            marks.add("." if fits_point else ",")
    return marks.pop() if len(marks) == 1 else None


def _resolve_thousands_mark(
    cells: pl.Series, point: pl.Series, comma: pl.Series, separator: str, expected: ValueRange | None
) -> pl.Series:
    """Return the decimal reading of cells such as 1.234 or 1,234, or raise if thousands are plausible."""
    differs = (point != comma).fill_null(False)
    has_comma = bool(cells.filter(differs).str.contains(",").any())
    decimal, thousands = (comma, point) if has_comma else (point, comma)
    is_conventional = separator == (";" if has_comma else ",")
    if has_comma and (not is_conventional or cells.str.contains(".", literal=True).any()):
        is_ambiguous = True
    elif expected is not None:
        is_ambiguous = expected.contains(thousands.filter(differs).sort().head(1), margin=1) and not (
            is_conventional and expected.contains(decimal.filter(differs))
        )
    elif is_conventional:
        is_ambiguous = False
    else:
        # No decimal format writes both 950 and 20.000.
        is_mixed = cells.str.contains(r"^-?[1-9]\d*$").any() and cells.str.contains(r"\.\d\d0$").any()
        is_ambiguous = separator == ";" or is_mixed
    if is_ambiguous:
        reject_cells(
            differs,
            f"may have a decimal or a thousands {'comma' if has_comma else 'point'}; "
            "remove the thousands marks, or set `decimal` to '.' or ','",
        )
    return decimal


def _scale_percentages(cells: pl.Series, numbers: pl.Series, expected: ValueRange | None) -> pl.Series:
    """Read 50% as 0.5, or as 50 if `expected` shows that the column is in percentage points."""
    is_percentage = cells.str.contains(PERCENT_SIGN).fill_null(False)
    if not is_percentage.any():
        return numbers
    # Shifting the exponent rounds once, so 7.3% equals 0.073 exactly.
    shifted = (numbers.cast(pl.String) + "e-2").cast(pl.Float64, strict=False).fill_null(numbers / 100)
    fractions = shifted.zip_with(is_percentage, numbers)
    if expected is None:
        reject_cells(
            ~is_percentage & (numbers != 0), "has no percent sign, unlike other cells; use one notation"
        )
        return fractions
    if expected.is_fraction:
        return fractions
    if max(-expected.low, expected.high) > MAX_FRACTION:
        return numbers
    is_scaled = is_percentage & (numbers != 0)
    fits_fractions, fits_points = (
        expected.contains(values.filter(is_scaled), margin=0.25) for values in (fractions, numbers)
    )
    if fits_fractions == fits_points:
        reject_cells(
            is_scaled,
            f"may be a fraction or percentage points, as values from {expected.low:.4g} to "
            f"{expected.high:.4g} are expected; write it as a plain number",
        )
    return fractions if fits_fractions else numbers
