"""Nyström's reduction: K ≈ FFᵀ + Diag e, with no n × n matrix anywhere.

F is exact on a few centers. The positive e restores K's diagonal, and keeps the SDP's equalities solvable.
"""

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.sdp.gram import Solver, factor_with_damping
from kernelsos.solver.sdp.pair import dot_rows


def compute_pivoted_features(
    kernel: Kernel, u: Floats, first: int, max_count: int, variance_tolerance: float
) -> tuple[Ints, Floats]:
    """Return centers and F by pivoted Cholesky: row `first`, then the largest residual variance each time.

    It stops at `max_count` centers, or once no residual variance exceeds `variance_tolerance`.
    """
    columns, residual_variances = np.empty((max_count, len(u))), kernel.diagonal(u)
    centers = [first]
    for j in range(max_count):
        pivot = centers[j]
        column = kernel(u[[pivot]], u)[0] - columns[:j, pivot] @ columns[:j]
        columns[j] = column / np.sqrt(column[pivot])
        residual_variances = residual_variances - columns[j] ** 2
        if j + 1 == max_count or residual_variances.max() <= variance_tolerance:
            break
        centers.append(int(np.argmax(residual_variances)))
    return np.array(centers), np.ascontiguousarray(columns[: len(centers)].T)


class LowRankGram:
    def __init__(self, features: Floats, diagonal: Floats) -> None:
        self.features, self.diagonal = features, diagonal
        self._weighted = features / diagonal[:, None]
        self._core = cho_factor(np.eye(features.shape[1]) + features.T @ self._weighted)

    def compute_weights(self, columns: Floats) -> Floats:
        """FᵀK⁻¹·columns, the ridge regression of the columns on the features."""
        solved: Floats = cho_solve(self._core, self._weighted.T @ columns)
        return solved

    def solve(self, columns: Floats) -> Floats:
        solved: Floats = (columns - self.features @ self.compute_weights(columns)) / self.diagonal[:, None]
        return solved

    def factor_slack(self, beta: Floats) -> LowRankSlack | None:
        """With p = 1 + eβ, Z is positive definite exactly when p and I + Fᵀ·Diag(β/p)·F are."""
        pivots = 1 + self.diagonal * beta
        if not pivots.min() > 0:
            return None
        weighted = self.features / pivots[:, None]
        core = np.eye(weighted.shape[1]) + (self.features.T * beta) @ weighted
        root, failed = lapack.dpotrf(core, lower=1)
        if failed:
            return None
        return LowRankSlack(self.diagonal / pivots, blas.dtrsm(1, root, weighted.T, lower=1, overwrite_b=1).T)


class LowRankSlack:
    """S = Diag s + WWᵀ."""

    def __init__(self, diagonal_part: Floats, low_rank_factor: Floats) -> None:
        self.diagonal_part, self.low_rank_factor = diagonal_part, low_rank_factor

    def diagonal(self) -> Floats:
        return self.diagonal_part + dot_rows(self.low_rank_factor, self.low_rank_factor)

    def multiply_inverse(self, columns: Floats) -> Floats:
        low_rank_part: Floats = self.low_rank_factor @ (self.low_rank_factor.T @ columns)
        product: Floats = self.diagonal_part[:, None] * columns + low_rank_part
        return product

    def factor_schur(self, factor: Floats | None = None) -> Solver:
        """The entrywise product is diagonal plus PPᵀ, where P holds the products of pairs of columns."""
        left = self.low_rank_factor
        if factor is None:
            right, diagonal = left, self.diagonal_part * (2 * self.diagonal() - self.diagonal_part)
            i, j = np.triu_indices(left.shape[1])
            counts = np.where(i == j, 1.0, 2.0)
        else:
            right, diagonal = factor, self.diagonal_part * dot_rows(factor, factor)
            i, j = (index.ravel() for index in np.indices((left.shape[1], right.shape[1])))
            counts = np.ones(len(i))
        scale = diagonal[:, None] ** -0.5
        products = np.ascontiguousarray((left * scale).T)[i]
        products *= np.ascontiguousarray(right.T)[j]
        core = blas.dsyrk(1, products.T, trans=1, lower=1) + np.diag(1 / counts).T
        root = factor_with_damping(lambda: core.copy("F"))

        def solve(columns: Floats) -> Floats:
            scaled = columns * scale
            solved: Floats = scaled - products.T @ lapack.dpotrs(root, products @ scaled, lower=1)[0]
            return solved * scale

        return solve
