"""Termination of a least-squares local search.

Gauss–Newton converges slowly where the residuals stay large, as they do in a wrong basin. Such a search is
suspended early, and resumes only if no restart has found a better basin.
"""

from typing import Literal

import numpy as np

from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.fit_quality import get_typical_value, is_good_fit, is_poor_fit
from kernelsos.solver.search.residual_step import StepPlan
from kernelsos.solver.search.state import LocalSearchState, SearchState

type Termination = Literal["finished", "suspended"]


def check_termination(
    dataset: SearchDataset, state: SearchState, local: LocalSearchState, plan: StepPlan
) -> Termination | None:
    """Return how the local search ends, or None if it continues."""
    options, common, d = dataset.options.least_squares, dataset.options.termination, dataset.dim
    if state.noisy:
        return (
            "suspended" if min(local.step_count, dataset.remaining_budget) > common.noisy_steps * d else None
        )
    value = float(dataset.y[local.center])
    lower_minima = [row for row in state.minima if dataset.merit[row] < value]
    is_model_tested = local.last_exploitation_row >= 0 and plan.is_interior
    potential = plan.predicted_gain + plan.hidden_gain if is_model_tested else np.inf
    if (
        potential < options.tolerance * value
        or value <= options.zero_value * get_typical_value(dataset)
        or local.radius < options.min_radius
        or local.stagnant_step_count > common.max_stagnant_steps[0] * d + common.max_stagnant_steps[1]
        or dataset.is_adjacent(local.center, lower_minima).any()
    ):
        return "finished"
    is_refining = state.least_squares and state.least_squares.is_refining
    if not lower_minima and (is_refining or dataset.remaining_budget <= options.refinement_budget * d):
        return None

    def measure_progress(window: int) -> float:
        if local.step_count < d + window:
            return np.inf
        return float(dataset.y[local.center_history[-window - 1 :][0]]) - value

    recent, is_poor = measure_progress(options.short_window), is_poor_fit(dataset, local.center)
    long_window = options.progress_window[0] * d + options.progress_window[1]
    if not state.minima:
        is_slow = measure_progress(long_window) + plan.predicted_gain < options.first_min_progress * value
        is_located = is_poor and potential < options.first_tolerance * value
        return "suspended" if is_located or (is_slow and not is_good_fit(dataset)) else None
    deficit = value - dataset.merit[lower_minima].min(initial=np.inf)
    is_slow = measure_progress(long_window) < options.min_progress * value
    is_suspended = (
        options.dominance_factor * recent < deficit
        or (
            is_poor
            and (recent < options.min_progress * value or potential < options.coarse_tolerance * value)
        )
        or (is_slow and (lower_minima or not is_good_fit(dataset)))
    )
    return "suspended" if is_suspended else None
