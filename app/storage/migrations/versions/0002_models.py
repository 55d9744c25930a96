"""Models, and the parts of their tables and files."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "models",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("name", sa.String),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("options", sa.JSON),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.Column("progress", sa.JSON),
        sa.Column("message", sa.JSON),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("active", sa.Boolean, nullable=False, index=True),
        sa.Column("holder", sa.String),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
    )
    op.create_index("models_by_owner", "models", ["owner", "created_at"])
    op.create_table(
        "model_parts",
        sa.Column("model_id", sa.String, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("role", sa.String, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
