"""The unit in which every file format delivers its rows."""

from dataclasses import dataclass
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Batch:
    cells: pl.DataFrame
    line_numbers: pl.Series  # in the file, from 1; for error messages
    row_indices: pl.Series  # below the header, from 0; empty rows count

    @classmethod
    def from_frame(cls, cells: pl.DataFrame, first_index: int = 0) -> Self:
        """Return a batch of consecutive rows, with text stripped and empty text replaced by null."""
        indices = pl.int_range(first_index, first_index + cells.height, eager=True)
        return cls(strip_cells(cells), indices + 1, indices)

    def filter_rows(self, mask: pl.Series) -> Batch:
        return Batch(self.cells.filter(mask), self.line_numbers.filter(mask), self.row_indices.filter(mask))

    def drop_empty_rows(self) -> Batch:
        if not self.cells.width:
            return self
        return self.filter_rows(self.cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series())


def strip_cells(cells: pl.DataFrame) -> pl.DataFrame:
    return cells.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
