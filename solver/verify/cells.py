"""Verification of a proof by cells, in exact rational arithmetic."""

import math
from fractions import Fraction
from functools import cache

from kernelsos.solver.verify.schema import MAX_WORK, TOO_LARGE_MESSAGE, Cells, Certificate, Parameter, require

Vector = list[Fraction]


def compute_cells_bound(certificate: Certificate, cells: Cells) -> Fraction:
    """Return the minimum of the cells' bounds, after checking that the cells cover the box."""
    parameters, assume = certificate.parameters, {k: Fraction(v) for k, v in certificate.assume.items()}
    require(not any(p.categorical and p.low < p.high for p in parameters), "Categories have no distance.")
    free = [axis for axis, p in enumerate(parameters) if p.low < p.high]
    work = len(cells.tree) * len(parameters) * (20.0 + 2 * len(certificate.constraints))
    require(work <= MAX_WORK, TOO_LARGE_MESSAGE)
    error, whole = assume["value_error"], [Fraction(p.step or 0) * _is_integer(p) for p in parameters]
    finest = [(Fraction(p.high) - Fraction(p.low)) / 2**50 for p in parameters]

    @cache
    def get_sample(row: int) -> tuple[Vector, Fraction]:
        certificate.validate_rows([row], "cells.tree")
        return [Fraction(v) for v in certificate.points[row]], Fraction(certificate.f[row])

    def compute_max_squared_distance(row: int, low: Vector, high: Vector) -> Fraction:
        """Return the largest squared distance from the point at `row` to the cell."""
        return sum(
            (max(x - a, b - x) ** 2 for x, a, b in zip(get_sample(row)[0], low, high, strict=True)),
            Fraction(),
        )

    def add_work(rows: list[int], operations: float) -> None:
        """Count `operations` against `MAX_WORK`, weighted by the bit length of the witnesses at `rows`."""
        nonlocal work
        bits = sum(
            max(v.denominator.bit_length() + v.numerator.bit_length() for v in get_sample(i)[0]) for i in rows
        )
        work += operations * (1 + (bits / 2000) ** 2)
        require(work <= MAX_WORK, TOO_LARGE_MESSAGE)

    @cache
    def compute_simplex(rows: tuple[int, ...]) -> tuple[list[Vector], Vector]:
        """As affine functions of x: each weight w_i, and Σ w_i (f_i − M‖x_i‖²/2)."""
        add_work(list(rows), len(rows) ** 3)
        weights = _invert_matrix(
            [[Fraction(1)] * len(rows), *([get_sample(i)[0][k] for i in rows] for k in free)]
        )
        lifted = [
            f - assume["curvature"] / 2 * sum(x[k] ** 2 for k in free) for x, f in map(get_sample, rows)
        ]
        return weights, [_compute_dot(lifted, list(column)) for column in zip(*weights, strict=True)]

    def bound_cell(rows: list[int], low: Vector, high: Vector) -> Fraction:
        if len(rows) == 1:
            require("lipschitz" in assume, "A cell uses a Lipschitz constant, but none is assumed.")
            return (
                get_sample(rows[0])[1]
                - error
                - assume["lipschitz"] * _round_up_sqrt(compute_max_squared_distance(rows[0], low, high))
            )
        require(
            "curvature" in assume and len(rows) == len(free) + 1, "A cell has the wrong number of witnesses."
        )
        add_work(rows, 10 * len(rows) ** 2)
        (weights, plane), curvature = compute_simplex(tuple(rows)), assume["curvature"]
        bound = plane[0] - error
        for slope, k in zip(plane[1:], free, strict=True):
            x = (
                min(max(-slope / curvature, low[k]), high[k])
                if curvature
                else (low if slope > 0 else high)[k]
            )
            bound += x * (slope + curvature * x / 2)
        for row, weight in zip(rows, weights, strict=True):
            minimum = weight[0] + _minimize_linear(
                weight[1:], [low[k] for k in free], [high[k] for k in free]
            )
            if minimum < 0:
                bound += minimum * (curvature * compute_max_squared_distance(row, low, high) + 2 * error)
        return bound

    stack, bounds = [([Fraction(p.low) for p in parameters], [_get_last_value(p) for p in parameters])], []
    for node in cells.tree:
        require(stack, "cells.tree continues after the box is covered.")
        low, high = stack.pop()
        if node is None:
            require(
                _is_excluded(certificate, low, high),
                "A cell is left out, though it may hold feasible points.",
            )
        elif isinstance(node, list):
            bounds.append(bound_cell(node, low, high))
        else:
            require(node in free and high[node] - low[node] > finest[node], "A cell is too narrow to bisect.")
            step, half = whole[node], (high[node] - low[node]) / 2
            cut = low[node] + (half // step * step if step else half)
            stack.append(([*low[:node], cut + step, *low[node + 1 :]], high))
            stack.append((low, [*high[:node], cut, *high[node + 1 :]]))
    require(bounds and not stack, "The cells do not cover the box.")
    return min(bounds)


def _is_excluded(certificate: Certificate, low: Vector, high: Vector) -> bool:
    for c in certificate.constraints:
        row = [Fraction(a) for a in c.coefficients]
        minimum, maximum = _minimize_linear(row, low, high), _minimize_linear(row, high, low)
        if (c.min is not None and maximum < c.min) or (c.max is not None and minimum > c.max):
            return True
    return False


def _is_integer(p: Parameter) -> bool:
    return p.step is not None and p.step % 1 == p.low % 1 == 0 and 1 < p.levels < 1e15


def _get_last_value(p: Parameter) -> Fraction:
    return Fraction(p.low) + int(p.levels - 1) * Fraction(p.step or 0) if _is_integer(p) else Fraction(p.high)


def _compute_dot(a: Vector, b: Vector) -> Fraction:
    return sum((s * t for s, t in zip(a, b, strict=True)), Fraction())


def _minimize_linear(slopes: Vector, low: Vector, high: Vector) -> Fraction:
    """Return the minimum of slopes · x on the cell from `low` to `high`."""
    return _compute_dot(
        slopes, [a if slope > 0 else b for slope, a, b in zip(slopes, low, high, strict=True)]
    )


def _round_up_sqrt(square: Fraction) -> Fraction:
    """Return the square root, rounded up by a relative error of at most 2⁻⁶⁴."""
    normalize_values = square.numerator * square.denominator << 128
    return Fraction(math.isqrt(normalize_values - 1) + 1 if normalize_values else 0, square.denominator << 64)


def _invert_matrix(matrix: list[Vector]) -> list[Vector]:
    """Invert by Bareiss's fraction-free Gauss-Jordan elimination."""
    n, last = len(matrix), 1
    units = [math.lcm(*(v.denominator for v in row)) for row in matrix]
    rows = [
        [int(v * units[i]) for v in [*matrix[i], *(Fraction(i == j) for j in range(n))]] for i in range(n)
    ]
    for k in range(n):
        pivot = max(range(k, n), key=lambda i: rows[i][k] != 0)
        require(rows[pivot][k], "A cell's witnesses do not span the box.")
        rows[k], rows[pivot] = rows[pivot], rows[k]
        lead = rows[k]
        for i in set(range(n)) - {k}:
            rows[i] = [(v * lead[k] - rows[i][k] * w) // last for v, w in zip(rows[i], lead, strict=True)]
        last = lead[k]
    return [[Fraction(v, last) for v in row[n:]] for row in rows]
