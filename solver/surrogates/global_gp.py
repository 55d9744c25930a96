"""A stationary Gaussian process over the whole unit cube, with a length scale for each axis.

The statistical bound, the restarts and the plots use it. Its kernel is Matérn 5/2 or Gaussian, and its nugget
stands for noise and for detail finer than the samples resolve. The hyperparameters maximize the restricted
likelihood, by average-information Newton steps.
"""

from dataclasses import dataclass, replace

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Gaussian, Sobolev, compute_squared_distances
from kernelsos.solver.surrogates.gaussian_process import Posterior, condition_process

MAX_TRAINING_POINTS = 250
LENGTH_RANGE = (0.01, 10.0)  # times √d
NUGGET_RANGE = (1e-10, 10.0)
LENGTH_PRIOR_STD = 1.0  # of the log length scales about their mean
INITIAL_GUESSES = ((0.07, 1e-3), (0.25, 1e-2), (0.5, 1e-6))  # length scale over √d, and nugget


@dataclass(frozen=True)
class GlobalGP:
    kernel: Sobolev | Gaussian
    nugget: float
    u: Floats  # the training points
    posterior: Posterior
    cost: float  # the negative restricted log likelihood, up to a constant
    # Each value's noise variance over the nugget. If set, the nugget is noise, and no part of a prediction.
    noise_weights: Floats | None = None

    @property
    def lengths(self) -> Floats:
        return np.asarray(self.kernel.length, dtype=float)

    @property
    def amplitude(self) -> float:
        return float(np.sqrt(self.posterior.variance))

    def predict(self, u: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of a value at each row of `u`."""
        k = self.kernel(u, self.u)
        whitened = k @ self.posterior.inverse_cholesky.T
        return self.posterior.predict_mean(k), self.amplitude * self._get_relative_std(whitened)

    def compute_lcb(self, u: Floats, kappa: float) -> tuple[Floats, Floats]:
        """Return the lower confidence bound μ − kappa·σ at each row of `u`, and its gradient."""
        posterior, points, data = (
            self.posterior,
            self.kernel.scale_points(u),
            self.kernel.scale_points(self.u),
        )
        k, slope = self.kernel.evaluate_profile_and_slope(compute_squared_distances(points, data))
        whitened = k @ posterior.inverse_cholesky.T
        std = self._get_relative_std(whitened)
        std_weights: Floats = (kappa * self.amplitude / std)[:, None] * (
            whitened @ posterior.inverse_cholesky
        )
        terms: Floats = 2 * slope * (posterior.weights + std_weights)
        gradient = (terms.sum(axis=1, keepdims=True) * points - terms @ data) / self.lengths
        return posterior.predict_mean(k) - kappa * self.amplitude * std, gradient

    def compute_loo_errors(self) -> tuple[Floats, Floats]:
        """Return the leave-one-out errors, and the standard deviations that the model predicts for them."""
        return self.posterior.compute_loo_errors(), self.amplitude / np.sqrt(
            self.posterior.precision.diagonal()
        )

    def _get_relative_std(self, whitened: Floats) -> Floats:
        explained: Floats = np.square(whitened).sum(axis=1)
        variance: Floats = np.maximum(1 - explained, 0) + (
            self.nugget if self.noise_weights is None else NUGGET_RANGE[0]
        )
        return np.sqrt(variance)


def condition_global_gp(
    kernel: Sobolev | Gaussian, nugget: float, u: Floats, y: Floats, noise_weights: Floats | None = None
) -> GlobalGP:
    """Condition the process with these hyperparameters on the values `y` at the rows of `u`."""
    cholesky = np.linalg.cholesky(
        kernel(u, u) + nugget * np.diag(np.ones(len(y)) if noise_weights is None else noise_weights)
    )
    posterior = condition_process(cholesky, y)
    cost = ((len(y) - 1) * np.log(posterior.variance) + np.log(posterior.mean_precision)) / 2
    return GlobalGP(kernel, nugget, u, posterior, cost + np.log(cholesky.diagonal()).sum(), noise_weights)


def fit_global_gp(u: Floats, y: Floats, steps: int = 12, noise_weights: Floats | None = None) -> GlobalGP:
    """Fit both kernels with up to `steps` Newton steps, and return the likelier. `y` should be of order 1."""
    d = u.shape[1]
    guesses = [
        condition_global_gp(
            Sobolev(smoothness=2.5, length=(length * d**0.5,) * d), nugget, u, y, noise_weights
        )
        for length, nugget in INITIAL_GUESSES
    ]
    if len(y) < 3 or np.ptp(y) == 0:
        return guesses[1]
    matern = _maximize_likelihood(min(guesses, key=_compute_penalized_cost), y, steps)
    lengths = matern.lengths * min(0.6, 0.4 * d**0.5 / matern.lengths.min())
    guess = condition_global_gp(
        Gaussian(length=tuple(lengths.tolist())), max(matern.nugget, 1e-6), u, y, noise_weights
    )
    return min(matern, _maximize_likelihood(guess, y, steps), key=_compute_penalized_cost)


@dataclass(frozen=True)
class WarpedFit:
    """A Gaussian process of heights y above the best value, optionally warped to log(1 + y/knee) above 0."""

    model: GlobalGP
    heights: Floats
    knee: float | None
    cost: float  # negative log likelihood of the unwarped values, so that fits are comparable


def fit_heights(u: Floats, y: Floats, steps: int, noise_weights: Floats | None = None) -> WarpedFit:
    """Return the likelier of the unwarped and warped fits. Warping keeps large values from dominating."""
    model, knee = fit_global_gp(u, y, steps, noise_weights), float(np.median(y))
    unwarped = WarpedFit(model, y, None, model.cost)
    if knee <= max(1e-300, -1e-6 * y.min()):
        return unwarped
    logs = np.log1p(np.maximum(y, 0) / knee)
    heights = logs + np.minimum(y, 0) / knee
    model = fit_global_gp(u, heights, steps, noise_weights)
    warped = WarpedFit(model, heights, knee, model.cost + (len(y) - 1) * np.log(knee) + logs.sum())
    return warped if warped.cost < unwarped.cost else unwarped


def _compute_penalized_cost(model: GlobalGP) -> float:
    logs = np.log(model.lengths)
    return float(model.cost + np.square(logs - logs.mean()).sum() / (2 * LENGTH_PRIOR_STD**2))


def _differentiate_cost(model: GlobalGP) -> tuple[Floats, Floats]:
    """Return the gradient and the average-information Hessian, in the log lengths and the log nugget."""
    x, weights, precision = (
        model.kernel.scale_points(model.u),
        model.posterior.weights,
        model.posterior.precision,
    )
    n, d = x.shape
    slope = -2 * model.kernel.evaluate_profile_and_slope(compute_squared_distances(x, x))[1]
    # The derivative K′ of K in the k-th log length is slope ∘ (x_ik − x_jk)².
    weighted = precision * slope
    traces: Floats = 2 * (weighted.sum(axis=1) @ x**2 - (x * (weighted @ x)).sum(axis=0))
    terms: Floats = slope * weights
    products: Floats = (
        x**2 * terms.sum(axis=1, keepdims=True) - 2 * x * (terms @ x) + terms @ x**2
    )  # K′·weights
    nuggets: Floats = model.nugget * (np.ones(n) if model.noise_weights is None else model.noise_weights)
    products = np.column_stack([products, nuggets * weights]) / model.amplitude
    quadratic_forms: Floats = weights @ products / model.amplitude
    gradient: Floats = (np.append(traces, nuggets @ precision.diagonal()) - quadratic_forms) / 2
    correction: Floats = np.outer(quadratic_forms, quadratic_forms) / (n - 1)
    hessian: Floats = (products.T @ precision @ products - correction) / 2
    prior = (np.eye(d) - 1 / d) / LENGTH_PRIOR_STD**2
    gradient[:d] += prior @ np.log(model.lengths)
    hessian[:d, :d] += prior
    return gradient, hessian


def _maximize_likelihood(model: GlobalGP, y: Floats, steps: int) -> GlobalGP:
    """Take up to `steps` damped Newton steps from the hyperparameters of `model`."""
    d = model.u.shape[1]
    low, high = (
        np.log([length * np.sqrt(d)] * d + [nugget])
        for length, nugget in zip(LENGTH_RANGE, NUGGET_RANGE, strict=True)
    )
    max_steps = np.array([0.8] * d + [4.0])
    for _ in range(steps):
        current = np.log([*model.lengths, model.nugget])
        gradient, hessian = _differentiate_cost(model)
        at_limit = ((current <= low + 1e-9) & (gradient > 0)) | ((current >= high - 1e-9) & (gradient < 0))
        damping: Floats = abs(gradient) / max_steps + 1e-3 + 1e9 * at_limit
        step: Floats = -np.linalg.solve(hessian + np.diag(damping), gradient)
        step /= max(1, abs(step / max_steps).max())
        if -gradient @ step < 0.05:
            break
        for fraction in (1, 0.3):
            logs: Floats = np.clip(current + fraction * step, low, high)
            *lengths, nugget = np.exp(logs).tolist()
            trial = condition_global_gp(
                replace(model.kernel, length=tuple(lengths)), nugget, model.u, y, model.noise_weights
            )
            if _compute_penalized_cost(trial) < _compute_penalized_cost(model):
                model = trial
                break
        else:
            break
    return model
