"""A local kernel model of a residual vector: r(center + s) − r(center) as a function of the offset s.

The kernel is a Taylor series, k(s, s′) = sᵀAs′·φ(sᵀBs′) with φ(t) = (eᵗ − 1)/t to third order. With d rows
the model is the linear one of a derivative-free Gauss–Newton method, and further rows give it curvature. The
metrics A and B come from the average outer product of a previous fit's gradients: first one pair for all
residuals, and then, where that is affordable, one pair for each.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import lapack

from kernelsos.solver.arrays import Floats
from kernelsos.solver.surrogates.gaussian_process import factorize_with_jitter

JITTER = 1e-11  # relative to the kernel matrix's diagonal
TINY = 1e-300


@dataclass(frozen=True, kw_only=True)
class ResidualModelOptions:
    """Pairs hold one setting for the metric A, and one for B."""

    curvature: float = 1.0  # the prior's median of B's mean eigenvalue
    curvature_log_std: float = 1.4
    curvature_factors: tuple[float, ...] = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)  # candidates
    metric_powers: tuple[float, float] = (0.7, 0.5)  # of the gradients' outer product
    diagonal_shrinkage: tuple[float, float] = (0.4, 0.25)  # of that product towards its diagonal
    metric_floor: float = 1e-2  # added to its eigenvalues, over their mean
    own_product_weights: tuple[float, float] = (0.25, 0.3)  # in one residual's metric: its own product
    own_diagonal_weights: tuple[float, float] = (0.65, 0.45)  # and a power of that product's diagonal
    own_diagonal_powers: tuple[float, float] = (0.8, 0.5)
    max_separate_entries: int = 1_000_000  # residuals × rows²: beyond it, all residuals share one kernel


def _compute_growth(t: Floats) -> Floats:
    return 1 + t * (1 / 2 + t * (1 / 6 + t / 24))


def _compute_growth_slope(t: Floats) -> Floats:
    return 1 / 2 + t * (1 / 3 + t / 8)


class SharedKernelModel:
    """A matrix-normal Gaussian process, in which one factorization serves every residual.

    Args:
        offsets: Rows s, none of them 0.
        differences: The residuals at each offset, less those at the center.
        metrics: A and B.
        noise: The variance of each evaluation, the center's included, in units of the kernel.
    """

    def __init__(
        self, offsets: Floats, differences: Floats, metrics: tuple[Floats, Floats], noise: float = 0.0
    ) -> None:
        self.offsets, self.differences, self.metrics, self.noise = offsets, differences, metrics, noise
        self._linear, self._curved = offsets @ metrics[0], offsets @ metrics[1]
        gram: Floats = (self._linear @ offsets.T) * _compute_growth(self._curved @ offsets.T) + noise
        self._cholesky = factorize_with_jitter(gram, noise + JITTER * gram.diagonal())
        self._whitened: Floats = lapack.dtrtrs(self._cholesky, differences, lower=1)[0]
        self.amplitude = float(np.vdot(self._whitened, self._whitened)) / len(offsets)  # over all residuals

    @property
    def cost(self) -> float:
        """Twice the negative log likelihood for one residual, with the amplitude profiled out."""
        log_diagonal: Floats = np.log(self._cholesky.diagonal())
        return float(len(self.offsets) * np.log(self.amplitude + TINY) + 2 * log_diagonal.sum())

    @cached_property
    def _inverse_cholesky(self) -> Floats:
        return np.asarray(lapack.dtrtri(self._cholesky, lower=1)[0])

    @cached_property
    def coefficients(self) -> Floats:
        coefficients: Floats = self._inverse_cholesky.T @ self._whitened
        return coefficients

    def _evaluate_kernel(self, offset: Floats) -> tuple[Floats, Floats]:
        """Return the kernel between `offset` and each row, and its gradients in rows."""
        linear, t = self._linear @ offset, self._curved @ offset
        growth, slopes = _compute_growth(t), linear * _compute_growth_slope(t)
        return linear * growth, growth[:, None] * self._linear + slopes[:, None] * self._curved

    def predict(self, offset: Floats) -> tuple[Floats, Floats]:
        """Return the noise-free residuals at `offset` less the center's observed ones, and their Jacobian."""
        values, gradients = self._evaluate_kernel(offset)
        return (values + self.noise) @ self.coefficients, self.coefficients.T @ gradients

    def compute_gradient_covariance(self, offset: Floats, pending: Floats) -> Floats:
        """Return the gradient's posterior covariance in units of the kernel, given `pending` offsets."""
        if len(pending):
            offsets = np.vstack([self.offsets, pending])
            extended = SharedKernelModel(offsets, np.zeros((len(offsets), 1)), self.metrics, self.noise)
            return extended.compute_gradient_covariance(offset, pending[:0])
        a, b = self.metrics
        t, linear, cross = offset @ b @ offset, offset @ a @ offset, np.outer(a @ offset, b @ offset)
        prior: Floats = _compute_growth(t) * a + _compute_growth_slope(t) * (cross + cross.T + linear * b)
        prior += linear * (1 / 3 + t / 4) * np.outer(b @ offset, b @ offset)
        explained: Floats = self._inverse_cholesky @ self._evaluate_kernel(offset)[1]
        covariance: Floats = prior - explained.T @ explained
        return covariance

    def compute_amplitude(self, weights: Floats) -> float:
        """Return the factor of the kernel in the covariance of the scalar `weights`·r."""
        projected: Floats = self._whitened @ weights
        return float(projected @ projected) / len(projected)

    def compute_loo_errors(self) -> Floats:
        """Return the norm of each row's leave-one-out error, over the norm of its difference."""
        precisions: Floats = np.square(self._inverse_cholesky).sum(axis=0)
        errors: Floats = np.linalg.norm(self.coefficients, axis=1) / precisions
        return np.asarray(errors / (np.linalg.norm(self.differences, axis=1) + 1e-150))


class SeparateKernelModel:
    """One kernel for each residual, which varies little in the directions where its gradient is small."""

    def __init__(self, shared: SharedKernelModel, options: ResidualModelOptions) -> None:
        offsets, (n, d) = shared.offsets, shared.offsets.shape
        jacobian = shared.predict(np.zeros(d))[1]
        squares: Floats = np.square(jacobian)
        mean_squares: Floats = squares.mean(axis=1, keepdims=True) + TINY
        directions: Floats = jacobian / np.sqrt(mean_squares)
        along: Floats = (directions @ offsets.T)[:, :, None] * directions[:, None]

        def map_offsets(index: int) -> Floats:
            diagonals: Floats = (squares / mean_squares + 1e-12) ** options.own_diagonal_powers[index]
            diagonals /= diagonals.mean(axis=1, keepdims=True)
            product_weight = options.own_product_weights[index]
            diagonal_weight, metric = options.own_diagonal_weights[index], shared.metrics[index]
            own: Floats = product_weight * along + diagonal_weight * diagonals[:, None] * offsets
            common: Floats = (1 - product_weight - diagonal_weight) * offsets @ metric
            return np.asarray(metric.trace() / d * own + common)

        self._linear, self._curved = map_offsets(0), map_offsets(1)  # (residuals, n, d)
        grams: Floats = (self._linear @ offsets.T) * _compute_growth(self._curved @ offsets.T)
        grams[:, range(n), range(n)] *= 1 + JITTER
        self._coefficients: Floats = np.linalg.solve(grams, shared.differences.T[:, :, None])[:, :, 0]

    def predict(self, offset: Floats) -> tuple[Floats, Floats]:
        """Return the residuals at `offset` less the center's, and their Jacobian."""
        linear, t = self._linear @ offset, self._curved @ offset
        weights: Floats = self._coefficients * _compute_growth(t)
        slopes: Floats = self._coefficients * linear * _compute_growth_slope(t)
        jacobian: Floats = weights[:, None] @ self._linear + slopes[:, None] @ self._curved
        return np.vecdot(weights, linear), jacobian[:, 0]


def fit_shared_model(
    offsets: Floats,
    differences: Floats,
    options: ResidualModelOptions,
    noise_ratios: Sequence[float] = (0.0,),
) -> SharedKernelModel:
    """Learn the metrics in two passes, and choose the curvature and the noise by their posterior density.

    `noise_ratios` are the candidates for the noise's variance, over the median prior variance of the rows.
    """
    d = offsets.shape[1]

    def select_model(a: Floats, b: Floats, factors: Sequence[float]) -> SharedKernelModel:
        variance, fits = float(np.median(np.vecdot(offsets @ a, offsets))), []
        for factor, ratio in product(factors, noise_ratios):
            model = SharedKernelModel(
                offsets, differences, (a, factor * options.curvature * b), ratio * variance
            )
            fits.append((model.cost + (np.log(factor) / options.curvature_log_std) ** 2 / 2, model))
        return min(fits, key=lambda fit: fit[0])[1]

    model = select_model(np.eye(d), np.eye(d), [1.0])
    for factors in ([1.0], options.curvature_factors):
        jacobian = model.predict(np.zeros(d))[1]
        a, b = (_compute_metric(jacobian.T @ jacobian, index, options) for index in range(2))
        model = select_model(a, b, factors)
    return model


def _compute_metric(outer_product: Floats, index: int, options: ResidualModelOptions) -> Floats:
    """Return A (`index` 0) or B (`index` 1), with a mean eigenvalue of 1."""
    shrinkage = options.diagonal_shrinkage[index]
    shrunk: Floats = (1 - shrinkage) * outer_product + shrinkage * np.diag(outer_product.diagonal())
    values, vectors = np.linalg.eigh(shrunk)
    values = (values.clip(min=0) / (values.mean() + TINY) + options.metric_floor) ** options.metric_powers[
        index
    ]
    return np.asarray((vectors * values / values.mean()) @ vectors.T)
