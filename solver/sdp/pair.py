"""Feasible primal-dual pairs, and their duality gap, which is the only convergence criterion.

Here and in the solvers, f has been normalized to [0, 1].
"""

from dataclasses import dataclass

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.sdp.gram import Gram, Slack

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Program:
    gram: Gram  # its largest diagonal entry is about 1
    f: Floats
    lam: float
    tol: float


@dataclass(frozen=True)
class Pair:
    c: float
    alpha: Floats
    factor: Floats
    gap: float
    rounding: float  # about how far the last digits of K move the gap

    def meets_tolerance(self, tol: float) -> bool:
        return -self.rounding - 1e-3 * tol <= self.gap <= tol - self.rounding


def create_pair(program: Program, c: float, beta: Floats, factor: Floats) -> Pair:
    """Rescale the rows of `factor` to meet the primal constraints exactly. `beta` must be feasible."""
    f, lam = program.f, program.lam
    factor = normalize_rows(factor) * np.sqrt(f - c)[:, None]
    weights = program.gram.solve(factor)
    alpha = beta / beta.sum()
    cost = lam * float(np.vdot(factor, weights))
    rounding = 2 * EPSILON * (lam * float(np.vdot(weights, weights)) + cost - c)
    return Pair(c, alpha, factor, float(alpha @ f) - c + cost, rounding)


def dot_rows(a: Floats, b: Floats) -> Floats:
    products: Floats = np.vecdot(a, b)
    return products


def normalize_rows(factor: Floats) -> Floats:
    """Scale each row of `factor` to length 1. A zero row becomes the first unit vector."""
    lengths = np.sqrt(dot_rows(factor, factor))
    unit: Floats = factor / np.maximum(lengths, 1e-150)[:, None]
    unit[lengths < 1e-150, 0] = 1
    return unit


def compute_initial_beta(program: Program, guess: Pair) -> Floats:
    """Return a positive, hence feasible, β. Without a kernel it is central, at about the gap of `guess`."""
    f = program.f
    shortfall = max(guess.gap - guess.alpha @ f, program.tol)
    beta: Floats = 1 / (f + min(shortfall / (20 * len(f) ** 0.5), f.mean() / 2))
    return beta / (program.lam * float(beta.sum()))


def estimate_rounding_error(program: Program, beta: Floats, heights: Floats) -> float:
    """Estimate how far rounding in K moves the gap, from an iterate `beta` and `heights` ≈ f − c."""
    return EPSILON * program.lam * float(beta**2 @ heights)


def is_rounding_dominated(program: Program, rounding_errors: list[float]) -> bool:
    """Return whether `rounding_errors` have plateaued at a level that makes the tolerance unreachable."""
    return len(rounding_errors) > 1 and rounding_errors[-1] > max(program.tol / 30, 0.8 * rounding_errors[-2])


def polish_factor(program: Program, slack: Slack, beta: Floats, c: float, factor: Floats) -> Pair | None:
    """Project a near-optimal `factor` on to the constraints. Return the pair if it meets `tol`.

    Rescaling its rows would add errors that K⁻¹ amplifies. Instead, with N its rows at length 1, the V of
    least gap ⟨Z, VVᵀ⟩ that has N_i·V_i = √(f_i − c) is S·Diag(y)·N, where (S∘NNᵀ)y = √(f − c).
    """
    lengths, previous = np.sqrt(program.f - c), np.inf
    for _ in range(8):
        unit = normalize_rows(factor)
        solve, factor = slack.factor_schur(unit), np.zeros_like(factor)
        for _ in range(3):  # later iterations correct for the rotation of the rows
            missing = lengths - np.sqrt(dot_rows(factor, factor))
            factor = factor + slack.multiply_inverse(solve(missing[:, None]) * unit)
        pair = create_pair(program, c, beta, factor)
        if pair.meets_tolerance(program.tol):
            return pair
        if not pair.gap < previous / 3:
            break
        previous = pair.gap
    return None
