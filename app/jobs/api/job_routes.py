"""Routes for jobs as a whole."""

import asyncio
import gzip
from functools import partial
from typing import Annotated

from fastapi import Header, Query, Request, Response

from kernelsos.app import web
from kernelsos.app.errors import InvalidRequestError, NotFoundError, UnavailableError
from kernelsos.app.jobs.api.dependencies import BaseUrl, OwnedJob, Service, authorize_caller
from kernelsos.app.jobs.domain import lifecycle
from kernelsos.app.jobs.domain.changes import apply_changes
from kernelsos.app.jobs.domain.documents import JobDocument, JobPage, describe_job
from kernelsos.app.jobs.domain.job import Job
from kernelsos.app.jobs.domain.spec import Changes, NewJob
from kernelsos.app.schemas import Schema, Status
from kernelsos.app.security.access import AnyCaller, Owner

router = web.create_router(prefix="/v1/jobs", tags=["jobs"])

CANCEL_TIMEOUT_SECONDS = 10  # for the final analysis, so that the response has the last bound


class Credentials(Schema):
    worker_token: str
    """In place of an API key, it lets a worker read this job, ask and tell."""
    signing_secret: str | None
    """Verifies the signatures on this job's calls. It is null if you gave your own."""


@router.post("", status_code=202)
async def create_job(
    body: NewJob,
    owner: Owner,
    service: Service,
    base_url: BaseUrl,
    request: Request,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> JobDocument:
    """Start a job. With the same `Idempotency-Key`, a repeated request gives the same job."""
    job = await service.create_job(body, owner, base_url, idempotency_key)
    response.headers["Location"] = f"{request.scope['root_path']}/v1/jobs/{job.id}"
    return await service.describe_job(job, base_url)


@router.get("")
async def list_jobs(
    owner: Owner,
    service: Service,
    base_url: BaseUrl,
    status: Status | None = None,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9]{1,12}\.[0-9]{1,12}_[0-9a-f]{1,40}$")] = None,
) -> JobPage:
    """List your jobs, newest first."""
    jobs, next_cursor = await service.list_jobs(owner, cursor, limit, status)
    items = await asyncio.to_thread(lambda: [describe_job(job, base_url) for job in jobs])
    return JobPage(items=items, next=next_cursor)


@router.get("/{job_id}")
async def read_job(
    job_id: str,
    caller: AnyCaller,
    service: Service,
    base_url: BaseUrl,
    wait: web.Wait = 0,
    after: Annotated[int | None, Query(description="Also stop waiting once it is past this version.")] = None,
) -> JobDocument:
    """Get a job's status, progress and result so far."""

    def is_ready(job: Job) -> bool:
        return job.has_final_result or (after is not None and job.version > after)

    job = authorize_caller(caller, await service.read_job(job_id))
    return await service.describe_job(await service.wait_until(job, is_ready, wait), base_url)


@router.patch("/{job_id}")
async def change_job(job: OwnedJob, body: Changes, service: Service, base_url: BaseUrl) -> JobDocument:
    """Change a job's budget, endpoint or other settings."""
    await service.validate_urls(body)
    return await service.describe_job(
        await service.update_job(job.id, partial(apply_changes, changes=body)), base_url
    )


@router.delete("/{job_id}", status_code=204)
async def delete_job(job: OwnedJob, service: Service) -> None:
    """Stop a job, and delete it with its evaluations."""
    await service.delete_job(job.id)


@router.post("/{job_id}/pause")
async def pause_job(job: OwnedJob, service: Service, base_url: BaseUrl) -> JobDocument:
    """Stop assigning points. Evaluations in progress finish."""
    return await service.describe_job(
        await service.update_job(job.id, lambda _, locked: lifecycle.pause_job(locked)), base_url
    )


@router.post("/{job_id}/resume")
async def resume_job(job: OwnedJob, service: Service, base_url: BaseUrl) -> JobDocument:
    """Continue a job that is paused, that failed early, or that stopped on a value since retracted."""
    return await service.describe_job(await service.update_job(job.id, lifecycle.resume_job), base_url)


@router.post("/{job_id}/cancel")
async def cancel_job(job: OwnedJob, service: Service, base_url: BaseUrl) -> JobDocument:
    """End a job, and keep its results."""
    job = await service.update_job(job.id, lambda _, locked: lifecycle.end_job(locked, "cancelled"))
    job = await service.wait_until(job, lambda current: not current.is_analysis_stale, CANCEL_TIMEOUT_SECONDS)
    return await service.describe_job(job, base_url)


@router.post("/{job_id}/credentials")
async def issue_credentials(job: OwnedJob) -> Credentials:
    """Get the secrets that are scoped to this job. No other response contains them."""
    secret = None if job.spec.signing_secret else job.signing_secret
    return Credentials(worker_token=job.derive_token(), signing_secret=secret)


@router.get("/{job_id}/certificate", response_model=dict[str, object])
async def read_certificate(
    job: OwnedJob,
    service: Service,
    objective: Annotated[str | None, Query(description="One of several. By default, the first.")] = None,
) -> Response:
    """Get the evidence for the job's bound, in the format of docs/certificates.md."""

    def is_ready(job: Job) -> bool:
        return not job.is_analysis_stale or (not job.ended and not job.is_analysis_due)

    job = await service.wait_until(job, is_ready)
    names = [output.name for output in job.spec.problem.objectives]
    if objective is not None and objective not in names:
        raise InvalidRequestError(f"{objective!r:.200} is not one of the objectives {names}.", "objective")
    if job.succeeded and not job.refresh_at:
        raise UnavailableError("The certificate is being computed. Try again shortly.")
    if (
        document := await service.read_certificate(job.id, names.index(objective) if objective else 0)
    ) is None:
        cause = (job.conclusion or {}).get("no_bound_reason") or "No evaluation has succeeded yet."
        raise NotFoundError(f"The job has no certificate. {cause}")
    return Response(await asyncio.to_thread(gzip.decompress, document), media_type="application/json")
