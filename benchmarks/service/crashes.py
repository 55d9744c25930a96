"""Random SIGKILLs of replicas, pool workers, pull workers and the database, while jobs run.

A third of the jobs get immediate replies, a third get 202 and a later result, and a third use pull workers.
A result is acknowledged once its tell has had a 200, or once the API has listed it.
"""

import json
import random
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from benchmarks.service import pull_worker
from tests.servers import Endpoint, Postgres, Reply, Server, wait_until

PARAMETERS = [{"name": name, "low": 0, "high": 1} for name in "ab"]
COMPONENTS = ("replica", "pool worker", "pull worker", "database")
MAX_TRANSIT_SECONDS = 0.5  # seconds that a call, sent before a result was acknowledged, may take to arrive


@dataclass
class CrashReport:
    kills: Counter[str] = field(default_factory=Counter)
    evaluations: int = 0
    acknowledged: int = 0
    resent: int = 0  # interrupted, and reassigned under the same id
    violations: list[str] = field(default_factory=list)


class _CrashTrial:
    def __init__(self, directory: Path, postgres: Postgres | None, seconds: float, stack: ExitStack) -> None:
        settings = {"takeover_seconds": 2, "workers": 1}
        database = {"database_url": postgres.create_database()} if postgres else {}
        self.replicas = [
            Server(directory / f"replica-{i}", **settings, **database) for i in range(2 if postgres else 1)
        ]
        self.urls = [replica.url for replica in self.replicas]
        self.postgres, self.seconds = postgres, seconds
        self.log, self.job_list = directory / "pulled.jsonl", directory / "jobs.txt"
        self.log.touch(), self.job_list.touch()
        self.jobs: list[str] = []
        self.ended: set[str] = set()
        self.acknowledged: list[tuple[str, float, float]] = []  # id, time, value
        for replica in self.replicas:
            stack.callback(replica.start().kill)
        self.immediate_endpoint, self.deferred_endpoint = (
            Endpoint(self._evaluate_point).start(),
            Endpoint(self._defer_call, whole=True).start(),
        )
        self.pull_workers = [self._start_pull_worker() for _ in range(2)]
        stack.callback(lambda: [(each.kill(), each.wait()) for each in self.pull_workers])
        stack.callback(self.immediate_endpoint.stop), stack.callback(self.deferred_endpoint.stop)

    def _start_pull_worker(self) -> subprocess.Popen[bytes]:
        arguments = [self.log, self.job_list, self.seconds / 2, *self.urls]
        return subprocess.Popen([sys.executable, "-I", pull_worker.__file__, *map(str, arguments)])

    def _evaluate_point(self, x: dict[str, float]) -> float:
        time.sleep(self.seconds)
        return pull_worker.simulate_value(x)

    def _defer_call(self, call: dict[str, Any]) -> Reply:
        def post_result() -> None:
            value, path = self._evaluate_point(call["x"]), call["tell_url"][call["tell_url"].index("/v1/") :]
            if pull_worker.retry_request(
                self.urls, path, {"value": value}, {"Authorization": f"Bearer {call['token']}"}
            )[1]:
                self.acknowledged.append((call["evaluation_id"], time.monotonic(), value))

        threading.Thread(target=post_result, daemon=True).start()
        return Reply(202)

    def fetch_json(self, path: str) -> Any:
        return pull_worker.retry_request(self.urls, f"/v1/jobs{path}")[1]

    def submit_job(self, budget: int) -> None:
        number = len(self.jobs)
        endpoint = (self.immediate_endpoint, self.deferred_endpoint, None)[number % 3]
        spec = {"parameters": PARAMETERS, "budget": budget, "seed": number, "concurrency": 2}
        spec |= {"objective": {"url": endpoint.url}} if endpoint else {}
        self.jobs.append(
            pull_worker.retry_request(self.urls, "/v1/jobs", spec, {"Idempotency-Key": str(number)})[1]["id"]
        )
        if endpoint is None:
            with self.job_list.open("a") as job_list:
                job_list.write(self.jobs[-1] + "\n")

    def poll_jobs(self) -> bool:
        """Record the results that the API lists, and return whether every job has ended."""
        for job in set(self.jobs) - self.ended:
            if self.fetch_json(f"/{job}")["ended_at"]:
                self.ended.add(job)
            listed = self.fetch_json(f"/{job}/evaluations?status=succeeded")["items"]
            self.acknowledged += [(each["id"], time.monotonic(), each["value"]) for each in listed]
        return len(self.ended) == len(self.jobs)

    def kill_component(self, component: str, rng: random.Random) -> bool:
        if component == "database" and self.postgres:
            self.postgres.kill(), self.postgres.start()
        elif component == "pull worker":
            worker = self.pull_workers.pop(rng.randrange(2))
            worker.kill(), worker.wait()
            self.pull_workers.append(self._start_pull_worker())
        elif component == "pool worker":
            workers = []
            for child in (c for each in self.replicas for c in psutil.Process(each.process.pid).children()):
                with suppress(psutil.Error):
                    workers += [child] if "popen_loky" in " ".join(child.cmdline()) else []
            if not workers:
                return False
            with suppress(psutil.NoSuchProcess):
                rng.choice(workers).kill()
        else:
            replica = rng.choice(self.replicas)
            replica.kill(), replica.start()
        return True

    def check_invariants(self, report: CrashReport, budget: int) -> None:
        asked = [
            (c.body["evaluation_id"], c.time - MAX_TRANSIT_SECONDS)
            for c in self.immediate_endpoint.calls + self.deferred_endpoint.calls
        ]
        for kind, *event in map(json.loads, self.log.read_text().splitlines()):
            (asked if kind == "asked" else self.acknowledged).append(tuple(event))
        stored = {}
        for job in self.jobs:
            document, items = self.fetch_json(f"/{job}"), self.fetch_json(f"/{job}/evaluations")["items"]
            stored |= {each["id"]: each["value"] for each in items}
            if document["status"] != "succeeded" or document["progress"]["succeeded"] != budget:
                report.violations.append(f"job {job} is {document['status']} with {document['progress']}")
            if len(items) > budget:
                report.violations.append(f"job {job} is over its budget")
        first_acknowledged: dict[str, float] = {}
        for key, timestamp, value in self.acknowledged:
            first_acknowledged[key] = min(timestamp, first_acknowledged.get(key, timestamp))
            if stored.get(key) != value:
                report.violations.append(f"result {key} was lost or changed")
        for key, timestamp in asked:
            if key not in stored:
                report.violations.append(f"point {key} was assigned, but is not in its job")
            if timestamp > first_acknowledged.get(key, timestamp):
                report.violations.append(f"result {key} was asked for again")
        if len(self.fetch_json("?limit=1000")["items"]) != len(self.jobs):
            report.violations.append("a repeated submission made a second job")
        report.evaluations, report.acknowledged = len(stored), len(first_acknowledged)
        report.resent = len(asked) - len({key for key, _ in asked})


def run_crash_test(
    directory: Path, postgres: Postgres | None, *, jobs: int, budget: int, kills: int, seed: int
) -> CrashReport:
    """With no PostgreSQL there is one replica on SQLite, and killing the database is killing that replica."""
    rng, report = random.Random(seed), CrashReport()
    components = rng.sample([COMPONENTS[i % 4] for i in range(kills)], kills)
    with ExitStack() as stack:
        trial = _CrashTrial(directory, postgres, 1.0, stack)
        for index, component in enumerate(components):
            while len(trial.jobs) < min(jobs, 3 + index * jobs // kills):
                trial.submit_job(budget)
            time.sleep(rng.uniform(0, 1.5))
            trial.poll_jobs()
            wait_until(lambda component=component: trial.kill_component(component, rng))
            report.kills[component] += 1
        while len(trial.jobs) < jobs:
            trial.submit_job(budget)
        with suppress(AssertionError):  # a job that does not end is reported as a violation
            wait_until(trial.poll_jobs, 240)
        trial.check_invariants(report, budget)
    return report
