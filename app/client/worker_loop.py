"""The ask-evaluate-tell loop. Each point is leased, so that it is reassigned if this process dies."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from kernelsos.app.client.api import ServiceApi
from kernelsos.app.client.schemas import Asked
from kernelsos.app.client.transport import ServiceError, retry_request
from kernelsos.solver.outcome import Outcome, create_failure

log = logging.getLogger("kernelsos.client")
DEFAULT_LEASE_SECONDS = 60.0
MAX_HEARTBEAT_INTERVAL = 5.0  # seconds; also the maximum delay before a cancellation is detected
MAX_FAILURES = 20

# The event is set when the service no longer needs the result. The function may then return None.
type EvaluatePoint = Callable[[Asked, threading.Event], Outcome | None]
type OutcomeCallback = Callable[[Asked, Outcome], None]


class KeepsFailing(Exception):
    """So many consecutive evaluations failed that the cause is probably independent of the points."""


class CircuitBreaker:
    """Stops a broken machine or script from spending a job's whole budget."""

    def __init__(self, max_failures: int = MAX_FAILURES) -> None:
        self.max_failures, self.failure_count = max_failures, 0

    def record_outcome(self, outcome: Outcome) -> None:
        """Raise `KeepsFailing` after `max_failures` consecutive failures, not counting temporary ones."""
        self.failure_count = 0 if outcome.error is None else self.failure_count + (not outcome.temporary)
        if self.failure_count >= self.max_failures:
            raise KeepsFailing(
                f"Stopped to preserve the budget: {self.failure_count} evaluations in a row failed. "
                f"Last error: {outcome.error}"
            )


def run_worker_loop(
    api: ServiceApi,
    job_id: str,
    evaluate_point: EvaluatePoint,
    on_delivered: OutcomeCallback,
    lease_seconds: float = DEFAULT_LEASE_SECONDS,
) -> None:
    """Evaluate the points of `job_id` one at a time, until the job ends."""
    ask = partial(api.ask, job_id, lease_seconds=lease_seconds, wait=20)
    while not (batch := retry_request(ask))["done"]:
        for point in batch["items"]:
            with _maintain_lease(api, job_id, point["id"], lease_seconds) as cancelled:
                if (outcome := evaluate_point(point, cancelled)) is None:
                    continue
                outcome = deliver_outcome(api, job_id, point["id"], outcome)
            on_delivered(point, outcome)


def deliver_outcome(api: ServiceApi, job_id: str, evaluation_id: str, outcome: Outcome) -> Outcome:
    """Send `outcome`, retrying through outages, and return it as the service recorded it.

    A value that the service rejects is sent again as a failure, so that its point does not stay pending.
    """
    try:
        evaluation = retry_request(partial(api.tell, job_id, evaluation_id, outcome.to_json()))
    except ServiceError as error:
        if error.status in (413, 422) and outcome.error is None:
            failure = create_failure(f"The service rejected the result {outcome.to_json()!s:.300}: {error}")
            return deliver_outcome(api, job_id, evaluation_id, failure)
        if error.status != 409:
            raise
        log.warning("%s", error)  # the point was reassigned, and the other worker reported first
        return outcome
    if evaluation["status"] == "failed":  # for an unusable output, or a temporary error with no retries left
        return replace(outcome, value=None, error=outcome.error or evaluation["error"], temporary=False)
    return outcome if outcome.error else replace(outcome, value=evaluation["value"])


def release_point(api: ServiceApi, job_id: str, evaluation_id: str) -> None:
    """Make the point available to other workers now. If the request fails, its lease expires instead."""
    with suppress(ServiceError):
        api.release(job_id, evaluation_id)


@contextmanager
def _maintain_lease(
    api: ServiceApi, job_id: str, evaluation_id: str, lease_seconds: float
) -> Iterator[threading.Event]:
    """Send heartbeats in the background, and yield an event that is set if the evaluation is cancelled."""
    finished, cancelled = threading.Event(), threading.Event()

    def send_heartbeats() -> None:
        while not finished.wait(min(lease_seconds / 4, MAX_HEARTBEAT_INTERVAL)):
            try:
                api.heartbeat(job_id, evaluation_id)
            except ServiceError as error:  # after any other status, the result is still needed
                if error.status in (404, 409):
                    cancelled.set()
                    return

    threading.Thread(target=send_heartbeats, daemon=True).start()
    try:
        yield cancelled
    except KeyboardInterrupt, SystemExit:
        finished.set()
        release_point(api, job_id, evaluation_id)
        raise
    finally:
        finished.set()
