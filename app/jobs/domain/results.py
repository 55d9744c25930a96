"""Recording, correcting and retracting the results of evaluations."""

from collections.abc import Sequence
from dataclasses import replace

from kernelsos.app.errors import ConflictError, InvalidRequestError, TooLargeError
from kernelsos.app.jobs.domain import lifecycle, retries
from kernelsos.app.jobs.domain.incumbent import requires_analysis, select_best
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.domain.outcomes import MAX_CONSTRAINTS
from kernelsos.app.jobs.domain.projection import apply_outcome, reproject_records, sanitize_error
from kernelsos.app.jobs.domain.spec import MAX_IMPORTED
from kernelsos.app.jobs.domain.vectors import pack_vectors
from kernelsos.solver.outcome import Outcome

MAX_TRIAL_FAILURES = 20  # failures that end a job whose endpoint has never returned a value


def record_result(
    store: JobStore, job: Job, evaluation_id: str, outcome: Outcome, *, is_timeout: bool = False
) -> tuple[Job, EvaluationRecord]:
    """Store `outcome` for `evaluation_id`. The first result wins, and repeating it has no effect.

    Args:
        is_timeout: `outcome` is the timeout of a deferred evaluation, whose reply is still accepted later.

    Raises:
        ConflictError: The evaluation has a different result, or the job no longer accepts this one.
        InvalidRequestError: The number of constraint values differs from that of earlier results.
    """
    record = store.get_evaluation(evaluation_id)
    if record.status != "pending":
        return _record_repeated_result(store, job, record, outcome)
    if job.status == "cancelled" or (job.ended and outcome.error is not None):
        raise ConflictError(f"The job has ended as {job.status}, and does not accept this result.")
    if outcome.temporary:
        backoff = retries.compute_temporary_backoff(record.attempts)
        record = record._replace(attempts=record.attempts + 1)
        return record_rejection(store, job, record, outcome.error or "", backoff)
    _validate_constraint_count(job, outcome)
    return _finish_evaluation(store, job, record._replace(deferred=is_timeout), outcome)


def record_rejection(
    store: JobStore, job: Job, record: EvaluationRecord, cause: str, backoff_seconds: float
) -> tuple[Job, EvaluationRecord]:
    """Schedule a retry of the pending `record`, or fail it if its retry limit is reached."""
    record = retries.count_rejection(store, job, record)
    if retries.is_retry_limit_reached(job, record):
        return abandon_evaluation(store, job, record, cause)
    error, due_at = sanitize_error(job, cause), job.now + backoff_seconds
    record = record._replace(error=error, due_at=due_at, deferred=False, lease_seconds=None)
    store.update_evaluation(record)
    return replace(job, last_error=error), record


def abandon_evaluation(
    store: JobStore, job: Job, record: EvaluationRecord, cause: str
) -> tuple[Job, EvaluationRecord]:
    """Record the pending `record` as failed, because its attempts keep ending with `cause`."""
    outcome = Outcome(error=f"No result after {record.rejections} attempts. The last: {cause}")
    return _finish_evaluation(store, job, record._replace(deferred=False), outcome)


def _validate_constraint_count(job: Job, outcome: Outcome) -> None:
    count = len(outcome.constraints or ())
    if count > MAX_CONSTRAINTS:
        raise InvalidRequestError(
            f"It has {count:,} entries, and the limit is {MAX_CONSTRAINTS}.", "constraints"
        )
    if outcome.error is None and job.constraint_count and count != job.constraint_count:
        message = f"Earlier results had {job.constraint_count}, and this has {count or 'none'}."
        raise InvalidRequestError(message, "constraints")


def _finish_evaluation(
    store: JobStore, job: Job, record: EvaluationRecord, outcome: Outcome
) -> tuple[Job, EvaluationRecord]:
    job, record = apply_outcome(store, job, record, outcome)
    store.update_evaluation(record)
    job = replace(
        _count_results(store, job, [record]),
        pending=job.pending - 1,
        trial_failures=job.trial_failures + 1 if record.error and job.trial_failures is not None else None,
        last_error=record.error or job.last_error,
    )
    if record.status == "succeeded":
        retries.expedite_retry(store, job)
    if job.spec.objective and (job.trial_failures or 0) >= MAX_TRIAL_FAILURES:
        cause = f"{MAX_TRIAL_FAILURES} evaluations failed, the last with: {job.last_error}"
        job = lifecycle.end_job(job, "failed", f"{lifecycle.NO_VALUE_MESSAGE} {cause}")
    return job, record


def _has_same_measurements(record: EvaluationRecord, outcome: Outcome) -> bool:
    outputs = outcome.outputs and pack_vectors(outcome.outputs)[0]
    stored = record.reported_value, record.std_error, record.constraints, record.outputs
    return stored == (outcome.value, outcome.std_error, outcome.constraints, outputs)


def _record_repeated_result(
    store: JobStore, job: Job, record: EvaluationRecord, outcome: Outcome
) -> tuple[Job, EvaluationRecord]:
    """Handle a result for a finished `record`: a duplicate, a correction, or a reply after its timeout."""
    is_unchanged = _has_same_measurements(record, outcome)
    if outcome.temporary or (is_unchanged and record.status != "retracted"):
        return job, record
    if record.status != "retracted" and not record.deferred:
        first = "an error" if record.value is None else f"the value {record.value!r}"
        raise ConflictError(
            f"The evaluation already has a different result, {first}. Retract it to correct it."
        )
    if (correction := store.find_evaluation(f"{record.id}c")) is not None:
        return _record_repeated_result(store, job, correction, outcome)
    if is_unchanged:
        record = record._replace(retracted_at=None, retraction_reason=None)
        job, record = apply_outcome(store, job, record, outcome)
        store.update_evaluation(record)
        return _count_results(store, replace(job, retracted=job.retracted - 1), [record]), record
    _validate_constraint_count(job, outcome)
    correction = EvaluationRecord(f"{record.id}c", job.size + 1, record.x, job.now, imported=True)
    job, correction = apply_outcome(
        store, job, correction, outcome
    )  # a new row, so that the history keeps both
    return add_imported(store, job, [correction]), correction


def add_imported(store: JobStore, job: Job, records: Sequence[EvaluationRecord]) -> Job:
    """Append finished `records`, numbered from `job.size + 1`. They spend no budget."""
    if job.imported + len(records) > MAX_IMPORTED:
        raise TooLargeError(f"A job is limited to {MAX_IMPORTED:,} earlier results.", "evaluations")
    if not records:
        return job
    store.add_evaluations(records)
    job = replace(job, size=job.size + len(records), imported=job.imported + len(records))
    return _count_results(store, job, records)


def _count_results(store: JobStore, job: Job, records: Sequence[EvaluationRecord]) -> Job:
    """Update the job's counters and best point for `records`, which have just been stored."""
    successes = [record for record in records if record.status == "succeeded"]
    counts = ({len(record.constraints or ()) for record in successes} | {job.constraint_count or 0}) - {0}
    if len(counts) > 1:
        message = f"Each result must have as many as the others, not {sorted(counts)}."
        raise InvalidRequestError(message, "constraints")
    has_first_constraints = bool(counts) and not job.constraint_count and job.succeeded > 0
    job = replace(
        job,
        succeeded=job.succeeded + len(successes),
        failed=job.failed + len(records) - len(successes),
        constraint_count=max(counts, default=None),
    )
    if has_first_constraints:  # the feasibility of every earlier result has become unknown
        return recompute_result(store, job)
    if (best := select_best(job, successes, job.best)) is None or best is job.best:
        return job
    return replace(job, best=best, refresh_at=0 if requires_analysis(job, best["value"]) else job.refresh_at)


def recompute_result(store: JobStore, job: Job) -> Job:
    """Derive the constraint count and the best point from the stored rows, and discard the analysis."""
    successes = store.list_evaluations("succeeded")
    counts = [job.spec.declared_constraint_count, *(len(record.constraints or ()) for record in successes)]
    job = replace(job, constraint_count=max(counts) or None, conclusion=None, search_state=None)
    store.delete_analyses()
    return lifecycle.invalidate_analysis(replace(job, best=select_best(job, successes)))


def retract_result(
    store: JobStore, job: Job, evaluation_id: str, reason: str | None
) -> tuple[Job, EvaluationRecord]:
    """Exclude the result of `evaluation_id` from the search and the analysis, but keep its row."""
    record = store.get_evaluation(evaluation_id)
    if record.status == "pending":
        raise ConflictError("The evaluation has no result to retract. To abandon it, report an error for it.")
    if record.status == "retracted":
        return job, record
    job = replace(
        job,
        succeeded=job.succeeded - (record.status == "succeeded"),
        failed=job.failed - (record.status == "failed"),
        retracted=job.retracted + 1,
    )
    record = record._replace(status="retracted", retracted_at=job.now, retraction_reason=reason)
    store.update_evaluation(record)
    if job.output_lengths and not job.succeeded:  # the retracted result may have fixed a wrong length
        job = reproject_records(store, job, [o.name for o in job.spec.problem.outputs if o.limits])
    return recompute_result(store, job), record
