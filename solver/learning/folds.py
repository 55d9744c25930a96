"""Stratified assignment of rows to folds, with duplicate rows kept in the same fold."""

from collections.abc import Collection
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kernelsos.solver.arrays import Bools, Floats, Ints
from kernelsos.solver.learning.losses import Loss

NEVER_HELD_OUT = -1
HASH_BATCH_ROWS = 4096
MAX_DISCRETE_LEVELS = 32  # a numeric column with more distinct values is continuous
MAX_DISCRETE_CELLS = 2_000_000  # in the distinct rows of a table that is checked for recurring rows
MIN_RECURRING_COUNT = 4
MIN_RECURRING_EXPECTATION = 2.0


class RowSource(Protocol):
    """Numeric rows with NaN for missing values: an array, or a file too large for memory."""

    def __getitem__(self, rows: slice | Ints, /) -> Floats: ...


def find_duplicate_groups(x: RowSource, y: Floats, loss: Loss, categorical: Collection[int]) -> Ints:
    """Return a group index for each row, numbered by first occurrence. Duplicate rows share a group.

    Duplicates have equal features and, in a regression, equal targets. Rows that recur by chance in a table
    of discrete columns are independent observations, which new data will repeat, so each has its own group.
    """
    batches = (slice(start, start + HASH_BATCH_ROWS) for start in range(0, len(y), HASH_BATCH_ROWS))
    hashes = np.concatenate([_hash_rows(x[batch]) for batch in batches])
    groups, first_rows = _number_by_first_occurrence(hashes)
    if len(first_rows) == len(y):
        return groups
    is_recurring: Bools = np.bincount(groups) >= MIN_RECURRING_COUNT
    if is_recurring.any() and len(first_rows) * x[:1].size <= MAX_DISCRETE_CELLS:
        expected_counts = len(y) * _estimate_row_probabilities(x[first_rows], categorical)
        is_recurring &= expected_counts >= MIN_RECURRING_EXPECTATION
    else:
        is_recurring[:] = False
    keys: Floats = np.where(is_recurring[groups], np.arange(len(y)), 0.0 if loss.is_classification else y)
    return _number_by_first_occurrence(_hash_rows(np.column_stack([groups, keys])))[0]


def assign_folds(y: Floats, loss: Loss, fold_count: int, rng: np.random.Generator) -> Ints:
    """Return a random fold index for each row, stratified by class. A class's only row is NEVER_HELD_OUT."""
    order = rng.permutation(len(y))
    folds = np.empty(len(y), np.intp)
    if loss.is_classification:
        order = order[np.argsort(y[order].astype(np.int16), kind="stable")]
    folds[order] = np.arange(len(y)) % fold_count
    if loss.is_classification:
        labels = y.astype(np.intp)
        folds[np.bincount(labels)[labels] == 1] = NEVER_HELD_OUT
    if len(y) == 1:
        folds[:] = NEVER_HELD_OUT
    return folds


def assign_group_folds(
    groups: Ints, y: Floats, loss: Loss, fold_count: int, rng: np.random.Generator
) -> Ints:
    """Return a fold index for each row, equal within each of `groups`. A group counts as its rarest class."""
    group_targets: Floats = np.zeros(int(groups.max()) + 1)
    if len(group_targets) == len(y):
        return assign_folds(y, loss, fold_count, rng)
    if loss.is_classification:
        for label in np.argsort(-np.bincount(y.astype(np.intp)), kind="stable"):
            group_targets[groups[y == label]] = label
    return assign_folds(group_targets, loss, fold_count, rng)[groups]


def _hash_rows(x: Floats) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each row of `x`, under which −0 equals 0 and all NaNs are equal."""
    canonical: Floats = np.where(np.isnan(x), np.nan, x.astype(np.float64) + 0.0)
    multipliers = np.random.default_rng(0).integers(2**64, size=x.shape[1], dtype=np.uint64) | np.uint64(1)
    bits = canonical.view(np.uint64) + multipliers
    for _ in range(2):
        bits ^= bits >> np.uint64(32)
        bits *= multipliers
    hashes: NDArray[np.uint64] = bits.sum(axis=1, dtype=np.uint64)
    return hashes


def _number_by_first_occurrence(hashes: NDArray[np.uint64]) -> tuple[Ints, Ints]:
    """Return each row's group index, and each group's first row in ascending order."""
    _, first_rows, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    ranks: Ints = np.argsort(np.argsort(first_rows))
    return ranks[inverse], np.sort(first_rows)


def _estimate_row_probabilities(distinct_rows: Floats, categorical: Collection[int]) -> Floats:
    """Return each row's probability if the columns are independent, or 0 if any column is continuous."""
    probabilities: Floats = np.ones(len(distinct_rows))
    for column, cells in enumerate(distinct_rows.T):
        _, inverse, counts = np.unique(cells, return_inverse=True, return_counts=True)
        if len(counts) > MAX_DISCRETE_LEVELS and column not in categorical:
            return np.zeros(len(distinct_rows))
        probabilities *= counts[inverse] / len(distinct_rows)
    return probabilities
