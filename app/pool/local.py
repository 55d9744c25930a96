"""An executor on local processes. Each has its own loky executor, so that it can be killed separately."""

import asyncio
import os
import signal
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from loky import BrokenProcessPool, ProcessPoolExecutor

from kernelsos.app.pool.tasks import (
    PROGRESS_INTERVAL_SECONDS,
    ProgressHandler,
    WorkerLostError,
    progress_callback,
)

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
IDLE_TIMEOUT_SECONDS = 60  # an idle table or training worker then exits, to release its memory
NICENESS = {"search": 1, "tables": 1, "analysis": 2, "training": 3}  # the API process has priority


def _initialize_worker(pipe: Connection, niceness: int) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()  # nothing is sent: this raises when the service exits
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the service handles Ctrl-C
    if hasattr(os, "nice"):
        os.nice(niceness)
    threading.Thread(target=exit_with_parent, daemon=True).start()
    progress_callback.set(pipe.send)


class _Worker:
    def __init__(self, queue: str) -> None:
        self._parent_pipe, self._child_pipe = Pipe()
        self._executor = ProcessPoolExecutor(
            max_workers=1,
            timeout=IDLE_TIMEOUT_SECONDS if queue in ("tables", "training") else None,
            initializer=_initialize_worker,
            initargs=(self._child_pipe, NICENESS[queue]),
            env=SINGLE_THREAD_ENVIRONMENT,
        )

    async def run[T](self, task: Callable[[], T], on_progress: ProgressHandler | None) -> asyncio.Future[T]:
        """Run `task`, pass its progress to `on_progress`, and return its completed future."""
        future: asyncio.Future[T] = asyncio.wrap_future(self._executor.submit(task))
        # Retrieve the exception even if the caller was cancelled, so that asyncio does not log it.
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        while not future.done():
            await asyncio.wait([future], timeout=PROGRESS_INTERVAL_SECONDS)
            reports = []
            while self._parent_pipe.poll():
                reports.append(self._parent_pipe.recv())
            if reports and on_progress is not None:
                await on_progress(reports[-1])
        return future

    def kill(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)
        self._parent_pipe.close()
        self._child_pipe.close()


class LocalExecutor:
    def __init__(self) -> None:
        self._idle: dict[str, list[_Worker]] = {queue: [] for queue in NICENESS}

    async def run[T](self, task: Callable[[], T], queue: str, on_progress: ProgressHandler | None) -> T:
        idle = self._idle[queue]
        worker = idle.pop() if idle else _Worker(queue)
        try:
            future = await worker.run(task, on_progress)
            if isinstance(failure := future.exception(), BrokenProcessPool):
                raise failure
        except BaseException as error:
            asyncio.get_running_loop().run_in_executor(None, worker.kill)
            if isinstance(error, BrokenProcessPool):
                raise WorkerLostError("A worker process died, possibly from lack of memory.") from error
            raise
        idle.append(worker)
        return future.result()

    async def close(self) -> None:
        for workers in self._idle.values():
            while workers:
                await asyncio.to_thread(workers.pop().kill)
