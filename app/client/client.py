"""The public client: the service's routes, plus the optimization of a local function."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kernelsos.app.client import schemas
from kernelsos.app.client.api import ServiceApi
from kernelsos.app.client.documents import Job, Point
from kernelsos.app.client.worker_loop import CircuitBreaker, KeepsFailing, run_worker_loop
from kernelsos.solver.outcome import Outcome, create_failure, parse_outcome

log = logging.getLogger("kernelsos.client")

type ObjectiveFunction = Callable[[Point], float | schemas.Outcome]


class Client(ServiceApi):
    def optimize(
        self,
        f: ObjectiveFunction,
        parameters: Mapping[str, tuple[float, float]] | Sequence[Mapping[str, Any]],
        *,
        budget: int,
        **spec: Any,
    ) -> Job:
        """Create a job, evaluate `f` locally on its points, and return the finished job.

        Args:
            f: Takes the point as a dict without its inactive parameters, and returns a number or a result
                such as `{"outputs": {...}}`. An exception or a malformed result is a failed evaluation.
            parameters: A mapping from names to (low, high), or a job's list of parameters.
            budget: The maximum number of evaluations.
            spec: Any other fields of a job, such as `outputs` or `target_value`. Lists may be arrays.
        """
        if isinstance(parameters, Mapping):
            parameters = [
                {"name": name, "low": low, "high": high} for name, (low, high) in parameters.items()
            ]
        return self.work(self.submit({"parameters": parameters, "budget": budget, **spec})["id"], f)

    def work(self, job_id: str, f: ObjectiveFunction) -> Job:
        """Evaluate `f` for an existing job until it ends. Several processes may do so concurrently.

        Raises:
            KeepsFailing: Too many consecutive evaluations failed.
        """

        def evaluate_point(point: schemas.Asked, _: object) -> Outcome:
            try:
                return parse_outcome(f(point["x"]))
            except Exception as error:
                log.warning("The function failed at %s", point["x"], exc_info=True)
                return create_failure(f"{type(error).__name__}: {error}")

        breaker = CircuitBreaker()
        try:
            run_worker_loop(self, job_id, evaluate_point, lambda _, outcome: breaker.record_outcome(outcome))
        except (KeyboardInterrupt, KeepsFailing) as error:
            error.add_note(f"The completed results are stored. Resume with client.work({job_id!r}, f).")
            raise
        return self.wait(job_id)
