"""Conversion of a user's table to numeric training data, one batch at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

import numpy as np
import polars as pl

from kernelsos.app.errors import InvalidRequestError, TooLargeError
from kernelsos.app.models.rows import build_series, format_names, transpose_rows
from kernelsos.app.models.schemas import MAX_COLUMNS, Column, Options, Summary, TrainOnFile, TrainOnRows
from kernelsos.app.models.target import Target
from kernelsos.app.schemas import validate_schema
from kernelsos.app.tables.cells import Kind, normalize_category
from kernelsos.app.tables.limits import Limits
from kernelsos.app.tables.table import Table, find_column
from kernelsos.solver.arrays import Floats, Ints

MAX_LEVELS = 5000  # per text column; further levels are treated as unseen
UNSEEN = -1.0
IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?(id|uuid)|row|index|unnamed: 0)|.*[a-z]I[dD]")
CHUNK_CELLS = 2**21


class SpooledRows:
    """Numeric rows stored in a temporary file."""

    def __init__(self, file: BinaryIO, width: int) -> None:
        self._file, self._width, self._count = file, width, 0

    def __len__(self) -> int:
        return self._count

    def append_rows(self, x: Floats) -> None:
        self._file.write(x.tobytes())
        self._count += len(x)

    def __getitem__(self, rows: slice | Ints) -> Floats:
        """Return `rows`: a slice without a step, or indices in ascending order."""
        if isinstance(rows, slice):
            start, stop, _ = rows.indices(self._count)
            self._file.seek(8 * self._width * start)
            return np.fromfile(self._file, count=(stop - start) * self._width).reshape(-1, self._width)
        chunk_rows = max(1, CHUNK_CELLS // self._width)
        starts = np.arange(0, self._count, chunk_rows)
        groups = zip(starts, np.split(rows, rows.searchsorted(starts[1:])), strict=True)
        return np.vstack([self[start : start + chunk_rows][group - start] for start, group in groups])


@dataclass(frozen=True)
class Dataset:
    summary: Summary
    x: SpooledRows  # the used columns; text is its level's index, and a missing value is NaN
    y: Floats
    weights: Floats
    levels: dict[str, list[str]]
    percent_columns: list[str]


class DatasetReader:
    """Reads the table at `path` as `form` describes it. If `form` is None, `path` holds a JSON body."""

    def __init__(self, path: Path, form: TrainOnFile | None, limits: Limits) -> None:
        self.options: Options
        if form is None:
            self.options = body = validate_schema(TrainOnRows, path.read_bytes())
            frame, target, weight = _build_frame(body)
            self._table = Table(frame, limits=limits)
        else:
            self.options = form
            limits = replace(limits, columns=MAX_COLUMNS + 3)  # plus the target, the weight and an index
            self._table = Table(path, [form.target], limits, **form.get_reader_options())
            target = self._require_column(form.target, "target")
            weight = form.weight and self._require_column(form.weight, "weight")
        self._directory, self._weight, self._notes = path.parent, weight, list(self._table.notes)
        self._target = Target(self._table, target, self.options.task)
        ignored = {self._require_column(name, "ignore") for name in self.options.ignore}
        categorical = {self._require_column(name, "categorical") for name in self.options.categorical}
        names = [name for name in self._table.columns if name not in (target, weight)]
        if len(names) > MAX_COLUMNS:
            raise TooLargeError(
                f"The table has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.", "file"
            )
        self._columns = [self._describe_column(name, name in ignored, name in categorical) for name in names]
        self._kinds: dict[str, Kind] = {c.name: c.kind for c in self._columns if c.kind != "unused"}
        if not self._kinds:
            raise InvalidRequestError(
                " ".join([f"The table has no column to predict {target!r} from.", *self._notes]), "file"
            )
        self._levels: dict[str, list[str]] = {
            name: [] for name, kind in self._kinds.items() if kind == "text"
        }
        self._unlabeled_count = 0
        kinds = self._kinds | {target: self._target.kind}
        self._percent_columns = [
            name for name, kind in kinds.items() if kind == "number" and self._table.has_percentages(name)
        ]
        if self._percent_columns:
            self._notes.append(
                f"Percentages in {format_names(self._percent_columns)} are fractions: 50% is 0.5."
            )

    def preview_summary(self) -> Summary:
        batches = self._iter_batches()
        _, y, _ = next(batches)
        return (
            self._build_summary(None)
            if next(batches, None)
            else self._build_summary(self._target.finalize_targets(y))
        )

    def read_dataset(self, spool: BinaryIO, on_batch: Callable[[int], None]) -> Dataset:
        """Write the features to `spool`. Memory use is constant until the row limit has been checked."""
        x = SpooledRows(spool, len(self._kinds))
        with TemporaryFile(dir=self._directory) as file:
            targets_and_weights = SpooledRows(file, 2)
            for features, y, weights in self._iter_batches():
                x.append_rows(features)
                targets_and_weights.append_rows(np.column_stack([y, weights]))
                on_batch(len(x))
            y, weights = (column.copy() for column in targets_and_weights[:].T)
        y = self._target.finalize_targets(y)
        return Dataset(self._build_summary(y), x, y, weights, self._levels, self._percent_columns)

    def _build_summary(self, y: Floats | None) -> Summary:
        target, notes = self._target, self._notes + self._target.notes
        if y is not None and self._unlabeled_count:
            notes.append(f"Rows left out because {target.name!r} is empty: {self._unlabeled_count:,}.")
        rows = None if y is None else len(y)
        return Summary(
            task=target.task,
            target=target.name,
            columns=self._columns,
            rows=rows,
            classes=target.classes,
            notes=notes,
        )

    def _iter_batches(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        target, weight = self._target, self._weight
        extra: dict[str, Kind] = {weight: "number"} if weight else {}
        for frame in self._table.batches(self._kinds | extra | {target.name: target.kind}, finite=True):
            self._unlabeled_count += frame[target.name].null_count()
            frame = frame.filter(frame[target.name].is_not_null())
            if weight:
                if frame[weight].has_nulls() or (frame[weight] < 0).any():
                    raise InvalidRequestError(f"Column {weight!r} has an empty or negative weight.", weight)
                frame = frame.filter(frame[weight] > 0)
            x = np.column_stack([self._encode_column(frame[name]) for name in self._kinds])
            yield (
                x,
                target.encode_targets(frame[target.name]),
                frame[weight].to_numpy() if weight else np.ones(len(x)),
            )

    def _encode_column(self, cells: pl.Series) -> Floats:
        if cells.dtype != pl.String:
            return convert_to_floats(cells)
        levels, codes = self._levels[cells.name], {}
        known = {normalize_category(level): code for code, level in enumerate(levels)}
        counts = cells.drop_nulls().alias("level").value_counts()
        for level in counts.sort("count", "level", descending=[True, False])["level"]:
            if (word := normalize_category(level)) not in known and len(levels) < MAX_LEVELS:
                known[word] = len(levels)
                levels.append(level)
            codes[level] = float(known.get(word, UNSEEN))
        return encode_categories(cells, codes)

    def _describe_column(self, name: str, ignored: bool, categorical: bool) -> Column:
        if ignored or categorical:
            return Column(name=name, kind="unused" if ignored else "text")
        kind, cells = self._table.kind(name), self._table.first_batch.cells[name].drop_nulls()
        may_be_identifier = (kind == "text" and len(cells) > 50) or (
            IDENTIFIER.fullmatch(name) and len(cells) > 5
        )
        if may_be_identifier and cells.n_unique() > 0.9 * len(cells) and not _has_fractions(cells):
            self._notes.append(f"Column {name!r} is left out: it holds identifiers or free text.")
            return Column(name=name, kind="unused")
        return Column(name=name, kind=kind)

    def _require_column(self, name: str, field: str) -> str:
        if (found := find_column(name, self._table.columns)) is None:
            raise InvalidRequestError(
                f"The table has no column {name!r}. It has {format_names(self._table.columns)}.", field
            )
        return found


def convert_to_floats(cells: pl.Series) -> Floats:
    """Return `cells` as floats, with dates in seconds since 1970."""
    return (cells.dt.epoch("us") / 1e6 if cells.dtype == pl.Datetime else cells).to_numpy()


def encode_categories(cells: pl.Series, codes: dict[str, float]) -> Floats:
    known = cells.replace_strict(codes, default=UNSEEN, return_dtype=pl.Float64)
    return np.where(cells.is_null().to_numpy(), np.nan, known.to_numpy())


def _has_fractions(cells: pl.Series) -> bool:
    """Return whether `cells` has non-integers, in which case "ID" more likely means inner diameter."""
    return bool(cells.cast(pl.String).str.contains(r"^-?\d*[.,]\d*[1-9]").any())


def _build_frame(body: TrainOnRows) -> tuple[pl.DataFrame, str, str | None]:
    """Return the rows of `body` as a frame, and the names of its target and weight columns."""
    rows = [row if isinstance(row, list | dict) else [row] for row in body.x]
    if body.columns is not None:
        names = body.columns
    elif isinstance(rows[0], dict):
        names = list({name: None for row in rows if isinstance(row, dict) for name in row})
    else:
        names = [f"x{index}" for index in range(len(rows[0]))]
    if not 0 < len(set(names)) == len(names) <= MAX_COLUMNS:
        raise InvalidRequestError(
            f"Give 1 to {MAX_COLUMNS:,} columns, with unique names.", "columns" if body.columns else "x"
        )
    columns, added_names = transpose_rows(rows, names, names), {}
    for field, cells in (("y", body.y), ("weights", body.weights)):
        if cells is not None:
            if len(cells) != len(rows):
                raise InvalidRequestError(
                    f"It has {len(cells):,} entries, but x has {len(rows):,} rows.", field
                )
            added_names[field] = next(
                name
                for suffix_length in range(len(names) + 1)
                if (name := field + "_" * suffix_length) not in columns
            )
            columns[added_names[field]] = cells
    if len({float if type(label) is int else type(label) for label in body.y if label is not None}) > 1:
        raise InvalidRequestError(
            "Give labels of one type: all numbers, all text, or all true and false.", "y"
        )
    return (
        pl.DataFrame({name: build_series(name, cells) for name, cells in columns.items()}),
        added_names["y"],
        added_names.get("weights"),
    )
