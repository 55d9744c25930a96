from dataclasses import replace

import numpy as np
import pytest

from kernelsos.solver.problem import History
from kernelsos.solver.search import select_incumbent
from tests.solver.search.harness import create_problem, run_search

BOX = [(0, 1)] * 2


def evaluate_quadratic(x):
    return np.square(x - [0.3, 0.7]).sum(axis=-1)


def test_noise_is_detected_and_the_incumbent_beats_the_lowest_draw():
    incumbent_values, lowest_draw_values, covered = [], [], 0
    for seed in range(5):
        rng = np.random.default_rng(seed)
        history = run_search(
            lambda x, rng=rng: evaluate_quadratic(x) + rng.normal(0, 0.02), BOX, budget=60, seed=seed
        )
        best = select_incumbent(create_problem(BOX, 60), history)
        assert best.noise == pytest.approx(0.02, rel=0.5)
        assert best.observed == history.values[best.row]
        incumbent_values.append(evaluate_quadratic(history.x[best.row]))
        lowest_draw_values.append(evaluate_quadratic(history.x[history.values.argmin()]))
        covered += best.interval[0] < incumbent_values[-1] < best.interval[1]
    assert np.mean(incumbent_values) < min(np.mean(lowest_draw_values), 0.004)
    assert covered >= 4


@pytest.mark.parametrize(
    "f",
    [
        lambda x: evaluate_quadratic(x) + 0.05 * np.sin(900 * x).sum(),
        lambda x: np.sqrt(np.abs(x - 0.37)).sum(),
        lambda x: evaluate_quadratic(x) + (x[0] < 0.4),
    ],
    ids=["ripples", "cusp", "cliff"],
)
def test_a_rough_function_is_not_noisy(f):
    assert not select_incumbent(create_problem(BOX, 100), run_search(f, BOX, budget=100)).noisy


@pytest.mark.parametrize(("values", "noisy"), [([1.0, 1.2, 1.1], True), ([1.0, 1.0, 1.0 + 1e-13], False)])
def test_repeated_points(values, noisy):
    earlier = History.from_values([[0.5], [0.5], [0.5 + 1e-13]], values, imported=True)
    for history in (earlier, run_search(lambda x: 4 * x[0] ** 2, [(0, 1)], budget=12, history=earlier)):
        assert select_incumbent(create_problem([(0, 1)], 12), history).noisy == noisy
    assert history.values.min() < 0.05


def test_standard_errors_weigh_the_values_when_maximizing():
    x = np.random.default_rng(0).random((40, 2))
    values, errors = -evaluate_quadratic(x), np.full(40, 0.01)
    outlier_row = values.argmin()
    values[outlier_row], errors[outlier_row] = 0.5, 2.0
    best = select_incumbent(
        create_problem(BOX, 1, maximize=True), replace(History.from_values(x, values), std_errors=errors)
    )
    assert evaluate_quadratic(x[best.row]) < 0.02
    assert best.interval[0] < -evaluate_quadratic(x[best.row]) < best.interval[1]
    assert best.noise == pytest.approx(0.01, rel=0.5)


def test_rounding_at_a_minimum_of_zero_is_not_noise():
    x = np.random.default_rng(0).random((20, 2))
    history = History.from_values(
        [*x, [0.3, 0.7], [0.3, 0.7 + 1e-16], [0.3, 0.7]], [*evaluate_quadratic(x), 0, 5e-32, 2e-31]
    )
    assert not select_incumbent(create_problem(BOX, 30), history).noisy
