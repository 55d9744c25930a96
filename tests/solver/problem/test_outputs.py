"""Named outputs, and their projection."""

import math

import numpy as np
import pytest

from kernelsos.solver.outcome import parse_outcome
from kernelsos.solver.problem import Output
from kernelsos.solver.problem.compression import MAX_RANK, ResidualCompressor
from kernelsos.solver.problem.outputs import OutputError, check_outputs, project_outcome
from kernelsos.solver.problem.recording import OutcomeRecorder

DESIGN = [
    Output("power", "minimize"),
    Output("margin", min=60, max=80),
    Output("stress", max=5),
    Output("area"),
]
MEASUREMENTS = {"power": 1.2, "margin": 63, "stress": [1, 7, 2]}


def project_outputs(outputs, measurements, **options):
    return project_outcome(outputs, parse_outcome({"outputs": measurements}), **options)


def test_limits_become_constraints_in_the_outputs_units():
    observation = project_outputs(DESIGN, MEASUREMENTS | {"undeclared": math.nan})
    assert (observation.value, observation.constraints, observation.error) == (1.2, [-3, -17, 2], None)


def test_an_equality_is_a_band():
    outputs = [Output("a", "maximize"), Output("b", min=1, max=1, tolerance=0.25)]
    assert project_outputs(outputs, {"a": 3, "b": 1.5}).constraints == [-0.75, 0.25]


def test_the_misfit_sums_over_every_measured_output():
    outputs = [Output("a", measured=[1, 2], std_error=[1, 0.5]), Output("b", measured=0, std_error=2)]
    observation = project_outputs(outputs, {"a": [2, 3], "b": [4, 0, 2]})
    assert (observation.value, observation.residuals.tolist()) == (10, [1, 2, 2, 0, 1])


@pytest.mark.parametrize(
    ("outputs", "measurements", "message"),
    [
        (DESIGN, {"power": 1, "stress": 1}, "'margin' is missing"),
        (DESIGN, MEASUREMENTS | {"power": math.inf}, "'power' is not a finite"),
        (DESIGN, MEASUREMENTS | {"power": [1, 2]}, "'power' has 2 numbers, not 1"),
        (DESIGN, MEASUREMENTS | {"stress": []}, "'stress' has 0 numbers"),
        ([Output("a", measured=[1, 2])], {"a": [1, 2, 3]}, "'a' has 3 numbers, not 2"),
        ([Output("a", measured=[1, 2])], {"a": 1}, "'a' has 1 numbers, not 2"),
        ([Output("a", measured=[1, 2])], {"a": [1, None]}, "'a' is not a finite number at index 1"),
        ([Output("a", measured=0)], {"a": 1e200}, "'a' overflow"),
        ([Output("a", max=0)], {"a": 1}, 'no "value"'),
    ],
)
def test_an_unusable_output_is_a_failure_that_names_it(outputs, measurements, message):
    observation = project_outputs(outputs, measurements)
    assert math.isnan(observation.value) and message in observation.error


def test_an_earlier_result_without_a_constraint_has_unknown_feasibility():
    observation = project_outputs(DESIGN, {"power": 1, "stress": 1}, is_earlier=True)
    np.testing.assert_array_equal(observation.constraints, [np.nan, np.nan, -4])


def test_the_first_success_fixes_the_length_of_plain_residuals():
    recorder = OutcomeRecorder([Output("r", measured=0)])
    errors = [
        recorder.project_outcome(parse_outcome({"outputs": {"r": r}})).error for r in ([None], [1, 2], [1])
    ]
    assert [error is None for error in errors] == [False, True, False] and recorder.residual_count == 2


@pytest.mark.parametrize(
    ("definitions", "path"),
    [
        ([{"min": 2, "max": 1}], ("min",)),
        ([{"min": 1, "max": 1}], ("tolerance",)),
        ([{"min": 1, "tolerance": 1}], ("tolerance",)),
        ([{"measured": [1, math.nan]}], ("measured",)),
        ([{"measured": 1, "std_error": 0}], ("std_error",)),
        ([{"measured": [1, 2], "std_error": [1]}], ("std_error",)),
        ([{"measured": 1}, {"direction": "minimize"}], (1, "direction")),
        ([{"direction": "minimize"}] * 5, (4, "direction")),
        ([{"name": "a"}] * 2, (1, "name")),
    ],
)
def test_an_invalid_definition_names_its_field(definitions, path):
    with pytest.raises(OutputError) as caught:
        check_outputs([Output(**{"name": f"y{i}"} | definition) for i, definition in enumerate(definitions)])
    assert caught.value.path == path


def test_compression_keeps_inner_products_and_with_a_full_basis_still_keeps_norms():
    vectors, compressor = np.random.default_rng(0).normal(size=(MAX_RANK + 5, 400)), ResidualCompressor()
    rows = [compressor.compress_vector(vector) for vector in vectors]
    coordinates = np.array([np.pad(row, (0, MAX_RANK + 1 - len(row))) for row in rows])
    np.testing.assert_allclose(
        coordinates @ coordinates[:MAX_RANK].T, vectors @ vectors[:MAX_RANK].T, atol=1e-10
    )
    np.testing.assert_allclose(np.linalg.norm(coordinates, axis=1), np.linalg.norm(vectors, axis=1))
