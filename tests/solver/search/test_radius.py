import math

import pytest

from kernelsos.solver.search.options.local import RadiusOptions
from kernelsos.solver.search.radius import StepConditions, StepResult, plan_radius_change, update_radius


@pytest.mark.parametrize(
    ("radius", "comparison", "length", "expected"),
    [
        (0.2, "worse", 0.2, 0.1),
        (0.2, "better", 0.01, 0.1),
        (0.2, "better", 0.2, 0.3),
        (0.2, "equal", 0.2, 0.15),
        (1.9, "better", 1.9, 2.0),
    ],
)
def test_update_radius(radius, comparison, length, expected):
    result = StepResult(log_radius_change=math.log(0.5), comparison=comparison, length=length)
    assert update_radius(radius, result, 4, RadiusOptions()) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("conditions", "rate"),
    [
        ({}, -0.65),
        ({"in_final_phase": True}, -1.2),
        ({"relative_loo_error": 1}, -0.65 / 9),
        ({"pending_count": 10}, -0.325),
        ({"dim": 2}, -1.25),
        ({"dim": 2, "is_restart_cheap": False}, -0.65),
        ({"rejected_at": "interior"}, -1),
        ({"rejected_at": "boundary"}, 0),
        ({"is_noise_dominated": True}, 0.5),
    ],
)
def test_plan_radius_change(conditions, rate):
    conditions = StepConditions(**{"dim": 5} | conditions)
    assert plan_radius_change(conditions, RadiusOptions()) == pytest.approx(rate / conditions.dim)
