"""Queries on jobs as a whole. Each function runs inside the transaction of its `connection`."""

import secrets
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields, replace
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, func, insert, or_, select, update

from kernelsos.app.errors import NotFoundError
from kernelsos.app.jobs.domain.job import EvaluatedPoint, EvaluationRecord, Job, JobNotFoundError
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.domain.vectors import list_references
from kernelsos.app.jobs.persistence.tables import (
    bounds,
    certificates,
    evaluations,
    jobs,
    objective_certificates,
)
from kernelsos.app.jobs.persistence.vectors import dump_spec, load_vectors, parse_spec, save_vectors
from kernelsos.app.schemas import TERMINAL_STATUSES, Status
from kernelsos.app.storage import NOW, generate_id
from kernelsos.app.storage.paging import fetch_page

_JOB_COLUMNS = [field.name for field in fields(Job) if field.name != "now"]
_SELECT_JOBS = select(*(jobs.c[name] for name in _JOB_COLUMNS), NOW.label("now"))
_SELECT_JOB = _SELECT_JOBS.where(jobs.c.id == bindparam("key"))
_LOCK_JOB = _SELECT_JOB.with_for_update(key_share=True)
_UPDATE_JOB = update(jobs).where(jobs.c.id == bindparam("key"))

SELECT_EVALUATIONS = select(*(evaluations.c[name] for name in EvaluationRecord._fields)).where(
    evaluations.c.job_id == bindparam("job")
)
_SELECT_EVALUATION = SELECT_EVALUATIONS.where(evaluations.c.id == bindparam("key"))
_SELECT_CHANGED = SELECT_EVALUATIONS.where(evaluations.c.version > bindparam("since"))


@dataclass(frozen=True)
class IdempotencyKey:
    key: str
    request_digest: str


def _to_job(connection: Connection, row: Row[*tuple[Any, ...]]) -> Job:
    job_id, owner, spec, *rest = row
    return Job(job_id, owner, parse_spec(connection, job_id, spec), *rest)


def load_job(connection: Connection, job_id: str, *, lock: bool = False) -> Job:
    row = connection.execute(_LOCK_JOB if lock else _SELECT_JOB, {"key": job_id}).first()
    if row is None:
        raise JobNotFoundError.from_id(job_id)
    return _to_job(connection, row)


def save_job(connection: Connection, before: Job, after: Job) -> Job:
    """Write the columns in which `after` differs from the locked row `before`, under the next version."""
    job = replace(after, version=before.version + 1, active=not after.has_final_result or after.notice_due)
    old, new = vars(before), vars(job)
    changes = {name: new[name] for name in _JOB_COLUMNS if new[name] is not old[name]}
    if "spec" in changes:
        changes["spec"] = dump_spec(job.spec)
        save_vectors(connection, job.id, job.spec.get_vectors())
    connection.execute(_UPDATE_JOB, {"key": job.id, **changes})
    return job


def insert_job(
    connection: Connection,
    spec: Spec,
    owner: str,
    base_url: str,
    *,
    paused: bool = False,
    idempotency: IdempotencyKey | None = None,
) -> str:
    """Insert a job, and return its id."""
    row = {
        "id": (job_id := generate_id()),
        "owner": owner,
        "idempotency_key": idempotency and idempotency.key,
        "request_digest": idempotency and idempotency.request_digest,
        "spec": dump_spec(spec),
        "secret": secrets.token_hex(32),
        "base_url": base_url,
        "status": "paused" if paused else "queued",
        "paused_by": "user" if paused else None,
        "constraint_count": spec.declared_constraint_count or None,
    }
    connection.execute(insert(jobs).values(created_at=NOW), row)
    save_vectors(connection, job_id, spec.get_vectors())
    return job_id


def delete_job(connection: Connection, job_id: str) -> None:
    connection.execute(delete(jobs).where(jobs.c.id == job_id))


def find_idempotent_request(connection: Connection, owner: str, key: str) -> tuple[str, str] | None:
    """Return the id and the request digest of the job that `owner` created with the idempotency `key`."""
    query = select(jobs.c.id, jobs.c.request_digest).where(
        jobs.c.owner == owner, jobs.c.idempotency_key == key
    )
    row = connection.execute(query).first()
    return None if row is None else (row.id, row.request_digest)


def count_unfinished_jobs(connection: Connection, owner: str) -> int:
    is_unfinished = jobs.c.active & jobs.c.status.not_in(TERMINAL_STATUSES)
    return connection.execute(select(func.count()).where(is_unfinished, jobs.c.owner == owner)).scalar_one()


def list_jobs(
    connection: Connection, owner: str, cursor: str | None, limit: int, status: Status | None
) -> tuple[list[Job], str | None]:
    """Return one page of the jobs of `owner`, newest first, and the cursor of the next page."""
    query = _SELECT_JOBS.where(jobs.c.owner == owner)
    if status:
        query = query.where(jobs.c.status == status)
    rows, next_cursor = fetch_page(connection, jobs, query, cursor, limit)
    return [_to_job(connection, row) for row in rows], next_cursor


def list_unaudited_job_ids(connection: Connection) -> list[str]:
    """Return the jobs with imports or constraints whose best point version 0.1.0 may have selected."""
    is_affected = or_(jobs.c.imported > 0, jobs.c.constraint_count.is_not(None))
    rows = connection.execute(select(jobs.c.id, jobs.c.best).where(jobs.c.succeeded > 0, is_affected))
    return [row.id for row in rows if "number" not in (row.best or ())]


def set_best_point(connection: Connection, job_id: str, best: EvaluatedPoint) -> None:
    """Rewrite the stored best point, leaving the job's version unchanged."""
    connection.execute(_UPDATE_JOB, {"key": job_id, "best": best})


def find_evaluation(connection: Connection, job_id: str, evaluation_id: str) -> EvaluationRecord | None:
    row = connection.execute(_SELECT_EVALUATION, {"job": job_id, "key": evaluation_id}).first()
    return None if row is None else EvaluationRecord._make(row)


def get_evaluation(connection: Connection, job_id: str, evaluation_id: str) -> EvaluationRecord:
    if (record := find_evaluation(connection, job_id, evaluation_id)) is None:
        raise NotFoundError(f"The job has no evaluation {evaluation_id[:80]!r}.")
    return record


def read_changes[T](
    connection: Connection, job_id: str, since: int, encode: Callable[[Job, list[EvaluationRecord]], T]
) -> tuple[Job, list[EvaluationRecord], T]:
    """Return the job, the evaluations that changed after its version `since`, and their encoding.

    `encode` is called here so that a large import is encoded off the event loop.
    """
    job, records = load_job(connection, job_id), []
    if job.version != since and job.size:
        rows = connection.execute(_SELECT_CHANGED, {"job": job_id, "since": since})
        records = list(map(EvaluationRecord._make, rows))
    return job, records, encode(job, records)


def list_evaluations(
    connection: Connection,
    job_id: str,
    statuses: tuple[str, ...] = (),
    after: int = 0,
    limit: int | None = None,
) -> list[EvaluationRecord]:
    """Return up to `limit` evaluations numbered above `after`. Empty `statuses` selects every status."""
    query = SELECT_EVALUATIONS.where(evaluations.c.number > after).order_by(evaluations.c.number).limit(limit)
    if statuses:
        query = query.where(evaluations.c.status.in_(statuses))
    return list(map(EvaluationRecord._make, connection.execute(query, {"job": job_id})))


def read_outputs(
    connection: Connection, job_id: str, numbers: Collection[int], names: Collection[str]
) -> tuple[list[EvaluationRecord], dict[str, bytes]]:
    """Return the evaluations `numbers`, and by digest the vectors of their outputs `names`."""
    query = SELECT_EVALUATIONS.where(evaluations.c.number.in_(numbers)).order_by(evaluations.c.number)
    records = list(map(EvaluationRecord._make, connection.execute(query, {"job": job_id})))
    selected = [{name: (record.outputs or {}).get(name) for name in names} for record in records]
    digests = [reference["digest"] for outputs in selected for reference in list_references(outputs)]
    return records, load_vectors(connection, job_id, digests)


def find_certificate(connection: Connection, job_id: str, objective_index: int = 0) -> bytes | None:
    """Return the certificate of one of the job's objectives as gzipped JSON."""
    table = objective_certificates if objective_index else certificates
    query = select(table.c.document).where(table.c.job_id == job_id)
    if objective_index:
        query = query.where(table.c.objective_index == objective_index)
    document: bytes | None = connection.scalar(query)
    return document


def list_bounds(connection: Connection, job_id: str) -> list[tuple[int, float | None]]:
    """Return each bound that the job has had, with the number of evaluations that it was computed from."""
    query = select(bounds.c.evaluations, bounds.c.value).where(bounds.c.job_id == job_id)
    return [(row.evaluations, row.value) for row in connection.execute(query.order_by(bounds.c.evaluations))]
