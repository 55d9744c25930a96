"""Distinguishing a point that always fails from an outage that affects every point.

An attempt that ends without a result is a rejection: a temporary error, a dropped call, a 502, 503 or 504, or
an expired lease. Rejections spend no budget. After `SUSPECT_REJECTIONS` of them, a point releases its
concurrency slot, so that other points are tried. A rejection is isolated if a newer point has since
succeeded at its first attempt, which does not happen in an outage. Isolated rejections fail the point.
"""

from collections.abc import Iterable

from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore

SUSPECT_REJECTIONS = 5
MAX_ISOLATED_REJECTIONS = 5
MIN_RELEASED_SLOTS = 3  # in an outage; one more is released each time the rejection count doubles
MAX_FINAL_ATTEMPTS = 1440  # temporary errors once no other point can be tried: a day, at the longest backoff
MAX_BACKOFF_SECONDS = 60


def compute_temporary_backoff(attempts: int) -> float:
    """Return the seconds to wait after a temporary error that follows `attempts` earlier ones."""
    return min(2.0 ** min(attempts, 10) - 1, MAX_BACKOFF_SECONDS)


def is_awaiting_retry(record: EvaluationRecord) -> bool:
    """Return whether the pending `record` is held by neither a worker nor an asynchronous endpoint."""
    return record.due_at is not None and not record.lease_seconds and not record.deferred


def count_released_slots(pending: Iterable[EvaluationRecord]) -> int:
    """Return how many of the `pending` evaluations do not count toward the job's concurrency."""
    suspects = [r for r in pending if r.rejections >= SUSPECT_REJECTIONS and is_awaiting_retry(r)]
    if not suspects:
        return 0
    isolated_count = sum(record.isolated_rejections > 0 for record in suspects)
    return min(len(suspects), isolated_count + _get_outage_slot_limit(max(r.rejections for r in suspects)))


def _get_outage_slot_limit(rejections: int) -> int:
    return MIN_RELEASED_SLOTS + (rejections // SUSPECT_REJECTIONS).bit_length() - 1


def count_rejection(store: JobStore, job: Job, record: EvaluationRecord) -> EvaluationRecord:
    """Return `record` with one more rejection, which is isolated if a newer point has succeeded."""
    if record.rejected_at is not None and store.has_first_attempt_success(record):
        return count_isolated_rejection(job, record)
    return record._replace(rejections=record.rejections + 1, rejected_at=record.rejected_at or job.now)


def count_isolated_rejection(job: Job, record: EvaluationRecord) -> EvaluationRecord:
    return record._replace(
        rejections=record.rejections + 1,
        isolated_rejections=record.isolated_rejections + 1,
        rejected_at=job.now,
    )


def is_retry_limit_reached(job: Job, record: EvaluationRecord) -> bool:
    if record.isolated_rejections >= MAX_ISOLATED_REJECTIONS:
        return True
    if record.rejections < SUSPECT_REJECTIONS:
        return False
    if job.stop_reason:  # no new point will add evidence
        return record.isolated_rejections > 0 or record.attempts >= MAX_FINAL_ATTEMPTS
    # Released slots stay unused if the search waits for this point, as it does in an enumerated space.
    # The slot that the latest doubling released is not counted, as it may not have been filled yet.
    is_search_blocked = job.pending <= _get_outage_slot_limit(record.rejections // 2)
    return is_search_blocked and record.attempts >= MAX_FINAL_ATTEMPTS


def expedite_retry(store: JobStore, job: Job) -> None:
    """After a success, give the freed capacity to the oldest rejected point before any new one."""
    if job.pending and job.last_error and (record := store.find_oldest_retry()):
        store.update_evaluation(record._replace(due_at=job.now))
