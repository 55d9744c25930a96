"""Exporting a job's evaluations as CSV, in a form that `table_import` reads back."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from kernelsos.app.jobs.domain.documents import Evaluation
from kernelsos.app.jobs.domain.job import Job
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.domain.vectors import VectorLoader, list_references, unpack_vectors
from kernelsos.app.tables.formulas import escape_formula

MAX_EXPORTED_NUMBERS = 2_000_000  # in all long lists; about 40 MB, which can be imported again
OUTPUT_PREFIX = "outputs."
FIELD_COLUMNS = (
    "value",
    "std_error",
    "status",
    "error",
    "number",
    "id",
    "imported",
    "created_at",
    "finished_at",
)


def format_cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return json.dumps(value) if isinstance(value, list | dict) else escape_formula(value)


def get_column_name(field: str, spec: Spec) -> str:
    """Return `field`, with underscores appended until it differs from every parameter and declared output."""
    names = {p.name.casefold() for p in spec.parameters} | {o.name.casefold() for o in spec.outputs}
    while field in names:
        field += "_"
    return field


def _get_output_column(name: str, spec: Spec) -> str:
    """Return `name`, with `OUTPUT_PREFIX` if it could be taken for a parameter or a field."""
    key, is_declared = name.casefold(), any(output.name == name for output in spec.outputs)
    is_field = key.rstrip("_") in (*FIELD_COLUMNS, "state", "trial_status", "") or re.match(
        r"constraint_\d", key
    )
    is_ambiguous = any(p.name.casefold() == key for p in spec.parameters) or name.startswith(OUTPUT_PREFIX)
    return OUTPUT_PREFIX + name if is_ambiguous or (is_field and not is_declared) else name


def can_export_vectors(outputs: Iterable[Mapping[str, Any] | None]) -> bool:
    return sum(ref["length"] for each in outputs for ref in list_references(each)) <= MAX_EXPORTED_NUMBERS


def write_results(job: Job, evaluations: Sequence[Evaluation], load_vector: VectorLoader | None) -> str:
    """Return the CSV text. A list is a JSON cell; without `load_vector`, a long one is its reference."""
    spec, constraint_count = job.spec, job.constraint_count or 0
    parameter_names = [parameter.name for parameter in spec.parameters]
    recorded_names = (name for evaluation in evaluations for name in evaluation.outputs or ())
    output_names = list(dict.fromkeys([*(output.name for output in spec.outputs), *recorded_names]))
    fields = [*FIELD_COLUMNS, *(f"constraint_{index + 1}" for index in range(constraint_count))]
    header = parameter_names + [get_column_name(field, spec) for field in fields]
    writer = csv.writer(text := io.StringIO())
    writer.writerow(map(format_cell, header + [_get_output_column(name, spec) for name in output_names]))
    for evaluation in evaluations:
        constraints = [*(evaluation.constraints or ()), *[None] * constraint_count][:constraint_count]
        outputs = evaluation.outputs or {}
        outputs = unpack_vectors(outputs, load_vector) if load_vector else outputs
        cells = [
            *map(evaluation.x.get, parameter_names),
            *(getattr(evaluation, name) for name in FIELD_COLUMNS),
        ]
        writer.writerow(map(format_cell, [*cells, *constraints, *map(outputs.get, output_names)]))
    return text.getvalue()
