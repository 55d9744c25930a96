"""What the routes and the runners share: reading a job, updating it and waiting for it."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from kernelsos.app import metrics
from kernelsos.app.evaluators.http_client import HttpClient
from kernelsos.app.jobs.domain import lifecycle
from kernelsos.app.jobs.domain.documents import (
    EvaluationPage,
    EvaluationStatus,
    JobDocument,
    describe_evaluation,
    describe_job,
)
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.domain.result_documents import get_best_point
from kernelsos.app.jobs.domain.spec import Changes, NewJob
from kernelsos.app.jobs.domain.vectors import VectorLoader, list_references
from kernelsos.app.jobs.persistence import creation, repository, vectors
from kernelsos.app.jobs.persistence.transaction import Operation, run_operation
from kernelsos.app.jobs.runtime import tasks
from kernelsos.app.jobs.runtime.history_cache import HistoryCache, JobSnapshot
from kernelsos.app.schemas import Status
from kernelsos.app.security.targets import is_exposed
from kernelsos.app.services import Services

log = logging.getLogger(__name__)

MAX_CACHED_HISTORIES = 500
ANALYSIS_TIMEOUT_SECONDS = 60  # for a request that waits for the analysis that it made due


class JobService:
    """Each job has two signals: its id wakes its runner, and `_get_version_key` wakes waiting requests."""

    def __init__(self, services: Services) -> None:
        self.services, self._database = services, services.database
        self.http_client = HttpClient(services.settings)
        self.caches: LRUCache[str, HistoryCache] = LRUCache(MAX_CACHED_HISTORIES)

    def get_cache(self, job_id: str) -> HistoryCache:
        if job_id not in self.caches:
            self.caches[job_id] = HistoryCache(self._database, job_id)
        return self.caches[job_id]

    def evict_cache(self, job_id: str) -> None:
        self.caches.pop(job_id, None)

    @cached_property
    def solver_loaded(self) -> asyncio.Future[tuple[BaseException | None]]:
        """Resolves once an analysis worker has imported the solver. The first access starts the import."""
        return asyncio.gather(
            self.services.pool.run(tasks.load_solver, queue="analysis"), return_exceptions=True
        )

    def get_callback_url(self, job: Job) -> str:
        """Return the base URL at which the job's endpoint can reach the service."""
        settings = self.services.settings
        if settings.public_url:
            return str(settings.public_url).rstrip("/")
        return job.base_url if is_exposed(settings) else settings.own_url

    async def validate_urls(self, request: NewJob | Changes) -> None:
        if request.objective and request.objective.url:
            await self.http_client.validate_url(request.objective.url, "objective.url")
        if request.notify_url:
            await self.http_client.validate_url(request.notify_url, "notify_url")

    async def create_job(
        self, request: NewJob, owner: str, base_url: str, idempotency_key: str | None
    ) -> Job:
        await self.validate_urls(request)
        if request.constraints:
            await self.services.pool.run(tasks.validate_space, request.problem.space, queue="search")
        max_jobs = self.services.settings.max_jobs_per_key
        job = await creation.create_job(self._database, request, owner, base_url, idempotency_key, max_jobs)
        self.services.supervisor.wake()
        log.info("The job was submitted by %s", owner, extra={"job_id": job.id})
        return job

    async def delete_job(self, job_id: str) -> None:
        await self._database.write(repository.delete_job, job_id)
        self.services.signals.notify(job_id)
        self.services.signals.notify(_get_version_key(job_id))
        self.evict_cache(job_id)
        log.info("The job was deleted", extra={"job_id": job_id})

    async def read_job(self, job_id: str) -> Job:
        return await self._database.read(repository.load_job, job_id)

    async def list_jobs(
        self, owner: str, cursor: str | None, limit: int, status: Status | None
    ) -> tuple[list[Job], str | None]:
        return await self._database.read(repository.list_jobs, owner, cursor, limit, status)

    async def read_evaluation(self, job_id: str, evaluation_id: str) -> EvaluationRecord:
        return await self._database.read(repository.get_evaluation, job_id, evaluation_id)

    async def list_evaluations(
        self, job: Job, after: int = 0, limit: int | None = None, status: EvaluationStatus | None = None
    ) -> EvaluationPage:
        """Return one page of evaluations. The pending ones of an ended job are shown as cancelled."""
        if status == ("pending" if job.ended else "cancelled"):
            return EvaluationPage(items=[], next=None)
        statuses = (status.replace("cancelled", "pending"),) if status else ()
        records = await self._database.read(
            repository.list_evaluations, job.id, statuses, after, limit and limit + 1
        )
        items = await asyncio.to_thread(
            lambda: [describe_evaluation(job, record) for record in records[:limit]]
        )
        return EvaluationPage(items=items, next=str(items[-1].number) if len(records) > len(items) else None)

    async def load_vectors(self, job_id: str, outputs: Iterable[Mapping[str, Any] | None]) -> VectorLoader:
        """Read the long lists that the packed `outputs` refer to, and return their lookup by digest."""
        digests = [reference["digest"] for each in outputs for reference in list_references(each)]
        contents = await self._database.read(vectors.load_vectors, job_id, digests) if digests else {}
        return contents.__getitem__

    async def describe_job(self, job: Job, base_url: str) -> JobDocument:
        """Return the job's document, with the best point's long lists in full."""
        if not list_references(outputs := (get_best_point(job) or {}).get("outputs")):
            return describe_job(job, base_url)
        return await asyncio.to_thread(
            describe_job, job, base_url, await self.load_vectors(job.id, [outputs])
        )

    async def read_certificate(self, job_id: str, objective_index: int = 0) -> bytes | None:
        return await self._database.read(repository.find_certificate, job_id, objective_index)

    async def list_bounds(self, job_id: str) -> list[tuple[int, float | None]]:
        return await self._database.read(repository.list_bounds, job_id)

    async def read_snapshot(self, job_id: str) -> JobSnapshot:
        await (cache := self.get_cache(job_id)).refresh()
        return cache.create_snapshot()

    def watch_job(self, job_id: str) -> AbstractContextManager[asyncio.Event]:
        """Return an event that this replica sets whenever it commits a new version of the job."""
        return self.services.signals.watch(_get_version_key(job_id))

    async def wait_until(
        self, job: Job, predicate: Callable[[Job], bool], timeout: float = ANALYSIS_TIMEOUT_SECONDS
    ) -> Job:
        """Return the job once it satisfies `predicate`, or as it is after `timeout` seconds."""
        if predicate(job) or not timeout:
            return job
        key = _get_version_key(job.id)
        return await self.services.signals.wait_until(key, lambda: self.read_job(job.id), predicate, timeout)

    async def run_transaction[T](
        self, job_id: str, operation: Operation[T], *, wake_runner: bool = True
    ) -> tuple[Job, T]:
        """Apply `operation` to the locked job, commit, and wake the tasks that wait for the job."""

        async def commit_and_notify() -> tuple[Job, T]:
            before, job, result = await self._database.write(run_operation, job_id, operation)
            if job.version != before.version:
                self.services.signals.notify(_get_version_key(job_id))
                if wake_runner and _affects_runner(before, job):
                    self.services.signals.notify(job_id)
                _log_transition(before, job)
            if job.active and not before.active:
                self.services.supervisor.wake()
            return job, result

        return await asyncio.shield(commit_and_notify())  # waiters are woken even if the caller is cancelled

    async def update_job(self, job_id: str, operation: Callable[[JobStore, Job], Job]) -> Job:
        """Like `run_transaction`, for an `operation` that returns only the job."""
        job, _ = await self.run_transaction(job_id, lambda store, locked: (operation(store, locked), None))
        return job


def _get_version_key(job_id: str) -> str:
    return f"{job_id}/version"


def _affects_runner(before: Job, after: Job) -> bool:
    """Return whether the runner must act. For ask and tell, most asks and results need nothing from it."""

    def get_runner_inputs(job: Job) -> tuple[object, ...]:
        analysis = job.generation, job.is_analysis_due, lifecycle.is_analysis_urgent(job)
        return job.status, job.active, lifecycle.is_finishing(job), *analysis

    is_spec_changed = after.spec is not before.spec
    return (
        bool(after.spec.objective) or is_spec_changed or get_runner_inputs(before) != get_runner_inputs(after)
    )


def _log_transition(before: Job, job: Job) -> None:
    if job.pending < before.pending:
        metrics.EVALUATIONS.labels("failed" if job.failed > before.failed else "succeeded").inc()
    if job.status != before.status:
        log.info("The job is %s", f"{job.status}. {job.message or ''}".strip(), extra={"job_id": job.id})
