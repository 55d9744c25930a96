"""A Gaussian process around the trust region's center, under a learned Mahalanobis metric.

With v the offset from the center, mapped by the metric and scaled so that the data lie near ‖v‖ = 1:

    k(v, v′) = ⟨v, v′⟩² + w₀·‖v‖²‖v′‖² + w₁·⟨v, v′⟩ + w₂·s(v)·s(v′)·Matérn(‖v − v′‖/length)

The polynomial terms carry a quadratic trend, expected to be isotropic in the metric. The Matérn term is the
remainder, whose amplitude s(v) = ((c + ‖v‖²)/(c + 1))^growth rises with distance, as a Taylor remainder does.
The values are warped by a Box–Cox transform.
"""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Protocol, Self

import numpy as np
from pydantic import GetPydanticSchema, PlainSerializer, PlainValidator

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels import Sobolev
from kernelsos.solver.surrogates.gaussian_process import (
    MIN_VARIANCE,
    Posterior,
    condition_process,
    factorize_with_jitter,
)
from kernelsos.solver.surrogates.options import KernelParameters, LocalGPOptions

MAX_LOG_HEIGHT = 70  # an unwarped prediction is capped at about 1e30 of the good values
MIN_RELATIVE_VARIANCE = 1e-14  # the posterior variance over the prior's, below which it is rounding error

type JsonMatrix = Annotated[
    Floats,
    GetPydanticSchema(lambda _, handler: handler(list[list[float]])),
    PlainValidator(np.array),
    PlainSerializer(np.ndarray.tolist),
]


@dataclass(frozen=True)
class Hyperparameters:
    metric: JsonMatrix  # (d, d), with orthogonal columns and determinant ±1
    kernel: KernelParameters = KernelParameters()  # noqa: RUF009 (it is immutable)


@dataclass(frozen=True)
class TrainingData:
    offsets: Floats  # (n, d): from the center, in the unit cube
    values: Floats
    noise_weights: Floats | None = None  # each value's noise variance, up to one common factor
    warped: bool = True
    noise_std_range: tuple[float, float] = (0.0, np.inf)  # of that factor's square root, in the values' units
    replicate_degrees: int = 0  # of freedom, that averaging replicates removed
    replicate_scatter: float = 0.0  # their weighted sum of squared deviations from their means
    scale_rank: int | None = None  # of the value whose height is `value_scale`; by default d

    @cached_property
    def value_scale(self) -> float:
        """How far a good value lies above the best: that of rank `scale_rank`, or at most the median."""
        heights = np.sort(self.values) - self.values.min()
        heights = heights[heights > 0]
        return (
            float(heights[min(self.scale_rank or self.offsets.shape[1], len(heights) // 2)])
            if len(heights)
            else 1.0
        )

    @cached_property
    def heights(self) -> Floats:
        """The values above the best, in units of `value_scale`."""
        heights: Floats = np.minimum(self.values - self.values.min(), 1e30 * self.value_scale)
        return heights / self.value_scale


class KernelTerms(NamedTuple):
    """Matrices between some points, in rows, and the training points, in columns."""

    kernel: Floats
    inner_products: Floats
    squared_distances: Floats
    remainder: Floats  # the Matérn term
    remainder_slopes: Floats  # its derivative in the squared distance


class LocalSurrogate(Protocol):
    """What a step needs from a model of the objective. `LocalGP` documents each member."""

    @property
    def hyperparameters(self) -> Hyperparameters: ...
    @property
    def data(self) -> TrainingData: ...
    @property
    def targets(self) -> Floats: ...
    @property
    def noise_std(self) -> float: ...
    @property
    def relative_loo_error(self) -> float: ...
    def condition_on_pending(self, offsets: Floats) -> Self: ...
    def predict(self, offsets: Floats) -> tuple[Floats, Floats]: ...
    def predict_with_gradient(self, offset: Floats, std_weight: float = 0) -> tuple[float, Floats]: ...


class LocalGP:
    """Its methods take offsets from the center, and predict *targets*: the warped values."""

    def __init__(self, hyperparameters: Hyperparameters, data: TrainingData, options: LocalGPOptions) -> None:
        self.hyperparameters, self.data, self.options = hyperparameters, data, options
        parameters, v = hyperparameters.kernel, data.offsets @ hyperparameters.metric
        self.matern = Sobolev(smoothness=options.smoothness)
        self.growth = options.growth_exponent / np.sqrt(max(v.shape[1], 2))
        n, squares = len(v), np.sort(np.square(v).sum(axis=1))
        typical = squares[n // 4 : n - n // 4] if data.noise_weights is None else squares
        data_radius = np.sqrt(typical.mean()) or np.sqrt(squares[-1]) or 1.0
        self.mapping = hyperparameters.metric / data_radius
        self.linear_weight, self.remainder_weight, self.length = np.exp(parameters[:3])
        self.warp_power = parameters.warp_power if abs(parameters.warp_power) > 1e-3 else 1e-3
        self.log_heights: Floats = np.log1p(data.heights / np.exp(parameters.log_warp_offset))
        self.targets: Floats = np.expm1(self.warp_power * self.log_heights) / self.warp_power
        weights = np.zeros(n) if data.noise_weights is None else data.noise_weights
        self.nuggets: Floats = np.exp(parameters.log_nugget) * weights
        self.posterior = self._condition_on(v / data_radius, self.targets, self.nuggets)
        self.variance = self.posterior.variance
        if degrees := data.replicate_degrees:  # the likelihood of the replicates before averaging
            self.whitened_scatter = (
                data.replicate_scatter / self.target_scale / self.target_scale / np.exp(parameters.log_nugget)
            )
            self.variance = max(
                (self.variance * (n - 1) + self.whitened_scatter) / (n - 1 + degrees), MIN_VARIANCE
            )

    def _condition_on(self, v: Floats, targets: Floats, nuggets: Floats) -> Posterior:
        self._set_points(v)
        return condition_process(factorize_with_jitter(self.terms.kernel, nuggets), targets)

    def _set_points(self, v: Floats) -> None:
        self.v: Floats = v
        self.squared_norms: Floats = np.square(v).sum(axis=1)
        self.amplitudes = self._compute_amplitudes(self.squared_norms)
        self.terms = self._compute_terms(v, self.squared_norms)

    def _compute_amplitudes(self, squared_norms: Floats) -> Floats:
        core = self.options.core_squared_radius
        return np.asarray(
            np.sqrt(self.remainder_weight) * ((core + squared_norms) / (core + 1)) ** self.growth
        )

    def _compute_terms(self, v: Floats, squared_norms: Floats) -> KernelTerms:
        products: Floats = v @ self.v.T
        distances: Floats = np.maximum(squared_norms[:, None] + self.squared_norms - 2 * products, 0)
        profile, slope = self.matern.evaluate_profile_and_slope(distances / self.length**2)
        amplitudes: Floats = self._compute_amplitudes(squared_norms)[:, None] * self.amplitudes
        remainder = profile * amplitudes
        kernel: Floats = products * (self.linear_weight + products) + remainder
        kernel += self.options.isotropic_weight * np.outer(squared_norms, self.squared_norms)
        return KernelTerms(kernel, products, distances, remainder, slope * amplitudes / self.length**2)

    def _compute_prior_variance(self, squared_norms: Floats) -> Floats:
        trend = squared_norms * (self.linear_weight + (1 + self.options.isotropic_weight) * squared_norms)
        return np.asarray(trend + self._compute_amplitudes(squared_norms) ** 2)

    def condition_on_pending(self, offsets: Floats) -> Self:
        """Return a model with the same mean, and no uncertainty at `offsets` (the kriging believer)."""
        if not len(offsets):
            return self
        model = copy(self)
        model.posterior = model._condition_on(
            np.concatenate([self.v, offsets @ self.mapping]),
            np.concatenate([self.targets, self.predict(offsets)[0]]),
            np.concatenate([self.nuggets, np.full(len(offsets), self.nuggets.min())]),
        )
        return model

    def predict(self, offsets: Floats) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of the noise-free target at each row of `offsets`."""
        posterior, v = self.posterior, offsets @ self.mapping
        squared_norms: Floats = np.square(v).sum(axis=1)
        k, prior = self._compute_terms(v, squared_norms).kernel, self._compute_prior_variance(squared_norms)
        whitened: Floats = k @ posterior.inverse_cholesky.T
        mean_variance: Floats = (1 - whitened @ posterior.whitened_ones) ** 2 / posterior.mean_precision
        variance: Floats = prior - np.square(whitened).sum(axis=1) + mean_variance
        variance = np.maximum(variance, MIN_RELATIVE_VARIANCE * prior)
        return posterior.predict_mean(k), np.sqrt(self.variance * variance)

    def predict_covariance(self, offsets: Floats) -> Floats:
        """Return the posterior covariance of the noise-free targets at the rows of `offsets`."""
        posterior, v, prior = self.posterior, offsets @ self.mapping, copy(self)
        prior._set_points(v)
        whitened: Floats = self._compute_terms(v, prior.squared_norms).kernel @ posterior.inverse_cholesky.T
        mean_weights: Floats = 1 - whitened @ posterior.whitened_ones
        mean_covariance: Floats = np.outer(mean_weights, mean_weights) / posterior.mean_precision
        correlation: Floats = prior.terms.kernel - whitened @ whitened.T + mean_covariance
        return self.variance * correlation

    def predict_with_gradient(self, offset: Floats, std_weight: float = 0) -> tuple[float, Floats]:
        """Return μ + std_weight·σ at one `offset`, and its gradient."""
        posterior, isotropic, v = self.posterior, self.options.isotropic_weight, offset @ self.mapping
        square, products = v @ v, self.v @ v
        amplitude = self._compute_amplitudes(square)
        amplitude_slope = 2 * self.growth / (self.options.core_squared_radius + square)
        distances: Floats = np.maximum(square + self.squared_norms - 2 * products, 0)
        profile, slope = self.matern.evaluate_profile_and_slope(distances / self.length**2)
        remainder = profile * self.amplitudes * amplitude
        slope = slope * self.amplitudes * (2 * amplitude / self.length**2)
        k = products * (self.linear_weight + products) + remainder + isotropic * square * self.squared_norms
        value, weights, prior_slope = posterior.mean + k @ posterior.weights, posterior.weights, 0.0
        if std_weight:
            whitened = posterior.inverse_cholesky @ k
            mean_weight = (1 - whitened @ posterior.whitened_ones) / posterior.mean_precision
            prior = square * (self.linear_weight + (1 + isotropic) * square) + amplitude**2
            variance = prior - whitened @ whitened + mean_weight**2 * posterior.mean_precision
            std = np.sqrt(self.variance * max(variance, MIN_RELATIVE_VARIANCE * prior))
            value += std_weight * std
            if variance > MIN_RELATIVE_VARIANCE * prior:
                rate = -std_weight * self.variance / std
                kriging_weights = (
                    whitened + mean_weight * posterior.whitened_ones
                ) @ posterior.inverse_cholesky
                weights = weights + rate * kriging_weights
                trend_slope = self.linear_weight + 2 * (1 + isotropic) * square
                prior_slope = -rate * (trend_slope + amplitude_slope * amplitude**2)
        # The gradient of k_i is a multiple of v_i plus a multiple of v.
        gradient = ((self.linear_weight + 2 * products - slope) * weights) @ self.v
        radial_slopes = slope + amplitude_slope * remainder + 2 * isotropic * self.squared_norms
        gradient += (radial_slopes @ weights + prior_slope) * v
        return value, self.mapping @ gradient

    def to_values(self, targets: Floats) -> Floats:
        """Invert the warp. Below the best value it continues linearly."""
        if self.warp_power != 1:
            bases: Floats = (1 + self.warp_power * targets.clip(min=0)).clip(1e-6, None)
            logs: Floats = (np.log(bases) / self.warp_power).clip(max=MAX_LOG_HEIGHT)
            targets = np.expm1(logs) + targets.clip(max=0)
        return np.asarray(self.data.values.min() + self.target_scale * targets)

    def to_target(self, value: float) -> float:
        """Apply the warp: the inverse of `to_values`."""
        height = (value - float(self.data.values.min())) / self.target_scale
        return ((1 + height) ** self.warp_power - 1) / self.warp_power if height > 0 else height

    def get_value_slope(self, target: float) -> float:
        """Return the derivative of `to_values` at `target`."""
        height = (self.to_values(np.array(max(target, 0))) - self.data.values.min()) / self.target_scale
        return float(self.target_scale * (1 + height) ** (1 - self.warp_power))

    @property
    def target_scale(self) -> float:
        """The change in value for a unit change in target, near the best value."""
        return float(self.data.value_scale * np.exp(self.hyperparameters.kernel.log_warp_offset))

    @property
    def noise_std(self) -> float:
        """The standard deviation of the noise in a target of noise weight 1."""
        is_noisy = self.data.noise_weights is not None
        return float(np.sqrt(self.variance * np.exp(self.hyperparameters.kernel.log_nugget) * is_noisy))

    @cached_property
    def relative_loo_error(self) -> float:
        """Near the center, the median leave-one-out error over the targets' median deviation, up to 1."""
        nearest = self.squared_norms.argsort()[: 4 * self.v.shape[1] + 2]
        errors, targets = abs(self.posterior.compute_loo_errors(nearest)), np.sort(self.targets[nearest])
        middle = len(nearest) // 2
        deviation = float(np.sort(abs(targets - targets[middle]))[middle])
        return min(float(np.sort(errors)[middle]), deviation) / deviation if deviation else 1.0
