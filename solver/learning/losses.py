"""Losses ℓ(z, y) of a row's scores z. Scores are (rows, outputs); the target y has one entry for each row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import expit

from kernelsos.solver.arrays import Floats
from kernelsos.solver.kernels.blocks import RowWeights


@dataclass(frozen=True)
class Loss(ABC):
    outputs: int = 1
    is_classification: ClassVar[bool] = False
    is_convex: ClassVar[bool] = True
    tolerance: ClassVar[float] = 3e-5  # on the objective's suboptimality

    @abstractmethod
    def compute_value_and_gradient(self, z: Floats, y: Floats) -> tuple[Floats, Floats]:
        """Return ℓ for each row, and its gradient in `z`."""

    @abstractmethod
    def compute_curvature(self, z: Floats, y: Floats, weights: Floats) -> tuple[RowWeights, Floats]:
        """Return each row's weighted Hessian in `z`, and a non-negative scalar measure of its size."""

    @abstractmethod
    def predict(self, z: Floats) -> Floats:
        """Return probabilities of shape (rows, classes), or values of shape (rows,)."""


class Logistic(Loss):
    """log(1 + exp(∓z)) for y = 1 or 0."""

    is_classification = True

    def compute_value_and_gradient(self, z: Floats, y: Floats) -> tuple[Floats, Floats]:
        sign = 1 - 2 * y
        negative_margin = sign * z[:, 0]
        value = np.maximum(negative_margin, 0) + np.log1p(np.exp(-np.abs(negative_margin)))
        return value, (-sign * np.expm1(-value))[:, None]

    def compute_curvature(self, z: Floats, y: Floats, weights: Floats) -> tuple[RowWeights, Floats]:
        magnitude: Floats = np.abs(z[:, 0])
        clipped: Floats = np.minimum(magnitude, 40)
        odds: Floats = np.exp(-clipped)
        second_derivative = weights * odds / (1 + odds) ** 2
        return RowWeights(second_derivative[:, None]), second_derivative

    def predict(self, z: Floats) -> Floats:
        probabilities: Floats = expit(np.hstack([-z, z]))
        return probabilities


class Softmax(Loss):
    """log Σ exp z − z_y, with one output for each class."""

    is_classification = True

    def compute_value_and_gradient(self, z: Floats, y: Floats) -> tuple[Floats, Floats]:
        label_index = np.arange(len(z)), y.astype(np.intp)
        slope = self.predict(z)
        max_index = np.arange(len(z)), z.argmax(axis=1)
        value = z[max_index] - z[label_index] - np.log(slope[max_index])
        slope[label_index] -= 1
        return value, slope

    def compute_curvature(self, z: Floats, y: Floats, weights: Floats) -> tuple[RowWeights, Floats]:
        p = self.predict(z)
        trace = np.maximum(1 - np.einsum("ij,ij->i", p, p), 0)
        hessian = RowWeights(weights[:, None] * p, np.sqrt(weights)[:, None] * p, -1.0)
        return hessian, weights * trace

    def predict(self, z: Floats) -> Floats:
        odds: Floats = np.exp(np.maximum(z - z.max(axis=1, keepdims=True), -40))
        odds /= odds.sum(axis=1, keepdims=True)
        return odds


class Squared(Loss):
    """(z − y)²/2."""

    tolerance = 1e-7

    def compute_value_and_gradient(self, z: Floats, y: Floats) -> tuple[Floats, Floats]:
        residual = z[:, 0] - y
        return residual**2 / 2, residual[:, None]

    def compute_curvature(self, z: Floats, y: Floats, weights: Floats) -> tuple[RowWeights, Floats]:
        return RowWeights(weights[:, None]), weights

    def predict(self, z: Floats) -> Floats:
        return z[:, 0]


@dataclass(frozen=True)
class SumOfSquares(Loss):
    """(‖z‖² − y)²/2: the PSD model φᵀAφ with A = VVᵀ and z = Vᵀφ. The penalty ‖V‖² is the trace of A."""

    outputs: int = 4  # the rank of A
    is_convex = False

    def compute_value_and_gradient(self, z: Floats, y: Floats) -> tuple[Floats, Floats]:
        residual = self.predict(z) - y
        return residual**2 / 2, 2 * residual[:, None] * z

    def compute_curvature(self, z: Floats, y: Floats, weights: Floats) -> tuple[RowWeights, Floats]:
        value = self.predict(z)
        hessian = RowWeights((2 * weights * (value - y))[:, None], 2 * np.sqrt(weights)[:, None] * z)
        return hessian, weights * (4 * value + 2 * np.abs(value - y))

    def predict(self, z: Floats) -> Floats:
        squares: Floats = np.einsum("ij,ij->i", z, z)
        return squares


def create_classification_loss(class_count: int) -> Loss:
    return Logistic() if class_count == 2 else Softmax(class_count)
