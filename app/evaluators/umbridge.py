"""The messages of UM-Bridge 1.0, and timeouts for a server that evaluates one point at a time."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any

from pydantic import StrictInt, TypeAdapter, ValidationError

from kernelsos.app.evaluators.http_client import Reply, UnreachableError
from kernelsos.app.evaluators.objective import Objective
from kernelsos.app.evaluators.replies import parse_lenient_json, quote_body
from kernelsos.solver.outcome import Outcome, OutcomeError, create_failure, parse_outcome
from kernelsos.solver.problem import Output

INPUT_SIZES = TypeAdapter(list[StrictInt])
OUTPUT_VECTORS = TypeAdapter(list[list[Any]])
MIN_DRAIN_SECONDS, DRAIN_TIMEOUT_FACTOR = 600, 20  # a timed-out call stays open for the longer of these


class ModelMismatchError(UnreachableError):
    """The model does not fit the job, so no point can succeed until one of them is changed."""


def _get_field(body: bytes, name: str) -> Any:
    document = parse_lenient_json(body)
    return document.get(name) if isinstance(document, dict) else None


def parse_input_sizes(reply: Reply, objective: Objective, parameter_count: int) -> list[int]:
    try:
        sizes = INPUT_SIZES.validate_python(_get_field(reply.body, "inputSizes"))
    except ValidationError:
        body = quote_body(reply.body, objective.redact_secrets)
        raise ModelMismatchError(f"UM-Bridge's /InputSizes answered {reply.status}: {body}") from None
    if sum(sizes) != parameter_count or min(sizes) < 0:
        raise ModelMismatchError(
            f"The model takes inputs of sizes {sizes}, but the job has {parameter_count} parameters."
        )
    return sizes


def _name_vectors(vectors: list[list[Any]], outputs: Sequence[Output]) -> dict[str, Any]:
    """Map `vectors` to `outputs` in order, or their numbers if only those are as many as the outputs."""
    if len(vectors) < len(outputs) == sum(map(len, vectors)):
        vectors = [[number] for vector in vectors for number in vector]
    pairs = zip(outputs, vectors, strict=False)
    return {output.name: vector[0] if len(vector) == 1 else vector for output, vector in pairs}


def parse_model_output(body: bytes, objective: Objective, outputs: Sequence[Output] = ()) -> Outcome:
    """Parse the body of a 2xx reply from /Evaluate."""
    try:
        vectors = OUTPUT_VECTORS.validate_python(_get_field(body, "output"))
        numbers = [number for vector in vectors for number in vector]
        if (index := max([objective.output, *objective.constraint_outputs])) >= len(numbers):
            return Outcome(
                error=f"The model gave {len(numbers)} numbers, so there is none at position {index}."
            )
        constraints = [numbers[index] for index in objective.constraint_outputs]
        has_objective = any(output.direction or output.measured is not None for output in outputs)
        value = None if has_objective else numbers[objective.output]
        return parse_outcome(
            {"value": value, "constraints": constraints, "outputs": _name_vectors(vectors, outputs)}
        )
    except ValidationError:
        problem = 'has no "output" with lists of numbers'
    except OutcomeError as error:
        problem = f'has an "output" that is not a number for {error.field}'
    return create_failure(f"The reply {problem}. It was: {quote_body(body, objective.redact_secrets)}")


class ServerQueue:
    """Tracks the server's queue, so that a request's timeout excludes the time that it waits there.

    UM-Bridge's Python server runs one evaluation at a time, and finishes one that the caller has abandoned.
    A request that times out therefore stays open, to show when the server is free again. A later request
    that completes first shows that the server runs several at once, and that the earlier ones block nothing.
    """

    def __init__(self) -> None:
        self._blocking: list[asyncio.Event] = []  # in order of arrival; each is set when it blocks no more
        self._requests: set[asyncio.Task[Reply]] = set()

    async def run_request(self, request: Coroutine[Any, Any, Reply], timeout: float) -> Reply:
        """Await `request`. Raise `TimeoutError` once it has been first in the queue for `timeout` seconds."""
        predecessors, released = self._blocking.copy(), asyncio.Event()
        self._blocking.append(released)
        self._requests.add(task := asyncio.create_task(request))

        def release_entries(_: object) -> None:
            self._requests.remove(task)
            has_output = not task.cancelled() and not task.exception() and task.result().status == 200
            for event in [released, *(predecessors if has_output else ())]:
                event.set()
            self._blocking = [event for event in self._blocking if not event.is_set()]

        async def wait_for_timeout() -> None:
            for event in predecessors:
                await event.wait()
            await asyncio.sleep(timeout)

        task.add_done_callback(release_entries)
        timer = asyncio.create_task(wait_for_timeout())
        try:
            await asyncio.wait([task, timer], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            task.cancel()
            raise
        finally:
            timer.cancel()
        if task.done():
            return task.result()
        asyncio.get_running_loop().call_later(
            max(MIN_DRAIN_SECONDS, DRAIN_TIMEOUT_FACTOR * timeout), task.cancel
        )
        raise TimeoutError
