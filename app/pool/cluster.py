"""An executor on a Dask distributed cluster.

Dask's client still reports "running" after its scheduler dies, so a health check queries the scheduler. Dask
cannot stop a running task, so a cancelled one stops itself when it next reports its progress.
"""

import asyncio
import logging
import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from distributed import Client, KilledWorker, get_worker, secede

from kernelsos.app.pool.tasks import (
    PROGRESS_INTERVAL_SECONDS,
    ClusterUnavailableError,
    ProgressHandler,
    WorkerLostError,
    progress_callback,
)
from kernelsos.app.storage import generate_id

log = logging.getLogger(__name__)


HEALTH_CHECK_INTERVAL_SECONDS = 2
HEALTH_CHECK_TIMEOUT_SECONDS = 10
PROGRESS_TOPIC = "kernelsos-progress"


def _run_on_worker[T](task: Callable[[], T], key: str, queue: str) -> T:
    worker = get_worker()

    def send_progress(progress: object) -> None:
        if worker.state.tasks[key].state == "cancelled":
            raise InterruptedError(f"Task {key} was cancelled.")
        worker.log_event(PROGRESS_TOPIC, [key, pickle.dumps(progress)])

    if queue == "training":
        secede()  # release the worker's thread, so that no SDP queues behind a training
    token = progress_callback.set(send_progress)
    try:
        return task()
    finally:
        progress_callback.reset(token)


class DaskExecutor:
    def __init__(self, address: str) -> None:
        self._address = address
        self._client: Client | None = None
        self._health_lock = asyncio.Lock()
        self._checked_at = -float("inf")
        self._is_unavailable = False
        self._reports: dict[str, list[bytes]] = {}

    async def run[T](self, task: Callable[[], T], queue: str, on_progress: ProgressHandler | None) -> T:
        client, key = await self._get_healthy_client(), f"{queue}-{generate_id()}"
        future = client.submit(_run_on_worker, task, key, queue, key=key, pure=False)
        reports = self._reports[key] = []
        result_future: asyncio.Future[T] = asyncio.ensure_future(future)
        try:
            while not result_future.done():
                await asyncio.wait([result_future], timeout=PROGRESS_INTERVAL_SECONDS)
                if reports and on_progress is not None:
                    latest, reports[:] = reports[-1], []
                    await on_progress(pickle.loads(latest))
                if not result_future.done() and await self._get_healthy_client() is not client:
                    raise ClusterUnavailableError
            if result_future.cancelled() or (result_future.exception() and future.status != "error"):
                self._checked_at = -float("inf")
                raise ClusterUnavailableError
            return result_future.result()
        except KilledWorker as error:
            raise WorkerLostError("A Dask worker died, possibly from lack of memory.") from error
        finally:
            del self._reports[key]
            result_future.cancel()
            future.release()

    def _record_progress(self, event: tuple[float, Any]) -> None:
        key, progress = event[1]
        self._reports.get(key, []).append(progress)

    async def _get_healthy_client(self) -> Client:
        """Return a client whose scheduler responds and has workers, or raise `ClusterUnavailableError`."""
        async with self._health_lock:
            if time.monotonic() - self._checked_at > HEALTH_CHECK_INTERVAL_SECONDS:
                failure = await self._check_health()
                if failure and not self._is_unavailable:
                    log.warning("The Dask cluster %s. Tasks run locally until it recovers.", failure)
                self._is_unavailable, self._checked_at = bool(failure), time.monotonic()
        if self._is_unavailable or self._client is None:
            raise ClusterUnavailableError
        return self._client

    async def _check_health(self) -> str | None:
        """Reconnect if necessary. Return a description of the failure, or None if the cluster is usable."""
        try:
            async with asyncio.timeout(HEALTH_CHECK_TIMEOUT_SECONDS):
                if self._client is None or self._client.status != "running":
                    await self.close()
                    self._client = Client(self._address, asynchronous=True, set_as_default=False, timeout=2)
                    await self._client
                    self._client.subscribe_topic(PROGRESS_TOPIC, self._record_progress)
                return None if await self._client.nthreads() else "has no workers"
        except OSError, RuntimeError:
            await self.close()
            return "does not respond"

    async def close(self) -> None:
        if (client := self._client) is not None:
            self._client = None
            with suppress(OSError):
                await client.close(timeout=1)
