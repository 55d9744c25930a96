"""Assigning points to workers and endpoints: capacity, leases and deferred replies."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kernelsos.app.errors import ConflictError
from kernelsos.app.jobs.domain import results, retries
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.storage.schema import generate_id

MAX_LEASE_GRACE_SECONDS = 30  # for a worker to renew its lease after an outage of the service


def get_available_capacity(job: Job, released_slots: int = 0) -> int:
    """Return how many new points may be assigned, ignoring `released_slots` of the pending evaluations."""
    if job.ended or job.paused_by or job.stop_reason:
        return 0
    index = job.spec.space.fidelity_index
    min_cost = 1 if index is None else float(job.spec.space.parameters[index].relative_costs.min())
    capacity, occupied_slots = (
        math.ceil((job.spec.budget - job.cost) / min_cost),
        job.pending - released_slots,
    )
    if job.spec.concurrency:
        capacity = min(capacity, job.spec.concurrency - occupied_slots)
    if job.spec.objective and job.trial_failures:
        capacity = min(capacity, results.MAX_TRIAL_FAILURES - job.trial_failures - occupied_slots)
    return max(capacity, 0)


def add_points(
    store: JobStore, job: Job, points: Sequence[dict[str, Any]], lease_seconds: float | None
) -> tuple[Job, list[EvaluationRecord]]:
    """Store `points` as pending evaluations."""
    due_at = lease_seconds and job.now + lease_seconds
    records = [
        EvaluationRecord(generate_id(), number, x, job.now, lease_seconds=lease_seconds, due_at=due_at)
        for number, x in enumerate(points, job.size + 1)
    ]
    store.add_evaluations(records)
    job = replace(job, size=job.size + len(records), pending=job.pending + len(records), status="running")
    if (index := job.spec.space.fidelity_index) is not None:
        fidelity = job.spec.parameters[index]
        costs = [fidelity.axis.relative_costs[int(fidelity.encode_value(x[fidelity.name]))] for x in points]
        job = replace(job, coarse_savings=job.coarse_savings + len(costs) - math.fsum(costs))
    return job, records


def is_due(record: EvaluationRecord, now: float, connected_seconds: float = math.inf) -> bool:
    """Return whether `record` should be reassigned.

    No lease can be renewed during an outage, so none expires until `connected_seconds` exceeds a minimum.
    """
    is_in_grace = connected_seconds < min(record.lease_seconds or 0, MAX_LEASE_GRACE_SECONDS)
    return record.due_at is not None and record.due_at <= now and not is_in_grace


def reassign_points(
    store: JobStore, job: Job, numbers: Sequence[int], count: int, lease_seconds: float | None
) -> tuple[Job, list[EvaluationRecord]]:
    """Reassign up to `count` of the evaluations `numbers` that are due, under their existing ids.

    A point whose lease has expired too often is recorded as failed instead.
    """
    records: list[EvaluationRecord] = []
    for record in store.list_by_number(numbers):
        if job.ended or job.paused_by or len(records) == count:
            break
        if record.status != "pending" or not is_due(record, job.now):
            continue
        if record.lease_seconds:
            record = retries.count_isolated_rejection(job, record)
            if record.isolated_rejections >= retries.MAX_ISOLATED_REJECTIONS:
                cause = "Its lease expired. The point may be crashing its worker."
                job, _ = results.abandon_evaluation(store, job, record, cause)
                continue
        due_at = lease_seconds and job.now + lease_seconds
        store.update_evaluation(record := record._replace(lease_seconds=lease_seconds, due_at=due_at))
        records.append(record)
    return job, records


def release_points(store: JobStore, job: Job, numbers: Sequence[int]) -> Job:
    """Make the evaluations `numbers` due, as their worker disconnected before it received them."""
    for record in store.list_by_number(numbers):
        store.update_evaluation(record._replace(due_at=job.now))
    return job


def release_evaluation(store: JobStore, job: Job, evaluation_id: str) -> tuple[Job, EvaluationRecord]:
    """Make a pending evaluation due again without counting a rejection. A finished one is unchanged."""
    record = store.get_evaluation(evaluation_id)
    if record.status == "pending" and not job.ended:
        store.update_evaluation(record := record._replace(due_at=job.now, lease_seconds=None, deferred=False))
    return job, record


def renew_lease(store: JobStore, job: Job, evaluation_id: str) -> tuple[Job, float | None]:
    """Extend the lease of `evaluation_id` by its `lease_seconds`, and return its expiry time, if any."""
    record = store.get_evaluation(evaluation_id)
    if job.ended or record.status != "pending":
        cause = f"the job has ended as {job.status}" if job.ended else f"its status is {record.status!r}"
        raise ConflictError(f"Cannot renew evaluation {record.id}: {cause}. Stop the run.")
    if record.lease_seconds is None:
        return job, None
    store.extend_lease(record.id, expires_at := job.now + record.lease_seconds)
    return job, expires_at


def defer_evaluation(
    store: JobStore, job: Job, evaluation_id: str, attempts: int, callback_url: str | None
) -> Job:
    """Record a 202 reply to attempt number `attempts`, unless its result has arrived already."""
    record = store.get_evaluation(evaluation_id)
    if record.status == "pending" and record.attempts == attempts:
        timeout = job.spec.objective.timeout if job.spec.objective else None
        due_at = timeout and job.now + timeout
        store.update_evaluation(record._replace(deferred=True, due_at=due_at, callback_url=callback_url))
    return job
