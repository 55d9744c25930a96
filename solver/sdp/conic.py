"""The second back end: cvxpy with SCS, a general conic solver.

SCS is a first-order method. Given this SDP as it stands, it stalls near a gap of 1e-4 unless K is very well
conditioned. So it is called a few times, each time in coordinates in which the last iterate's slack is the
identity, and gains about two digits each time.
"""

import warnings

import cvxpy as cp
import numpy as np
from scipy.linalg import eigvalsh, null_space, qr, solve_triangular

from kernelsos.solver.arrays import Floats
from kernelsos.solver.sdp.gram import DenseGram
from kernelsos.solver.sdp.pair import (
    Pair,
    Program,
    estimate_rounding_error,
    is_rounding_dominated,
    polish_factor,
)

MAX_ROUNDS = 16
STEP_FRACTION = 0.97  # of the distance to the boundary


def solve_by_scs(program: Program, beta: Floats) -> Pair | None:
    gram, f, lam = program.gram, program.f, program.lam
    assert isinstance(gram, DenseGram)
    balanced = null_space(np.ones((1, len(f))))
    rounding_errors: list[float] = []
    for _ in range(MAX_ROUNDS):
        local = gram.compute_inverse_root(beta)
        found = _solve_local_step(local, f, balanced)
        if found is None:
            return None
        step, primal = found
        fitted = np.einsum("ij,ij->j", local, primal @ local)
        beta = beta + step * STEP_FRACTION / max(1, -eigvalsh((local * step) @ local.T)[0])
        rounding_errors.append(estimate_rounding_error(program, beta, np.abs(fitted)))
        if is_rounding_dominated(program, rounding_errors) or (slack := gram.factor_slack(beta)) is None:
            return None
        if lam * np.trace(primal) * (1 - STEP_FRACTION) < program.tol:
            weights, axes = np.linalg.eigh(primal)
            kept = weights >= min(1e-3 * weights[-1], weights[-1])
            scales: Floats = np.sqrt(abs(weights[kept]))
            factor: Floats = local.T @ (axes[:, kept] * scales)
            if pair := polish_factor(program, slack, beta, -abs(float(fitted[np.argmin(f)])), factor):
                return pair
    return None


def _solve_local_step(local: Floats, f: Floats, balanced: Floats) -> tuple[Floats, Floats] | None:
    """min fᵀy with Σy = 0 and I + local·Diag(y)·localᵀ ⪰ 0. Returns y, and that constraint's multiplier."""
    n = len(f)
    outer = np.einsum("ik,jk->ijk", local, local).reshape(n * n, n)
    basis, triangle = qr(outer @ balanced, mode="economic")
    cost = solve_triangular(triangle, f @ balanced, trans="T")
    size = np.linalg.norm(cost)
    move = cp.Variable(n - 1)
    cone = np.eye(n) + (basis @ move).reshape((n, n), order="C") >> 0
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # an inaccurate round is corrected by the next
        try:
            cp.Problem(cp.Minimize(cost / size @ move), [cone]).solve(cp.SCS, eps=1e-4, max_iters=300)
        except cp.SolverError:
            return None
    if move.value is None:
        return None
    return balanced @ solve_triangular(triangle, move.value), size * cone.dual_value
