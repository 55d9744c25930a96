"""Changing the settings of a job."""

from dataclasses import replace

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.jobs.domain.job import Job, JobStore
from kernelsos.app.jobs.domain.lifecycle import invalidate_analysis, reopen_job
from kernelsos.app.jobs.domain.outputs import OutputSpec
from kernelsos.app.jobs.domain.projection import reproject_records
from kernelsos.app.jobs.domain.results import recompute_result
from kernelsos.app.jobs.domain.spec import STOP_SETTINGS, Changes, Spec
from kernelsos.app.jobs.domain.vectors import unpack_vectors
from kernelsos.app.schemas import validate_schema


def apply_changes(store: JobStore, job: Job, changes: Changes) -> Job:
    old, new = job.spec, _merge_changes(job.spec, changes)
    if new.budget < job.cost:
        message = f"{new.budget} is less than the {job.cost:.10g} evaluations that have been assigned."
        raise InvalidRequestError(message, "budget")
    job = replace(job, spec=new)
    if new.problem.outputs != old.problem.outputs:
        job = _apply_outputs(store, job, old)
    if any(getattr(new, name) != getattr(old, name) for name in ("assume", *STOP_SETTINGS.values())):
        conclusion = job.conclusion if new.assume == old.assume else None
        job = invalidate_analysis(replace(job, conclusion=conclusion))
    if not job.ended:
        if new.budget != old.budget and new.problem.space.fidelity_index is not None:
            stop = None if job.stop == "budget" else job.stop  # the search decides what it can still afford
            return replace(job, stop=stop, generation=job.generation + 1)
        return job
    setting = (STOP_SETTINGS | {"deadline": "deadline"}).get(job.stop or "")
    if new.budget > old.budget or (setting and getattr(new, setting) != getattr(old, setting)):
        if job.remaining_seconds <= 0:
            message = f"{new.deadline} is in the past. To continue the job, move it or set it to null."
            raise InvalidRequestError(message, "deadline")
        return reopen_job(store, job)
    return job


def _apply_outputs(store: JobStore, job: Job, old: Spec) -> Job:
    """Project the stored results under the job's new outputs. An ended job stays ended."""
    old_names, new_names = ({o.name for o in spec.problem.outputs if o.limits} for spec in (old, job.spec))
    updated = reproject_records(store, job, old_names & new_names)
    if job.succeeded and not updated.succeeded:
        raise InvalidRequestError(f"Every stored result would fail. {updated.last_error}", "outputs")
    if updated.status == "failed" and updated.stop != "failed" and updated.succeeded:
        has_values = not (updated.spec.objective and updated.trial_failures)
        updated = replace(updated, status="succeeded", message=None) if has_values else updated
    return recompute_result(store, updated)


def _merge_changes(spec: Spec, changes: Changes) -> Spec:
    fields = changes.model_dump(exclude_unset=True)
    if "objective" in fields:
        if spec.objective is None or changes.objective is None:
            message = "A job cannot change between calls and ask and tell. Use from_job."
            raise InvalidRequestError(message, "objective")
        fields["objective"] = spec.objective.model_dump() | fields["objective"]
        fields["objective"]["headers"] = fields["objective"]["headers"] or {}
    if "concurrency" in fields and spec.objective:
        fields["concurrency"] = fields["concurrency"] or 1
    if "outputs" in fields:
        outputs = changes.outputs or []
        fields["outputs"] = [_resolve_references(spec, output, i) for i, output in enumerate(outputs)]
        if spec.has_output_objective or any(o.direction or o.measured is not None for o in outputs):
            fields["direction"] = "minimize"  # it is derived from the outputs
    return validate_schema(Spec, spec.model_dump() | fields)


def _resolve_references(spec: Spec, output: OutputSpec, index: int) -> dict[str, object]:
    fields, vectors = output.get_fields(), spec.get_vectors()
    for name in output.list_reference_fields():
        if fields[name]["digest"] not in vectors:
            message = "The job has no list with this digest. Give the numbers."
            raise InvalidRequestError(message, f"outputs[{index}].{name}")
    return unpack_vectors(fields, vectors.__getitem__)
