"""Commands for the jobs on a service."""

import csv
import io
import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelsos.app.cli.common import (
    EXISTING_FILE,
    OUTPUT_PATH,
    output_option,
    print_json,
    print_notice,
    with_client,
    write_output,
)

if TYPE_CHECKING:
    from kernelsos.app.cli.jobfile import JobFile
    from kernelsos.app.client import Client, Job

job_argument = click.argument("job_id", metavar="JOB")


def watch_job(client: Client, job_id: str) -> Job:
    """Show the progress of `job_id` until it ends, and return the job."""
    from kernelsos.app.cli.terminal import show_progress_bar, track_progress

    with show_progress_bar(client.job(job_id)["name"] or job_id) as bar:
        track_progress(client, job_id, bar)
    return client.job(job_id)


def report_final_result(client: Client, job: Job, as_json: bool) -> None:
    """Print the result of `job`, and exit 1 unless it succeeded."""
    from kernelsos.app.cli.result_view import print_result

    print_result(client, job, as_json)
    if job["status"] != "succeeded":
        raise SystemExit(1)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--watch", is_flag=True, help="Wait until the job ends, and print its result.")
@with_client
def submit(client: Client, file: Path, watch: bool, as_json: bool) -> None:
    """Send a job file, TOML or JSON, and print the job's id."""
    from kernelsos.app.cli.jobfile import JobFile

    job_file = JobFile.read(file)
    job = job_file.submit(client)
    print_notice(f"Follow it at {client.url}/#/jobs/{job['id']}")
    if job_file.program:
        worker_command = _format_worker_command(client.url, job["id"], job_file)
        print_notice(
            f"It needs a worker. In the program's directory, on any machine, run:\n  {worker_command}"
        )
    if watch:
        report_final_result(client, watch_job(client, job["id"]), as_json)
    elif as_json:
        print_json(job)
    else:
        click.echo(job["id"])


def _join_names(names: Sequence[str]) -> str:
    """Invert `common.split_names`."""
    csv.writer(line := io.StringIO(), lineterminator="").writerow(names)
    return line.getvalue()


def _format_worker_command(url: str, job_id: str, job_file: JobFile) -> str:
    from kernelsos.app.client.worker_loop import MAX_FAILURES

    program = job_file.program
    assert program
    options: list[tuple[str, ...]] = [("--template", name) for name in program.templates]
    options += [("--copy", name) for name in program.copies]
    options += [("--constraint-pattern", pattern) for pattern in program.constraint_patterns]
    options += [("--output-pattern", *each) for each in program.output_patterns.items()]
    for name, source in job_file.output_columns.items():
        options.append(("--output-column", name, source.file, source.column))
        for key, value in source.get_format().items():
            options.append(("--table-option", name, key, _join_names(value) if key == "columns" else value))
    scalar_options = {"--output": program.output, "--pattern": program.pattern, "--timeout": program.timeout}
    scalar_options["--max-failures"] = program.max_failures if program.max_failures != MAX_FAILURES else None
    options += [(option, str(value)) for option, value in scalar_options.items() if value]
    arguments = [word for option in options for word in option]
    return shlex.join(
        ["kernelsos", "worker", "--url", url, "--job", job_id, *arguments, "--", *program.command]
    )


@click.command()
@job_argument
@with_client
def watch(client: Client, job_id: str, as_json: bool) -> None:
    """Follow a job until it ends, and print its result.

    Exits 1 if the job failed or was cancelled. Ctrl-C leaves the job running.
    """
    report_final_result(client, watch_job(client, job_id), as_json)


@click.command()
@job_argument
@with_client
def show(client: Client, job_id: str, as_json: bool) -> None:
    """Print a job's current result."""
    from kernelsos.app.cli.result_view import print_result

    print_result(client, client.job(job_id), as_json)


@click.command("list")
@click.option(
    "--status", type=click.Choice(["queued", "running", "paused", "succeeded", "failed", "cancelled"])
)
@click.option("--limit", type=click.IntRange(1), default=50, help="The maximum number of rows.")
@click.option("--models", is_flag=True, help="List models instead of jobs.")
@with_client
def list_documents(client: Client, status: str | None, limit: int, models: bool, as_json: bool) -> None:
    """List jobs or models, newest first."""
    from kernelsos.app.cli.terminal import print_table

    documents: Iterator[Any] = (
        (m for m in client.models() if status in (None, m["status"]))
        if models
        else client.jobs(status=status)
    )
    items = list(islice(documents, limit))
    if as_json:
        print_json(items)
    elif not items:
        print_notice("There are none.")
    elif models:
        print_table(["id", "name", "status"], ([m["id"], m["name"], m["status"]] for m in items))
    else:
        print_table(["id", "name", "status", "evaluations", "best", "gap"], map(_create_job_row, items))


def _create_job_row(job: Job) -> list[object]:
    from kernelsos.app.cli.terminal import format_spent_budget
    from kernelsos.app.client.documents import get_best_point

    best, result = get_best_point(job), job["result"]
    progress = format_spent_budget(job)
    return [job["id"], job["name"], job["status"], progress, best and best["value"], result and result["gap"]]


@click.command()
@job_argument
@click.option("--certificate", is_flag=True, help="Export the certificate instead.")
@click.option("--objective", metavar="NAME", help="Export the certificate of this one of several objectives.")
@output_option
@with_client
def export(
    client: Client, job_id: str, certificate: bool, objective: str | None, output: Path, as_json: bool
) -> None:
    """Write a job's evaluations as CSV, or its certificate."""
    from kernelsos.app.client.documents import has_references

    if certificate or objective is not None:
        document = client.certificate(job_id, objective)
    elif as_json:
        evaluations = client.evaluations(job_id)
        document = [client.get_evaluation(job_id, e["id"]) if has_references(e) else e for e in evaluations]
    else:
        write_output(output, client.csv(job_id))
        return
    write_output(output, json.dumps(document).encode() + b"\n")


@click.command()
@job_argument
@click.option("-o", "--output", type=OUTPUT_PATH, help="The file to write.  [default: JOB.html]")
@with_client
def report(client: Client, job_id: str, output: Path | None, as_json: bool) -> None:
    """Write a job's page as one HTML file that needs no service."""
    output = output or Path(f"{job_id}.html")
    write_output(output, client.report(job_id))
    if str(output) != "-":
        print_json({"report": str(output)}) if as_json else click.echo(output)


def _print_status(job: Job, as_json: bool) -> None:
    from kernelsos.app.cli.terminal import format_spent_budget

    if as_json:
        print_json(job)
    else:
        click.echo(f"{job['id']}: {job['status']}, {format_spent_budget(job)} evaluations")


@click.command()
@job_argument
@click.argument("count", metavar="MORE", type=click.IntRange(1))
@with_client
def extend(client: Client, job_id: str, count: int, as_json: bool) -> None:
    """Add evaluations to a job's budget, even after it has ended."""
    _print_status(client.update(job_id, budget=client.job(job_id)["budget"] + count), as_json)


@click.command()
@job_argument
@click.confirmation_option(prompt="Its evaluations will be lost permanently. Delete it?")
@with_client
def delete(client: Client, job_id: str, as_json: bool) -> None:
    """Remove a job and its evaluations."""
    client.delete(job_id)
    if as_json:
        print_json({"deleted": job_id})


def _create_lifecycle_command(action: str, description: str) -> click.Command:
    @click.command(action, help=description)
    @job_argument
    @with_client
    def change_status(client: Client, job_id: str, as_json: bool) -> None:
        _print_status(getattr(client, action)(job_id), as_json)

    return change_status


COMMANDS = [
    submit,
    watch,
    show,
    list_documents,
    export,
    report,
    extend,
    _create_lifecycle_command("pause", "Stop assigning points. Active runs finish."),
    _create_lifecycle_command("resume", "Resume a paused job."),
    _create_lifecycle_command("cancel", "End a job, and stop its workers' runs. Its results are kept."),
    delete,
]
