"""Kills, restarts, full disks and database outages."""

import threading

import httpx
import psutil
import pytest

from benchmarks.service.crashes import run_crash_test
from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic
from tests.servers import Reply, is_alive, wait_until


@pytest.mark.slow
def test_every_job_resumes_automatically_after_a_kill(start_server, endpoint):
    server, release = start_server(), threading.Event()
    simulation = endpoint(
        lambda x: evaluate_quadratic(x) if len(simulation.calls) != 3 or release.wait(120) else None
    )
    deferred_endpoint = endpoint(lambda x: Reply(202))
    callback_job, deferred_job, pull_job = (
        Job(server.client, simulation),
        Job(server.client, deferred_endpoint, budget=1),
        Job(server.client),
    )
    assert_success(pull_job.tell(pull_job.ask_one(), value=4))
    wait_until(
        lambda: len(simulation.calls) == 3 and deferred_endpoint.calls and deferred_job.read()["version"] >= 2
    )
    workers = psutil.Process(server.process.pid).children()
    server.kill()
    wait_until(lambda: not any(map(is_alive, workers)))

    server.start()
    call = deferred_endpoint.calls[0].body
    assert_success(
        server.client.post(call["tell_url"], json=1.5, headers={"Authorization": f"Bearer {call['token']}"})
    )
    callback_job.wait_for_end(), deferred_job.wait_for_end(), pull_job.run_to_completion(evaluate_quadratic)
    ids = [call.body["evaluation_id"] for call in simulation.calls]
    assert ids[2] == ids[3] and len(set(ids)) == len(ids) - 1 == 5
    assert len(deferred_endpoint.calls) == 1 and pull_job.evaluations()[0]["value"] == 4
    release.set()

    reference_job = Job(server.client)
    reference_job.run_to_completion(evaluate_quadratic)
    assert [e["x"] for e in reference_job.evaluations()] == [e["x"] for e in callback_job.evaluations()]


def test_a_shutdown_waits_for_the_calls_in_flight(start_server, endpoint):
    server, release = start_server(drain_seconds=100), threading.Event()
    job = Job(server.client, simulation := endpoint(lambda x: release.wait(120) and 7))
    wait_until(lambda: simulation.calls)
    server.process.terminate()
    wait_until(lambda: server.client.get("/readyz").status_code == 503)
    release.set()
    assert server.process.wait(60) == 0 and len(simulation.calls) == 1
    server.start()
    assert job.evaluations()[0]["value"] == 7


@pytest.mark.skipif(
    not hasattr(psutil, "RLIMIT_FSIZE"), reason="it limits the size of another process's files"
)
def test_a_full_disk_acknowledges_nothing_and_recovers(start_server):
    server = start_server()
    job = Job(server.client, budget=1)
    point, process = job.ask_one(), psutil.Process(server.process.pid)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, psutil.RLIM_INFINITY))
    assert_error_response(response := job.tell(point, value=1), 503)
    assert "retry-after" in response.headers
    assert job.evaluations()[0]["status"] == "pending"
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)
    assert_success(job.tell(point, value=2))
    assert job.wait_for_end()["result"]["minimizer"]["value"] == 2


def test_replicas_share_jobs_fail_over_and_survive_a_database_outage(start_server, postgres, endpoint):
    settings = {"database_url": postgres.create_database(), "takeover_seconds": 2}
    first, release = start_server(**settings), threading.Event()
    callback_job = Job(
        first.client, simulation := endpoint(lambda x: release.wait(120) and evaluate_quadratic(x)), budget=3
    )
    wait_until(lambda: simulation.calls)
    second, pull_job = start_server(**settings), Job(first.client, budget=2)
    points = [pull_job.ask_one()]
    callback_job.api = pull_job.api = second.client
    points.append(pull_job.ask_one())
    first.kill()
    wait_until(lambda: len(simulation.calls) == 2)

    postgres.kill()
    try:
        release.set()
        assert (
            "database-password" not in assert_error_response(pull_job.tell(points[0], value=1), 503)["detail"]
        )
        assert_error_response(second.client.get("/readyz"), 503)
        assert_success(second.client.get("/healthz"))
    finally:
        postgres.start()
    for point in points:
        wait_until(lambda point=point: pull_job.tell(point, value=1).status_code == httpx.codes.OK)
    callback_job.wait_for_end(), pull_job.wait_for_end()
    assert len(simulation.calls) == 1 + 3 and "database-password" not in second.log.read_text()


def test_a_short_run_of_random_kills_loses_nothing(postgres, tmp_path):
    report = run_crash_test(tmp_path, postgres, jobs=3, budget=5, kills=6, seed=1)
    assert report.violations == []
    assert report.evaluations == 15 and report.acknowledged >= 10 and len(report.kills) == 4
