"""Middleware that measures each route's latency."""

import time

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from kernelsos.app.metrics import REQUEST_SECONDS


class Timing:
    """Times each request under its route's name, so that no id becomes a label."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "name", None) or "other"
                REQUEST_SECONDS.labels(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, record_and_send)
