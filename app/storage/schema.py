"""Shared table definitions and SQL expressions, for SQLite and PostgreSQL."""

import secrets
from typing import Any

from sqlalchemy import Boolean, Column, Double, Integer, MetaData, String, Table
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

metadata = MetaData()

replicas = Table(
    "replicas",
    metadata,
    Column("id", String, primary_key=True),
    Column("expires_at", Double, nullable=False),
)


class _Now(FunctionElement[float]):
    type = Double()
    inherit_cache = True


@compiles(_Now, "sqlite")
def _compile_now_for_sqlite(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(_Now, "postgresql")
def _compile_now_for_postgresql(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


NOW = _Now()  # Unix time on the database's clock, which all replicas share


def generate_id() -> str:
    return secrets.token_hex(10)


def create_lease_columns() -> list[Column[Any]]:
    """Create the columns of a table whose rows a `Supervisor` leases. It also needs `id` and `status`."""
    return [
        Column("active", Boolean, nullable=False, default=True, index=True),  # the row needs a handler
        Column("holder", String),  # the id of the replica that holds the lease
        Column("epoch", Integer, nullable=False, default=0),  # incremented on each change of holder
        Column("version", Integer, nullable=False, default=0),  # increment it to wake the holder
    ]
