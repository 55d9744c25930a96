"""Checks the proof of a polynomial's minimum, in exact arithmetic.

A polynomial is a dictionary from exponents a to the coefficient of T_a(s) = Π_j T_{a_j}(s_j), where s is the
point moved into [−1, 1]^d. No T_a exceeds 1 there, so the sum of the absolute coefficients bounds it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations_with_replacement, product
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from kernelsos.solver.verify.schema import Array, Certificate, Polynomial, require, to_matrix

Powers = tuple[int, ...]
Terms = dict[Powers, Fraction]
FIXED_POINT_UNIT = 2**96  # the nodes, and the basis at them, are rounded down to whole multiples of 1/ONE
MAX_BASIS_ERROR = Fraction(
    100**2 + 1, FIXED_POINT_UNIT
)  # the most that this moves an entry, since |T_k′| ≤ k²
MAX_COEFFICIENTS = 330
MAX_BLOCK_SIZE = 70
MAX_CONSTRAINTS = 30
BLOCK_ROWS = 1000


def compute_polynomial_bound(certificate: Certificate, proof: Polynomial) -> Fraction:
    """Check the three error terms, and return c − residual − amplification·node_error."""
    degree = certificate.assume["polynomial_degree"]
    box = {
        k: (Fraction(p.low), Fraction(p.high)) for k, p in enumerate(certificate.parameters) if p.low < p.high
    }
    require(not any(certificate.parameters[k].categorical for k in box), "Categories have no polynomial.")
    require(degree % 1 == 0, "The polynomial's degree is not a whole number.")
    require(
        max(degree, proof.order) <= 100
        and math.comb(len(box) + int(degree), len(box)) <= MAX_COEFFICIENTS
        and math.comb(len(box) + proof.order, len(box)) <= MAX_BLOCK_SIZE
        and len(certificate.constraints) <= MAX_CONSTRAINTS,
        "The proof is too large to check.",
    )
    basis, nodes = (
        _list_exponents(len(box), int(degree)),
        certificate.validate_rows(proof.nodes, "polynomial.nodes"),
    )
    require(
        len(nodes) == len(proof.coefficients) == len(basis),
        f"The polynomial needs {len(basis)} nodes and as many coefficients.",
    )
    p = dict(zip(basis, map(Fraction, proof.coefficients), strict=True))
    points = [
        [(2 * Fraction(certificate.points[i][k]) - a - b) / (b - a) for k, (a, b) in box.items()]
        for i in nodes
    ]
    at_nodes = np.array([_evaluate_basis(s, basis) for s in points], dtype=object)

    fitted = at_nodes @ list(p.values()) / FIXED_POINT_UNIT
    misfit = max(abs(value - Fraction(certificate.f[i])) for value, i in zip(fitted, nodes, strict=True))
    node_error = Fraction(certificate.assume["value_error"]) + misfit + _compute_l1_norm(p) * MAX_BASIS_ERROR
    require(
        node_error <= proof.node_error, "The polynomial misses a node by more than polynomial.node_error."
    )
    require(_bound_amplification(at_nodes) <= proof.amplification, "polynomial.amplification is too small.")
    require(
        _compute_l1_norm(_compute_residual(p, proof, list(_iterate_multipliers(certificate, box)), len(box)))
        <= proof.residual,
        "The polynomial, less c, is not the stated sum of squares to within polynomial.residual.",
    )
    return (
        Fraction(proof.c)
        - Fraction(proof.residual)
        - Fraction(proof.amplification) * Fraction(proof.node_error)
    )


def check_degree(certificate: Certificate, proof: Polynomial) -> None:
    """Require every listed value to fit a polynomial that is within `node_error` of p at the nodes.

    At x, such a polynomial is within Λ(x)·`node_error` of p, where Λ is the nodes' Lebesgue function.
    """
    degree, f = int(certificate.assume["polynomial_degree"]), certificate.f
    low, high = np.array([(p.low, p.high) for p in certificate.parameters]).T
    s: Array = (((certificate.x - low) - (high - certificate.x)) / (high - low))[:, low < high]
    exponents = np.array(_list_exponents(s.shape[1], degree), dtype=np.intp)
    coefficients = np.array(proof.coefficients)

    def evaluate_basis(points: Array) -> Array:
        basis = np.ones((len(points), len(exponents)))
        for column, powers in zip(points.T, exponents.T, strict=True):
            basis *= chebvander(column, degree)[:, powers]
        return basis

    inverse = np.linalg.inv(evaluate_basis(s[proof.nodes]))
    magnitude = np.abs(coefficients).sum() + np.abs(f).max()
    rounding = 1e-15 * (len(exponents) + s.shape[1] + 8 * degree**2 + 4) * magnitude + 1e-299
    for start in range(0, len(f), BLOCK_ROWS):
        basis = evaluate_basis(s[start : start + BLOCK_ROWS])
        lebesgue: Array = np.abs(basis @ inverse).sum(axis=1)
        misfit: Array = np.abs(basis @ coefficients - f[start : start + BLOCK_ROWS])
        excess = misfit - certificate.assume["value_error"] - rounding - 1.1 * lebesgue * proof.node_error
        require(
            excess.max() <= 0,
            f"The value at row {start + excess.argmax()} contradicts assume.polynomial_degree = {degree}.",
        )


def _list_exponents(d: int, degree: int) -> list[Powers]:
    groups = (combinations_with_replacement(range(d), total) for total in range(degree + 1))
    return [tuple(map(axes.count, range(d))) for group in groups for axes in group]


def _evaluate_basis(s: list[Fraction], basis: list[Powers]) -> list[int]:
    chebyshev = [
        [Fraction(1), Fraction(coordinate * FIXED_POINT_UNIT // 1, FIXED_POINT_UNIT)] for coordinate in s
    ]
    for t in chebyshev:
        while len(t) <= sum(basis[-1]):
            t.append(2 * t[1] * t[-1] - t[-2])
    return [
        FIXED_POINT_UNIT * math.prod(t[k] for t, k in zip(chebyshev, a, strict=True) if k) // 1 for a in basis
    ]


def _bound_amplification(at_nodes: Any) -> Fraction:
    """At least Σ|A⁻¹|. If I − RA has absolute column sums up to e < 1, that is at most Σ|R|/(1 − e)."""
    guess = np.linalg.pinv(at_nodes.astype(float) / FIXED_POINT_UNIT)
    inverse = np.array([[int(v * FIXED_POINT_UNIT) for v in row] for row in guess.tolist()], dtype=object)
    total = Fraction(np.abs(inverse).sum(), FIXED_POINT_UNIT)
    defect = np.abs(np.diag([FIXED_POINT_UNIT**2] * len(inverse)) - inverse @ at_nodes).sum(axis=0).max()
    defect = Fraction(defect, FIXED_POINT_UNIT**2) + total * MAX_BASIS_ERROR
    require(defect < 1, "The nodes do not determine the polynomial.")
    return total / (1 - Fraction(defect))


def _iterate_multipliers(
    certificate: Certificate, box: dict[int, tuple[Fraction, Fraction]]
) -> Iterator[Terms]:
    """Yield the polynomials that are nonnegative where x is feasible: 1 − s_j², then each linear limit."""
    constant, *axes = _list_exponents(len(box), 1)
    for axis in axes:
        yield {constant: Fraction(1, 2), tuple(2 * k for k in axis): Fraction(-1, 2)}
    center = [(Fraction(p.low) + Fraction(p.high)) / 2 for p in certificate.parameters]
    for constraint in certificate.constraints:
        row = list(map(Fraction, constraint.coefficients))
        middle = sum(a * x for a, x in zip(row, center, strict=True))
        slopes = {axis: row[k] * (b - a) / 2 for axis, (k, (a, b)) in zip(axes, box.items(), strict=True)}
        for sign, limit in ((1, constraint.min), (-1, constraint.max)):
            if limit is not None:
                line = {constant: middle - Fraction(limit), **slopes}
                yield {a: sign * value / (_compute_l1_norm(line) or 1) for a, value in line.items()}


def _compute_residual(p: Terms, proof: Polynomial, multipliers: list[Terms], d: int) -> Terms:
    require(len(proof.squares) == 1 + len(multipliers), "polynomial.squares has the wrong number of blocks.")
    left, constant = defaultdict(Fraction, p), (0,) * d
    left[constant] -= Fraction(proof.c)
    blocks = [({constant: Fraction(1)}, proof.order), *((g, proof.order - 1) for g in multipliers)]
    for (multiplier, order), rows in zip(blocks, proof.squares, strict=True):
        for a, u in _expand_squares(rows, _list_exponents(d, order)).items():
            for b, v in multiplier.items():
                _add_product(left, a, b, -u * v)
    return left


def _expand_squares(rows: list[list[float]], basis: list[Powers]) -> Terms:
    require(len(rows) <= len(basis), "polynomial.squares has more squares than its basis needs.")
    roots = to_matrix(rows, (len(rows), len(basis)), "polynomial.squares")
    unit = max((Fraction(v).denominator for v in roots.flat), default=1)  # powers of 2, so all divide it
    whole = np.array([int(Fraction(v) * unit) for v in roots.flat], dtype=object).reshape(roots.shape)
    terms: Terms = defaultdict(Fraction)
    for (a, b), entry in zip(product(basis, basis), (whole.T @ whole).flat, strict=True):
        _add_product(terms, a, b, Fraction(entry, unit**2))
    return terms


def _add_product(terms: Terms, a: Powers, b: Powers, weight: Fraction) -> None:
    """Adds weight·T_a·T_b. On one axis, 2·T_i·T_j = T_{i+j} + T_{|i−j|}."""
    results = list(product(*({i + j, abs(i - j)} for i, j in zip(a, b, strict=True))))
    for powers in results:
        terms[powers] += weight / len(results)


def _compute_l1_norm(terms: Terms) -> Fraction:
    return sum(map(abs, terms.values()), Fraction())
