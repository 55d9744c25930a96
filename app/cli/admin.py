"""Administrative commands, which open the database directly with the service's settings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kernelsos.app.cli.common import EXISTING_FILE, CommandError, print_notice, sanitize_text
from kernelsos.app.cli.local import load_settings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from kernelsos.app.storage import Database

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="The service's data directory, unless KERNELSOS_DATABASE_URL is set.  [default: kernelsos-data]",
)


@contextmanager
def _connect_database(
    data_dir: Path | None, *, exclusive: bool = False, create: bool = False, **overrides: None
) -> Iterator[Database]:
    from kernelsos.app.errors import UnavailableError
    from kernelsos.app.storage.database import SQLITE_FILE, open_database

    settings = load_settings(**({"data_dir": data_dir} if data_dir else {}), **overrides)
    if not (create or settings.database_url or (settings.data_dir / SQLITE_FILE).exists()):
        raise CommandError(f"There is no database in {settings.data_dir}. Set --data-dir.")
    try:
        with open_database(settings, exclusive=exclusive) as database:
            yield database
    except UnavailableError as error:
        raise CommandError(error) from None


@contextmanager
def _open_transaction(data_dir: Path | None, *, create: bool = False) -> Iterator[Connection]:
    with _connect_database(data_dir, create=create) as database:
        database.migrate()
        with database.transaction(write=True) as connection:
            yield connection


@click.group("keys")
def manage_keys() -> None:
    """Create, list and revoke API keys."""


@manage_keys.command()
@click.argument("user")
@data_dir_option
def create(user: str, data_dir: Path | None) -> None:
    """Print a new key for USER. All of a user's keys see the same jobs and models."""
    from kernelsos.app.security.keys import create_key

    if not (user.strip() and user.isprintable()):
        raise click.BadParameter(
            f"expected a sanitize_text name on one line, not {user!r}", param_hint="USER"
        )
    with _open_transaction(data_dir, create=True) as connection:
        key_id, key = create_key(connection, user)
    click.echo(key)
    print_notice(f"This key cannot be shown again. To revoke it: kernelsos keys revoke {key_id}")


@manage_keys.command("list")
@data_dir_option
def list_keys(data_dir: Path | None) -> None:
    """Print each key's id, date, state and user."""
    from kernelsos.app.security.keys import api_keys

    with _open_transaction(data_dir) as connection:
        for key in connection.execute(api_keys.select().order_by(api_keys.c.created_at)):
            created_at = datetime.fromtimestamp(key.created_at, UTC)
            state = "revoked" if key.revoked_at else "valid"
            click.echo(sanitize_text(f"{key.id}  {created_at:%Y-%m-%d}  {state:7}  {key.owner}"))


@manage_keys.command()
@click.argument("key_id", metavar="ID")
@data_dir_option
def revoke(key_id: str, data_dir: Path | None) -> None:
    """Revoke a key. Running replicas reject it within a second."""
    from kernelsos.app.security.keys import revoke_key

    with _open_transaction(data_dir) as connection:
        if not revoke_key(connection, key_id):
            raise CommandError(f"No valid key has the id {key_id!r}. `kernelsos keys list` shows them.")


def _format_counts(counts: Counter[str]) -> str:
    return ", ".join(
        f"{counts[name]:,} {name.removeprefix('api_')}"
        for name in ("jobs", "evaluations", "models", "api_keys")
    )


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@data_dir_option
def backup(file: Path, data_dir: Path | None) -> None:
    """Save all jobs, models and keys to one file, while the service runs."""
    from kernelsos.app.operations.backups import create_backup

    with _connect_database(data_dir) as database:
        counts = create_backup(database, file)
    print_notice(f"Saved {_format_counts(counts)}. The file holds users' headers: keep it private.")


@click.command()
@click.argument("file", type=EXISTING_FILE)
@data_dir_option
def restore(file: Path, data_dir: Path | None) -> None:
    """Fill a new data directory, or an empty PostgreSQL database, from a backup."""
    from kernelsos.app.operations import backups

    with _connect_database(data_dir, exclusive=True, create=True) as database:
        print_notice(f"Restored {_format_counts(backups.restore_backup(file, database))}.")


@click.command()
@click.option("--data-dir", type=click.Path(file_okay=False, path_type=Path), help="The source directory.")
def move(data_dir: Path | None) -> None:
    """Copy a stopped service's data directory into PostgreSQL.

    KERNELSOS_DATABASE_URL names the database, which must be empty. The directory is left as it is.
    """
    from kernelsos.app.operations.backups import copy_database

    if load_settings().database_url is None:
        raise click.UsageError("Set KERNELSOS_DATABASE_URL to the PostgreSQL database to move to.")
    with (
        _connect_database(data_dir, exclusive=True, database_url=None) as source,
        _connect_database(data_dir) as target,
    ):
        counts = copy_database(source, target)
    print_notice(f"Moved {_format_counts(counts)}. Start the service with KERNELSOS_DATABASE_URL set.")


COMMANDS = [manage_keys, backup, restore, move]
