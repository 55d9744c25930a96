"""How many evaluations the search needs."""

import numpy as np
import pytest

from kernelsos.solver.problem import History
from tests.solver.search.harness import (
    BRANIN_BOUNDS,
    count_evaluations_to_target,
    evaluate_branin,
    run_search,
)

SEEDS = range(3)


def evaluate_trid(x):
    return np.square(x - 1).sum() - x[1:] @ x[:-1]


def evaluate_rosenbrock(x):
    return (100 * np.square(x[1:] - x[:-1] ** 2) + np.square(1 - x[:-1])).sum()


def evaluate_rotated_ellipsoid(x):
    rotation = np.linalg.qr(np.random.default_rng(0).normal(size=(len(x), len(x))))[0]
    return np.logspace(0, 6, len(x)) @ np.square(rotation @ (x - 0.7))


def evaluate_two_basins(x):
    return -np.exp(-np.square(x - 0.45).sum() / 0.05) - 2 * np.exp(-np.square(x - [0.85, 0.15]).sum() / 0.02)


@pytest.mark.parametrize(
    ("f", "bounds", "target", "max_evaluations"),
    [
        (evaluate_branin, BRANIN_BOUNDS, 0.39788735772973816 + 1e-6, 35),
        (evaluate_trid, [(-20, 20)] * 6, -50 + 1e-6, 70),
        (evaluate_rosenbrock, [(-2, 3)] * 2, 1e-6, 70),
        (evaluate_rotated_ellipsoid, [(-5, 5)] * 4, 1e-6, 80),
        (lambda x: abs(x[0] - 0.3137), [(0, 1)], 1e-6, 35),
        (evaluate_two_basins, [(0, 1)] * 2, -2, 80),
    ],
    ids=["branin", "trid", "rosenbrock", "ellipsoid", "kink", "two basins"],
)
def test_reaches_the_minimum(f, bounds, target, max_evaluations):
    assert (
        np.median(
            [
                count_evaluations_to_target(target, f, bounds, budget=3 * max_evaluations, seed=seed)
                for seed in SEEDS
            ]
        )
        <= max_evaluations
    )


def test_batches_of_eight_take_a_quarter_of_the_rounds():
    counts = [
        count_evaluations_to_target(-50 + 1e-3, evaluate_trid, [(-20, 20)] * 6, budget=200, count=count)
        for count in (1, 8)
    ]
    assert np.ceil(counts[1] / 8) <= counts[0] / 4


def test_twenty_dimensions():
    history = run_search(lambda x: np.arange(1, 21) @ np.square(x - 0.3), [(-1, 1)] * 20, budget=100)
    assert history.values.min() < history.values[0] / 100


@pytest.mark.parametrize("digits", [6, 17])
def test_the_budget_goes_elsewhere_once_a_basin_is_exhausted(digits):
    history = run_search(lambda x: float(f"{np.cosh(x - 0.31).sum():.{digits}g}"), [(0, 1)] * 2, budget=60)
    assert history.values.min() < 2 + 2e-5
    assert (np.linalg.norm(history.x[25:] - 0.31, axis=1) > 0.01).sum() >= 22


def test_a_few_imports_still_leave_every_axis_sampled():
    x = np.random.default_rng(0).random((3, 4))
    history = run_search(
        evaluate_trid,
        [(0, 1)] * 4,
        budget=8,
        history=History.from_values(x, [evaluate_trid(p) for p in x], imported=True),
    )
    assert np.linalg.matrix_rank(history.x[3:] - history.x[3], tol=0.05) == 4


@pytest.mark.parametrize("seed", SEEDS)
def test_batches_of_eight_run_down_a_slope_to_its_corner(seed):
    slopes = np.logspace(0, 1, 5)
    assert (
        count_evaluations_to_target(0, lambda x: slopes @ x, [(0, 1)] * 5, budget=100, count=8, seed=seed)
        <= 48
    )
