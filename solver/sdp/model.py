"""The sum-of-squares model g(u) = c + ‖Wᵀk(u)‖² of sampled values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import Kernel, Sobolev
from kernelsos.solver.sdp.nystrom import LowRankGram, compute_pivoted_features
from kernelsos.solver.sdp.pair import Program, dot_rows
from kernelsos.solver.sdp.solve import (
    Backend,
    SdpSolution,
    create_convergence_error,
    solve_scaled,
    solve_sdp,
    validate_values,
)
from kernelsos.solver.threads import limit_blas_threads

MAX_EXACT_POINTS = 2000  # points; a few seconds at worst
MAX_SCS_POINTS = 100  # and as long by SCS
CENTER_COUNT = 45  # the reduced solver's time grows as their fourth power
DIAGONAL_FLOORS = (
    1e-4,
    1e-3,
    1e-2,
)  # minimum entries of the reduced matrix's diagonal part, to be tried in turn
VALIDATION_POINT_COUNT = (
    250  # the reduction is compared with the exact solver on this many low points, and as many others
)


@dataclass(frozen=True)
class Reduction:
    """The SDP was solved for FFᵀ + Diag(diagonal), with F = K[:, centers]·chol(K[centers, centers])⁻ᵀ."""

    centers: Ints  # indices into the model's points
    diagonal: Floats  # the nugget is included
    missed: float  # the fraction of K's trace that F leaves out
    misfit: float  # the root mean square of g − f at the points
    shift: float  # how far the reduction moves c on a subset that is also solved exactly


@dataclass(frozen=True)
class SosModel(SdpSolution):
    """A model that is at least c everywhere, and interpolates the values unless a nugget smooths it."""

    kernel: Kernel
    lam: float
    rows: Ints  # which of the given points were kept, in order; the best always is
    points: Floats
    values: Floats
    centers: Floats  # the points themselves, unless reduced
    weights: Floats  # W, (centers, rank)
    reduction: Reduction | None = None

    @property
    def z(self) -> Floats:
        """Σ α_i x_i, the published candidate for the minimizer."""
        candidate: Floats = self.alpha @ self.points
        return candidate

    def __call__(self, u: Floats) -> Floats:
        roots = self.kernel(u, self.centers) @ self.weights
        return self.c + dot_rows(roots, roots)


@limit_blas_threads()
def fit_sos(
    u: Floats,
    f: Floats,
    kernel: Kernel,
    lam: float,
    *,
    tol: float = 1e-6,
    backend: Backend = "native",
    exact_up_to: int = MAX_EXACT_POINTS,
) -> SosModel:
    """Solve the SDP of the values `f` at the rows of `u`. Of identical points, the lowest is kept.

    Past `exact_up_to` points, the kernel matrix is reduced. SCS is given a well-spread subset instead.
    """
    f = validate_values(f, lam, tol, backend)
    if u.ndim != 2 or len(u) != len(f) or not np.isfinite(u).all():
        raise ValueError(f"u must hold one finite point for each of the {len(f)} values, in rows")
    order = np.argsort(f, kind="stable")
    rows = np.sort(order[np.unique(u[order], axis=0, return_index=True)[1]])
    if backend == "scs" and len(rows) > MAX_SCS_POINTS:
        spread, _ = compute_pivoted_features(
            Sobolev(), u[rows], int(np.argmin(f[rows])), MAX_SCS_POINTS, 1e-9
        )
        rows = np.sort(rows[spread])
    u, f = u[rows], f[rows]
    if backend == "native" and len(rows) > exact_up_to:
        return _fit_reduced(rows, u, f, kernel, lam, tol)
    matrix = kernel(u, u)
    solution = solve_sdp(matrix, f, lam, tol=tol, backend=backend)
    matrix.flat[:: len(f) + 1] += solution.nugget
    weights = cho_solve(cho_factor(matrix, overwrite_a=True), solution.factor)
    return SosModel(
        **vars(solution), kernel=kernel, lam=lam, rows=rows, points=u, values=f, centers=u, weights=weights
    )


def _fit_reduced(rows: Ints, u: Floats, f: Floats, kernel: Kernel, lam: float, tol: float) -> SosModel:
    variances = kernel.diagonal(u)
    scale = float(variances.max())
    centers, features = compute_pivoted_features(
        kernel, u, int(np.argmin(f)), CENTER_COUNT, DIAGONAL_FLOORS[0] * scale
    )
    residual_variances = np.maximum(variances - dot_rows(features, features), 0)

    def solve(taken: Ints | slice) -> tuple[SdpSolution, LowRankGram]:
        for floor in DIAGONAL_FLOORS:
            gram = LowRankGram(features[taken] / scale**0.5, residual_variances[taken] / scale + floor)
            if solution := solve_scaled(Program(gram, f[taken], lam / scale, tol), "native", floor * scale):
                return solution, gram
        raise create_convergence_error(lam, tol, "native")

    solution, gram = solve(slice(None))
    coefficients = gram.compute_weights(solution.factor) / scale**0.5
    weights = solve_triangular(features[centers], coefficients, lower=True, trans="T")
    model = SosModel(
        **vars(solution),
        kernel=kernel,
        lam=lam,
        rows=rows,
        points=u,
        values=f,
        centers=u[centers],
        weights=weights,
    )

    ranked = np.argsort(f)  # c depends most on the lowest points
    trial = np.unique(
        np.concatenate(
            [centers, ranked[:VALIDATION_POINT_COUNT], ranked[:: -(-len(f) // VALIDATION_POINT_COUNT)]]
        )
    )
    shift = solve(trial)[0].c - solve_sdp(kernel(u[trial], u[trial]), f[trial], lam, tol=tol).c
    misfit = float(np.hypot.reduce((model(u) - f) / len(f) ** 0.5))
    missed = float(residual_variances.sum() / variances.sum())
    return replace(
        model, reduction=Reduction(centers, residual_variances + solution.nugget, missed, misfit, shift)
    )
