"""Presenting a `Result` as SciPy's `OptimizeResult`."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult

from kernelsos.solver.problem import History, Problem
from kernelsos.solver.result import Result

STOP_MESSAGES = {
    None: "The search can continue.",
    "waiting": "The search is waiting for results.",
    "budget": "The budget is spent.",
    "exhausted": "Every point has been evaluated.",
    "tolerance": "The gap is within the tolerance.",
    "converged": "The search has converged in the best point's basin.",
    "target": "The target value has been reached.",
}


class CompactResult(OptimizeResult):  # type: ignore[misc]
    """Omits unset fields and the certificate, which is long, from its representation."""

    def __repr__(self) -> str:
        fields = {key: value for key, value in self.items() if key != "certificate" and value is not None}
        return repr(OptimizeResult(fields))


def to_scipy_result(
    problem: Problem, history: History, outputs: list[Any], result: Result, stop_reason: str | None
) -> OptimizeResult:
    """Convert `result`. `outputs` holds the named outputs of each row of `history`."""

    def describe_row(row: int) -> dict[str, Any]:
        return {"x": history.x[row].copy(), "outputs": outputs[row]}

    best, bound, front, nearest = result.best, result.bound, result.pareto_front, result.nearest_infeasible
    finished_count = history.spent - int(np.count_nonzero(history.pending))
    return CompactResult(
        x=history.x[best.row].copy() if best else None,
        fun=best.value if best else math.nan,
        nfev=finished_count,
        nit=finished_count,
        success=best is not None,
        status=int(best is None),
        message=STOP_MESSAGES[stop_reason] if best else result.no_bound_reason,
        stop_reason=stop_reason,
        estimate=result.estimate,
        **{"lower_bound": None, "upper_bound" if problem.maximize else "lower_bound": bound and bound.value},
        bound=bound and asdict(bound),
        no_bound_reason=result.no_bound_reason,
        gap=result.gap,
        coverage=result.coverage,
        converged=result.converged,
        observed=best and best.observed,
        interval=best and best.interval,
        outputs=best and outputs[best.row],
        alternatives=history.x[result.alternatives],
        on_bounds=result.on_bounds,
        active_constraints=result.active_constraints,
        nearest_infeasible=nearest and describe_row(nearest.row) | {"violations": nearest.violations},
        calibration=result.calibration and asdict(result.calibration),
        pareto_front=front and [describe_row(row) for row in front.rows],
        hypervolume=front and {"value": front.hypervolume, "reference_point": front.reference_point},
        objectives=front
        and [CompactResult(vars(each), **describe_row(each.row)) for each in front.objectives],
        choices=[asdict(choice) for choice in result.choices],
        notes=result.notes,
        certificate=result.certificate,
        history=history,
    )
