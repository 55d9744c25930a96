"""A point that never gives a result fails, while an outage that affects every point spends no budget."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from kernelsos.app.jobs.domain import assignments, results, retries
from kernelsos.app.jobs.domain.spec import Spec
from kernelsos.app.jobs.persistence import repository
from kernelsos.app.jobs.persistence.transaction import SqlJobStore
from kernelsos.app.settings import Settings
from kernelsos.app.storage.database import open_database
from kernelsos.solver.outcome import Outcome
from tests.jobs import UNIT_INTERVAL, Job, evaluate_quadratic
from tests.servers import Reply, wait_until

NO_LICENSE = Outcome(error="no license", temporary=True)


def drop_call():
    raise ConnectionError


@pytest.mark.parametrize(
    ("reject", "rejected_index", "budget"),
    [(drop_call, 0, 9), (lambda: Reply(503), 1, 2)],
    ids=["first point drops the call", "last point gets 503"],
)
def test_a_point_that_is_always_rejected_fails(api, endpoint, reject, rejected_index, budget):
    points = []

    def evaluate_point(x):
        if x not in points:
            points.append(x)
        return reject() if points.index(x) == rejected_index else evaluate_quadratic(x)

    job = Job(api, endpoint(evaluate_point), budget=budget)
    assert job.wait_for_end()["progress"]["succeeded"] == budget - 1
    assert "No result after" in job.evaluations()[rejected_index]["error"]


def test_an_outage_of_every_point_spends_no_budget(api, endpoint):
    def evaluate_point(x):
        return drop_call() if 1 < len(simulation.calls) < 10 else evaluate_quadratic(x)

    job = Job(api, simulation := endpoint(evaluate_point), budget=4)
    assert job.wait_for_end()["progress"]["succeeded"] == 4


def test_a_point_whose_lease_keeps_expiring_fails(api):
    job = Job(api, concurrency=1)
    points = [job.ask_one(lease_seconds=0.001, wait=60) for _ in range(retries.MAX_ISOLATED_REJECTIONS + 1)]
    assert points[:-1] == [points[0]] * retries.MAX_ISOLATED_REJECTIONS and points[-1] != points[0]
    assert "lease expired" in job.evaluations(status="failed")[0]["error"]


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_umbridge_timeout_fails_only_its_own_call(api, endpoint, concurrency):
    release, inputs = threading.Event(), []

    def evaluate_point(vectors):
        inputs.append(vectors)
        if len(inputs) == 1:
            release.wait(60)
        return {"output": vectors}

    with ThreadPoolExecutor(1) as executor:  # as in UM-Bridge's Python server
        model = endpoint(
            lambda body: (
                executor.submit(evaluate_point, body["input"]).result()
                if "input" in body
                else {"inputSizes": [1]}
            ),
            whole=True,
        )
        objective = {"protocol": "umbridge", "model": "m", "timeout": 1}
        job = Job(api, model, objective=objective, budget=4, concurrency=concurrency)
        wait_until(lambda: job.read()["progress"]["failed"])
        threading.Timer(1.2, release.set).start()  # past the timeout of the calls behind it
        assert job.wait_for_end()["progress"]["failed"] == 1


@pytest.fixture
def run_worker(tmp_path):
    """Return a function that runs one worker on the job's rules, under a simulated clock."""

    def simulate_job(evaluate_point, budget, point_count=None):
        with database.transaction(write=True) as connection:
            spec = Spec(parameters=UNIT_INTERVAL, budget=budget, concurrency=1)
            job = repository.load_job(connection, repository.insert_job(connection, spec, "ada", ""))
            start = job.now
            while job.finished < (point_count or budget):
                store = SqlJobStore(connection, job := replace(job, now=job.now + 10))
                pending = store.list_evaluations("pending")
                job, records = assignments.reassign_points(store, job, [r.number for r in pending], 1, None)
                if not records and assignments.get_available_capacity(
                    job, retries.count_released_slots(pending)
                ):
                    points = [] if job.size == point_count else [{"x": job.size / budget}]
                    job, records = assignments.add_points(store, job, points, None)
                for record in records:
                    job, _ = results.record_result(
                        store, job, record.id, evaluate_point(record.number, job.now - start)
                    )
            return [record.number for record in store.list_evaluations("failed")], job.now - start

    with open_database(Settings(data_dir=tmp_path), exclusive=True) as database:
        database.migrate()
        yield simulate_job


@pytest.mark.parametrize("numbers", [[1], [3, 4, 5, 6]])
def test_points_with_endless_temporary_errors_fail(run_worker, numbers):
    failed, seconds = run_worker(lambda number, _: NO_LICENSE if number in numbers else Outcome(value=1), 15)
    assert failed == numbers and seconds < 3600


@pytest.mark.parametrize("budget", [3, 50])
def test_the_last_point_cannot_stall_the_job(run_worker, monkeypatch, budget):
    monkeypatch.setattr(retries, "MAX_FINAL_ATTEMPTS", 10)
    assert run_worker(lambda number, _: NO_LICENSE if number == 3 else Outcome(value=1), budget, 3)[0] == [3]


@pytest.mark.parametrize("budget", [5, 30])
def test_a_license_shortage_spends_no_budget(run_worker, monkeypatch, budget):
    monkeypatch.setattr(
        retries, "MAX_FINAL_ATTEMPTS", 20 if budget == 30 else 1440
    )  # no limit while points remain
    assert (
        run_worker(lambda _, seconds: NO_LICENSE if 25 < seconds < 1800 else Outcome(value=1), budget)[0]
        == []
    )
