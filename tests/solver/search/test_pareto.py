"""Several objectives."""

import moocore
import numpy as np
import pytest

from kernelsos.solver import Optimizer, Parameter, minimize
from kernelsos.solver.search.hypervolume import compute_expected_improvement, decompose_nondominated_region
from kernelsos.solver.verify import verify

OBJECTIVES = [{"name": "cost", "direction": "minimize"}, {"name": "gain", "direction": "maximize"}]


def evaluate_two_spheres(x):
    return {"outputs": {"cost": x @ x, "gain": -(x - [1, 0]) @ (x - [1, 0]), "size": x[0]}}


@pytest.mark.parametrize("objective_count", [2, 3, 4])
def test_the_expected_improvement_matches_moocore(objective_count):
    rng, reference = np.random.default_rng(0), np.ones(objective_count)
    front, draws = (
        moocore.filter_dominated(rng.random((15, objective_count))),
        rng.uniform(-0.1, 0.6, (objective_count, 2)),
    )
    combinations = np.reshape(np.meshgrid(*draws), (objective_count, -1)).T
    volumes = [moocore.hypervolume(np.vstack([front, point]), reference) for point in combinations]
    improvement = compute_expected_improvement(
        draws[:, None], *decompose_nondominated_region(front, reference)
    )
    assert improvement[0] == pytest.approx(np.mean(volumes) - moocore.hypervolume(front, reference))


def test_the_front_is_found_within_a_constraint():
    outputs = [*OBJECTIVES, {"name": "size", "max": 0.7}]
    result = minimize(evaluate_two_spheres, [(-2, 2)] * 2, budget=30, seed=0, outputs=outputs)
    x = np.array([point["x"] for point in result.pareto_front])
    assert len(x) >= 12 and np.median(abs(x[:, 1])) < 0.03
    assert x[:, 0].min() < 0.1 and 0.6 < x[:, 0].max() <= 0.7
    values = [[point["outputs"]["cost"], point["outputs"]["gain"]] for point in result.pareto_front]
    reference = list(result.hypervolume["reference_point"].values())
    assert result.hypervolume["value"] == pytest.approx(
        moocore.hypervolume(values, reference, maximise=[False, True])
    )
    assert [verify(objective.certificate).valid for objective in result.objectives] == [True, True]
    assert result.objectives[1].certificate["direction"] == "maximize"


def test_an_objectives_own_limit_restricts_the_front_and_is_its_reference():
    outputs = [OBJECTIVES[0] | {"max": 0.25}, OBJECTIVES[1]]
    result = minimize(evaluate_two_spheres, [(-2, 2)] * 2, budget=25, seed=0, outputs=outputs)
    assert result.hypervolume["reference_point"]["cost"] == 0.25
    assert len(result.pareto_front) >= 8 and max(p["outputs"]["cost"] for p in result.pareto_front) <= 0.25


def test_batches_with_integers_and_failures_hold_distinct_points():
    optimizer = Optimizer([(-2, 2), Parameter("n", -3, 3, step=1)], budget=28, seed=0, outputs=OBJECTIVES)
    while len(points := optimizer.ask(4)):
        for x in points:
            optimizer.tell(x, None if x[0] < -0.5 else evaluate_two_spheres(x))
    assert len(np.unique(optimizer.history.x, axis=0)) == 28
    assert sum(point["x"][1] == 0 for point in optimizer.result().pareto_front) >= 8


def test_a_stop_on_one_value_is_refused():
    with pytest.raises(ValueError, match=r"^tolerance: .*several"):
        Optimizer([(0, 1)], budget=5, outputs=OBJECTIVES, tolerance=0.1)
