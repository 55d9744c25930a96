"""Applying a job's `outputs` to what an evaluation reported, which is stored unchanged."""

import math
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job, JobStore
from kernelsos.app.jobs.domain.outcomes import EarlierResult
from kernelsos.app.jobs.domain.outputs import MAX_NAME_LENGTH, MAX_OUTPUT_NUMBERS, MAX_OUTPUTS
from kernelsos.app.jobs.domain.vectors import VectorLoader, decode_vector, pack_vectors
from kernelsos.solver.outcome import Outcome, create_failure
from kernelsos.solver.problem.outputs import Output, project_outcome


def sanitize_error(job: Job, text: str) -> str:
    """Return `text` redacted, truncated and without NUL, which PostgreSQL cannot store."""
    text = job.spec.objective.redact_secrets(text) if job.spec.objective else text
    return str(create_failure(text).error).replace("\0", "\ufffd")


def validate_output_sizes(outputs: Mapping[str, Any], field: str = "outputs") -> None:
    number_count = sum(len(content) if isinstance(content, list) else 1 for content in outputs.values())
    for unit, count, limit in (
        ("outputs", len(outputs), MAX_OUTPUTS),
        ("numbers", number_count, MAX_OUTPUT_NUMBERS),
        ("characters in a name", max(map(len, outputs), default=0), MAX_NAME_LENGTH),
    ):
        if count > limit:
            raise InvalidRequestError(f"It has {count:,} {unit}, and the limit is {limit:,}.", field)


def apply_outcome(
    store: JobStore, job: Job, record: EvaluationRecord, outcome: Outcome | EarlierResult
) -> tuple[Job, EvaluationRecord]:
    """Return `record` as finished with `outcome`, whose long vectors are saved."""
    outputs, vectors = None, dict[str, bytes]()
    if outcome.outputs:
        validate_output_sizes(outcome.outputs)
        outputs, vectors = pack_vectors(outcome.outputs)
        store.save_vectors(vectors)
    record = record._replace(
        status="failed",
        reported_value=outcome.value,
        std_error=outcome.std_error,
        constraints=outcome.constraints,
        outputs=outputs,
        error=None if outcome.error is None else sanitize_error(job, outcome.error),
        finished_at=job.now,
        due_at=None,
    )
    return project_record(job, record, vectors.__getitem__, is_earlier=isinstance(outcome, EarlierResult))


def load_outcome(outputs: Sequence[Output], record: EvaluationRecord, load_vector: VectorLoader) -> Outcome:
    """Return the value and outputs of `record`. Only the vectors that `outputs` names are loaded."""
    contents: dict[str, Any] = dict(record.outputs or {})
    for output in outputs:
        if isinstance(reference := contents.get(output.name), dict):
            contents[output.name] = decode_vector(load_vector(reference["digest"]))
    return Outcome(value=record.reported_value, outputs=contents)


def project_record(
    job: Job, record: EvaluationRecord, load_vector: VectorLoader, *, is_earlier: bool
) -> tuple[Job, EvaluationRecord]:
    """Derive the status, value and constraint values of `record`. A reported error stays a failure."""
    if not record.has_measurements:
        return job, record
    outputs = job.spec.problem.outputs
    if not outputs and record.reported_value is not None:
        return job, record._replace(
            status="succeeded", value=record.reported_value, limit_values=None, objectives=None, error=None
        )
    outcome = load_outcome(outputs, record, load_vector)
    observation = project_outcome(outputs, outcome, job.output_lengths or {}, is_earlier=is_earlier)
    if observation.lengths and not job.output_lengths:
        job = replace(job, output_lengths=observation.lengths)
    largest = sys.float_info.max  # JSON has no infinity
    limit_values = [
        None if math.isnan(v) else min(max(v, -largest), largest) for v in observation.constraints
    ]
    return job, record._replace(
        status="failed" if observation.error else "succeeded",
        value=None if observation.error else observation.value,
        limit_values=limit_values or None,
        objectives=list(observation.objectives) or None,
        error=observation.error and sanitize_error(job, observation.error),
    )


def reproject_records(store: JobStore, job: Job, required_names: Collection[str]) -> Job:
    """Project every stored result again, and update the job's counters.

    Args:
        required_names: Constraints that applied when the results were reported. A run that failed and lacks
            one of these stays failed, whereas any other missing constraint leaves feasibility unknown.
    """
    job, succeeded = replace(job, output_lengths=None), 0
    records = store.list_evaluations("succeeded") + store.list_evaluations("failed")  # successes fix lengths
    for record in (record for record in records if record.has_measurements):
        is_incomplete = any((record.outputs or {}).get(name) is None for name in required_names)
        is_earlier = record.imported or record.status == "succeeded" or not is_incomplete
        job, record = project_record(job, record, store.load_vector, is_earlier=is_earlier)
        store.update_evaluation(record)
        succeeded += record.status == "succeeded"
        if record.error:
            job = replace(job, last_error=record.error)
        elif not record.imported and job.trial_failures is not None:
            job = replace(job, trial_failures=None)
    return replace(job, succeeded=succeeded, failed=job.finished - succeeded)
