"""Start a service, and check a certificate without one."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import click

from kernelsos.app.cli.common import CommandError, json_option, print_json, sanitize_text

if TYPE_CHECKING:
    from kernelsos.app.settings import Settings


def load_settings(**options: Any) -> Settings:
    from pydantic import ValidationError

    from kernelsos.app.settings import Settings

    try:
        return Settings(**options)
    except ValidationError as error:
        messages = (f"KERNELSOS_{'_'.join(map(str, e['loc'])).upper()}: {e['msg']}" for e in error.errors())
        raise CommandError("\n".join(messages), click.UsageError.exit_code) from None


@click.command()
@click.option("--host", help="Address to listen on. Beyond loopback, it needs a key.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(0, 65535), help="Port to listen on.  [default: 8000]")
@click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The directory for jobs and models.  [default: kernelsos-data]",
)
def serve(**options: Any) -> None:
    """Start the service and its dashboard.

    Other settings come from KERNELSOS_* variables, such as KERNELSOS_API_KEY.
    """
    from kernelsos.app import server

    server.serve(load_settings(**{name: value for name, value in options.items() if value is not None}))


@click.command()
@click.argument("file", type=click.File("rb"))
@json_option
def verify(file: BinaryIO, as_json: bool) -> None:
    """Check a certificate offline.

    Exits 0 if it is valid, and 1 if it is not. FILE may be - for standard input.
    """
    from kernelsos.solver.verify import verify

    try:
        verification = verify(json.load(file))
        valid, lines = verification.valid, verification.lines
    except (ValueError, RecursionError) as error:
        valid, lines = False, [f"This is not a certificate, as it is not JSON: {error}"]
    if as_json:
        print_json({"valid": valid, "lines": lines})
    else:
        click.echo(sanitize_text("\n".join(lines)))
    raise SystemExit(0 if valid else 1)
