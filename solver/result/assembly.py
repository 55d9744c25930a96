"""Assembling a result from the analysis of each objective, at the target fidelity."""

from dataclasses import replace

from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import has_reached_target
from kernelsos.solver.problem.pareto import compute_hypervolume, find_pareto_rows
from kernelsos.solver.problem.views import select_fidelity, select_objective
from kernelsos.solver.result.analysis import analyze_objective
from kernelsos.solver.result.breakdown import (
    find_nearest_infeasible,
    list_active_constraints,
    summarize_choices,
)
from kernelsos.solver.result.calibration import add_calibration, refine_noisy_incumbent
from kernelsos.solver.result.types import ObjectiveResult, ParetoFront, Result
from kernelsos.solver.threads import limit_blas_threads


@limit_blas_threads()
def compute_result(problem: Problem, history: History) -> Result | None:
    """Return the result of `history`, or None if no evaluation has succeeded."""
    if not history.succeeded.any():
        return None
    view = select_fidelity(problem, history)
    if not view.history.succeeded.any():
        reason = "No evaluation at the target fidelity has succeeded."
        return Result(None, no_bound_reason=reason, notes=[reason])
    return _map_rows(_analyze_target(view.problem, view.history), view.rows.tolist())


def _analyze_target(problem: Problem, history: History) -> Result:
    views = [select_objective(problem, history, i) for i in range(history.objectives.shape[1])]
    results = [analyze_objective(view.problem, view.history) for view in views] or [
        analyze_objective(problem, history)
    ]
    result = replace(results[0], choices=summarize_choices(problem, history))
    if problem.is_calibration and result.best and result.best.noisy:
        result = refine_noisy_incumbent(problem, history, result, result.best)
    if (best := result.best) is None:
        return replace(result, nearest_infeasible=find_nearest_infeasible(problem, history))
    result = replace(result, active_constraints=list_active_constraints(problem, history, best.row))
    if problem.is_calibration:
        result = add_calibration(problem, history, result, best)
    if all(has_reached_target(problem, value) for value in best.interval or [best.value]):
        result = replace(result, stop_criterion="target")
    return replace(result, pareto_front=_build_pareto_front(problem, history, results)) if views else result


def _build_pareto_front(problem: Problem, history: History, results: list[Result]) -> ParetoFront:
    rows, names = find_pareto_rows(problem, history), [output.name for output in problem.objectives]
    hypervolume, reference = compute_hypervolume(problem, history.objectives[rows])
    objectives = [
        ObjectiveResult(name, r.best.row, r.best.value, r.bound, r.gap, r.no_bound_reason, r.certificate)
        for name, r in zip(names, results, strict=True)
        if r.best
    ]
    return ParetoFront(
        rows.tolist(), hypervolume, dict(zip(names, reference.tolist(), strict=True)), objectives
    )


def _map_rows(result: Result, rows: list[int]) -> Result:
    """Replace each row index in `result` by its entry in `rows`."""
    best, nearest, front = result.best, result.nearest_infeasible, result.pareto_front
    if front:
        objectives = [replace(objective, row=rows[objective.row]) for objective in front.objectives]
        front = replace(front, rows=[rows[row] for row in front.rows], objectives=objectives)
    return replace(
        result,
        best=best and replace(best, row=rows[best.row]),
        nearest_infeasible=nearest and replace(nearest, row=rows[nearest.row]),
        pareto_front=front,
        alternatives=[rows[row] for row in result.alternatives],
        contradictions=[rows[row] for row in result.contradictions],
    )
