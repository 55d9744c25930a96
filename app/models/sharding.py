"""Training rows sharded over the workers of a Dask cluster. Each shard is an actor that keeps its scores.

Shards are aligned to kernel blocks, and their random numbers depend on global row indices, so the model
equals that of a single machine up to rounding.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Concatenate

from kernelsos.app.pool import WorkerLostError
from kernelsos.solver.learning.rows import LocalShards, Shards, TrainingRows

CONNECT_TIMEOUT_SECONDS = 5
POLL_SECONDS = 2


class _ShardActor:
    def __init__(self, rows: TrainingRows) -> None:
        self.rows = rows

    def call_method(self, method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return method(self.rows, *args, **kwargs)


class _ClusterShards:
    def __init__(self, client: Any, workers: list[str], rows: TrainingRows) -> None:
        shards = dict(zip(workers, rows.split_into_shards(len(workers)), strict=False))
        self._client, self._workers, futures = client, set(shards), []
        with _translate_dask_errors():
            for worker, shard in shards.items():
                scattered = client.scatter(shard, workers=[worker], hash=False)
                futures.append(
                    client.submit(_ShardActor, scattered, actor=True, pure=False, workers=[worker])
                )
            self._actors = [self._wait_for_result(future) for future in futures]

    def map_shards[**P, T](
        self, method: Callable[Concatenate[TrainingRows, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> list[T]:
        with _translate_dask_errors():
            calls = [actor.call_method(method, args, kwargs) for actor in self._actors]
            return [self._wait_for_result(call) for call in calls]

    def _wait_for_result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=POLL_SECONDS)
            except TimeoutError:
                if not self._workers <= set(self._client.nthreads()):
                    raise ConnectionError("a worker disconnected") from None


@contextmanager
def create_cluster_shards(address: str, rows: TrainingRows) -> Iterator[Shards]:
    """Shard `rows` over the cluster at `address`, or keep them local if it is unreachable."""
    from distributed import Client  # an optional extra

    with ExitStack() as stack:
        workers = []
        with suppress(OSError):
            client = stack.enter_context(
                Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
            )
            stack.enter_context(client.as_current())
            workers = sorted(client.nthreads())
        yield _ClusterShards(client, workers, rows) if workers else LocalShards(rows)


@contextmanager
def _translate_dask_errors() -> Iterator[None]:
    """Raise WorkerLostError for any exception, since Dask reports a lost worker with many types."""
    try:
        yield
    except Exception as error:
        raise WorkerLostError(f"A Dask worker that held rows failed ({type(error).__name__}).") from error
