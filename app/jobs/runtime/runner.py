"""Driving one job, on the replica that holds its lease.

Each iteration reads the job and does what is due. No essential state is kept between iterations, so a runner
can be killed at any moment and another can take over.
"""

import asyncio
import logging
import math
import time
from collections.abc import Coroutine
from typing import Any

from kernelsos.app.errors import NotFoundError, UnavailableError
from kernelsos.app.jobs.domain import lifecycle
from kernelsos.app.jobs.domain.analysis import store_analysis
from kernelsos.app.jobs.domain.job import Job
from kernelsos.app.jobs.runtime import tasks
from kernelsos.app.jobs.runtime.dispatcher import DATABASE_RETRY_SECONDS, CallDispatcher
from kernelsos.app.jobs.runtime.history_cache import JobSnapshot
from kernelsos.app.jobs.runtime.proposals import get_proposal_capacity, propose_points
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.app.jobs.runtime.webhooks import deliver_end_webhook
from kernelsos.app.pool import WorkerLostError
from kernelsos.app.storage.leases import Lease
from kernelsos.app.storage.signals import wait_for_event

log = logging.getLogger(__name__)

MAX_BATCH_SIZE = 16  # points proposed in one pool task, so that calls start early and jobs share the pool
ANALYSIS_COOLDOWN_SECONDS = 0.5  # between analyses that are not urgent, plus twice the last one's duration


async def run_job(service: JobService, lease: Lease) -> None:
    with service.services.signals.watch(lease.id) as changed:
        await _Runner(service, lease, changed).run()


class _Runner:
    def __init__(self, service: JobService, lease: Lease, changed: asyncio.Event) -> None:
        self._service, self._lease, self._changed = service, lease, changed
        self._cache = service.get_cache(lease.id)
        self._dispatcher = CallDispatcher(service, changed)
        self._solver_loaded = service.solver_loaded
        self._background_tasks: dict[str, asyncio.Task[None]] = {}
        self._next_analysis_at = time.monotonic() + ANALYSIS_COOLDOWN_SECONDS

    async def run(self) -> None:
        try:
            while (delay := await self._run_iteration()) is not None:
                await wait_for_event(self._changed, None if delay == math.inf else delay)
        except asyncio.CancelledError:
            if self._service.services.supervisor.draining and self._dispatcher.tasks:
                await asyncio.wait(self._dispatcher.tasks)
            raise
        finally:
            self._dispatcher.cancel_calls()
            for task in self._background_tasks.values():
                task.cancel()
            self._service.evict_cache(self._lease.id)

    async def _run_iteration(self) -> float | None:
        """Return the seconds until the next iteration, unless the job changes first; or None to exit."""
        self._changed.clear()
        try:
            self._dispatcher.reap_tasks()
            for name in [name for name, task in self._background_tasks.items() if task.done()]:
                self._background_tasks.pop(name).result()
            job = await self._cache.refresh()
            if not job.active or job.epoch != self._lease.epoch:
                return None
            return await self._advance_job(job)
        except NotFoundError:
            return None
        except UnavailableError:  # calls in flight continue meanwhile
            await asyncio.sleep(DATABASE_RETRY_SECONDS)
            return 0

    async def _advance_job(self, job: Job) -> float:
        delay = self._start_analysis_if_due(job)
        if job.ended:
            self._dispatcher.cancel_calls()
            if job.notice_due and not job.is_analysis_stale and "webhook" not in self._background_tasks:
                self._start_task("webhook", deliver_end_webhook(self._service, self._cache, job))
            return delay
        if webhook := self._background_tasks.pop("webhook", None):  # the job was reopened
            webhook.cancel()
        if lifecycle.is_finishing(job):
            if not job.is_analysis_stale:
                await self._service.update_job(job.id, lambda _, locked: lifecycle.finish_job(locked))
            return delay
        if job.spec.objective:
            delay = min(delay, await self._call_endpoint(job))
        return min(delay, job.remaining_seconds)

    async def _call_endpoint(self, job: Job) -> float:
        """Send the pending points that are due, then new ones. Return the seconds until more are due."""
        delay = await self._dispatcher.dispatch_calls(job, self._cache.pending)
        capacity = min(get_proposal_capacity(self._cache), self._dispatcher.count_free_slots(job))
        if capacity <= 0:
            return delay
        count = min(capacity, MAX_BATCH_SIZE)
        records = await propose_points(self._service, self._cache, count, epoch=self._lease.epoch)
        for record in records or ():
            self._dispatcher.start_call(self._cache.job, record)
        return 0 if records and len(records) < capacity else delay

    def _start_task(self, name: str, coroutine: Coroutine[Any, Any, None]) -> None:
        self._background_tasks[name] = asyncio.create_task(coroutine)
        self._background_tasks[name].add_done_callback(lambda _: self._changed.set())

    def _start_analysis_if_due(self, job: Job) -> float:
        """Return the seconds for which a due analysis is postponed, or infinity."""
        is_urgent = lifecycle.is_analysis_urgent(job)
        if "analysis" in self._background_tasks or not (is_urgent or job.is_analysis_due):
            return math.inf
        if not is_urgent and (cooldown := self._next_analysis_at - time.monotonic()) > 0:
            return cooldown
        self._start_task("analysis", self._analyze_job(job, self._cache.create_snapshot()))
        return math.inf

    async def _analyze_job(self, job: Job, snapshot: JobSnapshot) -> None:
        await asyncio.shield(self._solver_loaded)
        snapshot = await self._cache.attach_residuals(snapshot)
        start, pool, analysis = time.monotonic(), self._service.services.pool, None
        try:
            analysis = await pool.run(
                tasks.analyze_history, snapshot.problem, snapshot.history, queue="analysis"
            )
        except Exception as error:  # the job loses its bound, but keeps its best point
            if isinstance(error, UnavailableError) and not isinstance(error, WorkerLostError):
                raise
            log.exception("The bound could not be computed", extra={"job_id": job.id})
        self._next_analysis_at = time.monotonic() + ANALYSIS_COOLDOWN_SECONDS + 2 * (time.monotonic() - start)
        numbers = snapshot.numbers.tolist()
        await self._service.update_job(
            job.id, lambda store, locked: store_analysis(store, locked, job, numbers, analysis)
        )
