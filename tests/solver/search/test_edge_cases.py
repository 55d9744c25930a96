"""Boxes, values and histories that break optimizers."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelsos.solver.problem import History, LinearConstraint, Parameter, Space
from kernelsos.solver.search import ask, select_incumbent
from tests.solver.search.harness import BRANIN_BOUNDS, create_problem, evaluate_branin, run_search

pytestmark = pytest.mark.filterwarnings("error")


def evaluate_quadratic(u):
    return (u[0] - 0.3) ** 2 + 3 * (u[1] - 0.6) ** 2 + 0.3 * np.sin(3 * (u[0] - 0.3)) ** 2


@pytest.mark.parametrize(
    ("low", "width", "shift", "scale"),
    [(0, 1e-200, 0, 1e-290), (-8e307, 1.6e308, 0, 1e307), (1e6, 1, -1e6, 1), (-3, 1e-3, 1e-12, 1e-9)],
)
def test_units_do_not_matter(low, width, shift, scale):
    history = run_search(
        lambda x: shift + scale * evaluate_quadratic((x - low) / width), [(low, low + width)] * 2, budget=35
    )
    assert evaluate_quadratic((history.x[history.values.argmin()] - low) / width) < 1e-8


@pytest.mark.parametrize("budget", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("d", [1, 3])
def test_the_least_budgets_are_spent_exactly(budget, d):
    assert len(run_search(np.sum, [(0, 1)] * d, budget=budget)) == budget


def test_corners_and_edges_are_reached_exactly():
    history = run_search(lambda x: x[0] - x[1] + (x[2] - 0.4) ** 2, [(0.1, 0.7)] * 3, budget=30)
    assert history.x[history.values.argmin(), :2].tolist() == [0.1, 0.7]
    history = run_search(lambda x: (x[0] - 1.5) ** 2, [(0, 1)], budget=20, maximize=True)
    assert history.x[history.values.argmax()] == 0


def test_a_constant_spreads_its_points():
    assert np.ptp(run_search(lambda x: 2.0, [(0, 1)] * 2, budget=30).x, axis=0).min() > 0.8


def test_fixed_parameters():
    assert run_search(lambda x: (x[1] - 0.2) ** 2, [(0.01, 0.01), (0, 1)], budget=15).values.min() < 1e-8
    assert len(run_search(np.sum, [(1, 1), (2, 2)], budget=15, noisy=False)) == 1


@pytest.mark.parametrize("failure", [np.nan, np.inf, 1e30])
def test_a_failing_region_is_avoided(failure):
    history = run_search(lambda x: failure if x[0] < 0.3 else x[0], [(0, 1)], budget=30)
    assert np.nanmin(history.values) < 0.301
    history = run_search(lambda x: failure if x.sum() < 1 else x @ x, [(0, 2)] * 2, budget=60)
    assert np.nanmin(history.values) < 0.52
    assert (history.x.sum(axis=1) < 1).mean() < 0.55


def test_isolated_failures_exclude_no_region():
    calls = itertools.count()
    history = run_search(lambda x: np.nan if next(calls) < 3 else (x[0] - 0.4) ** 2, [(0, 1)], budget=20)
    assert np.nanmin(history.values) < 1e-6


def test_returned_constraints_from_an_infeasible_start():
    history = run_search(
        lambda x: (x.sum(), [np.square(x - 0.8).sum() - 0.01, x[0] - 5]), [(0, 1)] * 2, budget=50
    )
    assert history.values[history.feasible].min() == pytest.approx(1.6 - 0.02**0.5, abs=1e-5)


@pytest.mark.parametrize("low", [-np.inf, 1.0])
def test_linear_constraints(low):
    space = Space(Space.from_bounds([(0, 1)] * 3).parameters, (LinearConstraint((1, 1, 1), low, 1.0),))
    history = run_search(lambda x: np.square(x - [0.9, 0.6, 0.4]).sum(), space, budget=45)
    assert history.values.min() == pytest.approx(0.27, abs=1e-6)


def test_integers_meet_their_constraint_after_rounding():
    space = Space(tuple(Parameter(n, 1, 10, step=1) for n in "abc"), (LinearConstraint((1, 1, 1), high=10),))
    assert run_search(lambda x: -x.prod(), space, budget=30).values.min() == -36


def test_every_kind_of_parameter():
    space = Space(
        (
            Parameter("rate", 1e-6, 1, log=True),
            Parameter("n", 1, 40, step=1),
            Parameter.choice("kind", 4),
            Parameter.choice("on", 2),
        )
    )

    def f(x):
        return (
            (np.log10(x[0]) + 2 + x[2] / 2) ** 2
            + ((x[1] - 29) / 10) ** 2
            + [2, 1, 0, 3][int(x[2])]
            + 1
            - x[3]
        )

    assert run_search(f, space, budget=70).values.min() < 1e-4


def test_the_first_guess_comes_first():
    assert run_search(evaluate_branin, BRANIN_BOUNDS, budget=2, first_guess=(1.1, 2.2)).x[0].tolist() == [
        1.1,
        2.2,
    ]


def test_imports_save_evaluations_even_from_outside_the_box():
    x = np.random.default_rng(0).uniform(-1, 2, (5000, 2))
    earlier = History.from_values(x, np.square(x - [1.2, 0.5]).sum(axis=1), imported=True)
    history = run_search(lambda x: np.square(x - [1.2, 0.5]).sum(), [(0, 1)] * 2, budget=5, history=earlier)
    best = select_incumbent(create_problem([(0, 1)] * 2, 5), history)
    assert best.value == pytest.approx(0.04, abs=1e-8)


@pytest.mark.parametrize("state", [None, {"version": 0}])
def test_the_search_converges_without_its_state(state):
    problem, history = create_problem(BRANIN_BOUNDS, 45), History.create_empty(2)
    while len(x := ask(problem, history, state).x):
        history = history.append_pending(x).tell(len(history), evaluate_branin(x[0]))
    assert history.values.min() < 0.3979


def test_a_slow_point_blocks_no_others():
    problem, history, state = create_problem(BRANIN_BOUNDS, 50), History.create_empty(2), None
    while len((proposal := ask(problem, history, state)).x):
        history, state = history.append_pending(proposal.x), proposal.state
        if len(history) not in (1, 8):
            history = history.tell(len(history) - 1, evaluate_branin(proposal.x[0]))
    assert len(history) == 50
    assert np.nanmin(history.values) < 0.3979


def test_one_seed_gives_the_same_points():
    assert np.array_equal(
        *(run_search(evaluate_branin, BRANIN_BOUNDS, budget=25, seed=7).x for _ in range(2))
    )


PARAMETERS = st.sampled_from(
    [
        Parameter("a", 0, 1),
        Parameter("b", -1e308, 1e308),
        Parameter("c", 1e-9, 1e9, log=True),
        Parameter("d", 1, 1000, step=1, log=True),
        Parameter("e", 0, 1, step=0.3),
        Parameter("f", 2, 2),
        Parameter("g", 1, 1 + 1e-15),
        Parameter.choice("h", 3),
    ]
)
VALUES = st.floats() | st.sampled_from([0.0, 1.0]) | st.floats(-1, 1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.lists(PARAMETERS, min_size=1, max_size=3),
    st.lists(VALUES, min_size=22, max_size=22),
    st.none() | st.lists(VALUES, min_size=3, max_size=7),
    st.integers(1, 4),
    st.sampled_from([None, True]),
)
def test_any_values_get_valid_points(parameters, values, constraints, count, noisy):
    space, remaining_values, returned = (
        Space(tuple(parameters)),
        iter(values),
        itertools.cycle(constraints or [None]),
    )
    f = (
        (lambda x: (next(remaining_values), [next(returned)]))
        if constraints
        else (lambda x: next(remaining_values))
    )
    history = run_search(f, space, budget=len(values), count=count, noisy=noisy)
    assert len(history) >= min(len(values), space.size, 5)
    best = select_incumbent(create_problem(space, 1, noisy=noisy), history)
    assert best is None or np.isfinite([best.value, best.noise, *(best.interval or ())]).all()
