"""Fidelities with costs."""

import numpy as np
import pytest

from kernelsos.solver import Optimizer, Parameter, minimize
from kernelsos.solver.verify import verify

BOX, MESH = [(0, 1)] * 2, Parameter.fidelity("mesh", [1, 16])


def evaluate_fine(x):
    return np.cosh(3 * (x[0] - 0.8)) + 5 * (x[0] + x[1] - 1) ** 2 - 1


def evaluate_distorted(x):
    return evaluate_fine(x) if x[-1] else 0.8 * evaluate_fine(x + 0.04) - 5


def test_a_coarse_model_saves_fine_runs_and_is_never_the_answer():
    def evaluate_sum(x):
        return evaluate_distorted(x[[0, 1, 4]]) + evaluate_distorted(x[2:]) + (x[0] - x[2]) ** 2

    result = minimize(evaluate_sum, [*BOX, *BOX, MESH], budget=20, seed=0)
    costs = np.where(result.history.x[:, -1], 1, 1 / 16)
    assert 19 < costs.sum() <= 20 and result.stop_reason == "budget"
    assert result.x[-1] == 1 and min(result.certificate["values"]) == result.fun >= 0
    assert verify(result.certificate).valid
    assert (
        result.fun < minimize(lambda x: evaluate_sum(np.array([*x, 1])), BOX * 2, budget=20, seed=0).fun / 10
    )


def test_a_misleading_coarse_model_costs_less_than_a_quarter_of_the_budget():
    result = minimize(lambda x: evaluate_fine(x) * (1 if x[-1] else -1), [*BOX, MESH], budget=40, seed=0)
    assert result.history.x[:, -1].sum() >= 30 and result.fun < 1e-5


def test_a_coarse_value_does_not_reach_a_target():
    result = minimize(evaluate_distorted, [*BOX, MESH], budget=20, seed=0, target_value=1e-3)
    assert result.stop_reason == "target" and 0 <= result.fun <= 1e-3


@pytest.mark.parametrize("costs", [[1, 4, 16], [1, 1], [16, 1], [1]])
def test_batches_stay_within_the_budget_on_any_costs(costs):
    optimizer = Optimizer([*BOX, Parameter.fidelity("mesh", costs)], budget=16, seed=0)
    while len(points := optimizer.ask(4)):
        for x in points:
            optimizer.tell(x, evaluate_fine(x) + x[-1])
    spent = (np.array(costs)[optimizer.history.x[:, -1].astype(int)] / costs[-1]).sum()
    assert 15 < spent <= 16 and optimizer.result().x[-1] == len(costs) - 1


def test_it_combines_with_conditions_and_several_objectives():
    parameters = [Parameter.choice("kind", 2), (0, 1), Parameter("b", 0, 1, active_if={"kind": [1]}), MESH]
    outputs = [{"name": name, "direction": "minimize"} for name in "fg"]

    def evaluate_design(x):
        return {"outputs": {"f": x[1] + x[3], "g": (1 - x[1]) ** 2 + (x[2] if x[0] else 0.5) + x[3]}}

    front = minimize(evaluate_design, parameters, budget=24, seed=0, outputs=outputs).pareto_front
    assert all(point["x"][3] == 1 for point in front)
    assert sum(point["x"][0] == 1 and point["x"][2] < 0.1 for point in front) >= 4


def test_costs_that_do_not_match_the_choices_are_refused():
    with pytest.raises(ValueError, match="mesh: costs"):
        Parameter("mesh", 0, 2, step=1, categorical=True, costs=(1, 2))
