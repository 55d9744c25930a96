"""The Nyström basis: coordinates β in which a function on the centers has the norm ‖β‖.

With k(centers, centers) = LLᵀ, the features are φ(x) = L⁻¹k(centers, x) and the centers' weights are L⁻ᵀβ.
Coordinate 0 is the intercept. Pivoting drops linearly dependent centers, so no jitter changes the model,
and it sorts the features from coarse to fine.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import get_blas_funcs
from scipy.linalg.lapack import dpstrf

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Kernel
from kernelsos.solver.kernels.blocks import KernelBlocks, Matrix

GRAM_BAND_ROWS = 64
PIVOT_TOLERANCE = 1e-14  # a center's squared distance from the span of the others, relative to k(x, x)


def solve_lower(factor: Matrix, right: Matrix, *, transposed: bool = False) -> Matrix:
    """Solve with the lower-triangular `factor`, calling BLAS directly to avoid scipy's overhead."""
    trsv, trsm = get_blas_funcs(("trsv", "trsm"), dtype=factor.dtype)
    solution: Matrix = (
        trsv(factor, right[:, 0], lower=1, trans=transposed)[:, None]
        if right.shape[1] == 1
        else trsm(1.0, factor, right, lower=1, trans_a=transposed)
    )
    return solution


class Basis:
    def __init__(self, kernel: Kernel, centers: Floats, intercept: bool) -> None:
        gram = np.zeros((len(centers), len(centers)))  # LAPACK reads one triangle
        for start in range(0, len(centers), GRAM_BAND_ROWS):
            band = slice(start, start + GRAM_BAND_ROWS)
            gram[band, start:] = np.triu(kernel(centers[band], centers[start:]))
        self.kernel, self.intercept, self.scale = kernel, float(intercept), float(gram.diagonal().mean())
        factor, order, rank, _ = dpstrf(gram.T, tol=PIVOT_TOLERANCE * self.scale, lower=1, overwrite_a=1)
        self.center_indices = order[:rank] - 1
        self.centers = centers[self.center_indices]
        factor = factor[:, :rank]
        self.factor = np.asfortranarray(factor[:rank])
        self.mean_squares = np.concatenate([[1.0], np.einsum("ij,ij->j", factor, factor) / len(centers)])
        self.size = rank + 1
        self.penalized = np.ones((self.size, 1))
        self.penalized[0] = not intercept

    def compute_coefficients(self, beta: Floats) -> Floats:
        return np.vstack([self.intercept * beta[0], solve_lower(self.factor, beta[1:], transposed=True)])

    def whiten_gradient(self, gradient: Floats) -> Floats:
        """Convert a `gradient` in the kernel coefficients to a gradient in β."""
        return np.vstack([self.intercept * gradient[0], solve_lower(self.factor, gradient[1:])])

    def compute_features(self, x: Matrix, size: int, single: bool) -> Matrix:
        """Return the first `size` features of `x`, with shape (size, rows)."""
        block = KernelBlocks(self.kernel, self.centers[: size - 1], single=single).compute_matrix(x)
        features = np.empty((size, len(x)), block.dtype, order="F")
        features[0] = self.intercept
        features[1:] = solve_lower(
            self.factor[: size - 1, : size - 1].astype(block.dtype, order="F"), block.T
        )
        return features

    def estimate_float32_error(self, x: Matrix) -> float:
        """Return the mean squared error of float32 kernel entries, measured on the rows `x`."""
        single = KernelBlocks(self.kernel, self.centers, single=True).compute_matrix(x)
        exact = self.kernel(x.astype(np.float64), self.centers)
        return float(np.mean((single - exact) ** 2 + (6e-8 * exact) ** 2))

    @cached_property
    def inverse_trace(self) -> float:
        """An estimate of tr k(centers, centers)⁻¹, the factor by which the basis amplifies rounding error."""
        probes = np.random.default_rng(0).standard_normal((self.size - 1, 2))
        return float(np.square(solve_lower(self.factor, probes)).sum() / 2)
