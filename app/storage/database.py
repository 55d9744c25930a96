"""Transactions, run off the event loop.

Jobs with fast simulations can request more transactions than the process can run. Their transactions are
throttled by a semaphore, so that API requests do not queue behind them. Each step of a job needs a
transaction, so this also applies backpressure to the event loop.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Concatenate

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from kernelsos.app.errors import StartupError, UnavailableError
from kernelsos.app.settings import Settings
from kernelsos.app.storage.erasure import SqliteEraser

SQLITE_FILE = "kernelsos.db"
SQLITE_PRAGMAS = (
    "journal_mode=WAL",
    "synchronous=FULL",
    "fullfsync=ON",
    "foreign_keys=ON",
    "secure_delete=ON",
)
READER_THREADS = 3
WRITER_THREADS = 4  # on PostgreSQL; SQLite allows one writer
MAX_THROTTLED_TRANSACTIONS = 2  # one runs while the other waits for the disk
MIGRATION_LOCK_ID = 0x6B736F73
POSTGRESQL_OPTIONS = {  # detect a dead peer within seconds, on both sides
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "options": "-c idle_in_transaction_session_timeout=60s",
}

_is_throttled = ContextVar("is_throttled", default=False)


@contextmanager
def throttle_transactions() -> Iterator[None]:
    """Throttle the transactions of this block, and of the tasks that it starts."""
    token = _is_throttled.set(True)
    try:
        yield
    finally:
        _is_throttled.reset(token)


@contextmanager
def open_database(settings: Settings, *, exclusive: bool) -> Iterator[Database]:
    """Open the database of `settings`. If `exclusive`, lock its SQLite file against other services."""
    with ExitStack() as stack:
        try:
            settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if settings.database_url:
                url = _parse_postgresql_url(settings.database_url.get_secret_value())
            else:
                url = build_sqlite_url(settings.data_dir / SQLITE_FILE)
                if exclusive:
                    stack.enter_context(FileLock(settings.data_dir / "serve.lock", 3, thread_local=False))
            database = stack.enter_context(closing(Database(url, is_exclusive=exclusive)))
        except Timeout:
            raise StartupError(
                f"A service is already using {settings.data_dir}. Stop it, or choose another --data-dir."
            ) from None
        except OSError as error:
            raise StartupError(f"Cannot use the data directory {settings.data_dir}: {error}") from None
        yield database


def build_sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path.resolve()))


def _parse_postgresql_url(text: str) -> URL:
    try:
        url = make_url(text)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
    except exc.ArgumentError, ValueError:
        pass
    raise StartupError("KERNELSOS_DATABASE_URL must have the form postgresql://user:password@host/database.")


def _create_engine(url: URL) -> Engine:
    options: dict[str, Any] = {"pool_size": READER_THREADS + WRITER_THREADS, "hide_parameters": True}
    if url.drivername != "sqlite":
        try:
            default_options = {
                name: value for name, value in POSTGRESQL_OPTIONS.items() if name not in url.query
            }
            return create_engine(url, connect_args=default_options, **options)
        except ImportError:
            raise StartupError(
                "PostgreSQL needs a driver: install kernelsos with its `postgres` extra."
            ) from None
    path = Path(str(url.database))
    if not path.exists():
        path.touch(mode=0o600)  # it will store the secret headers of users' endpoints
    engine = create_engine(url, connect_args={"timeout": 10, "isolation_level": None}, **options)

    @event.listens_for(engine, "connect")
    def configure_connection(connection: Any, _: Any) -> None:
        for pragma in SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


class Database:
    """Runs `operation(connection, ...)` as one transaction. A write is durable when it returns."""

    def __init__(self, url: URL, *, is_exclusive: bool = False) -> None:
        """`is_exclusive` means that no service runs on the SQLite file, so it may be vacuumed."""
        self.shared = url.drivername != "sqlite"  # other replicas may be using it
        self._engine = _create_engine(url)
        self._snapshot_engine = (  # as on SQLite, a reader sees a consistent snapshot
            self._engine.execution_options(isolation_level="REPEATABLE READ") if self.shared else self._engine
        )
        self._readers = ThreadPoolExecutor(READER_THREADS, "database-read")
        self._writers = ThreadPoolExecutor(WRITER_THREADS if self.shared else 1, "database-write")
        self._throttle = asyncio.Semaphore(MAX_THROTTLED_TRANSACTIONS)
        self._eraser = None if self.shared else SqliteEraser(self._engine)
        self._is_exclusive = is_exclusive
        self._is_up_to_date = False

    async def read[**P, T](
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._submit_transaction(
            False, lambda connection: operation(connection, *args, **kwargs)
        )

    async def write[**P, T](
        self, operation: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        return await self._submit_transaction(True, lambda connection: operation(connection, *args, **kwargs))

    async def _submit_transaction[T](self, write: bool, operation: Callable[[Connection], T]) -> T:
        def run_transaction() -> T:
            with self.transaction(write=write) as connection:
                result = operation(connection)
            if write and self._eraser:
                self._eraser.truncate_wal()
            return result

        executor = self._writers if write else self._readers
        async with self._throttle if _is_throttled.get() else nullcontext():
            return await asyncio.get_running_loop().run_in_executor(executor, run_transaction)

    async def retry_erasure(self) -> None:
        """Truncate SQLite's WAL, if a reader prevented that after the last deletion."""
        if self._eraser and self._eraser.is_wal_dirty:
            await asyncio.get_running_loop().run_in_executor(self._writers, self._eraser.truncate_wal)

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[Connection]:
        """Open a blocking transaction. Raise `UnavailableError` if the database is unreachable or full."""
        try:
            with (self._engine if write else self._snapshot_engine).begin() as connection:
                if not self.shared:  # lock immediately: a later lock upgrade fails instead of waiting
                    connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
        except (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError) as error:
            cause = str(getattr(error, "orig", error)).partition("\n")[0]
            raise UnavailableError(f"The database is not available ({cause}). Try again shortly.") from error

    def migrate(self, revision: str = "head") -> None:
        """Upgrade the schema to `revision`, in one transaction."""
        config = Config()
        config.set_main_option("script_location", "kernelsos.app.storage:migrations")
        try:
            with self.transaction(write=True) as connection:
                if self.shared:
                    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK_ID})")
                config.attributes["connection"] = connection
                command.upgrade(config, revision)
        except CommandError as error:
            raise StartupError(
                f"The data was written by a later release. Upgrade kernelsos. ({error})"
            ) from None
        except UnavailableError as error:
            raise StartupError(error.detail) from None
        except exc.DatabaseError as error:
            raise StartupError(f"The database cannot be used: {error.orig}") from None
        self._is_up_to_date = revision == "head"
        self._vacuum_if_due()

    def _vacuum_if_due(self) -> None:
        """Skip a file that was not migrated: the source of `move`, or the data of a later release."""
        if self._eraser and self._is_exclusive and self._is_up_to_date:
            self._eraser.vacuum_if_due()

    def close(self) -> None:
        self._readers.shutdown()
        self._writers.shutdown()
        self._vacuum_if_due()
        self._engine.dispose()
