"""Termination of a local search.

The criteria are those of CMA-ES with restarts (Hansen, "The CMA Evolution Strategy: A Tutorial", appendix
B.3): tolerances on the step and on recent values, and stagnation. Multistart adds two: the search has reached
a known minimum, or cannot overtake one.
"""

import math
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum, auto

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.search.dataset import SearchDataset
from kernelsos.solver.search.options.multistart import TerminationOptions
from kernelsos.solver.search.state import LocalSearchState, SearchState

PRINTED_DIGITS = range(5, 10)  # values with this many significant digits were rounded by their program


class TerminationReason(StrEnum):
    SMALL_RADIUS = auto()
    STAGNATION = auto()
    KNOWN_MINIMUM = auto()
    CONVERGED = auto()
    OUTPUT_PRECISION = auto()
    SMALL_GAIN = auto()
    DOMINATED = auto()
    STEP_LIMIT = auto()  # under noise
    SLOW_CONVERGENCE = auto()  # it may be resumed


@dataclass(frozen=True, kw_only=True)
class SearchStatistics:
    """A local search's progress. Values are in the dataset's units. The defaults meet no criterion."""

    dim: int
    remaining_budget: float
    noisy: bool = False
    step_count: int = 0
    finished_step_count: int = 0
    stagnant_step_count: int = 0
    longest_axis: float = 1.0
    is_at_known_minimum: bool = False  # next to one that is lower
    has_slow_convergence: bool = False  # an earlier local search had
    value: float = 0.0  # at the center
    typical_height: float = 1.0  # of the first points, above the center
    tolerance: float = 0.0  # the job's
    top_value_spread: float = math.inf  # of the best two or three points
    top_point_spread: float = math.inf  # their extent in the cube
    is_at_output_precision: bool = False  # the best three values differ only in their last printed digit
    potential_gain: float = math.inf  # recent progress, plus the spread of the best d + 1 values
    deficit: float = -math.inf  # the center's height above the best known minimum


def check_termination(statistics: SearchStatistics, options: TerminationOptions) -> TerminationReason | None:
    """Return why the local search should end, or None if it should continue."""
    s, d = statistics, statistics.dim
    if s.noisy:
        is_over = min(s.step_count, s.remaining_budget) > options.noisy_steps * d
        return TerminationReason.STEP_LIMIT if is_over else None
    rounding = max(options.rounding_tolerance * abs(s.value), options.absolute_tolerance * s.typical_height)
    is_close = 0 < s.top_value_spread < options.coarse_tolerance * s.typical_height
    factor = options.slow_dominance_factor if s.has_slow_convergence else options.dominance_factor
    is_behind = s.deficit > factor * s.potential_gain or (is_close and s.deficit > -rounding)
    is_slow = (
        s.step_count > options.slow_steps * d and s.potential_gain < options.slow_tolerance * s.typical_height
    )
    criteria = {
        TerminationReason.SMALL_RADIUS: s.longest_axis < options.min_radius,
        TerminationReason.STAGNATION: s.stagnant_step_count > _scale_count(options.max_stagnant_steps, d),
        TerminationReason.KNOWN_MINIMUM: s.is_at_known_minimum,
    }
    if s.finished_step_count >= options.min_steps:
        has_full_window = s.finished_step_count >= _scale_count(options.progress_window, d)
        criteria |= {
            TerminationReason.CONVERGED: s.top_value_spread <= rounding
            and s.top_point_spread < options.point_tolerance,
            TerminationReason.OUTPUT_PRECISION: s.is_at_output_precision,
            TerminationReason.SMALL_GAIN: 0
            < s.potential_gain
            < max(rounding, options.gap_fraction * s.tolerance),
            TerminationReason.DOMINATED: has_full_window and is_behind,
            TerminationReason.SLOW_CONVERGENCE: is_slow
            and s.remaining_budget > options.suspension_budget * d,
        }
    return next((reason for reason, is_met in criteria.items() if is_met), None)


def collect_statistics(
    dataset: SearchDataset, state: SearchState, local: LocalSearchState
) -> SearchStatistics:
    d, merit, options = dataset.dim, dataset.merit, dataset.options.termination
    minima = [row for row in state.minima if row not in local.center_history]
    value, own_rows = float(merit[local.center]), np.array(local.own_rows)
    top_rows = own_rows[merit[own_rows].argsort()]
    top_rows = top_rows[merit[top_rows] >= value] if value in merit[top_rows] else np.array([local.center])
    agreeing = top_rows[: 2 if local.relative_loo_error < options.accurate_loo_error else 3]
    window = _scale_count(options.progress_window, d)
    first_heights: Floats = abs(dataset.y[dataset.usable_rows[: 4 * d]] - value)
    resolution = _find_print_resolution(dataset.history.values[top_rows[:window]].tolist()) / dataset.scale
    return SearchStatistics(
        dim=d,
        remaining_budget=dataset.remaining_budget,
        noisy=state.noisy,
        step_count=local.step_count,
        finished_step_count=len(local.center_history) - 1,
        stagnant_step_count=local.stagnant_step_count,
        longest_axis=local.radius / np.linalg.norm(local.get_metric(d), axis=0).min(),
        is_at_known_minimum=bool((dataset.is_adjacent(local.center, minima) & (merit[minima] < value)).any()),
        has_slow_convergence=state.has_slow_convergence,
        value=value,
        typical_height=float(np.median(first_heights)),
        tolerance=(dataset.problem.tolerance or 0) / dataset.scale,
        top_value_spread=merit[agreeing[-1]] - value,
        top_point_spread=np.ptp(dataset.u[agreeing], axis=0).max() if len(agreeing) > 1 else math.inf,
        is_at_output_precision=len(top_rows) > 2 and merit[top_rows[2]] - value < 1.5 * resolution,
        potential_gain=merit[local.center_history[-window:][0]] + merit[top_rows[: d + 1][-1]] - 2 * value,
        deficit=value - merit[minima].min(initial=np.inf),
    )


def _scale_count(coefficients: tuple[int, int], dim: int) -> int:
    return coefficients[0] * dim + coefficients[1]


def _find_print_resolution(values: list[float]) -> float:
    """Return the unit of the last digit if the `values` have `PRINTED_DIGITS`, and otherwise 0."""
    numbers = [Decimal(repr(value)).normalize().as_tuple() for value in values if math.isfinite(value)]
    if max(len(number.digits) for number in numbers) not in PRINTED_DIGITS:
        return 0.0
    return float(10.0 ** min(int(number.exponent) for number in numbers))
