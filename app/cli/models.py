"""Commands for the models on a service."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kernelsos.app.cli.common import (
    EXISTING_FILE,
    CommandError,
    output_option,
    print_json,
    print_notice,
    sanitize_text,
    table_options,
    with_client,
    write_output,
)

if TYPE_CHECKING:
    from kernelsos.app.client import Client, Model


@click.command()
@click.argument("file", type=EXISTING_FILE)
@click.option("--target", required=True, metavar="COLUMN", help="The column to predict.")
@click.option("--name", help="A label.  [default: the file's name]")
@click.option(
    "--task",
    type=click.Choice(["classification", "regression", "nonnegative"]),
    help="[default: inferred from the target]",
)
@click.option("--weight", metavar="COLUMN", help="A column of row weights.")
@click.option("--ignore", multiple=True, metavar="COLUMN", help="A column to exclude, such as an id.")
@click.option("--categorical", multiple=True, metavar="COLUMN", help="A column whose numbers are labels.")
@click.option("--detach", is_flag=True, help="Print the id immediately, while training continues.")
@table_options
@with_client
def train(client: Client, file: Path, name: str | None, detach: bool, as_json: bool, **fields: Any) -> None:
    """Train a model on a table, and print its id.

    FILE is CSV, Parquet or a workbook. Every setting is chosen from the data.
    """
    model = client.train(file, name=name or file.name, **fields)
    print_notice(f"See it at {client.url}/#/models/{model['id']}")
    if not detach:
        model = _wait_for_training(client, model)
    print_json(model) if as_json else click.echo(model["id"])
    if model["status"] in ("failed", "cancelled"):
        raise CommandError(model["message"] or "Training was cancelled.")


def _wait_for_training(client: Client, model: Model) -> Model:
    from kernelsos.app.cli.terminal import show_progress_bar
    from kernelsos.app.client.documents import TERMINAL_STATUSES

    with show_progress_bar("Training") as bar:
        while model["status"] not in TERMINAL_STATUSES:
            if progress := model["progress"]:
                percent, stage = round(100 * progress["share"]), sanitize_text(progress["stage"])
                bar.update(bar.task_ids[0], total=100, completed=percent, state=stage)
            model = client.model(model["id"], wait=0.5)
        bar.update(bar.task_ids[0], total=100, completed=100, state=model["status"])
    for note in model["notes"]:
        print_notice(note)
    if (report := model["report"]) and (error := report["held_out_error"]) is not None:
        score = (
            f"{1 - error:.1%} of labels are correct" if model["classes"] else f"the RMS error is {error:.4g}"
        )
        print_notice(f"On the held-out rows, {score}.")
    return model


@click.command()
@click.argument("model_id", metavar="MODEL")
@click.argument("file", type=EXISTING_FILE)
@output_option
@table_options
@with_client
def predict(
    client: Client, model_id: str, file: Path, output: Path, as_json: bool, **table_format: Any
) -> None:
    """Write a prediction for each row of a table, as CSV. That of an empty row is empty."""
    if as_json:
        prediction = client.predict(model_id, file, **table_format)
        write_output(output, json.dumps(prediction).encode() + b"\n")
    else:
        write_output(output, client.predict_csv(model_id, file, **table_format))
