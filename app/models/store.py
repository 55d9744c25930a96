"""Persistence of models. Their tables and files are in the database too, so any replica can take over.

A row is `active` while it needs training or has parts to delete. Two statuses are internal: "receiving" while
its upload is being stored, and "deleted" until its parts are removed.
"""

from typing import Any, Literal

import sqlalchemy as sa
from sqlalchemy import Column, Connection

from kernelsos.app.errors import ConflictError, NotFoundError, TooManyRequestsError
from kernelsos.app.models.schemas import Model, ModelPage, Summary
from kernelsos.app.storage import NOW, create_lease_columns, generate_id, metadata
from kernelsos.app.storage.leases import Lease
from kernelsos.app.storage.paging import fetch_page

Role = Literal["table", "model"]

UNFINISHED = ("queued", "running")
ABANDONED_SECONDS = 6 * 3600  # an upload still "receiving" after this time was interrupted by a crash

models = sa.Table(
    "models",
    metadata,
    Column("id", sa.String, primary_key=True),
    Column("owner", sa.String, nullable=False),
    Column("name", sa.String),
    Column("status", sa.String, nullable=False),
    Column("options", sa.JSON),  # the form fields of an upload; null for a JSON body
    Column("summary", sa.JSON, nullable=False),
    Column("progress", sa.JSON),
    Column("message", sa.JSON),  # JSON, because PostgreSQL text cannot hold NUL
    Column("created_at", sa.Double, nullable=False),
    Column("ended_at", sa.Double),
    *create_lease_columns(),
    sa.Index("models_by_owner", "owner", "created_at"),
)
parts = sa.Table(
    "model_parts",
    metadata,
    Column("model_id", sa.String, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    Column("role", sa.String, primary_key=True),
    Column("number", sa.Integer, primary_key=True, autoincrement=False),
    Column("content", sa.LargeBinary, nullable=False),
)

_IS_VISIBLE = models.c.status.not_in(("receiving", "deleted"))
_NEW_LEASE = {
    "active": True,
    "holder": None,
    "epoch": models.c.epoch + 1,
}  # fences off the current lease holder


def create_model(
    connection: Connection, owner: str, name: str | None, summary: Summary, options: Any, limit: int
) -> str:
    """Insert a model with status "receiving", and return its id. `limit` caps the owner's trainings."""
    row = models.c
    abandoned = (row.status == "receiving") & (row.created_at < NOW - ABANDONED_SECONDS)
    connection.execute(sa.update(models).where(abandoned).values(status="deleted", **_NEW_LEASE))
    unfinished = sa.select(sa.func.count()).where(row.owner == owner, row.status.in_(UNFINISHED))
    if connection.execute(unfinished).scalar_one() >= limit:
        raise TooManyRequestsError(
            f"You have {limit} models in training (KERNELSOS_MAX_JOBS_PER_KEY). Wait until one finishes."
        )
    fields = {
        "id": generate_id(),
        "owner": owner,
        "name": name,
        "summary": summary.model_dump(),
        "options": options,
    }
    connection.execute(sa.insert(models).values(**fields, status="receiving", active=False, created_at=NOW))
    return str(fields["id"])


def complete_upload(connection: Connection, model_id: str, role: Role) -> Model:
    """Make the model visible, after all its parts have been stored."""
    fields = (
        {"status": "queued", "active": True} if role == "table" else {"status": "succeeded", "ended_at": NOW}
    )
    statement = sa.update(models).where(models.c.id == model_id).values(fields)
    return _build_model(connection.execute(statement.returning(models)).one())


def get_model(connection: Connection, owner: str, model_id: str) -> Model:
    query = sa.select(models).where(models.c.id == model_id, models.c.owner == owner, _IS_VISIBLE)
    if (row := connection.execute(query).first()) is None:
        raise NotFoundError("There is no such model.")
    return _build_model(row)


def get_trained_model(connection: Connection, owner: str, model_id: str) -> Model:
    model = get_model(connection, owner, model_id)
    if model.status in UNFINISHED:
        raise ConflictError(
            f"The model is still {model.status}. Wait for it with GET /v1/models/{model_id}?wait=30."
        )
    if model.status != "succeeded":
        raise ConflictError(
            f"The model's training ended as {model.status}. {model.message or 'Train it again.'}"
        )
    return model


def list_models(connection: Connection, owner: str, limit: int, cursor: str | None) -> ModelPage:
    query = sa.select(models).where(models.c.owner == owner, _IS_VISIBLE)
    rows, next_cursor = fetch_page(connection, models, query, cursor, limit)
    return ModelPage(items=[_build_model(row) for row in rows], next=next_cursor)


def cancel_training(connection: Connection, owner: str, model_id: str) -> Model:
    row = models.c
    statement = sa.update(models).where(row.id == model_id, row.owner == owner, row.status.in_(UNFINISHED))
    connection.execute(statement.values(status="cancelled", ended_at=NOW, **_NEW_LEASE))
    model = get_model(connection, owner, model_id)
    if model.status != "cancelled":
        raise ConflictError(f"The model's training has already {model.status}.")
    return model


def mark_deleted(connection: Connection, model_id: str) -> None:
    connection.execute(
        sa.update(models).where(models.c.id == model_id).values(status="deleted", **_NEW_LEASE)
    )


def start_training(connection: Connection, lease: Lease) -> sa.Row[Any] | None:
    """Set the status to "running" and return the row's `options`, or None if training has ended."""
    statement = sa.update(models).where(lease.fence, models.c.status.in_(UNFINISHED))
    return connection.execute(statement.values(status="running").returning(models.c.options)).first()


def update_model(connection: Connection, lease: Lease, /, **fields: Any) -> bool:
    return bool(connection.execute(sa.update(models).where(lease.fence).values(fields)).rowcount)


def save_trained_model(connection: Connection, lease: Lease, summary: Summary, chunks: list[bytes]) -> None:
    if update_model(connection, lease, status="succeeded", summary=summary.model_dump(), ended_at=NOW):
        for number, content in enumerate(chunks):
            add_part(connection, lease.id, "model", number, content)


def delete_next_part(connection: Connection, lease: Lease) -> bool:
    """Delete one obsolete part, keeping the transaction short. Return False when none remains."""
    status = connection.execute(sa.select(models.c.status).where(lease.fence).with_for_update()).scalar()
    if status is None:
        return False
    is_own_part = parts.c.model_id == lease.id
    is_obsolete = is_own_part if status == "deleted" else is_own_part & (parts.c.role == "table")
    if part := connection.execute(
        sa.select(parts.c.role, parts.c.number).where(is_obsolete).limit(1)
    ).first():
        connection.execute(
            sa.delete(parts).where(is_own_part, parts.c.role == part.role, parts.c.number == part.number)
        )
    elif status == "deleted":
        connection.execute(sa.delete(models).where(lease.fence))
    else:
        update_model(connection, lease, active=False)
    return part is not None


def add_part(connection: Connection, model_id: str, role: Role, number: int, content: bytes) -> None:
    connection.execute(
        sa.insert(parts), {"model_id": model_id, "role": role, "number": number, "content": content}
    )


def get_part(connection: Connection, model_id: str, role: Role, number: int) -> bytes | None:
    query = sa.select(parts.c.content).filter_by(model_id=model_id, role=role, number=number)
    return connection.execute(query).scalar()


def get_file(connection: Connection, owner: str, model_id: str) -> bytes:
    query = sa.select(parts.c.content).filter_by(model_id=model_id, role="model").order_by(parts.c.number)
    content = b"".join(connection.execute(query).scalars())
    get_trained_model(
        connection, owner, model_id
    )  # checked last, since a concurrent deletion may remove parts
    return content


def _build_model(row: sa.Row[Any]) -> Model:
    fields = {
        name: getattr(row, name) for name in ("id", "name", "status", "message", "created_at", "ended_at")
    }
    return Model(**fields, **row.summary, progress=row.progress if row.status == "running" else None)
