"""Parameters, and the map to the unit cube."""

from itertools import product

import numpy as np
import pytest

from kernelsos.solver.problem import LinearConstraint, Parameter, Space

MIXED = Space(
    (
        Parameter("plain", -1, 3),
        Parameter("fixed", 0.01, 0.01),
        Parameter("log", 1e-6, 10, log=True),
        Parameter("whole", 2, 9, step=1),
        Parameter.choice("two", 2),
        Parameter.choice("three", 3),
        Parameter.choice("one", 1),
    )
)
CONSTRAINED_GRID = Space(
    (Parameter("a", 1, 4, step=1), Parameter("b", 1, 4, step=1)), (LinearConstraint((1, 1), high=4),)
)


def test_points_survive_the_round_trip_through_the_cube():
    x = MIXED.from_unit(np.random.default_rng(0).uniform(-0.2, 1.2, (200, 7)))
    assert MIXED.dim == 7 and MIXED.contains(x).all()
    np.testing.assert_allclose(MIXED.from_unit(MIXED.to_unit(x)), x, rtol=1e-13)
    assert [len(set(column)) for column in x.T[3:]] == [8, 2, 3, 1]


def test_a_log_scale_puts_the_geometric_mean_in_the_middle():
    assert Space((Parameter("a", 1e-4, 1, log=True),)).from_unit(np.array([[0.5]])) == pytest.approx(1e-2)


@pytest.mark.parametrize(
    ("low", "high", "log"),
    [
        (0.1, 0.7, False),
        (-1.7e308, 1.7e308, False),
        (1e-300, 3e-300, False),
        (0, 5e-324, False),
        (1, 1 + 2**-52, False),
        (1e-300, 1e300, True),
        (0.3, 0.7, True),
        (1e10, 1e10 + 2e-6, True),
    ],
)
def test_faces_map_exactly_to_the_bounds_in_any_units(low, high, log):
    space = Space((Parameter("a", low, high, log=log),))
    x = space.from_unit(np.array([[0], [1], [1e-17], [0.5], [1 - 1e-16]]))
    assert x[:2, 0].tolist() == [low, high] and space.contains(x).all()
    assert np.isfinite(space.to_unit(x)).all()


def test_steps_are_decimal_as_the_user_wrote_them():
    space = Space((Parameter("a", 0.1, 0.3, step=0.1), Parameter("b", 0, 1, step=0.4)))
    assert space.size == 9 and space.enumerate_points().tolist() == list(
        map(list, product([0.1, 0.2, 0.3], [0, 0.4, 0.8]))
    )
    assert space.from_unit(np.ones((1, 2))).tolist() == [[0.3, 0.8]]
    assert space.contains(np.array([[0.1 + 0.2, 0], [0.25, 0], [0.1, 1]])).tolist() == [True, False, False]


def test_a_huge_grid_has_a_size():
    assert Space(tuple(Parameter(f"p{i}", 0, 1e18, step=1) for i in range(30))).size == np.inf
    assert Space((Parameter("a", -1e308, 1e308, step=1e-10),)).size > 1e300


def test_an_inequality_is_strict_about_rounding_and_an_equality_is_not():
    x, parameters = np.array([[0.1, 0.2]]), Space.from_bounds([(0, 1)] * 2).parameters
    assert Space(parameters, (LinearConstraint((1, 1), 0.3, 0.3),)).satisfies_constraints(x)[0]
    assert not Space(parameters, (LinearConstraint((1, 1), high=0.3),)).satisfies_constraints(x)[0]


def test_the_grid_and_the_neighbors_meet_the_constraints():
    assert CONSTRAINED_GRID.enumerate_points().tolist() == [[1, 1], [1, 2], [1, 3], [2, 1], [2, 2], [3, 1]]
    assert CONSTRAINED_GRID.from_unit(
        CONSTRAINED_GRID.list_neighbors(CONSTRAINED_GRID.to_unit(np.array([[2.0, 2]]))[0])
    ).tolist() == [
        [1, 2],
        [2, 1],
    ]


def test_projection_moves_only_the_points_that_break_a_constraint():
    space = Space(Space.from_bounds([(0, 2), (0, 2)]).parameters, (LinearConstraint((1, 1), high=2),))
    np.testing.assert_allclose(space.project_unit(np.array([[0.1, 0.2], [1, 0.8]])), [[0.1, 0.2], [0.6, 0.4]])


def test_linearized_constraints_predict_a_small_move():
    space = Space(MIXED.parameters[:3], (LinearConstraint((2, 5, -3), -40, 40),))
    u, offset = np.array([0.3, 0.9]), np.array([1e-6, -2e-6])
    normals, below, above = space.linearize_constraints(u)
    before, after = space.from_unit(np.array([u, u + offset])) @ [2, 5, -3]
    np.testing.assert_allclose(
        [normals @ offset, below, above], [[after - before], [before + 40], [40 - before]], 1e-4
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": 2}, "above high"),
        ({"high": np.inf}, "finite"),
        ({"low": np.nan}, "finite"),
        ({"log": True}, "above 0"),
        ({"step": 0}, "step"),
    ],
)
def test_a_bad_parameter_is_named(settings, message):
    with pytest.raises(ValueError, match=f"width: .*{message}"):
        Parameter(**{"name": "width", "low": 0, "high": 1} | settings)


def test_a_space_needs_a_parameter():
    with pytest.raises(ValueError, match="at least one"):
        Space.from_bounds([])


def test_steps_reach_a_limit_in_decimal_and_whole_numbers_do_not_pass_one():
    tenths = tuple(Parameter(name, 0, 0.3, step=0.1) for name in "ab")
    assert len(Space(tenths, (LinearConstraint((1, 1), high=0.3),)).enumerate_points()) == 10
    assert (
        len(Space(CONSTRAINED_GRID.parameters, (LinearConstraint((0.1, 0.1), high=0.3),)).enumerate_points())
        == 3
    )
    large = Space((Parameter("n", 0, 1e15, step=1),), (LinearConstraint((1,), high=1e14),))
    assert large.satisfies_constraints(np.array([[1e14], [1e14 + 1]])).tolist() == [True, False]


@pytest.mark.parametrize("count", [3, 6, 7, 9, 11, 13, 49])
@pytest.mark.parametrize(("low", "high"), [(0, 100), (0, 1), (-0.7, 0.1), (1e3, 1e3 + 1)])
def test_a_computed_step_reaches_the_upper_bound(low, high, count):
    points = Space((Parameter("a", low, high, step=(high - low) / count),)).enumerate_points()
    assert len(points) == count + 1 and points[-1, 0] == pytest.approx(high, rel=1e-14)


def test_only_rounding_errors_are_removed():
    space = Space(
        (Parameter("a", 0, 0.3), Parameter("b", 0, 1, step=1 / 3), Parameter("c", 1e-20, 1, log=True))
    )
    rounded = np.array(
        [[0.1 + 0.2, 0.333333, 1], [np.float32(0.3), 0.666667, 1], [0.3 - 0.1 - 0.2, 1, 1e-20]]
    )
    assert space.contains(space.remove_rounding_errors(rounded)).all()
    outside = np.array([[0.30001, 0, 1], [0.1, 0.33, 1], [0.1, 0, 1e-21]])
    assert np.array_equal(space.remove_rounding_errors(outside), outside)


@pytest.mark.parametrize("seed", range(40))
def test_pruned_enumeration_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    parameters = [Parameter(n, rng.integers(-2, 1), 2, step=rng.choice([1, 0.5, 0.3, 0.1])) for n in "abc"]
    limits = np.sort(rng.choice([-np.inf, -1, 0.3, 0.3, 2], (2, 2)), axis=1)
    rows = [tuple(rng.choice([-1, 0, 0.1, 1, 2], 3)) for _ in limits]
    constraints = [
        LinearConstraint(row, low, max(high, -1)) for row, (low, high) in zip(rows, limits, strict=True)
    ]
    space = Space(tuple(parameters), tuple(constraints))
    grid = np.array(list(product(*(p.get_level_values(np.arange(float(p.levels))) for p in parameters))))
    assert np.array_equal(space.enumerate_points(), grid[space.satisfies_constraints(grid)])
