"""`solve_sdp`: check the input, scale it, choose a nugget, and try the methods from the cheapest up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import lapack

from kernelsos.solver.arrays import Floats
from kernelsos.solver.sdp.barrier import follow_central_path
from kernelsos.solver.sdp.gram import DenseGram
from kernelsos.solver.sdp.low_rank import certify_pair, solve_burer_monteiro, solve_rank_one
from kernelsos.solver.sdp.pair import Pair, Program, compute_initial_beta
from kernelsos.solver.threads import limit_blas_threads

Backend = Literal["native", "scs"]

# Both are relative to K's largest entry.
MIN_EIGENVALUE = 1e-12  # a least eigenvalue below this is mostly rounding
NUGGETS = (1e-10, 3e-9, 1e-7, 3e-6, 1e-4, 3e-3)


class ConvergenceError(ArithmeticError):
    """The requested duality gap could not be reached."""


@dataclass(frozen=True)
class SdpSolution:
    """A feasible primal point and a feasible dual point, for the matrix K + nugget·I."""

    c: float  # at most the least value; the rest is exact for c before its own last digit was rounded
    alpha: Floats  # (n,); sums to 1
    factor: Floats  # V, (n, rank); row i has the squared length f_i − c
    gap: float  # αᵀf − c + λ·tr(VᵀK⁻¹V), in the units of f
    nugget: float


@limit_blas_threads()
def solve_sdp(
    K: ArrayLike, f: ArrayLike, lam: float, *, tol: float = 1e-6, backend: Backend = "native"
) -> SdpSolution:
    """Maximize c − λ·tr(VᵀK⁻¹V) subject to ‖V_i‖² = f_i − c, to a duality gap of `tol`·(max f − min f).

    The nugget is 0 unless K is so nearly singular that its own rounding would move the gap by `tol`. Raises
    ValueError for bad input, and ConvergenceError if no nugget brings the gap within reach.
    """
    values = validate_values(f, lam, tol, backend)
    if backend == "scs" and len(values) > 200:
        raise ValueError(f"the scs back end takes at most 200 points, not {len(values)}; use the native one")
    matrix, scale = _validate_matrix(K, len(values))
    for nugget, gram in _iterate_regularized(matrix):
        if solution := solve_scaled(Program(gram, values, lam / scale, tol), backend, nugget * scale):
            return solution
    raise create_convergence_error(lam, tol, backend)


def validate_values(f: ArrayLike, lam: float, tol: float, backend: str) -> Floats:
    values = np.asarray(f, dtype=float)
    if values.ndim != 1 or not len(values):
        raise ValueError(f"f must be a vector of at least one value, not an array of shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"f must be finite, but f[{np.argmin(np.isfinite(values))}] is not")
    for name, value in (("lam", lam), ("tol", tol)):
        if not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")
    if backend not in ("native", "scs"):
        raise ValueError(f"backend must be 'native' or 'scs', not {backend!r}")
    return values


def solve_scaled(program: Program, backend: Backend, nugget: float) -> SdpSolution | None:
    """Solve with the values normalized to [0, 1], and return the solution in their original units."""
    n, low = len(program.f), float(program.f.min())
    half = float(program.f.max()) / 2 - low / 2  # of the range, which itself may overflow
    if half == 0:
        return SdpSolution(low, np.full(n, 1 / n), np.zeros((n, 1)), 0.0, nugget)
    program = Program(program.gram, (program.f / 2 - low / 2) / half, program.lam, program.tol)
    try:
        with np.errstate(all="raise", under="ignore"):
            pair = _solve_scs(program) if backend == "scs" else _solve_native(program)
    except np.linalg.LinAlgError, ArithmeticError:
        return None
    if pair is None or not np.isfinite(c := low + 2 * (half * pair.c)):
        return None
    factor = pair.factor * (half**0.5 * 2**0.5)
    return SdpSolution(c, pair.alpha, factor, 2 * (half * max(pair.gap, 0.0)), nugget)


def create_convergence_error(lam: float, tol: float, backend: Backend) -> ConvergenceError:
    remedy = "raise tol or lower lam" + (", or use the native back end" if backend == "scs" else "")
    return ConvergenceError(
        f"the SDP did not reach a relative duality gap of {tol:g} at lam={lam:g}; {remedy}"
    )


def _solve_native(program: Program) -> Pair | None:
    n, guess = len(program.f), solve_rank_one(program)
    pair = certify_pair(program, guess)
    if pair is None and n >= 150:  # below that, an interpreted step costs nearly as much as a factorization
        pair = solve_burer_monteiro(program, guess, steps=min(30 + n // 8, 300))
    return pair or follow_central_path(program, compute_initial_beta(program, guess))


def _solve_scs(program: Program) -> Pair | None:
    from kernelsos.solver.sdp.conic import solve_by_scs  # cvxpy takes a second to import

    return solve_by_scs(program, compute_initial_beta(program, solve_rank_one(program)))


def _validate_matrix(K: ArrayLike, n: int) -> tuple[Floats, float]:
    """Validate K. Return it divided by a power of 2 near its largest diagonal entry, and that power."""
    matrix = np.asarray(K, dtype=float)
    if matrix.shape != (n, n):
        raise ValueError(f"K must be {n} × {n} to match f, not of shape {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("K must be finite")
    scale = 2.0 ** (int(np.frexp(matrix.diagonal().max())[1]) - 1)
    if not np.array_equal(matrix, matrix.T):
        if np.abs(matrix - matrix.T).max() > 1e-6 * scale:
            raise ValueError("K must be symmetric")
        matrix = matrix / 2 + matrix.T / 2
    return np.ascontiguousarray(matrix if scale == 1 else matrix / scale), scale


def _iterate_regularized(matrix: Floats) -> Iterator[tuple[float, DenseGram]]:
    """Yield each nugget that makes `matrix` numerically positive definite, with the result, from 0 up."""
    least = 0.0
    for nugget in (0.0, *NUGGETS):
        if 0 < nugget < least:
            continue
        shifted = matrix + np.diag(np.full(len(matrix), nugget)) if nugget else matrix
        root, failed = lapack.dpotrf(shifted.T, lower=1)
        if failed and nugget >= 1e-4:  # more than rounding to single precision explains
            raise ValueError("K must be positive semidefinite")
        if not failed and (least := lapack.dpocon(root, 1.0, uplo="L")[0]) > MIN_EIGENVALUE:
            yield nugget, DenseGram(shifted, root)
