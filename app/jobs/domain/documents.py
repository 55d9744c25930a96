"""Jobs and evaluations as the API returns them. Class names are OpenAPI schema names."""

from datetime import datetime
from typing import Literal

from kernelsos.app.evaluators.objective import Objective, redact_url
from kernelsos.app.jobs.domain.incumbent import get_feasibility
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job
from kernelsos.app.jobs.domain.outputs import OutputSpec
from kernelsos.app.jobs.domain.result_documents import (
    Asked,
    Maximum,
    Minimum,
    Outputs,
    Point,
    describe_result,
)
from kernelsos.app.jobs.domain.spec import Definition
from kernelsos.app.jobs.domain.vectors import VectorLoader, unpack_vectors
from kernelsos.app.schemas import Schema, Status

EvaluationStatus = Literal["pending", "succeeded", "failed", "retracted", "cancelled"]


class Progress(Schema):
    budget: int
    completed: int
    """The evaluations that cost budget and have their results."""
    cost: float
    """The budget spent, pending evaluations included. A run at a coarse fidelity spends a fraction."""
    pending: int
    succeeded: int
    """Imported results count here and in `failed` too."""
    failed: int
    imported: int
    retracted: int


class ShownObjective(Schema):
    url: str
    """Without its password and query."""
    protocol: Literal["json", "umbridge"]
    model: str | None
    timeout: float | None
    header_names: list[str]


class _JobState(Schema):
    id: str
    status: Status
    message: str | None
    """Why it failed or is paused."""
    progress: Progress
    result: Minimum | Maximum | None


class JobDocument(Definition, _JobState):
    outputs: list[OutputSpec]
    inactive_values: Point
    """For each conditional parameter, the fixed value that a template gets where it is inactive."""
    objective: ShownObjective | None
    notify_url: str | None
    """Only its host, as the rest is often a secret."""
    last_error: str | None
    created_at: datetime
    ended_at: datetime | None
    version: int
    """Incremented by each change."""


class Evaluation(Asked):
    number: int
    status: EvaluationStatus
    value: float | None
    std_error: float | None
    constraints: list[float | None] | None
    outputs: Outputs | None
    """As measured. Long lists are references, except where one evaluation is read."""
    feasible: bool | None
    """Whether it meets every constraint. Null if it has no value, or lacks a constraint value."""
    error: str | None
    imported: bool
    attempts: int
    """How many ended in a temporary failure."""
    created_at: datetime
    finished_at: datetime | None
    retracted_at: datetime | None
    retraction_reason: str | None


class JobPage(Schema):
    items: list[JobDocument]
    next: str | None


class EvaluationPage(Schema):
    items: list[Evaluation]
    next: str | None


def describe_job(job: Job, base_url: str, load_vector: VectorLoader | None = None) -> JobDocument:
    """Return the job's document. With `load_vector`, the best point has its long lists in full."""
    spec, pending = job.spec, 0 if job.ended else job.pending
    counts = {name: getattr(job, name) for name in ("succeeded", "failed", "imported", "retracted")}
    return JobDocument.model_validate(
        {name: getattr(spec, name) for name in Definition.model_fields}
        | {name: getattr(job, name) for name in ("id", "status", "message", "last_error", "version")}
        | {
            "progress": Progress(
                budget=spec.budget,
                completed=job.spent - job.pending,
                cost=job.cost,
                pending=pending,
                **counts,
            ),
            "result": describe_result(job, base_url, load_vector) if job.succeeded else None,
            "outputs": [OutputSpec.model_construct(**output.packed[0]) for output in spec.outputs],
            "inactive_values": {
                p.name: spec.call_layout.inactive_values[p.name] for p in spec.parameters if p.active_if
            },
            "objective": spec.objective and _describe_objective(spec.objective),
            "notify_url": spec.notify_url and "/".join(redact_url(spec.notify_url).split("/")[:3]),
            "created_at": job.created_at,
            "ended_at": job.ended_at,
        }
    )


def _describe_objective(objective: Objective) -> ShownObjective:
    fields = {name: getattr(objective, name) for name in ("protocol", "model", "timeout")}
    return ShownObjective(url=redact_url(objective.url), header_names=list(objective.headers), **fields)


def describe_evaluation(
    job: Job, record: EvaluationRecord, load_vector: VectorLoader | None = None
) -> Evaluation:
    fields = {name: getattr(record, name) for name in _STORED_FIELDS}
    if job.ended and record.status == "pending":
        fields["status"] = "cancelled"
    if record.outputs and load_vector:
        fields["outputs"] = unpack_vectors(record.outputs, load_vector)
    return Evaluation(**fields, feasible=get_feasibility(job, record))


_STORED_FIELDS = [name for name in Evaluation.model_fields if name != "feasible"]
