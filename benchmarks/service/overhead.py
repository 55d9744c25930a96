"""Overhead per evaluation, excluding the search, compared with Optuna through its gRPC storage proxy."""

import random
import subprocess
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from benchmarks.service.rig import (
    NAMES,
    PARAMETERS,
    evaluate_objective,
    fetch_metrics,
    run_service,
    run_simulation,
)
from tests.jobs import Job, assert_success
from tests.servers import Postgres, Server, find_free_port, wait_until

WARM_UP_STEPS, TIMED_STEPS = 5, 60
PROXY_SCRIPT = """
import sys, optuna
optuna.logging.set_verbosity(optuna.logging.ERROR)
storage = optuna.storages.get_storage(sys.argv[1])  # with its cache, as the documentation has it
optuna.storages.run_grpc_proxy_server(storage, host="127.0.0.1", port=int(sys.argv[2]))
"""


def _generate_results(count: int) -> list[dict[str, Any]]:
    rng = random.Random(0)
    points = [{name: rng.random() for name in NAMES} for _ in range(count)]
    return [{"x": x, "value": evaluate_objective(x)} for x in points]


def _fetch_search_seconds(server: Server) -> float:
    return fetch_metrics(server)["kernelsos_search_seconds_sum"]


def _create_job(server: Server, size: int, **spec: Any) -> Job:
    """Create a job and wait for its first bound, so that the import's own cost is not timed."""
    job = Job(server.client, parameters=PARAMETERS, evaluations=_generate_results(size), paused=True, **spec)
    job.certificate()
    return job


def time_callback(server: Server, url: str, size: int) -> float:
    """The endpoint's own time is included. Each evaluation raises the job's version by two."""
    job = _create_job(server, size, budget=5 * TIMED_STEPS, objective={"url": f"{url}/0"})
    version, checkpoints = assert_success(job.post("resume"))["version"], []
    for steps in (WARM_UP_STEPS, TIMED_STEPS):
        while (now := job.read()["version"]) < version + 2 * steps:
            time.sleep(0.2)
        version, metrics = now, fetch_metrics(server)
        beyond_search = time.perf_counter() - metrics["kernelsos_search_seconds_sum"]
        checkpoints.append((beyond_search, metrics["kernelsos_search_seconds_count"]))
    assert job.read()["status"] == "running"
    assert_success(job.post("cancel")), job.wait_for_end("cancelled")
    return (checkpoints[1][0] - checkpoints[0][0]) / (checkpoints[1][1] - checkpoints[0][1])


def time_ask_and_tell(server: Server, size: int) -> float:
    job = _create_job(server, size, budget=WARM_UP_STEPS + TIMED_STEPS)
    assert_success(job.post("resume"))
    for step in range(WARM_UP_STEPS + TIMED_STEPS):
        if step == WARM_UP_STEPS:
            before, start = _fetch_search_seconds(server), time.perf_counter()
        point = job.ask_one()
        assert_success(job.tell(point, value=evaluate_objective(point["x"])))
    seconds = time.perf_counter() - start - (_fetch_search_seconds(server) - before)
    job.wait_for_end()
    return seconds / TIMED_STEPS


def _fill_study(url: str, size: int) -> Any:
    """One trial goes in through Optuna, and its rows are copied by SQL, which is far quicker."""
    import optuna
    from sqlalchemy import MetaData, create_engine

    space = {name: optuna.distributions.FloatDistribution(0, 1) for name in NAMES}
    study = optuna.create_study(storage=url, study_name="peer")
    study.add_trial(optuna.trial.create_trial(params=dict.fromkeys(NAMES, 0.5), distributions=space, value=1))
    with create_engine(url).begin() as connection:
        (schema := MetaData()).reflect(connection)
        for table in (schema.tables[name] for name in ("trials", "trial_params", "trial_values")):
            rows = [row._asdict() for row in connection.execute(table.select())]
            copies = [row | {"trial_id": n + 1, "number": n} for n in range(1, size) for row in rows]
            columns = [column.name for column in table.c if not column.primary_key]
            connection.execute(table.insert(), [{name: copy[name] for name in columns} for copy in copies])
        connection.exec_driver_sql("ANALYZE")
    return space


def time_optuna(url: str, size: int) -> float:
    import optuna

    class TimedSampler(optuna.samplers.RandomSampler):
        seconds = 0.0

        def sample_independent(self, *arguments: Any) -> Any:
            start, value = time.perf_counter(), super().sample_independent(*arguments)
            self.seconds += time.perf_counter() - start
            return value

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    space, port, sampler = _fill_study(url, size), find_free_port(), TimedSampler(0)
    with subprocess.Popen([sys.executable, "-W", "ignore", "-c", PROXY_SCRIPT, url, str(port)]) as proxy:
        try:
            (storage := optuna.storages.GrpcStorageProxy(host="127.0.0.1", port=port)).wait_server_ready(120)
            study = optuna.load_study(study_name="peer", storage=storage, sampler=sampler)
            assert wait_until(lambda: len(study.get_trials(deepcopy=False))) == size
            for step in range(WARM_UP_STEPS + TIMED_STEPS):
                if step == WARM_UP_STEPS:
                    sampler.seconds, start = 0, time.perf_counter()
                trial = study.ask(space)
                study.tell(trial, evaluate_objective(trial.params))
            return (time.perf_counter() - start - sampler.seconds) / TIMED_STEPS
        finally:
            proxy.kill()


def measure_overhead(directory: Path, postgres: Postgres | None) -> list[dict[str, Any]]:
    rows = []
    with run_simulation() as url, run_service(directory, postgres) as server:
        for size in (100, 5000):
            optuna_url = (
                postgres.create_database().replace(":", "+psycopg:", 1)
                if postgres
                else f"sqlite:///{directory}/{size}.db"
            )
            seconds = {
                "callback": time_callback(server, url, size),
                "ask and tell": time_ask_and_tell(server, size),
                "Optuna": time_optuna(optuna_url, size),
            }
            row = {f"{name}, ms": round(1000 * each, 1) for name, each in seconds.items()}
            rows.append(
                {"evaluations": size, **row, "ratio": round(seconds["Optuna"] / seconds["ask and tell"], 1)}
            )
    return rows
