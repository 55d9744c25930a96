"""Commands for single evaluations, such as experiments that are run by hand."""

import json
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelsos.app.cli.common import (
    EXISTING_FILE,
    CommandError,
    print_json,
    print_notice,
    sanitize_text,
    table_options,
    with_client,
)
from kernelsos.app.cli.jobs import job_argument

if TYPE_CHECKING:
    from kernelsos.app.client import Client, Evaluation

evaluation_argument = click.argument("evaluation_id", metavar="EVALUATION")


@click.command()
@job_argument
@click.option("--count", type=click.IntRange(1), default=1, help="The number of points.")
@with_client
def ask(client: Client, job_id: str, count: int, as_json: bool) -> None:
    """Print points to evaluate, each after its id.

    Exits 1 if there are none.
    """
    from kernelsos.app.worker.inputs import format_value

    batch = client.ask(job_id, count)
    if as_json:
        print_json(batch)
    else:
        for point in batch["items"]:
            assignments = (f"{name}={format_value(value)}" for name, value in point["x"].items())
            click.echo(sanitize_text(" ".join([point["id"], *assignments])))
    if not batch["items"]:
        raise CommandError(f"The job has no point available ({batch['reason']}).")


def _parse_output(assignment: str) -> tuple[str, Any]:
    name, _, text = assignment.rpartition("=")
    with suppress(ValueError, RecursionError):
        if name:
            return name, json.loads(text) if text.lstrip().startswith("[") else float(text)
    raise ValueError(f"{assignment!r:.200} is not NAME=NUMBER, nor a list such as NAME=[0.1,0.4]")


@click.command(context_settings={"ignore_unknown_options": True})  # a value may start with a minus
@job_argument
@evaluation_argument
@click.argument("value", type=float, required=False)
@click.option(
    "--output",
    "outputs",
    type=_parse_output,
    multiple=True,
    metavar="NAME=NUMBER",
    help="A named output. A list is [0.1,0.4].",
)
@click.option("--std-error", type=float, help="The noise of the value.")
@click.option("--constraint", "constraints", type=float, multiple=True, help="Feasible if at most 0.")
@click.option("--error", metavar="TEXT", help="The cause of a failed evaluation.")
@with_client
def tell(
    client: Client,
    job_id: str,
    evaluation_id: str,
    value: float | None,
    outputs: tuple[tuple[str, Any], ...],
    std_error: float | None,
    constraints: tuple[float, ...],
    error: str | None,
    as_json: bool,
) -> None:
    """Report the result of an evaluation."""
    if (value is None and not outputs) == (error is None):
        raise click.UsageError("Give a VALUE or an --output, or else --error.")
    if len(dict(outputs)) < len(outputs):
        raise click.UsageError("An --output is given twice. Give a list as NAME=[0.1,0.4].")
    result = {"value": value, "outputs": dict(outputs), "std_error": std_error, "constraints": constraints}
    evaluation = client.tell(job_id, evaluation_id, result if error is None else {"error": error})
    _print_evaluation(evaluation, as_json)
    if error is None and evaluation["status"] == "failed":
        print_notice(f"{evaluation['error']} To correct it, retract it and tell it again.")


@click.command()
@job_argument
@evaluation_argument
@click.option("--reason", metavar="TEXT", help="Stored in the history.")
@with_client
def retract(client: Client, job_id: str, evaluation_id: str, reason: str | None, as_json: bool) -> None:
    """Retract a wrong result. `tell` can then report the right one."""
    _print_evaluation(client.retract(job_id, evaluation_id, reason), as_json)


def _print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    print_json(evaluation) if as_json else click.echo(f"{evaluation['id']}: {evaluation['status']}")


@click.command("import")
@job_argument
@click.argument("file", type=EXISTING_FILE)
@click.option("--value-column", metavar="COLUMN", help='[default: "value", or the only one left]')
@table_options
@with_client
def import_results(client: Client, job_id: str, file: Path, as_json: bool, **options: Any) -> None:
    """Add earlier results from a table. They cost no budget."""
    counts = client.import_results(job_id, file, **options)
    for note in counts.get("notes", []):
        print_notice(note)
    print_json(counts) if as_json else click.echo(
        "Imported {imported}, and skipped {skipped}.".format(**counts)
    )


COMMANDS = [ask, tell, retract, import_results]
