"""The functions in a trust-region subproblem: the acquisition function, and surrogates of the constraints.

All take offsets from the trust region's center, in the unit cube.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import ndtr

from kernelsos.solver.arrays import Floats
from kernelsos.solver.surrogates.local_gp import LocalGP, LocalSurrogate


class SmoothFunction(Protocol):
    """As a constraint, it is at most 0 where a step may go."""

    def __call__(self, offsets: Floats) -> Floats:
        """Return the value at each row of `offsets`."""

    def evaluate_with_gradient(self, offset: Floats) -> tuple[float, Floats]: ...


class Acquisition(SmoothFunction, Protocol):
    """A function to minimize."""

    @property
    def scale(self) -> float:
        """The size of a meaningful change in value."""

    @property
    def is_exploitation(self) -> bool:
        """Whether it is the surrogate's mean, whose minimizer must be located precisely."""


@dataclass(frozen=True)
class LowerConfidenceBound:
    """μ − kappa·σ, as in GP-UCB (Srinivas, Krause, Kakade and Seeger, 2010)."""

    model: LocalSurrogate
    kappa: float

    def __call__(self, offsets: Floats) -> Floats:
        mean, std = self.model.predict(offsets)
        return mean - self.kappa * std

    def evaluate_with_gradient(self, offset: Floats) -> tuple[float, Floats]:
        return self.model.predict_with_gradient(offset, -self.kappa)

    @property
    def scale(self) -> float:
        return 0.3 * float(self.model.targets.clip(max=1).mean())

    @property
    def is_exploitation(self) -> bool:
        return not self.kappa


@dataclass(frozen=True)
class ConstraintSurrogate:
    """The upper confidence bound μ + margin·σ of a returned constraint, in units of the model's targets."""

    model: LocalGP
    margin: float

    def __call__(self, offsets: Floats) -> Floats:
        mean, std = self.model.predict(offsets)
        return self.model.to_values(mean + self.margin * std) / self.model.target_scale

    def evaluate_with_gradient(self, offset: Floats) -> tuple[float, Floats]:
        value, gradient = self.model.predict_with_gradient(offset, self.margin)
        return value + self.model.data.values.min() / self.model.target_scale, gradient


def compute_knowledge_gradient(means: Floats, covariance: Floats, noise_variance: float) -> Floats:
    """Return how much observing each point is expected to lower the least of the `means`.

    This is the knowledge gradient for correlated beliefs (Frazier, Powell and Dayanik, 2009), approximated by
    the sum of each point's expected gain over the present best.
    """
    best = int(means.argmin())
    observation_stds: Floats = (covariance.diagonal().clip(min=0) + noise_variance) ** 0.5
    shifts: Floats = abs(covariance - covariance[:, [best]]) / observation_stds[:, None] + 1e-100
    z: Floats = (means[best] - means) / shifts
    densities: Floats = np.exp(-(z.clip(min=-40) ** 2) / 2) / (2 * np.pi) ** 0.5
    return np.asarray((shifts * (z * ndtr(z) + densities)).sum(axis=1))
