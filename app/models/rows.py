"""Conversion of JSON rows to columns of cells."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.tables.table import find_column

NUMERIC_TYPES = {int, float, type(None)}


def transpose_rows(
    rows: list[Any], names: Sequence[str], required: Sequence[str]
) -> dict[str, Sequence[Any]]:
    """Return the `required` columns of `rows`. A list row has a cell for each of `names`."""
    indices = {name: index for index, name in enumerate(names)}
    order = [indices[name] for name in required]
    selected_rows = []
    for index, row in enumerate(rows):
        if isinstance(row, dict):
            selected_rows.append(
                [
                    row[name] if name in row else _get_cell_by_similar_name(row, name, index)
                    for name in required
                ]
            )
        elif not isinstance(row, list):
            raise InvalidRequestError("A row is a list of cells, or an object by column name.", f"x[{index}]")
        elif len(row) != len(names):
            raise InvalidRequestError(
                f"The row has {len(row)} cells, but the columns are {format_names(names)}.", f"x[{index}]"
            )
        else:
            selected_rows.append(row if len(order) == len(row) else [row[index] for index in order])
    return dict(zip(required, zip(*selected_rows, strict=True), strict=True))


def build_series(name: str, cells: Sequence[Any]) -> pl.Series:
    """Return `cells` as a typed series. Mixed types become text, which is parsed like a file's cells."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {int} and all(abs(cell or 0) < 2**63 for cell in cells):
        return pl.Series(name, cells, pl.Int64)
    if types == {bool}:
        return pl.Series(name, cells, pl.Boolean)
    if types <= NUMERIC_TYPES and all(abs(cell) < 2**1023 for cell in cells if type(cell) is int):
        return pl.Series(name, [None if cell is None else float(cell) for cell in cells], pl.Float64)
    return pl.Series(name, [format_cell(cell, name) for cell in cells], pl.String)


def format_cell(cell: Any, column: str) -> str | None:
    if isinstance(cell, list | dict):
        raise InvalidRequestError(
            f"Column {column!r} has a list or an object where a number or text belongs.", column
        )
    if cell is None or cell != cell:
        return None
    return str(cell).lower() if isinstance(cell, bool) else str(cell).strip() or None


def format_names(names: Sequence[Any], limit: int = 30) -> str:
    text = ", ".join(repr(name)[:80] for name in names[:limit])
    return text if len(names) <= limit else f"{text} and {len(names) - limit:,} more"


def _get_cell_by_similar_name(row: dict[str, Any], name: str, index: int) -> Any:
    if (key := find_column(name, row)) is None:
        raise InvalidRequestError(
            f"The row lacks the column {name!r}. Give null for an empty cell.", f"x[{index}].{name}"
        )
    return row[key]
