"""The tables of jobs. `domain.job` documents their columns.

Every change to a job or its evaluations locks the job's row and increments its `version`. A changed
evaluation is stamped with that version, so a reader can fetch only the changes.
"""

from sqlalchemy import JSON, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, String, Table, Text

from kernelsos.app.storage import create_lease_columns, metadata

COUNTERS = ("size", "imported", "pending", "succeeded", "failed", "retracted", "generation")


def _create_job_id_column() -> Column[str]:
    return Column("job_id", String, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


jobs = Table(
    "jobs",
    metadata,
    Column("id", String, primary_key=True),
    Column("owner", String, nullable=False),
    Column("idempotency_key", String),
    Column("request_digest", String),
    Column("spec", Text, nullable=False),
    Column("secret", String, nullable=False),
    Column("base_url", String, nullable=False),
    Column("status", String, nullable=False),
    Column("paused_by", String),
    Column("stop", String),
    Column("message", Text),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("notice_due", Boolean, nullable=False, default=False),
    *(Column(name, Integer, nullable=False, default=0) for name in (*COUNTERS, "concluded_at", "refresh_at")),
    Column("trial_failures", Integer, default=0),
    Column("last_error", Text),
    Column("constraint_count", Integer),
    Column("output_lengths", JSON(none_as_null=True)),
    Column("coarse_savings", Double, nullable=False, server_default="0"),
    Column("best", JSON(none_as_null=True)),
    Column("conclusion", JSON(none_as_null=True)),
    Column("search_state", Text),
    *create_lease_columns(),
)
evaluations = Table(
    "evaluations",
    metadata,
    _create_job_id_column(),
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("id", String, nullable=False),
    Column("version", Integer, nullable=False),
    Column("x", JSON, nullable=False),
    Column("status", String, nullable=False),
    Column("imported", Boolean, nullable=False, default=False),
    Column("value", Double),
    Column("std_error", Double),
    Column("constraints", JSON(none_as_null=True)),
    Column("error", Text),
    Column("attempts", Integer, nullable=False, default=0),
    Column("rejections", Integer, nullable=False, server_default="0"),
    Column("isolated_rejections", Integer, nullable=False, server_default="0"),
    Column("rejected_at", Double),
    Column("deferred", Boolean, nullable=False, default=False),
    Column("lease_seconds", Double),
    Column("due_at", Double),
    Column("created_at", Double, nullable=False),
    Column("finished_at", Double),
    Column("retracted_at", Double),
    Column("retraction_reason", Text),
    Column("callback_url", String),
    Column("reported_value", Double),
    *(Column(name, JSON(none_as_null=True)) for name in ("outputs", "limit_values", "objectives")),
)
vectors = Table(  # the long lists of outputs and of `measured`; see `domain.vectors`
    "vectors",
    metadata,
    _create_job_id_column(),
    Column("digest", String, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)
bounds = Table(  # each bound that the job has had
    "bounds",
    metadata,
    _create_job_id_column(),
    Column("evaluations", Integer, primary_key=True, autoincrement=False),
    Column("value", Double),
    Column("kind", String),
    Column("estimate", Double),
)
certificates = Table(
    "certificates", metadata, _create_job_id_column(), Column("document", LargeBinary, nullable=False)
)
objective_certificates = Table(  # of each objective after the first
    "objective_certificates",
    metadata,
    _create_job_id_column(),
    Column("objective_index", Integer, primary_key=True, autoincrement=False),
    Column("document", LargeBinary, nullable=False),
)
