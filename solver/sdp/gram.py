"""The kernel matrix operations that the solvers use, and their dense implementation.

The solvers work with β = α/λ, so that the dual's slack is Z = K⁻¹ + Diag β, and call its inverse S.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from kernelsos.solver.arrays import Floats

Solver = Callable[[Floats], Floats]
MIN_BETA = 1e-11  # in size, since a dense slack divides by it


class Slack(Protocol):
    """A positive definite Z. Every argument and result has one row for each point."""

    def diagonal(self) -> Floats:
        """The diagonal of S."""

    def multiply_inverse(self, columns: Floats) -> Floats:
        """Return S·columns."""

    def factor_schur(self, factor: Floats | None = None) -> Solver:
        """Return a solver for the Hadamard product S∘(factor·factorᵀ), or S∘S if `factor` is None."""


class Gram(Protocol):
    """A positive definite K."""

    def solve(self, columns: Floats) -> Floats:
        """K⁻¹·columns."""

    def factor_slack(self, beta: Floats) -> Slack | None:
        """Factor K⁻¹ + Diag β, or return None if it is not positive definite."""


class DenseGram:
    def __init__(self, matrix: Floats, root: Floats) -> None:
        self.matrix, self.root = matrix, root  # K, and its lower Cholesky factor

    def solve(self, columns: Floats) -> Floats:
        solved: Floats = lapack.dpotrs(self.root, columns, lower=1)[0]
        return solved

    def factor_slack(self, beta: Floats) -> DenseSlack | None:
        if beta.max() < MIN_BETA:  # λ is so large that β is lost beside K⁻¹
            return None
        slack = DenseSlack(self.matrix, beta)
        return slack if slack.definite else None

    def compute_inverse_root(self, beta: Floats) -> Floats:
        """Return a square B with BᵀB = S, at three times the cost of S itself."""
        core = np.eye(len(beta)) + (self.root.T * beta) @ self.root
        local: Floats = solve_triangular(np.linalg.cholesky(core), self.root.T, lower=True)
        return local


class DenseSlack:
    """Z and S without K⁻¹, whose rounding would dominate Z's small eigenvalues when K is nearly singular.

    With D = Diag β and B = K + D⁻¹, Woodbury's identity gives S = D⁻¹(D − B⁻¹)D⁻¹. Put the points of positive
    β first. Then B₁₁ is positive definite, and Z is so exactly when the Schur complement of B₁₁ is negative
    definite. Two Cholesky factors decide it, in no more operations than one of Z would take.
    """

    def __init__(self, matrix: Floats, beta: Floats) -> None:
        beta = np.where(np.abs(beta) < MIN_BETA, -MIN_BETA, beta)  # lowering β is conservative
        self.order = np.argsort(beta < 0, kind="stable")
        self.inverse_order = np.argsort(self.order)
        self.beta = beta[self.order]
        count = np.count_nonzero(beta >= 0)
        plus, minus = self.order[:count], self.order[count:]
        rows = matrix.take(plus, 0)
        block = rows.take(plus, 1)
        block.flat[:: count + 1] += 1 / self.beta[:count]
        self.first, failed = lapack.dpotrf(block.T, lower=1, overwrite_a=1, clean=0)
        if len(minus) and not failed:
            self.link = blas.dtrsm(1, self.first, rows.take(minus, 1).T, 1, 1, 1, overwrite_b=1)  # B₂₁L₁⁻ᵀ
            block = matrix.take(minus, 0).take(minus, 1)
            block.flat[:: len(minus) + 1] += 1 / self.beta[count:]
            block = blas.dsyrk(1, self.link, -1, block.T, lower=1, overwrite_c=1)
            self.second, failed = lapack.dpotrf(block, lower=1, overwrite_a=1, clean=0)
        self.definite = not failed

    @cached_property
    def scaled(self) -> Floats:
        """The lower triangle of D − B⁻¹, in sorted order. Computing it overwrites the factors."""
        n, count = len(self.beta), len(self.first)
        scaled = np.zeros((n, n), order="F")
        first = _invert_triangular(self.first)
        if count < n:
            second = _invert_triangular(self.second)
            link = blas.dtrmm(1, first, self.link, 1, 1, overwrite_b=1)
            link = blas.dtrmm(1, second, link, lower=1, overwrite_b=1)
            first = lapack.dlauum(first, lower=1, overwrite_c=1)[0]
            scaled[:count, :count] = blas.dsyrk(1, link, -1, first, trans=1, lower=1, overwrite_c=1)
            scaled[count:, :count] = blas.dtrmm(-1, second, link, lower=1, trans_a=1, overwrite_b=1)
            scaled[count:, count:] = lapack.dlauum(second, lower=1, overwrite_c=1)[0]
        else:
            np.negative(lapack.dlauum(first, lower=1, overwrite_c=1)[0], out=scaled)
        scaled.T.flat[:: n + 1] += self.beta
        return scaled

    def diagonal(self) -> Floats:
        return (self.scaled.diagonal() / self.beta**2)[self.inverse_order]

    def multiply_inverse(self, columns: Floats) -> Floats:
        scale = 1 / self.beta[:, None]
        product: Floats = blas.dsymm(
            1, self.scaled, (columns.take(self.order, 0) * scale).T, side=1, lower=1
        ).T
        return (product * scale).take(self.inverse_order, 0)

    def factor_schur(self, factor: Floats | None = None) -> Solver:
        order, inverse_order = self.order, self.inverse_order
        other = self.scaled if factor is None else blas.dsyrk(1, factor.take(order, 0).T, trans=1, lower=1)
        root = factor_with_damping(lambda: self.scaled * other)
        scale = (self.beta**2 if factor is None else self.beta)[:, None]

        def solve(columns: Floats) -> Floats:
            solved: Floats = lapack.dpotrs(root, columns.take(order, 0) * scale, lower=1)[0]
            return (solved * scale).take(inverse_order, 0)

        return solve


def factor_with_damping(build: Callable[[], Floats]) -> Floats:
    """Return the lower Cholesky factor of `build()`, inflating its diagonal to absorb rounding errors."""
    for damping in (1e-14, 1e-12, 1e-10, 1e-8):
        matrix = build()
        matrix.T.flat[:: len(matrix) + 1] *= 1 + damping
        root: Floats
        root, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1, clean=0)
        if not failed:
            return root
    raise np.linalg.LinAlgError("the Newton system is not positive definite")


def _invert_triangular(root: Floats) -> Floats:
    inverse: Floats = lapack.dtrtri(root, lower=1, overwrite_c=1)[0]
    return inverse
