"""Surrogates of the objective in the user's units, for plots and parameter importances.

A steep objective is easier to fit after a log transform, but the transform can also hide a simple shape. So a
Gaussian process is fitted for several transforms, and each use selects one by its errors in the user's units.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import qmc

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History, Problem, Space
from kernelsos.solver.surrogates.global_gp import MAX_TRAINING_POINTS, fit_global_gp
from kernelsos.solver.thinning import MIN_SEPARATION, thin_points

LOG_OFFSETS = (1e-1, 1e-2, 1e-3)  # of log(1 + value / offset), for values scaled to [0, 1]
MIN_LOG_OFFSET = 1e-12
SOBOL_POINTS = 1024
# Importances are reliable if both errors, relative to the objective's standard deviation, are within these.
MAX_POSTERIOR_ERROR, MAX_LOO_ERROR = 0.1, 0.5
MIN_POINTS_PER_PARAMETER = 4


@dataclass(frozen=True)
class Importances:
    shares: Floats  # total-effect Sobol indices, scaled to sum to 1
    explained: float  # the leave-one-out R²
    is_reliable: bool


class Surrogate:
    """A Gaussian process of `values`, which lie in [0, 1], log-transformed unless `log_offset` is None."""

    def __init__(self, u: Floats, values: Floats, log_offset: float | None) -> None:
        self.values, self.log_offset = values, log_offset
        targets = np.log1p(values / log_offset) if log_offset else values
        self.gp = fit_global_gp(u, targets)
        self.loo_errors = values - self._invert_transform(targets - self.gp.compute_loo_errors()[0])

    def _invert_transform(self, targets: Floats) -> Floats:
        return self.log_offset * np.expm1(targets.clip(max=100)) if self.log_offset else targets

    def predict(self, u: Floats, sigmas: float = 0) -> Floats:
        """Return the prediction `sigmas` standard deviations of an observation above the mean."""
        mean, std = self.gp.predict(u)
        return self._invert_transform(mean + sigmas * std)

    def compute_loo_error(self) -> float:
        """Return the RMS leave-one-out error, relative to the values' standard deviation."""
        return _compute_relative_rms(self.loo_errors, self.values)

    def compute_posterior_error(self, u: Floats) -> float:
        """Return the RMS posterior standard deviation at `u`, without noise, relative to the mean's."""
        mean, std = self.gp.predict(u)
        latent_variance: Floats = std**2 - self.gp.nugget * self.gp.amplitude**2
        latent_std: Floats = np.sqrt(latent_variance.clip(min=0))
        widths = self._invert_transform(mean + latent_std) - self._invert_transform(mean - latent_std)
        return _compute_relative_rms(widths / 2, self._invert_transform(mean))


def _compute_relative_rms(errors: Floats, values: Floats) -> float:
    variance = float(values.var())
    return (float(np.mean(errors**2)) / variance) ** 0.5 if variance > 0 else np.inf


class ObjectiveModel:
    """The surrogates of a `history` of successful evaluations."""

    def __init__(self, problem: Problem, history: History) -> None:
        self.space, self.sign = problem.space, -1 if problem.maximize else 1
        u, values = self.space.to_unit(history.x), self.sign * history.values
        self.half_minimum = values.min() / 2  # halved, so that the range cannot overflow
        self.half_range = values.max() / 2 - self.half_minimum or 1.0
        values = (values / 2 - self.half_minimum) / self.half_range
        rows = thin_points(u, values, MIN_SEPARATION * u.shape[1] ** 0.5, MAX_TRAINING_POINTS)
        median = max(float(np.median(values[rows])), MIN_LOG_OFFSET)
        offsets = [None, *LOG_OFFSETS[:-1], min(LOG_OFFSETS[-1], median)]
        self.surrogates = [Surrogate(u[rows], values[rows], offset) for offset in offsets]
        # The median error selects the surrogate for plots, so that outliers do not distort the low values.
        self.plotted = min(self.surrogates, key=lambda each: float(np.median(abs(each.loo_errors))))

    def _encode_points(self, x: Floats) -> Floats:
        return self.space.to_unit(self.space.fill_inactive(x))

    def predict(self, x: Floats, sigmas: float = 0) -> Floats:
        """Return the value at each row of `x`, plus `sigmas` standard deviations."""
        scaled = self.plotted.predict(self._encode_points(x), self.sign * sigmas)
        with np.errstate(over="ignore"):
            values: Floats = np.nan_to_num(self.sign * 2 * (self.half_minimum + self.half_range * scaled))
        return values

    def compute_importances(self, indices: list[int]) -> Importances:
        """Return the importances of the parameters `indices` over the box, by Jansen's estimator."""
        box = Space(tuple(replace(parameter, active_if=()) for parameter in self.space.parameters))
        sample: Floats = qmc.Sobol(2 * box.dim, rng=0).random(SOBOL_POINTS)
        first, second = box.from_unit(sample[:, : box.dim]), box.from_unit(sample[:, box.dim :])
        u = self._encode_points(first)
        errors = {
            each: (each.compute_posterior_error(u), each.compute_loo_error()) for each in self.surrogates
        }
        surrogate = min(errors, key=lambda each: sum(errors[each]))
        base, effects = surrogate.predict(u), np.zeros(len(indices))
        for position, index in enumerate(indices):
            resampled = first.copy()
            resampled[:, index] = second[:, index]
            differences = surrogate.predict(self._encode_points(resampled)) - base
            effects[position] = differences @ differences
        posterior_error, loo_error = errors[surrogate]
        is_reliable = (
            posterior_error <= MAX_POSTERIOR_ERROR
            and loo_error <= MAX_LOO_ERROR
            and len(surrogate.values) >= MIN_POINTS_PER_PARAMETER * len(indices)
        )
        return Importances(effects / (effects.sum() or 1), max(0, 1 - loo_error**2), is_reliable)
