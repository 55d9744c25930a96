"""A space is reported as exhausted only when that is true. Brute force is the reference."""

from itertools import product

import numpy as np
import pytest

from kernelsos.solver.problem import History, LinearConstraint, Parameter, Space
from kernelsos.solver.search import ask, repair, select_incumbent
from tests.solver.search.harness import create_problem, run_search

GRID = Space((Parameter("a", 1, 3, step=1), Parameter("b", 1, 3, step=1)))


def create_random_space(rng):
    parameters = tuple(Parameter(name, 0, rng.choice([3, 100]), step=rng.choice([1, 1.5])) for name in "abc")
    constraint = LinearConstraint(tuple(rng.choice([1.0, 2.0], 3)), rng.choice([-np.inf, 2]), 4)
    space = Space(parameters, (constraint,))
    points = np.array(list(product(*(np.arange(0, 4.1, p.step) for p in parameters))))
    return space, points[space.contains(points)]


@pytest.mark.parametrize("seed", range(6))
def test_every_feasible_point_is_evaluated_before_exhaustion(seed):
    space, expected = create_random_space(np.random.default_rng(seed))
    history = run_search(lambda x: np.cos(x @ [1, 2, 3]), space, budget=100, noisy=False, count=1 + seed % 3)
    assert sorted(history.x.tolist()) == expected.tolist()
    assert ask(create_problem(space, 100, noisy=False), history, None).reason == "exhausted"


@pytest.mark.parametrize("seed", range(3))
def test_box_splitting_finds_the_last_point(seed):
    space, points = create_random_space(rng := np.random.default_rng(seed))
    points = rng.permutation(points)
    assert repair._find_new_by_splitting(space, points[1:], points[-1]).tolist() == points[0].tolist()
    assert repair._find_new_by_splitting(space, points, points[-1]) is None


def test_the_best_point_is_repeated_once_unless_noise_is_excluded():
    history = run_search(np.sum, GRID, budget=50)
    assert len(history) == 10 and history.x[-1].tolist() == [1, 1]
    assert ask(create_problem(GRID, 50), history, None).reason == "exhausted"
    assert ask(create_problem(GRID, 50), History.create_empty(2), None, 50).reason == "waiting"


@pytest.mark.parametrize("noisy", [None, True])
def test_a_noisy_space_is_never_exhausted(noisy):
    rng = np.random.default_rng(0)
    history = run_search(lambda x: x.sum() + rng.normal(0, 0.5), GRID, budget=30, noisy=noisy)
    incumbent = select_incumbent(create_problem(GRID, 30, noisy=noisy), history)
    assert len(history) == 30 and history.x[incumbent.row].tolist() == [1, 1]
    assert incumbent.interval[0] < 2 < incumbent.interval[1]


def test_a_point_of_unknown_feasibility_is_evaluated_again():
    earlier = History.from_values([[1, 1]], [2], imported=True)
    history = run_search(lambda x: (x.sum(), [-1]), GRID, budget=50, noisy=False, history=earlier)
    assert len(np.unique(history.x[history.feasible], axis=0)) == 9
