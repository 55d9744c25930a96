"""The pool, on local processes and on a Dask cluster. Tasks are local functions, pickled by value."""

import asyncio
import os
import time

import pytest

from kernelsos.app.errors import InvalidRequestError
from kernelsos.app.pool import Pool, WorkerLostError, report_progress
from kernelsos.app.settings import Settings
from tests.jobs import Job, evaluate_quadratic


def run_with_pool(main, cluster=None):
    async def run():
        pool = Pool(Settings(workers=1, dask_address=cluster and cluster.address))
        try:
            await main(pool)
        finally:
            await pool.close()

    asyncio.run(run())


@pytest.mark.parametrize("kind", ["local", "dask"])
def test_tasks_run_report_stop_and_outlive_a_worker(request, kind, tmp_path):
    cluster = request.getfixturevalue("dask_cluster") if kind == "dask" else None
    heartbeat_file, exit_marker = tmp_path / "heartbeat_file", tmp_path / "exit_marker"

    def raise_request_error():
        raise InvalidRequestError("too big", "rows")

    def run_training():
        while True:
            heartbeat_file.touch()
            report_progress({"pid": os.getpid()})
            time.sleep(0.02)

    def exit_once():
        if not exit_marker.exists():
            exit_marker.touch()
            os._exit(1)
        return os.getpid()

    async def main(pool):
        with pytest.raises(InvalidRequestError, match="rows: too big"):
            await pool.run(raise_request_error, queue="analysis")
        reports = asyncio.Queue()
        trainings = [
            asyncio.create_task(pool.run(run_training, queue="training", on_progress=reports.put))
            for _ in "ab"
        ]
        trainer = (await reports.get())["pid"]
        assert trainer in [worker.pid for worker in cluster.workers] if cluster else trainer != os.getpid()
        for queue in ("search", "analysis"):  # neither waits for a training
            assert await pool.run(pow, 2, 5, queue=queue) == 32
        for training in reversed(trainings):
            training.cancel()
        while heartbeat_file.exists():
            heartbeat_file.unlink()
            await asyncio.sleep(0.5)
        assert await pool.run(exit_once, queue="analysis") != os.getpid()

    run_with_pool(main, cluster)


def test_a_task_that_kills_every_worker_fails():
    async def main(pool):
        with pytest.raises(WorkerLostError):
            await pool.run(os._exit, 1, queue="search")
        assert await pool.run(abs, -1, queue="search") == 1

    run_with_pool(main)


@pytest.mark.slow
def test_tasks_run_locally_while_the_scheduler_is_unavailable(dask_cluster, tmp_path):
    started = tmp_path / "started"

    def hang_once():
        if not started.exists():
            started.touch()
            time.sleep(200)
        return os.getppid()

    async def main(pool):
        task = asyncio.create_task(pool.run(hang_once, queue="analysis"))
        while not started.exists():
            await asyncio.sleep(0.05)
        dask_cluster.scheduler.kill()
        assert await task == os.getpid()
        dask_cluster.kill()
        await asyncio.to_thread(dask_cluster.start)
        while await pool.run(os.getpid, queue="analysis") not in [w.pid for w in dask_cluster.workers]:
            await asyncio.sleep(0.2)

    run_with_pool(main, dask_cluster)


@pytest.mark.slow
def test_a_jobs_bound_is_computed_on_the_cluster(dask_cluster, start_server):
    from distributed import Client

    job = Job(start_server(dask_address=dask_cluster.address).client)
    job.run_to_completion(evaluate_quadratic), job.verify()
    with Client(dask_cluster.address, set_as_default=False) as client:
        assert "analysis" in client.run_on_scheduler(
            lambda dask_scheduler: list(dask_scheduler.task_prefixes)
        )
