"""The compressed residuals of a calibration, computed once for each evaluation and off the event loop."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from kernelsos.app.jobs.domain.job import EvaluationRecord
from kernelsos.app.jobs.domain.projection import load_outcome
from kernelsos.app.jobs.persistence import repository
from kernelsos.app.storage import Database
from kernelsos.solver.arrays import Floats, Ints
from kernelsos.solver.problem import History, Output
from kernelsos.solver.problem.recording import OutcomeRecorder

MAX_BATCH_NUMBERS = 2**20  # residuals read in one transaction
MAX_BATCH_ROWS = 500


class ResidualCache:
    """Valid while `outputs` and `lengths` are unchanged, since a result's outputs never change."""

    def __init__(
        self, database: Database, job_id: str, outputs: Sequence[Output], lengths: Mapping[str, int]
    ) -> None:
        self._database, self._job_id, self.outputs, self.lengths = database, job_id, outputs, lengths
        self._recorder = OutcomeRecorder([output for output in outputs if output.measured is not None])
        self._rows: dict[int, Floats] = {}  # by evaluation number
        self._load_lock = asyncio.Lock()
        self._recorder_lock = threading.Lock()  # a thread outlives the cancellation of its task

    async def attach_residuals(self, history: History, numbers: Ints) -> History:
        """Return `history` with the residuals of its successes, whose evaluation numbers are in `numbers`."""
        residual_count = sum(self.lengths.values())
        batch_size = min(max(MAX_BATCH_NUMBERS // max(residual_count, 1), 1), MAX_BATCH_ROWS)
        successes = {row: int(numbers[row]) for row in np.flatnonzero(history.succeeded).tolist()}
        names = [output.name for output in self._recorder.outputs]
        async with self._load_lock:
            missing = [number for number in successes.values() if number not in self._rows]
            for start in range(0, len(missing), batch_size):
                batch = missing[start : start + batch_size]
                records, vectors = await self._database.read(
                    repository.read_outputs, self._job_id, batch, names
                )
                await asyncio.to_thread(self._compress_records, records, vectors)
        width = max((len(self._rows[number]) for number in successes.values()), default=0)
        residuals = np.zeros((len(history), width))
        for row, number in successes.items():
            residuals[row, : len(self._rows[number])] = self._rows[number]
        return replace(history, residuals=residuals, residual_count=residual_count)

    def _compress_records(self, records: Sequence[EvaluationRecord], vectors: Mapping[str, bytes]) -> None:
        with self._recorder_lock:
            for record in records:
                outcome = load_outcome(self._recorder.outputs, record, vectors.__getitem__)
                self._rows[record.number] = self._recorder.project_outcome(outcome).residuals
