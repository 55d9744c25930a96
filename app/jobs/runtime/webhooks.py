"""Delivering the `job.ended` webhook to a job's `notify_url`."""

import asyncio
import logging
import time
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count

from kernelsos.app.evaluators.http_client import UnreachableError
from kernelsos.app.jobs.domain.documents import describe_job
from kernelsos.app.jobs.domain.job import Job
from kernelsos.app.jobs.runtime.dispatcher import compute_backoff
from kernelsos.app.jobs.runtime.history_cache import HistoryCache
from kernelsos.app.jobs.runtime.service import JobService

log = logging.getLogger(__name__)

RETRY_PERIOD_SECONDS = 24 * 3600
REQUEST_TIMEOUT_SECONDS = 30
MAX_BACKOFF_SECONDS = 600


async def deliver_end_webhook(service: JobService, cache: HistoryCache, job: Job) -> None:
    """Send the webhook until it is delivered. A retry reads the job from `cache`, to use a corrected URL."""
    assert job.ended_at
    deadline = time.monotonic() + job.ended_at + RETRY_PERIOD_SECONDS - job.now
    signature = job.signing_secret, f"{job.id}-ended-{int(job.ended_at * 1000)}"
    for failure_count in count(2):
        if not job.spec.notify_url or time.monotonic() > deadline:
            break
        document = describe_job(job, service.get_callback_url(job))
        message = {"type": "job.ended", "timestamp": datetime.now(UTC), "data": document}
        message |= {"job_id": job.id, "status": job.status}
        delay = compute_backoff(failure_count, MAX_BACKOFF_SECONDS)
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                reply = await service.http_client.post(job.spec.notify_url, message, signature=signature)
            if reply.status < 500:
                break
        except UnreachableError as error:
            delay = max(delay, error.retry_after)
        except TimeoutError:
            pass
        log.warning("The job.ended webhook was not delivered", extra={"job_id": job.id})
        await asyncio.sleep(delay)
        job = cache.job
    ended_at = job.ended_at
    await service.update_job(
        job.id, lambda _, locked: replace(locked, notice_due=False) if locked.ended_at == ended_at else locked
    )
