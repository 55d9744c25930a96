"""In-process change notifications for tasks that wait on a row."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress

POLL_SECONDS = 0.5  # the polling interval for other replicas' writes


async def wait_for_event(event: asyncio.Event, timeout: float | None) -> None:
    """Wait until `event` is set, for at most `timeout` seconds."""
    with suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            await event.wait()


class Signals:
    def __init__(self, *, shared: bool) -> None:
        self._poll_interval = POLL_SECONDS if shared else float("inf")
        self._waiters: dict[str, set[asyncio.Event]] = {}
        self.closing = False

    def notify(self, key: str) -> None:
        for event in self._waiters.get(key, ()):
            event.set()

    @contextmanager
    def watch(self, key: str) -> Iterator[asyncio.Event]:
        """Yield an event that `notify(key)` sets. Clear it before reading the row, to miss no change."""
        event = asyncio.Event()
        waiters = self._waiters.setdefault(key, set())
        waiters.add(event)
        try:
            yield event
        finally:
            waiters.remove(event)
            if not waiters:
                del self._waiters[key]

    async def wait_until[T](
        self,
        key: str,
        read: Callable[[], Awaitable[T]],
        predicate: Callable[[T], bool],
        timeout: float,
    ) -> T:
        """Return the result of `read` once it satisfies `predicate`, or after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        with self.watch(key) as changed:
            while True:
                changed.clear()
                value = await read()
                remaining = deadline - time.monotonic()
                if predicate(value) or remaining <= 0 or self.closing:
                    return value
                await wait_for_event(changed, min(remaining, self._poll_interval))

    def close(self) -> None:
        """Make every waiter return its current value."""
        self.closing = True
        for key in self._waiters:
            self.notify(key)
