"""The interface between tasks and executors."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Protocol

from kernelsos.app.errors import UnavailableError

type ProgressHandler = Callable[[Any], Awaitable[object]]

PROGRESS_INTERVAL_SECONDS = 0.2
progress_callback: ContextVar[Callable[[Any], object] | None] = ContextVar("progress_callback", default=None)


class WorkerLostError(UnavailableError):
    """The process that ran a task died."""


class ClusterUnavailableError(Exception):
    """The cluster cannot accept a task, or disconnected while running one."""


def report_progress(progress: object) -> None:
    """Send `progress` to the running task's `on_progress` handler. Outside the pool, do nothing."""
    if (send := progress_callback.get()) is not None:
        send(progress)


class Executor(Protocol):
    async def run[T](self, task: Callable[[], T], queue: str, on_progress: ProgressHandler | None) -> T:
        """Run the task once, or raise `WorkerLostError`. Cancelling this stops the task."""

    async def close(self) -> None: ...
