"""Copy all data between databases. A backup is always a SQLite file."""

from collections import Counter
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from alembic.runtime.migration import MigrationContext
from sqlalchemy import JSON, Connection, LargeBinary, MetaData, Table, exc, insert, literal, select

from kernelsos.app.errors import StartupError, UnavailableError
from kernelsos.app.storage.database import Database, build_sqlite_url

EXCLUDED_TABLES = ("alembic_version", "replicas")


def create_backup(source: Database, path: Path) -> Counter[str]:
    """Write a snapshot of `source` to `path` atomically. The service may be running."""
    if path.exists():
        raise StartupError(f"{path} exists already. Choose another name.")
    with TemporaryDirectory(dir=path.parent) as directory:
        with closing(Database(build_sqlite_url(temporary_path := Path(directory, path.name)))) as target:
            counts = copy_database(source, target)
        temporary_path.rename(path)
    return counts


def restore_backup(path: Path, target: Database) -> Counter[str]:
    with closing(Database(build_sqlite_url(path))) as source:
        return copy_database(source, target)


def copy_database(source: Database, target: Database) -> Counter[str]:
    """Copy a snapshot of `source` into the empty `target` in one transaction. Return each table's row count.

    The tables are reflected from the database, so an earlier schema revision is copied intact.
    """
    counts: Counter[str] = Counter()
    try:
        with source.transaction(write=False) as reader:
            revision = MigrationContext.configure(reader).get_current_revision()
            if revision is None:
                raise StartupError("The source is not a kernelsos database: it has no schema revision.")
            target.migrate(revision)
            with target.transaction(write=True) as writer:
                tables = _reflect_tables(writer)
                if any(writer.scalar(select(literal(1)).select_from(t).limit(1)) for t in tables.values()):
                    raise StartupError(
                        "The target database is not empty, so nothing was copied. Use a new one."
                    )
                for name, table in _reflect_tables(reader).items():
                    batch_size = (
                        4 if any(isinstance(column.type, LargeBinary) for column in table.c) else 2000
                    )
                    rows = reader.execute(select(table).execution_options(yield_per=batch_size))
                    for batch in rows.mappings().partitions():
                        writer.execute(insert(tables[name]), [dict(row) for row in batch])
                        counts[name] += len(batch)
    except (UnavailableError, exc.DatabaseError) as error:
        raise StartupError(f"Nothing was copied: {getattr(error, 'orig', error)}") from None
    return counts


def _reflect_tables(connection: Connection) -> dict[str, Table]:
    """Return the tables by name, in foreign-key dependency order."""
    reflected = MetaData()
    reflected.reflect(connection, only=lambda name, _: name not in EXCLUDED_TABLES)
    for table in reflected.tables.values():
        for column in table.c:
            if isinstance(column.type, JSON):
                column.type = JSON(none_as_null=True)
    return {table.name: table for table in reflected.sorted_tables}
