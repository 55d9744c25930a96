"""One evaluation by the user's endpoint, in plain JSON or by UM-Bridge 1.0."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

import httpx

from kernelsos.app.evaluators import umbridge
from kernelsos.app.evaluators.http_client import (
    MAX_OUTPUTS_REPLY_BYTES,
    MAX_REPLY_BYTES,
    HttpClient,
    Reply,
    UnreachableError,
)
from kernelsos.app.evaluators.objective import Objective
from kernelsos.app.evaluators.replies import create_timeout_failure, parse_http_error, parse_json_reply
from kernelsos.solver.outcome import Outcome
from kernelsos.solver.problem import Output

MAX_INLINE_PARSE_BYTES = 2**16  # a longer reply is parsed off the event loop


@dataclass(frozen=True)
class Call:
    job_id: str
    evaluation_id: str
    x: dict[str, Any]
    tell_url: str
    token: str


@dataclass(frozen=True)
class CallLayout:
    """What a call needs to know of its job."""

    inactive_values: dict[str, Any] = field(default_factory=dict)  # of every parameter, in order
    outputs: tuple[Output, ...] = ()

    @property
    def max_result_bytes(self) -> int:
        return MAX_OUTPUTS_REPLY_BYTES if self.outputs else MAX_REPLY_BYTES


async def _parse_reply(reply: Reply, objective: Objective, layout: CallLayout) -> Outcome:
    def parse_body() -> Outcome:
        if failure := parse_http_error(reply, objective.redact_secrets):
            return failure
        if objective.protocol == "json":
            return parse_json_reply(reply.body, objective.redact_secrets)
        return umbridge.parse_model_output(reply.body, objective, layout.outputs)

    return parse_body() if len(reply.body) <= MAX_INLINE_PARSE_BYTES else await asyncio.to_thread(parse_body)


class Endpoint:
    def __init__(self, client: HttpClient, objective: Objective, signing_secret: str) -> None:
        self._client, self.objective, self._signing_secret = client, objective, signing_secret
        self._url = httpx.URL(objective.url)
        self._input_sizes: list[int] | None = None
        self._input_sizes_lock = asyncio.Lock()
        self._server_queue = umbridge.ServerQueue()

    async def evaluate(
        self, call: Call, layout: CallLayout, on_sent: Callable[[], object] = lambda: None
    ) -> Outcome | None:
        """Return the outcome of `call`, with secrets redacted, or None if the endpoint answered 202.

        Raises:
            UnreachableError: The call gave no result, and a retry may.
        """
        is_sent = False

        def mark_sent() -> None:
            nonlocal is_sent
            is_sent = True
            on_sent()

        try:
            if self.objective.protocol == "json":
                return await self._evaluate_json(call, layout, mark_sent)
            return await self._evaluate_umbridge(call, layout, mark_sent)
        except TimeoutError:
            if not is_sent or self.objective.timeout is None:
                raise UnreachableError("The endpoint could not be reached within the timeout.") from None
            return create_timeout_failure(self.objective.timeout)

    async def _evaluate_json(
        self, call: Call, layout: CallLayout, on_sent: Callable[[], object]
    ) -> Outcome | None:
        async with asyncio.timeout(self.objective.timeout):
            reply = await self._post_message(call, None, asdict(call), on_sent, layout.max_result_bytes)
        return None if reply.status == 202 else await _parse_reply(reply, self.objective, layout)

    async def _evaluate_umbridge(
        self, call: Call, layout: CallLayout, on_sent: Callable[[], object]
    ) -> Outcome:
        objective, x = self.objective, layout.inactive_values | call.x
        model = {"name": objective.model, "config": objective.config}
        async with asyncio.timeout(objective.timeout), self._input_sizes_lock:
            if self._input_sizes is None:  # requested once, as a cluster may start a batch job to answer
                reply = await self._post_message(call, "InputSizes", model, on_sent)
                self._input_sizes = umbridge.parse_input_sizes(reply, objective, len(x))
        values = map(float, x.values())
        vectors = [list(islice(values, size)) for size in self._input_sizes]
        request = self._post_message(
            call, "Evaluate", model | {"input": vectors}, on_sent, layout.max_result_bytes
        )
        reply = await (
            self._server_queue.run_request(request, objective.timeout) if objective.timeout else request
        )
        return await _parse_reply(reply, objective, layout)

    async def _post_message(
        self,
        call: Call,
        route: str | None,
        message: dict[str, Any],
        on_sent: Callable[[], object],
        max_bytes: int = MAX_REPLY_BYTES,
    ) -> Reply:
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{route}") if route else self._url
        signature = self._signing_secret, call.evaluation_id
        return await self._client.post(
            url,
            message,
            headers=self.objective.headers,
            signature=signature,
            on_sent=on_sent,
            max_reply_bytes=max_bytes,
        )
