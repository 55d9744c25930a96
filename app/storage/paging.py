"""Keyset pagination, which is stable under insertions and deletions."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Row, Select, Table, tuple_

from kernelsos.app.errors import InvalidRequestError


def fetch_page(
    connection: Connection, table: Table, query: Select[*tuple[Any, ...]], cursor: str | None, limit: int
) -> tuple[Sequence[Row[*tuple[Any, ...]]], str | None]:
    """Return up to `limit` rows after `cursor`, newest first, and the next page's cursor or None."""
    order = table.c.created_at, table.c.id
    if cursor:
        created_at, _, row_id = cursor.partition("_")
        try:
            query = query.where(tuple_(*order) < (float(created_at), row_id))
        except ValueError:
            raise InvalidRequestError(
                f"Invalid cursor {cursor!r:.80}. Pass the `next` value of the previous page.", "cursor"
            ) from None
    rows = connection.execute(query.order_by(*(column.desc() for column in order)).limit(limit + 1)).all()
    page = rows[:limit]
    return page, f"{page[-1].created_at!r}_{page[-1].id}" if len(rows) > limit else None
