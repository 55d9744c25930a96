"""A proof by enumeration is given only for a deterministic objective whose every point is resolved."""

import json
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from kernelsos.solver.problem import Assumptions, History, LinearConstraint, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.verify import verify

LINE = Space((Parameter("n", 0, 2, step=1),))


def compute_verified_result(space, x, values, constraints=None, **settings):
    history = History.from_values(np.reshape(x, (len(values), -1)), values)
    if constraints is not None:
        history = replace(history, constraints=np.reshape(constraints, (len(values), -1)).astype(float))
    result = compute_result(Problem(space=space, budget=100, seed=0, **settings), history)
    verification = verify(json.loads(json.dumps(result.certificate, allow_nan=False)))
    assert verification.valid, verification.lines
    return result


def is_proven(result):
    return result.bound is not None and result.bound.kind == "proven"


def test_undeclared_noise_is_ruled_out_by_a_repeat():
    result = compute_verified_result(LINE, [0, 1, 2], [3, 1, 2])
    assert not is_proven(result) and "none was evaluated twice" in result.no_bound_reason
    assert compute_verified_result(LINE, [0, 1, 2, 1], [3, 1, 2, 1]).bound.value == 1


@pytest.mark.parametrize("settings", [{"noisy": False}, {"assume": Assumptions(value_error=0)}])
def test_a_declaration_replaces_the_repeat(settings):
    assert is_proven(compute_verified_result(LINE, [0, 1, 2], [3, 1, 2], **settings))


@pytest.mark.parametrize("noisy", [None, False])
@pytest.mark.parametrize("assume", [{}, {"lipschitz": 1e31}, {"curvature": 1e31}, {"polynomial_degree": 2}])
def test_a_huge_value_does_not_mask_conflicting_repeats(noisy, assume):
    result = compute_verified_result(
        LINE, [0, 1, 2, 1], [3, 1, 1e30, 7], noisy=noisy, assume=Assumptions(**assume)
    )
    assert not is_proven(result) and result.contradictions == [1, 3]


def test_a_point_of_unknown_feasibility_is_neither_the_minimizer_nor_resolved():
    result = compute_verified_result(LINE, [0, 1, 2], [3, 1, 2], [-1, np.nan, -1], noisy=False)
    assert result.best.row == 2 and not is_proven(result)
    assert "lack a constraint value" in result.no_bound_reason
    resolved = compute_verified_result(
        LINE, [0, 1, 2, 1], [3, 1, 2, 1], [-1, np.nan, -1, np.inf], noisy=False
    )
    assert resolved.bound.value == 2


@pytest.mark.parametrize("assume", [{"lipschitz": 2}, {"curvature": 2}, {"polynomial_degree": 2}])
def test_a_point_of_unknown_feasibility_is_no_witness(assume):
    x = np.linspace(0, 1, 9)
    constraints = np.where(np.arange(9) % 2, np.nan, -1)
    certificate = compute_verified_result(
        Space.from_bounds([(0, 1)]), x, (x - 0.4) ** 2, constraints, assume=Assumptions(**assume)
    ).certificate
    leaves = certificate["cells"]["tree"] if "cells" in certificate else [certificate["polynomial"]["nodes"]]
    assert {row % 2 for leaf in leaves if isinstance(leaf, list) for row in leaf} == {0}


def test_a_value_that_is_no_witness_can_contradict_the_curvature():
    x = np.linspace(0, 1, 9)
    values, constraints = (x - 0.4) ** 2 + (np.arange(9) == 3), np.where(np.arange(9) == 3, np.nan, -1)
    result = compute_verified_result(
        Space.from_bounds([(0, 1)]), x, values, constraints, assume=Assumptions(curvature=2), noisy=False
    )
    assert not is_proven(result) and 3 in result.contradictions


def test_a_constraint_that_changes_sign_at_one_point_voids_the_proof():
    result = compute_verified_result(LINE, [0, 1, 2, 2], [3, 1, 2, 2], [-1, 1, -1, 1])
    assert not is_proven(result) and "both met and violated" in result.no_bound_reason


def test_an_intermittent_failure_voids_the_proof_only_if_another_point_has_only_failed():
    assert is_proven(compute_verified_result(LINE, [0, 1, 2, 2], [3, 1, 2, np.nan], noisy=False))
    result = compute_verified_result(LINE, [0, 1, 2, 2], [3, np.nan, 2, np.nan], noisy=False)
    assert not is_proven(result) and "both failed and succeeded" in result.no_bound_reason


@pytest.mark.parametrize("high", [100, 10**9])
def test_a_small_feasible_set_in_a_huge_box_is_proven(high):
    space = Space(tuple(Parameter(n, 0, high, step=1) for n in "abc"), (LinearConstraint((1, 1, 1), high=4),))
    x = np.array([point for point in product(range(5), repeat=3) if sum(point) <= 4])
    values = -x @ [1, 3, 2]
    result = compute_verified_result(space, x, values, noisy=False)
    assert is_proven(result) and result.bound.value == -12
    assert not is_proven(compute_verified_result(space, x[1:], values[1:], noisy=False))
    result.certificate["constraints"][0]["max"] = 5.0
    assert "never tried" in verify(result.certificate).lines[1]


@pytest.mark.parametrize("step", [100 / 6, 16.666666667])
@pytest.mark.parametrize("constraints", [(), (LinearConstraint((1,), high=100),)])
def test_the_last_fractional_step_reaches_the_upper_limit(step, constraints):
    space = Space((Parameter("a", 0, 100, step),), constraints)
    x = space.enumerate_points()
    result = compute_verified_result(space, x, -x[:, 0], noisy=False)
    assert is_proven(result) and result.bound.value == -100
    truncated = compute_verified_result(space, x[:-1], -x[:-1, 0], noisy=False).certificate
    assert "enumeration" not in truncated
    truncated.pop("margin", None)
    truncated |= {key: result.certificate[key] for key in ("assume", "enumeration")}
    truncated["lower_bound"] = result.certificate["lower_bound"] | {"value": min(truncated["values"])}
    assert "[100.0] was never tried" in verify(truncated).lines[1]
