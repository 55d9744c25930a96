"""Whether `run` resumes its last job or starts a new one, and how a job is resumed."""

import hashlib
import json
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from kernelsos.app.cli.common import print_notice
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.client import Client, Job, ServiceError
from kernelsos.app.client.documents import TERMINAL_STATUSES
from kernelsos.app.worker import SetupError

IDENTITY_FILE, IDENTITY_FORMAT = "identity.json", 1
STOP_KEYS = ("tolerance", "local_tolerance", "target_value", "deadline")
# A change to these keys of the job file, to those of its [objective], or to `outputs` keeps the job.
MUTABLE_KEYS = ("name", "budget", "concurrency", *STOP_KEYS, "assume", "notify_url")
MUTABLE_OBJECTIVE_KEYS = ("timeout", "max_failures", "headers")
# Format 1 hashes these keys of a command even when they are absent. Adding one would change every identity.
HASHED_COMMAND_DEFAULTS: dict[str, Any] = {
    "templates": [],
    "copies": [],
    "output": None,
    "pattern": None,
    "constraint_patterns": [],
}


def compute_identity(job_file: JobFile) -> dict[str, Any]:
    """Hash what determines the values: the job file's own keys, and the files that its command names."""
    spec = {key: value for key, value in job_file.spec.items() if key not in (*MUTABLE_KEYS, "outputs")}
    files, sources = [], {}
    if program := job_file.program:
        spec["objective"] = HASHED_COMMAND_DEFAULTS | job_file.command_table
        base_directory = program.base_directory
        names = [*program.templates, *program.copies, *(word.rpartition("=")[2] for word in program.command)]
        result_names = [program.output, *(source.file for source in program.output_files.values())]
        files = [
            (name, base_directory / name) for name in names if len(name) < 250 and name not in result_names
        ]
        sources = dict(program.output_patterns)
        for name, source in job_file.output_columns.items():
            sources[name] = json.dumps([source.file, source.column, source.get_format()], sort_keys=True)
        copied_paths = (path for name in program.copies for path in (base_directory / name).rglob("*"))
        files += [(os.path.relpath(path, base_directory), path) for path in copied_paths]
    if isinstance(objective := spec["objective"], dict):
        spec["objective"] = {key: objective[key] for key in objective if key not in MUTABLE_OBJECTIVE_KEYS}
    return {
        "format": IDENTITY_FORMAT,
        "job": hashlib.sha256(json.dumps(spec, sort_keys=True).encode()).hexdigest(),
        "files": {name: hash_file(path) for name, path in files if path.is_file()},
        "sources": sources,
    }


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def select_output_directory(root: Path, identity: dict[str, Any], fresh: bool, resume: bool) -> Path:
    """Return the last numbered directory of `root` if its job can be resumed, or else the next one.

    Raises:
        SetupError: A file of the program has changed, and neither `fresh` nor `resume` is set.
    """
    number = max((int(path.name) for path in root.glob("*") if path.name.isdecimal()), default=0)
    last_directory = root / str(number)
    if not fresh and (last_directory / IDENTITY_FILE).is_file():
        stored = json.loads((last_directory / IDENTITY_FILE).read_text())
        changed = [name for name, digest in stored["files"].items() if identity["files"].get(name) != digest]
        stored_sources = stored.get("sources", {})
        has_new_source = any(
            stored_sources.get(name, new) != new for name, new in identity["sources"].items()
        )
        if stored["job"] != identity["job"] or has_new_source:
            print_notice(
                "The job file has changed, so this is a new job. If the earlier values are still valid, "
                f'reuse them with: evaluations = "{root.name}/{number}/evaluations.csv"'
            )
        elif changed and not resume:
            raise SetupError(
                f"{', '.join(changed[:5])} changed after the job in {last_directory} started, so its values "
                "may be invalid. Start a new job with --fresh, or keep them with --resume."
            )
        else:
            return last_directory
    return root / str(number + 1)


def save_identity(output_directory: Path, identity: dict[str, Any]) -> None:
    """Write `identity`, keeping the sources of removed outputs, as the stored runs still have those."""
    path = output_directory / IDENTITY_FILE
    sources = json.loads(path.read_text()).get("sources", {}) if path.is_file() else {}
    path.write_text(json.dumps(identity | {"sources": sources | identity["sources"]}))


def find_stored_job(client: Client) -> Job | None:
    """Return the job that `run` created on its private service, which is the oldest."""
    jobs = list(client.jobs())
    return jobs[-1] if jobs else None


def has_reusable_runs(client: Client, job_id: str) -> bool:
    """Return whether a run succeeded, or gave outputs that may be valid once `outputs` is corrected."""
    if client.job(job_id)["progress"]["succeeded"]:
        return True
    return any(evaluation["outputs"] for evaluation in client.evaluations(job_id, status="failed"))


def resend_pending_calls(client: Client, job: Job) -> None:
    """Have each pending point sent again. A call that got a 202 has the `tell_url` of a stopped service."""
    if job["objective"]:
        for evaluation in list(client.evaluations(job["id"], status="pending")):
            with suppress(ServiceError):  # the job has ended in the meantime
                client.tell(
                    job["id"], evaluation["id"], {"error": "The run was restarted.", "temporary": True}
                )


def update_outputs(client: Client, job: Job, job_file: JobFile) -> None:
    """Apply the `outputs` of `job_file` to the stored runs. The service ignores unchanged ones."""
    if not (job["outputs"] or "outputs" in job_file.spec):
        return
    try:
        outputs = client.update(job["id"], outputs=job_file.spec.get("outputs"))["outputs"]
    except ServiceError as error:
        raise ServiceError(
            f"{error}\nThe job is unchanged. --fresh starts a new one.", error.status
        ) from None
    if outputs != job["outputs"]:
        print_notice("`outputs` has changed, and is applied to every stored run.")
        evaluations = client.evaluations(job["id"], status="succeeded")
        if unknown_count := sum(evaluation["feasible"] is None for evaluation in evaluations):
            print_notice(f"{unknown_count} runs lack a constraint's output, so their feasibility is unknown.")


def resume_job(client: Client, job: Job, job_file: JobFile) -> Job:
    """Apply the mutable keys of `job_file` to `job`, and resume it if it can continue."""
    changes = {key: job_file.spec.get(key) for key in MUTABLE_KEYS}
    if isinstance(changes["budget"], int):
        has_ended = job["status"] in TERMINAL_STATUSES
        min_budget = job["budget"] if has_ended else math.ceil(job["progress"]["cost"])
        changes["budget"] = max(changes["budget"], min_budget)
    if objective := job_file.spec.get("objective"):
        changes["objective"] = {key: objective.get(key) for key in ("headers", "timeout")}
    job = client.update(job["id"], **changes)
    if job["result"] and job["result"]["stop_reason"] in ("tolerance", "converged", "target"):
        with suppress(ServiceError):  # a conflict, if the criterion is still met
            job = client.resume(job["id"])
    if job["status"] == "succeeded":
        print_notice("This job has finished. Raise its budget to continue, or start a new one with --fresh.")
    elif job["status"] in TERMINAL_STATUSES:
        print_notice(f"This job has ended as {job['status']}. Start a new one with --fresh.")
    else:
        print_notice(f"Resuming from {job['progress']['completed']} evaluations.")
    return client.resume(job["id"]) if job["status"] == "paused" else job
