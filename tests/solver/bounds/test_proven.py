"""A proven bound is never wrong, and a false assumption is detected."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from kernelsos.solver.bounds import propose_tightening_point
from kernelsos.solver.bounds.cells.witnesses import CurvatureRule
from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

PROPERTY_SETTINGS = settings(max_examples=40, deadline=None, derandomize=True, database=None)
SHAPES = {
    "seed": st.integers(0, 10**6),
    "d": st.integers(1, 4),
    "width": st.sampled_from([1e-90, 1e-3, 1, 1e90]),
    "height": st.sampled_from([1e-100, 1, 1e100]),
    "offset": st.sampled_from([0, 1e3]),
}


@pytest.fixture(autouse=True, scope="module")
def limit_cell_count():
    """Branch and bound is valid wherever it stops, and these functions would keep it going longest."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kernelsos.solver.bounds.cells.tree.MAX_CELLS", 600)
        yield


def assert_proven(space, x, values, maximize=False, **assume):
    problem = Problem(space=space, budget=len(x), seed=0, assume=Assumptions(**assume), maximize=maximize)
    result = compute_result(problem, History.from_values(x, values))
    assert result.bound.kind == "proven", result.notes
    verification = verify(result.certificate)
    assert verification.valid, verification.lines
    return result


def sample_points(rng, d):
    """Points of the unit cube with a tight cluster, a repeat and some on faces."""
    u = rng.uniform(-0.2, 1.2, (rng.integers(4 * d, 25), d))
    cluster = u[0] + rng.normal(size=(6, d)) * np.logspace(-2, -14, 6)[:, None]
    return np.concatenate([rng.random((d + 1, d)), u, cluster, u[:1]]).clip(0, 1)


@PROPERTY_SETTINGS
@given(**SHAPES, maximize=st.booleans())
def test_a_lipschitz_bound_holds_on_a_minimum_of_cones(seed, d, width, height, offset, maximize):
    rng, sign = np.random.default_rng(seed), -1 if maximize else 1
    sides, tips, depths = 10 ** rng.uniform(-1, 1, d), rng.random((3, d)), rng.random(3)
    space = Space.from_bounds([(0, side * width) for side in sides])
    x = space.from_unit(sample_points(rng, d))
    cones = np.linalg.norm((x / width)[:, None] - tips * sides, axis=2) - depths
    result = assert_proven(
        space, x, sign * height * (cones.min(axis=1) + offset), maximize, lipschitz=height / width
    )
    assert sign * result.bound.value <= height * (offset - depths.max())


@PROPERTY_SETTINGS
@given(**SHAPES, convex=st.booleans())
def test_a_curvature_bound_holds_on_the_most_curved_quadratics(seed, d, width, height, offset, convex):
    rng = np.random.default_rng(seed)
    sides, center = 10 ** rng.uniform(-1, 1, d), rng.random(d)
    signs = np.ones(d) if convex else rng.choice([-1, 1], d)
    space = Space.from_bounds([(0, side * width) for side in sides])
    x = space.from_unit(sample_points(rng, d))
    values = np.square(x / width - center * sides) @ signs / 2
    minimum = -np.square(np.maximum(center, 1 - center) * sides) @ (signs < 0) / 2
    result = assert_proven(space, x, height * (values + offset), curvature=height / width**2)
    assert result.bound.value <= height * (minimum + offset)


@PROPERTY_SETTINGS
@given(seed=st.integers(0, 10**6), d=st.integers(1, 3), error=st.sampled_from([1e-9, 0.05]))
def test_a_declared_error_is_subtracted_and_is_no_contradiction(seed, d, error):
    rng = np.random.default_rng(seed)
    wave, lowest, x = rng.normal(size=d) * 4, rng.random(d), sample_points(rng, d)
    values = -np.cos((x - lowest) @ wave) + error * rng.choice([-0.999, 0.999], len(x))
    size = np.linalg.norm(wave)
    result = assert_proven(
        Space.from_bounds([(0, 1)] * d), x, values, lipschitz=size, curvature=size**2, value_error=error
    )
    assert result.bound.value <= -1 and not result.contradictions


def test_the_witnesses_are_those_that_a_linear_program_finds():
    rng = np.random.default_rng(0)
    t, centers = rng.random((40, 3)), rng.random((20, 3))
    y = np.sin(2 * t).sum(axis=1)
    rule = CurvatureRule(t, y, np.ones(3), 4, 0)
    found = rule.compute_bounds(centers, 0 * centers, np.tile(rule.start, (20, 1))).center_bound
    for center, value in zip(centers, found, strict=True):
        penalty, affine = 2 * np.square(t - center).sum(axis=1), np.vstack([np.ones(40), t.T])
        best = linprog(np.r_[penalty - y, penalty + y], A_eq=np.hstack([affine, -affine]), b_eq=[1, *center])
        assert value == pytest.approx(-best.fun, abs=1e-9)


def test_constants_are_in_the_users_units_on_log_integer_and_fixed_parameters():
    space = Space((Parameter("a", 0.01, 100, log=True), Parameter("n", 1, 10, step=3), Parameter("k", 2, 2)))
    x = space.from_unit(np.random.default_rng(0).random((60, 2)))
    result = assert_proven(space, x, np.hypot(x[:, 0] - 70, x[:, 1] - 4), lipschitz=1)
    assert -40 < result.bound.value <= 0


def test_linear_constraints_tighten_the_bound_and_are_named():
    space = Space(Space.from_bounds([(0, 1)] * 2).parameters, (LinearConstraint((1, 1), low=1),))
    x = np.random.default_rng(0).random((60, 2))
    result = assert_proven(
        space, x[space.satisfies_constraints(x)], x[space.satisfies_constraints(x)].sum(axis=1), curvature=0
    )
    assert 0.95 < result.bound.value <= 1
    assert "linear constraints" in result.bound.assumption


@pytest.mark.parametrize("assume", [{"lipschitz": 3}, {"curvature": 3}, {"polynomial_degree": 2}])
def test_a_contradiction_voids_the_proof_and_names_its_points(assume):
    x = np.random.default_rng(0).random((40, 2))
    values = np.square(x).sum(axis=1)
    values[0], values[17] = np.nan, -3
    problem = Problem(
        space=Space.from_bounds([(0, 1)] * 2), budget=99, seed=0, assume=Assumptions(**assume), tolerance=1e9
    )
    result = compute_result(problem, History.from_values(x, values))
    assert 17 in result.contradictions and not result.stop_criterion
    assert result.bound is None or result.bound.kind == "statistical"
    assert any("The points: (x0 = " in note for note in result.notes)


def test_a_saddle_contradicts_a_curvature_with_no_point_between_the_others():
    x = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], float)
    problem = Problem(
        space=Space.from_bounds([(0, 1)] * 2), budget=4, seed=0, assume=Assumptions(curvature=0.9)
    )
    assert compute_result(problem, History.from_values(x, x.prod(axis=1))).contradictions == [0, 1, 2, 3]


def test_points_outside_the_box_neither_prove_nor_contradict():
    result = assert_proven(
        Space.from_bounds([(0, 1)]), np.array([[0.5], [1.001], [-0.001]]), [0, 50, -50], lipschitz=1
    )
    assert result.bound.value == pytest.approx(-0.5) and result.best.row == 0


@pytest.mark.parametrize(
    ("parameter", "settings", "cause"),
    [(Parameter.choice("b", 3), {}, "categories"), (Parameter("b", 0, 2), {"noisy": True}, "value_error")],
)
def test_no_proof_is_claimed_where_the_assumption_cannot_apply(parameter, settings, cause):
    space = Space((Parameter("a", 0, 1), parameter))
    x = space.from_unit(np.random.default_rng(0).random((40, space.dim)))
    problem = Problem(space=space, budget=40, seed=0, assume=Assumptions(lipschitz=9), **settings)
    result = compute_result(problem, History.from_values(x, x.sum(axis=1)))
    assert result.bound is None or result.bound.kind == "statistical"
    assert cause in " ".join(result.notes)


@pytest.mark.parametrize("assume", [{}, {"lipschitz": 3}, {"curvature": 3}])
def test_tightening_points_are_separated_from_pending_points(assume):
    rng = np.random.default_rng(0)
    problem = Problem(space=Space.from_bounds([(0, 1)] * 2), budget=99, seed=0, assume=Assumptions(**assume))
    x = rng.random((12, 2))
    history = History.from_values(x, np.sin(1.5 * x).sum(axis=1))
    for _ in range(6):
        history = history.append_pending(propose_tightening_point(problem, history, rng)[None])
    u = history.x[history.pending]
    assert u.shape == (6, 2) and u.min() >= 0 and u.max() <= 1
    assert (np.linalg.norm(u[:, None] - u, axis=2) + np.eye(6)).min() > 0.01
