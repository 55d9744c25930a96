"""Keeps the imported evaluations of a `run` equal to the table that its job file names in `evaluations`."""

import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from kernelsos.app.cli.common import print_notice
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.cli.run_state import hash_file
from kernelsos.app.client import Client, Evaluation
from kernelsos.app.client.documents import has_references
from kernelsos.solver.outcome import FIELD_NAMES

STATE_FILE, STATE_FORMAT = "imported.json", 1
RETRACTION_REASON = "It is no longer in the job file's table."


def sync_table(client: Client, job_id: str, job_file: JobFile, output_directory: Path) -> None:
    """Import the table's new rows, and retract the evaluations from rows that were changed or removed.

    `STATE_FILE` lists the evaluations that came from the table. No others are retracted.
    """
    state_path = output_directory / STATE_FILE
    state = json.loads(state_path.read_text()) if state_path.is_file() else {"digest": None, "ids": []}
    digest = _compute_digest(job_file)
    if digest == state["digest"]:
        return
    rows = _parse_table(client, job_file)
    table_ids, imported_count, retracted_count = set(state["ids"]), 0, 0
    if rows:
        imported_count = job_file.import_table(client, job_id)["imported"]
    for evaluation in list(client.evaluations(job_id)):
        is_stale = evaluation["id"] in table_ids and _get_content(evaluation) not in rows
        if is_stale and evaluation["status"] != "retracted":
            client.retract(job_id, evaluation["id"], RETRACTION_REASON)
            retracted_count += 1
    imported_count += _restore_rows(client, job_id, rows)
    for evaluation in client.evaluations(job_id):
        if evaluation["imported"] and _get_content(evaluation) in rows:
            table_ids.add(evaluation["id"])
    _save_state(output_directory, digest, table_ids)
    if imported_count or retracted_count:
        print_notice(f"`evaluations` has changed: imported {imported_count}, retracted {retracted_count}.")


def record_initial_import(client: Client, job_id: str, job_file: JobFile, output_directory: Path) -> None:
    """Record the evaluations that a new job got from its table."""
    if job_file.table_path:
        table_ids = {evaluation["id"] for evaluation in client.evaluations(job_id) if evaluation["imported"]}
        _save_state(output_directory, _compute_digest(job_file), table_ids)


def _compute_digest(job_file: JobFile) -> str | None:
    """Hash the table, and append the settings that determine how it is read."""
    if job_file.table_path is None:
        return None
    settings = [
        *sorted(job_file.table_options.items()),
        *(o["name"] for o in job_file.spec.get("outputs") or []),
    ]
    return hash_file(job_file.table_path) + (json.dumps(settings) if settings else "")


def _parse_table(client: Client, job_file: JobFile) -> dict[str, Evaluation]:
    """Return the table's rows by content, as the service reads them into a temporary job."""
    if job_file.table_path is None:
        return {}
    spec = {"parameters": job_file.spec["parameters"], "budget": 1, "paused": True}
    spec["outputs"] = job_file.spec.get("outputs") or []
    job_id = replace(job_file, spec=spec).submit(client)["id"]
    try:
        return {
            _get_content(row): client.get_evaluation(job_id, row["id"]) if has_references(row) else row
            for row in client.evaluations(job_id)
        }
    finally:
        client.delete(job_id)


def _restore_rows(client: Client, job_id: str, rows: dict[str, Evaluation]) -> int:
    """Report the `rows` that the import skipped as duplicates of retracted rows, and return their count."""
    evaluations = list(client.evaluations(job_id))
    retracted = [each for each in evaluations if each["retraction_reason"] == RETRACTION_REASON]
    present = {_get_content(each) for each in evaluations if each["retraction_reason"] != RETRACTION_REASON}
    retracted_ids = defaultdict[str, list[str]](list)
    for evaluation in retracted:
        retracted_ids[_get_duplicate_key(evaluation)].append(evaluation["id"])
    restored_count = 0
    for content, row in rows.items():
        if (ids := retracted_ids[_get_duplicate_key(row)]) and content not in present:
            client.tell(job_id, ids.pop(), {name: row.get(name) for name in FIELD_NAMES})
            restored_count += 1
    return restored_count


def _get_duplicate_key(evaluation: Evaluation) -> str:
    """Identify a row by its point and value. A value that is derived from outputs changes with the job."""
    return json.dumps([evaluation["x"], None if evaluation["outputs"] else evaluation["value"]])


def _get_content(evaluation: Evaluation) -> str:
    return json.dumps([evaluation.get(name) for name in ("x", *FIELD_NAMES) if name != "error"])


def _save_state(output_directory: Path, digest: str | None, table_ids: set[str]) -> None:
    temporary_path = output_directory / f"{STATE_FILE}.tmp"
    temporary_path.write_text(
        json.dumps({"format": STATE_FORMAT, "digest": digest, "ids": sorted(table_ids)})
    )
    temporary_path.replace(output_directory / STATE_FILE)
