"""Recording how a call to a job's endpoint ended."""

from kernelsos.app.errors import ConflictError, InvalidRequestError
from kernelsos.app.evaluators.replies import create_timeout_failure
from kernelsos.app.jobs.domain import assignments, lifecycle, results
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.solver.outcome import Outcome


def record_reply(
    store: JobStore,
    job: Job,
    sent: EvaluationRecord,
    outcome: Outcome | None,
    callback_url: str | None = None,
) -> Job:
    """Record the reply to the call for `sent`. None is a 202, whose result goes to `callback_url`."""
    job = lifecycle.record_recovery(job)
    if outcome is None:
        return assignments.defer_evaluation(store, job, sent.id, sent.attempts, callback_url)
    try:
        return results.record_result(store, job, sent.id, outcome)[0]
    except InvalidRequestError as error:
        return record_reply(store, job, sent, Outcome(error=f"The reply is wrong at {error}"))
    except ConflictError:  # a late reply arrived first, or the job was cancelled
        return job


def record_rejected_call(
    store: JobStore, job: Job, evaluation_id: str, cause: str, backoff_seconds: float
) -> Job:
    """Record that the endpoint received the call, and then dropped it or answered 502, 503 or 504."""
    record = store.get_evaluation(evaluation_id)
    if job.ended or record.status != "pending":
        return job
    return results.record_rejection(store, job, record, cause, backoff_seconds)[0]


def record_isolated_failure(store: JobStore, job: Job, evaluation_id: str, cause: str) -> Job:
    """Fail `evaluation_id`, which was rejected directly before and after a successful control call."""
    record = store.get_evaluation(evaluation_id)
    if job.ended or record.status != "pending":
        return job
    record = record._replace(rejections=record.rejections + 2)
    return results.abandon_evaluation(store, lifecycle.record_recovery(job), record, cause)[0]


def record_reply_timeout(store: JobStore, job: Job, evaluation_id: str) -> Job:
    """Fail a deferred evaluation whose reply is overdue, unless the timeout has been removed."""
    record = store.get_evaluation(evaluation_id)
    if job.ended or record.status != "pending" or not record.deferred:
        return job
    assert job.spec.objective
    if (timeout := job.spec.objective.timeout) is None:
        return assignments.defer_evaluation(store, job, evaluation_id, record.attempts, record.callback_url)
    return results.record_result(store, job, evaluation_id, create_timeout_failure(timeout), is_timeout=True)[
        0
    ]
