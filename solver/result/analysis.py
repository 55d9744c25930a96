"""Analysis of a history: the best point, the estimate, the bound and the certificate."""

import math
from dataclasses import replace

from kernelsos.solver.bounds.limit import compute_limit_bound
from kernelsos.solver.bounds.proven import compute_proven_bounds, has_shape_assumption
from kernelsos.solver.bounds.residuals import compute_residual_bound
from kernelsos.solver.bounds.samples import BoundResult, BoundUnavailable, Noise, Samples
from kernelsos.solver.bounds.statistical import compute_statistical_bound
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import clip_estimate, compute_gap
from kernelsos.solver.result.certificate import get_bound_key, write_certificate
from kernelsos.solver.result.diagnostics import list_active_bounds, list_notes, select_alternatives
from kernelsos.solver.result.estimate import BasinEstimate, estimate_basin
from kernelsos.solver.result.sos_model import record_sos_model
from kernelsos.solver.result.types import Bound, Result, StopCriterion
from kernelsos.solver.search import Incumbent, select_incumbent


def is_refresh_due(problem: Problem, previous_count: int, finished: int) -> bool:
    """Return whether to recompute a result of `previous_count` evaluations, now that there are `finished`.

    That is after a retraction, or 10% growth; or as little as 3% where a proof can stop the job.
    """
    step = max(previous_count // 10, 1)
    if problem.tolerance is not None and has_shape_assumption(problem):
        step = min(step, max(previous_count // 30, 8))
    return finished < previous_count or finished - previous_count >= step


def analyze_objective(problem: Problem, history: History) -> Result:
    """Return the result of a problem with one objective and one fidelity."""
    best = select_incumbent(problem, history)
    if best is None:
        reason = "No feasible point has been evaluated. Check the constraints, or extend the budget."
        return Result(None, no_bound_reason=reason, notes=[reason])
    samples = Samples.from_history(problem.space, history.to_minimization(problem.maximize))
    basin, sos = estimate_basin(problem, history, best), record_sos_model(problem, samples)
    outcome, obstacles = _select_bound(problem, history, samples, best, basin)
    bound_result = outcome if isinstance(outcome, BoundResult) else None
    certificate = write_certificate(problem, samples, sos, bound_result)
    bound = Bound(**certificate[get_bound_key(problem)]) if bound_result else None
    gap = compute_gap(best.value, bound.value, problem.maximize) if bound else None
    estimate = best.value + (basin.gain if problem.maximize else -basin.gain)
    if not math.isfinite(estimate):
        estimate = best.value
    reasons = [each.reason for each in [*obstacles, outcome] if isinstance(each, BoundUnavailable)]
    return Result(
        best,
        estimate=clip_estimate(estimate, best.value, bound.value if bound else None, problem.maximize),
        bound=bound,
        no_bound_reason=None if bound else " ".join(reasons),
        gap=gap,
        coverage=samples.coverage,
        converged=basin.converged,
        stop_criterion=_find_stop_criterion(problem, bound_result, gap, basin),
        alternatives=select_alternatives(samples, best, basin.noisy_heights),
        on_bounds=list_active_bounds(problem.space, history.x[best.row]),
        notes=[
            *list_notes(history, samples, best),
            *(_format_obstacle(obstacle, samples) for obstacle in obstacles),
            *sos.notes,
        ],
        contradictions=sorted(
            {int(samples.rows[i]) for obstacle in obstacles for i in obstacle.contradictions}
        ),
        certificate=certificate,
    )


def describe_noise(problem: Problem, samples: Samples, best: Incumbent) -> Noise | None:
    """Return the statistics of a noisy `best`, with its value in minimization form."""
    if not best.interval:
        return None
    row, (low, high) = int(samples.rows.searchsorted(best.row)), best.interval
    return Noise(row, -best.value if problem.maximize else best.value, high / 2 - low / 2, best.noise)


def _select_bound(
    problem: Problem, history: History, samples: Samples, best: Incumbent, basin: BasinEstimate
) -> tuple[BoundResult | BoundUnavailable, list[BoundUnavailable]]:
    """Return the bound to report or the reason for none, and why any proof failed.

    A proof takes precedence over the statistical bound. An assumed limit replaces either if tighter.
    """
    declared_noisy = bool(problem.noisy or (history.std_errors > 0).any())
    noise = describe_noise(problem, samples, best)
    attempts = compute_proven_bounds(problem, samples, declared_noisy, best.noise)
    is_proven = any(isinstance(each, BoundResult) for each in attempts)
    if is_proven and problem.is_calibration and problem.assume.min_value is None:
        problem = replace(problem, assume=replace(problem.assume, min_value=0.0))  # it is a sum of squares
    limit = compute_limit_bound(problem, samples, noise)
    obstacles = [each for each in [*attempts, limit] if isinstance(each, BoundUnavailable)]
    if not is_proven:
        attempts = [
            compute_residual_bound(samples, history.residuals[samples.rows])
            if problem.is_calibration
            else compute_statistical_bound(samples, basin.gain, noise)
        ]
    bounds = [each for each in [limit, *attempts] if isinstance(each, BoundResult)]
    return max(bounds, key=lambda each: each.value) if bounds else attempts[0], obstacles


def _find_stop_criterion(
    problem: Problem, bound_result: BoundResult | None, gap: float | None, basin: BasinEstimate
) -> StopCriterion | None:
    if bound_result and gap is not None and problem.tolerance is not None:
        can_stop = bound_result.proven or not has_shape_assumption(problem)  # an assumption requests a proof
        if bound_result.proven and bound_result.noise:  # unlike a margin, a limit leaves out the mean's error
            gap += bound_result.noise.half_width
        if can_stop and gap <= problem.tolerance:
            return "tolerance"
    if problem.local_tolerance is not None and basin.converged and basin.gain <= problem.local_tolerance:
        return "converged"
    return None


def _format_obstacle(obstacle: BoundUnavailable, samples: Samples) -> str:
    """Return the obstacle's reason, followed by the points that contradict the assumption."""
    names = [p.name for p in samples.space.parameters]
    points = [
        "("
        + ", ".join(f"{name} = {value:.10g}" for name, value in zip(names, samples.x[i], strict=True))
        + ")"
        for i in obstacle.contradictions[:5]
    ]
    more = ", among others" if len(obstacle.contradictions) > len(points) else ""
    return obstacle.reason + (f" The points: {' and '.join(points)}{more}." if points else "")
