"""The routes' dependencies, and access control: by owner, by worker token, or by an evaluation's token."""

import hmac
from typing import Annotated

from fastapi import Depends, Request

from kernelsos.app.errors import UnauthorizedError
from kernelsos.app.jobs.domain.job import Job, JobNotFoundError
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.app.security.access import Caller, Owner


async def _get_service(request: Request) -> JobService:
    service: JobService = request.app.state.jobs
    return service


Service = Annotated[JobService, Depends(_get_service)]


def authorize_caller(caller: Caller, job: Job, evaluation_id: str | None = None) -> Job:
    """Return `job` if `caller` may access it, or its `evaluation_id`. Another user's job is not found."""
    if caller.token is None:
        if caller.owner != job.owner:
            raise JobNotFoundError.from_id(job.id)
    elif not any(
        hmac.compare_digest(caller.token.encode(), job.derive_token(scope).encode())
        for scope in (None, evaluation_id)
    ):
        raise UnauthorizedError("This token is for another job or evaluation.")
    return job


async def _read_owned_job(job_id: str, owner: Owner, service: Service) -> Job:
    return authorize_caller(Caller(owner, None), await service.read_job(job_id))


OwnedJob = Annotated[Job, Depends(_read_owned_job)]


async def _get_base_url(request: Request) -> str:
    return str(request.app.state.services.settings.public_url or request.base_url).rstrip("/")


BaseUrl = Annotated[str, Depends(_get_base_url)]
