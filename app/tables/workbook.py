"""Reading of one worksheet of an Excel or OpenDocument workbook, as text cells."""

import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.tables.batch import Batch
from kernelsos.app.tables.header import SAMPLE_RECORDS, Record, find_header, normalize_name
from kernelsos.app.tables.limits import Limits

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # zip (xlsx, xlsb, ods) and compound file (xls)
MAX_UNPACKED_BYTES = 2**29  # a worksheet is loaded whole


def read_workbook(
    path: Path, sheet: str | None, expected: Collection[str], columns: Sequence[str] | None, limits: Limits
) -> Batch:
    """Return the rows of `sheet`, or else of the only visible sheet with the most `expected` names."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
            Limits(unpacked_bytes=min(limits.unpacked_bytes, MAX_UNPACKED_BYTES)).check_size(
                unpacked_bytes=size
            )
        reader = fastexcel.read_excel(path.read_bytes())
        rows = _load_rows(reader, _select_sheet(reader, sheet, expected), limits)
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InvalidRequestError(
            f"the file is a zip archive, or a damaged or encrypted workbook ({str(error)[:100]!r}); "
            "save the table as CSV or xlsx",
            field="file",
        ) from None
    sample = zip(rows.line_numbers, rows.cells.head(SAMPLE_RECORDS).fill_null("").iter_rows(), strict=False)
    header = find_header([Record(line, list(cells)) for line, cells in sample], expected, columns)
    rows = rows.filter_rows(rows.line_numbers > header.line)
    cells = header.apply_names(rows.cells, rows.line_numbers)
    return Batch(cells, rows.line_numbers, rows.row_indices - header.line).drop_empty_rows()


def _select_sheet(reader: fastexcel.ExcelReader, sheet: str | None, expected: Collection[str]) -> str:
    names = reader.sheet_names
    if sheet is not None and sheet not in names:
        raise InvalidRequestError(f"the workbook has no sheet {sheet!r}, only {names!r:.500}", field="sheet")
    if sheet is not None or len(names) == 1:
        return sheet or names[0]
    keys, match_counts = set(map(normalize_name, expected)), {}
    for name in names:
        sample = reader.load_sheet(name, header_row=None, n_rows=SAMPLE_RECORDS, dtypes="string")
        if sample.visible == "visible" and sample.height:
            match_counts[name] = max(
                len(keys.intersection(map(normalize_name, filter(None, row))))
                for row in sample.to_polars().iter_rows()
            )
    best = [name for name, count in match_counts.items() if count == max(match_counts.values())]
    if len(best) != 1:
        raise InvalidRequestError(
            f"the workbook has several sheets; set `sheet` to one of {best or names!r:.500}", "sheet"
        )
    return best[0]


def _load_rows(reader: fastexcel.ExcelReader, name: str, limits: Limits) -> Batch:
    """Return the non-empty rows of the sheet `name`, with each number as text that round-trips."""
    sheet = reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.height:
        raise InvalidRequestError(f"the sheet {name!r} holds no table", field="file")
    limits.check_size(columns=sheet.width)
    numbers = reader.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for texts, exact in zip(sheet.to_polars(), numbers, strict=True):
        # fastexcel rounds a number that it converts to text.
        is_rounded = (texts.cast(pl.Float64, strict=False) != exact).fill_null(False)
        columns.append(exact.cast(pl.String).zip_with(is_rounded, texts).alias(texts.name))
    return Batch.from_frame(pl.DataFrame(columns)).drop_empty_rows()
