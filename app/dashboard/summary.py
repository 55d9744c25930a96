"""A job's result in plain words. The dashboard, the report and the command line all show these."""

import math
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context

import numpy as np

from kernelsos.app.dashboard.trace import compute_finished_merit
from kernelsos.app.jobs.domain.documents import JobDocument
from kernelsos.app.jobs.domain.result_documents import Best, Bound, Maximum, Minimum
from kernelsos.app.schemas import TERMINAL_STATUSES, Schema
from kernelsos.solver.problem import History, Problem
from kernelsos.solver.problem.incumbent import has_reached_target
from kernelsos.solver.problem.pareto import find_pareto_rows
from kernelsos.solver.problem.views import select_fidelity

# Heuristics for the advice, which do not affect the bound. Ratios are to the gain over a typical point.
SMALL_GAP_RATIO = 1e-2
MIN_IMPROVEMENT_RATIO = 1e-5
MIN_EVALUATIONS_PER_PARAMETER = 10
MAX_NAMES = 5
EXHAUSTED_ADVICE = "More evaluations cannot help: every point that is allowed has been tried."


class Summary(Schema):
    answer: str
    advice: str
    """Whether more evaluations are likely to help."""
    trust: str
    """What the bound rests on, or why there is none."""
    remarks: list[str]


@dataclass(frozen=True)
class _Optimum:
    best: Best
    bound: Bound | None
    gap: float
    maximize: bool

    def format_value(self, value: float, rounding: str = ROUND_HALF_EVEN) -> str:
        """Format `value` with enough digits to distinguish the best value from the bound."""
        digit_difference = (
            math.log10(abs(value)) - math.log10(self.gap) if value and 0 < self.gap < math.inf else 0
        )
        digits = min(max(math.ceil(digit_difference) + 2, 5), 15)
        return f"{float(Context(digits, rounding).create_decimal(repr(value))):.{digits}g}"


def summarize_job(job: JobDocument, problem: Problem, history: History) -> Summary:
    remarks = [job.message] if job.message and job.status != "failed" else []
    best, bound = None, None
    if result := job.result:
        best = result.maximizer if isinstance(result, Maximum) else result.minimizer
        bound = result.upper_bound if isinstance(result, Maximum) else result.lower_bound
    view = select_fidelity(problem, history)
    if (index := problem.space.fidelity_index) is not None and history.succeeded.any():
        fidelity = job.parameters[index]
        target = f"{fidelity.name} = {fidelity.decode_value(fidelity.axis.high)}"
        if not view.history.succeeded.any() and job.status != "failed":
            answer = f"No evaluation at the target fidelity, {target}, has succeeded."
            advice = f"The last error: {job.last_error}" if job.last_error else ""
            return Summary(answer=answer, advice=advice, trust="", remarks=remarks)
        remarks.append(
            f"The answer rests on the {view.history.succeeded.sum()} results with {target}. "
            "Those at other fidelities only guide the search."
        )
    problem, history = view.problem, view.history
    if result is None or best is None:
        return Summary(
            answer=_describe_missing_result(job), advice=_suggest_next_step(job), trust="", remarks=remarks
        )
    if len(problem.objectives) > 1:
        return _summarize_front(job, result, problem, history, remarks)
    if names := _join_names(result.active_constraints):
        remarks.append(f"Active constraints: {names}. Loosening one may give a better value.")
    if result.calibration and (names := _join_names(result.calibration.unidentifiable)):
        remarks.append(f"The measurements do not determine {names}: other values fit as well.")
    optimum = _Optimum(best, bound, math.inf if result.gap is None else result.gap, problem.maximize)
    if result.on_bounds:
        names, verb = ", ".join(result.on_bounds), "is" if len(result.on_bounds) == 1 else "are"
        remarks.append(f"{names} {verb} at an end of the range given. A wider one may hold a better value.")
    if len(result.alternatives) > 1:
        remarks.append(
            f"{len(result.alternatives)} points that lie well apart are nearly as good as each other."
        )
    advice = (
        f"The job failed. {job.message}"
        if job.status == "failed"
        else _advise_on_budget(job, optimum, problem, history)
    )
    trust = _describe_assumption(bound, result.no_bound_reason or "")
    return Summary(
        answer=_describe_optimum(job, optimum, problem),
        advice=advice,
        trust=trust,
        remarks=remarks + result.notes,
    )


def _join_names(names: list[str]) -> str:
    omitted_count = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _summarize_front(
    job: JobDocument, result: Minimum | Maximum, problem: Problem, history: History, remarks: list[str]
) -> Summary:
    front, names = result.pareto_front or [], _join_names([output.name for output in problem.objectives])
    if not front:
        return Summary(answer="The Pareto front is being computed.", advice="", trust="", remarks=remarks)
    tense = "found" if job.status in TERMINAL_STATUSES else "so far"
    answer = f"The Pareto front {tense} of {names} has {len(front)} point{'s' * (len(front) > 1)}."
    assumptions = []
    for objective, output in zip(result.objectives, problem.objectives, strict=False):
        gap = math.inf if objective.gap is None else objective.gap
        optimum = _Optimum(objective.best, objective.bound, gap, output.direction == "maximize")
        remarks.append(_describe_optimum(job, optimum, problem, objective.name))
        assumptions.append(_describe_assumption(objective.bound, objective.no_bound_reason or ""))
    finished = history.select_rows(~history.pending)
    window = max(len(finished) // 4, 1)
    recent_count = int((find_pareto_rows(problem, finished) >= len(finished) - window).sum())
    if job.status == "failed":
        advice = f"The job failed. {job.message}"
    elif result.stop_reason == "exhausted":
        advice = EXHAUSTED_ADVICE
    elif recent_count:
        advice = f"More evaluations are likely to help: the last {window} added {recent_count} to the front."
    else:
        advice = f"The last {window} evaluations added nothing to the front, though a better point may exist."
    trust = " ".join(
        ["Each bound is for one objective alone, not for the front.", *dict.fromkeys(assumptions)]
    )
    return Summary(answer=answer, advice=advice, trust=trust, remarks=remarks + result.notes)


def _describe_missing_result(job: JobDocument) -> str:
    if job.status == "failed":
        return "The job failed, and has no answer."
    if job.result:
        return (
            f"No feasible point {'was found' if job.status in TERMINAL_STATUSES else 'has been found yet'}."
        )
    if job.status == "cancelled":
        return "The job was cancelled before any evaluation succeeded."
    return "No evaluation has succeeded yet." if job.progress.failed else "There is no result yet."


def _suggest_next_step(job: JobDocument) -> str:
    if job.status == "failed":
        return job.message or ""
    if job.result and (nearest := job.result.nearest_infeasible):
        violations = [f"{name} by {amount or math.inf:.3g}" for name, amount in nearest.violations.items()]
        return (
            f"The nearest point misses {_join_names(violations)}. Loosen a constraint, or extend the budget."
        )
    if job.result:
        return "Every point breaks a constraint or lies outside the box. Check them, or extend the budget."
    if job.last_error:
        return f"The last error: {job.last_error}"
    if job.objective or job.status in TERMINAL_STATUSES or job.progress.pending:
        return ""
    return f"It is waiting for a worker. Start one with: kernelsos worker --job {job.id} -- COMMAND"


def _describe_optimum(job: JobDocument, optimum: _Optimum, problem: Problem, name: str | None = None) -> str:
    name = name or next(
        (o.name for o in problem.objectives), "sum of squares" if problem.is_calibration else "value"
    )
    best, bound = optimum.best, optimum.bound
    extreme, side = ("highest", "above") if optimum.maximize else ("lowest", "below")
    value = optimum.format_value(best.value)
    if best.interval:
        value = (
            f"about {best.value:.4g} (from {best.interval[0]:.4g} to {best.interval[1]:.4g}, given the noise)"
        )
    start = f"The {extreme} {name} {'found' if job.status in TERMINAL_STATUSES else 'so far'} is {value}"
    if bound is None:
        return f"{start}."
    limit = optimum.format_value(
        bound.value, ROUND_CEILING if optimum.maximize else ROUND_FLOOR
    )  # never overstated
    if bound.kind == "statistical":
        return f"{start}, and the best possible is probably not {side} {limit}."
    claim = "to be the best possible" if bound.value == best.value else f"that none lies {side} {limit}"
    return f"{start}. Under the assumption below, it is proven {claim}."


def _describe_assumption(bound: Bound | None, reason: str) -> str:
    if bound is None:
        return reason if "bound" in reason else f"There is no bound. {reason}".strip()
    if bound.kind == "proven":
        return bound.assumption
    return f"{bound.assumption} It is statistical ({bound.confidence:.0%}), not a proof."


def _advise_after_convergence(optimum: _Optimum) -> str:
    start, side = "This basin has converged", "higher" if optimum.maximize else "lower"
    if optimum.bound is None:
        return f"{start}. Another basin may be {side}, and more evaluations would look for one."
    if not optimum.gap:
        return f"{start}, and the bound leaves nothing to gain in another."
    limit = "at most" if optimum.bound.kind == "proven" else "probably at most"
    margin = f"by {limit} {optimum.gap:.2g}"
    return f"{start}. Another basin may be {side}, {margin}. More evaluations would look for one."


def _advise_on_budget(job: JobDocument, optimum: _Optimum, problem: Problem, history: History) -> str:
    """Compare the gap and the recent gain with the total gain over the median of the initial design."""
    stop = job.result and job.result.stop_reason
    if stop == "exhausted":
        return EXHAUSTED_ADVICE
    if stop == "target" and has_reached_target(problem, optimum.best.value):
        return f"The search stopped at your target value of {job.target_value:g}. A better one may exist."
    if stop == "tolerance" and job.tolerance is not None and optimum.gap <= job.tolerance:
        return f"The gap is within your tolerance of {job.tolerance:g}, so the search has stopped."
    values, free_count = (
        compute_finished_merit(problem, history),
        sum(p.width > 0 for p in problem.space.parameters),
    )
    initial_values = values[np.isfinite(values)][: 2 * free_count + 3]
    if not len(initial_values):  # retracted just now
        return ""
    best, window = float(values.min()), max(len(values) // 4, 1)
    total_gain = float(np.quantile(initial_values, 0.5, method="higher")) - best
    recent_gain = float(values[:-window].min(initial=np.inf)) - best
    is_improving = (
        min(recent_gain, optimum.gap) > MIN_IMPROVEMENT_RATIO * total_gain and not optimum.best.interval
    )
    has_enough_data = len(values) >= MIN_EVALUATIONS_PER_PARAMETER * free_count
    is_bound_reliable = optimum.bound and (has_enough_data or optimum.bound.kind == "proven")
    if is_bound_reliable and optimum.gap <= SMALL_GAP_RATIO * total_gain and not is_improving:
        return f"More evaluations are unlikely to help much: the bound leaves only {optimum.gap:.2g} to gain."
    if job.result and job.result.converged:
        return _advise_after_convergence(optimum)
    if not has_enough_data:
        return (
            f"More evaluations are likely to help: {len(values)} is few. Plan on at least {20 * free_count}."
        )
    if optimum.best.interval:
        return "The values are noisy, so more evaluations would mostly make the answer more precise."
    if is_improving:
        gain = (
            f"improved the best value by {recent_gain:.2g}"
            if recent_gain < math.inf
            else "found the first answer"
        )
        return f"More evaluations are likely to help: the last {window} {gain}."
    if 2 * job.progress.completed < MIN_EVALUATIONS_PER_PARAMETER * free_count:
        return (
            "More evaluations are likely to help: the search has hardly begun to refine the earlier results."
        )
    progress_text = f"The last {window} evaluations " + (
        f"gained only {recent_gain:.2g}" if recent_gain else "found nothing better"
    )
    if optimum.bound is None:
        return f"{progress_text}. More would mostly look for other valleys, and may give a bound."
    return f"{progress_text}. More would mostly narrow the gap, though a better point may yet turn up."
