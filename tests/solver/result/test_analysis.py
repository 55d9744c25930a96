"""The result stays right, and its certificate valid, in edge cases."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.result import compute_result, is_refresh_due
from tests.solver.result.harness import LINE, SQUARE, compute_verified_result, quadratic, sample_points


def test_without_a_success_there_is_no_result():
    assert (
        compute_result(
            Problem(space=LINE, budget=5, seed=0), History.from_values([[0.1], [0.2]], [np.nan, np.inf])
        )
        is None
    )


@pytest.mark.parametrize("n", [1, 2, 5])
def test_a_few_points_give_no_bound_and_say_what_would_help(n):
    result = compute_verified_result(
        SQUARE, History.from_values(sample_points(SQUARE, n), quadratic(sample_points(SQUARE, n)))
    )
    assert result.bound is None and "more" in result.no_bound_reason.lower()


@pytest.mark.parametrize("value", [2, 0, -1e308])
def test_a_constant_function_is_reported(value):
    result = compute_verified_result(SQUARE, History.from_values(sample_points(SQUARE), [value] * 80))
    assert result.best.value == result.estimate == value and result.bound is None
    assert "constant" in result.notes[0]


def test_a_plateau_with_a_shallow_minimum_gets_no_bound():
    x = sample_points(SQUARE)
    result = compute_verified_result(SQUARE, History.from_values(x, -np.exp(-4000 * quadratic(x))))
    assert result.bound is None


@pytest.mark.parametrize(("width", "shift"), [(1e-200, 0), (1e300, -0.5), (1, 1e6)])
@pytest.mark.parametrize(("height", "offset"), [(1e-300, 0), (1e307, 0), (1, 1e9), (-1, 0)])
def test_the_gap_does_not_depend_on_units_or_direction(width, shift, height, offset):
    u, space = sample_points(SQUARE, 60), Space.from_bounds([(shift * width, (shift + 1) * width)] * 2)
    values = quadratic(u) + np.sin(5 * u[:, 0]) / 9
    plain = compute_verified_result(SQUARE, History.from_values(u, values))
    result = compute_verified_result(
        space, History.from_values(space.from_unit(u), height * values + offset), maximize=height < 0
    )
    assert result.gap / abs(height) == pytest.approx(plain.gap, rel=0.1)
    assert ("upper_bound" in result.certificate) == (height < 0)


def test_values_that_span_all_the_floats_give_finite_output():
    x = sample_points(SQUARE)
    for assume in (Assumptions(), Assumptions(lipschitz=1e308, curvature=1e308)):
        compute_verified_result(SQUARE, History.from_values(x, 1.7e308 * np.sin(40 * x[:, 0])), assume=assume)


def test_the_bound_covers_only_where_the_objective_can_be_evaluated():
    x = np.linspace(0, 1, 41)[:, None]
    result = compute_verified_result(LINE, History.from_values(x, np.where(x[:, 0] < 0.29, np.nan, x[:, 0])))
    assert 0.2 < result.bound.value <= 0.29
    assert "where the objective can be evaluated" in result.bound.assumption


def test_returned_constraints_shape_the_covered_set():
    x = sample_points(SQUARE, 150)
    history = replace(History.from_values(x, x.sum(axis=1)), constraints=1 - x.sum(axis=1, keepdims=True))
    result = compute_verified_result(SQUARE, history)
    assert 0.4 < result.bound.value <= 1 <= result.best.value
    assert "feasible" in result.bound.assumption
    infeasible_result = compute_result(
        Problem(space=SQUARE, budget=1, seed=0), replace(history, constraints=x + 1)
    )
    assert infeasible_result.best is None and "feasible" in infeasible_result.no_bound_reason


@pytest.mark.parametrize("high", [1.0, np.inf])
def test_linear_constraints_shape_the_covered_set(high):
    space = Space(Space.from_bounds([(0, 1)] * 3).parameters, (LinearConstraint((1, 1, 0), 1, high),))
    x = sample_points(space, 160)
    x[:, 1] = 1 - x[:, 0] if high == 1 else x[:, 1]
    x = x[space.satisfies_constraints(x)]
    result = compute_verified_result(space, History.from_values(x, np.square(x).sum(axis=1)))
    assert 0.4 < result.bound.value <= 0.5
    assert "linear constraints" in result.bound.assumption


def test_a_mixed_space_gets_a_bound():
    kinds = Parameter("rate", 1e-4, 1, log=True), Parameter("n", 0, 7, step=2), Parameter.choice("kind", 3)
    space = Space((*kinds, Parameter("fixed", 5, 5), Parameter("one level", 0, 1, step=3)))
    x = sample_points(space, 150)
    result = compute_verified_result(
        space, History.from_values(x, (np.log10(x[:, 0]) + 2) ** 2 + (x[:, 1] - 7) ** 2 / 9 + (x[:, 2] != 1))
    )
    assert -1 < result.bound.value <= 1 / 9
    assert result.on_bounds == ["n"]


def test_repeated_points_with_conflicting_values_are_no_obstacle():
    x = np.concatenate([[[0.5], [0.5], [0.5 + 1e-13]], sample_points(LINE, 30)])
    result = compute_verified_result(
        LINE, History.from_values(x, quadratic(x) + np.r_[0.01, -0.01, 0.02, np.zeros(30)])
    )
    assert result.bound.value <= 0
    assert "treated as noisy" in " ".join(result.notes)


@pytest.mark.parametrize("penalty", [1e10, 1e300])
def test_a_huge_penalty_in_one_corner_leaves_the_result_finite_and_the_estimate_useful(penalty):
    x = sample_points(SQUARE, 50)
    result = compute_verified_result(
        SQUARE, History.from_values(x, np.where(x.min(axis=1) > 0.8, penalty, quadratic(x)))
    )
    assert result.bound.value <= 0 and abs(result.estimate) <= result.best.value


def test_under_noise_the_bound_is_on_the_true_function():
    x, rng = sample_points(SQUARE, 150), np.random.default_rng(1)
    result = compute_verified_result(
        SQUARE, History.from_values(x, quadratic(x) + rng.normal(0, 0.01, 150)), noisy=True
    )
    assert -0.2 < result.bound.value <= 0


def test_a_lower_value_outside_the_box_is_not_the_minimum():
    x = np.concatenate([[[1.5, 0.5]], sample_points(SQUARE)])
    result = compute_verified_result(SQUARE, History.from_values(x, np.r_[-9, quadratic(x[1:])]))
    assert -0.1 < result.bound.value <= 0 < result.best.value
    assert "outside the box" in " ".join(result.notes)


def test_a_finite_space_is_proven_once_every_point_is_tried():
    space = Space(
        (Parameter("a", 1, 3, step=1), Parameter("b", 0.1, 0.3, step=0.1), Parameter.choice("c", 3))
    )
    x = np.array(list(product([1, 2, 3], [0.1, 0.2, 0.3], range(3))))
    values = np.r_[np.nan, x[1:].sum(axis=1)]
    result = compute_verified_result(space, History.from_values(x, values), tolerance=0, noisy=False)
    assert (result.bound.kind, result.bound.value, result.stop_criterion) == ("proven", 1.2, "tolerance")
    missing = compute_verified_result(
        space, History.from_values(x[[*range(26), 3]], values[[*range(26), 3]]), noisy=False
    )
    noisy = compute_verified_result(space, History.from_values(x, values), noisy=True)
    assert all(r.bound is None or r.bound.kind == "statistical" for r in (missing, noisy))


@pytest.mark.parametrize(
    ("low", "high", "step"),
    [
        (100000.1, 100000.2, 0.1),
        (1.7e9, 1700000000.005, 0.001),
        (1e-30, 1, 0.5),
        (-1, 1, 1 / 3),
        (0, 100, 100 / 6),
    ],
)
def test_the_verifier_counts_steps_as_the_solver_does(low, high, step):
    space = Space((Parameter("a", low, high, step), Parameter.choice("b", 2)))
    x = space.enumerate_points()
    assert (
        compute_verified_result(space, History.from_values(x, np.arange(len(x))), noisy=False).bound.kind
        == "proven"
    )


@pytest.mark.parametrize("seed", range(12))
def test_an_enumeration_includes_the_points_on_a_decimal_limit(seed):
    rng = np.random.default_rng(seed)
    tenths, row = np.array(list(product(range(-1, 3), repeat=3))), rng.integers(1, 9, 3)
    totals = tenths @ row
    limit = rng.choice(totals)
    space = Space(
        tuple(Parameter(name, -0.1, 0.2, step=0.1) for name in "abc"),
        (LinearConstraint(tuple(row / 10), high=limit / 100),),
    )
    x = space.enumerate_points()
    assert x.tolist() == (tenths[totals <= limit] / 10).tolist()
    assert compute_verified_result(
        space, History.from_values(x, -x @ row), noisy=False
    ).bound.value == pytest.approx(-limit / 10)


def test_a_last_step_that_rounding_put_past_its_bound_can_be_the_best_point():
    x = 0.1 * np.arange(4)[:, None]
    result = compute_verified_result(
        Space((Parameter("a", 0, 0.3, step=0.1),)), History.from_values(x, [3, 2, 1, 0]), noisy=False
    )
    assert x[3, 0] > 0.3 and (result.best.row, result.gap, result.notes) == (3, 0, [])


def test_a_point_that_gave_two_values_voids_the_enumeration_unless_the_error_allows_them():
    space, history = Space((Parameter("a", 0, 1, step=1),)), History.from_values([[0], [1], [1]], [1, 2, 4])
    for assume in (Assumptions(), Assumptions(value_error=0.9)):
        result = compute_verified_result(space, history, noisy=False, assume=assume)
        assert result.bound is None and result.contradictions == [1, 2]
    allowed = compute_verified_result(space, history, noisy=False, assume=Assumptions(value_error=1))
    assert allowed.bound.value == pytest.approx(0)


@pytest.mark.parametrize("kind", [np.float32, np.int64])
@pytest.mark.parametrize("name", ["lipschitz", "curvature", "polynomial_degree"])
def test_settings_may_be_numpy_scalars(kind, name):
    space = Space((Parameter("a", kind(1), kind(4), log=np.True_),))
    x, assume = sample_points(space, 9), Assumptions(**{name: kind(2), "value_error": np.float32(1e-6)})
    assert (
        compute_verified_result(space, History.from_values(x, x[:, 0]), assume=assume).bound.kind == "proven"
    )


def test_an_estimate_or_a_gap_beyond_the_floats_is_not_given():
    x, lowest = sample_points(LINE, 9), np.finfo(float).min
    assert (
        compute_verified_result(
            LINE, History.from_values(x, np.where(x[:, 0] > 0.5, lowest, x[:, 0]))
        ).estimate
        == lowest
    )
    steep = Assumptions(lipschitz=6e307)
    assert (
        compute_verified_result(
            Space.from_bounds([(0, 4)]), History.from_values([[0]], [1.5e308]), assume=steep
        ).bound
        is None
    )


def test_a_log_range_may_be_too_narrow_for_its_logarithms_to_differ():
    ends = 1e10, 1e10 + 2e-6
    compute_verified_result(
        Space((Parameter("a", *ends, log=True),)), History.from_values(np.transpose([ends]), [1, 2])
    )


def test_a_box_of_one_point_is_proven_by_its_one_value():
    result = compute_verified_result(
        Space.from_bounds([(0.01, 0.01)]),
        History.from_values([[0.01]], [3]),
        assume=Assumptions(lipschitz=1),
        noisy=False,
    )
    assert (result.bound.kind, result.gap) == ("proven", 0)


def test_alternatives_are_spread_around_a_ring_of_minima():
    space = Space.from_bounds([(-2, 2)] * 2)
    x = sample_points(space, 500)
    result = compute_verified_result(space, History.from_values(x, (np.square(x).sum(axis=1) - 1) ** 2))
    ring = x[result.alternatives]
    angles = np.sort(np.arctan2(*ring.T))
    assert result.alternatives[0] == result.best.row
    assert np.abs(np.linalg.norm(ring, axis=1) - 1).max() < 0.1
    assert np.diff(angles, append=angles[0] + 2 * np.pi).max() < np.pi / 2


def test_the_estimate_is_nearer_the_minimum_than_the_best_of_a_coarse_sample():
    x = sample_points(SQUARE, 25)
    result = compute_verified_result(SQUARE, History.from_values(x, quadratic(x)))
    assert abs(result.estimate) < result.best.value / 2


def test_scs_can_solve_the_sdp_of_the_certificate():
    x = sample_points(LINE, 8)
    native, scs = (
        compute_verified_result(LINE, History.from_values(x, quadratic(x)), backend=backend)
        for backend in ("native", "scs")
    )
    assert scs.certificate["alpha"] != native.certificate["alpha"] and not scs.notes
    assert scs.certificate["c"] == pytest.approx(native.certificate["c"], abs=1e-4)


def test_a_large_history_gets_a_small_sdp():
    x = sample_points(SQUARE, 2100)
    result = compute_verified_result(SQUARE, History.from_values(x, quadratic(x) + np.sin(9 * x[:, 0]) ** 2))
    assert len(result.certificate["alpha"]) == 40 and result.bound and not result.notes


def test_the_result_is_refreshed_by_each_tenth_and_after_a_retraction():
    problem = Problem(space=LINE, budget=500, seed=0)
    due = [
        is_refresh_due(problem, *counts) for counts in [(0, 1), (100, 100), (100, 109), (100, 110), (100, 99)]
    ]
    assert due == [True, False, False, True, True]
