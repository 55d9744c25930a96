"""The stored state of a job and of its evaluations, and the interface through which rules change it.

Records are immutable. A rule returns an updated `Job`, which its transaction saves once, at the end.
"""

import base64
import hmac
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, NotRequired, Protocol, TypedDict

from kernelsos.app.errors import NotFoundError
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.domain.vectors import PackedOutputs
from kernelsos.app.schemas import TERMINAL_STATUSES, Status
from kernelsos.app.security.keys import TOKEN_PREFIX

StopReason = Literal[
    "budget", "tolerance", "converged", "target", "exhausted", "deadline", "cancelled", "failed"
]
StoredStatus = Literal["pending", "succeeded", "failed", "retracted"]


class EvaluatedPoint(TypedDict):
    id: str
    x: dict[str, Any]
    value: float
    number: NotRequired[int]  # absent in rows that version 0.1.0 wrote
    outputs: NotRequired[PackedOutputs | None]


class EvaluationRecord(NamedTuple):
    """One row of the `evaluations` table."""

    id: str
    number: int  # from 1, in the order of creation
    x: dict[str, Any]
    created_at: float
    status: StoredStatus = "pending"
    imported: bool = False
    value: float | None = None  # `reported_value`, or derived from `outputs`; see `projection`
    std_error: float | None = None
    constraints: Sequence[float | None] | None = None  # None in the list is an unknown value
    error: str | None = None
    attempts: int = 0  # attempts that ended in a temporary error
    rejections: int = 0  # attempts that ended without a result, for any reason; see `retries`
    isolated_rejections: int = 0  # rejections that are attributed to the point
    rejected_at: float | None = None  # time of the first rejection, or of the latest isolated one
    deferred: bool = False  # the endpoint answered 202, and has not sent the result
    lease_seconds: float | None = None
    due_at: float | None = None  # when to reassign it or, if it is deferred, to time it out
    finished_at: float | None = None
    retracted_at: float | None = None
    retraction_reason: str | None = None
    callback_url: str | None = None  # the base of the `tell_url` of a deferred call
    reported_value: float | None = None
    outputs: PackedOutputs | None = None  # as reported
    limit_values: Sequence[float | None] | None = None  # the constraint values of the outputs' limits
    objectives: Sequence[float] | None = None  # if the job has several

    @property
    def has_measurements(self) -> bool:
        return self.reported_value is not None or self.outputs is not None


@dataclass(frozen=True, repr=False)
class Job:
    """One row of the `jobs` table. Field names are column names."""

    id: str
    owner: str
    spec: Spec
    secret: str  # the HMAC key of its tokens
    base_url: str  # the service's URL in the request that created it
    status: Status
    paused_by: Literal["user", "outage"] | None
    stop: StopReason | None  # why it has ended, or is about to
    message: str | None
    created_at: float
    ended_at: float | None
    notice_due: bool  # the `job.ended` webhook is undelivered
    size: int  # the number of evaluations, of any status
    imported: int
    pending: int
    succeeded: int
    failed: int
    retracted: int
    generation: int  # incremented to invalidate proposals and analyses in progress
    trial_failures: int | None  # failures before its first own success, and None after it
    last_error: str | None
    constraint_count: int | None  # of a result's own `constraints`, without the outputs' limits
    output_lengths: dict[str, int] | None  # of the outputs with `measured`, fixed by the first success
    coarse_savings: float  # the budget that evaluations below the target fidelity did not spend
    best: EvaluatedPoint | None  # by observed value, so it needs no analysis
    conclusion: dict[str, Any] | None  # the latest analysis
    concluded_at: int  # `finished` at the latest analysis
    refresh_at: int  # `finished` at which the next analysis is due; 0 if the latest is invalid
    search_state: str | None
    active: bool  # it needs a runner
    epoch: int
    version: int
    now: float  # the database's clock when the row was read

    @property
    def ended(self) -> bool:
        return self.status in TERMINAL_STATUSES

    @property
    def spent(self) -> int:
        """The number of evaluations that cost budget, pending ones included."""
        return self.size - self.imported

    @property
    def cost(self) -> float:
        """The budget used, in evaluations at the target fidelity."""
        return round(self.spent - self.coarse_savings, 9)

    @property
    def finished(self) -> int:
        return self.succeeded + self.failed

    @property
    def is_analysis_stale(self) -> bool:
        return self.succeeded > 0 and self.concluded_at != self.finished

    @property
    def is_analysis_due(self) -> bool:
        return self.is_analysis_stale and self.finished >= self.refresh_at

    @property
    def has_final_result(self) -> bool:
        return self.ended and not self.is_analysis_stale

    @property
    def remaining_seconds(self) -> float:
        return self.spec.deadline.timestamp() - self.now if self.spec.deadline else math.inf

    @property
    def stop_reason(self) -> StopReason | None:
        """Why no new point will be proposed."""
        if self.stop is None and self.remaining_seconds <= 0:
            return "deadline"
        return self.stop or ("budget" if self.cost >= self.spec.budget else None)

    @property
    def signing_secret(self) -> str:
        return self.spec.signing_secret or "whsec_" + base64.b64encode(self._derive_key("signing")).decode()

    def derive_token(self, evaluation_id: str | None = None) -> str:
        """Return the token for reporting `evaluation_id`, or the job's worker token if that is None."""
        return TOKEN_PREFIX + self._derive_key(f"token {evaluation_id or ''}").hex()

    def _derive_key(self, purpose: str) -> bytes:
        return hmac.digest(self.secret.encode(), purpose.encode(), "sha256")


class JobStore(Protocol):
    """The rows that belong to one locked job, within one transaction."""

    def find_evaluation(self, evaluation_id: str) -> EvaluationRecord | None: ...

    def get_evaluation(self, evaluation_id: str) -> EvaluationRecord:
        """Return the evaluation, or raise `NotFoundError`."""

    def list_evaluations(self, *statuses: StoredStatus) -> list[EvaluationRecord]:
        """Return the evaluations that have one of `statuses`, ordered by number."""

    def list_by_number(self, numbers: Collection[int]) -> list[EvaluationRecord]: ...

    def find_oldest_retry(self) -> EvaluationRecord | None:
        """Return the first rejected evaluation that is still in its backoff."""

    def has_first_attempt_success(self, rejected: EvaluationRecord) -> bool:
        """Return whether a point created since `rejected.rejected_at` succeeded with no rejection."""

    def read_source_job(self, job_id: str) -> tuple[Job, list[EvaluationRecord]] | None:
        """Return another job of the same owner with its finished evaluations, or None."""

    def add_evaluations(self, records: Sequence[EvaluationRecord]) -> None: ...

    def update_evaluation(self, record: EvaluationRecord) -> None: ...

    def extend_lease(self, evaluation_id: str, due_at: float) -> None:
        """Set `due_at` without incrementing the job's version."""

    def save_vectors(self, contents: Mapping[str, bytes]) -> None:
        """Store `contents` by digest. One that the job has already is skipped."""

    def load_vector(self, digest: str, job_id: str | None = None) -> bytes:
        """Return a vector of this job, or of a `job_id` that `read_source_job` has returned."""

    def save_analysis(
        self, finished: int, analysis: dict[str, Any], certificates: Sequence[bytes | None]
    ) -> None:
        """Replace each objective's certificate, and add the bound after `finished` results to the trace."""

    def delete_analyses(self) -> None:
        """Delete the certificate and the trace of bounds."""


class JobNotFoundError(NotFoundError):
    @classmethod
    def from_id(cls, job_id: str) -> NotFoundError:
        return cls(f"There is no job {job_id[:80]!r}.")
