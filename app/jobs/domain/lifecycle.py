"""Transitions of a job's status, and changes to its settings."""

from dataclasses import replace

from kernelsos.app.errors import ConflictError
from kernelsos.app.jobs.domain.job import Job, JobStore, StopReason
from kernelsos.app.jobs.domain.spec import STOP_SETTINGS
from kernelsos.app.schemas import Status

NO_VALUE_MESSAGE = "The endpoint has never given a value."


def end_job(job: Job, stop: StopReason, message: str | None = None) -> Job:
    if job.ended:
        return job
    status: Status = "cancelled" if stop == "cancelled" else "failed" if stop == "failed" else "succeeded"
    if status == "succeeded" and not job.succeeded:
        status, message = "failed", f"No evaluation succeeded before the job stopped ({stop})."
        message += f" The last error: {job.last_error}" if job.last_error else ""
    elif status == "succeeded" and job.spec.objective and job.trial_failures:
        status, message = "failed", f"{NO_VALUE_MESSAGE} The last error: {job.last_error}"
    job = replace(job, status=status, stop=stop, message=message, paused_by=None, ended_at=job.now)
    return replace(job, notice_due=job.spec.notify_url is not None)


def is_finishing(job: Job) -> bool:
    """Return whether the job will end as soon as its final analysis is stored."""
    if job.ended or job.remaining_seconds <= 0:
        return not job.ended
    if job.paused_by == "user" or job.stop_reason is None:
        return False
    return job.stop in STOP_SETTINGS or not job.pending


def is_blocked_on_analysis(job: Job) -> bool:
    """Return whether a due analysis may meet a stop criterion, so that no point is proposed before it."""
    return job.spec.problem.has_stop_criterion and job.is_analysis_due


def is_analysis_urgent(job: Job) -> bool:
    """Return whether the analysis is stale and the job makes no progress without it."""
    is_idle = job.ended or job.paused_by is not None or is_finishing(job)
    return job.is_analysis_stale and (is_idle or is_blocked_on_analysis(job))


def finish_job(job: Job) -> Job:
    """End the job if it is finishing and its analysis is current."""
    if job.is_analysis_stale or not is_finishing(job):
        return job
    assert job.stop_reason
    return end_job(job, job.stop_reason)


def pause_job(job: Job) -> Job:
    if job.ended:
        raise ConflictError(f"The job has ended as {job.status}, so it cannot be paused.")
    return replace(job, status="paused", paused_by="user", message=None)


def _is_stop_outdated(job: Job) -> bool:
    """Return whether a retraction or a change of `outputs` may have removed the reason for the job's end."""
    if job.stop not in STOP_SETTINGS:
        return job.stop == "exhausted" and job.retracted > 0
    criterion = (job.conclusion or {}).get("stop_criterion", job.stop)
    return job.retracted > 0 or job.is_analysis_stale or criterion != job.stop


def resume_job(store: JobStore, job: Job) -> Job:
    if job.ended and (job.stop == "failed" or _is_stop_outdated(job)):
        return reopen_job(store, job)
    if job.ended:
        raise ConflictError(f"The job has ended as {job.status}. To continue it, raise its budget.")
    return _mark_running(job) if job.status == "paused" else job


def record_outage(job: Job, cause: str, is_fatal: bool) -> Job:
    """Pause the job. If `is_fatal` and its endpoint has never returned a value, fail it instead."""
    if job.ended or job.paused_by:
        return job
    if is_fatal and job.trial_failures is not None:
        return end_job(job, "failed", f"{NO_VALUE_MESSAGE} {cause}")
    message = f"Waiting for the endpoint. The job resumes when it is reachable. {cause}"
    return replace(job, status="paused", paused_by="outage", message=message)


def record_recovery(job: Job) -> Job:
    return _mark_running(job) if job.paused_by == "outage" else job


def _mark_running(job: Job) -> Job:
    return replace(job, status="running" if job.spent else "queued", paused_by=None, message=None)


def reopen_job(store: JobStore, job: Job) -> Job:
    """Restart an ended job, and make its abandoned pending evaluations due for reassignment."""
    for record in store.list_evaluations("pending"):
        store.update_evaluation(record._replace(due_at=job.now, lease_seconds=None, deferred=False))
    trial_failures = None if job.trial_failures is None else 0
    job = replace(job, stop=None, ended_at=None, notice_due=False, trial_failures=trial_failures)
    job = _mark_running(job)
    return invalidate_analysis(job) if job.spec.problem.has_stop_criterion else job


def invalidate_analysis(job: Job) -> Job:
    """Make a new analysis due, although no result is new."""
    stop = job.stop if job.ended else None
    return replace(job, generation=job.generation + 1, concluded_at=0, refresh_at=0, stop=stop)
