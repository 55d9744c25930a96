"""The unit of work on one job: lock its row, apply a rule, and save what changed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, insert, update

from kernelsos.app.errors import NotFoundError
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore, StoredStatus
from kernelsos.app.jobs.persistence import repository, tables, vectors
from kernelsos.app.jobs.persistence.repository import SELECT_EVALUATIONS
from kernelsos.app.jobs.persistence.tables import bounds, evaluations

type Operation[T] = Callable[[JobStore, Job], tuple[Job, T]]

_INSERT_EVALUATION = insert(evaluations)
_UPDATE_EVALUATION = update(evaluations).where(evaluations.c.id == bindparam("key"))
_MUTABLE_COLUMNS = [
    f for f in EvaluationRecord._fields if f not in ("id", "number", "x", "created_at", "imported")
]


class Commit[T](NamedTuple):
    before: Job
    after: Job
    result: T


def run_operation[T](connection: Connection, job_id: str, operation: Operation[T]) -> Commit[T]:
    """Apply `operation` to the locked job. If it changes anything, increment the job's version."""
    before = repository.load_job(connection, job_id, lock=True)
    store = SqlJobStore(connection, before)
    after, result = operation(store, before)
    if after is not before or store.has_changes:
        after = repository.save_job(connection, before, after)
    return Commit(before, after, result)


class SqlJobStore:
    """The `JobStore` of a locked job. It stamps changed rows with the version that the job will get."""

    def __init__(self, connection: Connection, job: Job) -> None:
        self._connection, self._job = connection, job
        self.has_changes = False

    def find_evaluation(self, evaluation_id: str) -> EvaluationRecord | None:
        return repository.find_evaluation(self._connection, self._job.id, evaluation_id)

    def get_evaluation(self, evaluation_id: str) -> EvaluationRecord:
        return repository.get_evaluation(self._connection, self._job.id, evaluation_id)

    def list_evaluations(self, *statuses: StoredStatus) -> list[EvaluationRecord]:
        return repository.list_evaluations(self._connection, self._job.id, statuses)

    def list_by_number(self, numbers: Collection[int]) -> list[EvaluationRecord]:
        return self._select_records(evaluations.c.number.in_(numbers))

    def find_oldest_retry(self) -> EvaluationRecord | None:
        row = evaluations.c
        is_in_backoff = (row.due_at > self._job.now) & row.lease_seconds.is_(None) & ~row.deferred
        records = self._select_records(
            row.status == "pending", row.rejected_at.is_not(None), is_in_backoff, limit=1
        )
        return records[0] if records else None

    def has_first_attempt_success(self, rejected: EvaluationRecord) -> bool:
        row = evaluations.c
        is_own_success = (row.status == "succeeded") & ~row.imported & (row.rejections == 0)
        is_newer = (row.number > rejected.number) & (row.created_at >= rejected.rejected_at)
        return bool(self._select_records(is_own_success, is_newer, limit=1))

    def _select_records(
        self, *conditions: ColumnElement[bool], limit: int | None = None
    ) -> list[EvaluationRecord]:
        query = SELECT_EVALUATIONS.where(*conditions).order_by(evaluations.c.number).limit(limit)
        return list(map(EvaluationRecord._make, self._connection.execute(query, {"job": self._job.id})))

    def read_source_job(self, job_id: str) -> tuple[Job, list[EvaluationRecord]] | None:
        try:
            source = repository.load_job(self._connection, job_id)
        except NotFoundError:
            return None
        if source.owner != self._job.owner:
            return None
        return source, repository.list_evaluations(self._connection, job_id, ("succeeded", "failed"))

    def add_evaluations(self, records: Sequence[EvaluationRecord]) -> None:
        if records:
            stamp = {"job_id": self._job.id, "version": self._job.version + 1}
            self._connection.execute(_INSERT_EVALUATION, [record._asdict() | stamp for record in records])
            self.has_changes = True

    def update_evaluation(self, record: EvaluationRecord) -> None:
        columns = {name: getattr(record, name) for name in _MUTABLE_COLUMNS}
        self._connection.execute(
            _UPDATE_EVALUATION, {"key": record.id, "version": self._job.version + 1, **columns}
        )
        self.has_changes = True

    def extend_lease(self, evaluation_id: str, due_at: float) -> None:
        self._connection.execute(_UPDATE_EVALUATION, {"key": evaluation_id, "due_at": due_at})

    def save_vectors(self, contents: Mapping[str, bytes]) -> None:
        vectors.save_vectors(self._connection, self._job.id, contents)

    def load_vector(self, digest: str, job_id: str | None = None) -> bytes:
        return vectors.load_vector(self._connection, job_id or self._job.id, digest)

    def save_analysis(
        self, finished: int, analysis: dict[str, Any], certificates: Sequence[bytes | None]
    ) -> None:
        job_id, bound = self._job.id, analysis["bound"] or {}
        self._delete_analyses_from(finished)
        for index, document in enumerate(certificates):
            columns = {"job_id": job_id, "document": document}
            if document and index:
                self._connection.execute(
                    insert(tables.objective_certificates), columns | {"objective_index": index}
                )
            elif document:
                self._connection.execute(insert(tables.certificates), columns)
        row = {"value": bound.get("value"), "kind": bound.get("kind"), "estimate": analysis.get("estimate")}
        self._connection.execute(insert(bounds), {"job_id": job_id, "evaluations": finished, **row})

    def delete_analyses(self) -> None:
        self._delete_analyses_from(0)

    def _delete_analyses_from(self, finished: int) -> None:
        job_id = self._job.id
        for table in (tables.certificates, tables.objective_certificates):
            self._connection.execute(delete(table).where(table.c.job_id == job_id))
        self._connection.execute(
            delete(bounds).where(bounds.c.job_id == job_id, bounds.c.evaluations >= finished)
        )
