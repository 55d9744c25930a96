"""Parsing of date columns. The format is inferred per column, and an ambiguous one is an error."""

import polars as pl

from kernelsos.app.tables.cells import nullify_missing, reject_cells

DATE_FORMATS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y-%m-%d", "%d-%m-%y", "%m-%d-%y"),
    *("%d %b %y", "%d-%b-%y", "%b %d, %y"),
]
TIME_FORMATS = [
    *("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%.f%#z"),
    *("T%H:%M", "T%H:%M:%S%.f", "T%H:%M:%S%.f%#z"),
]
LONG_YEAR = r"\d{4}\b.*[-/. ]|[-/. ]\d{4}\b"
# Periods and hyphens require zero padding, which excludes most version numbers, such as 1.2.10.
SHORT_YEAR = r"^(\d\d[-.]\d\d[-.]|\d\d?/\d\d?/|\d\d?[- ][A-Za-z]{3}[- ]|[A-Za-z]{3} \d\d?, )\d\d( |$)"
FORMAT_SAMPLE_ROWS = 20


def parse_dates(cells: pl.Series) -> pl.Series:
    """Parse `cells` as Datetime. Raise InvalidCellError for an invalid or ambiguous date."""
    cells = nullify_missing(cells)
    candidates = [_parse_with_format(cells, date_format) for date_format in _find_formats(cells) or ["%F"]]
    best = max(candidates, key=pl.Series.count)
    reject_cells(best.is_null() & cells.is_not_null(), "is not a date like the others")
    for other in candidates:
        if other.count() == best.count():
            reject_cells(other != best, "may have the day or the month first; write dates as 2024-01-31")
    return best


def is_date_column(cells: pl.Series) -> bool:
    """Return whether one date format fits more than half of `cells`."""
    counts = (_parse_with_format(cells, date_format).count() for date_format in _find_formats(cells))
    return any(2 * count > len(cells) for count in counts)


def _find_formats(cells: pl.Series) -> list[str]:
    """Return the formats that fit at least one of the first non-null `cells`."""
    sample = cells.drop_nulls().head(FORMAT_SAMPLE_ROWS)
    formats: list[str] = []
    for year, pattern in (("%Y", LONG_YEAR), ("%y", SHORT_YEAR)):
        if len(matches := sample.filter(sample.str.contains(pattern))):
            times = TIME_FORMATS if matches.str.contains(":").any() else [""]
            candidates = (date + time for date in DATE_FORMATS if year in date for time in times)
            formats += [
                candidate for candidate in candidates if _parse_with_format(matches, candidate).count()
            ]
    return formats


def _parse_with_format(cells: pl.Series, date_format: str) -> pl.Series:
    dates = cells.str.to_datetime(date_format, time_unit="us", strict=False).dt.replace_time_zone(None)
    return dates.set((dates.dt.year() < 1000).fill_null(False), None)
