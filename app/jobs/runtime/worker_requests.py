"""Serving a worker's request for points."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, StrictInt

from kernelsos.app.errors import ConflictError, NotFoundError, UnavailableError
from kernelsos.app.evaluators.objective import Seconds
from kernelsos.app.jobs.domain import assignments, lifecycle, retries
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, StopReason
from kernelsos.app.jobs.domain.result_documents import Asked
from kernelsos.app.jobs.runtime.history_cache import HistoryCache
from kernelsos.app.jobs.runtime.proposals import get_proposal_capacity, propose_points
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.app.schemas import MAX_WAIT, Number, Schema
from kernelsos.app.storage.signals import POLL_SECONDS, wait_for_event

MAX_COUNT = 1000
MAX_AWAITING_RETRY = 4  # points in backoff at which no new point is proposed, as it would be rejected too
FINAL_ANALYSIS_TIMEOUT_SECONDS = 20  # a request waits this long, so that it can report that the job has ended
Reason = StopReason | Literal["paused", "concurrency", "waiting"]


class Ask(Schema):
    model_config = ConfigDict(json_schema_extra={"examples": [{"count": 1}, {"lease_seconds": 60}]})

    count: Annotated[StrictInt, Field(ge=1, le=MAX_COUNT)] = 1
    lease_seconds: Seconds | None = None
    """A point is reassigned after this long with no heartbeat. By default, never."""
    wait: Annotated[Number, Field(ge=0, le=MAX_WAIT)] = 0
    """Seconds to wait while the job is paused or other workers hold its points."""


class Batch(Schema):
    items: list[Asked]
    reason: Reason | None
    """Why there are no items."""
    done: bool
    """The job has ended, and will give no more points."""


async def ask_for_points(
    service: JobService,
    job_id: str,
    request: Ask,
    authorize: Callable[[Job], Job],
    is_disconnected: Callable[[], Awaitable[bool]],
) -> Batch:
    """Assign points to a worker. Regardless of `request.wait`, wait for a search or analysis in progress."""
    cache = service.get_cache(job_id)
    try:
        job = authorize(await cache.refresh())
    except NotFoundError:
        service.evict_cache(job_id)
        raise
    if job.spec.objective:
        raise ConflictError("The service calls this job's objective itself. To ask and tell, omit objective.")
    batch = await _wait_for_batch(service, cache, request, is_disconnected)
    if batch.done:
        service.evict_cache(job_id)
    return batch


async def _wait_for_batch(
    service: JobService, cache: HistoryCache, request: Ask, is_disconnected: Callable[[], Awaitable[bool]]
) -> Batch:
    start = time.monotonic()
    with service.watch_job(cache.job.id) as changed:
        while True:
            was_queued = cache.proposal_lock.locked()
            async with cache.proposal_lock:
                if was_queued:
                    changed.clear()
                    await cache.refresh()
                records = await _assign_points(service, cache, request)
            job = cache.job
            if records:
                break
            if records is not None:
                if job.ended or time.monotonic() - start >= _get_timeout(job, request.wait):
                    return Batch(items=[], reason=_get_reason(job), done=job.ended)
                await wait_for_event(changed, POLL_SECONDS)
            if service.services.signals.closing or await is_disconnected():
                raise UnavailableError("This replica is shutting down.")
            changed.clear()
            await cache.refresh()
    if not request.lease_seconds and await is_disconnected():  # no lease would ever release these
        numbers = [record.number for record in records]
        await service.update_job(
            job.id, lambda store, locked: assignments.release_points(store, locked, numbers)
        )
    return Batch(items=[Asked(id=record.id, x=record.x) for record in records], reason=None, done=False)


def _get_timeout(job: Job, wait: float) -> float:
    if lifecycle.is_finishing(job):
        return max(wait, FINAL_ANALYSIS_TIMEOUT_SECONDS)
    return (
        math.inf
        if assignments.get_available_capacity(job) and lifecycle.is_blocked_on_analysis(job)
        else wait
    )


async def _assign_points(
    service: JobService, cache: HistoryCache, request: Ask
) -> list[EvaluationRecord] | None:
    """Return points that are due again, or else new ones. Return None if `cache` is outdated."""
    job = cache.job
    if job.ended or job.paused_by or lifecycle.is_finishing(job):
        return []
    if numbers := _select_due_numbers(cache, service.services.supervisor.connected_seconds):
        updated, records = await service.run_transaction(
            job.id,
            lambda store, locked: assignments.reassign_points(
                store, locked, numbers, request.count, request.lease_seconds
            ),
        )
        if records or updated.version != job.version:
            return records or None
    job, pending = cache.job, cache.pending.values()
    retry_count = sum(map(retries.is_awaiting_retry, pending)) - retries.count_released_slots(pending)
    if not (capacity := get_proposal_capacity(cache)) or retry_count >= MAX_AWAITING_RETRY:
        return []
    proposed = await propose_points(service, cache, min(request.count, capacity), request.lease_seconds)
    return proposed or (None if proposed is None or (await cache.refresh()).version != job.version else [])


def _select_due_numbers(cache: HistoryCache, connected_seconds: float) -> list[int]:
    """Return the evaluations with an expired lease, and as many due retries as the concurrency allows."""
    job, pending = cache.job, cache.pending.values()
    due = sorted(
        (r.number, r.lease_seconds) for r in pending if assignments.is_due(r, job.now, connected_seconds)
    )
    retry_numbers = [number for number, lease_seconds in due if not lease_seconds]
    if retry_numbers and job.spec.concurrency:
        assigned_count = job.pending - sum(map(retries.is_awaiting_retry, pending))
        retry_numbers = retry_numbers[: max(job.spec.concurrency - assigned_count, 0)]
    return [number for number, lease_seconds in due if lease_seconds] + retry_numbers


def _get_reason(job: Job) -> Reason:
    if job.paused_by:
        return "paused"
    return job.stop_reason or ("waiting" if assignments.get_available_capacity(job) else "concurrency")
