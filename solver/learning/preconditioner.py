"""An approximate Hessian for conjugate gradients.

A dense block covers the coarsest features, estimated on rows sampled by leverage score. The rest is diagonal.
All outputs share it, each with `curvature_fraction` of a row's curvature.
"""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs

from kernelsos.solver.arrays import Floats
from kernelsos.solver.learning.nystrom import Basis, solve_lower
from kernelsos.solver.learning.rows import RowSample


class Preconditioner:
    def __init__(
        self,
        basis: Basis,
        samples: list[RowSample],
        count: int,
        size: int,
        curvature: float,
        curvature_fraction: float,
        single: bool,
    ) -> None:
        """Keep the `count` rows of highest priority, each weighted by its inverse inclusion probability."""
        priority = np.concatenate([sample.priority for sample in samples])
        order = np.argsort(-priority, kind="stable")
        selected, threshold = order[:count], priority[order[count]] if count < len(order) else 0.0
        leverage = np.concatenate([sample.leverage for sample in samples])[selected]
        weights = np.concatenate([sample.curvature for sample in samples])[selected]
        weights = weights * np.maximum(1, threshold / np.maximum(leverage, 1e-300))
        features = basis.compute_features(
            np.concatenate([sample.x for sample in samples])[selected], size, single
        )
        features *= np.sqrt(weights).astype(features.dtype)
        self._gram = get_blas_funcs("syrk", dtype=features.dtype)(curvature_fraction, features, lower=1)
        self._basis, self.size, self._curvature, self._lam = (
            basis,
            size,
            curvature_fraction * curvature,
            np.nan,
        )

    def set_regularization(self, lam: float) -> None:
        if lam == self._lam:
            return
        self._lam = lam
        self._diagonal_block = lam + self._curvature * self._basis.mean_squares[self.size :, None]
        diagonal, potrf = self._gram.diagonal(), get_lapack_funcs("potrf", dtype=self._gram.dtype)
        ridge = lam * np.maximum(self._basis.penalized[: self.size, 0], 1e-6)
        for jitter in np.finfo(diagonal.dtype).eps * 100.0 ** np.arange(9):
            shifted = self._gram.copy(order="F")
            np.fill_diagonal(shifted, diagonal * (1 + 4 * jitter) + ridge)
            self._factor, failed = potrf(shifted, lower=1, overwrite_a=1, clean=0)
            if not failed:
                return
        raise ValueError("the kernel's values overflow; scale the features or the targets down")

    def __call__(self, residual: Floats) -> Floats:
        half = solve_lower(self._factor, residual[: self.size])
        return np.vstack(
            [solve_lower(self._factor, half, transposed=True), residual[self.size :] / self._diagonal_block]
        )

    def draw_probes(self, rng: np.random.Generator, count: int) -> Floats:
        """Return `count` random columns whose covariance is the inverse; ‖φᵀ·probes‖² sketches leverage."""
        normal = rng.standard_normal((self._basis.size, count))
        dense_part = solve_lower(self._factor, normal[: self.size], transposed=True)
        return np.vstack([dense_part, normal[self.size :] / np.sqrt(self._diagonal_block)])
