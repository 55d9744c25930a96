"""Installing jobs in the application. This is not in `__init__`, which every pool worker imports."""

import re
from functools import partial

from fastapi import FastAPI

from kernelsos.app.errors import NotFoundError, UnauthorizedError
from kernelsos.app.jobs.api import check_routes, evaluation_routes, job_routes
from kernelsos.app.jobs.api.dependencies import authorize_caller
from kernelsos.app.jobs.persistence import tables
from kernelsos.app.jobs.persistence.audit import audit_stored_jobs
from kernelsos.app.jobs.runtime.runner import run_job
from kernelsos.app.jobs.runtime.service import JobService
from kernelsos.app.security.access import Caller
from kernelsos.app.services import Services

RESULT_PATH = re.compile(r"/v1/jobs/([^/]+)/(?:evaluations|replies)/([^/]+)$")


def install_routes(app: FastAPI, services: Services) -> None:
    audit_stored_jobs(services.database)
    app.state.jobs = service = JobService(services)
    services.supervisor.manage(tables.jobs, partial(run_job, service))
    for module in (evaluation_routes, job_routes, check_routes):
        app.include_router(module.router)


async def find_result_limit(app: FastAPI, path: str, token: str) -> int | None:
    """Return the maximum bytes of a result, if `path` reports one and `token` is valid for it."""
    if (match := RESULT_PATH.search(path)) is None:
        return None
    service: JobService = app.state.jobs
    try:
        job = authorize_caller(Caller(None, token), await service.read_job(match[1]), match[2])
    except NotFoundError, UnauthorizedError:
        return None
    return job.spec.call_layout.max_result_bytes
