"""`least_squares`: `minimize` for a function that returns residuals."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult

from kernelsos.solver.optimize import minimize

OUTPUT_NAME = "residuals"

type ResidualResult = ArrayLike | Mapping[str, Any] | None


def least_squares(
    fun: Callable[..., ResidualResult],
    bounds: Any,
    *,
    budget: int,
    std_error: ArrayLike | None = None,
    **options: Any,
) -> OptimizeResult:
    """Minimize the sum of squares of `fun(x)` over a box. The options are those of `minimize`.

    Args:
        fun: Returns the residuals, or a dict with `residuals` and the other keys that `Optimizer.tell` takes.
            The results in `evaluations` have the same form.
        std_error: Of the measurements, as one number or one for each residual, which is divided by it.
            Without it, the measurements' variance is estimated from the fit.

    Returns:
        The fields of `minimize`, with the sum of squares as `fun`. `residuals` is what `fun` returned at `x`,
        and `std_errors` has an entry for each parameter, which is NaN where it is undetermined.
    """
    if options.get("direction", "minimize") != "minimize":
        raise ValueError(f"direction must be 'minimize' for a sum of squares, not {options['direction']!r}")
    outputs = [{"name": OUTPUT_NAME, "measured": 0, "std_error": std_error}, *options.pop("outputs", ())]
    evaluations = ((x, _to_outcome(result)) for x, result in options.pop("evaluations", ()))
    result = minimize(
        lambda *args: _to_outcome(fun(*args)),
        bounds,
        budget=budget,
        outputs=outputs,
        evaluations=evaluations,
        **options,
    )
    result["residuals"] = result.outputs and result.outputs[OUTPUT_NAME]
    errors = (
        result.calibration["std_errors"].values()
        if result.calibration
        else [None] * result.history.x.shape[1]
    )
    result["std_errors"] = np.array(list(errors), dtype=float)
    return result


def _to_outcome(result: ResidualResult) -> dict[str, Any]:
    fields: dict[str, Any] = dict(result) if isinstance(result, Mapping) else {OUTPUT_NAME: result}
    if OUTPUT_NAME in fields:
        fields["outputs"] = {**(fields.get("outputs") or {}), OUTPUT_NAME: np.ravel(fields.pop(OUTPUT_NAME))}
    return fields
