"""Storing the analysis of a job: its best point, bound and certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kernelsos.app.jobs.domain import lifecycle
from kernelsos.app.jobs.domain.incumbent import requires_analysis, to_evaluated_point
from kernelsos.app.jobs.domain.job import Job, JobStore
from kernelsos.app.jobs.domain.spec import STOP_SETTINGS

MAX_LISTED_POINTS = 100  # alternatives, and contradictions


@dataclass(frozen=True)
class Analysis:
    result: dict[str, Any]  # the fields of the solver's `Result`
    certificates: list[bytes | None]  # gzipped JSON, for each objective
    refresh_at: int  # the number of finished evaluations at which the next analysis is due


def store_analysis(
    store: JobStore, job: Job, analyzed_job: Job, numbers: Sequence[int], analysis: Analysis | None
) -> Job:
    """Store `analysis` unless it is outdated, and end the job if it was waiting for it.

    Args:
        analyzed_job: The job as it was when the analysis started.
        numbers: The evaluation number of each row of the analyzed history.
        analysis: None if the solver raised an exception.
    """
    finished = analyzed_job.finished
    if job.generation != analyzed_job.generation or job.concluded_at >= finished:
        return job
    if analysis is None:
        reason = "The bound could not be computed. The service's log has the cause."
        conclusion: dict[str, Any] = {"best": analyzed_job.best, "bound": None, "no_bound_reason": reason}
    else:
        conclusion = _resolve_rows(store, job, numbers, analysis.result)
    store.save_analysis(finished, conclusion, analysis.certificates if analysis else [])

    stop, criterion = job.stop, conclusion.get("stop_criterion")
    if not job.ended and (criterion or stop in STOP_SETTINGS):
        stop = criterion
    refresh_at = analysis.refresh_at if analysis else 2 * finished
    job = replace(job, conclusion=conclusion, concluded_at=finished, refresh_at=refresh_at, stop=stop)
    if job.best and job.best != analyzed_job.best and requires_analysis(job, job.best["value"]):
        job = replace(job, refresh_at=0)
    return lifecycle.finish_job(job)


def _resolve_rows(
    store: JobStore, job: Job, numbers: Sequence[int], result: dict[str, Any]
) -> dict[str, Any]:
    """Return the solver's `result` with each row index replaced by its evaluation."""
    best, nearest, front = result["best"], result["nearest_infeasible"], result["pareto_front"]
    lists = {name: result[name][:MAX_LISTED_POINTS] for name in ("alternatives", "contradictions")}
    entries = [each for each in (best, nearest, *(front["objectives"] if front else ())) if each]
    rows = {*lists["alternatives"], *lists["contradictions"], *(front["rows"] if front else ())}
    rows |= {entry["row"] for entry in entries}
    records = {record.number: record for record in store.list_by_number([numbers[row] for row in rows])}
    points = {row: to_evaluated_point(job, records[numbers[row]]) for row in rows}
    conclusion = result | {
        name: [{**points[row], "outputs": None} for row in each] for name, each in lists.items()
    }
    if best:
        posterior = {name: best[name] for name in ("value", "observed", "interval")} if best["noise"] else {}
        conclusion["best"] = {**points[best["row"]], **posterior}
    if nearest:
        conclusion["nearest_infeasible"] = {**points[nearest["row"]], "violations": nearest["violations"]}
    if front:
        objectives = [
            each | {"best": {**points[each["row"]], "value": each["value"]}} for each in front["objectives"]
        ]
        conclusion["pareto_front"] = front | {
            "rows": [points[row] for row in front["rows"]],
            "objectives": objectives,
        }
    parameters = {parameter.name: parameter for parameter in job.spec.parameters}
    conclusion["choices"] = [
        each | {"choice": parameters[each["parameter"]].decode_value(each["choice"])}
        for each in result["choices"]
    ]
    return conclusion
