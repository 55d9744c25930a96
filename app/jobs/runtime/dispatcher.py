"""A job's calls to its endpoint: sending, retrying, and detecting an outage."""

import asyncio
import logging
import math
import random
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernelsos.app import metrics
from kernelsos.app.errors import NotFoundError, UnavailableError
from kernelsos.app.evaluators.endpoint import Call, Endpoint
from kernelsos.app.evaluators.http_client import CallRejectedError, UnreachableError
from kernelsos.app.evaluators.umbridge import ModelMismatchError
from kernelsos.app.jobs.domain import assignments, endpoint_replies, lifecycle, retries
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.domain.projection import sanitize_error
from kernelsos.app.jobs.runtime.proposals import prefetch_proposal
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.app.storage import generate_id
from kernelsos.solver.outcome import Outcome

log = logging.getLogger(__name__)

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 8.0
MIN_OUTAGE_FAILURES = 4  # consecutive failed calls before an outage is declared
ACCEPTANCE_SECONDS = 2  # an endpoint that holds a call for this long is assumed to be processing it
DATABASE_RETRY_SECONDS = 0.5

type _CallResult = Outcome | UnreachableError | None  # None is a 202


@dataclass
class _CallState:
    task: asyncio.Task[None] | None = None
    sent_at: float = math.inf  # finite while the endpoint holds the call
    failure_count: int = 0
    not_before: float = 0


def compute_backoff(failure_count: int, max_seconds: float = MAX_BACKOFF_SECONDS) -> float:
    """Return an exponential backoff with jitter, in seconds."""
    return min(MIN_BACKOFF_SECONDS * 2.0 ** min(failure_count, 30), max_seconds) * random.uniform(0.7, 1)


def _get_rejection_cause(result: _CallResult) -> str | None:
    if isinstance(result, Outcome):
        return (result.error or "") if result.temporary else None
    return str(result) if isinstance(result, CallRejectedError) else None


class CallDispatcher:
    def __init__(self, service: JobService, changed: asyncio.Event) -> None:
        self._service, self._changed = service, changed
        self._calls: dict[str, _CallState] = {}
        self._endpoint: Endpoint | None = None
        self._unreachable_since: float | None = None
        self._consecutive_failures = 0
        self._has_deferred_calls = False

    @property
    def tasks(self) -> list[asyncio.Task[None]]:
        return [state.task for state in self._calls.values() if state.task]

    def reap_tasks(self) -> None:
        """Remove finished tasks. Call this before reading the job, or a recorded point could look pending."""
        for state in self._calls.values():
            if state.task and state.task.done():
                task, state.task = state.task, None
                task.result()

    def cancel_calls(self) -> None:
        for task in self.tasks:
            task.cancel()
        self._calls.clear()
        self._reset_outage()

    def count_free_slots(self, job: Job) -> int:
        return (job.spec.concurrency or 1) - sum(not task.done() for task in self.tasks)

    def _reset_outage(self) -> None:
        self._unreachable_since, self._consecutive_failures = None, 0

    async def dispatch_calls(self, job: Job, pending: Mapping[str, EvaluationRecord]) -> float:
        """Start each call that is due, and return the seconds until the next one is."""
        assert job.spec.objective
        if self._endpoint is None or self._endpoint.objective != job.spec.objective:
            self._endpoint = Endpoint(self._service.http_client, job.spec.objective, job.signing_secret)
            self._reset_outage()
            for state in self._calls.values():
                state.not_before = state.failure_count = 0
        for evaluation_id in self._calls.keys() - pending.keys():
            if task := self._calls.pop(evaluation_id).task:
                task.cancel()
        self._has_deferred_calls = any(record.deferred for record in pending.values())
        now, delays, free_slots = time.monotonic(), [math.inf], self.count_free_slots(job)
        callback_url = self._service.get_callback_url(job)
        for record in list(pending.values()):
            state = self._calls.setdefault(record.id, _CallState())
            if record.deferred and record.callback_url not in (None, callback_url):  # its reply cannot arrive
                release = partial(assignments.release_evaluation, evaluation_id=record.id)
                await self._service.run_transaction(job.id, release)
                continue
            if state.task or (record.due_at is None if record.deferred else job.paused_by == "user"):
                continue
            if (delay := max((record.due_at or 0) - job.now, state.not_before - now)) > 0:
                delays.append(delay)
            elif record.deferred:
                operation = partial(endpoint_replies.record_reply_timeout, evaluation_id=record.id)
                await self._service.update_job(job.id, operation)
            elif (free_slots := free_slots - 1) >= 0:
                self.start_call(job, record)
        if job.paused_by == "outage":
            if not pending or any(now - state.sent_at > ACCEPTANCE_SECONDS for state in self._calls.values()):
                await self._service.update_job(job.id, lambda _, locked: lifecycle.record_recovery(locked))
            delays.append(1)
        return min(delays)

    def start_call(self, job: Job, record: EvaluationRecord) -> None:
        """Send `record`, which must have been committed."""
        state = self._calls.setdefault(record.id, _CallState())
        state.task = asyncio.create_task(self._evaluate_point(job, record, state))
        state.task.add_done_callback(lambda _: self._changed.set())

    async def _send_call(
        self, job: Job, evaluation_id: str, x: dict[str, Any], state: _CallState
    ) -> _CallResult:
        assert self._endpoint
        tell_url = f"{self._service.get_callback_url(job)}/v1/jobs/{job.id}/replies/{evaluation_id}"
        call = Call(job.id, evaluation_id, x, tell_url, job.derive_token(evaluation_id))
        try:
            with metrics.CALLS_IN_FLIGHT.track_inprogress():
                return await self._endpoint.evaluate(
                    call, job.spec.call_layout, lambda: setattr(state, "sent_at", time.monotonic())
                )
        except UnreachableError as error:
            return error
        finally:
            state.sent_at = math.inf

    async def _evaluate_point(self, job: Job, record: EvaluationRecord, state: _CallState) -> None:
        result = await self._send_call(job, record.id, record.x, state)
        if _get_rejection_cause(result) is not None and await self._run_control_call(
            job, record, state, result
        ):
            result = await self._send_call(job, record.id, record.x, state)
            if (cause := _get_rejection_cause(result)) is not None:
                fail = partial(endpoint_replies.record_isolated_failure, evaluation_id=record.id, cause=cause)
                await self._commit_update(job.id, fail)
                return
        if isinstance(result, UnreachableError):
            await self._handle_unreachable(job, record, state, result)
            return
        state.failure_count = 0
        self._reset_outage()
        if result is not None:
            prefetch_proposal(self._service, job.id, record.id, result)
        callback_url = self._service.get_callback_url(job)
        operation = partial(
            endpoint_replies.record_reply, sent=record, outcome=result, callback_url=callback_url
        )
        await self._commit_update(job.id, operation)

    async def _run_control_call(
        self, job: Job, record: EvaluationRecord, state: _CallState, rejection: _CallResult
    ) -> bool:
        """Return whether the endpoint still evaluates the best point. Its value is discarded.

        This call is made only for a repeatedly rejected `record`, when no new point can serve as a control.
        """
        min_rejections = retries.SUSPECT_REJECTIONS * (1 if job.stop_reason or job.paused_by else 2)
        if record.rejections < min_rejections or len(self.tasks) > 1 or not job.succeeded:
            return False
        if job.best:
            x = job.best["x"]
        elif successes := (await self._service.list_evaluations(job, limit=1, status="succeeded")).items:
            x = successes[0].x  # no point is feasible
        else:
            return False
        result = await self._send_call(job, generate_id(), x, state)
        if not isinstance(result, Outcome) or result.error is not None:
            return False
        self._reset_outage()
        await asyncio.sleep(rejection.retry_after if isinstance(rejection, UnreachableError) else 0)
        return True

    async def _commit_update(self, job_id: str, operation: Callable[[JobStore, Job], Job]) -> None:
        """Commit `operation`, retrying for as long as the database is unavailable."""
        while True:
            try:
                await self._service.update_job(job_id, operation)
                return
            except NotFoundError:
                return
            except UnavailableError:
                await asyncio.sleep(DATABASE_RETRY_SECONDS)

    async def _handle_unreachable(
        self, job: Job, record: EvaluationRecord, state: _CallState, error: UnreachableError
    ) -> None:
        now, cause = time.monotonic(), sanitize_error(job, str(error))
        backoff, is_rejection = compute_backoff(state.failure_count), isinstance(error, CallRejectedError)
        state.not_before = now + max(0 if is_rejection else backoff, error.retry_after)
        state.failure_count += 1
        self._consecutive_failures += 1
        metrics.CALL_RETRIES.inc()
        if is_first_failure := self._unreachable_since is None:
            self._unreachable_since = now
            log.warning("%s", cause, extra={"job_id": job.id, "evaluation_id": record.id})
        if is_rejection:  # its backoff is stored, so that another point's success can shorten it
            await self._commit_update(
                job.id,
                lambda store, locked: endpoint_replies.record_rejected_call(
                    store, locked, record.id, cause, backoff
                ),
            )
        elif is_first_failure:
            await self._service.update_job(job.id, lambda _, locked: replace(locked, last_error=cause))
        if isinstance(error, ModelMismatchError) or self._is_outage(now):
            is_fatal = not self._has_deferred_calls

            def record_outage(_: JobStore, locked: Job) -> Job:
                is_same_endpoint = locked.spec.objective == job.spec.objective
                return lifecycle.record_outage(locked, cause, is_fatal) if is_same_endpoint else locked

            await self._service.update_job(job.id, record_outage)

    def _is_outage(self, now: float) -> bool:
        return (
            now - (self._unreachable_since or now) > self._service.services.settings.outage_seconds
            and self._consecutive_failures >= MIN_OUTAGE_FAILURES
            and all(state.sent_at == math.inf for state in self._calls.values())
        )
