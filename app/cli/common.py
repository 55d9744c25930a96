"""Shared by all commands: sectioned help, common options, and the mapping of errors to exit statuses."""

import csv
import functools
import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

EXIT_UNREACHABLE, EXIT_INTERRUPTED = 3, 130
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_PATH = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
output_option = click.option("-o", "--output", type=OUTPUT_PATH, default="-", help="A file, or - for stdout.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


class CommandError(click.ClickException):
    def __init__(self, message: object, exit_code: int = 1) -> None:
        super().__init__(sanitize_text(message))
        self.exit_code = exit_code  # type: ignore[misc]


class SectionedGroup(click.Group):
    def __init__(self, name: str, sections: Mapping[str, Sequence[click.Command]], **options: Any) -> None:
        super().__init__(name, [command for section in sections.values() for command in section], **options)
        self.sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self.sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:8}", c.get_short_help_str(80)) for c in commands])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)
        except click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError:
            raise
        except Exception as error:
            raise _translate_error(error) from None


def _translate_error(error: Exception) -> Exception:
    from kernelsos.app.client import KeepsFailing, ServiceError, Unavailable
    from kernelsos.app.errors import StartupError
    from kernelsos.app.worker import SetupError

    match error:
        case Unavailable(status=None):
            return CommandError(
                f"{error}\nStart one with `kernelsos serve`, or name one with --url.", EXIT_UNREACHABLE
            )
        case Unavailable(status=status) if status != 429:  # 429 is the user's quota, not an outage
            return CommandError(error, EXIT_UNREACHABLE)
        case ServiceError(status=401):
            return CommandError(f"{error}\nThis command reads the key from KERNELSOS_API_KEY.")
        case SetupError():
            return CommandError(error, click.UsageError.exit_code)
        case ServiceError() | KeepsFailing() | StartupError() | OSError():
            return CommandError(error)
    return error


def with_client(command: Callable[..., None]) -> Callable[..., None]:
    """Add --url and --json, and pass a client of that service as the first argument."""

    @click.option("--url", help="The service.  [default: $KERNELSOS_URL, or http://127.0.0.1:8000]")
    @json_option
    @functools.wraps(command)
    def call_with_client(url: str | None, **options: Any) -> None:
        from kernelsos.app.client import Client

        with Client(url) as client:
            command(client, **options)

    return call_with_client


def split_names(text: str) -> list[str]:
    """Split a comma-separated list of column names, in which a name may be quoted as in CSV."""
    return [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]


def table_options[F: Callable[..., None]](command: F) -> F:
    """Add the options that say how a table's file is read."""
    for option in (
        click.option(
            "--decimal", type=click.Choice([".", ","]), help="The decimal mark.  [default: inferred]"
        ),
        click.option("--sheet", metavar="NAME", help="The sheet of a workbook."),
        click.option(
            "--columns", type=split_names, metavar="A,B,...", help="The names, if there is no header."
        ),
        click.option("--encoding", metavar="NAME", help="Of a text file.  [default: UTF-8]"),
    ):
        command = option(command)
    return command


def sanitize_text(text: object) -> str:
    """Replace the control characters and surrogates in `text`, which a terminal could interpret."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "\ufffd", str(text))


def print_notice(text: object) -> None:
    """Print `text` to stderr, so that stdout holds only the command's result."""
    click.echo(sanitize_text(text), err=True)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))


def write_output(output: Path, content: bytes) -> None:
    with click.open_file(output, "wb") as file:
        file.write(content)
