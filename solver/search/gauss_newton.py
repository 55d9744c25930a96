"""The least-squares subproblem: minimize a model's sum of squares in a box, by Gauss–Newton steps."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from kernelsos.solver.arrays import Bools, Floats

DAMPING = 1e-14  # relative to the Hessian's trace
BACKTRACKING_FACTORS = 0.5 ** np.arange(6)


class ResidualModel(Protocol):
    def predict(self, offset: Floats) -> tuple[Floats, Floats]:
        """Return the residuals at `offset` less the center's, and their Jacobian."""


@dataclass(frozen=True)
class SumOfSquares:
    """The model's sum of squares, less the center's. It follows the protocol `Acquisition`."""

    model: ResidualModel
    center_residuals: Floats
    is_exploitation: bool = True

    def predict_residuals(self, offset: Floats) -> tuple[Floats, Floats]:
        change, jacobian = self.model.predict(offset)
        return self.center_residuals + change, jacobian

    def evaluate_with_gradient(self, offset: Floats) -> tuple[float, Floats]:
        change, jacobian = self.model.predict(offset)
        residuals = self.center_residuals + change
        return float(change @ (residuals + self.center_residuals)), 2 * residuals @ jacobian

    def __call__(self, offsets: Floats) -> Floats:
        return np.array([self.evaluate_with_gradient(offset)[0] for offset in offsets])

    @property
    def scale(self) -> float:
        return float(self.center_residuals @ self.center_residuals)


def minimize_squares(
    objective: SumOfSquares, start: Floats, lower: Floats, upper: Floats, max_iterations: int
) -> Floats:
    """Return a local minimizer between `lower` and `upper`, found from the offset `start`."""
    offset, (residuals, jacobian) = start, objective.predict_residuals(start)
    initial_value = value = float(residuals @ residuals)
    for _ in range(max_iterations):
        hessian, gradient = jacobian.T @ jacobian, residuals @ jacobian
        hessian += (DAMPING * hessian.trace() + 1e-300) * np.eye(len(start))
        step = solve_box_qp(hessian, gradient, lower - offset, upper - offset)
        if -gradient @ step <= 1e-3 * min(initial_value - value, value) + 1e-15 * value:
            break
        for factor in BACKTRACKING_FACTORS:
            residuals, jacobian = objective.predict_residuals(offset + factor * step)
            if residuals @ residuals < value:
                offset, value = offset + factor * step, float(residuals @ residuals)
                break
        else:
            break
    return offset


def solve_box_qp(hessian: Floats, gradient: Floats, lower: Floats, upper: Floats) -> Floats:
    """Minimize xᵀHx/2 + gᵀx on a box that contains 0, by a primal active-set method. H is positive definite.

    It is several times faster than `scipy.optimize.lsq_linear` at this size, and allows `lower` = `upper`.
    """
    x = np.zeros(len(gradient))
    is_active: Bools = ((lower >= 0) & (gradient >= 0)) | ((upper <= 0) & (gradient <= 0))
    for _ in range(4 * len(x)):
        free, step = ~is_active, np.zeros(len(x))
        step[free] = -np.linalg.solve(hessian[free][:, free], (gradient + hessian @ x)[free])
        slacks: Floats = np.where(step > 0, upper, lower) - x
        is_blocked: Bools = abs(step) > abs(slacks)
        if is_blocked.any():
            fractions: Floats = np.divide(slacks, step, out=np.ones(len(x)), where=is_blocked)
            x, is_active[fractions.argmin()] = x + fractions.min() * step, True
            continue
        x += step
        signs: Floats = np.where(x - lower < upper - x, -1.0, 1.0)
        violations: Floats = (gradient + hessian @ x) * signs * (is_active & (lower < upper))
        if violations.max() <= 0:
            break
        is_active[violations.argmax()] = False
    return x.clip(lower, upper)
