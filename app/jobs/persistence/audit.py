"""Correcting the results that version 0.1.0 stored.

It counted a result without constraint values as feasible, and excluded a point that only rounding put outside
the box. A job whose result depends on either is analyzed again. Other jobs keep their result and version.
"""

from contextlib import suppress

from sqlalchemy import Connection

from kernelsos.app.errors import NotFoundError
from kernelsos.app.jobs.domain.incumbent import get_feasibility, select_best
from kernelsos.app.jobs.domain.results import recompute_result
from kernelsos.app.jobs.persistence import repository
from kernelsos.app.jobs.persistence.transaction import run_operation
from kernelsos.app.storage import Database


def audit_stored_jobs(database: Database) -> None:
    with database.transaction(write=False) as connection:
        job_ids = repository.list_unaudited_job_ids(connection)
    for job_id in job_ids:
        with suppress(NotFoundError), database.transaction(write=True) as connection:
            _audit_job(connection, job_id)


def _audit_job(connection: Connection, job_id: str) -> None:
    job = repository.load_job(connection, job_id, lock=True)
    successes = repository.list_evaluations(connection, job_id, ("succeeded",))
    best = select_best(job, successes)
    if best is None and job.best is None:
        return
    has_unknown_feasibility = any(get_feasibility(job, record) is None for record in successes)
    if best and job.best and best["value"] == job.best["value"] and not has_unknown_feasibility:
        repository.set_best_point(connection, job_id, best)
    else:
        run_operation(connection, job_id, lambda store, locked: (recompute_result(store, locked), None))
