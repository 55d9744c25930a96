"""Fair scheduling of tasks on the workers.

Each kind of task has a FIFO queue with its own concurrency limit, so a long training never blocks a search.
A job has at most one task in a queue, so jobs are served round-robin.
"""

import asyncio
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from kernelsos.app import metrics
from kernelsos.app.errors import StartupError
from kernelsos.app.pool.local import LocalExecutor
from kernelsos.app.pool.tasks import ClusterUnavailableError, Executor, ProgressHandler, WorkerLostError
from kernelsos.app.settings import Settings

log = logging.getLogger(__name__)

QueueName = Literal["search", "analysis", "tables", "training"]

MAX_ATTEMPTS = 3
MAX_CLUSTER_ANALYSES = 256  # beyond the cluster's threads, they queue at its scheduler


class _QueuedExecutor:
    def __init__(self, executor: Executor, limits: Mapping[QueueName, int]) -> None:
        self.executor = executor
        self.semaphores = {queue: asyncio.Semaphore(count) for queue, count in limits.items()}

    async def run[T](self, task: Callable[[], T], queue: QueueName, on_progress: ProgressHandler | None) -> T:
        async with self.semaphores[queue]:
            for _ in range(MAX_ATTEMPTS - 1):
                try:
                    return await self.executor.run(task, queue, on_progress)
                except WorkerLostError as error:
                    metrics.WORKERS_LOST.inc()
                    log.warning("%s Retrying the task.", error)
            return await self.executor.run(task, queue, on_progress)


class Pool:
    """With a Dask cluster, SDPs and trainings run on it. A search step is shorter than the round trip."""

    def __init__(self, settings: Settings) -> None:
        half_worker_count = max(1, settings.workers // 2)
        limits: dict[QueueName, int] = {
            "search": settings.workers,
            "analysis": max(2, half_worker_count),
            "tables": 2,
        }
        self._local = _QueuedExecutor(LocalExecutor(), limits | {"training": half_worker_count})
        self._cluster = None
        if settings.dask_address:
            try:
                from kernelsos.app.pool.cluster import DaskExecutor
            except ImportError:
                raise StartupError(
                    "Dask is not installed: install kernelsos with its `dask` extra."
                ) from None
            executor = DaskExecutor(settings.dask_address)
            self._cluster = _QueuedExecutor(
                executor, {"analysis": MAX_CLUSTER_ANALYSES, "training": half_worker_count}
            )

    async def run[T](
        self,
        function: Callable[..., T],
        *args: Any,
        queue: QueueName,
        on_progress: ProgressHandler | None = None,
        local: bool = False,
    ) -> T:
        """Return `function(*args)`, run in a worker. It must be idempotent: it is retried if the worker dies.

        The task runs on this machine if `local` is true or the cluster is unavailable.
        """
        task = partial(function, *args)
        with metrics.POOL_TASKS.labels(queue).track_inprogress():
            if self._cluster and queue in self._cluster.semaphores and not local:
                with suppress(ClusterUnavailableError):
                    return await self._cluster.run(task, queue, on_progress)
            return await self._local.run(task, queue, on_progress)

    async def close(self) -> None:
        for queued in filter(None, (self._local, self._cluster)):
            await queued.executor.close()
