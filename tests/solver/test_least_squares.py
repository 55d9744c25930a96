"""`least_squares`, end to end. SciPy's solver with finite differences gives the reference minima."""

import json

import numpy as np
import pytest
from scipy import optimize

from kernelsos.solver import Optimizer, Parameter, least_squares
from kernelsos.solver.verify import verify

TIMES = np.linspace(0, 4, 40)
BOUNDS = [(0.5, 5), (0.1, 3), (-1, 1)]


def simulate_decay(x, times=TIMES):
    return x[0] * np.exp(-x[1] * times) + x[2]


NOISE = 0.02 * np.random.default_rng(0).normal(size=len(TIMES))
MEASURED = simulate_decay([2, 0.8, 0.3]) + NOISE


def compute_residuals(x):
    return simulate_decay(x) - MEASURED


def compute_sum(x):
    return np.square(compute_residuals(x)).sum()


REFERENCE = optimize.least_squares(compute_residuals, [2, 0.8, 0.3], ftol=1e-14, xtol=1e-14)
MINIMUM = 2 * REFERENCE.cost


def test_fit_reaches_the_minimum_in_few_evaluations():
    result = least_squares(compute_residuals, BOUNDS, budget=18, seed=0)
    assert result.fun == pytest.approx(MINIMUM, rel=1e-6)
    assert np.array_equal(result.residuals, compute_residuals(result.x))
    assert result.nfev == 18


def test_tolerance_stops_on_a_valid_bound():
    result = least_squares(compute_residuals, BOUNDS, budget=150, std_error=0.02, tolerance=1, seed=0)
    assert result.stop_reason == "tolerance"
    assert result.fun - 1 <= result.lower_bound <= MINIMUM / 0.02**2
    assert result.bound["kind"] == "statistical"
    assert verify(json.loads(json.dumps(result.certificate, allow_nan=False))).valid


def test_log_integer_and_categorical_parameters():
    def compute_mixed(x):
        shape = (TIMES, np.sqrt(TIMES), np.sin(TIMES))[int(x[3])]
        return (
            x[0] * np.exp(-x[1] * TIMES)
            + 0.1 * x[2] * shape
            - 30 * np.exp(-0.5 * TIMES)
            - 0.7 * np.sin(TIMES)
        )

    bounds = [
        Parameter("a", 1, 1e3, log=True),
        (0.1, 3),
        Parameter("n", 1, 9, step=1),
        Parameter.choice("c", 3),
    ]
    result = least_squares(compute_mixed, bounds, budget=60, seed=0)
    assert result.x == pytest.approx([30, 0.5, 7, 2], rel=1e-5)
    assert np.isnan(result.std_errors).tolist() == [False, False, True, True]


def test_discrete_space_is_searched_and_exhausted():
    bounds = [Parameter(name, 0, 3, step=1) for name in "ab"]
    result = least_squares(lambda x: [x[0] - 2.2, x[0] * x[1] - 6], bounds, budget=30, noisy=False, seed=0)
    assert (result.x.tolist(), result.stop_reason, result.nfev) == ([2, 3], "exhausted", 16)


@pytest.mark.parametrize(
    "constraint",
    [
        optimize.LinearConstraint([[1, 1, 0]], ub=2.5),
        optimize.LinearConstraint([[1, 0, 1]], 2.5, 2.5),
        optimize.NonlinearConstraint(lambda x: x[0] * x[1], -np.inf, 1.2),  # the center violates it
    ],
    ids=["inequality", "equality", "returned"],
)
def test_active_constraint(constraint):
    expected = optimize.minimize(
        compute_sum, [1.5, 0.5, 0.3], method="SLSQP", constraints=constraint, tol=1e-12
    )
    result = least_squares(compute_residuals, BOUNDS, budget=50, constraints=constraint, seed=0)
    assert expected.fun > 1.5 * MINIMUM
    assert result.fun == pytest.approx(expected.fun, rel=2e-3)
    assert result.lower_bound <= expected.fun * (1 + 1e-6)
    assert verify(result.certificate).valid


@pytest.mark.parametrize(
    "failure", [{"error": "diverged"}, np.full(len(TIMES), 1e30)], ids=["error", "penalty"]
)
def test_failures_at_the_center_and_beside_the_minimum(failure):
    def compute_or_fail(x):
        return failure if x[1] > 1.5 or x[0] < 1.95 else compute_residuals(x)

    result = least_squares(compute_or_fail, BOUNDS, budget=40, seed=0)
    assert result.fun == pytest.approx(MINIMUM, rel=1e-4)
    assert 0 < (~(result.history.values < 1e30)).sum() < 20  # two thirds of the box fail


@pytest.mark.parametrize("noisy", [True, None], ids=["declared", "detected"])
def test_noisy_simulation(noisy):
    rng = np.random.default_rng(1)
    result = least_squares(
        lambda x: compute_residuals(x) + 0.02 * rng.normal(size=len(TIMES)),
        BOUNDS,
        budget=60,
        noisy=noisy,
        seed=0,
    )
    assert result.interval is not None
    assert compute_sum(result.x) < 1.2 * MINIMUM


def test_batches_need_few_rounds():
    optimizer = Optimizer(BOUNDS, budget=45, seed=0, outputs=[{"name": "y", "measured": MEASURED}])
    for _ in range(9):
        for x in optimizer.ask(5)[::-1]:
            optimizer.tell(x, {"outputs": {"y": simulate_decay(x)}})
    assert len(np.unique(optimizer.history.x, axis=0)) == 45
    assert optimizer.history.values.min() == pytest.approx(MINIMUM, rel=1e-4)


def test_earlier_results_replace_the_design():
    points = REFERENCE.x + np.random.default_rng(0).uniform(-0.3, 0.3, (12, 3))
    earlier = [(x, compute_residuals(x)) for x in points]
    result = least_squares(compute_residuals, BOUNDS, budget=3, evaluations=earlier, seed=0)
    assert result.fun == pytest.approx(MINIMUM, rel=1e-3)


def test_restarts_find_the_frequency_from_a_wrong_first_guess():
    def compute_wave(x):
        return x[0] * np.sin(x[1] * TIMES + x[2]) - 1.5 * np.sin(4 * TIMES + 1) - NOISE

    bounds, guess = [(0.3, 3), (1, 25), (0, 6.3)], [1, 20, 3]
    result = least_squares(compute_wave, bounds, budget=120, x0=guess, target_value=NOISE @ NOISE, seed=0)
    assert result.history.x[0].tolist() == guess
    assert result.stop_reason == "target"


def test_long_vectors_are_compressed():
    times = np.linspace(0, 4, 3000)
    measured = simulate_decay([2, 0.8, 0.3], times) + 0.02 * np.random.default_rng(0).normal(size=3000)
    expected = optimize.curve_fit(lambda t, *x: simulate_decay(x, t), times, measured, [2, 0.8, 0.3])
    result = least_squares(lambda x: simulate_decay(x, times) - measured, BOUNDS, budget=30, seed=0)
    assert result.x == pytest.approx(expected[0], rel=1e-5)
    assert result.std_errors == pytest.approx(np.sqrt(expected[1].diagonal()), rel=0.01)
    assert result.history.residuals.shape[1] <= 31
    assert verify(result.certificate).valid


@pytest.mark.parametrize(
    "compute",
    [
        lambda x: [1, 2],
        lambda x: [0, 0],
        lambda x: x[0] - 0.3,
        lambda x: 1e150 * (x - 0.3),
        lambda x: np.floor(9 * x),
    ],
    ids=["constant", "zero", "one residual", "huge", "staircase"],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_residuals(compute):
    result = least_squares(compute, [(0, 1)] * 2, budget=25, seed=0)
    assert result.nfev == len(np.unique(result.history.x, axis=0)) == 25
    assert 0 <= result.lower_bound <= result.fun
    assert verify(result.certificate).valid
    json.dumps(result.calibration, allow_nan=False)


def test_maximizing_is_refused():
    with pytest.raises(ValueError, match="direction must be 'minimize'"):
        least_squares(compute_residuals, BOUNDS, budget=5, direction="maximize")


def test_a_proven_bound_is_never_negative():
    result = least_squares(compute_residuals, BOUNDS, budget=10, seed=0, assume={"lipschitz": 1e7})
    assert result.lower_bound == 0
    assert verify(result.certificate).valid
