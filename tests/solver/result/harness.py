"""Helpers that compute a result and verify its certificate."""

import json

import numpy as np

from kernelsos.solver.problem import Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

LINE, SQUARE = Space.from_bounds([(0, 1)]), Space.from_bounds([(0, 1)] * 2)


def compute_verified_result(space, history, **settings):
    problem = Problem(space=space, **{"budget": len(history), "seed": 0, **settings})
    result, sign = compute_result(problem, history), -1 if problem.maximize else 1
    verification = verify(json.loads(json.dumps(result.certificate, allow_nan=False)))
    assert verification.valid, verification.lines
    assert sign * result.estimate <= sign * result.best.value
    if result.bound:
        assert sign * result.bound.value <= sign * result.estimate
        assert result.gap == sign * (result.best.value - result.bound.value)
    else:
        assert result.no_bound_reason and result.gap is None and not result.stop_criterion
    return result


def sample_points(space, n=80):
    return space.from_unit(np.random.default_rng(0).random((n, space.dim)))


def quadratic(u):
    return np.square(u - 0.4).sum(axis=1)
