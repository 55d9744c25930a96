"""Parameter importances against analytic Sobol indices, and slices through failures."""

from dataclasses import replace

import numpy as np
import pytest

from kernelsos.app.dashboard.landscape import compute_landscape
from kernelsos.solver import minimize
from kernelsos.solver.problem import History, Problem, Space


def compute_power_variance(power):
    """Return the variance of x ** `power`, for x uniform on [0, 1]."""
    return 1 / (2 * power + 1) - 1 / (power + 1) ** 2


def compute_exponential_effects(rates):
    """Return the total effects of exp(`rates` · x), up to a common factor."""
    means, mean_squares = np.expm1(rates) / rates, np.expm1(2 * rates) / (2 * rates)
    return 1 - means**2 / mean_squares


RATES = np.array([7.0, 2.0, 0.5])
FUNCTIONS = {  # each with its total effects
    "steep": (
        lambda x: 1000 * x[0] ** 12 + 10 * (x[1] - 0.5) ** 2,
        [1000**2 * compute_power_variance(12), 10**2 / 180],
    ),
    "two steep terms": (
        lambda x: 300 * x[0] ** 8 + 150 * x[1] ** 4 + x[2],
        [300**2 * compute_power_variance(8), 150**2 * compute_power_variance(4), 1 / 12],
    ),
    "exponential": (lambda x: np.exp(RATES @ x), compute_exponential_effects(RATES)),
}


def compute_unit_landscape(history, maximize=False):
    problem = Problem(
        space=Space.from_bounds([(0, 1)] * history.x.shape[1]), budget=60, seed=0, maximize=maximize
    )
    best_row = int(np.nanargmin(-history.values if maximize else history.values))
    return compute_landscape(problem, history, best_row, None)


def assert_importances(landscape, effects):
    expected = {f"x{index}": effect / sum(effects) for index, effect in enumerate(effects)}
    assert landscape.importance_reliable
    assert {each.parameter: each.importance for each in landscape.slices} == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_importances_match_the_sobol_indices(name, sign):
    function, effects = FUNCTIONS[name]
    x = np.random.default_rng(1).random((60, len(effects)))
    history = History.from_values(x, [sign * function(row) for row in x])
    assert_importances(compute_unit_landscape(history, maximize=sign < 0), effects)


def test_importances_and_slices_hold_on_the_clustered_points_of_a_search():
    function, effects = FUNCTIONS["steep"]
    landscape = compute_unit_landscape(minimize(function, [(0, 1)] * 2, budget=60, seed=1).history)
    assert_importances(landscape, effects)
    at, mean = np.array(landscape.slices[1].at), landscape.slices[1].mean
    assert mean == pytest.approx(10 * (at - 0.5) ** 2, abs=0.75)


@pytest.mark.parametrize(("point_count", "frequency"), [(6, 1), (60, 60)])
def test_importances_are_unreliable_with_few_points_or_unresolved_detail(point_count, frequency):
    x = np.random.default_rng(0).random((point_count, 3))
    landscape = compute_unit_landscape(History.from_values(x, np.sin(frequency * x).prod(axis=1)))
    assert not landscape.importance_reliable


def test_slices_mark_a_region_of_failures():
    x = np.random.default_rng(0).random((80, 2))
    values = np.square(x - 0.3).sum(axis=1)
    history = replace(History.from_values(x, values), values=np.where(x[:, 0] > 0.7, np.nan, values))
    slices = {each.parameter: each for each in compute_unit_landscape(history).slices}
    at, near_failure = np.array(slices["x0"].at), np.array(slices["x0"].near_failure)
    assert near_failure[at > 0.8].all() and not near_failure[at < 0.6].any()
    assert not any(slices["x1"].near_failure)
