"""Runs a program on a job's points. Each result is saved before it is sent, so an outage cannot lose it.

Each attempt runs in RUNS/JOB/EVALUATION-suffix. Its result stays in RUNS/JOB/outbox until it is acknowledged.
"""

import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

from kernelsos.app.client import Asked, Client, Job
from kernelsos.app.client.worker_loop import (
    DEFAULT_LEASE_SECONDS,
    CircuitBreaker,
    OutcomeCallback,
    deliver_outcome,
    release_point,
    run_worker_loop,
)
from kernelsos.app.worker.errors import SetupError
from kernelsos.app.worker.outbox import Outbox
from kernelsos.app.worker.processes import KILL_DELAY
from kernelsos.app.worker.program import Program, ProgramRunner
from kernelsos.solver.outcome import Outcome


def _find_variable_parameters(job: Job) -> dict[str, bool]:
    """Map each parameter name to whether the parameter takes several values."""
    return {
        spec["name"]: len(choices) > 1
        if (choices := spec.get("choices"))
        else spec.get("low") != spec.get("high")
        for spec in job["parameters"]
    }


class Worker:
    def __init__(
        self, client: Client, job: Job, program: Program, runs_directory: Path, on_delivered: OutcomeCallback
    ) -> None:
        if job["objective"]:
            raise SetupError(f"Job {job['id']} has an objective URL. A worker needs a job with no objective.")
        self.client, self.job_id, self.on_delivered = client, job["id"], on_delivered
        needs_value = not any(
            each.get("direction") or each.get("measured") is not None for each in job["outputs"]
        )
        self.runner = ProgramRunner(
            program, _find_variable_parameters(job), job["inactive_values"], needs_value
        )
        self.job_directory = runs_directory.absolute() / quote(job["id"], safe="")
        for name in program.copies:
            if self.job_directory.resolve().is_relative_to((program.base_directory / name).resolve()):
                raise SetupError(f"The runs directory {runs_directory} cannot be inside the copy {name!r}.")
        self.outbox = Outbox(self.job_directory / "outbox")
        self._breaker = CircuitBreaker(program.max_failures)
        self._errors: list[Exception] = []  # after the first, active runs finish and no more start
        self._is_stopping = False  # once set, active runs are terminated too
        self._active_ids: set[str] = set()
        self._active_changed = threading.Condition()

    def run_job(self, thread_count: int = 1, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> None:
        """Evaluate points until the job ends. KeyboardInterrupt terminates the runs and releases them."""
        for point, outcome in self.outbox.list_entries():
            self._handle_delivery(point, deliver_outcome(self.client, self.job_id, point["id"], outcome))
        threads = [
            threading.Thread(target=self._run_loop, args=(lease_seconds,), daemon=True)
            for _ in range(thread_count)
        ]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        finally:
            self._is_stopping = True
            with self._active_changed:
                self._active_changed.wait_for(lambda: not self._active_ids, 3 * KILL_DELAY)
        if self._errors:
            raise self._errors[0]

    def _run_loop(self, lease_seconds: float) -> None:
        try:
            run_worker_loop(
                self.client, self.job_id, self._evaluate_point, self._handle_delivery, lease_seconds
            )
        except Exception as error:
            self._errors.append(error)

    def _evaluate_point(self, point: Asked, cancelled: threading.Event) -> Outcome | None:
        if outcome := self.outbox.find_outcome(point):
            return outcome
        with self._active_changed:
            if point["id"] in self._active_ids:  # its lease expired in an outage, and it was reassigned here
                return None
            self._active_ids.add(point["id"])
        try:
            if not (self._is_stopping or self._errors):
                outcome = self._run_program(point, cancelled)
        finally:
            if outcome is None and not cancelled.is_set():
                release_point(self.client, self.job_id, point["id"])
            with self._active_changed:
                self._active_ids.discard(point["id"])
                self._active_changed.notify_all()
        if outcome is None and (self._is_stopping or self._errors):
            raise InterruptedError
        return outcome

    def _run_program(self, point: Asked, cancelled: threading.Event) -> Outcome | None:
        directory = Path(tempfile.mkdtemp(prefix=f"{quote(point['id'], safe='')}-", dir=self.job_directory))
        outcome = self.runner.evaluate_point(
            point, directory, lambda: cancelled.is_set() or self._is_stopping
        )
        if outcome is not None and not outcome.temporary:
            self.outbox.save_outcome(point, outcome, directory)
        return outcome

    def _handle_delivery(self, point: Asked, outcome: Outcome) -> None:
        self.outbox.remove_entry(point)
        self.on_delivered(point, outcome)
        self._breaker.record_outcome(outcome)
