"""Replicas, keys, jobs and their evaluations."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _job_id() -> sa.Column[str]:
    return sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "replicas",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
    )
    counters = ("size", "imported", "pending", "succeeded", "failed", "retracted", "generation")
    op.create_table(
        "jobs",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("idempotency_key", sa.String),
        sa.Column("request_digest", sa.String),
        sa.Column("spec", sa.Text, nullable=False),
        sa.Column("secret", sa.String, nullable=False),
        sa.Column("base_url", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("paused_by", sa.String),
        sa.Column("stop", sa.String),
        sa.Column("message", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("notice_due", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Integer, nullable=False) for name in counters),
        sa.Column("trial_failures", sa.Integer),
        sa.Column("last_error", sa.Text),
        sa.Column("constraint_count", sa.Integer),
        sa.Column("best", sa.JSON),
        sa.Column("conclusion", sa.JSON),
        sa.Column("concluded_at", sa.Integer, nullable=False),
        sa.Column("refresh_at", sa.Integer, nullable=False),
        sa.Column("search_state", sa.Text),
        sa.Column("active", sa.Boolean, nullable=False, index=True),
        sa.Column("holder", sa.String),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
    )
    op.create_index("jobs_by_owner", "jobs", ["owner", "created_at"])
    op.create_index("jobs_by_idempotency_key", "jobs", ["owner", "idempotency_key"], unique=True)
    op.create_table(
        "evaluations",
        _job_id(),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("x", sa.JSON, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
        sa.Column("value", sa.Double),
        sa.Column("std_error", sa.Double),
        sa.Column("constraints", sa.JSON),
        sa.Column("error", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("deferred", sa.Boolean, nullable=False),
        sa.Column("lease_seconds", sa.Double),
        sa.Column("due_at", sa.Double),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double),
        sa.Column("retracted_at", sa.Double),
        sa.Column("retraction_reason", sa.Text),
    )
    op.create_index("evaluations_by_id", "evaluations", ["id"], unique=True)
    op.create_index("evaluations_by_version", "evaluations", ["job_id", "version"])
    op.create_table(
        "bounds",
        _job_id(),
        sa.Column("evaluations", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Double),
        sa.Column("kind", sa.String),
        sa.Column("estimate", sa.Double),
    )
    op.create_table("certificates", _job_id(), sa.Column("document", sa.LargeBinary, nullable=False))
