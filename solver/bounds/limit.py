"""The bound that `assume.min_value` gives or, when maximizing, `assume.max_value`."""

import math

import numpy as np

from kernelsos.solver.bounds.samples import (
    RELATIVE_VALUE_ERROR,
    BoundResult,
    BoundUnavailable,
    Noise,
    Samples,
)
from kernelsos.solver.problem import Problem


def compute_limit_bound(
    problem: Problem, samples: Samples, noise: Noise | None
) -> BoundResult | BoundUnavailable | None:
    """Return the assumed limit as a bound, or the samples that contradict it, or None if none is assumed.

    A noisy value may pass the limit, so there only the best point's interval can contradict it.
    """
    name, sign = ("max_value", -1) if problem.maximize else ("min_value", 1)
    if (limit := getattr(problem.assume, name)) is None:
        return None
    value_error = problem.assume.value_error or 0.0
    slack = value_error + 2 * RELATIVE_VALUE_ERROR * float(np.median(abs(samples.values / 2)))
    if noise:
        rows = [noise.row] if noise.value + noise.half_width < sign * limit - slack else []
    else:
        rows = [
            row for row in samples.values.argsort().tolist() if samples.values[row] < sign * limit - slack
        ]
    if rows:
        side = "above" if problem.maximize else "below"
        reason = f"The values contradict assume.{name}: some are {side} {limit:.10g}, so it is ignored."
        return BoundUnavailable(reason, rows)
    best = noise.value if noise else samples.best
    if math.isinf(best - sign * limit):
        return BoundUnavailable(f"The gap between the best value and assume.{name} overflows a float.")
    return BoundResult(min(sign * limit, best), "limit", {}, {name: limit, "value_error": value_error}, noise)
