"""Commands that run a simulation on this machine: `demo`, `run` and `worker`."""

import json
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelsos.app.cli.common import (
    EXISTING_FILE,
    json_option,
    print_notice,
    sanitize_text,
    split_names,
    with_client,
)

if TYPE_CHECKING:
    from kernelsos.app.cli.table_columns import TableColumn
    from kernelsos.app.client import Asked, Client
    from kernelsos.solver.outcome import Outcome

SECONDS = click.FloatRange(0, min_open=True)


def _install_signal_handlers() -> None:
    """Handle each stop signal like Ctrl-C. An ignored one, such as SIGHUP under nohup, stays ignored."""
    from kernelsos.app.worker.processes import STOP_SIGNALS

    for number in STOP_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


@click.command()
@click.option("--stay", is_flag=True, help="Keep the dashboard open afterwards, until Ctrl-C.")
@json_option
def demo(stay: bool, as_json: bool) -> None:
    """Tune a simulated crane, and check the certificate."""
    print_notice(
        "A gantry crane must carry a swinging load 10 m and leave it still. Each evaluation integrates\n"
        "its equations of motion, behind an HTTP endpoint, to score three gains of its controller.\n"
    )
    from kernelsos.app.cli.standalone import run_demo

    _install_signal_handlers()
    run_demo(stay, as_json)


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--budget", type=click.IntRange(1), help="Replaces the file's budget. Raise it to continue.")
@click.option("--fresh", is_flag=True, help="Start a new job, even if the last one can be resumed.")
@click.option("--resume", is_flag=True, help="Resume the last job, although the program has changed.")
@click.option("--port", type=click.IntRange(0, 65535), help="The dashboard's port.  [default: a free one]")
@json_option
def run(file: Path, **options: Any) -> None:
    """Run a job file on a command or a URL, with no service to set up.

    Results go in a directory beside FILE. After Ctrl-C or a crash, the same command resumes the
    job. A job file looks like this:

    \b
      budget = 50
      parameters = [
        { name = "a", low = -5, high = 10 },
        { name = "b", low = 0, high = 15 },
      ]
      [objective]
      command = "python3 simulate.py {a} {b}"    # prints the value; or url = "http://..."
    """
    from kernelsos.app.cli.standalone import run_job_file

    _install_signal_handlers()
    run_job_file(file, **options)


def _create_output_columns(
    columns: Sequence[tuple[str, str, str]], table_options: Sequence[tuple[str, str, str]]
) -> dict[str, TableColumn]:
    """Combine the values of --output-column and --table-option, by output name."""
    from kernelsos.app.cli.table_columns import TableColumn

    fields: dict[str, dict[str, Any]] = {name: {"file": file, "column": each} for name, file, each in columns}
    for name, key, value in table_options:
        if name not in fields:
            raise click.UsageError(f"--table-option names the output {name!r}, which has no --output-column.")
        fields[name][key] = split_names(value) if key == "columns" else value
    return {name: TableColumn.from_fields(each, name) for name, each in fields.items()}


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--job", "job_id", required=True, metavar="ID", help="A job with no objective.")
@click.option("--template", "templates", multiple=True, metavar="FILE", help="An input file to fill in.")
@click.option(
    "--copy", "copies", multiple=True, metavar="PATH", help="A file or directory that each run needs."
)
@click.option("--output", metavar="FILE", help="Read the value from this file, not from standard output.")
@click.option(
    "--pattern", metavar="REGEX", help="Matches the value, as in 'drag = (\\S+)'. The last match counts."
)
@click.option(
    "--constraint-pattern",
    "constraint_patterns",
    multiple=True,
    metavar="REGEX",
    help="Matches a number that must be at most 0.",
)
@click.option(
    "--output-pattern",
    "output_patterns",
    nargs=2,
    multiple=True,
    metavar="NAME REGEX",
    help="Matches the named output.",
)
@click.option(
    "--output-column",
    "output_columns",
    nargs=3,
    multiple=True,
    metavar="NAME FILE COLUMN",
    help="The named output is a column of a table that the program writes.",
)
@click.option(
    "--table-option",
    "table_options",
    type=(str, click.Choice(["encoding", "columns", "sheet", "decimal"]), str),
    multiple=True,
    metavar="NAME KEY VALUE",
    help="The encoding, columns (A,B,...), sheet or decimal of the named output's table.",
)
@click.option("--timeout", type=SECONDS, metavar="SECONDS", help="A longer run is terminated, and fails.")
@click.option(
    "--parallel", type=click.IntRange(1), default=1, metavar="N", help="The number of concurrent runs."
)
@click.option(
    "--runs",
    type=click.Path(file_okay=False, path_type=Path),
    default="kernelsos-runs",
    help="The parent of the run directories.",
)
@click.option(
    "--lease",
    type=click.FloatRange(1),
    default=60,
    metavar="SECONDS",
    help="If this worker dies, its points are reassigned after this long.",
)
@click.option(
    "--max-failures", type=click.IntRange(1), default=20, metavar="N", help="Stop after N failures in a row."
)
@click.argument("command", nargs=-1, required=True)
@with_client
def worker(
    client: Client, job_id: str, parallel: int, runs: Path, lease: float, as_json: bool, **program: Any
) -> None:
    """Evaluate a job's points with any program, on any machine.

    \b
      kernelsos worker --job ID -- ./simulate --speed {speed} --angle {angle}
      kernelsos worker --job ID --template case.in --output drag.txt -- solver case.in

    Each {name} becomes that parameter's value. With none, the values are appended in order. No shell is
    involved. The program prints its value or a JSON result on the last line, and exits 0. Exit status 75
    marks a failure as temporary, so that the point is retried.
    """
    from kernelsos.app.cli.terminal import format_cell
    from kernelsos.app.worker import Program, Worker

    def format_values(values: Mapping[str, object]) -> str:
        return " ".join(f"{name}={format_cell(value)}" for name, value in values.items())

    def print_outcome(point: Asked, outcome: Outcome) -> None:
        if as_json:
            failure_fields = {"temporary": outcome.temporary} if outcome.error else {}
            click.echo(json.dumps({**point, **outcome.to_json(), **failure_fields}))
        else:
            result = f"{format_cell(outcome.value, 10)}  {format_values(outcome.outputs or {})}".rstrip()
            result = f"failed: {outcome.error}" if outcome.error else result
            click.echo(sanitize_text(f"{format_values(point['x'])}  ->  {result}"))

    patterns, columns = program.pop("output_patterns"), program.pop("output_columns")
    names = [name for name, *_ in (*patterns, *columns)]
    if duplicate := next((name for name in names if names.count(name) > 1), None):
        raise click.UsageError(f"The output {duplicate!r} has two sources. Give one pattern or one column.")
    program["output_patterns"] = dict(patterns)
    program["output_files"] = _create_output_columns(columns, program.pop("table_options"))
    _install_signal_handlers()
    worker = Worker(client, client.job(job_id), Program(**program), runs, print_outcome)
    print_notice(f"Each run starts in a new directory under {worker.job_directory}")
    worker.run_job(parallel, lease)
    job = client.job(job_id, wait=5)
    print_notice(f"The job has no more points. Status: {job['status']}. {job['message'] or ''}")
    if job["status"] == "failed":
        raise SystemExit(1)
