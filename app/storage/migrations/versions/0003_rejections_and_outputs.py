"""Rejection counters, named outputs, fidelity costs, and a certificate for each objective."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_rejections()
    _add_outputs()


def _add_rejections() -> None:
    for name in ("rejections", "isolated_rejections"):
        op.add_column("evaluations", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
    op.add_column("evaluations", sa.Column("rejected_at", sa.Double))
    is_rejected = sa.text("rejected_at IS NOT NULL")
    op.create_index(
        "rejected_evaluations",
        "evaluations",
        ["job_id", "number"],
        sqlite_where=is_rejected,
        postgresql_where=is_rejected,
    )
    op.add_column("evaluations", sa.Column("callback_url", sa.String))


def _create_job_id_column() -> sa.Column[str]:
    return sa.Column("job_id", sa.String, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def _add_outputs() -> None:
    op.add_column("jobs", sa.Column("output_lengths", sa.JSON))
    op.add_column("jobs", sa.Column("coarse_savings", sa.Double, nullable=False, server_default="0"))
    op.add_column("evaluations", sa.Column("reported_value", sa.Double))
    op.execute("UPDATE evaluations SET reported_value = value")
    for name in ("outputs", "limit_values", "objectives"):
        op.add_column("evaluations", sa.Column(name, sa.JSON))
    op.create_table(
        "vectors",
        _create_job_id_column(),
        sa.Column("digest", sa.String, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "objective_certificates",
        _create_job_id_column(),
        sa.Column("objective_index", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
