"""Verification of a statistical bound's coverage: the size of the regions that hold no evaluated point."""

import hashlib

import numpy as np

from kernelsos.solver.verify.models import list_widths, map_to_unit_cube
from kernelsos.solver.verify.schema import (
    MAX_MATRIX_ENTRIES,
    MAX_PRODUCTS,
    Array,
    Certificate,
    Parameter,
    require,
)

POINT_COUNT, BALL_COUNT, IGNORED_BALL_COUNT = 500, 1000, 20
TIE_TOLERANCE = 1e-9


def check_coverage(certificate: Certificate, coverage: float) -> str:
    """Require `coverage` to be that of the listed points, and every choice to be sampled."""
    require(0.9 < coverage <= 1, "A statistical bound needs a coverage above 0.9.")
    if certificate.constraints:
        return "Not checked: the coverage, whose reference points depend on the linear constraints."
    x, widths = np.unique(certificate.evaluated_points, axis=0), list_widths(certificate)
    size = BALL_COUNT * max(sum(widths), len(widths))
    if size > MAX_MATRIX_ENTRIES or size * (len(x) + POINT_COUNT) > MAX_PRODUCTS:
        return "Not checked: the coverage, as there are too many points and parameters."
    reference = _list_reference_points(certificate)
    _check_choices(certificate, x, np.unique(reference, axis=0))
    u, points = (map_to_unit_cube(certificate, each) for each in (x, reference))
    empty_count = max(_measure_slabs(u, points), _measure_balls(u, points, [w for w in widths if w]))
    require(abs(1 - empty_count / POINT_COUNT - coverage) <= 0.005, "margin.coverage is wrong.")
    return f"Checked: the points have a coverage of {coverage:.1%}, and sample every choice."


def _draw_permutations(label: bytes, count: int, size: int) -> Array:
    keys = np.frombuffer(hashlib.shake_256(label).digest(4 * count * size), "<u4").reshape(count, size)
    return keys.argsort(axis=1, kind="stable").astype(float)


def _list_reference_points(certificate: Certificate) -> Array:
    parameters = certificate.parameters
    fractions = (_draw_permutations(b"points", len(parameters), POINT_COUNT) + 0.5) / POINT_COUNT
    x = np.transpose([_get_quantiles(p, t) for p, t in zip(parameters, fractions, strict=True)])
    is_active = certificate.get_active_mask(x)
    for condition in certificate.conditions:
        x[~is_active[:, condition.parameter], condition.parameter] = condition.inactive_value
    return x


def _get_quantiles(p: Parameter, t: Array) -> Array:
    x: Array = np.exp((1 - t) * np.log(p.low) + t * np.log(p.high)) if p.log else (1 - t) * p.low + t * p.high
    if p.step is not None:
        indices: Array = np.rint((x - p.low) / p.step) if p.log else np.floor(t * float(p.levels))
        x = p.low + p.step * indices.clip(0, float(p.levels - 1))
    return x.clip(p.low, p.high)


def _check_choices(certificate: Certificate, x: Array, reference: Array) -> None:
    choices = [(condition.parent, condition.values) for condition in certificate.conditions]
    for index, p in enumerate(certificate.parameters):
        choices += [(index, [level]) for level in range(int(p.high) + 1 if p.categorical else 0)]
    masked = [np.where(certificate.get_active_mask(each), each, np.nan) for each in (x, reference)]
    for index, values in choices:
        count, available = (int(np.isin(each[:, index], values).sum()) for each in masked)
        require(
            count >= min(max(available, 1), 3), f"parameters[{index}] has too few points at {values[0]:g}."
        )


def _measure_slabs(u: Array, points: Array) -> int:
    """Return the most reference `points` that lie between two adjacent values of a column of `u`."""
    counts = [0]
    for values, column in zip(np.sort(u.T), points.T, strict=True):
        below, not_above = (values.searchsorted(column + shift) for shift in (-TIE_TOLERANCE, TIE_TOLERANCE))
        counts.append(int(np.bincount(below[below == not_above]).max(initial=0)))
    return max(counts)


def _measure_balls(u: Array, points: Array, widths: list[int]) -> int:
    """Return the reference `points` in the largest empty ball, after the `IGNORED_BALL_COUNT` largest."""
    sizes = np.resize([2, 3, len(widths)], (BALL_COUNT, 1))
    weights: Array = np.repeat(
        1.0 * (_draw_permutations(b"masks", BALL_COUNT, len(widths)) < sizes), widths, 1
    )
    slopes: Array = 2 * weights * np.vstack([points, 3 * points - 1])
    # The squared distance from each center, less the center's own squared norm.
    blocks = np.array_split(u, 1 + len(u) // BALL_COUNT)
    nearest: Array = np.min([(weights @ v.T**2 - slopes @ v.T).min(axis=1) for v in blocks], axis=0)
    distances: Array = weights @ points.T**2 - slopes @ points.T
    counts = np.count_nonzero(distances < nearest[:, None] - TIE_TOLERANCE, axis=1)
    return int(np.sort(counts)[-IGNORED_BALL_COUNT - 1])
