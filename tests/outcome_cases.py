"""The table of evaluation results that every interface must interpret in the same way.

Each `result` is serializable by `json.dumps`, which writes NaN and Infinity. An interface that can refuse a
result (tell, `Optimizer`) refuses a malformed one. One that cannot (an endpoint, a program)
records a failed evaluation. Either way, the message names `field`.
"""

import math
from typing import NamedTuple

import pytest


class OutcomeCase(NamedTuple):
    result: object
    status: str  # "succeeded", "failed", "temporary" or "malformed"
    value: float | None = None
    std_error: float | None = None
    constraints: list[float] | None = None
    field: str | None = None


OUTCOME_CASES = [
    OutcomeCase(3.2, "succeeded", 3.2),
    OutcomeCase(0, "succeeded", 0.0),
    OutcomeCase({"value": 3.2}, "succeeded", 3.2),
    *(OutcomeCase({"value": 3.2, "error": error}, "succeeded", 3.2) for error in ("", False, 0, None)),
    OutcomeCase({"value": 3.2, "temporary": False, "std_error": None, "constraints": None}, "succeeded", 3.2),
    OutcomeCase({"value": 3.2, "constraints": []}, "succeeded", 3.2),
    OutcomeCase({"value": 3.2, "std_error": 0.1}, "succeeded", 3.2, std_error=0.1),
    OutcomeCase({"value": 3.2, "constraints": [-1, 0.5]}, "succeeded", 3.2, constraints=[-1.0, 0.5]),
    OutcomeCase({"value": 3.2, "outputs": {"area": 4, "curve": [1, math.nan]}}, "succeeded", 3.2),
    OutcomeCase({"outputs": [1]}, "malformed", field="outputs"),
    OutcomeCase({"outputs": {"area": "wide"}}, "malformed", field="outputs.area"),
    OutcomeCase({"value": 0, "output": {"area": 4}}, "malformed", field="output"),
    OutcomeCase({"error": "mesh failed"}, "failed"),
    OutcomeCase({"error": ""}, "failed"),
    *(OutcomeCase({"value": 0, "error": error}, "failed") for error in ("diverged", True, 7, {"code": 7})),
    *(OutcomeCase({"value": value}, "failed") for value in (None, math.nan, math.inf, -math.inf)),
    *(OutcomeCase({"value": 0, "constraints": [-1, c]}, "failed") for c in (None, math.nan, -math.inf)),
    OutcomeCase({"value": 0, "std_error": math.inf}, "failed"),
    OutcomeCase({"error": "no licence", "temporary": True}, "temporary"),
    OutcomeCase({"value": "3.2"}, "malformed", field="value"),
    OutcomeCase({"value": True}, "malformed", field="value"),
    OutcomeCase({"value": [1, 2]}, "malformed", field="value"),
    OutcomeCase({"value": 0, "std_error": -1}, "malformed", field="std_error"),
    OutcomeCase({"value": 0, "constraints": ["low"]}, "malformed", field="constraints"),
    OutcomeCase({"value": 0, "temporary": True}, "malformed", field="temporary"),
    OutcomeCase({"value": 0, "constraint": [1]}, "malformed", field="constraint"),
    OutcomeCase({"value": 0, "Constraints": [1]}, "malformed", field="Constraints"),
    OutcomeCase({"value": 0, "contraints": [1]}, "malformed", field="contraints"),
    OutcomeCase({"value": 0, "stdError": 1}, "malformed", field="stdError"),
    OutcomeCase({"value": 0, "errors": ["diverged"]}, "malformed", field="errors"),
    OutcomeCase({"value": 0, "Error": "diverged"}, "malformed", field="Error"),
]

parametrize_outcome_cases = pytest.mark.parametrize("case", OUTCOME_CASES, ids=lambda case: str(case.result))
