"""Short coordinates for long residual vectors, which keep their norms and inner products."""

import numpy as np

from kernelsos.solver.arrays import Floats

MAX_RANK = 256
MAX_BASIS_BYTES = 2**28
MIN_RELATIVE_NORM = 1e-13  # a smaller component outside the basis is rounding error


class ResidualCompressor:
    """An orthonormal basis that grows by Gram–Schmidt as vectors of one length arrive.

    A least-squares search needs only inner products, and a simulation's outputs lie near a subspace of low
    dimension. Coordinates are padded with zeros as the basis grows. The first is the norm of what a full
    basis leaves out, so every sum of squares stays exact. Vectors of at most `MAX_RANK` elements are not
    changed.
    """

    def __init__(self) -> None:
        self._basis, self._rank = np.empty((0, 0)), 0

    def compress_vector(self, residuals: Floats) -> Floats:
        if len(residuals) <= MAX_RANK:
            return residuals
        if not self._basis.size:  # its pages are committed only as they are written
            self._basis = np.empty((min(MAX_RANK, MAX_BASIS_BYTES // residuals.nbytes), len(residuals)))
        basis = self._basis[: self._rank]
        coordinates: Floats = basis @ residuals
        remainder: Floats = residuals - coordinates @ basis
        if self._rank < len(self._basis):  # a second pass keeps the basis orthogonal
            correction: Floats = basis @ remainder
            coordinates, remainder = coordinates + correction, remainder - correction @ basis
        norm = float(np.linalg.norm(remainder))
        if self._rank == len(self._basis) or norm <= MIN_RELATIVE_NORM * np.linalg.norm(residuals):
            return np.array([norm, *coordinates])
        self._basis[self._rank], self._rank = remainder / norm, self._rank + 1
        return np.array([0, *coordinates, norm])
