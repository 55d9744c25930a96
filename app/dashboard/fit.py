"""The measured curves of a calibration beside the best point's outputs, for plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kernelsos.app.schemas import Schema
from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.problem import Output

MAX_POINTS = 2000


class Curve(Schema):
    name: str
    length: int
    indices: list[int]
    """The elements that are listed. A long curve keeps the extreme residuals of each interval."""
    measured: list[float]
    std_error: list[float]
    fitted: list[float]
    residuals: list[float]
    """(fitted − measured) / std_error"""
    sum_of_squares: float
    """Over all `length` elements."""


class Fit(Schema):
    evaluation_id: str | None
    curves: list[Curve]
    """One for each output with `measured`. Empty until there is a best point."""


def compute_fit(outputs: Sequence[Output], best: Mapping[str, Any] | None) -> Fit:
    """Return the fit of the point `best`, whose outputs have been unpacked."""
    if best is None:
        return Fit(evaluation_id=None, curves=[])
    curves = [_create_curve(o, best["outputs"][o.name]) for o in outputs if o.measured is not None]
    return Fit(evaluation_id=best["id"], curves=curves)


def _create_curve(output: Output, content: float | list[float]) -> Curve:
    fitted: Floats = np.array(content, dtype=float, ndmin=1)
    residuals: Floats = (fitted - output.measured_array) / output.std_error_array
    indices = _select_indices(residuals)
    return Curve(
        name=output.name,
        length=len(fitted),
        indices=indices.tolist(),
        measured=np.broadcast_to(output.measured_array, fitted.shape)[indices].tolist(),
        std_error=np.broadcast_to(output.std_error_array, fitted.shape)[indices].tolist(),
        fitted=fitted[indices].tolist(),
        residuals=residuals[indices].tolist(),
        sum_of_squares=float(residuals @ residuals),
    )


def _select_indices(residuals: Floats) -> Ints:
    indices = np.arange(len(residuals))
    if len(indices) <= MAX_POINTS:
        return indices
    intervals = np.array_split(indices, MAX_POINTS // 2)
    return np.unique([each[[residuals[each].argmin(), residuals[each].argmax()]] for each in intervals])
