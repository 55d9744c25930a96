"""Creating a job, once for each idempotency key."""

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from kernelsos.app.errors import ConflictError, InvalidRequestError, TooManyRequestsError
from kernelsos.app.jobs.domain.creation import compute_request_digest, create_spec
from kernelsos.app.jobs.domain.imports import import_results
from kernelsos.app.jobs.domain.job import Job
from kernelsos.app.jobs.domain.spec import NewJob
from kernelsos.app.jobs.persistence import repository
from kernelsos.app.jobs.persistence.transaction import run_operation
from kernelsos.app.storage import Database


async def create_job(
    database: Database, request: NewJob, owner: str, base_url: str, idempotency_key: str | None, max_jobs: int
) -> Job:
    """Return a new job or, if `owner` has used `idempotency_key` before, the job that it created."""
    try:
        return await database.write(_insert_once, request, owner, base_url, idempotency_key, max_jobs)
    except IntegrityError:  # another replica has just inserted the same key
        return await database.write(_insert_once, request, owner, base_url, idempotency_key, max_jobs)


def _insert_once(
    connection: Connection, request: NewJob, owner: str, base_url: str, key: str | None, max_jobs: int
) -> Job:
    idempotency = None if key is None else repository.IdempotencyKey(key, compute_request_digest(request))
    if idempotency and (existing := repository.find_idempotent_request(connection, owner, idempotency.key)):
        job_id, request_digest = existing
        if request_digest != idempotency.request_digest:
            raise ConflictError("It was used for a different job. Choose a new one.", "Idempotency-Key")
        return repository.load_job(connection, job_id)
    if repository.count_unfinished_jobs(connection, owner) >= max_jobs:
        raise TooManyRequestsError(
            f"You have {max_jobs} unfinished jobs, the limit (KERNELSOS_MAX_JOBS_PER_KEY). Cancel some."
        )
    spec = create_spec(request)
    job_id = repository.insert_job(
        connection, spec, owner, base_url, paused=request.paused, idempotency=idempotency
    )
    job = run_operation(connection, job_id, lambda store, job: import_results(store, job, request)).after
    if job.remaining_seconds <= 0:
        raise InvalidRequestError(f"{spec.deadline} is in the past.", "deadline")
    return job
