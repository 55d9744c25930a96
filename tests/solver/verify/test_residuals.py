"""The bound on a sum of squares, and its certificate."""

import copy
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy.optimize import least_squares

from kernelsos.solver.bounds.residuals import select_model_rows
from kernelsos.solver.problem import History, Output, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

TIMES = np.linspace(0, 4, 60)
NOISE = 0.05 * np.random.default_rng(0).normal(size=len(TIMES))


def compute_decay(x):
    return (1 + x[0]) * np.exp(-(1 + x[1]) * TIMES) - 1.4 * np.exp(-1.7 * TIMES) - NOISE


def analyze_points(compute_residuals, x):
    residuals = np.array([compute_residuals(point) for point in x])
    history = History.from_values(x, np.square(residuals).sum(axis=1))
    problem = Problem(
        space=Space.from_bounds([(0, 1)] * 2), budget=100, seed=0, outputs=(Output("r", measured=0),)
    )
    return compute_result(problem, replace(history, residuals=residuals, residual_count=len(TIMES)))


@cache
def create_certificate():
    result = analyze_points(compute_decay, np.random.default_rng(0).random((25, 2)))
    return json.loads(json.dumps(result.certificate, allow_nan=False))


def test_bound_is_just_below_a_minimum_that_no_sample_reached():
    certificate, minimum = create_certificate(), 2 * least_squares(compute_decay, [0.5, 0.5]).cost
    assert 0.95 * minimum < certificate["lower_bound"]["value"] <= minimum < min(certificate["values"])
    assert verify(certificate).valid


@pytest.mark.parametrize("count", [1, 8, 25])
def test_bound_is_zero_where_the_right_frequency_was_never_sampled(count):
    x = np.random.default_rng(0).random((count, 2)) * [1, 0.7]
    result = analyze_points(lambda x: (1 + x[0]) * np.sin(30 * x[1] * TIMES) - np.sin(28 * TIMES), x)
    assert result.bound.value == 0
    assert verify(result.certificate).valid


@pytest.mark.parametrize(
    ("path", "change"),
    [
        (("lower_bound", "value"), lambda value: 1.01 * value),
        (("lower_bound", "value"), lambda value: -1.0),
        (("lower_bound", "kind"), lambda kind: "proven"),
        (("residuals", "rows"), lambda rows: rows[::-1]),
        (("residuals", "vectors", 3), lambda vector: [-each for each in vector]),
        (("residuals", "vectors", 3, 0), lambda value: value + 0.1),
        (("residuals", "process"), lambda process: None),
        (("residuals", "process", "lengths"), lambda lengths: [0.1, 0.1]),
        (("residuals", "process", "nugget"), lambda nugget: 0.01),
        (("residuals", "process", "ridge"), lambda ridge: 1e-6 * ridge),
        (("residuals", "process", "probes"), lambda probes: [[0.0, 0.0]]),
        (("residuals", "process", "probes"), lambda probes: []),
    ],
)
def test_altered_field_is_rejected(path, change):
    certificate = parent = copy.deepcopy(create_certificate())
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = change(parent[path[-1]])
    assert not verify(certificate).valid


def test_long_history_keeps_more_rows_near_the_best_point():
    u = np.linspace(0, 1, 2001)[:, None]
    rows = select_model_rows(u, u[:, 0], 0, 30)
    assert (rows[0], len(set(rows))) == (0, 30)
    assert (u[rows] < 0.25).sum() > 2 * (u[rows] > 0.75).sum() > 0
