"""A load test with concurrent jobs, and a soak test with sequential ones."""

import random
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from benchmarks.service.rig import PARAMETERS, fetch_metrics, run_service, run_simulation
from tests.jobs import Job, assert_success
from tests.servers import Postgres, Server, wait_until

JOB_COUNT, CONCURRENCY, SLOW_SECONDS = 200, 6, 90
BUSY_JOB_COUNT = 8  # high-dimensional jobs with an immediate endpoint, which saturate the pool
HIGH_DIMENSIONAL_PARAMETERS = [{"name": f"x{i}", "low": 0, "high": 1} for i in range(30)]
READS_PER_SECOND, READ_SECONDS = 50, 40
SEARCH_TASKS_METRIC = 'kernelsos_pool_tasks{lane="search"}'
RESULT_COUNT_METRIC = 'kernelsos_evaluations_total{status="succeeded"}'


def _submit_jobs(server: Server, url: str, count: int, parameters: Any, **spec: Any) -> list[Job]:
    spec |= {"objective": {"url": url}, "parameters": parameters, "budget": 1000}
    return [Job(server.client, seed=seed, **spec) for seed in range(count)]


def start_slow_endpoints(server: Server, url: str) -> list[Job]:
    """Many calls are in flight, and the pool is the bottleneck."""
    jobs = _submit_jobs(server, f"{url}/{SLOW_SECONDS}", JOB_COUNT, PARAMETERS, concurrency=CONCURRENCY)
    wait_until(
        lambda: fetch_metrics(server)["kernelsos_calls_in_flight"] >= JOB_COUNT * CONCURRENCY * 0.99, 300
    )
    jobs += _submit_jobs(server, f"{url}/0", BUSY_JOB_COUNT, HIGH_DIMENSIONAL_PARAMETERS)
    time.sleep(SLOW_SECONDS / 3)  # so that slow replies come in while the reads go on
    return jobs


def start_fast_endpoints(server: Server, url: str) -> list[Job]:
    """Every call is answered at once, and the API process is the bottleneck."""
    jobs = _submit_jobs(server, f"{url}/0", JOB_COUNT, PARAMETERS[:2], concurrency=CONCURRENCY, paused=True)
    with ThreadPoolExecutor(32) as threads:
        list(threads.map(lambda job: assert_success(job.post("resume")), jobs))
    wait_until(lambda: fetch_metrics(server).get(RESULT_COUNT_METRIC, 0) >= JOB_COUNT, 300)
    return jobs


def _measure_latency(server: Server, jobs: list[Job], seconds: int) -> dict[str, Any]:
    """Time each request from its scheduled start, which avoids coordinated omission."""

    def time_request(request: Callable[[Job], object], due: float) -> float:
        request(random.choice(jobs))
        return 1000 * (time.perf_counter() - due)

    def sample_metrics() -> dict[str, float]:
        return fetch_metrics(server) | {"time": time.perf_counter()}

    start, read_futures, write_futures, sample_futures = time.perf_counter(), [], [], []
    with ThreadPoolExecutor(32) as threads:
        for index in range(READS_PER_SECOND * seconds):
            due = start + index / READS_PER_SECOND
            time.sleep(max(due - time.perf_counter(), 0))
            read_futures.append(threads.submit(time_request, Job.read, due))
            if index % READS_PER_SECOND == 0:
                write_futures.append(
                    threads.submit(time_request, lambda job: assert_success(job.change(name="renamed")), due)
                )
                sample_futures.append(threads.submit(sample_metrics))
    reads, writes, samples = (
        [each.result() for each in futures] for futures in (read_futures, write_futures, sample_futures)
    )
    percentiles, first, last = statistics.quantiles(reads, n=100), samples[0], samples[-1]
    saturated = statistics.mean(each[SEARCH_TASKS_METRIC] >= server.settings["workers"] for each in samples)
    return {
        "jobs": len(jobs),
        "fewest calls in flight": min(each["kernelsos_calls_in_flight"] for each in samples),
        "results a second": round(
            (last[RESULT_COUNT_METRIC] - first[RESULT_COUNT_METRIC]) / (last["time"] - first["time"])
        ),
        "pool saturated": f"{saturated:.0%}",
        "most memory, MB": round(max(each["process_resident_memory_bytes"] for each in samples) / 1e6),
        "median read, ms": round(percentiles[49], 1),
        "99th percentile, ms": round(percentiles[98], 1),
        "slowest, ms": round(max(reads), 1),
        "median write, ms": round(statistics.median(writes), 1),
    }


def measure_load(
    directory: Path,
    postgres: Postgres | None,
    scenarios: Sequence[Callable[[Server, str], list[Job]]] = (start_slow_endpoints, start_fast_endpoints),
    seconds: int = READ_SECONDS,
) -> list[dict[str, Any]]:
    rows = []
    for scenario in scenarios:
        with run_simulation() as url, run_service(directory / scenario.__name__, postgres) as server:
            name = scenario.__name__.removeprefix("start_").replace("_", " ")
            rows.append({"scenario": name} | _measure_latency(server, scenario(server, url), seconds))
    return rows


def run_soak_test(directory: Path, postgres: Postgres | None, jobs: int = 2000) -> list[dict[str, Any]]:
    """Jobs of three evaluations, four at a time. Half are called and half are pulled, and none is deleted."""
    rows = []
    with (
        run_simulation() as url,
        run_service(directory, postgres) as server,
        ThreadPoolExecutor(4) as threads,
    ):

        def run_job(seed: int) -> None:
            spec = {"objective": {"url": f"{url}/0"}} if seed % 2 else {}
            job = Job(server.client, budget=3, seed=seed, **spec)
            job.wait_for_end() if spec else job.run_to_completion(lambda x: x["x"])

        process = psutil.Process(server.process.pid)
        for completed_count in range(jobs // 8, jobs + 1, jobs // 8):
            list(threads.map(run_job, range(completed_count - jobs // 8, completed_count)))
            assert_success(server.client.get("/readyz"))
            workers = process.children()
            rows.append(
                {
                    "jobs done": completed_count,
                    "API, MB": round(process.memory_info().rss / 1e6, 1),
                    "open files": process.num_fds(),
                    "threads": process.num_threads(),
                    "pool, MB": round(sum(worker.memory_info().rss for worker in workers) / 1e6),
                }
            )
    return rows
