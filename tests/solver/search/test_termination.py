from dataclasses import replace

import pytest

from kernelsos.solver.search.options.multistart import TerminationOptions
from kernelsos.solver.search.termination import SearchStatistics, TerminationReason, check_termination

PROGRESSING = SearchStatistics(dim=2, remaining_budget=500, step_count=10, finished_step_count=10, value=1)
CASES = {
    TerminationReason.SMALL_RADIUS: {"longest_axis": 1e-10},
    TerminationReason.STAGNATION: {"stagnant_step_count": 19},
    TerminationReason.KNOWN_MINIMUM: {"is_at_known_minimum": True},
    TerminationReason.CONVERGED: {"top_value_spread": 1e-13, "top_point_spread": 1e-6},
    TerminationReason.OUTPUT_PRECISION: {"is_at_output_precision": True},
    TerminationReason.SMALL_GAIN: {"potential_gain": 1e-3, "tolerance": 0.1},
    TerminationReason.DOMINATED: {"potential_gain": 0.1, "deficit": 0.3},
    TerminationReason.STEP_LIMIT: {"noisy": True, "step_count": 51},
    TerminationReason.SLOW_CONVERGENCE: {"step_count": 61, "potential_gain": 1e-3},
}


@pytest.mark.parametrize("reason", TerminationReason)
def test_each_reason(reason):
    assert check_termination(replace(PROGRESSING, **CASES[reason]), TerminationOptions()) is reason


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"top_value_spread": 0, "top_point_spread": 0.1},  # a plateau
        {"potential_gain": 0.1, "deficit": 0.3, "has_slow_convergence": True},
        {"is_at_output_precision": True, "finished_step_count": 2},
        {"step_count": 61, "potential_gain": 1e-3, "remaining_budget": 100},
        {"noisy": True, "stagnant_step_count": 40},
    ],
)
def test_the_search_continues(changes):
    assert check_termination(replace(PROGRESSING, **changes), TerminationOptions()) is None
