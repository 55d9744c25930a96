"""Remove deleted user data from SQLite's files.

A deleted row can survive in three locations, and each has its own countermeasure:

- Freed pages and cells: `PRAGMA secure_delete` overwrites them.
- Earlier page versions in the write-ahead log (WAL): the WAL is truncated after the deletion.
- Unused space in B-tree pages, where rebalancing leaves copies of rows, and pages freed without
  `secure_delete`: `VACUUM` rewrites the file. It is slow, so it runs only at start-up and shutdown.

`PRAGMA user_version` records whether a `VACUUM` is due. Its default, 0, means that one is.
"""

import logging
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Delete, Engine, event

log = logging.getLogger(__name__)

USER_DATA_TABLES = ("jobs", "models", "model_parts")  # deletions cascade from these to the other tables
VACUUM_DUE, VACUUM_DONE = 0, 1
CHECKPOINT_TIMEOUT = 0.05  # seconds; writers are blocked while a checkpoint waits for readers
VACUUM_TIMEOUT = 10


class SqliteEraser:
    def __init__(self, engine: Engine) -> None:
        self._path = Path(str(engine.url.database))
        self.is_wal_dirty = False
        event.listen(engine, "after_execute", self._record_deletion)

    def _record_deletion(self, connection: Connection, statement: Any, *_: Any) -> None:
        if isinstance(statement, Delete) and statement.table.description in USER_DATA_TABLES:
            connection.exec_driver_sql(f"PRAGMA user_version = {VACUUM_DUE}")
            self.is_wal_dirty = True

    def _connect(self, timeout: float) -> closing[sqlite3.Connection]:
        connection = sqlite3.connect(self._path, timeout=timeout, autocommit=True)
        connection.execute("PRAGMA fullfsync = ON")
        return closing(connection)

    def truncate_wal(self) -> None:
        """Empty the WAL if it holds deleted data. Call this between write transactions.

        A long read, such as a backup, or a full disk prevents it. Then `is_wal_dirty` stays true.
        """
        if self.is_wal_dirty:
            with suppress(sqlite3.OperationalError), self._connect(CHECKPOINT_TIMEOUT) as connection:
                is_blocked, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
                self.is_wal_dirty = bool(is_blocked)

    def vacuum_if_due(self) -> None:
        """Rewrite the file if user data was deleted since the last rewrite, and empty the WAL."""
        try:
            with self._connect(VACUUM_TIMEOUT) as connection:
                if connection.execute("PRAGMA user_version").fetchone() == (VACUUM_DUE,):
                    log.info("Vacuuming %s", self._path)
                    connection.execute("VACUUM")
                    connection.execute(f"PRAGMA user_version = {VACUUM_DONE}")
        except sqlite3.Error as error:
            log.warning("Deleted data may remain in %s until the next restart: %s", self._path, error)
        self.is_wal_dirty = True
        self.truncate_wal()
