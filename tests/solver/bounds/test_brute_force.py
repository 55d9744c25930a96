"""Every kind of proof, against brute force on small stepped, constrained and noisy spaces."""

import json
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest

from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify


@dataclass
class Instance:
    """A random quadratic on a grid, with its points listed in integer arithmetic."""

    space: Space
    x: np.ndarray  # the points that meet the linear constraints
    values: np.ndarray
    constraints: np.ndarray  # returned with each value
    constants: dict


def create_instance(rng):
    d, denominator = rng.integers(1, 4), rng.choice([1, 4, 10])
    lows, level_counts = rng.integers(-3, 3, d), rng.integers(4, 8 - d + 1, d)
    grid = lows + np.array(list(product(*map(range, level_counts))))
    parameters = tuple(
        Parameter(f"x{j}", grid[0, j] / denominator, grid[-1, j] / denominator, step=1 / denominator)
        for j in range(d)
    )
    linear_constraints = []
    for _ in range(rng.integers(3)):
        coefficients, sign = rng.integers(-3, 4, d), rng.choice([-1, 1])
        totals = sign * grid @ coefficients
        limit = np.sort(totals)[int(0.8 * len(totals))]
        grid = grid[totals <= limit]
        side = {"high" if sign > 0 else "low": sign * limit / denominator}
        linear_constraints.append(LinearConstraint(tuple(map(float, coefficients)), **side))
    space, x = Space(parameters, tuple(linear_constraints)), grid / denominator
    matrix, center = rng.normal(size=(d, d)), rng.uniform(space.low, space.high)
    hessian = matrix + matrix.T
    curvature = 1.001 * np.linalg.norm(hessian, 2)
    constraints = rng.normal(-0.7, 1, (len(x), rng.integers(2)))
    constraints[rng.integers(len(x))] = -1
    lipschitz = curvature * np.linalg.norm(space.high - space.low)
    values = np.einsum("ij,jk,ik->i", x - center, hessian, x - center) / 2
    constants = {"lipschitz": lipschitz, "curvature": curvature, "polynomial_degree": 2}
    return Instance(space, x, values, constraints, constants)


def compute_proven_bound(instance, rows, errors=0, maximize=False, **settings):
    """Return the proven bound, negated if `maximize`, from the evaluations at `rows`; or None."""
    sign = -1 if maximize else 1
    history = History.from_values(instance.x[rows], sign * (instance.values[rows] + errors))
    history = replace(history, constraints=instance.constraints[rows])
    problem = Problem(space=instance.space, budget=999, seed=0, maximize=maximize, **settings)
    result = compute_result(problem, history)
    if result.certificate:
        verification = verify(json.loads(json.dumps(result.certificate, allow_nan=False)))
        assert verification.valid, verification.lines
    return sign * result.bound.value if result.bound and result.bound.kind == "proven" else None


@pytest.fixture(autouse=True)
def limit_cell_count(monkeypatch):
    monkeypatch.setattr("kernelsos.solver.bounds.cells.tree.MAX_CELLS", 200)


@pytest.mark.parametrize("seed", range(20))
def test_an_enumeration_is_proven_exactly_when_it_is_complete_and_deterministic(seed):
    rng = np.random.default_rng(seed)
    instance = create_instance(rng)
    minimum = instance.values[(instance.constraints <= 0).all(axis=1)].min()
    rows = rng.permutation(len(instance.x))
    repeated = np.append(rows, rows[-1])
    noise = rng.uniform(-0.1, 0.1, len(repeated))
    assert compute_proven_bound(instance, repeated, maximize=bool(seed % 2)) == minimum
    assert compute_proven_bound(instance, repeated[1:]) is None
    assert compute_proven_bound(instance, rows, noise[1:]) is None
    assert compute_proven_bound(instance, repeated, noise) is None
    bound = compute_proven_bound(instance, repeated, noise, assume=Assumptions(value_error=0.1))
    assert minimum - 0.2 <= bound <= minimum


@pytest.mark.parametrize("name", ["lipschitz", "curvature", "polynomial_degree"])
@pytest.mark.parametrize("value_error", [None, 0.05])
def test_a_proof_from_a_true_assumption_holds_at_every_point(name, value_error):
    proof_count = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        instance = create_instance(rng)
        rows = rng.permutation(len(instance.x))[: min(len(instance.x) - 1, 25)]
        errors = 0.999 * (value_error or 0) * rng.choice([-1, 1], len(rows))
        assume = Assumptions(**{name: instance.constants[name]}, value_error=value_error)
        bound = compute_proven_bound(instance, rows, errors, bool(seed % 2), assume=assume)
        if bound is not None:
            proof_count += 1
            assert bound <= instance.values.min(), seed
    assert proof_count >= 9
