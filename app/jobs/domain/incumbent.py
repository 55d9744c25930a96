"""A job's best point by observed value. The selection is that of `kernelsos.solver.problem.incumbent`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kernelsos.app.jobs.domain.job import EvaluatedPoint, EvaluationRecord, Job
from kernelsos.solver.arrays import Floats
from kernelsos.solver.problem import History
from kernelsos.solver.problem.incumbent import compute_gap, find_best_row, has_reached_target


def encode_records(job: Job, records: Sequence[EvaluationRecord]) -> Floats:
    """Return the points of `records` as rows, with rounding errors removed from the imported ones."""
    parameters = job.spec.parameters
    x: Floats = np.array([job.spec.encode_point(record.x) for record in records], dtype=float)
    x = x.reshape(len(records), len(parameters))
    if imported := [index for index, record in enumerate(records) if record.imported]:
        x[imported] = job.spec.problem.space.remove_rounding_errors(x[imported])
    return x


def _stack_rows(rows: Sequence[Sequence[float | None] | None], width: int) -> Floats:
    table = np.full((len(rows), width), np.nan)
    for index, row in enumerate(rows if width else ()):
        if row:
            table[index, : len(row)] = row[:width]
    return table


def encode_constraints(job: Job, records: Sequence[EvaluationRecord]) -> Floats:
    """Return the constraint values of the outputs' limits and then the results' own, with NaN if unknown."""
    limit_count = sum(len(output.limits) for output in job.spec.problem.outputs)
    limits = _stack_rows([record.limit_values for record in records], limit_count)
    own = _stack_rows([record.constraints for record in records], job.constraint_count or 0)
    return np.concatenate([limits, own], axis=1)


def count_objective_columns(job: Job) -> int:
    return count if (count := len(job.spec.problem.objectives)) > 1 else 0


def encode_objectives(job: Job, records: Sequence[EvaluationRecord]) -> Floats:
    return _stack_rows([record.objectives for record in records], count_objective_columns(job))


def get_feasibility(job: Job, record: EvaluationRecord) -> bool | None:
    """Return whether `record` meets every constraint, or None if that is unknown."""
    known = [constraint for constraint in record.constraints or () if constraint is not None]
    limit_values = record.limit_values or ()
    if any(constraint is not None and constraint > 0 for constraint in (*known, *limit_values)):
        return False
    is_complete = len(known) >= (job.constraint_count or 0) and None not in limit_values
    return True if record.value is not None and is_complete else None


def to_evaluated_point(job: Job, record: EvaluationRecord) -> EvaluatedPoint:
    assert record.value is not None
    x = record.x
    if record.imported:
        x = job.spec.decode_point(encode_records(job, [record])[0].tolist())
    return {
        "id": record.id,
        "x": x,
        "value": record.value,
        "number": record.number,
        "outputs": record.outputs,
    }


def _is_better(job: Job, value: float, reference: float) -> bool:
    return compute_gap(reference, value, job.spec.problem.maximize) > 0


def violates_bound(job: Job, value: float) -> bool:
    """Return whether `value` lies beyond the bound of the latest analysis."""
    bound = job.conclusion and job.conclusion["bound"]
    return bool(bound and _is_better(job, value, bound["value"]))


def requires_analysis(job: Job, best_value: float) -> bool:
    """Return whether a new `best_value` makes an analysis due at once."""
    return violates_bound(job, best_value) or has_reached_target(job.spec.problem, best_value)


def select_best(
    job: Job, records: Sequence[EvaluationRecord], incumbent: EvaluatedPoint | None = None
) -> EvaluatedPoint | None:
    """Return the best of the successful `records`, or `incumbent` if none improves on it."""
    candidates = [
        record
        for record in records
        if record.value is not None and (not incumbent or _is_better(job, record.value, incumbent["value"]))
    ]
    if not candidates:
        return incumbent
    values = np.array([record.value for record in candidates], dtype=float)
    history = History.from_values(encode_records(job, candidates), values)
    history = replace(history, constraints=encode_constraints(job, candidates))
    row = find_best_row(job.spec.problem.space, history, job.spec.problem.maximize)
    return incumbent if row is None else to_evaluated_point(job, candidates[row])
