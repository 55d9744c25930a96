"""Tests of a proof's assumptions against the listed values, in floating point.

Every tolerance exceeds the rounding error, so an assumption that is true is never rejected.
"""

from fractions import Fraction

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import block_diag, coo_array
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from kernelsos.solver.verify.schema import MAX_PRODUCTS, Array, Certificate, InvalidError, require

RELATIVE_ROUNDING = 1e-12
LP_TOLERANCE = 1e-5  # relative to the largest term of a point's linear program
MAX_LP_ENTRIES = 300_000
BLOCK_ENTRIES = 1_000_000  # of a distance matrix


def check_repeats(certificate: Certificate) -> None:
    """Require the values at each repeated point to lie within twice `value_error` of each other."""
    lowest_values: dict[tuple[float, ...], float] = {}
    error = certificate.assume["value_error"] * (1 + 1e-8)
    for value, point in sorted(zip(certificate.values, certificate.points, strict=True)):
        lowest = lowest_values.setdefault(tuple(point), value)
        if value / 2 - lowest / 2 > error + 1.01 * RELATIVE_ROUNDING * max(abs(value), abs(lowest)):
            raise InvalidError(f"The point {point} has two values, {lowest!r} and {value!r}.")


def check_covered_values(certificate: Certificate, bound: float) -> None:
    """Require `bound` to hold at every listed point of the space, whatever constraints it returned."""
    threshold = Fraction(bound) - Fraction(certificate.assume["value_error"])
    covered = ~certificate.may_be_outside(certificate.x)
    lowest = float(certificate.f[covered].min(initial=bound))
    require(lowest >= threshold, f"The listed value {certificate.sign * lowest!r} is beyond the bound.")


def check_constants(certificate: Certificate) -> list[str]:
    """Test `assume.lipschitz` and `assume.curvature`, and return a line for each incomplete test."""
    assume, lines = certificate.assume, []
    low, high = np.array([(p.low, p.high) for p in certificate.parameters]).T
    half_spans, f = high / 2 - low / 2, certificate.f
    length, unit = float(half_spans.max()), float(f.max() / 2 - f.min() / 2)
    if not (length and unit):
        return []
    points = ((certificate.x / 2 - low / 2) / length)[:, half_spans > 0]  # the longest side is 1
    values, error = (f / 2 - f.min() / 2) / unit, assume["value_error"] / unit / 2  # the range is 1
    for name, factor, find_violation in (
        ("lipschitz", 1, find_lipschitz_violation),
        ("curvature", 2 * length, find_curvature_violation),
    ):
        if name in assume:
            constant = float(Fraction(assume[name]) * Fraction(length) * Fraction(factor) / Fraction(unit))
            rows, tested_count = find_violation(points, values, constant, error)
            require(not rows, f"The values at rows {rows} contradict assume.{name} = {assume[name]:g}.")
            if tested_count < len(f):
                lines.append(f"Not checked: assume.{name} at {len(f) - tested_count} of the {len(f)} points.")
    return lines


def find_lipschitz_violation(
    points: Array, values: Array, lipschitz: float, error: float
) -> tuple[list[int], int]:
    """Return two rows that contradict `lipschitz`, or [], and the number of rows tested against all."""
    n, d = points.shape
    tested = _select_evenly(n, int(MAX_PRODUCTS / points.size))
    tolerance = 2 * error + RELATIVE_ROUNDING * (np.abs(values).max() + error + lipschitz * d**0.5)
    block_size = max(BLOCK_ENTRIES // n, 1)
    for start in range(0, len(tested), block_size):
        rows = tested[start : start + block_size]
        excess: Array = np.abs(values[rows, None] - values) - lipschitz * cdist(points[rows], points)
        if excess.max() > tolerance:
            first, second = divmod(int(excess.argmax()), n)
            return [rows[first], second], len(tested)
    return [], len(tested)


def find_curvature_violation(
    points: Array, values: Array, curvature: float, error: float
) -> tuple[list[int], int]:
    """Return rows that contradict `curvature`, or [], and the number of rows at which it was tested.

    By Taylor's theorem each point j has a gradient g with |f_i − f_j − g·(x_i − x_j)| ≤ 2ε + M‖x_i − x_j‖²/2
    for all i. One block-diagonal linear program minimizes each point's violation of that, over its nearest
    neighbors and an evenly spaced subset of the rows.
    """
    n, d = points.shape
    neighbor_count = min(n, 3 * d + 6)
    tested = _select_evenly(n, MAX_LP_ENTRIES // (4 * neighbor_count * (d + 1)))
    nearest = KDTree(points).query(points[tested], neighbor_count)[1].reshape(len(tested), -1)
    neighbors = np.hstack([nearest, np.tile(_select_evenly(n, neighbor_count), (len(tested), 1))])
    offsets: Array = points[neighbors] - points[tested, None]
    differences: Array = values[neighbors] - values[tested, None]
    rounding = 1e3 * RELATIVE_ROUNDING * (np.abs(values).max() + curvature * d)
    allowed: Array = curvature / 2 * np.square(offsets).sum(axis=2) + 2 * error + rounding
    limits: Array = np.hstack([allowed + differences, allowed - differences])
    limits /= np.maximum(limits.max(axis=1, keepdims=True), 1e-300)
    offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True), 1e-300)
    gradient_terms = np.concatenate([offsets, -offsets], axis=1)
    blocks = np.concatenate([gradient_terms, -np.ones((*limits.shape, 1))], axis=2)
    solution = linprog(
        np.tile([0] * d + [1], len(tested)),
        A_ub=block_diag(list(map(coo_array, blocks)), format="csr"),
        b_ub=limits.ravel(),
        bounds=([(None, None)] * d + [(0, None)]) * len(tested),
    )
    if not solution.success:
        return [], 0
    violations = solution.x[d :: d + 1]
    if violations[worst := int(violations.argmax())] <= LP_TOLERANCE:
        return [], len(tested)
    active = solution.ineqlin.marginals.reshape(len(tested), 2, -1)[worst].any(axis=0)
    return sorted({tested[worst], *neighbors[worst, active].tolist()}), len(tested)


def _select_evenly(row_count: int, max_count: int) -> list[int]:
    """Return at most `max_count` evenly spaced row indices, and at least one."""
    count = min(row_count, max(max_count, 1))
    return [k * row_count // count for k in range(count)]
