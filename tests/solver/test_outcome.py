"""The parser of results. The interfaces' own tests run `OUTCOME_CASES` through it as well."""

from decimal import Decimal

import numpy as np
import pytest

from kernelsos.solver.outcome import Outcome, OutcomeError, parse_outcome
from tests.outcome_cases import OUTCOME_CASES


@pytest.mark.parametrize("case", [case for case in OUTCOME_CASES if case.status != "malformed"], ids=str)
def test_an_outcome_survives_serialization(case):
    outcome = parse_outcome(case.result)
    assert parse_outcome(outcome.to_json(), allow_extra_keys=False) == outcome


@pytest.mark.parametrize("result", [np.float32(2), np.array(2.0), np.array([[2]]), Decimal(2), [2]])
def test_numeric_types_are_converted(result):
    assert parse_outcome(result) == Outcome(value=2.0)


@pytest.mark.parametrize(
    "extra", [{"took": 1}, {"stderr": "a warning"}, {"l2_error": 0.1}, {"errors": []}, {"values": [1, 2]}]
)
def test_a_simulations_own_keys_are_ignored_only_on_request(extra):
    assert parse_outcome({"value": 2} | extra) == Outcome(value=2.0)
    with pytest.raises(OutcomeError, match=f"^{next(iter(extra))}: Unknown"):
        parse_outcome({"value": 2} | extra, allow_extra_keys=False)


@pytest.mark.parametrize(
    ("outputs", "expected"), [({"log": "text", "area": 4}, {"area": 4.0}), (["a.vtk"], None), ("done", None)]
)
def test_non_numeric_outputs_beside_a_value_are_ignored(outputs, expected):
    outcome = parse_outcome({"value": 1, "outputs": outputs})
    assert (outcome.value, outcome.outputs) == (1, expected)
