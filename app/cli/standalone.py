"""`run` and `demo`: a job on a private service that lives as long as the command."""

import json
import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from kernelsos.app import server
from kernelsos.app.cli import run_state, table_sync
from kernelsos.app.cli.common import print_notice, sanitize_text
from kernelsos.app.cli.jobfile import JobFile
from kernelsos.app.cli.jobs import report_final_result, watch_job
from kernelsos.app.cli.local import load_settings
from kernelsos.app.cli.result_view import print_result
from kernelsos.app.cli.terminal import show_progress_bar, track_progress
from kernelsos.app.client import Asked, Client, Job, ServiceError
from kernelsos.app.worker import Program, SetupError, Worker
from kernelsos.solver.outcome import Outcome

LEASE_SECONDS = 10.0  # how long the points of a killed `run` stay assigned
MAX_PRINTED_FAILURES = 3


@contextmanager
def start_private_service(data_dir: Path, port: int | None = None) -> Iterator[Client]:
    """Serve on loopback with a new API key, ignoring any configured database, cluster and public URL."""
    api_key = secrets.token_hex(10)
    settings = load_settings(
        host="127.0.0.1",
        port=port or 0,
        data_dir=data_dir,
        api_key=api_key,
        log_level="error",
        database_url=None,
        dask_address=None,
        public_url=None,
    )
    with server.run_in_thread(settings) as url, Client(url, api_key) as client:
        yield client


def run_demo(stay: bool, as_json: bool) -> None:
    from kernelsos.app.demo import crane
    from kernelsos.solver.verify import verify

    with (
        TemporaryDirectory() as data_dir,
        crane.serve_endpoint() as url,
        start_private_service(Path(data_dir)) as client,
    ):
        spec = {"name": "Gantry crane", "parameters": crane.PARAMETERS, "budget": 80, "seed": 0}
        job = watch_job(client, client.submit(spec | {"objective": {"url": url}})["id"])
        report_final_result(client, job, as_json)
        verification = verify(client.certificate(job["id"]))
        lines = ["\nChecking the certificate offline:", *verification.lines]
        click.echo(sanitize_text("\n".join(lines)), err=as_json)
        if not verification.valid:
            raise SystemExit(1)
        if not stay:
            print_notice(
                "\nNext: `kernelsos demo --stay` for the dashboard, or `kernelsos run --help` for your own."
            )
            return
        print_notice(f"\nSee it at {_get_dashboard_url(client, job)}\nPress Ctrl-C when you are done.")
        with suppress(KeyboardInterrupt):
            threading.Event().wait()


def run_job_file(
    file: Path, budget: int | None, fresh: bool, resume: bool, port: int | None, as_json: bool
) -> None:
    job_file = JobFile.read(file)
    if job_file.program is None and "objective" not in job_file.spec:
        raise SetupError(f"{file} needs an [objective] with a command or a url.")
    if budget is not None:
        job_file = replace(job_file, spec=job_file.spec | {"budget": budget})
    identity = run_state.compute_identity(job_file)
    results_root = file.with_name(f"{file.stem}-results")
    output_directory = run_state.select_output_directory(results_root, identity, fresh, resume)
    identity_path = output_directory / run_state.IDENTITY_FILE
    with start_private_service(output_directory / "data", port) as client:
        job = _open_job(client, job_file, output_directory)
        run_state.save_identity(output_directory, identity)
        print_notice(f"Dashboard: {_get_dashboard_url(client, job)}")
        try:
            if job_file.program:
                _run_worker(client, job, job_file.program, output_directory)
            else:
                watch_job(client, job["id"])
        except KeyboardInterrupt:
            print_result(client, client.job(job["id"]), as_json)
            print_notice("\nStopped. Every finished evaluation is stored. The same command resumes the job.")
            raise
        finally:
            (output_directory / "evaluations.csv").write_bytes(client.csv(job["id"]))
            if not run_state.has_reusable_runs(client, job["id"]):
                identity_path.unlink()  # there is nothing to resume, so the next `run` starts a new job
        _write_results(client, job, output_directory, as_json)


def _open_job(client: Client, job_file: JobFile, output_directory: Path) -> Job:
    """Resume the job that `output_directory` holds, or else create it."""
    if (job := run_state.find_stored_job(client)) is None:
        job = job_file.submit(client)
        table_sync.record_initial_import(client, job["id"], job_file, output_directory)
        return job
    run_state.update_outputs(client, job, job_file)
    run_state.resend_pending_calls(client, job)
    table_sync.sync_table(client, job["id"], job_file, output_directory)
    return run_state.resume_job(client, client.job(job["id"]), job_file)


def _write_results(client: Client, job: Job, output_directory: Path, as_json: bool) -> None:
    """Print the result, and write the report and the certificate of each objective."""
    objectives = [output["name"] for output in job["outputs"] if output.get("direction")]
    for stale_path in output_directory.glob("certificate*.json"):
        if re.fullmatch(r"certificate(-\d)?", stale_path.stem):
            stale_path.unlink()
    notices = []
    for number, objective in enumerate(objectives if len(objectives) > 1 else [None], start=1):
        path = output_directory / (f"certificate-{number}.json" if number > 1 else "certificate.json")
        with suppress(ServiceError):  # this comes first, as it waits for the bound to include any change
            path.write_text(json.dumps(client.certificate(job["id"], objective)))
            subject = f" on {objective}" if objective else ""
            notices.append(f"Check the bound{subject}: kernelsos verify {path}")
    report_final_result(client, client.job(job["id"]), as_json)
    (report_path := output_directory / "report.html").write_bytes(client.report(job["id"]))
    print_notice("\n".join([f"\nReport: {report_path}", *notices]))


def _run_worker(client: Client, job: Job, program: Program, output_directory: Path) -> None:
    failure_count, stop_event = 0, threading.Event()

    def print_failure(_: Asked, outcome: Outcome) -> None:
        nonlocal failure_count
        if outcome.error and (failure_count := failure_count + 1) <= MAX_PRINTED_FAILURES:
            bar.console.print(sanitize_text(f"A run failed. {outcome.error}"), style="yellow")
            if failure_count == 1:
                bar.console.print(
                    f"Each run starts in a new directory under {worker.job_directory}. "
                    'If it needs files there, add copies = ["NAME"] to [objective].'
                )

    def update_progress() -> None:
        with suppress(ServiceError, RuntimeError):  # after Ctrl-C, the service and the client close first
            track_progress(client, job["id"], bar, stop_event)

    worker = Worker(client, job, program, output_directory / "runs", print_failure)
    with show_progress_bar(job["name"] or "") as bar:
        progress_thread = threading.Thread(target=update_progress, daemon=True)
        progress_thread.start()
        try:
            worker.run_job(job["concurrency"] or 1, LEASE_SECONDS)
            progress_thread.join()
        finally:
            stop_event.set()


def _get_dashboard_url(client: Client, job: Job) -> str:
    return f"{client.url}/#/jobs/{job['id']}?key={client.api_key}"
