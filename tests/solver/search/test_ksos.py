"""The published algorithm, through the one search loop."""

import numpy as np
import pytest

from kernelsos.solver.problem import History, KsosSettings, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.search import ask
from kernelsos.solver.search.options.strategies import KsosOptions
from kernelsos.solver.search.strategies.ksos import compute_round_ends

BOX = Space.from_bounds([(-5, 10), (0, 15)])


def evaluate_branin(x):
    """Shifted so that its minimum is 0."""
    a, b = x
    wave = 10 * (1 - 1 / (8 * np.pi)) * (np.cos(a) + 1)
    return (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2 + wave


def evaluate_quadratic(x):
    return np.square(x - 3).sum()


def create_problem(budget=100, space=BOX, seed=0, maximize=False, backend="native", **settings):
    ksos = KsosSettings(**settings)
    return Problem(
        space=space, budget=budget, seed=seed, maximize=maximize, backend=backend, method="ksos", ksos=ksos
    )


def run_search(f, problem, count=100, history=None):
    history = history or History.create_empty(len(problem.space.parameters))
    while len(x := ask(problem, history, None, count).x):
        history = history.append_pending(x)
        for row in np.flatnonzero(history.pending):
            history = history.tell(row, f(history.x[row]))
    assert problem.space.contains(history.x).all() and len(np.unique(history.x, axis=0)) == len(history)
    return history


@pytest.mark.parametrize("seed", range(3))
def test_branin_within_100_evaluations(seed):
    assert run_search(evaluate_branin, create_problem(seed=seed)).values.min() < 1e-5


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"kernel": "laplace"}, 1e-2),
        ({"kernel": "gaussian"}, 1e-5),
        ({"kernel": "polynomial", "degree": 3}, 1e-3),
        ({"smoothness": 2.2}, 1e-4),
        ({"lam": 1e-6}, 1e-4),
        ({"length": 5}, 1e-4),
        ({"shrink": 0.8}, 1e-4),
        ({"restarts": 0}, 1e-3),
        ({"backend": "scs"}, 1e-5),
    ],
)
def test_each_setting_changes_the_points_and_still_converges(settings, error):
    history = run_search(evaluate_quadratic, create_problem(60, **settings))
    assert history.values.min() < error
    assert not np.array_equal(history.x, run_search(evaluate_quadratic, create_problem(60)).x)


def test_a_round_ends_with_z_and_the_next_samples_a_smaller_region_around_it():
    x = run_search(evaluate_quadratic, create_problem(60, restarts=2, shrink=0.1)).x
    assert np.linalg.norm(x[19] - 3) < np.linalg.norm(x[:19] - 3, axis=1).min() / 3
    assert np.abs(x[20:39] - x[19]).max() <= 0.75 and np.ptp(x[40:59], axis=0).max() <= 0.15


def test_z_waits_for_its_samples():
    problem = create_problem(40, restarts=1)
    first = ask(problem, History.create_empty(2), None, 40)
    assert (len(first.x), first.reason) == (19, "waiting")


def test_the_points_do_not_depend_on_concurrency_or_direction():
    alone = run_search(evaluate_branin, create_problem(40), count=1).x
    assert np.array_equal(alone, run_search(evaluate_branin, create_problem(40), count=7).x)
    assert np.array_equal(
        alone, run_search(lambda x: -evaluate_branin(x), create_problem(40, maximize=True)).x
    )


@pytest.mark.parametrize("budget", [1, 2, 3, 11])
@pytest.mark.parametrize("restarts", [None, 0, 50])
def test_any_budget_is_spent_exactly(budget, restarts):
    assert len(run_search(evaluate_quadratic, create_problem(budget, restarts=restarts))) == budget


def test_a_large_budget_makes_rounds_longer_instead_of_regions_too_narrow():
    assert (
        len(compute_round_ends(create_problem(10**6), KsosOptions()))
        == len(compute_round_ends(create_problem(10**4), KsosOptions()))
        < 100
    )


@pytest.mark.parametrize("f", [lambda x: 2.0, lambda x: np.nan])
def test_values_that_say_nothing(f):
    assert len(run_search(f, create_problem(30))) == 30


def test_failures_and_earlier_results():
    earlier = History.from_values([[1.0, 1.0], [9.0, 9.0]], [8, np.nan], imported=True)
    history = run_search(
        lambda x: np.nan if x[0] > 5 else evaluate_quadratic(x), create_problem(), history=earlier
    )
    assert len(history) == 102 and np.nanmin(history.values) < 1e-3


def test_integers_choices_and_constraints():
    parameters = (Parameter("a", 0, 9, step=1), Parameter("b", 0.1, 10, log=True), Parameter.choice("c", 3))
    space = Space(parameters, (LinearConstraint((1, 1, 0), high=8),))
    assert run_search(lambda x: evaluate_quadratic(x[:2]) + x[2], create_problem(80, space)).values.min() < 2
