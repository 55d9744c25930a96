"""The estimate, convergence, assumed limits, and the result under noise."""

from dataclasses import replace

import numpy as np
import pytest

from kernelsos.solver import minimize
from kernelsos.solver.problem import Assumptions, History, Parameter, Space
from kernelsos.solver.verify import verify
from tests.solver.result.harness import SQUARE, compute_verified_result, quadratic, sample_points
from tests.solver.search.harness import BRANIN_BOUNDS, evaluate_branin, run_search

BRANIN_MINIMUM = 5 / (4 * np.pi)
GRID = Space((Parameter("a", 0, 4, step=1), Parameter("b", 0, 4, step=1)))


def test_the_estimate_predicts_the_gain_of_an_unfinished_descent_and_converged_follows_it():
    space, history = Space.from_bounds(BRANIN_BOUNDS), run_search(evaluate_branin, BRANIN_BOUNDS, budget=40)
    errors = np.minimum.accumulate(history.values) - BRANIN_MINIMUM
    lengths = np.flatnonzero((errors < 3) & (errors > 1e-4)) + 1
    results = [compute_verified_result(space, history.select_rows(slice(n))) for n in lengths]
    assert np.median([abs(r.estimate - BRANIN_MINIMUM) for r in results] / errors[lengths - 1]) < 0.5
    assert not any(r.converged for r in results) and compute_verified_result(space, history).converged


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_a_local_tolerance_stops_in_the_first_basin(direction, sign):
    found = minimize(
        lambda x: sign * evaluate_branin(x),
        BRANIN_BOUNDS,
        budget=200,
        seed=0,
        local_tolerance=0.01,
        direction=direction,
    )
    assert (found.stop_reason, found.converged) == ("converged", True) and found.nfev < 45
    assert sign * found.fun - BRANIN_MINIMUM <= 0.01


def test_a_grid_has_converged_once_no_neighbor_can_be_better():
    x = GRID.enumerate_points()
    values = np.square(x - [3, 2]).sum(axis=1)
    whole, short = (
        compute_verified_result(GRID, History.from_values(x[rows], values[rows]))
        for rows in (values < 9, values > 0)
    )
    assert whole.converged and not short.converged and short.estimate == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize(("name", "sign"), [("min_value", 1), ("max_value", -1)])
def test_an_assumed_limit_stops_the_search_without_coverage(name, sign):
    settings = {
        "assume": {name: 2 * sign},
        "tolerance": 1e-3,
        "direction": "minimize" if sign > 0 else "maximize",
    }
    found = minimize(
        lambda x: sign * (2 + quadratic(x[None])[0]), [(0, 1)] * 2, budget=99, seed=0, **settings
    )
    assert (found.stop_reason, found.bound["kind"], found.bound["value"]) == ("tolerance", "proven", 2 * sign)
    assert (
        found.coverage < 0.9 and "is never" in found.bound["assumption"] and verify(found.certificate).valid
    )


def test_an_assumed_limit_applies_only_where_it_is_tighter_and_not_contradicted():
    x = sample_points(SQUARE)
    history = History.from_values(x, quadratic(x))
    plain, loose, false = (
        compute_verified_result(SQUARE, history, assume=Assumptions(min_value=limit))
        for limit in (None, -9, 0.01)
    )
    assert plain.bound == loose.bound == false.bound and not loose.notes
    assert false.contradictions == np.flatnonzero(history.values < 0.01).tolist() != []
    assert "contradict assume.min_value" in false.notes[0]


def test_the_verifier_rejects_a_limit_that_a_value_contradicts():
    x = sample_points(SQUARE, 5)
    result = compute_verified_result(
        SQUARE, History.from_values(x, quadratic(x)), assume=Assumptions(min_value=0)
    )
    text = result.bound.assumption.replace("below 0", "below 1")
    forged = result.certificate | {"assume": {"min_value": 1.0, "value_error": 0.0}}
    forged["lower_bound"] = forged["lower_bound"] | {"value": result.best.value, "assumption": text}
    assert "contradicts assume.min_value" in verify(forged).lines[1]


def create_replicated_grid(count):
    x = np.tile(GRID.enumerate_points(), (count, 1))
    return History.from_values(
        x, 0.3 * np.square(x - [3, 2]).sum(axis=1) + np.random.default_rng(0).normal(size=len(x))
    )


def test_under_noise_the_gap_shrinks_with_replication_and_lucky_values_are_no_alternatives():
    few, many = (compute_verified_result(GRID, create_replicated_grid(n), noisy=True) for n in (4, 100))
    assert few.bound.value < many.bound.value <= 0 and many.gap < min(few.gap / 2, 0.5)
    assert many.bound.value > min(many.certificate["values"]) and "mean" in many.bound.assumption
    assert create_replicated_grid(100).x[many.alternatives].tolist() == [[3, 2]] and many.converged


def test_a_noisy_value_below_the_limit_is_no_contradiction_but_a_mean_is():
    history, assume = create_replicated_grid(4), Assumptions(min_value=0)
    result = compute_verified_result(GRID, history, noisy=True, assume=assume, tolerance=0.1)
    assert (result.bound.kind, result.contradictions, result.stop_criterion) == ("proven", [], None)
    lowered = compute_verified_result(
        GRID, replace(history, values=history.values - 3), noisy=True, assume=assume
    )
    assert lowered.bound.kind == "statistical" and lowered.contradictions == [lowered.best.row]
