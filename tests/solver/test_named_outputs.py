"""Named outputs and `target_value` through `minimize`."""

import numpy as np
import pytest

from kernelsos.solver import minimize

BOX = [(0, 2)] * 2


def evaluate_design(x):
    return {"outputs": {"mass": x.sum(), "area": x.prod(), "radius": np.hypot(*x), "curve": x}}


def test_the_result_names_its_active_constraints_and_keeps_every_output():
    outputs = [
        {"name": "mass", "direction": "minimize"},
        {"name": "area", "min": 0.5},
        {"name": "radius", "max": 2},
    ]
    result = minimize(evaluate_design, BOX, budget=35, seed=0, outputs=outputs)
    assert result.fun == pytest.approx(2**0.5, abs=1e-3) and result.active_constraints == ["area"]
    assert result.outputs["curve"].tolist() == result.x.tolist()


@pytest.mark.parametrize("tolerance", [1e-2, 1e-4])
def test_an_equality_is_met_and_followed(tolerance):
    outputs = [
        {"name": "area", "direction": "maximize"},
        {"name": "radius", "min": 1, "max": 1, "tolerance": tolerance},
    ]
    result = minimize(evaluate_design, [(0, 2), (0.3, 3)], budget=50, seed=0, outputs=outputs)
    assert abs(result.outputs["radius"] - 1) <= tolerance and result.fun > 0.499


def test_without_a_feasible_point_the_nearest_one_is_given():
    outputs = [{"name": "mass", "direction": "minimize"}, {"name": "area", "min": 5}]
    result = minimize(evaluate_design, BOX, budget=20, seed=0, outputs=outputs)
    assert not result.success and result.nearest_infeasible["violations"] == {"area": pytest.approx(1)}


def test_an_output_that_is_always_missing_is_raised():
    with pytest.raises(ValueError, match="'drag' is missing"):
        minimize(evaluate_design, BOX, budget=100, outputs=[{"name": "drag", "direction": "minimize"}])


@pytest.mark.parametrize(("direction", "target"), [("minimize", 0.5), ("maximize", 3.5)])
def test_the_search_stops_at_the_first_value_that_reaches_the_target(direction, target):
    result = minimize(sum, BOX, budget=100, seed=0, direction=direction, target_value=target)
    assert result.stop_reason == "target" and result.fun == result.history.values[-1]
    assert (abs(result.history.values[:-1] - 2) < 1.5).all()
