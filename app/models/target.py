"""The target column: inference of the task, and encoding of class labels."""

from collections import Counter
from typing import Any

import numpy as np
import polars as pl

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.models.rows import format_names
from kernelsos.app.models.schemas import MAX_CLASSES, Label, Task
from kernelsos.app.tables.cells import Kind, normalize_category, normalize_text
from kernelsos.app.tables.table import Table
from kernelsos.solver.arrays import Floats

MAX_DISCRETE_VALUES = 10
NUMERIC_CODE = r"^[-+]?(0\d|\d{16})"  # as a number it would lose its leading zeros or last digits


class Target:
    def __init__(self, table: Table, name: str, task: Task | None) -> None:
        cells = table.first_batch.cells[name]
        self.name, self.notes, self._dtype = name, list[str](), cells.dtype
        is_numeric = cells.dtype.is_numeric()
        if table.is_untyped:
            is_numeric = table.kind(name) == "number" and not cells.str.contains(NUMERIC_CODE).any()
        if task is None and is_numeric and _is_continuous(table.head(name, "number").drop_nulls()):
            task = "regression"
            self.notes.append(f"{name!r} looks continuous, so task=regression is assumed.")
        self.task: Task = task or "classification"
        as_text = self.task == "classification" and (not is_numeric or cells.dtype.is_integer())
        self.kind: Kind = "text" if as_text else "number"
        self._should_unify_spellings = table.is_untyped and as_text
        self.classes: list[Label] | None = None
        self._codes: dict[Any, int] = {}

    def encode_targets(self, cells: pl.Series) -> Floats:
        """Return regression targets unchanged, or class codes in order of first occurrence."""
        if self.task != "classification":
            return cells.to_numpy()
        for label in cells.unique(maintain_order=True).head(MAX_CLASSES + 1):
            self._codes.setdefault(label, len(self._codes))
        if len(self._codes) > MAX_CLASSES:
            raise InvalidRequestError(
                f"{self.name!r} has more than {MAX_CLASSES} classes. "
                "If it is continuous, give task=regression.",
                self.name,
            )
        return cells.replace_strict(self._codes, default=None, return_dtype=pl.Float64).to_numpy()

    def finalize_targets(self, y: Floats) -> Floats:
        """Sort the classes, and convert the codes `y` from `encode_targets` to class indices."""
        if not len(y):
            raise InvalidRequestError(
                f"No row has a value in column {self.name!r} and a weight above zero.", self.name
            )
        if self.task != "classification":
            return y
        codes = y.astype(np.intp)
        labels = self._restore_label_types(list(self._codes))
        if self._should_unify_spellings:
            labels = self._unify_spellings(labels, np.bincount(codes).tolist())
        classes = sorted(set(labels))
        if len(classes) < 2:
            raise InvalidRequestError(
                f"Column {self.name!r} has one class only, {labels[0]!r}. Training needs at least two.",
                self.name,
            )
        spellings = Counter(normalize_text(str(label)) for label in classes)
        if similar := [label for label in classes if spellings[normalize_text(str(label))] > 1]:
            self.notes.append(f"These labels look alike, but are separate classes: {format_names(similar)}.")
        self.classes = classes
        return np.array([classes.index(label) for label in labels], np.float64)[codes]

    def _unify_spellings(self, labels: list[str], counts: list[int]) -> list[str]:
        """Replace each label with the most frequent spelling of its category."""
        canonical = {
            normalize_category(label): label for _, label in sorted(zip(counts, labels, strict=True))
        }
        if changed := [label for label in labels if label != canonical[normalize_category(label)]]:
            self.notes.append(
                f"These labels are read as other spellings of a class: {format_names(changed)}."
            )
        return [canonical[normalize_category(label)] for label in labels]

    def _restore_label_types(self, labels: list[Any]) -> list[Any]:
        if self._dtype == pl.Boolean:
            return [label == "true" for label in labels]
        are_integers = (
            self.kind == "number" and self._dtype == pl.String and not any(label % 1 for label in labels)
        )
        return [int(label) for label in labels] if are_integers or self._dtype.is_integer() else labels


def _is_continuous(values: pl.Series) -> bool:
    """Return False if `values` look like classes: few, or repeated and numbered from 0 or 1."""
    levels = np.unique(values.to_numpy())
    has_repeats = 2 * len(levels) <= len(values)
    if (levels % 1).any():
        return len(levels) > (MAX_DISCRETE_VALUES if has_repeats else 2)
    is_consecutive = len(levels) <= MAX_CLASSES and np.array_equal(
        levels - levels[:1].clip(0, 1), np.arange(len(levels))
    )
    return len(levels) > MAX_DISCRETE_VALUES and not (
        has_repeats and (is_consecutive or len(levels) <= 3 * MAX_DISCRETE_VALUES)
    )
