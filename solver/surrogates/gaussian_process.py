"""The linear algebra of a Gaussian process with an unknown constant mean (ordinary kriging).

Every Gaussian process in the product is this core with its own kernel. With K = LLᵀ the kernel matrix, nugget
included, the mean is the generalized least-squares estimate, and the signal variance maximizes the restricted
likelihood. See Rasmussen and Williams, "Gaussian Processes for Machine Learning", sections 2.7 and 5.4.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from kernelsos.solver.arrays import Floats, Ints

MIN_VARIANCE = 1e-200
JITTERS = np.logspace(-13, 1, 8)  # relative to the kernel matrix's diagonal


@dataclass(frozen=True)
class Posterior:
    """A process conditioned on n targets."""

    inverse_cholesky: Floats  # L⁻¹
    whitened_ones: Floats  # L⁻¹1
    mean_precision: float  # 1ᵀK⁻¹1
    mean: float
    whitened_residuals: Floats  # L⁻¹(targets − mean)
    weights: Floats  # K⁻¹(targets − mean)
    variance: float  # the factor of K in the targets' covariance

    @cached_property
    def projector(self) -> Floats:
        """W such that WᵀW is `precision`."""
        ones = self.whitened_ones
        correction: Floats = np.outer(ones, ones @ self.inverse_cholesky / self.mean_precision)
        return self.inverse_cholesky - correction

    @cached_property
    def precision(self) -> Floats:
        """K⁻¹ with the constant mean projected out."""
        precision: Floats = self.projector.T @ self.projector
        return precision

    def predict_mean(self, cross_kernel: Floats) -> Floats:
        """Return the posterior mean for each row of kernel values against the training points."""
        means: Floats = self.mean + cross_kernel @ self.weights
        return means

    def compute_loo_errors(self, rows: Ints | slice = slice(None)) -> Floats:
        """Return the target of each of `rows`, less its prediction from all the others."""
        diagonal: Floats = np.square(self.projector[:, rows]).sum(axis=0)
        return self.weights[rows] / diagonal.clip(min=1e-300)


def condition_process(cholesky: Floats, targets: Floats) -> Posterior:
    """Condition on `targets`, given the lower Cholesky factor of their kernel matrix."""
    inverse: Floats = lapack.dtrtri(cholesky, lower=1)[0]
    ones: Floats = inverse.sum(axis=1)
    residuals: Floats = inverse @ targets
    mean_precision = float(ones @ ones)
    mean = float(ones @ residuals / mean_precision)
    residuals -= mean * ones
    variance = max(float(residuals @ residuals) / max(len(targets) - 1, 1), MIN_VARIANCE)
    return Posterior(inverse, ones, mean_precision, mean, residuals, residuals @ inverse, variance)


def factorize_with_jitter(kernel_matrix: Floats, nuggets: Floats) -> Floats:
    """Return the lower Cholesky factor, with the least of `JITTERS` that succeeds. Modifies the diagonal."""
    diagonal = kernel_matrix.diagonal() + nuggets
    for jitter in JITTERS:
        np.fill_diagonal(kernel_matrix, diagonal * (1 + jitter))
        cholesky, is_singular = lapack.dpotrf(kernel_matrix, lower=1, clean=1)
        if not is_singular:
            break
    return np.asarray(cholesky)
