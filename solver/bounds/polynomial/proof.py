"""The proof of a polynomial's minimum from its evaluations.

Let f be the true polynomial, and p the one through m well-placed evaluations, the nodes. With A the basis at
the nodes, f − p has the coefficients A⁻¹·(its values there). So on the feasible points

    f ≥ p − amplification·node_error ≥ c − residual − amplification·node_error,

where amplification ≥ Σ|A⁻¹|, and node_error ≥ |f − p| at every node.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.linalg import qr, solve

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.bounds.polynomial import chebyshev
from kernelsos.solver.bounds.polynomial.cube import Cube
from kernelsos.solver.bounds.polynomial.lasserre import (
    EPSILON,
    MAX_BLOCK_SIZE,
    Relaxation,
    get_min_order,
    minimize_on_cube,
)
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Samples
from kernelsos.solver.problem import Assumptions

MAX_COEFFICIENTS = 330  # the exact check's time grows as their cube
MAX_CONSTRAINTS = 30
MAX_AMPLIFICATION = 1e9  # an amplification beyond this leaves the polynomial undetermined


@dataclass(frozen=True)
class Proof:
    nodes: Ints
    coefficients: Floats
    node_error: float
    amplification: float
    relaxation: Relaxation


def compute_polynomial_bound(samples: Samples, assume: Assumptions) -> BoundResult | BoundUnavailable:
    """Bound every polynomial of the assumed degree that is within `value_error` of the values."""
    proof = build_proof(samples, assume)
    if isinstance(proof, BoundUnavailable):
        return proof
    found = proof.relaxation
    margin = Fraction(found.residual) + Fraction(proof.amplification) * Fraction(proof.node_error)
    evidence = {
        "nodes": proof.nodes.tolist(),
        "coefficients": proof.coefficients.tolist(),
        "node_error": proof.node_error,
        "amplification": proof.amplification,
        "order": found.order,
        "c": found.c,
        "squares": [roots.tolist() for roots in found.squares],
        "residual": found.residual,
    }
    assumed = {
        "polynomial_degree": get_degree(assume),
        "value_error": samples.get_value_error(assume.value_error),
    }
    value = math.nextafter(float(Fraction(found.c) - margin), -math.inf)
    return BoundResult(min(value, samples.best), "polynomial", evidence, assumed)


def get_degree(assume: Assumptions) -> int:
    assert assume.polynomial_degree is not None
    return int(assume.polynomial_degree)


def build_proof(samples: Samples, assume: Assumptions) -> Proof | BoundUnavailable:
    cube, degree, y = Cube(samples.space), get_degree(assume), samples.values
    if obstacle := find_size_obstacle(samples, assume):
        return obstacle
    basis = chebyshev.build_vandermonde(cube.to_cube(samples.x), degree)
    eligible = np.flatnonzero(~samples.feasibility_unknown)
    if (chosen := _select_nodes(basis[eligible])) is None:
        n, needed = len(eligible), basis.shape[1]
        shortfall = f"there are {n}" if n < needed else f"the {n} so far lie too near one curve or surface"
        return BoundUnavailable(
            f"A polynomial of degree {degree} in {cube.d} parameters takes {needed} well-spread evaluations, "
            f"and {shortfall}."
        )
    nodes, inverse = eligible[chosen[0]], chosen[1]
    p: Floats = solve(basis[nodes], y[nodes])

    misfit, error = np.abs(basis @ p - y), samples.get_value_error(assume.value_error)
    rounding = EPSILON * (len(p) + cube.d + 8 * degree**2 + 4) * (np.abs(p).sum() + np.abs(y).max()) + 1e-300
    node_error = float((error + misfit[nodes].max() + rounding) * (1 + 4 * EPSILON))
    amplification = 1.01 * float(np.abs(inverse).sum())
    excess = misfit - error - rounding - 1.01 * np.abs(basis @ inverse).sum(axis=1) * node_error
    if excess[worst := int(np.argmax(excess))] > 0:
        reason = (
            f"No polynomial of degree {degree} passes through the evaluations: the one through {len(p)} of "
            f"them misses another by {misfit[worst]:.3g}. Raise assume.polynomial_degree, or "
            "assume.value_error if the values are inexact."
        )
        return BoundUnavailable(reason, [worst, *nodes.tolist()])
    if (found := minimize_on_cube(tuple(p.tolist()), cube.d, degree, cube.compute_cuts())) is None:
        return BoundUnavailable("The SDP of the polynomial's minimum could not be solved.")
    return Proof(nodes, p, node_error, amplification, found)


def find_size_obstacle(samples: Samples, assume: Assumptions) -> BoundUnavailable | None:
    space, d, degree = samples.space, Cube(samples.space).d, get_degree(assume)
    if (
        np.abs(np.concatenate([space.low, space.high, samples.values, [assume.value_error or 0]])).max()
        > 1e250
    ):
        return BoundUnavailable("A polynomial's minimum cannot be proven with numbers above 1e250.")
    if len(space.constraints) > MAX_CONSTRAINTS:
        return BoundUnavailable(f"A polynomial's proof takes at most {MAX_CONSTRAINTS} linear constraints.")
    if (
        degree > 100
        or chebyshev.count_terms(d, degree) > MAX_COEFFICIENTS
        or chebyshev.count_terms(d, get_min_order(degree)) > MAX_BLOCK_SIZE
    ):
        return BoundUnavailable(
            f"A polynomial of degree {degree} in {d} parameters is too large to prove. The limits are "
            "degree 2 in 24 parameters, 3 in 10, 4 in 7, 5 in 5, 7 in 4, 10 in 3, 20 in 2 and 100 in 1."
        )
    return None


def _select_nodes(basis: Floats) -> tuple[Ints, Floats] | None:
    """Return unisolvent rows of `basis` and their inverse, preferring early rows so that p is stable."""
    n, m = basis.shape
    found, min_amplification, prefix = None, MAX_AMPLIFICATION, m
    while m <= n and prefix < 2 * n and min_amplification > 10 * m**1.5:
        triangle, order = qr(basis[:prefix].T, mode="r", pivoting=True)
        if abs(triangle[m - 1, m - 1]) > 1 / MAX_AMPLIFICATION:
            nodes = np.sort(order[:m])
            inverse = np.linalg.inv(basis[nodes])
            if (amplification := np.abs(inverse).sum()) < min_amplification:
                found, min_amplification = (nodes, inverse), amplification
        prefix *= 2
    return found
