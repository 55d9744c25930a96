"""The best evaluated point and the optimality gap. The solver and the service both compute them here."""

import math

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem.definition import Problem
from kernelsos.solver.problem.history import History
from kernelsos.solver.problem.space import Space


def compute_merit(space: Space, history: History, maximize: bool = False) -> Floats:
    """Return each row's value, negated if `maximize`, or infinity if the row cannot be the answer.

    A row can be the answer if it succeeded, is known to be feasible, and lies in `space` at the target
    fidelity.
    """
    eligible = history.feasible & space.contains(history.x)
    if (index := space.fidelity_index) is not None:
        eligible &= history.x[:, index] == space.high[index]
    return np.where(eligible, history.to_minimization(maximize).values, np.inf)


def find_best_row(space: Space, history: History, maximize: bool = False) -> int | None:
    """Return the first row of least merit, or None if no row can be the answer."""
    merit = compute_merit(space, history, maximize)
    return int(merit.argmin()) if np.isfinite(merit).any() else None


def compute_gap(best_value: float, bound: float, maximize: bool = False) -> float:
    """Return the distance from `best_value` to `bound`, or 0 if the value lies beyond the bound."""
    return max(bound - best_value if maximize else best_value - bound, 0.0)


def clip_estimate(estimate: float, best_value: float, bound: float | None, maximize: bool = False) -> float:
    """Clip `estimate` to lie between `bound` and `best_value`. Where they cross, `best_value` prevails."""
    sign = -1 if maximize else 1
    return sign * min(max(sign * estimate, -math.inf if bound is None else sign * bound), sign * best_value)


def has_reached_target(problem: Problem, value: float) -> bool:
    """Return whether the problem has a `target_value`, and `value` is at least as good."""
    target = problem.target_value
    return target is not None and (value >= target if problem.maximize else value <= target)
