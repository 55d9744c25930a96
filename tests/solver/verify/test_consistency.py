"""A certificate that its own data contradict is invalid, although its evidence is self-consistent."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kernelsos.solver.bounds.cells import compute_cells_bound
from kernelsos.solver.bounds.polynomial import compute_polynomial_bound
from kernelsos.solver.bounds.samples import BoundResult, Samples
from kernelsos.solver.problem import Assumptions, History, Parameter, Problem, Space
from kernelsos.solver.result import compute_result
from kernelsos.solver.result.certificate import write_certificate
from kernelsos.solver.result.sos_model import record_sos_model
from kernelsos.solver.verify import verify

GRID, SQUARE = Space((Parameter("n", 0, 3, step=1),)), Space.from_bounds([(0, 1)] * 2)
ASSUMPTIONS = {"lipschitz": 3, "curvature": 2, "polynomial_degree": 2}
POINTS = np.random.default_rng(0).random((30, 2))


def evaluate_quadratic(x):
    return np.square(np.asarray(x) - 0.4).sum(axis=-1)


def create_certificate(space, history, bound_result, version):
    """Write `bound_result` into a certificate of `history`, without the solver's own checks."""
    problem, samples = Problem(space=space, budget=99, seed=0), Samples.from_history(space, history)
    certificate = write_certificate(problem, samples, record_sos_model(problem, samples), bound_result)
    return certificate if version == 2 else convert_to_format_1(certificate)


def convert_to_format_1(certificate):
    fields = {key: value for key, value in certificate.items() if key != "constraint_values"}
    return fields | {"format": "kernelsos-certificate/1"}


def verify_enumeration(x, values, version):
    bound_result = BoundResult(float(np.nanmin(values)), "enumeration", {"size": 4}, {"value_error": 0.0})
    return verify(create_certificate(GRID, History.from_values(np.c_[x], values), bound_result, version))


def verify_with_extra_row(name, point, value, version, constraint=-1.0):
    """Prove a bound from `POINTS`, and verify it with one more evaluation listed."""
    samples = Samples.from_history(SQUARE, History.from_values(POINTS, evaluate_quadratic(POINTS)))
    assume = Assumptions(**{name: ASSUMPTIONS[name]})
    if name == "polynomial_degree":
        bound_result = compute_polynomial_bound(samples, assume)
    else:
        (bound_result,) = compute_cells_bound(samples, assume, None)
    history = History.from_values([*POINTS, point], [*samples.values, value])
    history = replace(history, constraints=np.c_[[-1.0] * len(POINTS) + [constraint]])
    return verify(create_certificate(SQUARE, history, bound_result, version))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ASSUMPTIONS)
def test_a_value_that_contradicts_the_assumption_is_rejected(name, version):
    point = POINTS[3] + 0.01
    value = evaluate_quadratic(point)
    assert verify_with_extra_row(name, point, value, version).valid
    assert f"assume.{name}" in verify_with_extra_row(name, point, value + 0.1, version).lines[1]
    assert "two values" in verify_with_extra_row(name, POINTS[3], value + 0.1, version).lines[1]
    assert "beyond the bound" in verify_with_extra_row(name, point, -9, version, constraint=1).lines[1]


@pytest.mark.parametrize("version", [1, 2])
def test_an_enumeration_with_two_values_for_one_point_is_rejected(version):
    assert verify_enumeration([0, 1, 2, 3, 1], [2, 1, 1e30, 3, 1], version).valid
    assert "two values" in verify_enumeration([0, 1, 2, 3, 1], [2, 1, 1e30, 3, 7], version).lines[1]


@pytest.mark.parametrize("version", [1, 2])
def test_an_enumeration_cannot_rely_on_failures_that_are_intermittent(version):
    assert verify_enumeration([0, 1, 2, 3, 1], [2, 1, 4, 3, np.nan], version).valid
    verification = verify_enumeration([0, 1, 2, 3, 1], [2, 1, np.nan, 3, np.nan], version)
    assert "both points and failed" in verification.lines[1]


@pytest.fixture
def constrained_certificate():
    """An enumeration whose lowest value violates a returned constraint."""
    history = replace(History.from_values(np.c_[0:4], [2, 1, 4, 3]), constraints=np.c_[[-1.0, 1, -1, 0]])
    return compute_result(Problem(space=GRID, budget=4, seed=0, noisy=False), history).certificate


@pytest.mark.parametrize(
    ("constraint_values", "message"),
    [
        ([], "meets every constraint"),
        ([[-1.0], [0.0], [-1.0], [0.0]], "meets every constraint"),
        ([[-1.0], [None], [-1.0], [0.0]], "feasibility is unknown"),
        ([[1.0], [1.0], [-1.0], [0.0]], "positive or missing"),
        ([[None], [1.0], [-1.0], [0.0]], "positive or missing"),
        ([[-1.0], [1.0]], "must be 4 rows"),
        (None, "required in format 2"),
    ],
)
def test_constraint_values_must_explain_the_infeasible_rows(
    constrained_certificate, constraint_values, message
):
    assert verify(constrained_certificate).valid
    assert message in verify(constrained_certificate | {"constraint_values": constraint_values}).lines[1]


def test_format_1_reports_the_infeasible_rows_that_it_cannot_check(constrained_certificate):
    assert "Not checked" not in " ".join(verify(constrained_certificate).lines)
    verification = verify(convert_to_format_1(constrained_certificate))
    assert verification.valid and "1 of them are better" in " ".join(verification.lines)


def test_format_1_keeps_its_count_of_steps_and_reports_the_omitted_one():
    certificate = json.loads((Path(__file__).parent / "format_1_fractional_step.json").read_text())
    verification = verify(certificate)
    assert verification.valid and "Not checked: parameters[0] at 100.0" in " ".join(verification.lines)
