"""Ask and tell, leases, and the kinds of parameter."""

import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.jobs import Job, assert_error_response, assert_success, evaluate_quadratic


def test_telling_twice_is_idempotent_and_a_different_value_is_refused(api):
    job = Job(api)
    point = job.ask_one()
    assert assert_success(job.tell(point, value=1.5)) == assert_success(job.tell(point, value=1.5))
    assert "1.5" in assert_error_response(job.tell(point, value=2), 409)["detail"]
    assert_error_response(job.tell(point, error="it crashed after all"), 409)
    assert_error_response(job.tell({"id": "unknown"}, value=1), 404)
    assert job.read()["progress"]["completed"] == 1


def test_a_bad_result_is_refused_and_the_point_stays_pending(api):
    job = Job(api)
    first, second = job.ask(count=2)["items"]
    assert_success(job.tell(first, value=1, constraints=[0, -1]))
    for body in ({}, {"value": "1"}, {"value": True}, {"value": 1, "extra": 0}):
        assert_error_response(job.tell(second, **body))
    for constraints in (None, [0]):
        assert (
            "constraints"
            in assert_error_response(job.tell(second, value=1, constraints=constraints))["detail"]
        )
    response = api.post(
        f"{job.path}/evaluations/{second['id']}",
        content='{"value": NaN}',
        headers={"Content-Type": "application/json"},
    )
    assert (assert_success(response)["status"], assert_success(response)["value"]) == ("failed", None)


def test_a_refused_result_does_not_affect_the_next_point(api):
    def run_job(job, send_invalid):
        while items := job.ask()["items"]:
            if send_invalid and job.read()["progress"]["completed"]:
                assert_error_response(job.tell(items[0], value=-99, constraints=[0, 0]))
            assert_success(job.tell(items[0], value=evaluate_quadratic(items[0]["x"]), constraints=[-1]))
        return [e["x"] for e in job.evaluations()]

    assert run_job(Job(api, budget=8), send_invalid=True) == run_job(Job(api, budget=8), send_invalid=False)


def test_workers_that_ask_at_once_get_distinct_points_within_the_budget(api):
    job = Job(api, budget=12)
    with ThreadPoolExecutor(8) as threads:
        batches = list(threads.map(lambda _: job.ask(count=2), range(8)))
    points = [point["x"]["x"] for batch in batches for point in batch["items"]]
    assert len(points) == len(set(points)) == 12
    assert job.ask() == {"items": [], "reason": "budget", "done": False}


def test_a_cap_on_concurrency_holds_until_a_result_comes(api):
    job = Job(api, concurrency=2)
    points = job.ask(count=5)["items"]
    assert (len(points), job.ask()["reason"]) == (2, "concurrency")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(job.ask_one, wait=60)
        assert_success(job.tell(points[0], value=1))
        assert waiting.result() not in points


def test_a_point_whose_worker_disconnected_is_reassigned(api):
    job = Job(api, budget=1, paused=True)
    with pytest.raises(httpx.ReadTimeout):
        api.post(f"{job.path}/ask", json={"wait": 60}, timeout=0.2)
    assert_success(job.post("resume"))
    assert job.ask_one(wait=60)


def test_heartbeats_keep_a_lease_until_the_job_is_cancelled(api):
    job = Job(api, budget=1)
    point = job.ask_one(lease_seconds=2)
    for _ in range(10):
        time.sleep(0.25)
        assert_success(job.post(f"evaluations/{point['id']}/heartbeat"))
        assert job.ask()["items"] == []
    assert_success(job.post("cancel"))
    assert_error_response(job.post(f"evaluations/{point['id']}/heartbeat"), 409)
    assert_error_response(job.tell(point, value=1), 409)
    assert job.ask() == {"items": [], "reason": "cancelled", "done": True}


def test_a_temporary_failure_is_retried_and_does_not_affect_the_search(api):
    job, reference_job = Job(api), Job(api)
    point = job.ask_one()
    assert assert_success(job.tell(point, error="no licence", temporary=True))["status"] == "pending"
    assert job.ask_one() == point
    assert_success(job.tell(point, value=evaluate_quadratic(point["x"])))
    assert job.run_to_completion(evaluate_quadratic)["progress"]["failed"] == 0
    reference_job.run_to_completion(evaluate_quadratic)
    assert [e["x"] for e in job.evaluations()] == [e["x"] for e in reference_job.evaluations()]


def test_a_job_with_an_objective_cannot_be_asked(api, endpoint):
    assert_error_response(Job(api, endpoint(evaluate_quadratic), paused=True).post("ask"), 409)


def test_every_kind_of_parameter_comes_in_its_own_type(api):
    parameters = [
        {"name": "rate", "low": 1e-6, "high": 1, "scale": "log"},
        {"name": "gap", "low": 0, "high": 1, "step": 0.1},
        {"name": "cells", "type": "integer", "low": 2, "high": 64, "step": 2},
        {"name": "solver", "type": "categorical", "choices": ["cg", 1, True]},
        {"name": "g", "value": 9.81},
    ]
    guess = {"rate": 1e-3, "gap": 0.3, "cells": 8, "solver": True}
    job = Job(api, parameters=parameters, first_guess=guess, budget=12)
    job.run_to_completion(lambda x: x["gap"] + x["cells"] + (x["solver"] == "cg"))
    points = [e["x"] for e in job.evaluations()]
    assert points[0] == guess | {"g": 9.81} and points[0]["solver"] is True
    for x in points:
        assert 1e-6 <= x["rate"] <= 1 and x["gap"] == round(x["gap"], 1) and x["g"] == 9.81
        assert type(x["cells"]) is int and x["cells"] % 2 == 0
    assert {repr(x["solver"]) for x in points} <= {"'cg'", "1", "True"}
    job.verify()


def test_the_minimizer_meets_the_constraints_that_came_with_the_values(api):
    result = Job(api, budget=15).run_to_completion(
        lambda x: {"value": x["x"], "constraints": [0.4 - x["x"]]}
    )["result"]
    assert 0.4 <= result["minimizer"]["value"] < 0.7

    result = Job(api).run_to_completion(lambda x: {"value": x["x"], "constraints": [1]})["result"]
    assert result["minimizer"] is result["lower_bound"] is None
    assert "feasible" in result["no_bound_reason"]


def test_a_job_whose_every_evaluation_failed_quotes_the_cause(api):
    job = Job(api, budget=1)
    assert_success(job.tell(job.ask_one(), error="mesh\0failed"))
    assert "mesh\ufffdfailed" in job.wait_for_end("failed")["message"]
