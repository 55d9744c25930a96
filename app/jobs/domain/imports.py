"""Importing earlier results, from a list or from another job."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from pydantic import Field

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.domain.incumbent import encode_records
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.domain.outcomes import EarlierResult
from kernelsos.app.jobs.domain.projection import apply_outcome, project_record, validate_output_sizes
from kernelsos.app.jobs.domain.results import add_imported
from kernelsos.app.jobs.domain.spec import Import
from kernelsos.app.jobs.domain.vectors import encode_vector, list_references
from kernelsos.app.schemas import FieldValueError, Schema, format_field_path
from kernelsos.app.storage.schema import generate_id

type _Candidate = tuple[list[float], EvaluationRecord]  # an encoded point, and its result


class Imported(Schema):
    imported: int
    skipped: int
    """Duplicates of the job's results, rows with no result, and points that its parameters cannot encode."""
    notes: list[str] = Field(default=[], exclude_if=lambda notes: not notes)
    """What the reader of a table skipped or assumed. Absent if there is nothing to report."""


def import_results(store: JobStore, job: Job, request: Import) -> tuple[Job, Imported]:
    """Add the results in `request`, skipping those that the job has, so that a repeat adds nothing."""
    job, candidates = _encode_results(store, job, request.evaluations)
    total = len(request.evaluations)
    if request.from_job is not None:
        job, copied, source_count = _copy_results(store, job, request.from_job)
        candidates, total = candidates + copied, total + source_count
    if not candidates:
        return job, Imported(imported=0, skipped=total)
    stored = store.list_evaluations("succeeded", "failed", "retracted")
    stored_rows = zip(encode_records(job, stored).tolist(), stored, strict=True)
    duplicates = Counter(_get_duplicate_key(job, row, record) for row, record in stored_rows)
    rows = job.spec.problem.space.remove_rounding_errors(
        np.array([row for row, _ in candidates], dtype=float)
    )
    records: list[EvaluationRecord] = []
    for row, (_, record) in zip(rows.tolist(), candidates, strict=True):
        if duplicates[key := _get_duplicate_key(job, row, record)]:
            duplicates[key] -= 1
        else:
            x = job.spec.decode_point(row)
            records.append(record._replace(id=generate_id(), number=job.size + len(records) + 1, x=x))
    return add_imported(store, job, records), Imported(imported=len(records), skipped=total - len(records))


def _get_duplicate_key(job: Job, row: list[float], record: EvaluationRecord) -> tuple[object, ...]:
    """Return the point, the value unless the outputs determine it, and the declared outputs."""
    key: list[object] = [*row, None if job.spec.has_output_objective else record.value]
    for output in job.spec.outputs:
        content = (record.outputs or {}).get(output.name)
        content = encode_vector(content)[0] if isinstance(content, list) else content
        key.append(content["digest"] if isinstance(content, dict) else content)
    return tuple(key)


def _create_template(job: Job) -> EvaluationRecord:
    return EvaluationRecord(id="", number=0, x={}, created_at=job.now, imported=True)


def _encode_results(
    store: JobStore, job: Job, results: Sequence[EarlierResult]
) -> tuple[Job, list[_Candidate]]:
    template, candidates = _create_template(job), []
    for index, result in enumerate(results):
        try:
            row = job.spec.encode_point(result.x, "evaluations", index, "x")
        except FieldValueError as error:
            raise InvalidRequestError(str(error), format_field_path(error.path)) from None
        if result.outputs:
            validate_output_sizes(result.outputs, f"evaluations[{index}].outputs")
        if not result.temporary:
            job, record = apply_outcome(store, job, template, result)
            candidates.append((row, record))
    return job, candidates


def _copy_results(store: JobStore, job: Job, source_id: str) -> tuple[Job, list[_Candidate], int]:
    """Return the results of job `source_id` that `job` can encode, and how many results it has in all."""
    if (found := store.read_source_job(source_id)) is None:
        raise InvalidRequestError("You have no job with this id.", "from_job")
    source, records = found
    target_axes, source_axes = ({p.name: p.axis for p in each.spec.parameters} for each in (job, source))
    for name, axis in (target_axes | source_axes).items():
        if (name in target_axes) != (name in source_axes) and axis.levels > 1:
            raise InvalidRequestError(f"Only one of the two jobs has the parameter {name!r}.", "from_job")
    template, candidates, lost_errors = _create_template(job), [], []
    for record in sorted(records, key=lambda each: each.status != "succeeded" and bool(each.outputs)):
        try:
            row = job.spec.encode_point({n: v for n, v in record.x.items() if n in target_axes})
        except FieldValueError:
            continue  # such as a choice that `job` lacks
        constraints = record.constraints
        if record.has_measurements and source.constraint_count and not constraints:
            constraints = [None] * source.constraint_count
        copy = template._replace(
            status="failed",
            reported_value=record.reported_value,
            outputs=record.outputs,
            std_error=record.std_error,
            constraints=constraints,
            error=record.error,
            finished_at=record.finished_at,
        )
        digests = [reference["digest"] for reference in list_references(record.outputs)]
        store.save_vectors(vectors := {digest: store.load_vector(digest, source_id) for digest in digests})
        job, copy = project_record(job, copy, vectors.__getitem__, is_earlier=True)
        candidates.append((row, copy))
        if record.status == "succeeded" and copy.error:
            lost_errors.append(copy.error)
    if lost_errors and all(copy.error for _, copy in candidates):
        raise InvalidRequestError(f"Every result of that job would fail. {lost_errors[0]}", "from_job")
    return job, candidates, len(records)
