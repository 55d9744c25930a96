"""A loaded model, which encodes users' rows and predicts for them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.models.dataset import UNSEEN, convert_to_floats, encode_categories
from kernelsos.app.models.document import read_document
from kernelsos.app.models.rows import NUMERIC_TYPES, format_cell, format_names, transpose_rows
from kernelsos.app.models.schemas import PredictFile, PredictRows
from kernelsos.app.models.serialization import Predictions, serialize_csv, serialize_json
from kernelsos.app.schemas import validate_schema
from kernelsos.app.tables.categories import CategoryIndex
from kernelsos.app.tables.cells import Kind
from kernelsos.app.tables.limits import Limits
from kernelsos.app.tables.table import Table, find_column
from kernelsos.solver.arrays import Floats, Ints

type UnseenCategories = dict[str, dict[str, None]]  # an ordered set for each column

MAX_REPORTED_CATEGORIES = 5
MAX_PERCENT_EXTRAPOLATION = 5  # times the training maximum; a larger value lacks its percent sign


class Predictor:
    def __init__(self, content: bytes) -> None:
        document = read_document(content)
        columns = document.summary.columns
        self.size, self._model, self._classes = len(content), document.build_model(), document.summary.classes
        self._names = [column.name for column in columns]
        self._kinds: dict[str, Kind] = {c.name: c.kind for c in columns if c.kind != "unused"}
        self._levels = {name: CategoryIndex(levels) for name, levels in document.levels.items()}
        self._ranges = document.compute_ranges()
        self._percent_columns = [
            (index, name) for index, name in enumerate(self._kinds) if name in document.percent_columns
        ]

    def parse_rows(self, body: bytes) -> list[Any]:
        """Return the rows of a JSON `body`, which may also hold one row, or the cells of one column."""
        x = validate_schema(PredictRows, body).x
        if not x:
            raise InvalidRequestError("Give at least one row.", "x")
        if isinstance(x, dict):
            return [x]
        if isinstance(x[0], list | dict):
            return x
        return [[cell] for cell in x] if len(self._names) == 1 else [x]

    def predict_rows(self, rows: list[Any], as_csv: bool) -> Iterator[bytes]:
        """Yield the response for JSON `rows`, in chunks."""
        unseen: UnseenCategories = {}
        columns = transpose_rows(rows, self._names, list(self._kinds))
        encoded = [self._encode_cells(name, cells, unseen) for name, cells in columns.items()]
        x: Floats = np.array(encoded, np.float64).T
        if np.isinf(x).any():
            row, column = np.argwhere(np.isinf(x))[0]
            raise InvalidRequestError(
                "Give a finite number, or null for an empty cell.", f"x[{row}].{list(columns)[column]}"
            )
        yield from self._serialize_response([(x, np.arange(len(x)))], unseen, [], as_csv)

    def predict_table(self, path: Path, form: PredictFile, as_csv: bool, limits: Limits) -> Iterator[bytes]:
        """Yield the response for the table at `path`, in chunks, with one entry for each row of the file."""
        table = Table(path, self._kinds, limits, ranges=self._ranges, **form.get_reader_options())
        matches = {name: find_column(name, table.columns) for name in self._kinds}
        columns = {name: column for name, column in matches.items() if column is not None}
        if missing := [name for name in matches if name not in columns]:
            raise InvalidRequestError(
                f"The table lacks {format_names(missing)}. It has {format_names(table.columns)}.", missing[0]
            )
        kinds = {column: self._kinds[name] for name, column in columns.items()}
        unseen: UnseenCategories = {}

        def iter_batches() -> Iterator[tuple[Floats, Ints]]:
            for frame, row_indices in table.iter_indexed_batches(kinds, finite=True):
                if frame.height:
                    encoded = [self._encode_series(name, frame[columns[name]], unseen) for name in columns]
                    yield np.column_stack(encoded), row_indices.to_numpy()

        return self._serialize_response(iter_batches(), unseen, table.notes, as_csv)

    def _encode_cells(
        self, name: str, cells: Sequence[Any], unseen: UnseenCategories
    ) -> Sequence[Any] | Floats:
        if name in self._levels:
            return [self._encode_category(name, cell, unseen) for cell in cells]
        if self._kinds[name] == "number" and NUMERIC_TYPES.issuperset(map(type, cells)):
            with suppress(OverflowError):
                return [None if cell is None else float(cell) for cell in cells]
        texts = pl.Series(name, [format_cell(cell, name) for cell in cells], pl.String)
        table = Table(texts.to_frame(), ranges={name: self._ranges[name]} if name in self._ranges else None)
        return convert_to_floats(table.head(name, self._kinds[name]))

    def _encode_series(self, name: str, cells: pl.Series, unseen: UnseenCategories) -> Floats:
        if name in self._levels:
            texts = cells.drop_nulls().unique(maintain_order=True)
            return encode_categories(
                cells, {text: self._encode_category(name, text, unseen) for text in texts}
            )
        return convert_to_floats(cells)

    def _encode_category(self, name: str, cell: Any, unseen: UnseenCategories) -> float:
        """Return the level's index, NaN for a missing value, or UNSEEN after adding `cell` to `unseen`."""
        if (text := format_cell(cell, name)) is None:
            return np.nan
        if (index := self._levels[name].find_index(text)) is not None:
            return float(index)
        if len(reported := unseen.setdefault(name, {})) < MAX_REPORTED_CATEGORIES:
            reported[text] = None
        return UNSEEN

    def _serialize_response(
        self, batches: Iterable[tuple[Floats, Ints]], unseen: UnseenCategories, notes: list[str], as_csv: bool
    ) -> Iterator[bytes]:
        def get_notes() -> list[str]:
            return notes + [
                f"Column {name!r} has categories unseen in training, such as {format_names(list(texts))}."
                for name, texts in unseen.items()
            ]

        predictions = (Predictions(self._predict_batch(x), row_indices) for x, row_indices in batches)
        if as_csv:
            return serialize_csv(predictions, self._classes)
        return serialize_json(predictions, self._classes, get_notes)

    def _predict_batch(self, x: Floats) -> Floats:
        for index, name in self._percent_columns:
            limit = MAX_PERCENT_EXTRAPOLATION * self._ranges[name].high if name in self._ranges else np.inf
            if len(outliers := x[x[:, index] > max(limit, 1), index]):
                raise InvalidRequestError(
                    f"Column {name!r} was trained on percentages as fractions, and {outliers[0]:g} is far "
                    "above them. Write 50% as 0.5, or with its percent sign.",
                    name,
                )
        with np.errstate(all="ignore"):
            predicted = self._model.predict(x)
        if not np.isfinite(predicted).all():
            raise InvalidRequestError("The model overflows: these rows are far from the training data.", "x")
        return predicted
