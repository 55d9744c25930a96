"""Detection of repeated evaluations whose values conflict."""

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.samples import RELATIVE_VALUE_ERROR


def find_conflicting_repeats(x: Floats, values: Floats, value_error: float | None) -> list[int]:
    """Return two rows with equal `x` whose `values` differ by more than twice `value_error`, or [].

    If `value_error` is None, the tolerance is relative to the two values, whatever the other values are.
    """
    lowest_rows: dict[tuple[float, ...], int] = {}
    order, halves = np.argsort(values, kind="stable"), (values / 2).tolist()  # halved to avoid overflow
    for row, point in zip(order.tolist(), x[order].tolist(), strict=True):
        lowest = lowest_rows.setdefault(tuple(point), row)
        rounding = 2 * RELATIVE_VALUE_ERROR * max(abs(halves[row]), abs(halves[lowest]))
        if halves[row] - halves[lowest] > (rounding if value_error is None else value_error * (1 + 1e-9)):
            return [lowest, row]
    return []
