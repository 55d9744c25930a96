"""Streaming serialization of predictions. Entry i always belongs to row i of the input."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from kernelsos.app.models.schemas import Label
from kernelsos.app.tables.formulas import escape_formula
from kernelsos.solver.arrays import Floats, Ints

MAX_CHUNK_ROWS = 2**20


@dataclass(frozen=True)
class Predictions:
    values: Floats  # probabilities (rows, classes), or values (rows,)
    row_indices: Ints  # ascending; a gap is an empty row or a row of units


def serialize_json(
    batches: Iterable[Predictions], classes: list[Label] | None, get_notes: Callable[[], list[str]]
) -> Iterator[bytes]:
    """Yield a `Probabilities` or `Values` document. `get_notes` is called after the last batch."""
    class_indices: list[tuple[Ints, Ints]] = []

    def iter_values() -> Iterator[tuple[list[Any], Ints]]:
        for batch in batches:
            if classes:
                class_indices.append((batch.values.argmax(axis=1), batch.row_indices))
            yield batch.values.tolist(), batch.row_indices

    yield b'{"classes":%s,"probabilities":[' % to_json(classes) if classes else b'{"values":['
    yield from _serialize_items(iter_values())
    if classes:
        yield b'],"labels":['
        yield from _serialize_items(
            ([classes[index] for index in indices.tolist()], rows) for indices, rows in class_indices
        )
    yield b'],"notes":%s}' % to_json(get_notes())


def serialize_csv(batches: Iterable[Predictions], classes: list[Label] | None) -> Iterator[bytes]:
    """Yield a table with the prediction and, given `classes`, each class's probability."""
    header = ["prediction", *(f"p({label})" for label in classes or [])]
    labels = [escape_formula(label) for label in classes or []]

    def build_rows(values: Floats) -> list[Any]:
        if not classes:
            return [[value] for value in values.tolist()]
        pairs = zip(values.argmax(axis=1).tolist(), values.tolist(), strict=True)
        return [[labels[index], *probabilities] for index, probabilities in pairs]

    yield _format_csv([header])
    rows = ((build_rows(batch.values), batch.row_indices) for batch in batches)
    yield from map(_format_csv, _fill_gaps(rows, [None] * len(header)))


def _serialize_items(batches: Iterable[tuple[list[Any], Ints]]) -> Iterator[bytes]:
    for index, items in enumerate(_fill_gaps(batches, None)):
        yield b"," * bool(index) + to_json(items)[1:-1]


def _fill_gaps(batches: Iterable[tuple[list[Any], Ints]], placeholder: Any) -> Iterator[list[Any]]:
    """Yield non-empty chunks of the batches' items, with `placeholder` at each skipped row index."""
    next_index = 0
    for items, row_indices in batches:
        stop = int(row_indices[-1]) + 1
        if stop - next_index == len(items):
            yield items
        else:
            items_by_index = dict(zip(row_indices.tolist(), items, strict=True))
            for start in range(next_index, stop, MAX_CHUNK_ROWS):
                indices = range(start, min(start + MAX_CHUNK_ROWS, stop))
                yield [items_by_index.get(index, placeholder) for index in indices]
        next_index = stop


def _format_csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
