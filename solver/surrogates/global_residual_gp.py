"""A Gaussian process of the residual vector over the whole box.

It is matrix-normal: the residuals at u have the mean μ(u) and the covariance σ²(u)·Σ, where one kernel gives
σ and the samples give Σ. It models differences from the first sample, so it needs no prior mean. In the
eigenbasis of Σ, the least ‖r‖² within κ standard deviations of μ is, by the S-lemma, the greatest value over
τ > 0 of

    Σ_j μ_j²·τ/(τ + λ_j) − κ²σ²τ

Every τ gives a valid lower bound, so a fixed grid of them is used. The constants are part of the
certificate's format.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from kernelsos.solver.arrays import Floats
from kernelsos.solver.surrogates.gaussian_process import factorize_with_jitter

LOG_LENGTH_RANGE = (-4.0, 3.0)
LOG_LENGTH_STD = 1.5  # of the prior, whose median length is 1
LOG_NUGGET_RANGE = (-23.0, 0.0)
NUGGET_SCALE = 5.0  # the last hyperparameter is the log nugget over this, which conditions the fit
MULTIPLIERS = 10.0 ** np.arange(-14, 4.1, 0.25)  # the grid of τ, over the largest eigenvalue of Σ
RIDGES = 10.0 ** np.arange(-12, 1.1, 0.25)  # candidates for the variance in unseen directions, likewise
MAX_LEVERAGE = 0.65  # of any sample's leave-one-out error, on Σ with its ridge


def evaluate_matern(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return the Matérn 7/2 kernel of scaled points, and −2 times its derivative in the squared distance."""
    s: Floats = np.sqrt(7) * cdist(first, second)
    decay: Floats = np.exp(-s)
    return (1 + s * (1 + s * (2 / 5 + s / 15))) * decay, 7 / 15 * (3 + s * (3 + s)) * decay


def _invert_root(gram: Floats, nugget: float) -> Floats:
    """Return W, with one column for each sample, such that WᵀW is the precision of their differences."""
    differences: Floats = gram[1:, 1:] - gram[1:, :1] - gram[:1, 1:] + 1 + nugget
    cholesky = factorize_with_jitter(differences, np.full(len(differences), nugget))
    inverse: Floats = lapack.dtrtri(cholesky, lower=1)[0]
    return np.hstack([-inverse.sum(axis=1, keepdims=True), inverse])


def fit_hyperparameters(u: Floats, residuals: Floats, start: Floats | None, iteration_count: int) -> Floats:
    """Maximize the posterior density, given the leading principal components of `residuals`.

    Returns:
        The log length of each axis, and then the log nugget over `NUGGET_SCALE`.
    """
    n, d = u.shape
    left, singular_values, _ = np.linalg.svd(residuals - residuals[0], full_matrices=False)
    targets: Floats = (left * singular_values / (singular_values[0] or 1))[:, : max(min(2 * d, n // 3), 1)]
    weight, ridge = (n - 1) / targets.shape[1], 1e-10 * np.eye(targets.shape[1])

    def compute_cost(hyperparameters: Floats) -> tuple[float, Floats]:
        log_lengths, nugget = hyperparameters[:-1], float(np.exp(NUGGET_SCALE * hyperparameters[-1]))
        scaled: Floats = u / np.exp(log_lengths)
        gram, slopes = evaluate_matern(scaled, scaled)
        root = _invert_root(gram, nugget)
        whitened: Floats = root @ targets
        scatter: Floats = whitened.T @ whitened + ridge
        weights: Floats = whitened.T @ root
        sensitivity: Floats = root.T @ root - weight * weights.T @ np.linalg.solve(scatter, weights)
        slopes *= sensitivity
        gradient: Floats = slopes.sum(axis=0) @ scaled**2 - np.vecdot(scaled.T, scaled.T @ slopes)
        gradient = 2 * (gradient + log_lengths / LOG_LENGTH_STD**2)
        cost = weight * np.linalg.slogdet(scatter)[1] - 2 * np.log(root.diagonal(1)).sum()
        cost += log_lengths @ log_lengths / LOG_LENGTH_STD**2
        return float(cost) / n, np.append(gradient, NUGGET_SCALE * nugget * sensitivity.trace()) / n

    solution = minimize(
        compute_cost,
        np.append(np.zeros(d), -2.0) if start is None else start,
        jac=True,
        method="L-BFGS-B",
        bounds=[LOG_LENGTH_RANGE] * d + [np.divide(LOG_NUGGET_RANGE, NUGGET_SCALE)],
        options={"maxiter": iteration_count, "maxfun": 2 * iteration_count, "gtol": 1e-2},
    )
    return np.asarray(solution.x)


class GlobalResidualGP:
    """The process conditioned on `residuals` at the rows of `u`. Vectors are in the eigenbasis of Σ."""

    def __init__(
        self, u: Floats, residuals: Floats, hyperparameters: Floats, max_leverage: float = MAX_LEVERAGE
    ) -> None:
        self.u, self.lengths = u, np.exp(hyperparameters[:-1])
        self.nugget = float(np.exp(NUGGET_SCALE * hyperparameters[-1]))
        self._scaled: Floats = u / self.lengths
        gram = evaluate_matern(self._scaled, self._scaled)[0]
        self._root = _invert_root(gram, self.nugget)
        self._anchor_features: Floats = self._root @ gram[0] + self.nugget * self._root[:, 0]
        whitened: Floats = self._root[:, 1:] @ (residuals[1:] - residuals[0])
        left, singular_values, right = np.linalg.svd(whitened, full_matrices=False)
        inside: Floats = right @ residuals[0]
        self._anchor: Floats = np.append(inside, np.linalg.norm(residuals[0] - inside @ right))
        self._whitened: Floats = np.pad(left * singular_values, ((0, 0), (0, 1)))
        largest = float(singular_values[0] ** 2) or 1.0
        self.ridge = self._select_ridge(left, singular_values**2 / largest, max_leverage)
        variances: Floats = (np.append(singular_values**2, 0) + self.ridge * largest) / (len(u) - 1)
        self._multipliers: Floats = MULTIPLIERS * variances[0]
        self._shrinkage: Floats = self._multipliers / (self._multipliers + variances[:, None])

    def _select_ridge(self, left: Floats, scatter: Floats, max_leverage: float) -> float:
        """Return the least ridge on `scatter` with which the other rows explain each leave-one-out error."""
        directions: Floats = self._root / np.linalg.norm(self._root, axis=0)
        leverages: Floats = np.square(directions.T @ left) @ (scatter[:, None] / (scatter[:, None] + RIDGES))
        return float(RIDGES[(leverages.max(axis=0) <= max_leverage).argmax()])

    def _condition_on_kernel(self, kernel: Floats) -> tuple[Floats, Floats, Floats]:
        features: Floats = kernel @ self._root.T - self._anchor_features
        variances: Floats = 2 - 2 * kernel[:, 0] + self.nugget - np.vecdot(features, features)
        return self._anchor + features @ self._whitened, variances.clip(min=0) + self.nugget, features

    def compute_scores(self, u: Floats, level: float) -> Floats:
        """Return the squared distance, in standard deviations, from each μ(u) to the ball ‖r‖² ≤ `level`."""
        means, variances, _ = self._condition_on_kernel(evaluate_matern(u / self.lengths, self._scaled)[0])
        excess: Floats = (means**2 @ self._shrinkage - level) / self._multipliers
        return np.asarray(excess.max(axis=1) / variances)

    def compute_envelope(self, u: Floats, sigmas: float) -> tuple[Floats, Floats, Floats]:
        """Return the least ‖r‖² within `sigmas` at each of `u`, its gradient and Gauss–Newton Hessian."""
        scaled: Floats = u / self.lengths
        kernel, slopes = evaluate_matern(scaled, self._scaled)
        means, variances, features = self._condition_on_kernel(kernel)
        duals: Floats = means**2 @ self._shrinkage - sigmas**2 * np.outer(variances, self._multipliers)
        columns = duals.argmax(axis=1)
        kernel_gradients: Floats = (
            (self._scaled.T - scaled[:, :, None]) * slopes[:, None] / self.lengths[:, None]
        )
        jacobians: Floats = kernel_gradients @ self._coefficients  # (points, d, residuals)
        weighted: Floats = jacobians * self._shrinkage.T[columns, None]
        half_variance_gradients: Floats = -kernel_gradients[:, :, 0] - np.matvec(
            kernel_gradients, features @ self._root
        )
        gradients: Floats = (
            np.matvec(weighted, means)
            - sigmas**2 * self._multipliers[columns, None] * half_variance_gradients
        )
        return duals.max(axis=1), 2 * gradients, 2 * weighted @ jacobians.mT

    @cached_property
    def _coefficients(self) -> Floats:
        coefficients: Floats = self._root.T @ self._whitened
        return coefficients
