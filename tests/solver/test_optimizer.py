"""`Optimizer` on unusual or invalid results and settings."""

import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint
from scipy.sparse import csr_array

from kernelsos.solver import Optimizer, minimize
from tests.outcome_cases import parametrize_outcome_cases


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [({"val": 1}, "val: Unknown"), ([1, 2], "one number"), ({"value": 1, "std_error": -1}, "std_error")],
)
def test_a_result_that_is_refused_leaves_no_trace(outcome, cause):
    optimizer = Optimizer([(0, 1)], budget=5)
    with pytest.raises(ValueError, match=cause):
        optimizer.tell([0.5], outcome)
    assert len(optimizer.history) == optimizer.result().nfev == 0


@pytest.mark.parametrize(
    ("extra_fields", "failed"),
    [
        ({"error": "mesh failed"}, True),
        ({"std_error": np.inf}, True),
        ({"constraints": [np.nan]}, True),
        ({"error": None, "std_error": None, "constraints": None}, False),
    ],
)
def test_an_extra_field_can_make_it_a_failure(extra_fields, failed):
    history = Optimizer([(0, 1)], budget=5, evaluations=[([0.5], {"value": 0, **extra_fields})]).history
    assert history.failed.tolist() == [failed]


def test_a_late_value_reopens_a_gap_that_was_closed():
    flat = [([k / 30], 0.0) for k in range(31)]
    optimizer = Optimizer([(0, 1)], budget=9, tolerance=0.05, assume={"lipschitz": 1}, evaluations=flat)
    assert not len(optimizer.ask()) and optimizer.result().stop_reason == "tolerance"
    optimizer.tell([0.51], -5)
    assert len(optimizer.ask()) == 1
    optimizer.retract([0.51])
    assert not len(optimizer.ask())
    optimizer.tell([0.51], -5)
    assert optimizer.result().stop_reason is None


def test_scipys_shorthands_for_bounds_and_constraints():
    constraint = LinearConstraint(csr_array([[1.0, 1.0]]), lb=1.5)
    x = Optimizer(Bounds(0, 1), x0=[0.9, 0.8], budget=4, constraints=constraint, seed=0).ask(4)
    assert x[0].tolist() == [0.9, 0.8] and x.sum(axis=1).min() >= 1.5


@pytest.mark.parametrize("ksos", [{"restarts": 1.0, "kernel": "polynomial", "degree": 2.0}, {"lam": 1e20}])
def test_the_published_method_runs_on_any_settings_that_are_accepted(ksos):
    assert minimize(sum, [(-1, 1)], budget=12.0, seed=0, method="ksos", ksos=ksos).nfev == 12


def assert_first_row_matches(history, case):
    assert history.succeeded[0] == (case.status == "succeeded")
    assert history.pending[0] == (case.status == "temporary")
    expected = [case.value, case.std_error, *(case.constraints or ())]
    row = [history.values[0], history.std_errors[0], *history.constraints[0]]
    np.testing.assert_array_equal(row, np.array(expected, dtype=float))


@parametrize_outcome_cases
def test_tell_interprets_each_result(case):
    optimizer = Optimizer([(0, 1)], budget=1)
    x = optimizer.ask()[0]
    if case.status == "malformed":
        with pytest.raises(ValueError, match=f"^{case.field}:"):
            optimizer.tell(x, case.result)
        return
    optimizer.tell(x, case.result)
    assert_first_row_matches(optimizer.history, case)
    assert optimizer.ask().tolist() == [x.tolist()] * (case.status == "temporary")


@parametrize_outcome_cases
def test_minimize_interprets_each_result(case):
    if case.status == "malformed":
        with pytest.raises(ValueError, match=f"^{case.field}:"):
            minimize(lambda x: case.result, [(0, 1)], budget=1)
    elif case.status == "temporary":
        results = iter([case.result, 5])
        assert minimize(lambda x: next(results), [(0, 1)], budget=1).fun == 5
    else:
        assert_first_row_matches(minimize(lambda x: case.result, [(0, 1)], budget=1).history, case)


def test_a_point_that_always_fails_temporarily_does_not_stall_the_search():
    result = minimize(
        lambda x: {"error": "busy", "temporary": True} if x == 0.5 else x[0], [(0, 1)], budget=4
    )
    assert result.history.failed.tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "convert", [np.float32, lambda x: x.round(6), lambda x: [float(f"{v:g}") for v in x]]
)
def test_a_rounded_point_is_matched_to_its_pending_row(convert):
    optimizer = Optimizer([(0, 1), (-300, 700)], budget=20, seed=0)
    while len(points := optimizer.ask(2)):
        for x in points:
            optimizer.tell(convert(x), (x[0] - 0.3) ** 2 + (x[1] / 1000) ** 2)
    assert optimizer.result().nfev == len(optimizer.history) == 20


def test_an_earlier_point_outside_the_box_by_rounding_counts():
    assert Optimizer([(0, 0.3)], budget=1, evaluations=[([0.1 + 0.2], -1)]).result().x.tolist() == [0.3]


@pytest.mark.parametrize("through_scipy", [False, True])
def test_an_earlier_result_of_unknown_feasibility_is_not_the_minimizer(through_scipy):
    def evaluate_sum(x):
        return x.sum() if through_scipy else {"value": x.sum(), "constraints": [0.5 - x.prod()]}

    constraints = [NonlinearConstraint(np.prod, 0.5, np.inf)] * through_scipy
    earlier = [([0.1, 0.1], 0.2)]
    result = minimize(
        evaluate_sum, [(0, 2)] * 2, budget=35, seed=0, evaluations=earlier, constraints=constraints
    )
    assert result.fun == pytest.approx(2**0.5, abs=1e-3)


def test_a_constraint_function_may_modify_its_argument():
    def evaluate_constraint(x):
        x -= 5
        return x[0] + 4.5

    constraints = [{"type": "ineq", "fun": evaluate_constraint}] * 2
    assert minimize(sum, [(0, 1)], budget=15, seed=0, constraints=constraints).fun == pytest.approx(
        0.5, abs=1e-3
    )
