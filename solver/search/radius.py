"""The trust radius update.

A Gaussian process step is partly exploratory, so its gain ratio says little. Instead the radius shrinks by a
fixed rate at each step, and after a success expands to cover the step, as the step size of a (1+1)-ES does
under the one-fifth success rule. Every function here is pure.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kernelsos.solver.search.options.local import RadiusOptions


@dataclass(frozen=True, kw_only=True)
class StepConditions:
    """What is known when a step is proposed."""

    dim: int
    relative_loo_error: float = 0.0
    pending_count: int = 0
    in_final_phase: bool = False
    is_restart_cheap: bool = True  # false with noise, failures or active constraints
    is_noise_dominated: bool = False
    # Set if the subproblem's solution was too near another point: by the solution's position in the region.
    rejected_at: Literal["interior", "boundary"] | None = None


@dataclass(frozen=True, kw_only=True)
class StepResult:
    """What is known when its result arrives."""

    log_radius_change: float
    comparison: Literal["better", "equal", "worse"]  # with the center; a failure is worse
    length: float  # in the metric


def plan_radius_change(conditions: StepConditions, options: RadiusOptions) -> float:
    """Return the change in the log radius that a step incurs. It is negative, except under strong noise."""
    dim, is_final = conditions.dim, conditions.in_final_phase
    if conditions.is_noise_dominated:
        return options.noisy_expansion_rate / dim
    if conditions.rejected_at:
        rate = 0.0 if conditions.rejected_at == "boundary" else options.fallback_shrink_rate
    else:
        rate = options.final_shrink_rate if is_final else options.shrink_rate
        rate = max(rate, conditions.is_restart_cheap * options.min_shrink_rate / max(dim, 2) ** 2)
        damping = options.final_error_damping if is_final else options.error_damping
        rate /= 1 + damping * conditions.relative_loo_error**2
    return -rate / (1 + conditions.pending_count / options.pending_damping) / dim


def update_radius(radius: float, result: StepResult, dim: int, options: RadiusOptions) -> float:
    """Return the radius after a step's result, at most the cube's diagonal. A plateau expands it."""
    radius *= float(np.exp(result.log_radius_change))
    if result.comparison == "better":
        radius = expand_radius(radius, result.length, options)
    elif result.comparison == "equal":
        radius *= options.expansion
    return min(radius, float(np.sqrt(dim)))


def expand_radius(radius: float, step_length: float, options: RadiusOptions) -> float:
    """Return a radius that covers a successful step of `step_length`, with a margin."""
    return max(radius, options.expansion * step_length)
