"""Proposing a job's next points in the pool, and committing them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace

from kernelsos.app import metrics
from kernelsos.app.errors import UnavailableError
from kernelsos.app.jobs.domain import assignments, lifecycle, retries
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.runtime import tasks
from kernelsos.app.jobs.runtime.history_cache import HistoryCache, JobSnapshot, PrefetchedProposal
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.solver.outcome import Outcome
from kernelsos.solver.problem.outputs import project_outcome

log = logging.getLogger(__name__)


def get_proposal_capacity(cache: HistoryCache) -> int:
    """Return how many new points the cached job can take now."""
    if lifecycle.is_blocked_on_analysis(cache.job):
        return 0
    return assignments.get_available_capacity(cache.job, retries.count_released_slots(cache.pending.values()))


def prefetch_proposal(
    service: JobService,
    job_id: str,
    evaluation_id: str,
    outcome: Outcome,
    authorize: Callable[[Job], Job] = lambda job: job,
) -> None:
    """Start the search for the next point while `outcome` is being committed.

    `propose_points` uses that point only if the stored history equals the one assumed here.
    """
    cache = service.caches.get(job_id)
    if cache is None or not cache.is_sequential or [*cache.pending] != [evaluation_id]:
        return
    job = authorize(cache.job)
    if outcome.temporary or job.ended or job.paused_by or job.stop_reason or job.spec.problem.is_calibration:
        return
    snapshot, o = cache.create_snapshot(), project_outcome(job.spec.problem.outputs, outcome)
    row = int(snapshot.history.pending.argmax())
    history = snapshot.history.tell(row, o.value, o.std_error, o.constraints, o.objectives)
    snapshot = replace(snapshot, history=history)
    task = asyncio.create_task(_run_search(service, snapshot, job.search_state, 1))
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # it may never be awaited
    cache.prefetched, cache.is_sequential = PrefetchedProposal(snapshot, job.search_state, task), False


async def propose_points(
    service: JobService,
    cache: HistoryCache,
    count: int,
    lease_seconds: float | None = None,
    epoch: int | None = None,
) -> list[EvaluationRecord] | None:
    """Propose up to `count` points and commit them. Return None if the job changed during the search.

    Points are committed only if no others were added meanwhile, so any replica may propose. A runner passes
    its `epoch`, and cannot add points once it has lost its lease.
    """
    searched_job, snapshot = cache.job, cache.create_snapshot()
    released_slots = retries.count_released_slots(cache.pending.values())
    prefetched, cache.prefetched, search = cache.prefetched, None, None
    if prefetched and count == 1 and prefetched.search_state == searched_job.search_state:
        search = prefetched.task if prefetched.snapshot.equals(snapshot) else None
    snapshot = await cache.attach_residuals(snapshot)
    proposal = await _search_with_fallback(service, searched_job, snapshot, count, search)
    if proposal is None or not (proposal.rows or proposal.stop):
        return None if proposal is None else []
    points = [searched_job.spec.decode_point(row) for row in proposal.rows]

    def commit_points(store: JobStore, job: Job) -> tuple[Job, list[EvaluationRecord] | None]:
        is_outdated = (job.size, job.generation) != (searched_job.size, searched_job.generation)
        capacity = assignments.get_available_capacity(job, released_slots)
        if is_outdated or epoch not in (None, job.epoch) or capacity < max(len(points), 1):
            return job, None
        job = replace(job, search_state=proposal.state, stop=proposal.stop)
        return assignments.add_points(store, job, points, lease_seconds)

    wake_runner = epoch is None or not points  # a runner sends the points that it proposes
    job, records = await service.run_transaction(searched_job.id, commit_points, wake_runner=wake_runner)
    cache.is_sequential = count == job.pending == 1
    if records:
        cache.add_committed(job, records)
    return records


async def _run_search(
    service: JobService, snapshot: JobSnapshot, state: str | None, count: int
) -> tasks.Proposal:
    arguments = snapshot.problem, snapshot.history, state, count
    return await service.services.pool.run(tasks.propose_points, *arguments, queue="search")


async def _search_with_fallback(
    service: JobService,
    job: Job,
    snapshot: JobSnapshot,
    count: int,
    prefetched: Awaitable[tasks.Proposal] | None,
) -> tasks.Proposal | None:
    """Search from the stored state, then without it. If both raise, fail the job and return None."""
    for state in dict.fromkeys([job.search_state, None]):
        search, prefetched = prefetched or _run_search(service, snapshot, state, count), None
        try:
            proposal = await search
        except UnavailableError:
            raise
        except Exception:
            log.exception("The search failed", extra={"job_id": job.id})
        else:
            metrics.SEARCH_SECONDS.observe(proposal.seconds)
            return proposal
    message = "The search raised an internal error, which is in the service's log. Every result is kept."
    await service.update_job(job.id, lambda _, locked: lifecycle.end_job(locked, "failed", message))
    return None
