"""A job's evaluations in memory, so that each step reads only the rows that have changed."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kernelsos.app.jobs.domain.incumbent import (
    count_objective_columns,
    encode_constraints,
    encode_objectives,
    encode_records,
)
from kernelsos.app.jobs.domain.job import EvaluationRecord, Job
from kernelsos.app.jobs.persistence import repository
from kernelsos.app.jobs.runtime.residual_cache import ResidualCache
from kernelsos.app.jobs.runtime.tasks import Proposal
from kernelsos.app.storage import Database
from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.problem import History, Problem

VALUE, STD_ERROR, PENDING, IMPORTED, RETRACTED, X = range(
    6
)  # column indices; objectives and constraints follow x


@dataclass(frozen=True)
class JobSnapshot:
    """The solver's input. Retracted evaluations are omitted, but their budget stays spent.

    The residuals of a calibration are absent until `HistoryCache.attach_residuals` adds them.
    """

    problem: Problem
    history: History
    numbers: Ints  # the evaluation number of each row of `history`
    output_lengths: dict[str, int]

    def equals(self, other: JobSnapshot) -> bool:
        pairs = zip(vars(self.history).values(), vars(other.history).values(), strict=True)
        return self.problem == other.problem and all(np.array_equal(*pair, equal_nan=True) for pair in pairs)


@dataclass(frozen=True)
class PrefetchedProposal:
    """A search for one point, started on the history that an uncommitted result is expected to give."""

    snapshot: JobSnapshot
    search_state: str | None
    task: asyncio.Task[Proposal]


def _encode_rows(job: Job, records: Sequence[EvaluationRecord]) -> Floats:
    cells = [
        (r.value, r.std_error, r.status == "pending", r.imported, r.status == "retracted") for r in records
    ]
    scalars: Floats = np.array(cells, dtype=float).reshape(len(records), X)
    blocks = [encode(job, records) for encode in (encode_records, encode_objectives, encode_constraints)]
    return np.concatenate([scalars, *blocks], axis=1)


class HistoryCache:
    job: Job  # as of the latest `refresh`, like the other attributes

    def __init__(self, database: Database, job_id: str) -> None:
        self._database, self._job_id = database, job_id
        self._version = -1
        self._table = np.empty((0, 0))
        self._residuals: ResidualCache | None = None
        self.pending: dict[str, EvaluationRecord] = {}
        self.proposal_lock = asyncio.Lock()
        self.is_sequential = False  # this replica proposed the only pending point
        self.prefetched: PrefetchedProposal | None = None

    async def refresh(self) -> Job:
        since = self._version
        job, records, rows = await self._database.read(
            repository.read_changes, self._job_id, since, _encode_rows
        )
        if job.version < since:  # the database was restored to an earlier state
            self._version, self.pending, self._residuals = -1, {}, None
            return await self.refresh()
        if job.version >= self._version:  # otherwise a later read has completed first
            self._store_rows(job, records, rows)
        return self.job

    def add_committed(self, job: Job, records: Sequence[EvaluationRecord]) -> None:
        """Cache `records`, if their commit is the only change since the latest read."""
        if job.version == self._version + 1:
            self._store_rows(job, records, _encode_rows(job, records))

    def _store_rows(self, job: Job, records: Sequence[EvaluationRecord], rows: Floats) -> None:
        self.job, self._version = job, job.version
        old, width = self._table, rows.shape[1]
        if len(old) < job.size or old.shape[1] != width:
            self._table = np.full((max(len(old), job.size * 5 // 4 + 16), width), np.nan)
            self._table[: len(old), : old.shape[1]] = old[:, :width]
        self._table[[record.number - 1 for record in records]] = rows
        for record in records:
            if record.status == "pending":
                self.pending[record.id] = record
            else:
                self.pending.pop(record.id, None)

    def create_snapshot(self) -> JobSnapshot:
        problem, table = self.job.spec.problem, self._table[: self.job.size]
        indices = np.flatnonzero(table[:, RETRACTED] == 0)
        table, x_end = table[indices], X + len(problem.space.parameters)
        objectives_end = x_end + count_objective_columns(self.job)
        history = History(
            x=table[:, X:x_end].copy(),
            values=table[:, VALUE].copy(),
            pending=table[:, PENDING] == 1,
            imported=table[:, IMPORTED] == 1,
            std_errors=table[:, STD_ERROR].copy(),
            constraints=table[:, objectives_end:].copy(),
            objectives=table[:, x_end:objectives_end].copy(),
        )
        retracted_cost = self.job.cost - problem.budget + problem.get_remaining_budget(history)
        budget = max(problem.budget - math.ceil(round(retracted_cost, 6)), 1)
        return JobSnapshot(
            replace(problem, budget=budget), history, indices + 1, self.job.output_lengths or {}
        )

    async def attach_residuals(self, snapshot: JobSnapshot) -> JobSnapshot:
        """Return `snapshot` with its compressed residuals, if it is of a calibration."""
        if not snapshot.problem.is_calibration:
            return snapshot
        projection = snapshot.problem.outputs, snapshot.output_lengths
        if self._residuals is None or (self._residuals.outputs, self._residuals.lengths) != projection:
            self._residuals = ResidualCache(self._database, self._job_id, *projection)
        return replace(
            snapshot, history=await self._residuals.attach_residuals(snapshot.history, snapshot.numbers)
        )
