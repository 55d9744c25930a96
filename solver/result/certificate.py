"""The certificate, in the format of docs/certificates.md."""

import math
from typing import Any

import numpy as np

from kernelsos.solver.arrays import Floats
from kernelsos.solver.bounds.samples import BoundResult, Samples
from kernelsos.solver.bounds.statistical import CONFIDENCE
from kernelsos.solver.problem import Problem
from kernelsos.solver.result.sos_model import SosRecord
from kernelsos.solver.verify.assumption import format_assumption
from kernelsos.solver.verify.schema import FORMAT

PARAMETER_KEYS = ("name", "low", "high", "step", "log", "categorical")


def write_certificate(
    problem: Problem, samples: Samples, sos: SosRecord, bound_result: BoundResult | None
) -> dict[str, Any]:
    space, sign = problem.space, -1 if problem.maximize else 1
    certificate = {
        "format": FORMAT,
        "direction": "maximize" if problem.maximize else "minimize",
        get_bound_key(problem): None,
        "parameters": [{key: getattr(p, key) for key in PARAMETER_KEYS} for p in space.parameters],
        "constraints": [
            {
                "coefficients": list(map(float, c.coefficients)),
                "min": _encode_limit(c.low),
                "max": _encode_limit(c.high),
            }
            for c in space.constraints
        ],
        "conditions": [
            {
                "parameter": child,
                "parent": parent,
                "values": list(values),
                "inactive_value": float(space.inactive_values[child]),
            }
            for child, parent, values in space.conditions
        ],
        "points": samples.x.tolist(),
        "values": (sign * samples.values).tolist(),
        "constraint_values": _encode_constraint_values(samples.constraint_values),
        "infeasible": (~samples.feasible).nonzero()[0].tolist(),
        "failed": samples.failed.tolist(),
        "scale": samples.scale,
        "c": sign * sos.c,
        **sos.fields,
    }
    if bound_result:
        certificate |= {"assume": bound_result.assume, bound_result.method: bound_result.evidence}
        if noise := bound_result.noise:
            certificate["noise"] = {
                "value": sign * noise.value,
                "half_width": noise.half_width,
                "std": noise.std,
            }
        certificate[get_bound_key(problem)] = {
            "value": sign * bound_result.value,
            "kind": "proven" if bound_result.proven else "statistical",
            "confidence": 1.0 if bound_result.proven else CONFIDENCE,
            "assumption": format_assumption(certificate),
        }
    return certificate


def get_bound_key(problem: Problem) -> str:
    return "upper_bound" if problem.maximize else "lower_bound"


def _encode_constraint_values(values: Floats) -> list[list[float | None]]:
    """Return the rows with null for NaN and the largest float for infinity, or [] without columns."""
    rows = np.clip(values, np.finfo(float).min, np.finfo(float).max).tolist() if values.size else []
    return [[None if math.isnan(value) else value for value in row] for row in rows]


def _encode_limit(limit: float) -> float | None:
    return float(limit) if math.isfinite(limit) else None
